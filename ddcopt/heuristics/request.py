"""A job at one remote share, set against what is free now, and the searches for its placements."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from heapq import heappop, heappush
from itertools import accumulate, islice
from math import ceil, inf
from types import MappingProxyType
from typing import Any

import numpy as np

from ddcopt.heuristics.interface import Answer, Blocked, Choice, Option, Placement
from ddcopt.heuristics.state import RunState
from ddcopt.problem.instance import Job
from ddcopt.problem.ledger import Chosen, Fit
from ddcopt.problem.pool_sets import EVERY_POOL, PoolSet, first_of, members
from ddcopt.problem.tables import Split
from ddcopt.problem.tiers import Tier, tiers
from ddcopt.problem.topology import NONE

# An entry of `_PairSearch` is (duration, load factor, cpu pool, memory pool, stage, tier). Before the last
# stage it stands for several pairs, and ranks no later than any of them.
_Entry = tuple[int, float, int, int, int, Tier]
_TIER, _HOST, _HOST_AND_PATH, _PAIR = range(4)
_LEADS_NOWHERE = 2.0  # a load factor above every limit

# Pools are ranked for a job that 100 ns slow down by a tenth, so that one list serves all jobs of a shape.
_TYPICAL_WORK = 1000
_TYPICAL_SENSITIVITY = 1
_FEW_POOLS = 16  # sorting this many in Python is quicker than a call of NumPy
_NOTHING: Choice = MappingProxyType({})
_blocked = cache(Blocked)  # a long queue is refused a million times


class Request:
    """A job at one remote share. `FreeCapacity.requests` makes these, and they follow what is free.

    `kinds` are the kinds that need a pool, so they lack memory at share 0. `chosen` is always a mapping
    from kinds to the names of pools, and may still lack some kinds.
    """

    def __init__(self, ledger: RunState, split: Split) -> None:
        self.share: Decimal = split.share
        self.kinds: tuple[str, ...] = split.kinds
        self._ledger = ledger
        self._split = split
        self._fit = ledger.fit(split)
        self._problem = ledger.problem
        self._names = ledger.names
        self._amounts = dict(zip(split.kinds, split.amounts, strict=True))
        self._shortlist: list[Chosen] = []
        self._shortlist_of = (-1, 0)  # the ledger's version and the length that was asked for

    def __repr__(self) -> str:
        amounts = ", ".join(f"{self.amount(kind):g} {kind}" for kind in self.kinds)
        return f"<Request at remote share {self.share}: {amounts or 'nothing'}>"

    def amount(self, kind: str) -> float:
        """What the pool of this kind must hold; for memory, the remote part."""
        return self._amounts.get(kind, 0) / 1000

    def contention(self, kind: str) -> float:
        """The amount over what is free in all pools of the kind."""
        total = self._ledger.total.get(kind)
        return self._amounts[kind] / total if total else inf

    def lacking_kind(self) -> str | None:
        """The first kind that has no room in reach of the kinds before it, if there is one."""
        return self._fit.lacking_kind()

    def pools_with_room(self, kind: str, chosen: Choice = _NOTHING) -> tuple[str, ...]:
        """In the instance's order, those that can go with the chosen ones. Blind to latency and network."""
        return self._names.of_set(self._with_room(kind, self._numbered(chosen)))

    def has_room(self, kind: str, pool: str) -> bool:
        """Whether the pool is among the `pools_with_room`, without listing them."""
        return bool(self._with_room(kind, {}) >> self._names.number[pool] & 1)

    def obstacle(self, chosen: Choice) -> str | None:
        """The limit that the chosen pools break together: "latency", else "network", else None."""
        return self._fit.obstacle(self._numbered(chosen))

    def answer(self, chosen: Choice) -> Answer:
        """The placement on pools with room, one for each kind; or the obstacle that it meets."""
        obstacle = self.obstacle(chosen)
        return Blocked(obstacle) if obstacle else Placement(chosen, self.share)

    def choose(self, pick: Callable[[Sequence[str]], str], chosen: Choice = _NOTHING) -> Answer:
        """Let `pick` take one of the pools with room for each kind still open, and answer with them."""
        fit = self._fit
        names = self._names
        if lacking := fit.lacking_kind():
            return _blocked(lacking)
        pools = self._numbered(chosen) if chosen else {}
        for kind in self.kinds:
            if kind not in pools:
                with_room = fit.with_room(kind, pools)
                if not with_room:
                    return _blocked(kind)
                pools[kind] = names.number[pick(names.of_set(with_room))]
        obstacle = fit.obstacle(pools)
        return _blocked(obstacle) if obstacle else Placement(self._named(pools), self.share)

    def dead_end(self, kind: str, chosen: Choice) -> str | None:
        """Why no pool of the kind can join the chosen ones: the kind, "latency" or "network"; else None."""
        self._ledger.stop_if_told()
        pools = self._numbered(chosen)
        with_room = self._with_room(kind, pools)
        if not with_room:
            return kind
        near = with_room & self._fit.near_enough(kind, pools)
        if not near:
            return "latency"
        return None if near & self._fit.joinable(kind, pools) else "network"

    def usable_choices(
        self, rack: str | None = None, key: Callable[[str], Any] | None = None, chosen: Choice = _NOTHING
    ) -> Iterator[dict[str, str]]:
        """Every usable choice (in one rack; that completes `chosen`), the last kind varying fastest.

        Each kind's pools are tried in the order of `key`, and else in the instance's.
        """
        wired = self._fit.wired()
        if wired is None:
            return iter(())
        scope = EVERY_POOL if rack is None else self._names.in_rack(rack)
        for pools in wired.values():
            if not pools & scope:
                return iter(())
        self._ledger.stop_if_told()
        by_number = None if key is None else lambda pool: key(self._names.name[pool])
        return map(self._named, self._fit.usable(self._numbered(chosen), scope, by_number))

    def options(self, job: Job, count: int = 4) -> list[Option]:
        """Up to `count` usable placements: the fastest pools first, then the fullest, each with near others.

        The list is empty only if no placement is usable.
        """
        ledger = self._ledger
        if self._fit.wired() is None:
            return []
        if self._shortlist_of != (ledger.version, count):
            self._shortlist = list(islice(_promising_choices(self._fit, ledger), count))
            self._shortlist_of = ledger.version, count
        found = []
        for chosen in self._shortlist:
            placement, needs = ledger.described(self._split, tuple(map(chosen.__getitem__, self.kinds)))
            found.append(Option(placement, self.duration(job, placement.pools), needs))
        return found

    def vectors(self, kind: str) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """The pools with room, the job's demand on each, and what each has free, as fractions of capacity.

        The two arrays have a row for each pool. Their columns are the pool itself, its local memory and its
        own uplink. A resource that the pool lacks, or that is unlimited, has no demand.
        """
        ledger = self._ledger
        pools = self._with_room(kind, {})
        indices = ledger.resources_by_pool[ledger.sets.flags(pools).nonzero()[0]]
        local_memory = self._split.local_memory if kind == "cpu" else 0
        demand = np.array([self._amounts[kind], local_memory, self._fit.own_traffic()[kind]])
        scale = ledger.inverse_capacity[indices]
        return self._names.of_set(pools), demand * scale, ledger.free_array[indices] * scale

    def cause(self) -> str:
        """Why the job is blocked, if no choice will do. "network" if any can fail on bandwidth alone."""
        fit = self._fit
        if lacking := fit.lacking_kind():
            return lacking
        last_end = "memory" if self._split.has_memory_pool else "cpu"
        for host in members(self._with_room("cpu", {})):  # without a cpu pool, room is all that a job needs
            chosen = {"cpu": host}
            ends = fit.with_room("memory", chosen) if self._split.has_memory_pool else 1 << host
            if ends & fit.near_enough(last_end, chosen):
                return "network"
        return "latency"

    def latency(self, chosen: Choice) -> float:
        """The effective latency in ns (Eq. 9, from the background), given the cpu and the memory pool."""
        return float(self._problem.pace(self._split, *self._ends(chosen)).latency)

    def duration(self, job: Job, chosen: Choice) -> int:
        """The job's ticks (Eq. 5), given the cpu and the memory pool; with live congestion, as of now."""
        load = self.load_factor(chosen) if self._ledger.live_congestion else 0.0
        return self._ticks(job, *self._ends(chosen), load)

    def load_factor(self, chosen: Choice) -> float:
        """Eq. 8 at the busiest link from cpu to memory: background, running jobs and the job's own flows."""
        if not self._split.has_memory_pool:
            return 0.0
        loads = self._fit.link_loads(self._numbered(chosen))
        path = self._problem.topology.links(*self._ends(chosen))
        return max(self._ledger.load_factor(link, loads.get(link, 0)) for link in path)

    def fastest_first(
        self, job: Job, max_load: float = 1, max_duration: float = inf
    ) -> Iterator[tuple[float, float, dict[str, str]]]:
        """The cpu and memory pools that may be usable together, as (duration, load factor, chosen).

        They come in rising order of the two figures, which the other kinds' flows can still raise. Pairs
        above either limit may be left out.
        """
        if self._fit.wired() is None:
            return
        if not self._split.has_cpu:
            yield self._ticks(job, NONE, NONE, 0), 0.0, {}
            return
        rising = tiers(self._fit, float(job.work), float(job.sensitivity))
        search = _PairSearch(self._fit, partial(self._ticks, job))
        for duration, load, cpu, memory in search.pairs(rising, min(1, max_load), max_duration):
            pair = {"cpu": cpu} if memory == NONE else {"cpu": cpu, "memory": memory}
            yield duration, load, self._named(pair)

    def _numbered(self, chosen: Choice) -> dict[str, int]:
        number = self._names.number
        return {kind: number[name] for kind, name in chosen.items()}

    def _named(self, pools: Chosen) -> dict[str, str]:
        return {kind: self._names.name[pool] for kind, pool in pools.items()}

    def _with_room(self, kind: str, pools: Chosen) -> PoolSet:
        if kind not in self._amounts:
            raise LookupError(
                f"at the remote share {self.share} the job needs pools for {self.kinds}, not {kind!r}"
            )
        return self._fit.with_room(kind, pools)

    def _ends(self, chosen: Choice) -> tuple[int, int]:
        return (
            self._names.number[chosen["cpu"]] if self._split.has_cpu else NONE,
            self._names.number[chosen["memory"]] if self._split.has_memory_pool else NONE,
        )

    def _ticks(self, job: Job, cpu: int, memory: int, load: float) -> int:
        """The job's duration on these pools. The load factor counts only under live congestion."""
        problem = self._problem
        pace = problem.pace(self._split, cpu, memory)
        if not self._ledger.live_congestion or memory == NONE:
            return self._ledger.seen.duration(problem.job_index[job.name], pace)
        latency = float(pace.latency) / (1 + problem.topology.background(cpu, memory)) * (1 + load)
        return ceil(round(float(job.work) / float(pace.speed) + float(job.sensitivity) * latency, 9))


