"""A job at one remote share, set against what is free now."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from math import ceil, inf
from types import MappingProxyType
from typing import Any

import numpy as np

from ddcopt.heuristics.answers import Answer, Blocked, Choice, Option, Placement
from ddcopt.heuristics.pairs import PairSearch
from ddcopt.heuristics.shortlist import promising_choices
from ddcopt.heuristics.state import RunState
from ddcopt.problem.fastest import tiers
from ddcopt.problem.fit import Chosen
from ddcopt.problem.job import Job
from ddcopt.problem.pool_sets import EVERY_POOL, PoolSet, members
from ddcopt.problem.tables import Split
from ddcopt.problem.topology import NONE

NOTHING: Choice = MappingProxyType({})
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

    def pools_with_room(self, kind: str, chosen: Choice = NOTHING) -> tuple[str, ...]:
        """In the instance's order, those that can go with the chosen ones. Blind to latency and network."""
        return self._names.of_set(self._with_room(kind, self._numbered(chosen)))

    def obstacle(self, chosen: Choice) -> str | None:
        """The limit that the chosen pools break together: "latency", else "network", else None."""
        return self._fit.obstacle(self._numbered(chosen))

    def answer(self, chosen: Choice) -> Answer:
        """The placement on pools with room, one for each kind; or the obstacle that it meets."""
        obstacle = self.obstacle(chosen)
        return Blocked(obstacle) if obstacle else Placement(chosen, self.share)

    def choose(self, pick: Callable[[Sequence[str]], str], chosen: Choice = NOTHING) -> Answer:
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
        self, rack: str | None = None, key: Callable[[str], Any] | None = None, chosen: Choice = NOTHING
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
        fit = self._fit
        if fit.wired() is None:
            return []
        if self._shortlist_of != (ledger.version, count):
            self._shortlist = list(islice(promising_choices(fit, ledger.stop_if_told), count))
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
        search = PairSearch(self._fit, partial(self._ticks, job))
        for duration, load, cpu, memory in search.pairs(rising, min(1, max_load), max_duration):
            yield (
                duration,
                load,
                self._named({"cpu": cpu} if memory == NONE else {"cpu": cpu, "memory": memory}),
            )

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
        topology = self._problem.topology
        pace = problem.pace(self._split, cpu, memory)
        if not self._ledger.live_congestion or memory == NONE:
            return self._ledger.seen.duration(problem.job_index[job.name], pace)
        background = float(topology.accesses[topology.access(cpu, memory)].congestion)
        latency = float(pace.latency) / (1 + background) * (1 + load)
        return ceil(round(float(job.work) / float(pace.speed) + float(job.sensitivity) * latency, 9))
