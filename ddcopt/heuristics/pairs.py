"""The cpu–memory pairs of a request, fastest first, without looking at most of them."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from itertools import accumulate

from ddcopt.heuristics.ledger import Ledger
from ddcopt.heuristics.pool_sets import PoolSet, members
from ddcopt.problem.tables import Split
from ddcopt.problem.topology import NONE

# Duration, load factor, cpu pool, memory pool. An entry that stands for several pairs ranks no later than
# any of them: it has NONE for the memory pool, then a set of memory pools and the switch where they turn.
_Entry = tuple[float, float, int, int, PoolSet, int]


class PairSearch:
    """`partners(kind, pool, other_kind)` gives the pools that may be usable beside one pool.

    `duration(cpu, memory, load)` must not fall as the load rises.
    """

    def __init__(
        self,
        ledger: Ledger,
        split: Split,
        partners: Callable[[str, int, str], PoolSet],
        duration: Callable[[int, int, float], float],
    ) -> None:
        self.ledger, self.sets, self.topology = ledger, ledger.sets, ledger.problem.topology
        self.split, self.partners, self.duration = split, partners, duration
        self._memory_rate = sum(rate for _, later, rate in split.flows if later == 1)
        self._climbs: dict[int, list[float] | None] = {}
        self._least: dict[tuple[PoolSet, int], float] = {}

    def pairs(self, hosts: PoolSet, memories: PoolSet, max_load: float) -> Iterator[_Entry]:
        """In rising order, with a lower limit of the load factor in any usable choice with the pair."""
        load_factor, uplink = self.ledger.load_factor, self.topology.uplink
        own = self.sets.own_traffic(self.split)
        floor = min(load_factor(uplink(memory), own["memory"]) for memory in members(memories))
        heap: list[_Entry] = []
        for cpu in members(hosts):
            load = max(floor, load_factor(uplink(cpu), own["cpu"]))
            ticks = [
                self.duration(cpu, m, load) for _, m, pools in self.sets.by_access(cpu) if pools & memories
            ]
            if ticks:
                heap.append((min(ticks), load, cpu, NONE, 0, NONE))
        heapify(heap)
        while heap:
            _, load, cpu, memory, pools, turn = entry = heappop(heap)
            if load > max_load:
                continue
            if memory != NONE:
                yield entry
                continue
            for finer in self._groups(cpu) if turn == NONE else self._each_pair(cpu, pools, turn):
                heappush(heap, finer)

    def _groups(self, cpu: int) -> Iterator[_Entry]:
        if not (memories := self.partners("cpu", cpu, "memory")) or self._climb(cpu) is None:
            return
        for turn in self.topology.lineage[cpu][1:]:
            turning = memories & self.sets.below(turn)
            memories ^= turning
            for _, memory, group in self.sets.by_access(cpu):
                if pools := turning & group:
                    if (pools, turn) not in self._least:
                        self._least[pools, turn] = min(self._load(m, turn) for m in members(pools))
                    load = max(self._load(cpu, turn), self._least[pools, turn])
                    yield self.duration(cpu, memory, load), load, cpu, NONE, pools, turn

    def _each_pair(self, cpu: int, pools: PoolSet, turn: int) -> Iterator[_Entry]:
        alike, own = pools.bit_length() - 1, self._load(cpu, turn)
        for memory in members(pools):
            load = max(own, self._load(memory, turn))
            yield self.duration(cpu, alike, load), load, cpu, memory, 0, NONE

    def _load(self, pool: int, turn: int) -> float:
        """The highest load factor from a pool up to a switch; above 1 if the pool leads nowhere."""
        climb = self._climb(pool)
        return 2.0 if climb is None else climb[self.topology.lineage[pool].index(turn) - 1]

    def _climb(self, pool: int) -> list[float] | None:
        if pool not in self._climbs:
            self._climbs[pool] = self._highest_loads(pool)
        return self._climbs[pool]

    def _highest_loads(self, pool: int) -> list[float] | None:
        """Beside the memory flow, each other flow from this pool must climb until it has somewhere to go."""
        kind, nodes = self.topology.pools[pool].kind, self.topology.lineage[pool][:-1]
        loads = [self._memory_rate] * len(nodes)
        for earlier, later, rate in self.split.flows:
            if later > 1 and self.split.kinds[earlier] == kind:
                if not (ends := self.partners(kind, pool, self.split.kinds[later])):
                    return None
                for height, node in enumerate(nodes):
                    if ends & self.sets.everywhere or ends & self.sets.below(node):
                        break
                    loads[height] += rate
        factors = map(self.ledger.load_factor, map(self.topology.uplink, nodes), loads)
        return list(accumulate(factors, max))
