"""Sets of pools as the bits of an integer: by kind, label and subtree, and by speed and latency.

Bit `n` stands for node `n` of the topology. A node's *depth* is its number of links from its root.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache, reduce
from itertools import accumulate
from operator import or_, sub
from typing import Any, NamedTuple

import numpy as np

from ddcopt.problem.tables import Problem, Split, shared_by_methods
from ddcopt.problem.topology import NONE

PoolSet = int
EVERY_POOL: PoolSet = -1
ROUNDING = 1e-14  # the relative error of a float bound is below this
_FEW_SUBTREES = 8  # joining this many one by one is quicker than a call of NumPy


def set_of(pools: Iterable[int]) -> PoolSet:
    """The set of these pools, each of which must be given once."""
    return sum(1 << pool for pool in pools)


def set_where(flags: np.ndarray) -> PoolSet:
    """The set of the positions at which an array is true."""
    return int.from_bytes(np.packbits(flags, None, "little").tobytes(), "little")


def flags_of(bits: int, count: int) -> np.ndarray:
    """The inverse of `set_where`, for an array of this length."""
    packed = np.frombuffer(bits.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, None, count, "little").view(bool)


def first_of(pools: PoolSet) -> int:
    """The member that comes first in the instance, or NONE for the empty set."""
    return (pools & -pools).bit_length() - 1


def members(pools: PoolSet) -> Iterator[int]:
    """The members of a set, in the instance's order."""
    while pools:
        lowest = pools & -pools
        yield lowest.bit_length() - 1
        pools ^= lowest


