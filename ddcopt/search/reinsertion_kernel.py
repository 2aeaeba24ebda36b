"""Ruin and recreate (Schrimpf et al., 2000) in exact ticks, under simulated annealing.

A move takes a few jobs out of the schedule, and each returns where it costs least among some drawn
placements. The small numbers in the calls of `below` are the odds of a move's variants: `below(rng, 5)` is
true four times in five.
"""

from math import log
from typing import NamedTuple

from ddcopt.search.compiling import (
    Floats,
    Ints,
    IntTable,
    helper,
    kernel,
    routine,
)
from ddcopt.search.drawing_kernel import (
    AMOUNT,
    CLASS,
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
MOST_REMOVED = 12  # jobs in one move
_NO_FIT = 1e300  # the cost where no placement was found
_KEEP_CHANCE = 0.8  # that a placement drawn near another keeps each of its nodes


class Costs(NamedTuple):
    """What a plan costs. Each class belongs to one job."""

    of_class: Floats
    price: Floats  # by class: what its resources are worth to the other jobs
    least: Floats  # by job
    durations: IntTable  # by job and pace
    heads: Ints
    dues: Ints
    latest_ends: Ints
    per_tick: float  # from the head to the end
    if_late: float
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
    best: IntTable  # the plans of least cost
    totals: Floats  # the cost now, and the least
    removed: Ints
    saved: IntTable  # beside `removed`, their former plans
    trial: Ints
    nearby: Ints
    rng: Ints


@helper
def _cost_of_end(costs: Costs, job: int, end: int) -> float:
    cost = costs.per_tick * (end - costs.heads[job]) + costs.overrun * max(0, end - costs.latest_ends[job])
    return cost + costs.if_late if end > costs.dues[job] else cost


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
    ready = costs.heads[job]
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
    needed_by = ABSENT
    best = _NO_FIT
    for link in successors(catalogue, job):
        needed_by = min(needed_by, draft.starts[catalogue.related[link]])
    copy_row(plan, trial)
    for draw in range(draws + 1):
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
        latest = min(needed_by - duration, ready + int(min(spare / (costs.per_tick + costs.tie_break), 1e18)))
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
    catalogue: Catalogue, costs: Costs, draft: Draft, order: Ints, draws: int, price_weight: float
) -> None:
    """Book absent jobs, each after its predecessors. With no draws they keep their placements."""
    for job in order:
        _insert(
            catalogue, costs, draft, job, draws, len(order) * 0, price_weight
        )  # a literal 0 compiles anew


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
    for job in range(len(draft.starts)):
        if (draft.starts[job] < end + margin) & (draft.ends[job] > begin - margin):
            draft.nearby[found] = job
            found += 1
    for rank in range(found):
        other = rank + below(draft.rng, found - rank)
        draft.nearby[rank], draft.nearby[other] = draft.nearby[other], draft.nearby[rank]
    for sweep in range(3):  # the jobs in the way on the first pool, those elsewhere, and then the neighbours
        for job in draft.nearby[:found]:
            if count == MOST_REMOVED or (sweep == 2 and not more):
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


@routine
def _ruin(catalogue: Catalogue, costs: Costs, draft: Draft, draws: int) -> int:
    """Pick a job that costs too much and a better place for it, and clear that. Gives the jobs removed."""
    rng = draft.rng
    trial = draft.trial
    job = below(rng, len(draft.paid))
    for _ in range(below(rng, 2) * below(rng, draws)):
        other = below(rng, len(draft.paid))
        if draft.paid[other] - costs.least[other] > draft.paid[job] - costs.least[job]:
            job = other
    plan = draft.plans[job]
    start = draft.starts[job]
    length = draft.ends[job] - start
    ready = _ready(catalogue, costs, draft, job)
    count = _remove(catalogue, draft, job, draws * 0)  # a literal 0 compiles anew
    if below(rng, 2):
        count = _clear(catalogue, draft, plan, length, 1 + below(rng, 3), count)
    if below(rng, 5):
        trial[CLASS] = draw_class(catalogue, job, rng)
        draw_nodes(catalogue, trial, plan, _KEEP_CHANCE * (below(rng, 3) == 0), rng)
        copy_row(trial, plan)
    duration = costs.durations[job, catalogue.classes[plan[CLASS], PACE]]
    latest = min(costs.latest_ends[job], costs.dues[job]) - duration
    if costs.per_tick > 0 or latest > ABSENT // 2:
        latest = min(latest, start)
    earliest = max(ready, latest - 2 * duration) if costs.per_tick > 0 and below(rng, 2) else ready
    plan[START] = earliest + int(max(0, latest - earliest) * max(0.0, 1.2 * chance(rng) - 0.2))
    return _clear(catalogue, draft, plan, duration, below(rng, 4), count)


