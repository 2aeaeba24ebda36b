"""Sets of pools as the bits of an integer: a policy intersects thousands of them a second."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import compress

from ddcopt.errors import did_you_mean
from ddcopt.problem.tables import Problem, Split, shared_by_methods
from ddcopt.problem.topology import NONE

PoolSet = int
EVERY_POOL: PoolSet = -1
_DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")


def set_of(pools: Iterable[int]) -> PoolSet:
    return sum(1 << pool for pool in pools)


def members(pools: PoolSet) -> Iterator[int]:
    while pools:
        lowest = pools & -pools
        yield lowest.bit_length() - 1
        pools ^= lowest


class _PoolNumbers(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise LookupError(f"there is no pool named {name!r}" + did_you_mean(str(name), self))


class PoolSets:
    """The sets that do not change during a run. Most are made on first use."""

    def __init__(self, problem: Problem) -> None:
        self.topology = topology = problem.topology
        self.name = [pool.name for pool in topology.pools]
        self.number = _PoolNumbers((name, pool) for pool, name in enumerate(self.name))
        self.everywhere = set_of(pool for pool, tree in enumerate(topology.tree) if tree == NONE)
        self._root_kinds = {topology.pools[pool].kind for pool in members(self.everywhere)}
        self.one_tree = len(set(topology.tree) - {NONE}) <= 1
        self.confined: dict[int, PoolSet] = {}  # by the switch that `within` names
        self.racks: dict[str, list[int]] = {}
        for pool, (within, rack) in enumerate(zip(topology.within, topology.rack, strict=True)):
            if within != NONE:
                self.confined[within] = self.confined.get(within, 0) | 1 << pool
            if rack != NONE:
                self.racks.setdefault(topology.nodes[rack].name, []).append(pool)
        self.unconfined = ~sum(self.confined.values())
        self.unconstrained = self.one_tree and not self.confined  # any pools can go together
        self.below = cache(self._below)
        self.in_rack = cache(self._in_rack)
        self.companions = cache(self._companions)
        self.by_access = cache(self._by_access)
        self.names = lru_cache(maxsize=4096)(self._names)
        self.trees = lru_cache(maxsize=4096)(self._trees)

    def own_traffic(self, split: Split) -> dict[str, int]:
        """By kind, the flows that are sure to cross the pool's own uplink: not those to a root pool."""
        traffic = dict.fromkeys(split.kinds, 0)
        for one, other, rate in split.flows:
            traffic[split.kinds[other]] += rate
            if split.kinds[other] not in self._root_kinds:
                traffic[split.kinds[one]] += rate
        return traffic

    def _names(self, pools: PoolSet) -> tuple[str, ...]:
        return tuple(compress(self.name, bin(pools)[:1:-1].encode().translate(_DIGITS_TO_FLAGS)))

    def _below(self, node: int) -> PoolSet:
        if node < self.topology.pool_count:
            return 1 << node
        return sum(map(self.below, self.topology.children.get(node, ())))

    def _in_rack(self, rack: str) -> PoolSet:
        if rack not in self.racks:
            raise LookupError(f"there is no rack named {rack!r}" + did_you_mean(str(rack), self.racks))
        return set_of(self.racks[rack]) | self.everywhere

    def _trees(self, pools: PoolSet) -> PoolSet:
        """All pools of the trees that have one of `pools`."""
        if pools & self.everywhere:
            return EVERY_POOL
        found = 0
        while pools:
            tree = self.below(self.topology.tree[pools.bit_length() - 1])
            found, pools = found | tree, pools & ~tree
        return found and found | self.everywhere

    def _companions(self, pool: int) -> PoolSet:
        """The pools that a job can use together with this one: one tree, and `within` kept."""
        topology = self.topology
        found = self.trees(1 << pool)
        if topology.pools[pool].kind == "cpu":
            served = sum(self.confined.get(node, 0) for node in topology.lineage[pool])
            return found & (self.unconfined | served)
        if topology.within[pool] != NONE:
            hosts = set_of(topology.pools_of_kind.get("cpu", ()))
            return found & (~hosts | self.below(topology.within[pool]))
        return found

    def _by_access(self, pool: int) -> list[tuple[int, int, PoolSet]]:
        """A cpu pool's memory pools, or the reverse, grouped by pace: (a cpu, a memory pool, the group)."""
        topology = self.topology
        is_host = topology.pools[pool].kind == "cpu"
        alike: dict[tuple[int, int], list[int]] = {}
        for other in topology.pools_of_kind.get("memory" if is_host else "cpu", ()):
            if topology.tree[other] == topology.tree[pool]:
                alike.setdefault((topology.turn(pool, other), topology.orbit[other]), []).append(other)
        groups: dict[int, tuple[int, int, PoolSet]] = {}
        for others in alike.values():
            cpu, memory = (pool, others[0]) if is_host else (others[0], pool)
            access = topology.access(cpu, memory)
            groups[access] = cpu, memory, groups.get(access, (0, 0, 0))[2] | set_of(others)
        return list(groups.values())


@shared_by_methods
def pool_sets(problem: Problem) -> PoolSets:
    return PoolSets(problem)
