"""What is free in the data centre at one moment (`Ledger`), and what fits where (`Fit`).

A pool *has room* if it has the job's labels and its amount free, and is in *reach* of such pools of the job's
other kinds: they lie in one tree and keep `within`. Pools in reach are *usable* together if they keep the
latency limit, and every link has room for the job's flows.
"""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from ddcopt.problem.pool_sets import (
    EVERY_POOL,
    NO_MEMORY_POOL,
    ROUNDING,
    LatencyGroup,
    PathEnd,
    PoolSet,
    access_weights,
    first_of,
    latency_between,
    members,
    pace_bounds,
    pool_sets,
    set_of,
    set_where,
)
from ddcopt.problem.tables import Footprint, Problem, Split
from ddcopt.problem.topology import NONE

Chosen = Mapping[str, int]  # a pool for each kind, or for some of them so far
_FEW_POOLS = 2  # trying this many is quicker than working out which of them the network can reach
_MANY_POOLS = 64  # with one flow, it pays to rule out more than this many at once, and not one by one


class Ledger:
    """The free amount of every resource of the topology, in thousandths. All is free at first.

    `fit(split)` says where a job can go now, and `ddcopt.problem.placements` where it runs fastest.
    `with_capacity`, `with_local_memory` and `with_uplink` give the nodes that have an amount free.
    """

    def __init__(self, problem: Problem, capacity: Sequence[int] | None = None) -> None:
        self.problem = problem
        self.topology = problem.topology
        self.sets = pool_sets(problem)
        self.version = 0  # rises with every change
        self.free = array("q", problem.capacity if capacity is None else capacity)
        self.free_array = np.frombuffer(self.free, np.int64)  # the same memory, for work on many at once
        pools = self.topology.pool_count
        of_pools, of_local_memories, of_uplinks = np.split(self.free_array, [pools, 2 * pools])
        self.with_capacity = _nodes_with(of_pools)
        self.with_local_memory = _nodes_with(of_local_memories)
        self.with_uplink = _nodes_with(of_uplinks)
        # A `Fit` keeps sets with a bit for each pool, so fewer are kept on a larger data centre.
        self.fit = lru_cache(maxsize=2**22 // (pools + 200))(lambda split: Fit(self, split))

    def take(self, uses: Mapping[int, int], sign: int = 1) -> None:
        """Reserve the amounts of a footprint's `uses`. Whether they fit is not checked."""
        free = self.free
        for resource, amount in uses.items():
            free[resource] -= sign * amount
        self.version += 1
        self.with_capacity.cache_clear()
        self.with_local_memory.cache_clear()
        self.with_uplink.cache_clear()

    def give_back(self, uses: Mapping[int, int]) -> None:
        """Undo `take`."""
        self.take(uses, -1)

    def reset(self, free: Sequence[int]) -> None:
        """Let these amounts be free. That is much cheaper than a new ledger."""
        self.free_array[:] = free
        self.take({})

    def overfull(self, uses: Mapping[int, int]) -> int | None:
        """The first resource of `uses` that has too little free, or None if all fit."""
        free = self.free
        for resource, amount in uses.items():
            if amount > free[resource]:
                return resource
        return None

    def meeting(self, pools: PoolSet, rate: int, depth: int) -> PoolSet:
        """The pools that a flow from one of `pools` can reach through their common ancestor at a depth.

        Only the switches' uplinks count here, not those of the pools themselves.
        """
        cut_off = 0
        for behind in self.behind_narrow_links(rate)[depth + 1 :]:
            cut_off |= behind
        return self.sets.subtrees(pools & ~cut_off, depth) & ~cut_off

    def reachable(self, pools: PoolSet, rate: int) -> PoolSet:
        """As `meeting`, at any depth. A flow to or from a root pool crosses no link."""
        sets = self.sets
        if pools & sets.root_pools or not self.behind_narrow_links(rate):
            return EVERY_POOL
        found = sets.root_pools
        for depth in range(sets.height):
            found |= self.meeting(pools, rate, depth)
        return found

    def joinable(self, flows: Sequence[tuple[int, int]], loads: Mapping[int, int]) -> PoolSet:
        """The pools from which all flows, given as (other end, rate), fit together on top of `loads`."""
        topology = self.topology
        sets = self.sets
        flows = [(end, rate) for end, rate in flows if topology.tree[end] != NONE]
        total = sum(rate for _, rate in flows)
        ends = set_of(end for end, _ in flows)
        found = self.with_uplink(total)
        # A link that has none of the ends below it carries all the flows of a pool below it.
        for depth, behind in enumerate(self.behind_narrow_links(total)):
            if behind:
                found &= ~behind | sets.subtrees(ends, depth)
        above_ends = (node for end, _ in flows for node in topology.lineage[end][:-1])
        for node in {*above_ends, *map(topology.node_of, loads)}:
            link = topology.uplink(node)
            inside = sets.below(node)
            spare = self.free[link] - loads.get(link, 0)
            from_inside = sum(rate for end, rate in flows if inside >> end & 1)
            if from_inside > spare:
                found &= inside
            if total - from_inside > spare:
                found &= ~inside
        return found | sets.root_pools

    def cut_off(self, flows: Sequence[tuple[PoolSet, int]]) -> PoolSet:
        """Pools from which some flows, given as (possible other ends, rate), cannot all leave together.

        They lie below a switch that has no end of those flows below it, and whose uplink lacks their sum.
        """
        sets = self.sets
        found = 0
        flows = [(ends, rate) for ends, rate in flows if not ends & sets.root_pools]
        for depth, behind in enumerate(self.behind_narrow_links(sum(rate for _, rate in flows))):
            leaving = [(behind, 0)] if behind else []  # pools, and the rate that must leave their switch
            for ends, rate in flows if behind else ():
                near = sets.subtrees(ends, depth)
                parts = (((pools & near, load), (pools & ~near, load + rate)) for pools, load in leaving)
                leaving = [part for pair in parts for part in pair if part[0]]
            for pools, load in leaving:
                if narrow := self.behind_narrow_links(load):
                    found |= pools & narrow[depth]
        return found

    def load_factor(self, link: int, more: int = 0) -> float:
        """Eq. 8 for one uplink: background, running jobs and `more`, over its bandwidth."""
        bandwidth = self.topology.bandwidth.get(link)
        return (bandwidth - self.free[link] + more) / bandwidth if bandwidth else 0.0

    def behind_narrow_links(self, rate: int) -> list[PoolSet]:
        """By depth, the pools below a switch whose uplink lacks the rate. Empty if no switch does."""
        narrow = self.sets.switches & ~self.with_uplink(rate)
        return self.sets.behind(narrow) if narrow else []


class Fit:
    """One split of a job set against a ledger. Its answers follow the ledger as that changes."""

    def __init__(self, ledger: Ledger, split: Split) -> None:
        self.ledger = ledger
        self.split = split
        self.problem = ledger.problem
        self.sets = ledger.sets
        self.flows = [(split.kinds[one], split.kinds[other], rate) for one, other, rate in split.flows]
        self.memory_rate = self.flows[0][2] if self.flows and self.flows[0][1] == "memory" else 0
        self.weights = access_weights(split)
        job = split.job
        self.limit = inf if job.max_latency is None or "memory" not in job.demand else float(job.max_latency)
        self._needs = [
            (kind, self.sets.eligible(kind, job.requires.get(kind)), amount)
            for kind, amount in zip(split.kinds, split.amounts, strict=True)
        ]
        self._near: dict[int, PoolSet] = {}
        # What follows from the ledger, and the ledger's version that it holds for:
        self._version = -1
        self._wired_version = -1
        self._lacking: str | None = None
        self._roomy: dict[str, PoolSet] = {}
        self._wired: dict[str, PoolSet] | None = None

    def lacking_kind(self) -> str | None:
        """The first kind that has no room in reach of the kinds before it, if there is one."""
        if self._version != self.ledger.version:
            self._find_room()
        return self._lacking

    def with_room(self, kind: str, chosen: Chosen) -> PoolSet:
        """The pools with room that can go with the chosen ones, whatever their latency and links."""
        if self._version != self.ledger.version:
            self._find_room()
        pools = 0 if self._lacking else self._roomy[kind]
        if not self.sets.any_go_together:
            for pool in chosen.values():
                pools &= self.sets.companions(pool)
        return pools

    def own_traffic(self) -> dict[str, int]:
        """By kind, the rate that is sure to cross the pool's own uplink: not that to a root pool."""
        traffic = dict.fromkeys(self.split.kinds, 0)
        for one, other, rate in self.flows:
            traffic[other] += rate
            if other not in self.sets.root_kinds:
                traffic[one] += rate
        return traffic

    def wired(self) -> dict[str, PoolSet] | None:
        """By kind, the pools that have room, less those that their flows cannot leave for lack of bandwidth.

        The answer is None if some kind has no such pool.
        """
        if self._wired_version != self.ledger.version:
            self._wired_version = self.ledger.version
            wired = None if self.lacking_kind() else self._roomy
            if wired and self.flows:
                with_uplink = self.ledger.with_uplink
                wired = {kind: wired[kind] & with_uplink(rate) for kind, rate in self.own_traffic().items()}
                many_pairs = len(self.flows) > 1 or wired[self.flows[0][0]].bit_count() > _MANY_POOLS
                if many_pairs and all(wired.values()):
                    self._remove_cut_off(wired)
            self._wired = wired if wired is not None and all(wired.values()) else None
        return self._wired

    def near_enough(self, kind: str, chosen: Chosen) -> PoolSet:
        """The pools of a kind that keep the latency limit together with the chosen ones."""
        if self.limit == inf or kind not in ("cpu", "memory"):
            return EVERY_POOL
        other = chosen.get("memory" if kind == "cpu" else "cpu", NONE)
        if other == NONE and self.split.has_memory_pool:
            return EVERY_POOL
        if other not in self._near:
            self._near[other] = self._find_near(kind, other)
        return self._near[other]

    def joinable(self, kind: str, chosen: Chosen) -> PoolSet:
        """The pools of a kind whose flows fit on every link, beside those among the chosen pools."""
        return self.ledger.joinable(self._flows_to(kind, chosen), self.link_loads(chosen))

    def candidates(self, kind: str, chosen: Chosen, pools: PoolSet) -> PoolSet:
        """`pools`, less most of those that cannot be usable together with the chosen ones."""
        pools &= self.near_enough(kind, chosen)
        if chosen and not self.sets.any_go_together:
            pools &= self.with_room(kind, chosen)
        if self.flows and pools.bit_count() > _FEW_POOLS:
            if len(chosen) > 1:
                return pools & self.joinable(kind, chosen)
            for end, rate in self._flows_to(kind, chosen):
                pools &= self.ledger.reachable(1 << end, rate)
        return pools

    def obstacle(self, chosen: Chosen) -> str | None:
        """The limit that the chosen pools break together: "latency", else "network", else None."""
        split = self.split
        if self.limit != inf and "cpu" in chosen and ("memory" in chosen or not split.has_memory_pool):
            memory = chosen["memory"] if split.has_memory_pool else NONE
            if not self.problem.pace(split, chosen["cpu"], memory).within_limit:
                return "latency"
        if self.flows and self.ledger.overfull(self.link_loads(chosen)) is not None:
            return "network"
        return None

    def link_loads(self, chosen: Chosen) -> dict[int, int]:
        """By uplink, the rate of the flows among the chosen pools."""
        loads: dict[int, int] = {}
        links = self.problem.topology.links
        for one, other, rate in self.flows:
            if one in chosen and other in chosen:
                for link in links(chosen[one], chosen[other]):
                    loads[link] = loads.get(link, 0) + rate
        return loads

    def usable(
        self, chosen: Chosen, scope: PoolSet = EVERY_POOL, key: Callable[[int], Any] | None = None
    ) -> Iterator[Chosen]:
        """Every usable way to complete `chosen` with pools of `scope`, the last kind varying fastest.

        Each kind's pools are tried in the order of `key`, and else in the instance's.
        """
        wired = self.wired()
        if wired is None:
            return iter(())
        return self._complete(chosen, wired, scope, key)

    def footprint(self, chosen: Chosen) -> Footprint:
        """The footprint of a choice that has a pool for every kind."""
        return self.problem.footprint(self.split, tuple(map(chosen.__getitem__, self.split.kinds)))

    def _complete(
        self, chosen: Chosen, wired: dict[str, PoolSet], scope: PoolSet, key: Any
    ) -> Iterator[Chosen]:
        for kind in self.split.kinds:
            if kind not in chosen:
                pools = members(self.candidates(kind, chosen, wired[kind] & scope))
                for pool in pools if key is None else sorted(pools, key=key):
                    yield from self._complete({**chosen, kind: pool}, wired, scope, key)
                return
        if not self.obstacle(chosen):
            yield chosen

    def _flows_to(self, kind: str, chosen: Chosen) -> list[tuple[int, int]]:
        """The flows between this kind and what is chosen for the others, as (what is chosen, rate)."""
        ends = [
            (other if one == kind else one, rate) for one, other, rate in self.flows if kind in (one, other)
        ]
        return [(chosen[end], rate) for end, rate in ends if end in chosen]

    def _remove_cut_off(self, wired: dict[str, PoolSet]) -> None:
        """Remove pools behind full switches, or a blocked job's flows would be tried on every pair."""
        ledger = self.ledger
        if not ledger.behind_narrow_links(sum(rate for _, _, rate in self.flows)):
            return
        for one, other, rate in reversed(self.flows):
            wired[one] &= ledger.reachable(wired[other], rate)
            wired[other] &= ledger.reachable(wired[one], rate)
        for kind in ("memory", "cpu"):  # several flows can meet only at these
            flows = self._flows_to(kind, wired)
            if len(flows) > 1:
                wired[kind] &= ~ledger.cut_off(flows)

    def _find_room(self) -> None:
        """Each kind in turn narrows the reach, which at the end narrows the earlier kinds too."""
        ledger = self.ledger
        sets = self.sets
        self._version = ledger.version
        self._lacking = None
        roomy = {}
        in_reach = EVERY_POOL if self.split.has_cpu else ~sets.confined
        must_meet = not sets.any_go_together and len(self._needs) > 1
        for kind, eligible, amount in self._needs:
            pools = eligible & ledger.with_capacity(amount) & in_reach
            if kind == "cpu":
                pools &= ledger.with_local_memory(self.split.local_memory)
            if not pools:
                self._lacking = kind
                return
            roomy[kind] = pools
            if must_meet and sets.confined and self.split.has_cpu:
                hosts = pools if kind == "cpu" else roomy["cpu"] & in_reach & sets.hosts_served(pools)
                in_reach = sets.serving(hosts)
            elif must_meet:
                in_reach &= sets.trees(pools)
        self._roomy = {kind: pools & in_reach for kind, pools in roomy.items()} if must_meet else roomy

    def _find_near(self, kind: str, other: int) -> PoolSet:
        """The pools of a kind that keep the latency limit with the other end of the path, or with NONE."""
        bounds = pace_bounds(self.problem)

        def near(group: LatencyGroup, pools: PoolSet, end: PathEnd) -> PoolSet:
            pools &= group.pools
            if not pools or latency(group.least, end) * (1 - ROUNDING) > self.limit:
                return 0
            if latency(group.most, end) * (1 + ROUNDING) <= self.limit:
                return pools
            if group.halves:
                return sum(near(half, pools, end) for half in group.halves)
            cpu, memory = (first_of(pools), other) if kind == "cpu" else (other, first_of(pools))
            return pools if self.problem.pace(self.split, cpu, memory).within_limit else 0

        def latency(own: PathEnd, end: PathEnd) -> float:
            return latency_between(self.weights, *((own, end) if kind == "cpu" else (end, own)))

        if other == NONE:
            return near(bounds.group(kind, NONE), EVERY_POOL, NO_MEMORY_POOL)
        return sum(
            near(bounds.group(kind, depth), self.sets.turning_at(other, depth), bounds.end(other, depth))
            for depth in range(len(self.problem.topology.lineage[other]) - 1)
        )


def _nodes_with(free: np.ndarray) -> Any:
    """A function from an amount to the nodes that have it free. Its cache must be cleared at each change."""
    return lru_cache(maxsize=2048)(lambda amount: set_where(free >= amount) if amount else EVERY_POOL)
