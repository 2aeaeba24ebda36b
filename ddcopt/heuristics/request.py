"""A job at one remote share, set against what is free now."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from math import ceil, inf
from types import MappingProxyType
from typing import Any

from ddcopt.heuristics.answers import Answer, Blocked, Choice, Placement
from ddcopt.heuristics.ledger import Ledger, Need, Room
from ddcopt.heuristics.pool_sets import EVERY_POOL, PoolSet, members, set_of
from ddcopt.problem.job import Job
from ddcopt.problem.tables import Pace, Split
from ddcopt.problem.topology import NONE

NOTHING: Choice = MappingProxyType({})


class Request:
    """`chosen` is always a mapping from kinds to the names of pools, and may still lack some kinds."""

    def __init__(self, ledger: Ledger, split: Split) -> None:
        self.share: Decimal = split.share
        self.kinds: tuple[str, ...] = split.kinds  # those that need a pool: no memory at share 0
        self._ledger, self._split, self._sets = ledger, split, ledger.sets
        self._problem, self._number = ledger.problem, ledger.sets.number
        self._amounts = dict(zip(split.kinds, split.amounts, strict=True))
        self._flows = [(split.kinds[one], split.kinds[other], rate) for one, other, rate in split.flows]
        self._rooms = {kind: self._room(kind) for kind in split.kinds}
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
        """Why no pool of the kind can join the chosen ones, where that is plain without trying each."""
        if not (pools := self._with_room(kind, chosen)):
            return kind
        if not (pools := pools & self._near_enough(kind, chosen)):
            return "latency"
        return None if pools & self._connected(kind, chosen) else "network"

    def candidates(self, kind: str, chosen: Choice = NOTHING, rack: str | None = None) -> tuple[str, ...]:
        """The pools with room, less those that plainly are in no usable choice beside the chosen ones."""
        if (wired := self._wired_pools()) is None:
            return ()
        pools = wired[kind] if rack is None else wired[kind] & self._sets.in_rack(rack)
        return self._sets.names(self._promising(kind, chosen, pools))

    def usable_choices(
        self, rack: str | None = None, key: Callable[[str], Any] | None = None
    ) -> Iterator[dict[str, str]]:
        """Every usable choice (in one rack), the last kind varying fastest, pools in the order of `key`."""
        if (wired := self._wired_pools()) is None:
            return iter(())
        scope = EVERY_POOL if rack is None else self._sets.in_rack(rack)
        for pools in wired.values():
            if not pools & scope:
                return iter(())
        return self._extend({}, wired, scope, key)

    def cause(self) -> str | None:
        """None if a usable choice exists; else a kind without room, or "network" if bandwidth alone fails."""
        if lacking := self.lacking_kind():
            return lacking
        if next(self.usable_choices(), None) is not None:
            return None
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
        return cause

    def latency(self, chosen: Choice) -> float:
        """The effective latency in ns (Eq. 9, from the background load)."""
        return float(min((pace.latency for pace in self._paces(chosen)), default=inf))

    def duration(self, job: Job, chosen: Choice) -> float:
        """The job's ticks (Eq. 5); while the cpu or the memory pool is open, the least still possible."""
        problem, number = self._problem, self._problem.job_index[job.name]
        if not (self._ledger.live_congestion and self._split.has_memory_pool):
            return min((problem.duration(number, pace) for pace in self._paces(chosen)), default=inf)
        stall = float(job.sensitivity) * (1 + self.load_factor(chosen))
        ticks = (float(job.work) / speed + stall * latency for speed, latency in self._unloaded(chosen))
        return min((ceil(round(time, 9)) for time in ticks), default=inf)

    def load_factor(self, chosen: Choice) -> float:
        """Eq. 8 on the cpu–memory path, own flows included; while kinds are open, a lower limit of it."""
        if not self._split.has_memory_pool:
            return 0.0
        topology, loads = self._problem.topology, self._link_loads(chosen)
        ends = {kind: self._number[chosen[kind]] for kind in ("cpu", "memory") if kind in chosen}
        for kind, pool in ends.items():
            link = topology.uplink(pool)
            loads[link] = max(loads.get(link, 0), self._own_traffic[kind])
        path = topology.links(*ends.values()) if len(ends) == 2 else map(topology.uplink, ends.values())
        return max((self._ledger.load_factor(link, loads.get(link, 0)) for link in path), default=0.0)

    def _room(self, kind: str, uplink: int = 0) -> Room:
        local_memory = self._split.local_memory if kind == "cpu" else 0
        labels = self._split.job.requires.get(kind)
        return self._ledger.room(Need(kind, labels, self._amounts[kind], local_memory, uplink))

    def _look(self) -> None:
        sets, trees = self._sets, EVERY_POOL
        self._version, self._lacking, self._roomy = self._ledger.version, None, {}
        for kind, room in self._rooms.items():
            pools = self._roomy[kind] = (
                room.pools() if self._split.has_cpu else room.pools() & sets.unconfined
            )
            if not sets.one_tree:
                trees &= sets.trees(pools)
            if not pools & trees:
                self._lacking, self._roomy = kind, dict.fromkeys(self.kinds, 0)
                return
        if not sets.one_tree:
            self._roomy = {kind: pools & trees for kind, pools in self._roomy.items()}

    def _with_room(self, kind: str, chosen: Choice) -> PoolSet:
        if self._version != self._ledger.version:
            self._look()
        pools = self._roomy[kind]
        if not self._sets.unconstrained:
            for name in chosen.values():
                pools &= self._sets.companions(self._number[name])
        return pools

    @cached_property
    def _own_traffic(self) -> dict[str, int]:
        return self._sets.own_traffic(self._split)

    @cached_property
    def _wired_rooms(self) -> dict[str, Room]:
        return {kind: self._room(kind, traffic) for kind, traffic in self._own_traffic.items()}

    def _wired_pools(self) -> dict[str, PoolSet] | None:
        """By kind, the pools with room on their own uplink too; None if some kind has none."""
        if self._wired_version != self._ledger.version:
            self._wired_version, self._wired = self._ledger.version, None
            if not self.lacking_kind():
                wired = {kind: room.pools() & self._roomy[kind] for kind, room in self._wired_rooms.items()}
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
        hosts = self._ledger.eligible("cpu", None)
        return set_of(cpu for cpu in hosts if self._problem.pace(self._split, cpu, NONE).within_limit)

    def _connected(self, kind: str, chosen: Choice) -> PoolSet:
        """The pools that the switches' uplinks can connect to the chosen ones, taking each flow alone."""
        pools = EVERY_POOL
        for one, other, rate in self._flows:
            if (end := other if kind == one else one if kind == other else None) in chosen:
                pools &= self._ledger.island(self._number[chosen[end]], rate)
        return pools

    def _promising(self, kind: str, chosen: Choice, pools: PoolSet) -> PoolSet:
        pools &= self._near_enough(kind, chosen)
        if chosen and not self._sets.unconstrained:
            pools &= self._with_room(kind, chosen)
        return pools and pools & self._connected(kind, chosen)

    def _extend(
        self, chosen: dict[str, str], wired: dict[str, PoolSet], scope: PoolSet, key: Any
    ) -> Iterator[dict[str, str]]:
        if len(chosen) == len(self.kinds):
            if not self.obstacle(chosen):
                yield chosen
            return
        kind = self.kinds[len(chosen)]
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

    def _ends(self, chosen: Choice) -> list[tuple[int, int]]:
        """A cpu and a memory pool for each pace that the choice can still have."""
        if not self._split.has_cpu:
            return [(NONE, NONE)]
        if "cpu" not in chosen:
            hosts = members(self._with_room("cpu", chosen))
            return [ends for cpu in hosts for ends in self._ends({**chosen, "cpu": self._sets.name[cpu]})]
        cpu = self._number[chosen["cpu"]]
        if not self._split.has_memory_pool:
            return [(cpu, NONE)]
        if "memory" in chosen:
            return [(cpu, self._number[chosen["memory"]])]
        wired = self._wired_pools()
        pools = self._promising("memory", chosen, wired["memory"]) if wired else 0
        return [(cpu, memory) for _, memory, group in self._sets.by_access(cpu) if group & pools]

    def _paces(self, chosen: Choice) -> set[Pace]:
        return {self._problem.pace(self._split, cpu, memory) for cpu, memory in self._ends(chosen)}

    def _unloaded(self, chosen: Choice) -> Iterator[tuple[float, float]]:
        """Speeds and latencies before congestion (Eq. 3)."""
        topology = self._problem.topology
        for cpu, memory in self._ends(chosen):
            pace = self._problem.pace(self._split, cpu, memory)
            congestion = topology.accesses[topology.access(cpu, memory)].congestion
            yield float(pace.speed), float(pace.latency) / (1 + float(congestion))
