"""Guided local search (Voudouris and Tsang, 1999) on a grid of time whose length is fixed.

Jobs may overload a resource or start before a predecessor ends. Each such conflict has a penalty, which grows
for as long as the conflict lasts. A move relocates one job, or lets two similar jobs change places.
"""

from typing import NamedTuple

import numpy as np

from ddcopt.search.compiling import (
    Float32Table,
    Floats,
    Floats32,
    Ints,
    IntTable,
    helper,
    kernel,
    routine,
)
from ddcopt.search.drawing_kernel import (
    CLASS,
    ENDS,
    FIRST_AFTER,
    FIRST_BEFORE,
    GRID_AMOUNT,
    LAST_AFTER,
    PACE,
    START,
    USE_COUNT,
    Catalogue,
    amount_of,
    below,
    copy_row,
    draw_class,
    draw_class_on,
    draw_nodes,
    resource_of,
)

NO_FIT = 1e30
_FIXED_POINT = 2.0**20  # a cost of 1, where costs are summed as integers
_ZERO = np.float32(0)
_MOST_WEIGHT = 1e6  # a penalty grows to at most this many times its first value
_LONGEST_SWEEP = 5_000  # jobs; a kernel cannot be interrupted, so each call must be short
_SWAP_DRAWS = 2  # classes that each job of a swap tries
_SWAP_LEEWAY = 4  # cells by which a swapped job may stick out of the other's time


class MoveSettings(NamedTuple):
    """The entries of `AutoParameters` that the moves read."""

    draws: int
    swaps: int
    slide_cells: int
    keep_chance: float
    area_cost: float
    growth: float
    decay: float
    fixed_starts: bool = False  # each job starts where its window begins, and only its placement moves
    delay_cost: float = 0.0  # for each cell that a job waits
    late_cost: float = 0.0  # for a job that ends after its due cell


class TimeGrid(NamedTuple):
    """Time in cells of one or more ticks. Amounts are whole numbers, which float32 holds exactly."""

    free: Float32Table  # by resource and cell; below 0 where it is overfull
    weight: Float32Table  # likewise: the cost of a unit too many
    base_weight: Floats32  # by resource
    surcharge: Floats32  # by resource: what any overload counts as, beyond its amount
    durations: IntTable  # by job and pace
    window: IntTable  # by job: the earliest start, the latest end and, with a `late_cost`, the due cell
    order_weight: Floats  # by job: the cost of a cell by which it starts before a predecessor ends
    plans: IntTable


class Scratch(NamedTuple):
    """One thread's working memory, since kernels allocate nothing."""

    rows: IntTable
    cell_cost: Floats32
    running_sum: Ints
    queue: Ints
    rng: Ints
    settings: MoveSettings


@routine
def _hold(row: Ints, nodes: IntTable, free: Float32Table, plan: Ints, duration: int, sign: int) -> None:
    for use in range(row[USE_COUNT]):
        cells = free[resource_of(row, nodes, plan, use), plan[START] : plan[START] + duration]
        amount = np.float32(sign * amount_of(row, use, GRID_AMOUNT))
        for cell in range(len(cells)):
            cells[cell] -= amount


@helper
def _book(catalogue: Catalogue, grid: TimeGrid, job: int, sign: int) -> None:
    row = catalogue.classes[grid.plans[job, CLASS]]
    _hold(row, catalogue.nodes, grid.free, grid.plans[job], grid.durations[job, row[PACE]], sign)


@helper
def _end(catalogue: Catalogue, grid: TimeGrid, job: int) -> int:
    return grid.plans[job, START] + grid.durations[job, catalogue.classes[grid.plans[job, CLASS], PACE]]


