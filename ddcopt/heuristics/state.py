"""The state of one run of a policy. The event loop writes it; policies read it through `FreeCapacity`."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cache, cached_property, lru_cache
from itertools import compress
from math import ceil, inf
from types import MappingProxyType

import numpy as np

from ddcopt.errors import MethodRefused, did_you_mean
from ddcopt.heuristics.interface import Placement, Resource
from ddcopt.problem.gangs import GangAttempt
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.lookalikes import lookalikes
from ddcopt.problem.placements import placements_of
from ddcopt.problem.pool_sets import PoolSet, pace_bounds, pool_sets, set_of
from ddcopt.problem.tables import Footprint, Problem, Split, shared_by_methods
from ddcopt.problem.topology import NONE, UNLIMITED

_DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")
_MOST_CACHED_NAMES = 2_000_000  # over all the sets of pools whose names are kept


class RunStopped(BaseException):
    """The run was told to stop. This is no `Exception`, so that it passes through a policy's own handlers."""


class RunState(Ledger):
    """A ledger with a clock, the jobs, and the `total` that is free in the pools of each kind.

    `seen` is the problem as policies see it: it differs from the true one in the jobs' durations at most.
    """

    def __init__(self, problem: Problem, live_congestion: bool = False) -> None:
        super().__init__(problem)
        self.names = shared_by_methods(_PoolNames)(problem)
        self.live_congestion = live_congestion
        self.now = 0
        self.seen = problem
        self.knowledge_ends: float = inf  # in a rehearsal, the tick after which no release is known
        self.running: dict[int, tuple[int, Footprint]] = {}  # by job, its start and what it holds now
        self.waiting: Collection[int] = ()  # the ready jobs, in the order of the queue
        # From the queue filter: a version and, for each share, the set of shapes that may be usable at it.
        self.hopeful: tuple[int, list[int]] = (-1, [])
        self.gang: GangAttempt | None = None  # while its workers are offered
        self.undos: list[Callable[[], object]] = []  # what policies want done if that gang is blocked
        self.least_expected_duration = cache(self._least_expected_duration)
        self.described = lru_cache(maxsize=2**14)(self._described)
        self.rehearse: Callable[..., float] | None = None  # the event loop sets it
        self._first_alike: dict[Hashable, int] = {}
        self._chains: dict[int, float] = {}
        self._chains_at = -1  # how many jobs with predecessors had been released when the chains were found
        self.should_stop: Callable[[], bool] = lambda: False
        by_kind = self.topology.pools_of_kind.items()
        self.total = {kind: sum(self.free[pool] for pool in pools) for kind, pools in by_kind}

    @cached_property
    def resources(self) -> dict[int, Resource]:
        """By their index in the ledger, the resources whose capacity is neither 0 nor unlimited."""
        limited = self.inverse_capacity.nonzero()[0].tolist()
        return {index: Resource(self, index, number) for number, index in enumerate(limited)}

    @cached_property
    def resources_by_pool(self) -> np.ndarray:
        """For each pool, the indices of its capacity, its local memory and its own uplink.

        Where a switch has nothing but the pool below it, the tighter of their two uplinks counts.
        """
        topology = self.topology
        rows = []
        for pool in range(topology.pool_count):
            own = [node for node in topology.lineage[pool] if self.sets.below(node) == 1 << pool]
            uplink = min(map(topology.uplink, own), key=self.problem.capacity.__getitem__)
            rows.append((pool, topology.local_memory(pool), uplink))
        return np.array(rows, int).reshape(-1, 3)

    @cached_property
    def inverse_capacity(self) -> np.ndarray:
        """One over each resource's capacity; 0 where that is 0 or unlimited."""
        return np.array([1 / amount if 0 < amount < UNLIMITED else 0 for amount in self.problem.capacity])

    @cached_property
    def _dependent_releases(self) -> list[int]:
        return sorted(job.release for job in self.problem.jobs if job.after)

    def take(self, uses: Mapping[int, int], sign: int = 1) -> None:
        super().take(uses, sign)
        pools = self.topology.pools
        for resource, amount in uses.items():
            if resource < len(pools):
                self.total[pools[resource].kind] -= sign * amount

    def stop_if_told(self) -> None:
        """Whatever may take long calls this often. It raises `RunStopped` once `should_stop` says so."""
        if self.should_stop():
            raise RunStopped

    def fastest_allowed(self, job: int) -> Footprint | None:
        """The job's fastest placement in the empty data centre, by the durations that are seen."""
        self.stop_if_told()
        return placements_of(self.seen).fastest(job)

    def fastest_alike(self, job: int) -> Footprint | None:
        """`fastest_allowed` of a job that is fastest at the same pace. Few such jobs stand for many."""
        seen = self.seen
        described = seen.jobs[job]
        work_matters = described.sensitivity or described.workers > 1 or len(pace_bounds(seen).speeds) > 1
        alike = lookalikes(seen)[seen.shape_of[job].number]
        key = alike, described.work if work_matters else None, described.sensitivity
        return self.fastest_allowed(self._first_alike.setdefault(key, job))

    def expected_duration(self, job: int, footprint: Footprint) -> int:
        """The job's `estimate` if it has one; else its duration on the placement, from the work seen."""
        estimate = self.seen.jobs[job].estimate
        return self.seen.duration(job, footprint.pace) if estimate is None else ceil(estimate)

    def expected_end(self, job: int, start: int, footprint: Footprint) -> int:
        """A running job that has outlasted its expected duration is expected to end at the next tick."""
        return max(self.now + 1, start + self.expected_duration(job, footprint))

    def work_after(self, job: int) -> float:
        """The most work along a chain of the job's successors, of those that are released."""
        problem = self.problem
        known_at = min(self.now, self.knowledge_ends)
        released = bisect_right(self._dependent_releases, known_at)
        if released != self._chains_at:
            self._chains = {}
            self._chains_at = released
        chains = self._chains
        stack = [job]
        while job not in chains:
            successors = [
                later for later in problem.successors[stack[-1]] if problem.release[later] <= known_at
            ]
            unknown = [later for later in successors if later not in chains]
            if unknown:
                stack += unknown
            else:
                lengths = (float(self.seen.jobs[later].work) + chains[later] for later in successors)
                chains[stack.pop()] = max(lengths, default=0)
        return chains[job]

    def needs(self, uses: Mapping[int, int]) -> tuple[tuple[Resource, float], ...]:
        """The uses of the limited resources, in the terms of policies."""
        resources = self.resources
        return tuple((resources[index], use / 1000) for index, use in uses.items() if index in resources)

    def fastest_to_start(self, job: int) -> Footprint:
        """`fastest_allowed` by the true durations, for a job that waits and so must start some time."""
        fastest = placements_of(self.problem).fastest(job)
        if fastest is None:
            raise MethodRefused(
                f"job {self.problem.jobs[job].name}: the search for a placement of this gang found none, "
                "so a queue could not be emptied. One may still exist: try the method cpsat"
            )
        return fastest

    def _described(
        self, split: Split, pools: tuple[int, ...]
    ) -> tuple[Placement, tuple[tuple[Resource, float], ...]]:
        """A placement in the terms of policies, with what it needs of each limited resource."""
        names = self.problem.pool_names(split, pools)
        return Placement(MappingProxyType(names), split.share), self.needs(self.problem.uses(split, pools))

    def _least_expected_duration(self, job: int) -> int:
        fastest = self.fastest_alike(job)
        return 0 if fastest is None else self.expected_duration(job, fastest)


