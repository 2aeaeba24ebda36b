"""Sets of pools as the bits of an integer, and those sets that follow from the data centre alone.

Bit `n` stands for node `n` of the topology. A node's *depth* is its number of links from its root.
"""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache

import numpy as np

from ddcopt.problem.tables import Problem, shared_by_methods
from ddcopt.problem.topology import NONE

PoolSet = int
EVERY_POOL: PoolSet = -1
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
        self.one_tree = len(set(topology.tree) - {NONE}) <= 1
        self._confined_to: dict[int, PoolSet] = {}  # by the switch that `within` names
        for pool, switch in enumerate(topology.within):
            if switch != NONE:
                self._confined_to[switch] = self._confined_to.get(switch, 0) | 1 << pool
        self.confined = sum(self._confined_to.values())
        self.any_go_together = self.one_tree and not self.confined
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
            serving = sum(self._confined_to.get(node, 0) for node in topology.lineage[pool])
            return found & (~self.confined | serving)
        if topology.within[pool] != NONE:
            return found & (~self.of_kind.get("cpu", 0) | self.below(topology.within[pool]))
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
        return found | set_where(self._images(pools, ancestors)[ancestors])

    def _hosts_served(self, pools: PoolSet) -> PoolSet:
        """A set whose cpu pools are those that can use one of `pools`."""
        switches = self._images(pools & self.confined, self._within)
        return self.trees(pools & ~self.confined) | set_where(switches[self._ancestors].any(axis=0))

    def _serving(self, hosts: PoolSet) -> PoolSet:
        """These cpu pools, and the pools of other kinds that one of them can use."""
        above_hosts = np.zeros(len(self.topology.nodes), bool)
        above_hosts[self._ancestors[:, self.flags(hosts).nonzero()[0]]] = True
        permitted = ~self.confined | set_where(above_hosts[self._within])
        return hosts | self.trees(hosts) & permitted & ~self.of_kind.get("cpu", 0)

    def _behind(self, switches: PoolSet) -> list[PoolSet]:
        """By depth, the pools whose ancestor at that depth is one of the switches."""
        return [set_where(row) for row in self.flags(switches)[self._ancestors]]

    def _images(self, pools: PoolSet, node_of_pool: np.ndarray) -> np.ndarray:
        """For each node, whether `node_of_pool` maps one of the pools to it."""
        found = np.zeros(len(self.topology.nodes), bool)
        found[node_of_pool[self.flags(pools)[: self.topology.pool_count]]] = True
        return found

    @cached_property
    def _within(self) -> np.ndarray:
        return np.array(self.topology.within, int)

    @cached_property
    def _ancestors(self) -> np.ndarray:
        """By depth and pool, the node above the pool; the pool itself where it is not that deep."""
        lineages = self.topology.lineage[: self.topology.pool_count]
        padded = [lineage[::-1] + lineage[:1] * (self.height + 1 - len(lineage)) for lineage in lineages]
        return np.array(padded, int).reshape(-1, self.height + 1).T.copy()


@shared_by_methods
def pool_sets(problem: Problem) -> PoolSets:
    """The problem's one `PoolSets`."""
    return PoolSets(problem)
