"""Ruin and recreate (Schrimpf et al., 2000) in exact ticks, under simulated annealing.

A move takes a few jobs out of the schedule, and each returns where it costs least among some drawn
placements. The small numbers in the calls of `below` are the odds of a move's variants: `below(rng, 5)` is
true four times in five.
"""

from math import log
from typing import NamedTuple

from ddcopt.search.compiling import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    helper,
    kernel,
    routine,
)
from ddcopt.search.drawing_kernel import (
    AMOUNT,
    CLASS,
    FIRST_CLASS,
    LAST_CLASS,
    PACE,
    START,
    USE_COUNT,
    Catalogue,
    amount_of,
    below,
    chance,
    copy_row,
    draw_class,
    draw_nodes,
    predecessors,
    resource_of,
    successors,
)
from ddcopt.search.timeline_kernel import OFFSET, Timelines, earliest_fit, hold, room_from

ABSENT = 2**61  # the start of a job that is not in the schedule
MOST_REMOVED = 64  # jobs in one move
_MOST_CLEARED = 12  # of them, in a move that only clears a place
BEND, SLOPE, STEP, TERM_WIDTH = range(4)  # after the tick BEND, a job pays STEP, and SLOPE for each tick
FROM, UNTIL = range(2)
_AT_RANDOM, _BY_START, _BY_SIZE, _ANY_ORDER = range(4)  # the orders in which removed jobs return
_RIVALS = 8  # a job that jumps the queue pays most among up to so many drawn ones
_NO_FIT = 1e300  # the cost where no placement was found
_KEEP_CHANCE = 0.8  # that a placement drawn near another keeps each of its nodes


class Costs(NamedTuple):
    """What a plan costs. Each class belongs to one job."""

    of_class: Floats
    price: Floats  # by class: what its resources are worth to the other jobs
    least: Floats  # by job
    durations: IntTable  # by job and pace
    heads: Ints
    latest_ends: Ints
    ends: FloatTable  # by job, for its own cost and then for a limited one: BEND, SLOPE and STEP
    per_tick: Floats  # by job, the sum of the slopes
    dues: Ints  # by job, the last end that is free of steps
    overrun: float  # for each tick beyond the latest end
    tie_break: float  # a tiny cost for each tick, so that the earlier end wins among equal costs
    parking: int  # late jobs wait until this tick, out of the others' way


class Draft(NamedTuple):
    """A schedule that is being changed, and one thread's working memory."""

    lines: Timelines
    plans: IntTable
    starts: Ints  # `starts` and `ends` repeat the plans, for a quick scan
    ends: Ints
    paid: Floats  # by job
    movable: Ints  # the jobs that the moves may change
    span: Ints  # FROM and UNTIL: the timelines are right only between these ticks
    removed: Ints
    saved: IntTable  # beside `removed`, their former plans
    trial: Ints
    keys: Floats  # beside `removed`; the lowest returns first
    nearby: Ints
    rng: Ints


@helper
def _cost_of_end(costs: Costs, job: int, end: int) -> float:
    cost = costs.overrun * max(0, end - costs.latest_ends[job])
    for term in range(0, 2 * TERM_WIDTH, TERM_WIDTH):
        late = end - costs.ends[job, term + BEND]
        cost += costs.ends[job, term + SLOPE] * late + costs.ends[job, term + STEP] if late > 0 else 0.0
    return cost


@helper
def _has_choice(catalogue: Catalogue, job: int) -> bool:
    """Whether the job has more than one class, or some node has a twin."""
    has_twins = len(catalogue.children) > len(catalogue.groups)
    return has_twins or catalogue.jobs[job, LAST_CLASS] > catalogue.jobs[job, FIRST_CLASS]


@routine
def _book(catalogue: Catalogue, costs: Costs, draft: Draft, job: int) -> None:
    plan = draft.plans[job]
    row = catalogue.classes[plan[CLASS]]
    draft.starts[job] = plan[START]
    draft.ends[job] = plan[START] + costs.durations[job, row[PACE]]
    draft.paid[job] = costs.of_class[plan[CLASS]] + _cost_of_end(costs, job, draft.ends[job])
    hold(row, catalogue.nodes, draft.lines, plan, draft.ends[job], 1)


