"""One step of gradient ascent on the bound from presence prices, in floats. It only looks for good prices.

The bound is the jobs' least payments less the knapsacks' best sets. Both are smoothed: a minimum becomes a
soft minimum at a temperature, and so does a maximum. A price then rises where a job wants to be present more
than the knapsack wants to hold it. The steps are those of Adam (Kingma and Ba, ICLR 2015).
"""

from math import exp, sqrt
from typing import Any, NamedTuple

import numpy as np

from ddcopt.search.compiling import Floats, FloatTable, Ints, IntTable, helper, kernel, routine

# A row of `Demand.modes`. Its starts count from the first of the times.
DURATION, EARLIEST, LATEST, SHARES_ROW, ITEMS_AT = range(5)
# A row of `Demand.jobs`.
FIRST_MODE, AFTER_MODE, FIRST_PERIOD, AFTER_PERIOD = range(4)
ORIGIN, SLOPE, LEAST, STEP = range(4)  # a row of `Demand.end_costs`
START, PAYMENT = range(2)  # a row of `Demand.tried`
START_PERIOD, END_PERIOD = range(2)  # a row of `Demand.tried_periods`
ENTRY, JOB, SIZE = range(3)  # a row of `Supply.entries`
_NEGLIGIBLE = 12.0  # temperatures above the least payment, beyond which a start gets no part of its job
_SMALL_GRADIENT = 0.003  # smaller ones give smaller steps


class Ascent(NamedTuple):
    """Prices for one tick, in flat lists. Those of the items come first, and then those of the supplies."""

    prices: Floats
    gradient: Floats
    mean: Floats  # Adam's running means of the gradient and of its square
    mean_square: Floats
    floor: Floats  # a step is in proportion to the price plus this
    momentum: float  # the decays of those two means
    memory: float

    @classmethod
    def of(cls, prices: np.ndarray, floor: np.ndarray, momentum: float, memory: float) -> "Ascent":
        """An ascent that begins at these prices."""
        gradient, mean, mean_square = np.zeros((3, len(prices)))
        return cls(prices, gradient, mean, mean_square, floor, momentum, memory)


class Demand(NamedTuple):
    """The jobs' side. Nothing has a price for a job outside its window."""

    times: Floats
    jobs: IntTable
    modes: IntTable  # after ITEMS_AT, for each knapsack where its item's prices begin, or -1
    costs: Floats  # by mode
    end_costs: FloatTable  # by job
    shares: FloatTable  # by row and supply, as fractions
    supplies_at: int  # where the supplies' prices begin, by supply and then by period
    scale: Floats  # by job: a temperature of 1 is this much payment
    payments: Floats  # by job, its least
    taken: FloatTable  # by mode and start, the sum of its chances; empty unless periods are ticks
    sums: Floats  # working memory, like the rest
    parts: FloatTable
    tried: FloatTable
    tried_periods: IntTable
    tried_until: Ints

    @classmethod
    def of(
        cls, times: np.ndarray, first_modes: np.ndarray, windows: np.ndarray, modes: np.ndarray, **given: Any
    ) -> "Demand":
        """With its working memory. Unless they are `given`, there are no costs and no supplies."""
        modes_of_job = np.diff(first_modes)
        most_tried = int((modes_of_job * (2 * np.diff(windows)[:, 0] + 4)).max())
        return cls(
            times=times.astype(float),
            jobs=np.column_stack([first_modes[:-1], first_modes[1:], windows]),
            modes=modes,
            costs=np.zeros(len(modes)),
            end_costs=np.zeros((len(windows), 4)),
            shares=np.zeros((1, 0)),
            supplies_at=0,
            scale=np.ones(len(windows)),
            payments=np.zeros(len(windows)),
            taken=np.zeros((0, 0)),
            sums=np.zeros(len(times)),
            parts=np.zeros((1, len(times) + 2)),
            tried=np.zeros((most_tried, 2)),
            tried_periods=np.zeros((most_tried, 2), np.int64),
            tried_until=np.zeros(modes_of_job.max() + 1, np.int64),
        )._replace(**given)


class Supply(NamedTuple):
    """The nodes' side: a knapsack for each packed resource and each period."""

    firsts: Ints  # by knapsack and period, its first row of `entries`
    entries: IntTable  # each job's are side by side
    room: Ints
    twins: Ints
    active: IntTable  # working memory, like the rest
    weights: Floats
    forward: FloatTable
    backward: FloatTable


@helper
def _price_until(demand: Demand, first: int, after: int, period: int, tick: float) -> float:
    if period >= after:
        return demand.sums[after - first]
    return demand.sums[period - first] + demand.parts[0, period - first] * (tick - demand.times[period])


