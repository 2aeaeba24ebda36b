"""NALB (Zervas): as NULB, but it prefers free bandwidth and passes over pools that break a limit."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ddcopt.heuristics import Answer, Blocked, FreeCapacity, Request, filter_queue, ignores_durations
from ddcopt.heuristics.blind import anchors
from ddcopt.heuristics.first_fit import first_pools
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
def nalb(job: Job, free: FreeCapacity) -> Answer:
    """Network-aware, locality-based."""
    return free.by_rising_share(job, _nearest_connected_pools)


@filter_queue
def _nearest_connected_pools(request: Request, free: FreeCapacity) -> Answer:
    """The answer of NALB at one remote share, from the first anchor that leads to a usable choice."""
    obstacles: list[str] = []
    for kind, anchor in anchors(request, free):
        if answer := _grow_from(kind, anchor, request, free, obstacles):
            return answer
    if not obstacles:  # there was no anchor: no room, or only root pools
        return first_pools(request, free)
    return Blocked(next((limit for limit in ("network", "latency") if limit in obstacles), obstacles[0]))


def _grow_from(
    anchor_kind: str, anchor: str, request: Request, free: FreeCapacity, obstacles: list[str]
) -> Answer | None:
    """Add the other kinds one by one, never going back, and note each obstacle on the way."""
    chosen = {anchor_kind: anchor}
    if obstacle := request.obstacle(chosen):
        obstacles.append(obstacle)
        return None
    for kind in request.kinds:
        if kind == anchor_kind:
            continue
        if obstacle := request.dead_end(kind, chosen):
            obstacles.append(obstacle)
            return None
        for pool in _nearest_then_widest(anchor, request.pools_with_room(kind, chosen), free):
            if not (obstacle := request.obstacle(chosen | {kind: pool})):
                chosen[kind] = pool
                break
            obstacles.append(obstacle)
        else:
            return None
    return request.answer(chosen)


def _nearest_then_widest(anchor: str, pools: Sequence[str], free: FreeCapacity) -> Iterator[str]:
    links_away = free.distances(anchor).__getitem__
    for _, equally_near in groupby(sorted(pools, key=links_away), key=links_away):
        yield from sorted(equally_near, key=lambda pool: -free.bandwidth(anchor, pool))