@helper
def _disorder(catalogue: Catalogue, grid: TimeGrid, job: int, start: int, end: int) -> float:
    """The penalty for the precedences that the job breaks if it runs from `start` to `end`."""
    cost = 0.0
    for at in range(catalogue.jobs[job, FIRST_BEFORE], catalogue.jobs[job, LAST_AFTER]):
        other = catalogue.related[at]
        if at < catalogue.jobs[job, FIRST_AFTER]:
            cost += grid.order_weight[job] * max(0, _end(catalogue, grid, other) - start)
        else:
            cost += grid.order_weight[other] * max(0, end - grid.plans[other, START])
    return cost


@helper
def _excess(over: np.float32, amount: np.float32, surcharge: np.float32) -> np.float32:
    return min(over, amount) + surcharge if over > _ZERO else _ZERO


@routine
def _overload(
    row: Ints,
    nodes: IntTable,
    free: Float32Table,
    weight: Float32Table,
    surcharges: Floats32,
    plan: Ints,
    end: int,
) -> np.float32:
    """The cost that would go if this booked job left."""
    cost = _ZERO
    for use in range(row[USE_COUNT]):
        resource = resource_of(row, nodes, plan, use)
        amount = np.float32(amount_of(row, use, GRID_AMOUNT))
        room = free[resource, plan[START] : end]
        price = weight[resource, plan[START] : end]
        surcharge = surcharges[resource]
        for cell in range(len(room)):
            cost += price[cell] * _excess(-room[cell], amount, surcharge)
    return cost


@helper
def _conflict(catalogue: Catalogue, grid: TimeGrid, job: int) -> float:
    plan = grid.plans[job]
    end = _end(catalogue, grid, job)
    overload = _overload(
        catalogue.classes[plan[CLASS]], catalogue.nodes, grid.free, grid.weight, grid.surcharge, plan, end
    )
    return overload + _disorder(catalogue, grid, job, plan[START], end)


@helper
def _area(catalogue: Catalogue, grid: TimeGrid, job: int, number: int) -> float:
    return catalogue.price[number] * grid.durations[job, catalogue.classes[number, PACE]]


@helper
def _time_cost(grid: TimeGrid, settings: MoveSettings, job: int, start: int, duration: int) -> float:
    is_late = settings.late_cost > 0 and start + duration > grid.window[job, 2]
    return settings.delay_cost * (start - grid.window[job, 0]) + settings.late_cost * is_late


@helper
def _own_cost(catalogue: Catalogue, grid: TimeGrid, settings: MoveSettings, job: int) -> float:
    """What the job's plan costs even where it overloads nothing."""
    start = grid.plans[job, START]
    number = grid.plans[job, CLASS]
    waiting = _time_cost(grid, settings, job, start, _end(catalogue, grid, job) - start)
    return settings.area_cost * _area(catalogue, grid, job, number) + waiting


@routine
def _slide(
    catalogue: Catalogue, grid: TimeGrid, scratch: Scratch, job: int, trial: Ints, begin: int, end: int
) -> float:
    """Start the trial where the unbooked job is cheapest in [begin, end), and give that cost."""
    row = catalogue.classes[trial[CLASS]]
    duration = grid.durations[job, row[PACE]]
    if scratch.settings.fixed_starts:
        begin = grid.window[job, 0]
        end = begin + duration
    starts = end - begin - duration + 1
    if starts <= 0:
        return NO_FIT
    cell_cost = scratch.cell_cost[: end - begin]
    total = scratch.running_sum
    for cell in range(len(cell_cost)):
        cell_cost[cell] = 0
    for use in range(row[USE_COUNT]):
        resource = resource_of(row, catalogue.nodes, trial, use)
        amount = np.float32(amount_of(row, use, GRID_AMOUNT))
        room = grid.free[resource, begin:end]
        price = grid.weight[resource, begin:end]
        surcharge = grid.surcharge[resource]
        for cell in range(len(cell_cost)):
            cell_cost[cell] += price[cell] * _excess(amount - room[cell], amount, surcharge)
    # In integers the sums are exact, so that a free stretch costs exactly nothing.
    running = np.int64(0)
    sums = total[1:]
    total[0] = 0
    for cell in range(len(cell_cost)):
        running += np.int64(cell_cost[cell] * np.float32(_FIXED_POINT))
        sums[cell] = running
    later = total[duration:]
    for start in range(starts):
        total[start] = later[start] - total[start]
    if catalogue.jobs[job, LAST_AFTER] > catalogue.jobs[job, FIRST_BEFORE]:
        for start in range(starts):
            total[start] += np.int64(
                _FIXED_POINT * _disorder(catalogue, grid, job, begin + start, begin + start + duration)
            )
    if scratch.settings.delay_cost + scratch.settings.late_cost > 0:
        for start in range(starts):
            total[start] += np.int64(
                _FIXED_POINT * _time_cost(grid, scratch.settings, job, begin + start, duration)
            )
    least = total[0]
    for start in range(starts):
        least = min(least, total[start])
    # Of equal starts take the first or the last, which leaves the free time in one piece.
    start, step = (0, 1) if below(scratch.rng, 2) else (starts - 1, -1)
    while total[start] != least:
        start += step
    trial[START] = begin + start
    return least / _FIXED_POINT