class PoolSets:
    """The sets of pools that do not change during a run: by kind, label, subtree and `within`."""

    def __init__(self, problem: Problem) -> None:
        self.topology = topology = problem.topology
        self.of_kind = {kind: set_of(pools) for kind, pools in topology.pools_of_kind.items()}
        self.switches = (1 << len(topology.nodes)) - (1 << topology.pool_count)
        self.root_pools = set_of(pool for pool, tree in enumerate(topology.tree) if tree == NONE)
        self.root_kinds = {topology.pools[pool].kind for pool in members(self.root_pools)}
        pairs = [(pool, node) for pool, nodes in enumerate(topology.reach) for node in nodes]
        self._pool_of_pair, self._node_of_pair = np.array(pairs, int).reshape(-1, 2).T
        self._confined_to: dict[int, PoolSet] = {}  # by a node that `within` names
        for pool, node in pairs:
            self._confined_to[node] = self._confined_to.get(node, 0) | 1 << pool
        self.confined = reduce(or_, self._confined_to.values(), 0)
        one_tree = len(set(topology.tree) - {NONE}) <= 1
        self.any_go_together = one_tree and not self.confined
        self.height = max(map(len, topology.lineage), default=1) - 1  # the depth of the deepest node
        self.eligible = cache(self._eligible)
        self.below = cache(self._below)
        self.companions = cache(self._companions)
        self.subtrees = lru_cache(maxsize=4096)(self._subtrees)
        self.hosts_served = lru_cache(maxsize=4096)(self._hosts_served)
        self.serving = lru_cache(maxsize=4096)(self._serving)
        self.behind = lru_cache(maxsize=4096)(self._behind)

    def flags(self, nodes: PoolSet) -> np.ndarray:
        """For each node, whether it is in the set."""
        return flags_of(nodes, len(self.topology.nodes))

    def trees(self, pools: PoolSet) -> PoolSet:
        """All pools of the trees that have one of `pools`. A root pool belongs to every tree."""
        if pools & self.root_pools:
            return EVERY_POOL
        return self.subtrees(pools, 0) | self.root_pools if pools else 0

    def turning_at(self, pool: int, depth: int) -> PoolSet:
        """The pools whose path to this one turns at its ancestor of the given depth."""
        lineage = self.topology.lineage[pool]
        return self.below(lineage[-1 - depth]) ^ self.below(lineage[-2 - depth])

    def _eligible(self, kind: str, labels: tuple[str, ...] | None) -> PoolSet:
        """The pools of a kind that have one of the labels which a job `requires`; all of them for None."""
        if labels is None:
            return self.of_kind.get(kind, 0)
        pools = self.topology.pools
        wanted = set(labels)
        of_kind = self.topology.pools_of_kind.get(kind, ())
        return set_of(pool for pool in of_kind if wanted.intersection(pools[pool].labels))

    def _below(self, node: int) -> PoolSet:
        if node < self.topology.pool_count:
            return 1 << node
        return sum(map(self.below, self.topology.children.get(node, ())))

    def _companions(self, pool: int) -> PoolSet:
        """The pools that a job can use together with this one: in its tree, and with `within` kept."""
        topology = self.topology
        found = self.trees(1 << pool)
        if topology.pools[pool].kind == "cpu":
            serving = reduce(or_, (self._confined_to.get(node, 0) for node in topology.lineage[pool]))
            return found & (~self.confined | serving)
        if topology.reach[pool]:
            return found & reduce(or_, map(self.below, topology.reach[pool]), ~self.of_kind.get("cpu", 0))
        return found

    def _subtrees(self, pools: PoolSet, depth: int) -> PoolSet:
        """All pools that share their ancestor at this depth with one of `pools`."""
        found = 0
        ancestors = self._ancestors[depth]
        for _ in range(_FEW_SUBTREES):
            if not pools:
                return found
            found |= self.below(ancestors.item(pools.bit_length() - 1))
            pools &= ~found
        return found | set_where(self._marked(ancestors[self.flags(pools)[: len(ancestors)]])[ancestors])

    def _hosts_served(self, pools: PoolSet) -> PoolSet:
        """A set whose cpu pools are those that can use one of `pools`."""
        reached = self._marked(self._node_of_pair[self.flags(pools & self.confined)[self._pool_of_pair]])
        return self.trees(pools & ~self.confined) | set_where(reached[self._ancestors].any(axis=0))

    def _serving(self, hosts: PoolSet) -> PoolSet:
        """These cpu pools, and the pools of other kinds that one of them can use."""
        at_or_above_hosts = self._marked(self._ancestors[:, self.flags(hosts).nonzero()[0]])
        in_reach = self._marked(self._pool_of_pair[at_or_above_hosts[self._node_of_pair]])
        permitted = ~self.confined | set_where(in_reach)
        return hosts | self.trees(hosts) & permitted & ~self.of_kind.get("cpu", 0)

    def _behind(self, switches: PoolSet) -> list[PoolSet]:
        """By depth, the pools whose ancestor at that depth is one of the switches."""
        return [set_where(row) for row in self.flags(switches)[self._ancestors]]

    def _marked(self, nodes: np.ndarray) -> np.ndarray:
        """For each node, whether it is among these."""
        found = np.zeros(len(self.topology.nodes), bool)
        found[nodes] = True
        return found

    @cached_property
    def _ancestors(self) -> np.ndarray:
        """By depth and pool, the node above the pool; the pool itself where it is not that deep."""
        lineages = self.topology.lineage[: self.topology.pool_count]
        padded = [lineage[::-1] + lineage[:1] * (self.height + 1 - len(lineage)) for lineage in lineages]
        return np.array(padded, int).reshape(-1, self.height + 1).T.copy()


pool_sets = shared_by_methods(PoolSets)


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
        latency, congestion = map(sub, self.most, self.least)
        return latency / (self.most.latency or 1), congestion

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
    """The cpu pools by speed, and the cpu and memory pools by latency, so that few are timed one by one.

    The bounds are floats. They rule pools in or out only where rounding cannot matter; `Problem.pace` and
    `Problem.duration` have the last word.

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
        described = topology.pools[pool]
        if depth == NONE:
            return PathEnd(described.local_latency, 0)
        lineage = topology.lineage[pool]
        congestion = max(topology.congestion[node] or 0 for node in lineage[: -1 - depth])
        if described.kind == "cpu":
            return PathEnd(described.local_latency, congestion)
        return PathEnd(topology.remote_latency(pool, lineage[-1 - depth]), congestion)


pace_bounds = shared_by_methods(PaceBounds)
