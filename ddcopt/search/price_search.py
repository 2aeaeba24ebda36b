"""The search for presence prices. It starts from the time-indexed LP's prices, and `TimePrices` proves its bound."""

import os
from collections.abc import Callable

import numpy as np

from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.time_prices import SHARE_BITS, Items, JobModes, whole_prices
from ddcopt.search.price_kernel import Ascent, Demand, Supply, ascend, earn, pay

T = lambda name, default: float(os.environ.get(name, default))


class PriceSearch:
    """Each call of `improve` cuts time anew at the events of the best schedule, and anneals the prices.

    The kernels must be ready, and the bounds must have their LP. Building raises `OutOfTime` if the run stops.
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
        self._rounds = 0

    def improve(self, progress: Callable[[int], float]) -> None:
        """Anneal until the progress, given the steps made, reaches 1. Offers the best prices' bound."""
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
        heat = T("REHEAT", 0.5) ** min(self._rounds, 1)
        steps = 0
        while not run.should_stop() and (part := progress(steps)) < 1:
            cooling = heat * (T("COOL", 0.03) / heat) ** part
            excess = np.maximum(0, demand.payments - alone)
            demand.scale[:] = cooling * T("TJ", 0.03) * (excess + T("TB", 0.1) * excess.mean()) + 1e-9
            bound = pay(demand, ascent) - earn(demand, supply, ascent, max(0.0015, cooling * T("TK", 0.05)))
            if bound > best:
                best = bound
                best_prices[:] = ascent.prices
                self._payments = demand.payments.copy()
            ascend(ascent, T("LR", 0.05) * cooling ** T("LRP", 0.5) * min(1, (steps + 1) / 10))
            steps += 1
        self._rounds += 1
        self._times = times
        self._items = items
        self._item_prices, supply_prices = np.split(best_prices, [demand.supplies_at])
        self._supply_prices = supply_prices.reshape(-1, len(times) - 1).T
        self.debug = steps, best, len(times), len(best_prices), float((best_prices > 0).mean())
        if not run.interrupted:
            worths = self._supply_prices * np.diff(times)[:, None]
            prices = whole_prices(modes, times, worths, self._payments.sum(), items, self._item_prices)
            self._bounds.report("presence prices", prices, prices.bound())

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
        delay = np.maximum(0, delay)
        until = (
            modes.heads
            + 2 * longest
            + T("WIN", 1.5) * delay
            + T("WINM", 2) * np.mean(known[:, 0] - modes.heads)
        )
        until = np.minimum(until, modes.latest_ends)
        events = np.unique(
            [*known.T, modes.heads, np.minimum(modes.heads + longest, known.max())][: int(T("EV", 4))]
        )
        loads = np.unique(np.column_stack([modes.job, modes.loads[modes.row]]), axis=0)
        items = np.bincount(loads[:, 0], (loads[:, 1:] > 0).sum(axis=1), len(known))
        entries = items @ (np.searchsorted(events, until) - np.searchsorted(events, modes.heads))
        periods = int((len(events) - 1) * min(1, T("ENT", 2e6) / max(1, entries)))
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
            own = supply_prices[:, self._own_supplies] * T("TAKE", 0.9)
            supply_prices[:, self._own_supplies] -= own
            item_prices = share * own[period, items.knapsack[item]]
        else:
            first, after = self._items.windows[items.job[item]].T
            is_known = (first <= former[period]) & (former[period] < after)
            entry = (self._items.firsts[item] + former[period] - first) * is_known
            item_prices = self._item_prices[entry] * is_known
        prices = np.concatenate([item_prices, supply_prices.T.ravel()])
        typical = T("FLOOR", 0.1) * self._bounds.lp.worths.sum() / (times[-1] - times[0])
        floor = typical * np.concatenate([share, np.full(supply_prices.size, 0.1)])
        return Ascent(prices, *np.zeros((3, len(prices))), floor)


def _unit_for(modes: JobModes, knapsack: int) -> int:
    """The unit at which rounding the sizes down loses least of the jobs' area, within a table of some cells."""
    capacity = modes.problem.capacity[modes.packed[knapsack]]
    loads, of_mode = np.unique(modes.loads[modes.row, knapsack], return_inverse=True)
    ticks = np.bincount(of_mode, modes.duration + 1.0)
    finest = capacity // (int(T("CELLS", 150)) + 1) + 1
    divisor = int(np.gcd.reduce(loads))
    if divisor >= finest:
        return divisor
    common = loads[np.argsort(-ticks * loads)[:20], None] // np.arange(1, 151)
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
    most_tried = int((np.diff(firsts) * (2 * np.diff(items.windows)[:, 0] + 4)).max())
    return Demand(
        times=(times - times[0]).astype(float),
        jobs=np.column_stack([firsts[:-1], firsts[1:], items.windows]),
        modes=rows[order],
        costs=modes.cost[order].astype(float),
        end_costs=np.column_stack([modes.origin - times[0], modes.slope, modes.least, modes.step]),
        shares=modes.shares / 2**SHARE_BITS,
        supplies_at=int(items.firsts[-1]),
        scale=np.ones(len(modes.heads)),
        payments=np.zeros(len(modes.heads)),
        sums=np.zeros(len(times)),
        parts=np.zeros((1, len(times) + 2)),
        tried=np.zeros((most_tried, 2)),
        tried_periods=np.zeros((most_tried, 2), np.int64),
        tried_until=np.zeros(np.diff(firsts).max() + 1, np.int64),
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
