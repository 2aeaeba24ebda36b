"""Prices that change over time, and the bound that any such prices prove on a sum over the jobs.

Each job pays its own cost and the price of what it holds while it runs, and takes the placement and the start
at which that is least. No schedule pays more in prices than the whole supply is worth. So the jobs' payments,
less that worth, are a lower bound. All of it is integer arithmetic. See models/objectives.md.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddcopt.bounds.critical_path import heads_for, tails_for
from ddcopt.bounds.prices import Prices
from ddcopt.objectives.objective import NEVER, JobCost, Tariff, due_ticks
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.tables import Footprint, Problem

SHARE_BITS = 40  # a supply is cut into 2**40 shares
LARGEST = 2**60  # of a job's cost and of the supply's worth, so that their sum fits 64 bits
LATEST_TICK = 2**52  # a float holds it exactly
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

    def shares(self, uses: Mapping[int, int]) -> tuple[int, ...]:
        """The part of each supply that a placement with these loads takes, rounded down."""
        worth = {number: prices.of(uses) for number, prices in self._packed}
        for resource, amount in uses.items():
            for number, price in self._on_resource.get(resource, ()):
                worth[number] = worth.get(number, 0) + price * amount
        shares = [0] * len(self.lists)
        for number, value in worth.items():
            shares[number] = min(1 << SHARE_BITS, (value << SHARE_BITS) // (self.lists[number].supply or 1))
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
    `row` is its row of `shares`. Raises `OverflowError` if the times do not fit.
    """

    def __init__(
        self,
        problem: Problem,
        cost: JobCost,
        finish_by: int | None,
        supplies: Supplies,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.problem = problem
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
        self.shares = np.array(shares, np.int64).reshape(len(shares), len(supplies.lists))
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
        self._release = np.array(problem.release, np.int64)
        self.due = np.array(due_ticks(problem), np.int64)

    def _traits(self, shape: int, footprint: Footprint) -> tuple[int, Tariff, tuple[int, ...]]:
        table = class_table(self.problem)
        cost = self.job_cost
        # A sample of the classes has every pace, but perhaps not the cheapest placement of each.
        tariff = (
            cost.tariff_of(self.problem, footprint) if table.complete or cost.follows_from_pace else Tariff()
        )
        return table.paces[shape][footprint.pace], tariff, self.supplies.shares(footprint.uses)

    def costs_at(self, modes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """What the jobs of these modes add to the objective if they start then."""
        costs = self.cost[modes]
        jobs = self.job[modes]
        ends = starts + self.duration[modes]
        if self.job_cost.per_tick:
            costs = costs + self.job_cost.per_tick * (ends - self._release[jobs])
        if self.job_cost.if_late:
            costs = costs + self.job_cost.if_late * (ends > self.due[jobs])
        return costs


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
        self, modes: JobModes, times: np.ndarray, prices: np.ndarray, bits: int, divisor: int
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
        if self.worth > LARGEST:
            raise OverflowError("the prices are too large")
        # By row of shares and by period, the price of a tick and that of all the time before the period.
        self._rates = np.zeros((len(modes.shares), len(times)), np.int64)
        self._rates[:, :-1] = (modes.shares >> SHARE_BITS - bits) @ prices.T
        self._sums = np.zeros_like(self._rates)
        np.cumsum(self._rates[:, :-1] * lengths, axis=1, out=self._sums[:, 1:])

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
        least = np.full(len(self.modes.heads), 2 * LARGEST)
        np.minimum.at(least, modes.job, self.payments(np.arange(len(modes.job)), modes.earliest))
        return least

    def _starts_to_try(self) -> Iterator[Starts]:
        """A payment is linear in the start, except where start or end passes a time or the due tick."""
        table = self.modes
        times = self.times
        spare = self._payments_to_beat[table.job] // self.divisor
        spare -= np.minimum(
            table.costs_at(np.arange(len(table.job)), table.earliest), LARGEST // self.divisor
        )
        modes = np.flatnonzero(spare >= 0)  # the others cost more than that, even without a price
        first = table.earliest[modes]
        duration = table.duration[modes]
        last = np.minimum(table.latest[modes], np.maximum(first, times[-1]))
        if table.job_cost.per_tick:
            last = np.minimum(last, first + spare[modes] // table.job_cost.per_tick + 1)
        ends_of_ranges = [first, last]
        if table.job_cost.if_late:
            ends_of_ranges.append(np.clip(table.due[table.job[modes]] - duration, first, last))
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
        rows = self.modes.row[modes]
        ends = starts + self.modes.duration[modes]
        costs = np.minimum(self.modes.costs_at(modes, starts), LARGEST // self.divisor)
        return costs * self.divisor + self._price_until(rows, ends) - self._price_until(rows, starts)

    def _price_until(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        ticks = np.maximum(ticks, self.times[0])
        period = np.searchsorted(self.times, ticks, "right") - 1
        cell = rows * len(self.times) + period
        return self._sums.take(cell) + self._rates.take(cell) * (ticks - self.times.take(period))
