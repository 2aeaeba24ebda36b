"""NULB (Zervas): anchor the scarcest kind, and take the nearest pools for the others."""

from collections.abc import Iterator

from ddcopt.heuristics import Answer, FreeCapacity, Request, filter_queue, ignores_durations
from ddcopt.heuristics.first_fit import first_pools
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
def nulb(job: Job, free: FreeCapacity) -> Answer:
    """Network-unaware, locality-based."""
    return free.by_rising_share(job, nearest_pools)


def nearest_pools(request: Request, free: FreeCapacity) -> Answer:
    """The answer of NULB at one remote share: the pools nearest to the first anchor."""
    first = next(anchors(request, free), None)
    if first is None:  # no room, or only root pools, which are all equally near
        return first_pools(request, free)
    kind, anchor = first
    links_away = free.distances(anchor)
    return request.choose(lambda pools: min(pools, key=links_away.__getitem__), {kind: anchor})


def anchors(request: Request, free: FreeCapacity) -> Iterator[tuple[str, str]]:
    """The *anchors*, as (kind, pool): the pools with room of the kind with the highest contention ratio."""
    if request.lacking_kind():
        return
    for kind in sorted(request.kinds, key=request.contention, reverse=True):
        found = False
        for pool in request.pools_with_room(kind):
            # A root pool is no links from anywhere, so it could not keep the other pools together.
            if len(request.kinds) == 1 or free.rack_of(pool) is not None:
                found = True
                yield kind, pool
        if found:
            return
