"""The read-only view of free capacity that every policy gets."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING

from ddcopt.heuristics.answers import Answer
from ddcopt.heuristics.ledger import Ledger
from ddcopt.heuristics.request import Request
from ddcopt.problem.datacenter import Pool
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Shape
from ddcopt.problem.topology import NONE

if TYPE_CHECKING:
    import pandas as pd


class FreeCapacity:
    """What is free at this moment. Pools and racks go by their names; amounts are in the instance's units."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._problem, self._topology = ledger, ledger.problem, ledger.problem.topology
        self._number = ledger.sets.number
        self._racks = tuple(ledger.sets.racks)
        local_memories = map(self._topology.local_memory, self._topology.pools_of_kind.get("cpu", ()))
        self._most_local_memory = max(map(self._problem.capacity.__getitem__, local_memories), default=0)
        self._requests: dict[Shape, tuple[Request, ...]] = {}
        self._distances = lru_cache(maxsize=2**22 // (self._topology.pool_count + 1))(self._count_links)

    @property
    def instance(self) -> Instance:
        return self._problem.instance

    @property
    def now(self) -> int:
        return self._ledger.now

    @property
    def racks(self) -> tuple[str, ...]:
        """In the order of their first pools."""
        return self._racks

    def requests(self, job: Job) -> tuple[Request, ...]:
        """The job at each remote share from the smallest up, less those that no host has the memory for.

        The largest share is always among them.
        """
        shape = self._problem.shape_of[self._problem.job_index[job.name]]
        if (requests := self._requests.get(shape)) is None:
            splits = [split for split in shape.splits if split.local_memory <= self._most_local_memory]
            requests = tuple(Request(self._ledger, split) for split in splits or shape.splits[-1:])
            self._requests[shape] = requests
        return requests

    def by_rising_share(self, job: Job, choose: Callable[[Request, "FreeCapacity"], Answer]) -> Answer:
        """The first placement that `choose` finds, from the smallest share up; else its last answer."""
        for request in self.requests(job):
            if answer := choose(request, self):
                break
        return answer

    def amount(self, pool: str) -> float:
        """What is free in a pool: cores for a cpu pool."""
        return self._ledger.free[self._number[pool]] / 1000

    def local_memory(self, pool: str) -> float:
        """The free GB attached to a cpu pool."""
        return self._ledger.free[self._topology.local_memory(self._number[pool])] / 1000

    def bandwidth(self, one: str, other: str) -> float:
        """The free Gb/s at the tightest link between two pools of one tree; inf if none is limited."""
        return self._ledger.tightest(self._topology.links(self._number[one], self._number[other]))

    def distances(self, pool: str) -> Mapping[str, int]:
        """The links from this pool to each other of its tree. A root pool for every tree is 0 away."""
        return self._distances(self._number[pool])

    def pool(self, name: str) -> Pool:
        """The pool as the instance describes it: kind, capacity, labels, speed."""
        return self._topology.pools[self._number[name]]

    def position(self, pool: str) -> int:
        """The pool's place in the instance's order of pools, from 0."""
        return self._number[pool]

    def rack_of(self, pool: str) -> str | None:
        """None for a root pool that serves every tree."""
        rack = self._topology.rack[self._number[pool]]
        return None if rack == NONE else self._topology.nodes[rack].name

    def latency_when_fastest(self, job: Job) -> Fraction | None:
        """The effective latency of the job's fastest allowed placement; None if it has no placement."""
        fastest = placements_of(self._problem).fastest(self._problem.job_index[job.name])
        return None if fastest is None else fastest.pace.latency

    def to_frame(self) -> "pd.DataFrame":
        """A copy of what is free now, with one row a pool."""
        import pandas as pd

        rows = [
            (
                *(pool.name, pool.kind, self.rack_of(pool.name), float(pool.capacity)),
                *(self.amount(pool.name), self.local_memory(pool.name)),
                self._ledger.tightest((self._topology.uplink(number),)),
            )
            for number, pool in enumerate(self._topology.pools)
        ]
        columns = ["pool", "kind", "rack", "capacity", "free", "free_local_memory", "free_uplink"]
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        totals = ", ".join(f"{total / 1000:g} {kind}" for kind, total in self._ledger.total.items())
        return f"<Free at tick {self.now}: {totals or 'no pools'}>"

    def _count_links(self, pool: int) -> Mapping[str, int]:
        topology, sets = self._topology, self._ledger.sets
        if topology.tree[pool] == NONE:
            return MappingProxyType(dict.fromkeys(sets.name, 0))
        distances = dict.fromkeys(sets.names(sets.everywhere), 0)
        lineage, nearer = topology.lineage[pool], 0
        for up, turn in enumerate(lineage):
            for name in sets.names(sets.below(turn) & ~nearer):
                distances[name] = up + len(topology.lineage[sets.number[name]]) - len(lineage) + up
            nearer = sets.below(turn)
        return MappingProxyType(distances)