class _PairSearch:
    """A best-first search that lists cpu–memory pairs by duration and load factor, and skips most of them.

    `duration(cpu, memory, load factor)` must not fall as the load factor rises.
    """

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
        elif stage == _TIER and tier.hosts != 1 << cpu:
            own = fit.own_traffic()
            load_factor = fit.ledger.load_factor
            uplink = self.topology.uplink
            floor = min(load_factor(uplink(memory), own["memory"]) for memory in members(tier.memories))
            for host in members(tier.hosts):
                yield least, max(floor, load_factor(uplink(host), own["cpu"])), host, NONE, _HOST, tier
        elif stage != _HOST_AND_PATH:
            memories = fit.candidates("memory", {"cpu": cpu}, tier.memories & fit.sets.turning_at(cpu, depth))
            if memories.bit_count() == 1:
                yield self._pair(cpu, first_of(memories), tier)
            elif memories:
                if (memories, depth) not in self._least_load:
                    self._least_load[memories, depth] = min(self._load(m, depth) for m in members(memories))
                load = max(self._load(cpu, depth), self._least_load[memories, depth])
                yield least, load, cpu, NONE, _HOST_AND_PATH, tier._replace(memories=memories)
        else:
            yield from (self._pair(cpu, memory, tier) for memory in members(tier.memories))

    def _pair(self, cpu: int, memory: int, tier: Tier) -> _Entry:
        load = max(self._load(cpu, tier.depth), self._load(memory, tier.depth))
        return self.duration(cpu, memory, load), load, cpu, memory, _PAIR, tier

    def _load(self, pool: int, depth: int) -> float:
        """The highest load factor from a pool up to its ancestor at a depth."""
        if pool not in self._loads_above:
            self._loads_above[pool] = self._highest_loads(pool)
        return self._loads_above[pool][-1 - depth]

    def _highest_loads(self, pool: int) -> list[float]:
        """Beside the memory flow, each other flow from this pool must climb until it has somewhere to go."""
        fit = self.fit
        sets = fit.sets
        wired = fit.wired() or {}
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