@routine
def _unbook(catalogue: Catalogue, draft: Draft, job: int) -> None:
    plan = draft.plans[job]
    hold(catalogue.classes[plan[CLASS]], catalogue.nodes, draft.lines, plan, draft.ends[job], -1)
    draft.starts[job] = draft.ends[job] = ABSENT


@helper
def _ready(catalogue: Catalogue, costs: Costs, draft: Draft, job: int) -> int:
    """The job's earliest start; ABSENT if a predecessor is."""
    ready = max(costs.heads[job], draft.span[FROM])
    for link in predecessors(catalogue, job):
        ready = max(ready, draft.ends[catalogue.related[link]])
    return ready


@routine
def _insert(
    catalogue: Catalogue, costs: Costs, draft: Draft, job: int, draws: int, vacated: int, price_weight: float
) -> bool:
    """Book an absent job in its own placement or a better drawn one; False if none keeps precedence.

    Most are drawn near the first `vacated` of the saved plans. `price_weight` is the weight of the prices.
    """
    plan = draft.plans[job]
    trial = draft.trial
    rng = draft.rng
    ready = _ready(catalogue, costs, draft, job)
    needed_by = draft.span[UNTIL]
    best = _NO_FIT
    for link in successors(catalogue, job):
        needed_by = min(needed_by, draft.starts[catalogue.related[link]])
    copy_row(plan, trial)
    for draw in range(draws * _has_choice(catalogue, job) + 1):
        if draw:
            trial[CLASS] = draw_class(catalogue, job, rng)
        row = catalogue.classes[trial[CLASS]]
        duration = costs.durations[job, row[PACE]]
        fixed = (
            costs.of_class[trial[CLASS]]
            + price_weight * costs.price[trial[CLASS]]
            + costs.tie_break * duration
        )
        spare = best - fixed - _cost_of_end(costs, job, ready + duration)
        if spare <= 0:
            continue
        if draw:
            is_near = vacated > 0 and below(rng, 4) > 0
            near = draft.saved[below(rng, vacated)] if is_near else plan
            draw_nodes(catalogue, trial, near, _KEEP_CHANCE * is_near, rng)
        rises_from = max(
            ready, int(max(costs.ends[job, BEND], costs.ends[job, TERM_WIDTH + BEND])) + 1 - duration
        )
        affordable = int(min(spare / (costs.per_tick[job] + costs.tie_break), 1e18))
        latest = min(needed_by - duration, rises_from + affordable)
        if spare < costs.overrun:
            latest = min(latest, max(ready, costs.latest_ends[job] - duration))
        trial[START] = earliest_fit(row, catalogue.nodes, draft.lines, trial, ready, duration, latest)
        cost = (
            fixed
            + _cost_of_end(costs, job, trial[START] + duration)
            + costs.tie_break * (trial[START] - ready)
        )
        if trial[START] <= latest and cost < best:
            best = cost
            copy_row(trial, plan)
    if best == _NO_FIT:
        return False
    row = catalogue.classes[plan[CLASS]]
    duration = costs.durations[job, row[PACE]]
    is_last = len(successors(catalogue, job)) == 0
    if draws and is_last and plan[START] < costs.parking and plan[START] + duration > costs.dues[job]:
        latest = costs.latest_ends[job] - duration
        parked = earliest_fit(row, catalogue.nodes, draft.lines, plan, costs.parking, duration, latest)
        plan[START] = parked if parked <= latest else plan[START]
    _book(catalogue, costs, draft, job)
    return True


@kernel
def insert_in_order(
    catalogue: Catalogue,
    costs: Costs,
    draft: Draft,
    fixed: Ints,
    order: Ints,
    draws: int,
    price_weight: float,
) -> None:
    """Book the fixed jobs where they are, and then absent ones, each after its predecessors.

    With no draws they keep their placements.
    """
    for job in fixed:
        _book(catalogue, costs, draft, job)
    for job in order:  # a literal 0 would compile anew
        _insert(catalogue, costs, draft, job, draws, len(order) * 0, price_weight)


@kernel
def price_plans(catalogue: Catalogue, costs: Costs, plans: IntTable, ends: Ints, paid: Floats) -> None:
    """Fill in when each job ends and what it costs."""
    for job in range(len(plans)):
        ends[job] = plans[job, START] + costs.durations[job, catalogue.classes[plans[job, CLASS], PACE]]
        paid[job] = costs.of_class[plans[job, CLASS]] + _cost_of_end(costs, job, ends[job])


