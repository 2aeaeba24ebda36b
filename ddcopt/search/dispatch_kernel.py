"""The dispatcher: a randomised parallel schedule generation scheme, which builds the search's first schedule.

It moves forwards in time. Whenever a job ends, it draws *offers*, which are placements of ready jobs that fit
into the room that came free. Of some greedy sets of offers, the one that does the most priced work starts.
"""

from typing import NamedTuple

from ddcopt.search.compiling import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    helper,
    kernel,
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
    copy_row,
    draw_class,
    draw_nodes,
    resource_of,
    successors,
)

# The entries of `Queues.counts`. FRESH is 1 while some ready job may fit away from the places of ended jobs.
NOW, RELEASED, READY, RUNNING, ENDED, FRESH, STARTED = range(7)
_NEVER = 2**62
_DRAWS_PER_READY_JOB = 40  # at most, so that a short queue takes few draws


class JobColumns(NamedTuple):
    """By job, except the last three. `area` is the least priced area in which the job can be done."""

    durations: IntTable
    heads: Ints
    tails: Ints
    shape: Ints
    area: Floats
    by_release: Ints
    lag_weight: float  # these two weights are described in `AutoParameters`
    length_weight: float


class Queues(NamedTuple):
    """The dispatcher's state, which lasts from one call to the next."""

    counts: Ints
    free: Ints  # by resource, now
    blockers: Ints  # by job: its release and its unfinished predecessors
    ready: Ints
    place_in_ready: Ints  # by job
    running: Ints
    ends: Ints  # beside `running`
    ended: Ints  # the jobs whose place has not been offered again yet
    area_left: FloatTable  # by shape, then in all; a row for now and one for the beginning
    plans: IntTable


class Offers(NamedTuple):
    """Drawn placements that fit now, each by itself."""

    plans: IntTable
    jobs: Ints
    values: Floats
    lists: IntTable  # three rows: all by falling value, the set being tried, the best set
    rng: Ints
    sets_tried: int


@helper
def _fits(catalogue: Catalogue, free: Ints, plan: Ints) -> bool:
    row = catalogue.classes[plan[CLASS]]
    for use in range(row[USE_COUNT]):
        if free[resource_of(row, catalogue.nodes, plan, use)] < amount_of(row, use, AMOUNT):
            return False
    return True


@helper
def _hold(catalogue: Catalogue, free: Ints, plan: Ints, sign: int) -> None:
    row = catalogue.classes[plan[CLASS]]
    for use in range(row[USE_COUNT]):
        free[resource_of(row, catalogue.nodes, plan, use)] -= sign * amount_of(row, use, AMOUNT)


@helper
def _unblock(queues: Queues, job: int) -> None:
    queues.blockers[job] -= 1
    if queues.blockers[job] == 0:
        queues.ready[queues.counts[READY]] = job
        queues.place_in_ready[job] = queues.counts[READY]
        queues.counts[READY] += 1
        queues.counts[FRESH] = 1


@helper
def _value(work: JobColumns, queues: Queues, job: int, duration: int, bound: float) -> float:
    """The priced area that the job gets done in a tick, raised if its shape lags or the job is long."""
    left = queues.area_left
    shape = work.shape[job]
    part_left = max(left[0, -1] / left[1, -1], 1e-9)
    behind = min(3.0, left[0, shape] / left[1, shape] / part_left)  # capped, or the last jobs would swamp it
    length = (duration + work.tails[job]) / max(1.0, bound * part_left)
    return float(
        work.area[job] / max(1, duration) * (1 + work.lag_weight * behind) * (1 + work.length_weight * length)
    )


@helper
def _draw_offers(
    catalogue: Catalogue,
    work: JobColumns,
    queues: Queues,
    offers: Offers,
    near: int,
    draws: int,
    bound: float,
) -> int:
    """Near the place of the job `near`, or anywhere if that is -1. Gives their number."""
    ranked = offers.lists[0]
    count = 0
    for _ in range(min(draws, _DRAWS_PER_READY_JOB * queues.counts[READY])):
        job = queues.ready[below(offers.rng, queues.counts[READY])]
        plan = offers.plans[count]
        plan[CLASS] = draw_class(catalogue, job, offers.rng)
        draw_nodes(catalogue, plan, queues.plans[near], 1.0 * (near >= 0), offers.rng)
        if _fits(catalogue, queues.free, plan):
            value = _value(
                work, queues, job, work.durations[job, catalogue.classes[plan[CLASS], PACE]], bound
            )
            offers.jobs[count] = job
            offers.values[count] = value
            at = count
            while at and offers.values[ranked[at - 1]] < value:
                ranked[at] = ranked[at - 1]
                at -= 1
            ranked[at] = count
            count += 1
            if count == len(offers.jobs):
                break
    return count


