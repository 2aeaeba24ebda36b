"""Multi-resource packing by the dot product of demand and free capacity (Grandl et al., SIGCOMM 2014)."""

from collections import defaultdict
from functools import partial

from ddcopt.heuristics import (
    Answer,
    Blocked,
    FreeCapacity,
    Placement,
    Request,
    filter_queue,
    ignores_durations,
)
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
class Align:
    """The best aligned job goes first, on its best aligned pools.

    An *alignment* is the sum, over some resources, of the demand times what is free, both as fractions of
    the capacity.
    """

    def __init__(self) -> None:
        self.started = 0  # jobs, since the last sorting
        self.queued = 0  # jobs, at the last sorting

    def reorder(self, free: FreeCapacity) -> list[Job] | None:
        """By falling alignment with the whole data centre, once a fiftieth of the queue has changed."""
        arrivals = free.queue_length + self.started - self.queued
        if 50 * (self.started + arrivals) < free.queue_length:
            return None
        self.started = 0
        self.queued = free.queue_length
        capacity = defaultdict[str, float](float)
        left = defaultdict[str, float](float)
        for resource in free.resources:
            kind = "memory" if resource.group == "local memory" else resource.group
            capacity[kind] += resource.capacity
            left[kind] += resource.free
        weights = {kind: left[kind] / capacity[kind] ** 2 for kind in capacity}

        def alignment(job: Job) -> float:
            return job.workers * sum(float(need) * weights.get(kind, 0) for kind, need in job.demand.items())

        return sorted(free.waiting, key=alignment, reverse=True)

    def __call__(self, job: Job, free: FreeCapacity) -> Answer:
        answer = free.by_rising_share(job, _best_aligned_pools)
        if answer and not free.workers_placed:
            free.restore_if_blocked(self, "started")
            self.started += 1
        return answer


@filter_queue
def _best_aligned_pools(request: Request, free: FreeCapacity) -> Answer:
    """The best aligned host that leads to a usable choice, with the best aligned of its nearest pools."""
    if lacking := request.lacking_kind():
        return Blocked(lacking)
    if not request.kinds:
        return Placement({}, request.share)
    alignment = {kind: _alignments(request, kind) for kind in request.kinds}
    first_kind = request.kinds[0]

    def nearest_then_best_aligned(anchor: str, pool: str) -> tuple[int, float]:
        return free.distances(anchor).get(pool, 0), -alignment[free.pool(pool).kind][pool]

    for anchor in sorted(alignment[first_kind], key=alignment[first_kind].__getitem__, reverse=True):
        key = partial(nearest_then_best_aligned, anchor)
        for chosen in request.usable_choices(key=key, chosen={first_kind: anchor}):
            return Placement(chosen, request.share)
    return Blocked(request.cause())


def _alignments(request: Request, kind: str) -> dict[str, float]:
    pools, demand, free = request.vectors(kind)
    return dict(zip(pools, (demand * free).sum(axis=1).tolist(), strict=True))