@helper
def _is_in_the_way(catalogue: Catalogue, draft: Draft, job: int, wanted: Ints, duration: int) -> bool:
    """Whether the job holds a resource of the wanted plan; given a duration, one that is too full for it."""
    plan = draft.plans[job]
    nodes = catalogue.nodes
    row = catalogue.classes[plan[CLASS]]
    wanted_row = catalogue.classes[wanted[CLASS]]
    for use in range(wanted_row[USE_COUNT]):
        resource = resource_of(wanted_row, nodes, wanted, use)
        start = wanted[START]
        for held in range(row[USE_COUNT]):
            if resource_of(row, nodes, plan, held) == resource:
                amount = amount_of(wanted_row, use, AMOUNT)
                if not duration or room_from(draft.lines, resource, amount, start, duration, start) > start:
                    return True
    return False


@helper
def _shares_a_pool(catalogue: Catalogue, plan: Ints, other: Ints) -> bool:
    """Whether two plans begin with the same resource, which is usually their cpu pool."""
    row = catalogue.classes[plan[CLASS]]
    other_row = catalogue.classes[other[CLASS]]
    if not row[USE_COUNT] or not other_row[USE_COUNT]:
        return False
    return bool(
        resource_of(row, catalogue.nodes, plan, 0) == resource_of(other_row, catalogue.nodes, other, 0)
    )


@helper
def _remove(catalogue: Catalogue, draft: Draft, job: int, count: int) -> int:
    draft.removed[count] = job
    copy_row(draft.plans[job], draft.saved[count])
    _unbook(catalogue, draft, job)
    return count + 1


@routine
def _clear(catalogue: Catalogue, draft: Draft, wanted: Ints, duration: int, more: int, count: int) -> int:
    """Remove the jobs that keep a plan from fitting, and `more` of its neighbours. Gives the new count."""
    margin = int(chance(draft.rng) * duration) + 1
    begin = wanted[START]
    end = wanted[START] + duration
    found = 0
    for job in draft.movable:
        if (draft.starts[job] < end + margin) & (draft.ends[job] > begin - margin):
            draft.nearby[found] = job
            found += 1
    for rank in range(found):
        other = rank + below(draft.rng, found - rank)
        draft.nearby[rank], draft.nearby[other] = draft.nearby[other], draft.nearby[rank]
    for sweep in range(3):  # the jobs in the way on the first pool, those elsewhere, and then the neighbours
        for job in draft.nearby[:found]:
            if count >= _MOST_CLEARED or (sweep == 2 and not more):
                return count
            overlaps = draft.starts[job] < end and draft.ends[job] > begin
            if draft.starts[job] == ABSENT or not (overlaps or sweep == 2):
                continue
            is_close = sweep == 1 or _shares_a_pool(catalogue, draft.plans[job], wanted)
            if sweep == 2 and below(draft.rng, found) < 4:
                is_close = True
            if is_close and _is_in_the_way(catalogue, draft, job, wanted, duration if sweep < 2 else 0):
                count = _remove(catalogue, draft, job, count)
                more -= sweep == 2
    return count


@helper
def _overpaying_job(costs: Costs, draft: Draft, rivals: int) -> int:
    """Of some drawn jobs, the one that pays most above its least."""
    job = draft.movable[below(draft.rng, len(draft.movable))]
    for _ in range(rivals):
        other = draft.movable[below(draft.rng, len(draft.movable))]
        if draft.paid[other] - costs.least[other] > draft.paid[job] - costs.least[job]:
            job = other
    return job


@helper
def _redraw(catalogue: Catalogue, draft: Draft, job: int) -> None:
    draft.trial[CLASS] = draw_class(catalogue, job, draft.rng)
    draw_nodes(catalogue, draft.trial, draft.plans[job], _KEEP_CHANCE * (below(draft.rng, 3) == 0), draft.rng)
    copy_row(draft.trial, draft.plans[job])