def _promising_choices(fit: Fit, ledger: RunState) -> Iterator[Chosen]:
    """Usable choices, lazily: the fastest cpu–memory paths first, and among those the fullest hosts.

    Each host comes with the fullest memory pool on such a path, and with the nearest pools of other kinds.
    There is at least one choice whenever the split has a usable placement.
    """
    if not fit.split.has_cpu:
        yield from fit.usable({}, key=ledger.free.__getitem__)
        return
    for tier in tiers(fit, _TYPICAL_WORK, _TYPICAL_SENSITIVITY):
        for host in _fullest_first(ledger, tier.hosts):
            ledger.stop_if_told()
            starts: Iterable[Chosen] = [{"cpu": host}]
            if tier.depth != NONE:
                on_path = tier.memories & fit.sets.turning_at(host, tier.depth)
                memories = _fullest_first(ledger, fit.candidates("memory", {"cpu": host}, on_path))
                starts = ({"cpu": host, "memory": memory} for memory in memories)
            for start in starts:
                if chosen := _completed_nearby(fit, start):
                    yield chosen
                    break


def _completed_nearby(fit: Fit, start: Chosen) -> Chosen | None:
    """A usable completion of the choice, within the lowest switch above its last pool that holds one."""
    if len(start) == len(fit.split.kinds):
        return None if fit.obstacle(start) else start
    wired = fit.wired() or {}
    for node in fit.problem.topology.lineage[start.get("memory", start["cpu"])]:
        scope = fit.sets.below(node) | fit.sets.root_pools
        if all(wired[kind] & scope for kind in fit.split.kinds[len(start) :]):
            for chosen in fit.usable(start, scope, fit.ledger.free.__getitem__):
                return chosen
    return None


def _fullest_first(ledger: RunState, pools: PoolSet) -> Iterable[int]:
    """The pools from the least free to the most. Ties keep the instance's order."""
    if pools.bit_count() <= _FEW_POOLS:
        return sorted(members(pools), key=ledger.free.__getitem__)
    numbers = ledger.sets.flags(pools).nonzero()[0]
    return map(int, numbers[ledger.free_array[numbers].argsort(kind="stable")])