@routine
def _relocate(catalogue: Catalogue, grid: TimeGrid, scratch: Scratch, job: int) -> float:
    """Move the job to the cheapest of some drawn placements, at the cheapest start; give the cost there."""
    plan = grid.plans[job]
    trial = scratch.rows[0]
    rng = scratch.rng
    settings = scratch.settings
    begin = grid.window[job, 0]
    end = grid.window[job, 1]
    best = conflict = _conflict(catalogue, grid, job)
    best += _own_cost(catalogue, grid, settings, job)
    _book(catalogue, grid, job, -1)
    copy_row(plan, trial)
    reach = settings.slide_cells + _end(catalogue, grid, job) - plan[START]
    for draw in range(settings.draws + 1):
        nearby = draw == 0 or below(rng, 2) == 0
        if draw:
            trial[CLASS] = draw_class(catalogue, job, rng)
        area = settings.area_cost * _area(catalogue, grid, job, trial[CLASS])
        if area > best:
            continue
        if draw:
            draw_nodes(catalogue, trial, plan, settings.keep_chance if nearby else 0.0, rng)
        middle = (
            (plan[START] + _end(catalogue, grid, job)) // 2 if nearby else begin + below(rng, end - begin)
        )
        left = max(begin, min(middle - reach, end - 2 * reach))
        cost = _slide(catalogue, grid, scratch, job, trial, left, min(end, left + 2 * reach))
        if cost + area <= best:
            best = cost + area
            conflict = cost
            copy_row(trial, plan)
    _book(catalogue, grid, job, 1)
    return conflict


@routine
def _take_over(
    catalogue: Catalogue, grid: TimeGrid, scratch: Scratch, job: int, place: Ints, until: int
) -> float:
    """Plan the unbooked job about where and when `place` was; give the cost."""
    plan = grid.plans[job]
    trial = scratch.rows[0]
    rng = scratch.rng
    begin = grid.window[job, 0]
    end = grid.window[job, 1]
    ends = catalogue.classes[place[CLASS], ENDS]
    best = NO_FIT
    previous = -1
    for _ in range(_SWAP_DRAWS):
        trial[CLASS] = draw_class_on(catalogue, job, ends, rng)
        area = scratch.settings.area_cost * _area(catalogue, grid, job, trial[CLASS])
        if trial[CLASS] == previous or area > best:
            continue
        previous = trial[CLASS]
        draw_nodes(catalogue, trial, place, 1.0, rng)
        duration = grid.durations[job, catalogue.classes[trial[CLASS], PACE]]
        left = max(begin, min(place[START], until - duration) - _SWAP_LEEWAY)
        right = min(end, max(until, place[START] + duration) + _SWAP_LEEWAY)
        cost = area + _slide(catalogue, grid, scratch, job, trial, left, right)
        if cost < best:
            best = cost
            copy_row(trial, plan)
    return best


