"""The search for presence prices. It starts from the LP's prices, and `TimePrices` proves its bound."""

from contextlib import suppress

import numpy as np

from ddcopt.bounds.certificate import PRESENCE
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.time_prices import SHARE_BITS, Items, JobModes, whole_prices
from ddcopt.search.price_kernel import Ascent, Demand, Supply, ascend, earn, pay

_FIRST_STEPS = 300  # in the first round of annealing
_ROUND_GROWTH = 3  # each round has this many times the steps of the one before
_LEAST_GAIN = 0.01  # of the gap; a round that gains less is the last
_JOB_TEMPERATURE = 0.01  # at first, as a part of what the job pays for its delay and in prices
_KNAPSACK_TEMPERATURES = (0.015, 0.0015)  # the first and the lowest, as parts of the best set's worth
_RATE = 0.15  # the first step, as a part of the price; it falls with the square root of the temperature
_MOMENTUM = 0.96  # Adam's first decay
_MEMORY = 0.95  # Adam's second decay
_COOLING = 0.03  # the last temperature of a round over the first
_REHEATING = 0.5  # the first temperature of a later round over that of the first round
_WARM_UP_STEPS = 10  # the rate rises during these, while Adam's running means are still rough
_HANDED_OVER = 0.9  # the part of a resource's price that its items take over at first
_FLOOR = 0.1  # of a price's steps, as a part of the LP's mean price for that size
_WINDOW_WAITS = 5  # mean waits by which a window is longer than twice the job's own stay
_MOST_ENTRIES = 2_000_000  # prices on presence; beyond it the periods are made longer
_MOST_TABLE_CELLS = 20_000_000  # periods, times the rows of shares and the knapsacks' cells
_MOST_CELLS = 150  # of one knapsack
_PROOF_SECONDS_PER_ENTRY = 1e-6  # about what proving the bound takes, after the last step


