"""The pairs of a host and a memory pool in order of a job's duration, without timing them one by one."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import ceil
from typing import Any, NamedTuple

from ddcopt.problem.ledger import Fit
from ddcopt.problem.pool_sets import ROUNDING, LatencyGroup, PoolSet, first_of, latency_between, pace_bounds
from ddcopt.problem.topology import NONE


class Tier(NamedTuple):
    """The pairs of one of `hosts` and one of `memories` whose path turns at `depth`.

    On all of them the job takes `duration` ticks, or one more where floats cannot tell. Without a memory
    pool, the depth is NONE.
    """

    duration: int
    hosts: PoolSet
    memories: PoolSet
    depth: int


def tiers(
    fit: Fit, work: float, sensitivity: float, wanted: Callable[[], PoolSet] | None = None
) -> Iterator[Tier]:
    """Tiers that cover every usable placement of a split with a cpu pool, by duration and first host.

    They may leave out hosts that are not `wanted`, a set that can shrink while they are listed.
    """
    ledger = fit.ledger
    split = fit.split
    bounds = pace_bounds(fit.problem)
    speeds = bounds.speeds
    numbers = count()
    heap: list[tuple[Any, ...]] = []

    def push(depth: int, near: LatencyGroup, far: LatencyGroup, hosts: PoolSet, memories: PoolSet) -> None:
        """Queue the pairs between the hosts of the group `near` and the memory pools of `far`."""
        latency = latency_between(fit.weights, near.least, far.least)
        if latency * (1 - ROUNDING) > fit.limit:
            return
        hosts &= near.pools if wanted is None else near.pools & wanted()
        if not hosts:
            return
        memories &= far.pools
        if depth != NONE:
            hosts &= ledger.meeting(memories, fit.memory_rate, depth)
        if hosts:
            rank = bounds.speed_rank(hosts)
            least = whole_ticks(work / speeds[rank] + sensitivity * latency)
            heappush(heap, (least, first_of(hosts), next(numbers), rank, depth, near, far, hosts, memories))

    hosts, memories = _ends_with_partners(fit)
    if not hosts:
        return
    for depth in bounds.depths if split.has_memory_pool else (NONE,):
        push(depth, bounds.group("cpu", depth), bounds.group("memory", depth), hosts, memories)
    while heap:
        least, _, _, rank, depth, near, far, hosts, memories = heappop(heap)
        latency = latency_between(fit.weights, near.most, far.most)
        stall = sensitivity * latency
        if (near.halves or far.halves) and (
            latency > fit.limit or whole_ticks(work / speeds[rank] + stall) > least
        ):
            cut_near = near.halves and (not far.halves or max(near.spread) > max(far.spread))
            for half in near.halves if cut_near else far.halves:
                push(depth, *((half, far) if cut_near else (near, half)), hosts, memories)
            continue
        slower = bisect_right(speeds, least, rank + 1, key=lambda speed: whole_ticks(work / speed + stall))
        yield Tier(least, hosts & bounds.as_fast_as[slower - 1], memories, depth)
        if slower < len(speeds):
            push(depth, near, far, hosts & ~bounds.as_fast_as[slower - 1], memories)


def whole_ticks(duration: float) -> int:
    """A float duration in whole ticks, never above the exact figure."""
    return ceil(duration * (1 - ROUNDING))


def _ends_with_partners(fit: Fit) -> tuple[PoolSet, PoolSet]:
    """The wired cpu and memory pools, less those that can reach no pool of some other kind."""
    wired = fit.wired()
    sets = fit.sets
    if wired is None:
        return 0, 0
    ends = {"cpu": wired["cpu"], "memory": wired.get("memory", 0)}
    for one, other, rate in fit.flows:
        if other != "memory":
            ends[one] &= fit.ledger.reachable(wired[other], rate)
    for pools in wired.values():
        if pools & sets.confined:
            ends["cpu"] &= sets.hosts_served(pools)
    return ends["cpu"], ends["memory"]
