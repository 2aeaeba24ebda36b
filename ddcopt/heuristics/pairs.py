"""The cpu–memory pairs of a request by duration and load factor, without looking at most of them."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import accumulate

from ddcopt.problem.fastest import Tier
from ddcopt.problem.fit import Fit
from ddcopt.problem.pool_sets import PoolSet, first_of, members
from ddcopt.problem.topology import NONE

# An entry of the search is (duration, load factor, cpu pool, memory pool, stage, tier). Before the last
# stage it stands for several pairs, and ranks no later than any of them.
_Entry = tuple[int, float, int, int, int, Tier]
_TIER, _HOST, _HOST_AND_PATH, _PAIR = range(4)
_LEADS_NOWHERE = 2.0  # a load factor above every limit


class PairSearch:
    """A best-first search. `duration(cpu, memory, load factor)` must not fall as the load factor rises."""

    def __init__(self, fit: Fit, duration: Callable[[int, int, float], int]) -> None:
        self.fit = fit
        self.duration = duration
        self.topology = fit.problem.topology
        self._loads_above: dict[int, list[float]] = {}
        self._least_load: dict[tuple[PoolSet, int], float] = {}

    def pairs(
        self, tiers: Iterator[Tier], max_load: float, max_duration: float
    ) -> Iterator[tuple[int, float, int, int]]:
        """In rising order: (duration, lower limit of the load factor in a usable choice, cpu, memory)."""
        heap: list[_Entry] = []
        coming = next(tiers, None)
        while True:
            while coming and coming.duration <= (heap[0][0] if heap else max_duration):
                heappush(heap, (coming.duration, 0.0, first_of(coming.hosts), NONE, _TIER, coming))
                coming = next(tiers, None)
            if not heap:
                return
            entry = heappop(heap)
            if entry[4] == _PAIR:
                yield entry[:4]
                continue
            for finer in self._refined(entry):
                if finer[1] <= max_load:
                    heappush(heap, finer)

    def _refined(self, entry: _Entry) -> Iterator[_Entry]:
        least, _, cpu, _, stage, tier = entry
        fit = self.fit
        depth = tier.depth
        if depth == NONE:  # there is no load factor, so the hosts are in order already
            yield self.duration(cpu, NONE, 0.0), 0.0, cpu, NONE, _PAIR, tier
            if later := tier.hosts ^ 1 << cpu:
                yield least, 0.0, first_of(later), NONE, _TIER, tier._replace(hosts=later)
        elif stage == _TIER:
            own = fit.own_traffic()
            load_factor = fit.ledger.load_factor
            uplink = self.topology.uplink
            floor = min(load_factor(uplink(memory), own["memory"]) for memory in members(tier.memories))
            for host in members(tier.hosts):
                yield least, max(floor, load_factor(uplink(host), own["cpu"])), host, NONE, _HOST, tier
        elif stage == _HOST:
            memories = fit.candidates("memory", {"cpu": cpu}, tier.memories & fit.sets.turning_at(cpu, depth))
            if memories:
                if (memories, depth) not in self._least_load:
                    self._least_load[memories, depth] = min(self._load(m, depth) for m in members(memories))
                load = max(self._load(cpu, depth), self._least_load[memories, depth])
                yield least, load, cpu, NONE, _HOST_AND_PATH, tier._replace(memories=memories)
        else:
            for memory in members(tier.memories):
                load = max(self._load(cpu, depth), self._load(memory, depth))
                yield self.duration(cpu, memory, load), load, cpu, memory, _PAIR, tier

    def _load(self, pool: int, depth: int) -> float:
        """The highest load factor from a pool up to its ancestor at a depth."""
        if pool not in self._loads_above:
            self._loads_above[pool] = self._highest_loads(pool)
        return self._loads_above[pool][-1 - depth]

    def _highest_loads(self, pool: int) -> list[float]:
        """Beside the memory flow, each other flow from this pool must climb until it has somewhere to go."""
        fit = self.fit
        sets = self.fit.sets
        wired = self.fit.wired() or {}
        kind = self.topology.pools[pool].kind
        nodes = self.topology.lineage[pool][:-1]
        loads = [fit.memory_rate] * len(nodes)
        for one, other, rate in fit.flows:
            if one == kind and other != "memory":
                ends = fit.candidates(other, {kind: pool}, wired[other])
                if not ends:
                    return [_LEADS_NOWHERE] * len(nodes)
                for height, node in enumerate(nodes):
                    if ends & (sets.root_pools | sets.below(node)):
                        break
                    loads[height] += rate
        factors = map(fit.ledger.load_factor, map(self.topology.uplink, nodes), loads)
        return list(accumulate(factors, max))