class _PoolNames:
    """Translates between the names that policies use and the numbers and sets of `ddcopt.problem`."""

    def __init__(self, problem: Problem) -> None:
        topology = problem.topology
        self._root_pools = pool_sets(problem).root_pools
        self.name = [pool.name for pool in topology.pools]
        self.number = _PoolNumbers((name, pool) for pool, name in enumerate(self.name))
        self.racks: dict[str, list[int]] = {}
        for pool, rack in enumerate(topology.rack):
            if rack != NONE:
                self.racks.setdefault(topology.nodes[rack].name, []).append(pool)
        self.of_set = lru_cache(maxsize=_MOST_CACHED_NAMES // (1 + len(self.name)))(self._of_set)
        self.in_rack = cache(self._in_rack)

    def _of_set(self, pools: PoolSet) -> tuple[str, ...]:
        lowest_bit_first = bin(pools)[:1:-1].encode()
        return tuple(compress(self.name, lowest_bit_first.translate(_DIGITS_TO_FLAGS)))

    def _in_rack(self, rack: str) -> PoolSet:
        if rack not in self.racks:
            raise LookupError(f"there is no rack named {rack!r}" + did_you_mean(str(rack), self.racks))
        return set_of(self.racks[rack]) | self._root_pools


class _PoolNumbers(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise LookupError(f"there is no pool named {name!r}" + did_you_mean(str(name), self))
