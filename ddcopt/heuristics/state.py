"""The state of one run of a policy. The event loop writes it; policies read it through `FreeCapacity`."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from itertools import compress
from math import ceil

from ddcopt.errors import did_you_mean
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.placements import placements_of
from ddcopt.problem.pool_sets import PoolSet, pool_sets, set_of
from ddcopt.problem.tables import Footprint, Problem, shared_by_methods
from ddcopt.problem.topology import NONE

_DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")


class RunStopped(BaseException):
    """The run was told to stop. This is no `Exception`, so that it passes through a policy's own handlers."""


class _PoolNumbers(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise LookupError(f"there is no pool named {name!r}" + did_you_mean(str(name), self))


class PoolNames:
    """Translates between the names that policies use and the numbers and sets of `ddcopt.problem`."""

    def __init__(self, problem: Problem) -> None:
        topology, self._sets = problem.topology, pool_sets(problem)
        self.name = [pool.name for pool in topology.pools]
        self.number = _PoolNumbers((name, pool) for pool, name in enumerate(self.name))
        self.racks: dict[str, list[int]] = {}
        for pool, rack in enumerate(topology.rack):
            if rack != NONE:
                self.racks.setdefault(topology.nodes[rack].name, []).append(pool)
        self.of_set = lru_cache(maxsize=4096)(self._of_set)
        self.in_rack = cache(self._in_rack)

    def _of_set(self, pools: PoolSet) -> tuple[str, ...]:
        lowest_bit_first = bin(pools)[:1:-1].encode()
        return tuple(compress(self.name, lowest_bit_first.translate(_DIGITS_TO_FLAGS)))

    def _in_rack(self, rack: str) -> PoolSet:
        if rack not in self.racks:
            raise LookupError(f"there is no rack named {rack!r}" + did_you_mean(str(rack), self.racks))
        return set_of(self.racks[rack]) | self._sets.root_pools


_pool_names = shared_by_methods(PoolNames)


class RunState(Ledger):
    """A ledger with a clock, the jobs, and the `total` that is free in the pools of each kind.

    `seen` is the problem as policies see it: it differs from the true one in the jobs' durations at most.
    """

    def __init__(self, problem: Problem, live_congestion: bool = False) -> None:
        super().__init__(problem)
        self.names = _pool_names(problem)
        self.live_congestion = live_congestion
        self.now = 0
        self.seen = problem
        self.running: dict[int, tuple[int, Footprint]] = {}  # by job, its start and what it holds now
        self.waiting: Iterable[int] = ()  # the ready jobs, in the order of the queue
        self.least_expected_duration = cache(self._least_expected_duration)
        self.should_stop: Callable[[], bool] = lambda: False
        by_kind = self.topology.pools_of_kind.items()
        self.total = {kind: sum(self.free[pool] for pool in pools) for kind, pools in by_kind}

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

    def expected_duration(self, job: int, footprint: Footprint) -> int:
        """The job's `estimate` if it has one; else its duration on the placement, from the work seen."""
        estimate = self.seen.jobs[job].estimate
        return self.seen.duration(job, footprint.pace) if estimate is None else ceil(estimate)

    def expected_end(self, job: int, start: int, footprint: Footprint) -> int:
        """A running job that has outlasted its expected duration is expected to end at the next tick."""
        return max(self.now + 1, start + self.expected_duration(job, footprint))

    def _least_expected_duration(self, job: int) -> int:
        fastest = self.fastest_allowed(job)
        return 0 if fastest is None else self.expected_duration(job, fastest)