@routine
def _try_starts(demand: Demand, prices: Floats, job: int, mode: int, count: int) -> int:
    """List the starts at which the start or the end is at a period's edge. Gives the new count."""
    times = demand.times
    row = demand.modes[mode]
    first = demand.jobs[job, FIRST_PERIOD]
    after = demand.jobs[job, AFTER_PERIOD]
    rates = demand.parts[0, : after - first]
    for period in range(len(rates)):
        rates[period] = 0.0
    for supply in range(demand.shares.shape[1]):
        share = demand.shares[row[SHARES_ROW], supply]
        own = prices[demand.supplies_at + supply * (len(times) - 1) + first :]
        for period in range(len(rates) if share else 0):
            rates[period] += share * own[period]
    for begins in row[ITEMS_AT:]:
        own = prices[max(0, begins) :]
        for period in range(len(rates) if begins >= 0 else 0):
            rates[period] += own[period]
    for period in range(len(rates)):
        length = times[first + period + 1] - times[first + period]
        demand.sums[period + 1] = demand.sums[period] + rates[period] * length

    origin = demand.end_costs[job, ORIGIN]
    slope = demand.end_costs[job, SLOPE]
    least = demand.end_costs[job, LEAST]
    duration = float(row[DURATION])
    bend = origin - duration + (least / slope if slope else 0.0)
    start = float(row[EARLIEST])
    last = min(float(row[LATEST]), max(start, times[after]))
    begins_in = ends_in = first
    while True:
        while begins_in < after and times[begins_in + 1] <= start:
            begins_in += 1
        while ends_in < after and times[ends_in + 1] <= start + duration:
            ends_in += 1
        late = start + duration - origin
        cost = demand.costs[mode] + max(least, slope * late) + demand.end_costs[job, STEP] * (late > 0)
        if cost > demand.payments[job] + _NEGLIGIBLE * demand.scale[job]:
            return count
        payment = cost + _price_until(demand, first, after, ends_in, start + duration)
        payment -= _price_until(demand, first, after, begins_in, start)
        demand.payments[job] = min(demand.payments[job], payment)
        if payment < demand.payments[job] + _NEGLIGIBLE * demand.scale[job]:
            demand.tried[count, START] = start
            demand.tried[count, PAYMENT] = payment
            demand.tried_periods[count, START_PERIOD] = begins_in
            demand.tried_periods[count, END_PERIOD] = ends_in
            count += 1
        if start >= last:
            return count
        following = min(last, times[begins_in + 1])
        if ends_in < after:
            following = min(following, times[ends_in + 1] - duration)
        start = min(following, bend) if bend > start else following


@routine
def _add_presence(
    demand: Demand, gradient: Floats, job: int, mode: int, begin: int, until: int, total: float
) -> None:
    """Add the part of each period for which the job is present in this mode."""
    times = demand.times
    row = demand.modes[mode]
    first = demand.jobs[job, FIRST_PERIOD]
    after = demand.jobs[job, AFTER_PERIOD]
    lowest = demand.tried_periods[begin, START_PERIOD]
    highest = min(after, demand.tried_periods[until - 1, END_PERIOD] + 1)
    change = demand.parts[0]
    for period in range(lowest - first, highest - first + 2):
        change[period] = 0.0
    for number in range(begin, until):
        if len(demand.taken):
            demand.taken[mode, int(demand.tried[number, START])] += demand.tried[number, PAYMENT] / total
        for side in range(2):  # the start adds the job's part, and the end takes it away
            period = demand.tried_periods[number, side]
            if period < after:
                tick = demand.tried[number, START] + side * row[DURATION]
                part = (1 - 2 * side) * demand.tried[number, PAYMENT] / total
                passed = (tick - times[period]) / (times[period + 1] - times[period])
                change[period - first] += part * (1 - passed)
                change[period - first + 1] += part * passed
    presence = change[lowest - first : highest - first]
    for period in range(1, len(presence)):
        presence[period] += presence[period - 1]
    for supply in range(demand.shares.shape[1]):
        share = demand.shares[row[SHARES_ROW], supply]
        own = gradient[demand.supplies_at + supply * (len(times) - 1) + lowest :]
        for period in range(len(presence) if share else 0):
            own[period] += share * presence[period]
    for begins in row[ITEMS_AT:]:
        own = gradient[max(0, begins) + lowest - first :]
        for period in range(len(presence) if begins >= 0 else 0):
            own[period] += presence[period]


@kernel
def pay(demand: Demand, ascent: Ascent) -> float:
    """The sum of the jobs' least payments. The gradient becomes their presence under a soft minimum."""
    gradient = ascent.gradient
    for entry in range(len(gradient)):
        gradient[entry] = -1.0 if entry >= demand.supplies_at else 0.0
    paid = 0.0
    for job in range(len(demand.jobs)):
        first_mode = demand.jobs[job, FIRST_MODE]
        modes = demand.jobs[job, AFTER_MODE] - first_mode
        demand.payments[job] = 1e300
        for mode in range(modes):
            count = demand.tried_until[mode]
            demand.tried_until[mode + 1] = _try_starts(demand, ascent.prices, job, first_mode + mode, count)
        paid += demand.payments[job]
        total = 0.0
        for number in range(demand.tried_until[modes]):  # each payment becomes its start's odds
            excess = (demand.tried[number, PAYMENT] - demand.payments[job]) / demand.scale[job]
            demand.tried[number, PAYMENT] = exp(-excess) if excess < _NEGLIGIBLE else 0.0
            total += demand.tried[number, PAYMENT]
        for mode in range(modes):
            begin = demand.tried_until[mode]
            until = demand.tried_until[mode + 1]
            while begin < until and not demand.tried[begin, PAYMENT]:
                begin += 1
            if begin < until:
                _add_presence(demand, gradient, job, first_mode + mode, begin, until, total)
    return paid