@routine
def _swap(catalogue: Catalogue, grid: TimeGrid, scratch: Scratch, job: int, other: int) -> bool:
    """Let two jobs change places if that is cheaper."""
    mine = scratch.rows[1]
    theirs = scratch.rows[2]
    copy_row(grid.plans[job], mine)
    copy_row(grid.plans[other], theirs)
    my_end = _end(catalogue, grid, job)
    their_end = _end(catalogue, grid, other)
    budget = _conflict(catalogue, grid, other) + _own_cost(catalogue, grid, scratch.settings, other)
    _book(catalogue, grid, other, -1)
    budget += _conflict(catalogue, grid, job) + _own_cost(catalogue, grid, scratch.settings, job)
    _book(catalogue, grid, job, -1)
    budget -= _take_over(catalogue, grid, scratch, job, theirs, their_end)
    if budget > 0:
        _book(catalogue, grid, job, 1)
        if _take_over(catalogue, grid, scratch, other, mine, my_end) < budget:
            _book(catalogue, grid, other, 1)
            return True
        _book(catalogue, grid, job, -1)
    copy_row(mine, grid.plans[job])
    copy_row(theirs, grid.plans[other])
    _book(catalogue, grid, job, 1)
    _book(catalogue, grid, other, 1)
    return False


@routine
def _reweigh(catalogue: Catalogue, grid: TimeGrid, settings: MoveSettings, end: int) -> None:
    """Raise the cost of what is still overfull, and let all other costs sink back."""
    growth = np.float32(settings.growth)
    decay = np.float32(settings.decay)
    for resource in range(len(grid.free)):
        room = grid.free[resource, :end]
        price = grid.weight[resource, :end]
        base = grid.base_weight[resource]
        most = base * np.float32(_MOST_WEIGHT)
        for cell in range(len(room)):
            price[cell] = (
                min(price[cell] * growth, most) if room[cell] < 0 else max(price[cell] * decay, base)
            )
    for job in range(len(grid.plans) if len(catalogue.related) else 0):
        early = _disorder(catalogue, grid, job, grid.plans[job, START], -1) > 0
        weight = grid.order_weight[job]
        grid.order_weight[job] = min(weight * growth, _MOST_WEIGHT) if early else max(weight * decay, 1.0)


@kernel
def resolve_overloads(
    catalogue: Catalogue,
    grid: TimeGrid,
    scratch: Scratch,
    swap_partners: IntTable,
    end: int,
    moves: int,
    sweeps: int,
) -> tuple[int, int]:
    """Move jobs within the cells before `end`. Gives (moves made, jobs in conflict).

    A sweep tries to move every job that is in conflict, and then raises the penalties.
    """
    queue = scratch.queue
    rng = scratch.rng
    made = 0
    while True:
        count = 0
        for job in range(len(grid.plans)):
            if _conflict(catalogue, grid, job) > 0:
                at = below(rng, count + 1)
                queue[count] = queue[at]
                queue[at] = job
                count += 1
        if count == 0 or made >= moves or sweeps == 0:
            return made, count
        sweeps -= 1
        for job in queue[: min(count, _LONGEST_SWEEP)]:
            if _conflict(catalogue, grid, job) <= 0:
                continue
            made += 1
            if _relocate(catalogue, grid, scratch, job) <= 0:
                continue
            for _ in range(scratch.settings.swaps):
                other = swap_partners[job, below(rng, swap_partners.shape[1])]
                if other != job and _swap(catalogue, grid, scratch, job, other):
                    break
        _reweigh(catalogue, grid, scratch.settings, end)


@kernel
def book_all(catalogue: Catalogue, grid: TimeGrid) -> None:
    """Take every plan's amounts from the grid's free amounts."""
    for job in range(len(grid.plans)):
        _book(catalogue, grid, job, 1)
