"""Prices that change over time, and the bound that any such prices prove on a sum over the jobs.

Each job pays its own cost and the price of what it holds while it runs, and takes the placement and the start
at which that is least. No schedule pays more in prices than the whole supply is worth. So the jobs' payments,
less that worth, are a lower bound. All of it is integer arithmetic. See models/objectives.md.

There are two layers of prices. Those on *supplies* are the same for every job, so they let wide jobs share a
node in fractions. Those on *presence* differ by job, and a knapsack says what a node can earn from them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ddcopt.bounds.critical_path import heads_for, tails_for
from ddcopt.bounds.prices import Prices
from ddcopt.objectives.objective import NEVER, JobCost, Tariff
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.tables import Footprint, Problem

SHARE_BITS = 40  # a supply is cut into 2**40 shares
LARGEST = 2**60  # of a job's cost and of the supply's worth, so that their sum fits 64 bits
LATEST_TICK = 2**52  # a float holds it exactly
_PRICE_BITS = 14  # the precision of a typical price
_PRESENCE_BITS = 22  # the precision of the highest price on presence
_STARTS_AT_ONCE = 400_000  # in one batch, which limits the memory and the time between two looks at the clock


class Supplies:
    """Price lists, each of which says that the jobs that run at one moment are worth at most its supply."""

    def __init__(self, lists: Sequence[Prices]) -> None:
        self.lists = lists
        self._packed = [(number, prices) for number, prices in enumerate(lists) if prices.blocks]
        self._on_resource: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, prices in enumerate(lists):
            for resource, group in enumerate(() if prices.blocks else prices.groups):
                if group in prices.per_amount:
                    self._on_resource[resource].append((number, prices.per_amount[group]))

    def shares(self, uses: Mapping[int, int], workers: int = 1) -> tuple[int, ...]:
        """The part of each supply that so many workers with these loads take, rounded down."""
        worth = {number: prices.of(uses) for number, prices in self._packed}
        for resource, amount in uses.items():
            for number, price in self._on_resource.get(resource, ()):
                worth[number] = worth.get(number, 0) + price * amount
        shares = [0] * len(self.lists)
        for number, value in worth.items():
            shares[number] = min(
                1 << SHARE_BITS, (workers * value << SHARE_BITS) // (self.lists[number].supply or 1)
            )
        return tuple(shares)


def placement_costs(tariffs: Sequence[Tariff], durations: np.ndarray) -> np.ndarray:
    """The costs for a table of durations that has a column for each tariff. None is above LARGEST."""
    costs = np.empty_like(durations)
    known: dict[tuple[Tariff, bytes], list[int]] = {}
    for column, tariff in enumerate(tariffs):
        if not tariff.timed:
            costs[:, column] = min(tariff.flat, LARGEST)
            continue
        key = tariff, durations[:, column].tobytes()
        if key not in known:
            known[key] = [min(tariff.cost(ticks), LARGEST) for ticks in durations[:, column].tolist()]
        costs[:, column] = known[key]
    return costs


class JobModes:
    """Every way to run each job: a class of placement, with the starts that the deadline leaves it.

    The arrays `job`, `row`, `duration`, `cost`, `earliest` and `latest` have an entry for each mode, and
    `row` is its row of `shares` and of `loads`, which has the largest load on one of the twins of each of the
    `packed` resources. Raises `OverflowError` if the times do not fit.
    """

    def __init__(
        self,
        problem: Problem,
        cost: JobCost,
        finish_by: int | None,
        supplies: Supplies,
        packed: Sequence[int] = (),
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.problem = problem
        self.packed = packed
        self.job_cost = cost
        self.supplies = supplies
        table = class_table(problem)
        jobs_of_shape = defaultdict(list)
        if max(problem.release) + sum(map(max, table.durations)) > LATEST_TICK:
            raise OverflowError(f"the jobs could take more than {LATEST_TICK:,} ticks")
        for job, its_shape in enumerate(problem.shape_of):
            jobs_of_shape[its_shape.number].append(job)
        shares = list[tuple[int, ...]]()
        parts = []
        for shape, jobs in jobs_of_shape.items():
            if should_stop():
                raise OutOfTime
            distinct = dict.fromkeys(self._traits(shape, footprint) for footprint in table.classes[shape])
            paces, tariffs, rows = zip(*distinct, strict=True)
            durations = np.array([table.durations[job] for job in jobs], np.int64)[:, paces]
            numbers = np.tile(len(shares) + np.arange(len(rows)), len(jobs))
            costs = placement_costs(tariffs, durations)
            parts.append([np.repeat(jobs, len(rows)), numbers, durations.ravel(), costs.ravel()])
            shares += rows
        both = np.array(shares, np.int64).reshape(len(shares), len(supplies.lists) + len(packed))
        self.shares, self.loads = np.hsplit(both, [len(supplies.lists)])
        job, row, duration, costs = np.concatenate(parts, axis=1)
        shortest = list(map(min, table.durations))
        self.heads = np.array(heads_for(problem, shortest), np.int64)
        self.latest_ends = min(NEVER, NEVER if finish_by is None else finish_by) - np.array(
            tails_for(problem, shortest), np.int64
        )
        fits = self.heads[job] + duration <= self.latest_ends[job]
        self.job = job[fits]
        self.row = row[fits]
        self.duration = duration[fits]
        self.cost = costs[fits]
        self.earliest = self.heads[self.job]
        self.latest = self.latest_ends[self.job] - self.duration
        self.end_costs = cost.end_costs(problem)
        self.origin = np.array([each.origin for each in self.end_costs], np.int64)
        self.slope, self.least, self.step = self.end_cost_columns(float)

    def end_cost_columns(self, number: Callable[[Any], Any]) -> np.ndarray:
        """By job, the `slope`, `least` and `step` of its end's cost, each weighted and made a `number`."""
        rows = [
            [number(each.weight * part) for part in (each.slope, each.least, each.step)]
            for each in self.end_costs
        ]
        return np.array(rows).T.copy()

    def _traits(self, shape: int, footprint: Footprint) -> tuple[int, Tariff, tuple[int, ...]]:
        table = class_table(self.problem)
        cost = self.job_cost
        # A sample of the classes has every pace, but perhaps not the cheapest placement of each.
        tariff = (
            cost.tariff_of(self.problem, footprint) if table.complete or cost.follows_from_pace else Tariff()
        )
        workers = footprint.split.job.workers
        loads = dict.fromkeys(self.packed, 0)
        for resource, amount in (
            footprint.uses.items() if loads and workers == 1 else ()
        ):  # a gang has no items
            if (first := self.problem.topology.resource_class[resource]) in loads:
                loads[first] = max(loads[first], amount)
        return (
            table.paces[shape][footprint.pace],
            tariff,
            (*self.supplies.shares(footprint.uses, workers), *loads.values()),
        )

    def costs_at(self, modes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """About what the jobs of these modes add to the objective if they start then."""
        jobs = self.job[modes]
        late = starts + self.duration[modes] - self.origin[jobs]
        return (
            self.cost[modes]
            + np.maximum(self.least[jobs], self.slope[jobs] * late)
            + self.step[jobs] * (late > 0)
        )


class Items:
    """The items whose presence has a price: a job with one size, on the twins of one packed resource.

    Args:
        units: for each packed resource, the amount that counts as 1. Sizes and capacities are rounded down.
        windows: by job, its first period and the one after its last. Its items are free outside them.

    Attributes:
        knapsack, job, size: by item. `knapsack` is the position of its resource among the packed ones.
        of_mode: by mode and knapsack, the item that it needs there, or -1.
        firsts: by item, where its periods begin in a flat list of prices, and then that list's length.
        room, twins: by knapsack, the capacity of one node and the number of nodes.
    """

    def __init__(self, modes: JobModes, units: Sequence[int], windows: np.ndarray) -> None:
        self.units = units
        self.windows = windows
        problem = modes.problem
        copies = Counter(problem.topology.resource_class)
        self.twins = np.array([copies[resource] for resource in modes.packed], np.int64)
        self.room = np.array([problem.capacity[resource] for resource in modes.packed], np.int64) // units
        sizes = (modes.loads // units)[modes.row]
        mode, knapsack = np.nonzero(sizes)
        shape = (len(units), len(windows), self.room.max() + 1)
        keys, numbers = np.unique(
            np.ravel_multi_index((knapsack, modes.job[mode], sizes[mode, knapsack]), shape),
            return_inverse=True,
        )
        self.knapsack, self.job, self.size = map(np.ascontiguousarray, np.unravel_index(keys, shape))
        self.of_mode = np.full(sizes.shape, -1)
        self.of_mode[mode, knapsack] = numbers
        self.firsts = np.append(0, np.cumsum(np.diff(windows)[self.job]))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entry of a flat list of prices, its item and its period."""
        item = np.repeat(np.arange(len(self.job)), np.diff(self.firsts))
        return item, np.arange(len(item)) - self.firsts[item] + self.windows[self.job[item], 0]

    def best_sets(self, prices: np.ndarray, periods: int) -> np.ndarray:
        """By period, the most that the items on all nodes can be worth. A node holds one item of a job."""
        worth = np.zeros(periods, object)
        by_job = groupby(range(len(self.job)), lambda item: (self.knapsack[item], self.job[item]))
        tables = [np.zeros((periods, room + 1), np.int64) for room in self.room]  # by period and room
        for (knapsack, job), items in by_job:
            best = tables[knapsack][slice(*self.windows[job])]
            without = best.copy()
            for item in items:
                size = self.size[item]
                with_item = without[:, :-size] + prices[self.firsts[item] : self.firsts[item + 1], None]
                np.maximum(best[:, size:], with_item, out=best[:, size:])
        for table, twins in zip(tables, self.twins.tolist(), strict=True):
            worth += twins * table[:, -1].astype(object)
        return worth


class Presence(NamedTuple):
    """The price of each item for a tick of each period of its window. It is `prices` times 2**`shift`."""

    items: Items
    prices: np.ndarray  # below 2**32
    shift: int


class Starts(NamedTuple):
    """Some modes, each with a start and with what its job then pays."""

    modes: np.ndarray
    starts: np.ndarray
    payments: np.ndarray


class TimePrices:
    """For each period between two `times` and for each supply, the price of one share for one tick.

    A supply has 2**`bits` shares here, and prices count in 1/`divisor` of the objective's unit. Outside the
    periods everything is free. Raises `OverflowError` if the numbers do not fit.
    """

    def __init__(
        self,
        modes: JobModes,
        times: np.ndarray,
        prices: np.ndarray,
        bits: int,
        divisor: int,
        presence: Presence | None = None,
    ) -> None:
        self.modes = modes
        self.times = times
        self.prices = prices
        self.bits = bits
        self.divisor = divisor
        lengths = np.diff(times)
        self.worth = (
            sum(n * sum(row) for n, row in zip(lengths.tolist(), prices.tolist(), strict=True)) << bits
        )
        self.presence = presence
        if presence is not None:
            self.worth += (
                presence.items.best_sets(presence.prices, len(lengths)) @ lengths.astype(object)
                << presence.shift
            )
        if self.worth > LARGEST:
            raise OverflowError("the prices are too large")
        # By row of shares and by period, the price of a tick and that of all the time before the period.
        self._rates = np.zeros((len(modes.shares), len(times)), np.int64)
        self._rates[:, :-1] = (modes.shares >> SHARE_BITS - bits) @ prices.T
        self._sums = np.zeros_like(self._rates)
        np.cumsum(self._rates[:, :-1] * lengths, axis=1, out=self._sums[:, 1:])
        # Rounding a slope down, and leaving out the rounding up of the cost, can only lower a payment.
        self._slope, self._least, self._step = modes.end_cost_columns(
            lambda part: min(int(part * divisor), LARGEST)
        )
        if presence is not None:
            self._item_rates = np.append(presence.prices.astype(np.int64) << presence.shift, 0)
            # This sum may wrap around. Its differences within one item are at most the worth, and so exact.
            self._item_sums = np.append(
                0, np.cumsum(self._item_rates[:-1] * lengths[presence.items.entries()[1]])
            )

    def bound(self, least_payments: np.ndarray | None = None) -> int:
        """No schedule that meets the deadline has a lower value."""
        if least_payments is None:
            least_payments = self.least_payments()
        return max(0, -((self.worth - sum(least_payments.tolist())) // self.divisor))

    def least_payments(self, watch: Callable[[Starts, np.ndarray], None] | None = None) -> np.ndarray:
        """By job, its least cost plus price. `watch` sees each batch of starts, and the least so far."""
        least = self._payments_to_beat.copy()
        for batch in self._starts_to_try():
            np.minimum.at(least, self.modes.job[batch.modes], batch.payments)
            if watch is not None:
                watch(batch, least)
        return least

    @cached_property
    def _payments_to_beat(self) -> np.ndarray:
        """By job, the least that it pays for an earliest start."""
        modes = self.modes
        least = np.full(len(modes.heads), 4 * LARGEST)
        np.minimum.at(least, modes.job, self.payments(np.arange(len(modes.job)), modes.earliest))
        return least

    def _starts_to_try(self) -> Iterator[Starts]:
        """A payment is linear in the start, except where start or end passes a time or a bend of the cost."""
        table = self.modes
        times = self.times
        spare = self._payments_to_beat[table.job] - self._own_costs(np.arange(len(table.job)), table.earliest)
        modes = np.flatnonzero(spare >= 0)  # the others cost more than that, even without a price
        jobs = table.job[modes]
        first = table.earliest[modes]
        duration = table.duration[modes]
        slope = self._slope[jobs]
        last = np.minimum(table.latest[modes], np.maximum(first, times[-1]))
        bend = table.origin[jobs] - duration + self._least[jobs] // np.maximum(1, slope)
        unaffordable = np.maximum(first, bend) + spare[modes] // np.maximum(1, slope) + 2
        last = np.where(slope > 0, np.minimum(last, unaffordable), last)
        ends_of_ranges = [first, last]
        if (bend >= first).any():
            ends_of_ranges += [np.clip(bend, first, last), np.clip(bend + 1, first, last)]
        passed = []  # for start and end: the lead on the start, the first time passed, and how many are
        for lead in (np.zeros_like(duration), duration):
            lowest = np.searchsorted(times, first + lead, "right")
            passed.append((lead, lowest, np.maximum(0, np.searchsorted(times, last + lead) - lowest)))
        batch_numbers = np.cumsum(len(ends_of_ranges) + passed[0][2] + passed[1][2]) // _STARTS_AT_ONCE
        for some in np.split(np.arange(len(modes)), np.flatnonzero(np.diff(batch_numbers)) + 1):
            chosen = [some] * len(ends_of_ranges)
            starts = [ticks[some] for ticks in ends_of_ranges]
            for lead, lowest, count in passed:
                repeated = np.repeat(some, count[some])
                rank = np.arange(len(repeated)) - np.repeat(np.cumsum(count[some]) - count[some], count[some])
                chosen.append(repeated)
                starts.append(times[lowest[repeated] + rank] - lead[repeated])
            tried = modes[np.concatenate(chosen)]
            at = np.concatenate(starts)
            yield Starts(tried, at, self.payments(tried, at))

    def payments(self, modes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The cost plus the price of each of these modes, if it starts then."""
        ends = starts + self.modes.duration[modes]
        return (
            self._own_costs(modes, starts) + self._price_until(modes, ends) - self._price_until(modes, starts)
        )

    def _own_costs(self, modes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Each part is cut off at LARGEST. That bends a payment only downwards, and adds no lowest point."""
        table = self.modes
        jobs = table.job[modes]
        slope = self._slope[jobs]
        late = np.clip(
            starts + table.duration[modes] - table.origin[jobs], 0, LARGEST // np.maximum(1, slope)
        )
        of_end = np.maximum(self._least[jobs], slope * late) + self._step[jobs] * (late > 0)
        return of_end + np.minimum(table.cost[modes], LARGEST // self.divisor) * self.divisor

    def _price_until(self, modes: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """What each mode would pay in prices from the first period until its tick, but for a constant."""
        ticks = np.maximum(ticks, self.times[0])
        period = np.searchsorted(self.times, ticks, "right") - 1
        into_period = ticks - self.times.take(period)
        cell = self.modes.row[modes] * len(self.times) + period
        price = self._sums.take(cell) + self._rates.take(cell) * into_period
        if self.presence is not None:
            items = self.presence.items
            first, after = items.windows[self.modes.job[modes]].T
            into_period = into_period * ((first <= period) & (period < after))
            offset = np.clip(period, first, after) - first
            for item in items.of_mode[modes].T:
                entry = (items.firsts[item] + offset) * (item >= 0)
                price += (self._item_sums[entry] + self._item_rates[entry] * into_period) * (item >= 0)
        return price


def whole_prices(
    modes: JobModes,
    times: np.ndarray,
    worths: np.ndarray,
    total_payment: float,
    items: Items | None = None,
    item_prices: np.ndarray | None = None,
) -> TimePrices:
    """Whole prices near these floats, as fine as 64 bits allow.

    Args:
        worths: by period and supply, what all of the supply costs for the whole period.
        total_payment: about the most that the jobs pay together.
        item_prices: the flat list of the `items`' prices for one tick.
    """
    lengths = np.diff(times)
    largest = max(worths.sum(), 4 * total_payment, 1)
    if items is not None and item_prices is not None:
        item, period = items.entries()
        largest = max(largest, item_prices * items.twins[items.knapsack[item]] @ lengths[period])
    scale = min(1, LARGEST / 4 / largest) * (divisor := max(1, int(LARGEST / 4 / largest)))
    priced_ticks = int(lengths[worths.any(axis=1)].sum())
    bits = int(np.clip(int(worths.sum() * scale / max(1, priced_ticks)).bit_length() - _PRICE_BITS, 10, 32))
    prices = np.floor(worths * (scale / 2**bits) / lengths[:, None]).astype(np.int64)
    presence = None
    if items is not None and item_prices is not None:
        shift = max(0, int(item_prices.max(initial=0) * scale).bit_length() - _PRESENCE_BITS)
        presence = Presence(items, (item_prices * (scale / 2**shift)).astype(np.uint32), shift)
    return TimePrices(modes, times, prices, bits, divisor, presence)