@routine
def _ruin(catalogue: Catalogue, costs: Costs, draft: Draft, draws: int) -> int:
    """Pick a job that costs too much and a better place for it, and clear that. Gives the jobs removed."""
    rng = draft.rng
    job = _overpaying_job(costs, draft, below(rng, 2) * below(rng, draws))
    plan = draft.plans[job]
    start = draft.starts[job]
    length = draft.ends[job] - start
    ready = _ready(catalogue, costs, draft, job)
    count = _remove(catalogue, draft, job, draws * 0)  # a literal 0 compiles anew
    if below(rng, 2):
        count = _clear(catalogue, draft, plan, length, 1 + below(rng, 3), count)
    if below(rng, 5):
        _redraw(catalogue, draft, job)
    duration = costs.durations[job, catalogue.classes[plan[CLASS], PACE]]
    latest = min(costs.latest_ends[job], costs.dues[job]) - duration
    is_waiting_costly = costs.per_tick[job] > 0
    if is_waiting_costly or latest > ABSENT // 2:
        latest = min(latest, start)
    earliest = max(ready, latest - 2 * duration) if is_waiting_costly and below(rng, 2) else ready
    plan[START] = earliest + int(max(0, latest - earliest) * max(0.0, 1.2 * chance(rng) - 0.2))
    return _clear(catalogue, draft, plan, duration, below(rng, 4), count)


@routine
def _eject(catalogue: Catalogue, draft: Draft, wanted: Ints, duration: int, count: int) -> int:
    """Remove jobs until a plan fits: at random, or more often those that start last, which lose least."""
    start = wanted[START]
    found = 0
    for job in draft.movable:
        if (draft.starts[job] < start + duration) & (draft.ends[job] > start):
            draft.nearby[found] = job
            found += 1
    latest_first = below(draft.rng, 5) < 3
    row = catalogue.classes[wanted[CLASS]]
    while found and count < MOST_REMOVED:
        if earliest_fit(row, catalogue.nodes, draft.lines, wanted, start, duration, start) == start:
            break
        chosen = below(draft.rng, found)
        for rank in range(found if latest_first else 0):
            if draft.starts[draft.nearby[rank]] > draft.starts[draft.nearby[chosen]]:
                chosen = rank
        job = draft.nearby[chosen]
        found -= 1
        draft.nearby[chosen] = draft.nearby[found]
        if _is_in_the_way(catalogue, draft, job, wanted, duration):
            count = _remove(catalogue, draft, job, count)
    return count


@routine
def _remove_queue(
    catalogue: Catalogue, costs: Costs, draft: Draft, since: int, until: int, most: int, count: int
) -> int:
    """Remove the `most` jobs that start first, of those that wait at some time from `since` to `until`."""
    found = 0
    for job in draft.movable:
        start = draft.starts[job]
        if (max(since, costs.heads[job]) < start) & (start < ABSENT) & (costs.heads[job] < until):
            draft.nearby[found] = job
            found += 1
    for _ in range(min(most, found, MOST_REMOVED - count)):
        first = draft.nearby[0]
        for job in draft.nearby[:found]:
            if draft.starts[job] < draft.starts[first]:
                first = job
        count = _remove(catalogue, draft, first, count)
    return count


@routine
def _jump_the_queue(catalogue: Catalogue, costs: Costs, draft: Draft, longest_queue: int) -> int:
    """Give a waiting job an earlier start. Remove what is in its way there, and the queue around it."""
    rng = draft.rng
    job = _overpaying_job(costs, draft, below(rng, _RIVALS))
    for _ in range(_RIVALS):
        if draft.paid[job] <= costs.least[job]:
            job = _overpaying_job(costs, draft, below(rng, _RIVALS))
    plan = draft.plans[job]
    wait = plan[START] - _ready(catalogue, costs, draft, job)
    end = draft.ends[job]
    count = _remove(catalogue, draft, job, longest_queue * 0)  # a literal 0 compiles anew
    if below(rng, 2):
        _redraw(catalogue, draft, job)
    plan[START] -= int(wait * min(1.0, 1.25 * chance(rng)))  # one time in five, it does not wait at all
    duration = costs.durations[job, catalogue.classes[plan[CLASS], PACE]]
    count = _eject(catalogue, draft, plan, duration, count)
    until = end + int(chance(rng) * (end - plan[START]) / 2)
    return _remove_queue(catalogue, costs, draft, plan[START], until, 1 + below(rng, longest_queue), count)


