"""The read-only view of free capacity that every policy gets."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from math import inf
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ddcopt.heuristics.answers import offer_workers, placement_of
from ddcopt.heuristics.interface import (
    Answer,
    Blocked,
    GangPlacement,
    Option,
    Resource,
    declares,
    filter_queue,
)
from ddcopt.heuristics.request import Request
from ddcopt.heuristics.room import room_for_workers
from ddcopt.heuristics.state import RunState
from ddcopt.problem.datacenter import Pool
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.tables import Shape
from ddcopt.problem.topology import NONE

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class RunningJob:
    """A job that is running, or one worker of it, with the names of its pools by kind.

    `expected_end` follows from the job's `estimate` if it has one, and else from the work that policies see.
    """

    job: Job
    pools: Mapping[str, str]
    remote_share: Decimal
    start: int
    expected_end: int


class FreeCapacity:
    """What is free at this moment. Pools and racks go by their names; amounts are in the instance's units."""

    def __init__(self, ledger: RunState) -> None:
        self._ledger = ledger
        self._problem = ledger.problem
        self._topology = ledger.problem.topology
        self._number = ledger.names.number
        local_memories = map(self._topology.local_memory, self._topology.pools_of_kind.get("cpu", ()))
        self._most_local_memory = max(map(self._problem.capacity.__getitem__, local_memories), default=0)
        self._request = lru_cache(ledger.fit.cache_info().maxsize)(partial(Request, ledger))
        self._requests = lru_cache(ledger.fit.cache_info().maxsize)(self._requests_of)
        self._distances = lru_cache(maxsize=2**22 // (self._topology.pool_count + 1))(self._count_links)
        self._fullest = lru_cache(maxsize=256)(lambda pools, version: min(pools, key=self.amount))

    @property
    def instance(self) -> Instance:
        """The whole instance, with the jobs that are not yet released."""
        return self._ledger.seen.instance

    @property
    def now(self) -> int:
        """The tick at which the policy is asked."""
        return self._ledger.now

    @cached_property
    def racks(self) -> tuple[str, ...]:
        """The names of the racks, in the order of their first pools."""
        return tuple(self._ledger.names.racks)

    @property
    def waiting(self) -> tuple[Job, ...]:
        """The ready jobs in the order of the queue, with the job that the policy is asked about."""
        return tuple(map(self._ledger.seen.jobs.__getitem__, self._ledger.waiting))

    @property
    def queue_length(self) -> int:
        """The number of `waiting` jobs, at no cost."""
        return len(self._ledger.waiting)

    @property
    def running(self) -> tuple[RunningJob, ...]:
        """The running jobs, in the order in which they started. A gang has an entry for each worker."""
        ledger = self._ledger
        found = []
        for job, (start, footprint) in ledger.running.items():
            end = ledger.expected_end(job, start, footprint)
            for worker in footprint.placements:
                pools = ledger.problem.pool_names(worker.split, worker.pools)
                found.append(RunningJob(ledger.seen.jobs[job], pools, worker.split.share, start, end))
        return tuple(found)

    @cached_property
    def resources(self) -> tuple[Resource, ...]:
        """Every pool, local memory and limited uplink, unless its capacity is 0."""
        return tuple(self._ledger.resources.values())

    @cached_property
    def idle(self) -> "FreeCapacity":
        """The same data centre with nothing running, to see what a job could get at best."""
        empty = RunState(self._problem)
        empty.seen = self._ledger.seen
        empty.should_stop = self._ledger.should_stop
        return FreeCapacity(empty)

    def requests(self, job: Job) -> tuple[Request, ...]:
        """The job at each remote share from the smallest up, less those that no host has the memory for.

        The largest share is always among them.
        """
        return self._requests(self._problem.shape_of[self._problem.job_index[job.name]])

    def hopeful_requests(self, job: Job) -> Iterable[Request]:
        """The `requests`, less those that the queue filter has found to have no usable placement now."""
        shape = self._problem.shape_of[self._problem.job_index[job.name]]
        version, by_share = self._ledger.hopeful
        if version != self._ledger.version:
            return self._requests(shape)
        bit = 1 << shape.number
        shares = zip(shape.shares, by_share, strict=False)
        return (self._request(shape.split(share)) for share, shapes in shares if shapes & bit)

    def options(self, job: Job, per_share: int = 4) -> list[Option]:
        """A few promising placements at each remote share. The list is empty only if none is usable."""
        requests = self.hopeful_requests(job)
        return [option for request in requests for option in request.options(job, per_share)]

    def room_for_workers(self, job: Job) -> list[dict[str, int]]:
        """The groups of hosts that the gang's traffic can join, with the most workers that each can take.

        Groups with too little room are left out. Memory, shared pools and flows may allow fewer workers.
        """
        name = self._ledger.names.name
        islands = room_for_workers(self._ledger, self._problem.shape_of[self._problem.job_index[job.name]])
        return [{name[host]: most for host, most in island.items()} for island in islands]

    def try_gang(self, job: Job, place: Callable[[Job, "FreeCapacity"], Any]) -> Option | Blocked:
        """Offer the gang's workers that have no placement yet to `place`, as a run would. Nothing changes.

        The option's placement is a `GangPlacement`. Its duration and its needs are those of the whole gang,
        with the slowdown across racks and the traffic.
        """
        ledger = self._ledger
        number = self._problem.job_index[job.name]
        shape = self._problem.shape_of[number]
        if job.workers == 1:
            raise LookupError(f"job {job.name} is no gang, since it has one worker")

        def ask() -> Any:
            answer = place(job, self)
            return Blocked("policy") if answer is None else answer

        gang = offer_workers(ledger, shape, ask)
        if isinstance(gang, Blocked):
            return gang
        earlier = len(ledger.gang.workers) if ledger.gang and ledger.gang.shape is shape else 0
        placement = GangPlacement([placement_of(self._problem, worker) for worker in gang.workers[earlier:]])
        return Option(placement, ledger.seen.duration(number, gang.pace), ledger.needs(gang.uses))

    def restore_if_blocked(self, owner: object, attribute: str) -> None:
        """Set an attribute back to its present value if the gang that is being offered does not start."""
        if self._ledger.gang:
            self._ledger.undos.append(partial(setattr, owner, attribute, getattr(owner, attribute)))

    @property
    def workers_placed(self) -> int:
        """How many workers of the job that is being offered have a placement already; 0 for a plain job."""
        return len(self._ledger.gang.workers) if self._ledger.gang else 0

    def work_after(self, job: Job) -> float:
        """The most work along any chain of released jobs that wait for this one, through `after`."""
        return self._ledger.work_after(self._problem.job_index[job.name])

    def rehearse(
        self,
        place: Callable[[Job, "FreeCapacity"], Any],
        rank: Callable[[Job, "FreeCapacity"], Any] | None = None,
        give_up_at: float = inf,
    ) -> float:
        """The tick at which all released jobs would have ended if `place` took over now. Nothing changes.

        Jobs last as long as the work that policies see says, and no further job arrives. Under admit-or-drop
        the answer is inf if a job would be dropped.

        Args:
            place: a function of (job, free). It is run with the queue filter, as by `filter_queue`.
            rank: a sort key of (job, free) for the queue. It is ignored if the run was given an order.
            give_up_at: the answer is inf as soon as some job would end at this tick or later.
        """
        if self._ledger.rehearse is None:
            raise LookupError("only the view that a policy is given in a run can rehearse")
        return self._ledger.rehearse(place, rank, give_up_at)

    def by_rising_share(self, job: Job, choose: Callable[[Request, "FreeCapacity"], Answer]) -> Answer:
        """The first placement that `choose` finds, from the smallest share up; else its last answer.

        A `choose` that has `filter_queue` too need not be given a request that has no usable placement.
        """
        may_skip = declares(getattr(choose, "__func__", choose), filter_queue)
        request = None
        for request in self.hopeful_requests(job) if may_skip else self.requests(job):
            if answer := choose(request, self):
                return answer
        largest = self.requests(job)[-1]
        return answer if request and request.share == largest.share else choose(largest, self)

    def amount(self, pool: str) -> float:
        """What is free in a pool: cores for a cpu pool."""
        return self._ledger.free[self._number[pool]] / 1000

    def fullest(self, pools: Iterable[str]) -> str:
        """The first of these pools that has the least free. It is remembered until a job starts or ends."""
        return self._fullest(tuple(pools), self._ledger.version)

    def local_memory(self, pool: str) -> float:
        """The free GB attached to a cpu pool."""
        return self._ledger.free[self._topology.local_memory(self._number[pool])] / 1000

    def bandwidth(self, one: str, other: str) -> float:
        """The free Gb/s at the tightest link between two pools of one tree; inf if none is limited."""
        return self._least_free(self._topology.links(self._number[one], self._number[other]))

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
        """The name of the pool's rack; None for a root pool that serves every tree."""
        rack = self._topology.rack[self._number[pool]]
        return None if rack == NONE else self._topology.nodes[rack].name

    def latency_when_fastest(self, job: Job) -> Fraction | None:
        """The effective latency of the job's fastest allowed placement; None if it has no placement."""
        fastest = self._ledger.fastest_alike(self._problem.job_index[job.name])
        return None if fastest is None else fastest.pace.latency

    def to_frame(self) -> "pd.DataFrame":
        """A copy of what is free now, with one row a pool."""
        import pandas as pd

        rows = [
            (
                pool.name,
                pool.kind,
                self.rack_of(pool.name),
                float(pool.capacity),
                self.amount(pool.name),
                self.local_memory(pool.name),
                self._least_free((self._topology.uplink(number),)),
            )
            for number, pool in enumerate(self._topology.pools)
        ]
        columns = ["pool", "kind", "rack", "capacity", "free", "free_local_memory", "free_uplink"]
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        totals = ", ".join(f"{total / 1000:g} {kind}" for kind, total in self._ledger.total.items())
        return f"<Free at tick {self.now}: {totals or 'no pools'}>"

    def _requests_of(self, shape: Shape) -> tuple[Request, ...]:
        self._ledger.stop_if_told()
        splits = [split for split in shape.splits if split.local_memory <= self._most_local_memory]
        return tuple(map(self._request, splits or shape.splits[-1:]))

    def _least_free(self, links: tuple[int, ...]) -> float:
        limited = filter(self._topology.bandwidth.__contains__, links)
        return min(map(self._ledger.free.__getitem__, limited), default=inf) / 1000

    def _count_links(self, pool: int) -> Mapping[str, int]:
        lineage = self._topology.lineage
        sets = self._ledger.sets
        names = self._ledger.names
        if self._topology.tree[pool] == NONE:
            return MappingProxyType(dict.fromkeys(names.name, 0))
        distances = dict.fromkeys(names.of_set(sets.root_pools | 1 << pool), 0)
        for depth in reversed(range(len(lineage[pool]) - 1)):
            for name in names.of_set(sets.turning_at(pool, depth)):
                distances[name] = len(lineage[pool]) + len(lineage[names.number[name]]) - 2 * (depth + 1)
        return MappingProxyType(distances)
