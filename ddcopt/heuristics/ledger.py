"""What is free during a run. The event loop writes here; policies read it through `FreeCapacity`."""

from collections.abc import Mapping
from typing import NamedTuple

from ddcopt.heuristics.pool_sets import EVERY_POOL, PoolSet, pool_sets
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE, UNLIMITED


class Need(NamedTuple):
    """What a pool must have free, in thousandths."""

    kind: str
    labels: tuple[str, ...] | None
    amount: int
    local_memory: int = 0
    uplink: int = 0


class Room:
    """The pools that meet one need. When asked, it looks again only at the pools that have changed."""

    __slots__ = ("_changes", "_eligible", "_free", "_need", "_pools", "_seen", "_stride")

    def __init__(self, ledger: "Ledger", need: Need) -> None:
        topology = ledger.problem.topology
        self._need, self._free, self._stride = need[2:], ledger.free, topology.pool_count
        self._eligible = ledger.eligible(need.kind, need.labels)
        self._changes = ledger.changes.setdefault(need.kind, [])
        self._seen = -len(self._eligible) - 1
        self._pools: PoolSet = 0

    def pools(self) -> PoolSet:
        missed = len(self._changes) - self._seen
        if missed:
            free, stride, eligible, found = self._free, self._stride, self._eligible, self._pools
            amount, local_memory, uplink = self._need
            for pool in eligible if missed > len(eligible) else self._changes[self._seen :]:
                if (
                    free[pool] >= amount
                    and free[pool + stride] >= local_memory
                    and free[pool + 2 * stride] >= uplink
                ):
                    found |= eligible.get(pool, 0)
                else:
                    found &= ~eligible.get(pool, 0)
            self._pools, self._seen = found, len(self._changes)
        return self._pools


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
        self.changes: dict[str, list[int]] = {kind: [] for kind in self.total}  # the pools touched, in turn
        self.bandwidth = {
            topology.uplink(number): int(node.bandwidth * 1000)
            for number, node in enumerate(topology.nodes)
            if node.bandwidth is not None
        }
        self._kind = [pool.kind for pool in topology.pools]
        self._switch_uplinks = [
            (link, node) for link in self.bandwidth if (node := topology.node_of(link)) >= topology.pool_count
        ]
        self._rooms: dict[Need, Room] = {}
        self._eligible: dict[object, dict[int, PoolSet]] = {}
        self._islands: dict[tuple[int, int], PoolSet] = {}
        self._narrow: dict[int, list[PoolSet]] = {}

    def take(self, uses: Mapping[int, int], sign: int = 1) -> None:
        """`uses` names each pool whose local memory or uplink it names, if only with an amount of 0."""
        free, kinds = self.free, self._kind
        pool_count = len(kinds)
        for resource, amount in uses.items():
            free[resource] -= sign * amount
            if resource < pool_count:
                self.total[kinds[resource]] -= sign * amount
                self.changes[kinds[resource]].append(resource)
        self.version += 1
        self._islands.clear()
        self._narrow.clear()

    def give_back(self, uses: Mapping[int, int]) -> None:
        self.take(uses, -1)

    def room(self, need: Need) -> Room:
        if need not in self._rooms:
            self._rooms[need] = Room(self, need)
        return self._rooms[need]

    def eligible(self, kind: str, labels: tuple[str, ...] | None) -> dict[int, PoolSet]:
        if (kind, labels) not in self._eligible:
            topology = self.problem.topology
            self._eligible[kind, labels] = {
                pool: 1 << pool
                for pool in topology.pools_of_kind.get(kind, ())
                if labels is None or not set(labels).isdisjoint(topology.pools[pool].labels)
            }
        return self._eligible[kind, labels]

    def island(self, pool: int, rate: int) -> PoolSet:
        """The pools that a flow from this one can reach, as far as the switches' uplinks go."""
        parent = self.problem.topology.parent[pool]
        if parent == NONE:
            return EVERY_POOL
        if (found := self._islands.get((parent, rate))) is None:
            if (narrow := self._narrow.get(rate)) is None:
                free, below = self.free, self.sets.below
                narrow = [below(node) for link, node in self._switch_uplinks if free[link] < rate]
                self._narrow[rate] = narrow
            found, own = EVERY_POOL, 1 << pool
            for cut_off in narrow:
                found &= cut_off if cut_off & own else ~cut_off
            found = self._islands[parent, rate] = found | self.sets.everywhere
        return found

    def load_factor(self, link: int, more: int = 0) -> float:
        """Eq. 8 for one uplink: background, running jobs and `more`, over its bandwidth."""
        bandwidth = self.bandwidth.get(link)
        return (bandwidth - self.free[link] + more) / bandwidth if bandwidth else 0.0

    def tightest(self, links: tuple[int, ...]) -> float:
        least = min((self.free[link] for link in links if link in self.bandwidth), default=UNLIMITED)
        return float("inf") if least == UNLIMITED else least / 1000