@helper
def _copy(source: Floats, target: Floats) -> None:
    for cell in range(len(target)):
        target[cell] = source[cell]


@routine
def _best_set(supply: Supply, prices: Floats, count: int, room: int) -> float:
    """The multiple-choice knapsack, by dynamic programming over the room that is used."""
    active = supply.active
    best = supply.backward[0, : room + 1]
    without = supply.backward[1, : room + 1]
    for cell in range(room + 1):
        best[cell] = 0.0
    for item in range(count):
        if not item or active[item, JOB] != active[item - 1, JOB]:
            _copy(best, without)
        price = prices[active[item, ENTRY]]
        with_item = best[active[item, SIZE] :]
        for cell in range(len(with_item)):
            with_item[cell] = max(with_item[cell], without[cell] + price)
    return best[room]


@routine
def _subtract_soft_set(supply: Supply, ascent: Ascent, count: int, room: int, twins: int) -> None:
    """The same recursion with sums of `weights` in place of maxima, and then its derivative, backwards."""
    active = supply.active
    forward = supply.forward
    for cell in range(room + 1):
        forward[0, cell] = 1.0
    before_job = 0
    for item in range(count):
        if item and active[item, JOB] != active[item - 1, JOB]:
            before_job = item
        _copy(forward[item], forward[item + 1, : room + 1])
        weight = supply.weights[item]
        without = forward[before_job]
        with_item = forward[item + 1, active[item, SIZE] : room + 1]
        for cell in range(len(with_item)):
            with_item[cell] += weight * without[cell]
    backward = supply.backward[0, : room + 1]
    after_job = supply.backward[1, : room + 1]
    for cell in range(room + 1):
        backward[cell] = 0.0
    backward[room] = 1 / forward[count, room]
    for item in range(count - 1, -1, -1):
        if item == count - 1 or active[item, JOB] != active[item + 1, JOB]:
            _copy(backward, after_job)
            before_job = item
            while before_job and active[before_job - 1, JOB] == active[item, JOB]:
                before_job -= 1
        weight = supply.weights[item]
        without = forward[before_job]
        with_item = after_job[active[item, SIZE] :]
        derivative = 0.0
        for cell in range(len(with_item)):
            derivative += with_item[cell] * without[cell]
            backward[cell] += weight * with_item[cell]
        ascent.gradient[active[item, ENTRY]] -= twins * derivative * weight


@kernel
def earn(demand: Demand, supply: Supply, ascent: Ascent, temperature: float) -> float:
    """What the supplies and the knapsacks' best sets are worth. The soft sets come off the gradient.

    Items that have no price and that no job wants are left out.
    `temperature` is a part of the best set's worth, and must be above 1/700 for the floats to hold.
    """
    prices = ascent.prices
    periods = len(demand.times) - 1
    earned = 0.0
    for period in range(periods):
        worth = 0.0
        for entry in range(demand.supplies_at + period, len(prices), periods):
            worth += prices[entry]
        for knapsack in range(len(supply.room)):
            count = size = 0
            best = 0.0
            number = knapsack * periods + period
            for row in range(supply.firsts[number], supply.firsts[number + 1]):
                entry = supply.entries[row, ENTRY]
                if prices[entry] > 0 or ascent.gradient[entry] > _SMALL_GRADIENT:
                    for column in range(3):
                        supply.active[count, column] = supply.entries[row, column]
                    size += supply.entries[row, SIZE]
                    count += 1
            room = min(size, supply.room[knapsack])
            if count:
                best = _best_set(supply, prices, count, room)
                for item in range(count):
                    supply.weights[item] = exp(
                        prices[supply.active[item, ENTRY]] / (temperature * best + 1e-200)
                    )
                _subtract_soft_set(supply, ascent, count, room, supply.twins[knapsack])
            worth += supply.twins[knapsack] * best
        earned += worth * (demand.times[period + 1] - demand.times[period])
    return earned


@kernel
def ascend(ascent: Ascent, rate: float) -> None:
    """One step of Adam, in which each price changes by at most about `rate` times itself plus its floor."""
    prices, gradient, mean, mean_square, floor, momentum, memory = ascent
    for entry in range(len(prices)):
        # The offsets keep the running means away from subnormal floats, which are slow.
        mean[entry] = momentum * mean[entry] + (1 - momentum) * (gradient[entry] - 1e-12)
        mean_square[entry] = memory * mean_square[entry] + (1 - memory) * (gradient[entry] ** 2 + 1e-24)
        step = (
            rate * (prices[entry] + floor[entry]) * mean[entry] / (sqrt(mean_square[entry]) + _SMALL_GRADIENT)
        )
        prices[entry] = max(0.0, prices[entry] + step)