@helper
def _remove_successors(catalogue: Catalogue, draft: Draft, count: int) -> int:
    """A job can end later only if its successors move too, and gains most from an earlier end if they do."""
    rank = 0
    while rank < count:
        for link in successors(catalogue, draft.removed[rank]):
            job = catalogue.related[link]
            is_booked = draft.span[FROM] <= draft.starts[job] and draft.ends[job] <= draft.span[UNTIL]
            if count < _MOST_CLEARED and is_booked and draft.starts[job] != ABSENT and below(draft.rng, 4):
                count = _remove(catalogue, draft, job, count)
        rank += 1
    return count


@helper
def _set_order(costs: Costs, draft: Draft, count: int, rule: int) -> None:
    """Give the removed jobs their keys. The job for which the room was made leads, except under ANY_ORDER."""
    for rank in range(count):
        job = draft.removed[rank]
        former = draft.saved[rank]
        key = 0.5 + chance(draft.rng)
        size = costs.price[former[CLASS]]
        if rule == _BY_START:
            key = float(former[START] - draft.saved[0, START])
        elif rule == _BY_SIZE and costs.per_tick[job] > 0:
            key *= size / costs.per_tick[job]
        elif rule == _BY_SIZE:
            key *= size if costs.dues[job] < ABSENT else -size
        draft.keys[rank] = -_NO_FIT if rank == 0 and rule != _ANY_ORDER else key


@helper
def _next_to_insert(catalogue: Catalogue, costs: Costs, draft: Draft, count: int) -> int:
    """Of the removed jobs whose predecessors are back, the one with the lowest key."""
    chosen = 0
    lowest = _NO_FIT
    for rank in range(count):
        if draft.keys[rank] < lowest and _ready(catalogue, costs, draft, draft.removed[rank]) != ABSENT:
            chosen = rank
            lowest = draft.keys[rank]
    draft.keys[chosen] = _NO_FIT
    return draft.removed[chosen]


@kernel
def ruin_and_recreate(
    catalogue: Catalogue,
    costs: Costs,
    draft: Draft,
    moves: int,
    draws: int,
    temperature: float,
    price_weight: float,
    most_steps: int,
    jump_share: float,
    longest_queue: int,
) -> int:
    """Simulated annealing. Gives the moves made, which are fewer once the timelines pass `most_steps`.

    In a `jump_share` of the moves, a job jumps a queue of up to `longest_queue` jobs.
    """
    rng = draft.rng
    for made in range(moves):
        if draft.lines.spans[-1, OFFSET] > most_steps:
            return made
        jumps = chance(rng) < jump_share
        if jumps:
            count = _jump_the_queue(catalogue, costs, draft, longest_queue)
        else:
            count = _ruin(catalogue, costs, draft, draws)
        if len(catalogue.related) and below(rng, 2):
            count = _remove_successors(catalogue, draft, count)
        # What the removed jobs may cost above their least, with the prices counted in.
        allowance = -temperature * log(1 - chance(rng))
        for rank in range(count):
            job = draft.removed[rank]
            allowance += (
                draft.paid[job] - costs.least[job] + price_weight * costs.price[draft.saved[rank, CLASS]]
            )
        rule = (_BY_START if below(rng, 5) < 3 else _BY_SIZE) if jumps else below(rng, 4)
        _set_order(costs, draft, count, rule)
        drawn_price_weight = chance(rng) * 1.2
        placed = 0
        while placed < count and allowance >= 0:
            job = _next_to_insert(catalogue, costs, draft, count)
            is_leader = job == draft.removed[0] and rule != _ANY_ORDER
            keeps_its_placement = is_leader and below(rng, 2) == 0
            if not _insert(
                catalogue, costs, draft, job, 0 if keeps_its_placement else draws, count, drawn_price_weight
            ):
                break
            allowance -= (
                draft.paid[job] - costs.least[job] + price_weight * costs.price[draft.plans[job, CLASS]]
            )
            placed += 1
        if placed == count and allowance >= 0:
            continue
        for job in draft.removed[:count]:
            if draft.starts[job] != ABSENT:
                _unbook(catalogue, draft, job)
        for rank in range(count):
            copy_row(draft.saved[rank], draft.plans[draft.removed[rank]])
            _book(catalogue, costs, draft, draft.removed[rank])
    return moves


@kernel
def redraw_nodes(catalogue: Catalogue, plan: Ints, near: Ints, rng: Ints) -> None:
    """Give the plan nodes for its class: those of the plan `near`, as far as the class allows."""
    draw_nodes(catalogue, plan, near, 1.0, rng)