class PriceSearch:
    """Each round cuts time anew at the events of the best schedule, and anneals the prices.

    The kernels must be ready, and the bounds must have their LP. Building may raise `OutOfTime`.
    """

    def __init__(self, bounds: CostBounds) -> None:
        assert bounds.lp is not None
        self._bounds = bounds
        self._run = run = bounds.run
        lp = bounds.lp
        own_supply = {
            resource: number
            for number, prices in enumerate(lp.modes.supplies.lists)
            for resource in prices.per_amount
            if prices.per_amount == {resource: 1} and not prices.blocks and not prices.merged
        }
        packed = list(own_supply)
        self._own_supplies = [own_supply[resource] for resource in packed]
        self._modes = modes = JobModes(
            bounds.problem,
            lp.modes.job_cost,
            run.question.finish_by,
            lp.modes.supplies,
            packed,
            run.should_stop,
        )
        self._units = [_unit_for(modes, knapsack) for knapsack in range(len(packed))]
        self._times = lp.times
        self._supply_prices = lp.worths / np.diff(lp.times)[:, None]
        self._items: Items | None = None
        self._item_prices = np.zeros(0)
        self._payments = lp.payments
        self._total_worth = max(
            lp.worths.sum(), ((run.value or 0) - lp.value) / 10
        )  # the LP may have no price
        self._rounds = 0
        self._gains = bool(packed)
        self._value = 0

    def improve(self, seconds: float) -> int:
        """Anneal in ever longer rounds while they gain. Offers each one's bound, and gives the best."""
        run = self._run
        end = run.seconds + min(seconds, run.time_left)
        while self._gains and not run.should_stop() and run.seconds < end:
            before = max(self._value, run.lower_bound or 0)
            with suppress(OverflowError):
                if not self._anneal(int(_FIRST_STEPS * _ROUND_GROWTH**self._rounds), end):
                    break
            gap = before if run.value is None else run.value - before
            self._gains = self._value - before > _LEAST_GAIN * gap
        return self._value

    def _anneal(self, steps: int, end: float) -> bool:
        """One round of so many steps. Says whether it had the time for them before the run's second `end`."""
        run = self._run
        modes = self._modes
        times, windows = self._cut_time()
        items = Items(modes, self._units, windows)
        ascent = self._first_prices(times, items)
        demand = _demand_of(modes, times, items)
        supply = _supply_of(items, len(times) - 1)
        alone = np.full(len(modes.heads), np.inf)
        np.minimum.at(alone, modes.job, modes.costs_at(np.arange(len(modes.job)), modes.earliest))
        demand.payments[:] = self._payments
        best = -np.inf
        best_prices = ascent.prices.copy()
        first_heat = _REHEATING if self._rounds else 1.0
        began = run.seconds
        seconds = end - began - _PROOF_SECONDS_PER_ENTRY * len(best_prices)
        if seconds <= 0:
            return False
        step = 0
        while not run.should_stop() and (part := max(step / steps, (run.seconds - began) / seconds)) < 1:
            heat = first_heat * (_COOLING / first_heat) ** part
            excess = np.maximum(0, demand.payments - alone)
            demand.scale[:] = heat * _JOB_TEMPERATURE * (excess + excess.mean() / 10) + 1e-9
            temperature = max(heat * _KNAPSACK_TEMPERATURES[0], _KNAPSACK_TEMPERATURES[1])
            bound = pay(demand, ascent) - earn(demand, supply, ascent, temperature)
            if bound > best:
                best = bound
                best_prices[:] = ascent.prices
                self._payments = demand.payments.copy()
            step += 1
            ascend(ascent, _RATE * heat**0.5 * min(1, step / _WARM_UP_STEPS))
        self._rounds += step == steps
        self._times = times
        self._items = items
        self._item_prices, supply_prices = np.split(best_prices, [demand.supplies_at])
        self._supply_prices = supply_prices.reshape(-1, len(times) - 1).T
        if not run.should_stop():
            worths = self._supply_prices * np.diff(times)[:, None]
            prices = whole_prices(modes, times, worths, self._payments.sum(), items, self._item_prices)
            proven = prices.bound()
            self._value = max(self._value, proven)
            self._bounds.report(PRESENCE, prices, proven)
        return step == steps

    def _cut_time(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the periods, and each job's window. A window reaches as far as its job might go."""
        modes = self._modes
        known = np.array([booking[:2] for booking in self._run.known_schedule or ()], np.int64)
        longest = np.zeros(len(known), np.int64)
        np.maximum.at(longest, modes.job, modes.duration)
        with np.errstate(divide="ignore", invalid="ignore"):
            affordable = modes.origin + np.where(modes.slope > 0, self._payments / modes.slope, np.inf)
        affordable = np.where(modes.step > 0, modes.origin + longest, affordable)
        delay = np.maximum(known[:, 1], np.minimum(affordable, known.max())) - modes.heads - longest
        mean_wait = np.mean(known[:, 0] - modes.heads)
        until = modes.heads + 2 * (longest + np.maximum(0, delay)) + _WINDOW_WAITS * mean_wait
        until = np.minimum(until, modes.latest_ends)
        events = np.unique([*known.T, modes.heads, np.minimum(modes.heads + longest, known.max())])
        items = Items(modes, self._units, np.zeros_like(known))
        entries = (np.searchsorted(events, until) - np.searchsorted(events, modes.heads))[items.job].sum()
        periods = min(
            (len(events) - 1) * _MOST_ENTRIES // max(_MOST_ENTRIES, entries),
            _MOST_TABLE_CELLS // (len(modes.shares) + items.room.sum() + len(items.room)),
        )
        times = np.unique(events[np.linspace(0, len(events) - 1, max(1, periods) + 1).round().astype(int)])
        first = np.searchsorted(times, modes.heads, "right") - 1
        after = np.searchsorted(times, until).clip(first, len(times) - 1)
        return times, np.column_stack([first, after])

    def _first_prices(self, times: np.ndarray, items: Items) -> Ascent:
        """The best prices so far, on the new periods. At first the items take over from their resource."""
        middles = (times[:-1] + times[1:]) // 2
        former = np.searchsorted(self._times, middles, "right") - 1
        supply_prices = np.vstack([self._supply_prices, np.zeros(self._supply_prices.shape[1])])[former]
        item, period = items.entries()
        share = (items.size / (items.room * items.twins)[items.knapsack])[item]
        if self._items is None:
            own = supply_prices[:, self._own_supplies] * _HANDED_OVER
            supply_prices[:, self._own_supplies] -= own
            item_prices = share * own[period, items.knapsack[item]]
        else:
            first, after = self._items.windows[items.job[item]].T
            is_known = (first <= former[period]) & (former[period] < after)
            entry = (self._items.firsts[item] + former[period] - first) * is_known
            item_prices = self._item_prices[entry] * is_known
        prices = np.concatenate([item_prices, supply_prices.T.ravel()])
        typical = _FLOOR * self._total_worth / (times[-1] - times[0])
        floor = typical * np.concatenate([share, np.full(supply_prices.size, _FLOOR)])
        return Ascent.of(prices, floor, _MOMENTUM, _MEMORY)


def _unit_for(modes: JobModes, knapsack: int) -> int:
    """The unit at which rounding the sizes down loses least of the jobs' area, within _MOST_CELLS."""
    capacity = modes.problem.capacity[modes.packed[knapsack]]
    loads, of_mode = np.unique(modes.loads[modes.row, knapsack], return_inverse=True)
    ticks = np.bincount(of_mode, modes.duration + 1.0)
    finest = capacity // (_MOST_CELLS + 1) + 1
    divisor = int(np.gcd.reduce(loads))
    if divisor >= finest:
        return divisor
    # Good units divide one of the sizes that hold most of the area, or nearly so.
    common = loads[np.argsort(-ticks * loads)[:20], None] // np.arange(1, _MOST_CELLS + 1)
    units = np.unique([finest, *common[common >= finest]])
    exact = loads / capacity
    kept = np.minimum(exact, loads // units[:, None] / (capacity // units[:, None])) @ ticks
    return int(units[np.argmax(kept)])


def _demand_of(modes: JobModes, times: np.ndarray, items: Items) -> Demand:
    order = np.argsort(modes.job, kind="stable")
    firsts = np.searchsorted(modes.job[order], np.arange(len(modes.heads) + 1))
    prices_at = np.where(items.of_mode < 0, -1, items.firsts[items.of_mode])
    rows = np.column_stack(
        [modes.duration, modes.earliest - times[0], modes.latest - times[0], modes.row, prices_at]
    )
    return Demand.of(
        times - times[0],
        firsts,
        items.windows,
        rows[order],
        costs=modes.cost[order].astype(float),
        end_costs=np.column_stack([modes.origin - times[0], modes.slope, modes.least, modes.step]),
        shares=modes.shares / 2**SHARE_BITS,
        supplies_at=int(items.firsts[-1]),
    )


def _supply_of(items: Items, periods: int) -> Supply:
    item, period = items.entries()
    knapsack = items.knapsack[item] * periods + period
    order = np.argsort(knapsack, kind="stable")
    firsts = np.searchsorted(knapsack[order], np.arange(len(items.room) * periods + 1))
    most = np.diff(firsts).max() + 1
    cells = items.room.max() + 1
    return Supply(
        firsts=firsts,
        entries=np.column_stack([order, items.job[item[order]], items.size[item[order]]]),
        room=items.room,
        twins=items.twins,
        active=np.zeros((most, 3), np.int64),
        weights=np.zeros(most),
        forward=np.zeros((most, cells)),
        backward=np.zeros((2, cells)),
    )