@helper
def _best_set(catalogue: Catalogue, queues: Queues, offers: Offers, count: int) -> int:
    """Try sets that begin with some offer and go on greedily. Gives the size of the best."""
    ranked = offers.lists[0]
    tried = offers.lists[1]
    best = offers.lists[2]
    best_size = 0
    best_value = -1.0
    for attempt in range(min(count, offers.sets_tried)):
        size = 0
        value = 0.0
        for rank in range(-1 if attempt else 0, count):
            offer = ranked[rank] if rank >= 0 else below(offers.rng, count)
            job = offers.jobs[offer]
            plan = offers.plans[offer]
            if not queues.blockers[job] and _fits(catalogue, queues.free, plan):
                _hold(catalogue, queues.free, plan, 1)
                queues.blockers[job] = 1  # a job joins a set once
                tried[size] = offer
                size += 1
                value += offers.values[offer]
        for offer in tried[:size]:
            queues.blockers[offers.jobs[offer]] = 0
            _hold(catalogue, queues.free, offers.plans[offer], -1)
        if value > best_value:
            best_size = size
            best_value = value
            copy_row(tried[:size], best)
    return best_size


@helper
def _start(catalogue: Catalogue, work: JobColumns, queues: Queues, job: int, offered: Ints) -> None:
    counts = queues.counts
    plan = queues.plans[job]
    row = catalogue.classes[offered[CLASS]]
    copy_row(offered, plan)
    plan[START] = counts[NOW]
    _hold(catalogue, queues.free, plan, 1)
    queues.running[counts[RUNNING]] = job
    queues.ends[counts[RUNNING]] = counts[NOW] + work.durations[job, row[PACE]]
    last = queues.ready[counts[READY] - 1]
    queues.ready[queues.place_in_ready[job]] = last
    queues.place_in_ready[last] = queues.place_in_ready[job]
    counts[RUNNING] += 1
    counts[READY] -= 1
    counts[STARTED] += 1
    queues.area_left[0, work.shape[job]] -= work.area[job]
    queues.area_left[0, -1] -= work.area[job]


@helper
def _next_event(catalogue: Catalogue, work: JobColumns, queues: Queues) -> None:
    counts = queues.counts
    jobs = len(work.heads)
    now = work.heads[work.by_release[counts[RELEASED]]] if counts[RELEASED] < jobs else _NEVER
    for at in range(counts[RUNNING]):
        now = min(now, queues.ends[at])
    counts[NOW] = now
    counts[ENDED] = 0
    while counts[RELEASED] < jobs and work.heads[work.by_release[counts[RELEASED]]] <= now:
        _unblock(queues, work.by_release[counts[RELEASED]])
        counts[RELEASED] += 1
    for at in range(counts[RUNNING] - 1, -1, -1):
        if queues.ends[at] <= now:
            job = queues.running[at]
            counts[RUNNING] -= 1
            _hold(catalogue, queues.free, queues.plans[job], -1)
            queues.running[at] = queues.running[counts[RUNNING]]
            queues.ends[at] = queues.ends[counts[RUNNING]]
            queues.ended[counts[ENDED]] = job
            counts[ENDED] += 1
            for link in successors(catalogue, job):
                _unblock(queues, catalogue.related[link])
    if counts[RUNNING] == 0:
        counts[FRESH] = 1


@kernel
def dispatch(
    catalogue: Catalogue,
    work: JobColumns,
    queues: Queues,
    offers: Offers,
    bound: float,
    draws: int,
    steps: int,
) -> bool:
    """Go on for some steps, and say whether all jobs have started."""
    counts = queues.counts
    for _ in range(steps):
        if counts[STARTED] == len(work.heads):
            return True
        if counts[READY] == 0 or counts[ENDED] + counts[FRESH] == 0:
            _next_event(catalogue, work, queues)
            continue
        near = queues.ended[counts[ENDED] - 1] if counts[ENDED] else -1
        count = _draw_offers(catalogue, work, queues, offers, near, draws, bound)
        for offer in offers.lists[2, : _best_set(catalogue, queues, offers, count)]:
            _start(catalogue, work, queues, offers.jobs[offer], offers.plans[offer])
        if counts[ENDED]:
            counts[ENDED] -= 1
        elif count == 0:
            counts[FRESH] = 0
    return False
