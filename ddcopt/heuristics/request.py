"""A job at one remote share, set against what is free now."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from math import ceil, inf
from types import MappingProxyType
from typing import Any

from ddcopt.heuristics.answers import Answer, Blocked, Choice, Placement
from ddcopt.heuristics.ledger import Ladder, Ledger
from ddcopt.heuristics.pairs import PairSearch
from ddcopt.heuristics.pool_sets import EVERY_POOL, PoolSet, members, set_of
from ddcopt.problem.job import Job
from ddcopt.problem.tables import Split
from ddcopt.problem.topology import NONE

NOTHING: Choice = MappingProxyType({})
_FEW_POOLS = 2  # trying this many is quicker than working out which of them the network can reach


class Request:
    """`chosen` is always a mapping from kinds to the names of pools, and may still lack some kinds."""

    def __init__(self, ledger: Ledger, split: Split) -> None:
        self.share: Decimal = split.share
        self.kinds: tuple[str, ...] = split.kinds  # those that need a pool: no memory at share 0
        self._ledger, self._split, self._sets = ledger, split, ledger.sets
        self._problem, self._number = ledger.problem, ledger.sets.number
        self._amounts = dict(zip(split.kinds, split.amounts, strict=True))
        self._flows = [(split.kinds[one], split.kinds[other], rate) for one, other, rate in split.flows]
        self._partners: dict[str, list[tuple[str, int]]] = {kind: [] for kind in split.kinds}
        for one, other, rate in self._flows:
            self._partners[one].append((other, rate))
            self._partners[other].append((one, rate))
        usable = EVERY_POOL if split.has_cpu else ledger.sets.unconfined
        self._needs = [
            (kind, ledger.ladder(kind), amount, usable & ledger.labelled(kind, split.job.requires.get(kind)))
            for kind, amount in self._amounts.items()
        ]
        self._local = ledger.ladder("cpu", self._problem.topology.local_memory(0))
        self._limited = split.job.max_latency is not None and "memory" in split.job.demand
        self._near: dict[int, PoolSet] = {}
        self._version = self._wired_version = -1
        self._roomy: dict[str, PoolSet] = {}
        self._wired: dict[str, PoolSet] | None = None
        self._lacking: str | None = None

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
        """The first kind that leaves no tree with room, if there is one."""
        if self._version != self._ledger.version:
            self._look()
        return self._lacking

    def pools_with_room(self, kind: str, chosen: Choice = NOTHING) -> tuple[str, ...]:
        """In the instance's order, those that can go with the chosen ones. Blind to latency and network."""
        return self._sets.names(self._with_room(kind, chosen))

    def obstacle(self, chosen: Choice) -> str | None:
        """The limit that the chosen pools break together: "latency", else "network", else None."""
        if self._limited and "cpu" in chosen and ("memory" in chosen or not self._split.has_memory_pool):
            memory = self._number[chosen["memory"]] if self._split.has_memory_pool else NONE
            if not self._problem.pace(self._split, self._number[chosen["cpu"]], memory).within_limit:
                return "latency"
        free = self._ledger.free
        for link, load in self._link_loads(chosen).items():
            if load > free[link]:
                return "network"
        return None

    def answer(self, chosen: Choice) -> Answer:
        """The placement on pools with room, one for each kind; or the obstacle that it meets."""
        obstacle = self.obstacle(chosen)
        return Blocked(obstacle) if obstacle else Placement(chosen, self.share)

    def choose(self, pick: Callable[[Sequence[str]], str], chosen: Choice = NOTHING) -> Answer:
        """Let `pick` take one of the pools with room for each kind still open, and answer with them."""
        if lacking := self.lacking_kind():
            return Blocked(lacking)
        chosen = dict(chosen)
        for kind in self.kinds:
            if kind not in chosen:
                if not (pools := self.pools_with_room(kind, chosen)):
                    return Blocked(kind)
                chosen[kind] = pick(pools)
        return self.answer(chosen)

    def dead_end(self, kind: str, chosen: Choice) -> str | None:
        """Why no pool of the kind can join the chosen ones: the kind, "latency" or "network"; else None."""
        if not (pools := self._with_room(kind, chosen)):
            return kind
        if not (pools := pools & self._near_enough(kind, chosen)):
            return "latency"
        return None if pools & self._joinable(kind, chosen) else "network"

    def usable_choices(
        self, rack: str | None = None, key: Callable[[str], Any] | None = None, chosen: Choice = NOTHING
    ) -> Iterator[dict[str, str]]:
        """Every usable choice (in one rack; that completes `chosen`), the last kind varying fastest.

        Each kind's pools are tried in the order of `key`, and else in the instance's.
        """
        if (wired := self._wired_pools()) is None:
            return iter(())
        scope = EVERY_POOL if rack is None else self._sets.in_rack(rack)
        for pools in wired.values():
            if not pools & scope:
                return iter(())
        return self._extend(dict(chosen), wired, scope, key)

    def cause(self) -> str:
        """Why the job is blocked, if no choice will do. "network" if any can fail on bandwidth alone."""
        if lacking := self.lacking_kind():
            return lacking
        cause = None
        for host in self.pools_with_room("cpu"):  # without a cpu pool, room is all that a job needs
            chosen = {"cpu": host}
            if lacking := next((k for k in self.kinds[1:] if not self._with_room(k, chosen)), None):
                cause = cause or lacking
            elif self.obstacle(chosen) or (
                self._split.has_memory_pool and self.dead_end("memory", chosen) == "latency"
            ):
                cause = "latency"
            else:
                return "network"
        return cause or "network"

    def latency(self, chosen: Choice) -> float:
        """The effective latency in ns (Eq. 9, from the background), given the cpu and the memory pool."""
        return float(self._problem.pace(self._split, *self._ends(chosen)).latency)

    def duration(self, job: Job, chosen: Choice) -> int:
        """The job's ticks (Eq. 5), given the cpu and the memory pool; with live congestion, as of now."""
        load = self.load_factor(chosen) if self._ledger.live_congestion else 0.0
        return self._timing(job)(*self._ends(chosen), load)

    def load_factor(self, chosen: Choice) -> float:
        """Eq. 8 at the busiest link from cpu to memory: background, running jobs and the job's own flows."""
        if not self._split.has_memory_pool:
            return 0.0
        loads, path = self._link_loads(chosen), self._problem.topology.links(*self._ends(chosen))
        return max(self._ledger.load_factor(link, loads.get(link, 0)) for link in path)

    def fastest_first(self, job: Job, max_load: float = 1) -> Iterator[tuple[float, float, dict[str, str]]]:
        """The cpu and memory pools that may be usable together, as (duration, load factor, chosen).

        They come in rising order of the two figures, which the other kinds' flows can still raise.
        """
        if (wired := self._wired_pools()) is None:
            return
        name, duration = self._sets.name, self._timing(job)
        if not self._split.has_cpu:
            yield duration(NONE, NONE, 0), 0.0, {}
        elif not self._split.has_memory_pool:
            hosts = members(self._promising("cpu", NOTHING, wired["cpu"]))
            for ticks, cpu in sorted((duration(cpu, NONE, 0), cpu) for cpu in hosts):
                yield ticks, 0.0, {"cpu": name[cpu]}
        else:

            def partners(kind: str, pool: int, other: str) -> PoolSet:
                return self._promising(other, {kind: name[pool]}, wired[other])

            search = PairSearch(self._ledger, self._split, partners, duration)
            for least, load, cpu, memory, _, _ in search.pairs(
                wired["cpu"], wired["memory"], min(1, max_load)
            ):
                yield least, load, {"cpu": name[cpu], "memory": name[memory]}

    def _look(self) -> None:
        sets, trees, roomy = self._sets, EVERY_POOL, {}
        self._version, self._lacking = self._ledger.version, None
        for kind, ladder, amount, eligible in self._needs:
            pools = ladder.at_least(amount) & eligible
            if kind == "cpu":
                pools &= self._local.at_least(self._split.local_memory)
            if not sets.one_tree:
                trees &= sets.trees(pools)
            if not pools & trees:
                self._lacking, self._roomy = kind, {}
                return
            roomy[kind] = pools
        self._roomy = roomy if sets.one_tree else {kind: pools & trees for kind, pools in roomy.items()}

    def _with_room(self, kind: str, chosen: Choice) -> PoolSet:
        if self._version != self._ledger.version:
            self._look()
        if kind not in self._amounts:
            raise LookupError(
                f"at the remote share {self.share} the job needs pools for {self.kinds}, not {kind!r}"
            )
        pools = self._roomy.get(kind, 0)
        if not self._sets.unconstrained:
            for name in chosen.values():
                pools &= self._sets.companions(self._number[name])
        return pools

    @cached_property
    def _uplink_needs(self) -> list[tuple[str, Ladder, int]]:
        offset, traffic = self._problem.topology.uplink(0), self._sets.own_traffic(self._split)
        return [(kind, self._ledger.ladder(kind, offset), rate) for kind, rate in traffic.items()]

    def _wired_pools(self) -> dict[str, PoolSet] | None:
        """By kind, the pools with room on their own uplink too; None if some kind has none."""
        if self._wired_version != self._ledger.version:
            self._wired_version, self._wired = self._ledger.version, None
            if not self.lacking_kind():
                wired = {k: self._roomy[k] & ladder.at_least(rate) for k, ladder, rate in self._uplink_needs}
                self._wired = wired if all(wired.values()) else None
        return self._wired

    def _near_enough(self, kind: str, chosen: Choice) -> PoolSet:
        if not self._limited or kind not in ("cpu", "memory"):
            return EVERY_POOL
        if not self._split.has_memory_pool:
            return self._near_hosts
        if (name := chosen.get("memory" if kind == "cpu" else "cpu")) is None:
            return EVERY_POOL
        if (near := self._near.get(pool := self._number[name])) is None:
            near = self._near[pool] = sum(
                group
                for cpu, memory, group in self._sets.by_access(pool)
                if self._problem.pace(self._split, cpu, memory).within_limit
            )
        return near

    @cached_property
    def _near_hosts(self) -> PoolSet:
        hosts = self._problem.topology.pools_of_kind.get("cpu", ())
        return set_of(cpu for cpu in hosts if self._problem.pace(self._split, cpu, NONE).within_limit)

    def _connected(self, kind: str, chosen: Choice) -> PoolSet:
        """The pools that the switches' uplinks can connect to the chosen ones, taking each flow alone."""
        pools = EVERY_POOL
        for end, rate in self._flows_to(kind, chosen):
            pools &= self._ledger.island(end, rate)
        return pools

    def _joinable(self, kind: str, chosen: Choice) -> PoolSet:
        """As `_connected`, but exact: with all flows at once, those among the chosen pools too."""
        return self._ledger.joinable(kind, self._flows_to(kind, chosen), self._link_loads(chosen))

    def _flows_to(self, kind: str, chosen: Choice) -> list[tuple[int, int]]:
        return [(self._number[chosen[end]], rate) for end, rate in self._partners[kind] if end in chosen]

    def _promising(self, kind: str, chosen: Choice, pools: PoolSet) -> PoolSet:
        pools &= self._near_enough(kind, chosen)
        if chosen and not self._sets.unconstrained:
            pools &= self._with_room(kind, chosen)
        if pools.bit_count() > _FEW_POOLS:
            pools &= self._connected(kind, chosen) if len(chosen) < 2 else self._joinable(kind, chosen)
        return pools

    def _extend(
        self, chosen: dict[str, str], wired: dict[str, PoolSet], scope: PoolSet, key: Any
    ) -> Iterator[dict[str, str]]:
        for kind in self.kinds:
            if kind not in chosen:
                break
        else:
            if not self.obstacle(chosen):
                yield chosen
            return
        if pools := self._promising(kind, chosen, wired[kind] & scope):
            names = self._sets.names(pools)
            for name in names if key is None else sorted(names, key=key):
                yield from self._extend({**chosen, kind: name}, wired, scope, key)

    def _link_loads(self, chosen: Choice) -> dict[int, int]:
        loads: dict[int, int] = {}
        number, links = self._number, self._problem.topology.links
        for one, other, rate in self._flows:
            if one in chosen and other in chosen:
                for link in links(number[chosen[one]], number[chosen[other]]):
                    loads[link] = loads.get(link, 0) + rate
        return loads

    def _ends(self, chosen: Choice) -> tuple[int, int]:
        return (
            self._number[chosen["cpu"]] if self._split.has_cpu else NONE,
            self._number[chosen["memory"]] if self._split.has_memory_pool else NONE,
        )

    def _timing(self, job: Job) -> Callable[[int, int, float], int]:
        """The job's duration by cpu pool, memory pool and load factor."""
        problem, split, topology = self._problem, self._split, self._problem.topology
        number, known = problem.job_index[job.name], dict[int, int]()

        def fixed(cpu: int, memory: int, load: float) -> int:
            if (access := topology.access(cpu, memory)) not in known:
                known[access] = problem.duration(number, problem.pace(split, cpu, memory))
            return known[access]

        def live(cpu: int, memory: int, load: float) -> int:
            pace, access = problem.pace(split, cpu, memory), topology.accesses[topology.access(cpu, memory)]
            latency = float(pace.latency) / (1 + float(access.congestion)) * (1 + load)
            return ceil(round(float(job.work) / float(pace.speed) + float(job.sensitivity) * latency, 9))

        return live if self._ledger.live_congestion and split.has_memory_pool else fixed