@helper
def _remove_successors(catalogue: Catalogue, draft: Draft, count: int) -> int:
    """A job can end later only if its successors move too, and gains most from an earlier end if they do."""
    rank = 0
    while rank < count:
        for link in successors(catalogue, draft.removed[rank]):
            job = catalogue.related[link]
            if count < MOST_REMOVED and draft.starts[job] != ABSENT and below(draft.rng, 4):
                count = _remove(catalogue, draft, job, count)
        rank += 1
    return count


@helper
def _next_to_insert(catalogue: Catalogue, costs: Costs, draft: Draft, count: int, rule: int) -> int:
    """Of the removed jobs whose predecessors are back, the first by the rule.

    Rules 0 and 3 order them at random, rule 1 by their former starts, and rule 2 by their priced size. The
    job for which the room was made leads, except under rule 3.
    """
    chosen = -1
    lowest = _NO_FIT
    for rank in range(count):
        job = draft.removed[rank]
        former = draft.saved[rank]
        if draft.starts[job] != ABSENT or _ready(catalogue, costs, draft, job) == ABSENT:
            continue
        key = 0.5 + chance(draft.rng)
        size = costs.price[former[CLASS]]
        if rule == 1:
            key = float(former[START] - draft.saved[0, START])
        elif rule == 2:
            key *= size if costs.per_tick + costs.if_late > 0 else -size
        if rank == 0 and rule < 3:
            return job
        if key < lowest:
            chosen = job
            lowest = key
    return chosen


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
) -> int:
    """Simulated annealing. Gives the moves made, which are fewer once the timelines pass `most_steps`."""
    rng = draft.rng
    totals = draft.totals
    for made in range(moves):
        if draft.lines.spans[-1, OFFSET] > most_steps:
            return made
        count = _ruin(catalogue, costs, draft, draws)
        if len(catalogue.related) and below(rng, 2):
            count = _remove_successors(catalogue, draft, count)
        # What the removed jobs may cost above their least; the prices count in it, but not in the total.
        allowance = -temperature * log(1 - chance(rng))
        gain = 0.0
        for rank in range(count):
            job = draft.removed[rank]
            allowance += (
                draft.paid[job] - costs.least[job] + price_weight * costs.price[draft.saved[rank, CLASS]]
            )
            gain += draft.paid[job]
        rule = below(rng, 4)
        drawn_price_weight = chance(rng) * 1.2
        placed = 0
        while placed < count and allowance >= 0:
            job = _next_to_insert(catalogue, costs, draft, count, rule)
            keeps_its_placement = job == draft.removed[0] and rule < 3 and below(rng, 2) == 0
            if not _insert(
                catalogue, costs, draft, job, 0 if keeps_its_placement else draws, count, drawn_price_weight
            ):
                break
            allowance -= (
                draft.paid[job] - costs.least[job] + price_weight * costs.price[draft.plans[job, CLASS]]
            )
            gain -= draft.paid[job]
            placed += 1
        if placed == count and allowance >= 0:
            totals[0] -= gain
            if totals[0] < totals[1] - 1e-6:
                totals[1] = totals[0]
                for job in range(len(draft.plans)):
                    copy_row(draft.plans[job], draft.best[job])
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
