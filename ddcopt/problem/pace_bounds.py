"""Bounds on the speed and latency of whole sets of pools, so that few pools are timed one by one.

The bounds are floats. They rule pools in or out only where rounding cannot matter; `Problem.pace` and
`Problem.duration` have the last word.
"""

from bisect import bisect_left
from collections import defaultdict
from functools import cache, cached_property
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

from ddcopt.problem.pool_sets import PoolSet, pool_sets
from ddcopt.problem.tables import Problem, Split, shared_by_methods
from ddcopt.problem.topology import NONE

ROUNDING = 1e-14  # the relative error of a float bound is below this


class PathEnd(NamedTuple):
    """What one end of a cpu–memory path adds to Eq. 3 and 9, up to the switch where the path turns."""

    latency: Any  # a cpu pool's local latency; a memory pool's own latency plus the switch's round trip
    congestion: Any


NO_MEMORY_POOL = PathEnd(0, 0)


def access_weights(split: Split) -> tuple[float, float]:
    """The fractions of a split's accesses that are local and remote; both 0 for a job without memory."""
    if not (split.local_memory or split.has_memory_pool):
        return 0.0, 0.0
    remote, accesses = split.remote_accesses.as_integer_ratio()
    return (accesses - remote) / accesses, remote / accesses


def latency_between(weights: Any, host: PathEnd, memory: PathEnd) -> Any:
    """The effective latency of Eq. 9, from `access_weights` or arrays of them. It rises with every field."""
    local, remote = weights
    return (host.latency * local + memory.latency * remote) * (1 + max(host.congestion, memory.congestion))


class LatencyGroup:
    """A node of a k-d tree over pools: the `least` and the `most` that its pools have in each field."""

    def __init__(self, alike: list[tuple[PathEnd, PoolSet]]) -> None:
        self._alike = alike
        self.pools = sum(pools for _, pools in alike)
        ends = [end for end, _ in alike] or [NO_MEMORY_POOL]
        self.least = PathEnd(*map(min, zip(*ends, strict=True)))
        self.most = PathEnd(*map(max, zip(*ends, strict=True)))

    @cached_property
    def spread(self) -> tuple[float, float]:
        """By field, the relative difference in latency that it can make within the group."""
        least = self.least
        most = self.most
        return (most.latency - least.latency) / (most.latency or 1), most.congestion - least.congestion

    @cached_property
    def halves(self) -> tuple["LatencyGroup", ...]:
        """The group cut in two along the field that matters more. Empty if all its pools are alike."""
        if len(self._alike) < 2:
            return ()
        field = self.spread.index(max(self.spread))
        ends = sorted(self._alike, key=lambda item: item[0][field])
        middle = len(ends) // 2
        return LatencyGroup(ends[:middle]), LatencyGroup(ends[middle:])


class PaceBounds:
    """The cpu pools by speed, and the cpu and memory pools by latency.

    `group(kind, depth)` holds the pools of a kind, for paths that turn at that depth. The depth is NONE
    for a placement without a memory pool.
    """

    def __init__(self, problem: Problem) -> None:
        self.topology = problem.topology
        self.sets = pool_sets(problem)
        by_speed: dict[float, PoolSet] = defaultdict(int)
        for host in self.topology.pools_of_kind.get("cpu", ()):
            by_speed[float(self.topology.pools[host].speed)] |= 1 << host
        self.speeds = sorted(by_speed, reverse=True)
        self.as_fast_as = list(accumulate(map(by_speed.__getitem__, self.speeds), or_))  # by rank of speed
        self.group = cache(self._group)
        self.end = cache(lambda pool, depth: PathEnd(*map(float, self._exact_end(pool, depth))))
        self.depths = [depth for depth in range(self.sets.height) if self.group("memory", depth).pools]
        self.best_host = self.group("cpu", NONE).least
        nearest = (self.group("memory", depth).least.latency for depth in self.depths)
        self.best_memory = PathEnd(min(nearest, default=self.best_host.latency), 0)

    def speed_rank(self, hosts: PoolSet) -> int:
        """The position in `speeds` of the fastest among some cpu pools."""
        if len(self.speeds) == 1:
            return 0
        return bisect_left(self.as_fast_as, True, key=lambda fast: fast & hosts != 0)

    def _group(self, kind: str, depth: int) -> LatencyGroup:
        pools_by_end: dict[PathEnd, PoolSet] = defaultdict(int)
        for pool in self.topology.pools_of_kind.get(kind, ()):
            if len(self.topology.lineage[pool]) > depth + 1 and (kind == "cpu" or depth != NONE):
                pools_by_end[self._exact_end(pool, depth)] |= 1 << pool
        return LatencyGroup([(PathEnd(*map(float, end)), pools) for end, pools in pools_by_end.items()])

    def _exact_end(self, pool: int, depth: int) -> PathEnd:
        topology = self.topology
        described = self.topology.pools[pool]
        if depth == NONE:
            return PathEnd(described.local_latency, 0)
        lineage = topology.lineage[pool]
        congestion = max(topology.congestion[node] or 0 for node in lineage[: -1 - depth])
        if described.kind == "cpu":
            return PathEnd(described.local_latency, congestion)
        return PathEnd(topology.remote_latency(pool, lineage[-1 - depth]), congestion)


@shared_by_methods
def pace_bounds(problem: Problem) -> PaceBounds:
    """The problem's one `PaceBounds`."""
    return PaceBounds(problem)
