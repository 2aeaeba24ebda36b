"""What is free during a run. The event loop writes here; policies read it through `FreeCapacity`."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import inf
from operator import or_

from ddcopt.heuristics.pool_sets import EVERY_POOL, PoolSet, pool_sets, set_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE, UNLIMITED


class Ladder:
    """Pools by how much they have free of one thing, so that those with enough are one look-up away."""

    __slots__ = ("_pools", "_steps")

    def __init__(self, free_by_pool: Mapping[int, int]) -> None:
        exactly: dict[int, PoolSet] = {}
        for pool, free in free_by_pool.items():
            exactly[free] = exactly.get(free, 0) | 1 << pool
        self._steps = sorted(exactly)
        self._pools = list(accumulate(map(exactly.__getitem__, reversed(self._steps)), or_, initial=0))[::-1]

    def at_least(self, amount: int) -> PoolSet:
        return self._pools[bisect_left(self._steps, amount)]

    def move(self, pool: int, old: int, new: int) -> None:
        steps, pools, bit = self._steps, self._pools, 1 << pool
        target = bisect_left(steps, new)
        if target == len(steps) or steps[target] != new:
            steps.insert(target, new)
            pools.insert(target, pools[target])
        source = bisect_left(steps, old)
        for step in range(source + 1, target + 1) if source < target else range(target + 1, source + 1):
            pools[step] ^= bit
        if pools[source] == pools[source + 1]:
            del steps[source], pools[source]


class Ledger:
    """`free` is by resource of the topology, in thousandths."""

    def __init__(self, problem: Problem, live_congestion: bool = False) -> None:
        self.problem = problem
        self.sets = pool_sets(problem)
        self.live_congestion = live_congestion
        self.now = 0
        self.version = 0  # rises with every change
        self.free = list(problem.capacity)
        topology = problem.topology
        self.total = {k: sum(self.free[p] for p in pools) for k, pools in topology.pools_of_kind.items()}
        self.bandwidth = {
            topology.uplink(number): int(node.bandwidth * 1000)
            for number, node in enumerate(topology.nodes)
            if node.bandwidth is not None
        }
        self._kind = [pool.kind for pool in topology.pools]
        self._switch_uplinks = [
            (link, node) for link in self.bandwidth if (node := topology.node_of(link)) >= topology.pool_count
        ]
        self._ladders: dict[tuple[str, int], Ladder] = {}
        self._ladder_of: list[Ladder | None] = [None] * len(self.free)
        self._labelled: dict[tuple[str, tuple[str, ...]], PoolSet] = {}
        self._islands: dict[tuple[int, int], PoolSet] = {}
        self._narrow: dict[int, list[PoolSet]] = {}

    def take(self, uses: Mapping[int, int], sign: int = 1) -> None:
        free, kinds, ladder_of = self.free, self._kind, self._ladder_of
        pool_count = len(kinds)
        for resource, amount in uses.items():
            old = free[resource]
            free[resource] = new = old - sign * amount
            if (ladder := ladder_of[resource]) is not None:
                ladder.move(resource % pool_count, old, new)
            if resource < pool_count:
                self.total[kinds[resource]] += new - old
        self.version += 1
        self._islands.clear()
        self._narrow.clear()

    def give_back(self, uses: Mapping[int, int]) -> None:
        self.take(uses, -1)

    def ladder(self, kind: str, offset: int = 0) -> Ladder:
        """For the pools of a kind; with an offset among the resources, for their local memory or uplinks."""
        if (ladder := self._ladders.get((kind, offset))) is None:
            pools, capacity = self.problem.topology.pools_of_kind.get(kind, ()), self.problem.capacity
            limited = [pool for pool in pools if capacity[pool + offset] < UNLIMITED]
            free = dict.fromkeys(pools, UNLIMITED) | {pool: self.free[pool + offset] for pool in limited}
            ladder = self._ladders[kind, offset] = Ladder(free)
            for pool in limited:
                self._ladder_of[pool + offset] = ladder
        return ladder

    def labelled(self, kind: str, labels: tuple[str, ...] | None) -> PoolSet:
        """The pools that meet a job's `requires` for the kind."""
        if labels is None:
            return EVERY_POOL
        if (kind, labels) not in self._labelled:
            topology = self.problem.topology
            self._labelled[kind, labels] = set_of(
                pool
                for pool in topology.pools_of_kind.get(kind, ())
                if not set(labels).isdisjoint(topology.pools[pool].labels)
            )
        return self._labelled[kind, labels]

    def island(self, pool: int, rate: int) -> PoolSet:
        """The pools that a flow from this one can reach, as far as the switches' uplinks go."""
        parent = self.problem.topology.parent[pool]
        if parent == NONE:
            return EVERY_POOL
        if (found := self._islands.get((parent, rate))) is None:
            found, own = EVERY_POOL, 1 << pool
            for cut_off in self._behind_narrow_links(rate):
                found &= cut_off if cut_off & own else ~cut_off
            found = self._islands[parent, rate] = found | self.sets.everywhere
        return found

    def joinable(self, kind: str, flows: Sequence[tuple[int, int]], loads: Mapping[int, int]) -> PoolSet:
        """The pools of a kind from which flows, as (other end, rate), fit together and on top of `loads`."""
        topology, sets = self.problem.topology, self.sets
        flows = [(end, rate) for end, rate in flows if topology.tree[end] != NONE]
        total, ends = sum(rate for _, rate in flows), set_of(end for end, _ in flows)
        found = self.ladder(kind, topology.uplink(0)).at_least(total)
        for cut_off in self._behind_narrow_links(total):
            if not cut_off & ends:
                found &= ~cut_off
        above_ends = (node for end, _ in flows for node in topology.lineage[end][:-1])
        for node in {*above_ends, *map(topology.node_of, loads)}:
            link, inside = topology.uplink(node), sets.below(node)
            spare = self.free[link] - loads.get(link, 0)
            from_inside = sum(rate for end, rate in flows if inside >> end & 1)
            if from_inside > spare:
                found &= inside
            if total - from_inside > spare:
                found &= ~inside
        return found | sets.everywhere

    def _behind_narrow_links(self, rate: int) -> list[PoolSet]:
        if (narrow := self._narrow.get(rate)) is None:
            free, below = self.free, self.sets.below
            narrow = self._narrow[rate] = [below(n) for link, n in self._switch_uplinks if free[link] < rate]
        return narrow

    def load_factor(self, link: int, more: int = 0) -> float:
        """Eq. 8 for one uplink: background, running jobs and `more`, over its bandwidth."""
        bandwidth = self.bandwidth.get(link)
        return (bandwidth - self.free[link] + more) / bandwidth if bandwidth else 0.0

    def tightest(self, links: tuple[int, ...]) -> float:
        limited = filter(self.bandwidth.__contains__, links)
        return min(map(self.free.__getitem__, limited), default=inf) / 1000
