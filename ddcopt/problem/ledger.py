"""What is free in the data centre at one moment, and which pools can still reach each other."""

from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ddcopt.problem.fit import Fit
from ddcopt.problem.pool_sets import EVERY_POOL, PoolSet, pool_sets, set_of, set_where
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE


def _nodes_with(free: np.ndarray) -> Any:
    """A function from an amount to the nodes that have it free. Its cache must be cleared at each change."""
    return lru_cache(maxsize=2048)(lambda amount: set_where(free >= amount) if amount else EVERY_POOL)


class Ledger:
    """The free amount of every resource of the topology, in thousandths. All is free at first.

    `fit(split)` says where a job can go now, and `ddcopt.problem.fastest` where it runs fastest.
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
        self.fit = lru_cache(maxsize=2**24 // (pools + 200))(lambda split: Fit(self, split))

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
