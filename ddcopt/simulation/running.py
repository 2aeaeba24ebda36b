"""The running jobs, with fixed or with changing speeds, and the trace that they leave."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from math import ceil
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.heuristics.state import RunState
from ddcopt.problem.tables import Booking, Footprint, Problem

Migration = tuple[int, int, int]  # a flow of pages: cpu pool, memory pool, rate


class Holding(NamedTuple):
    """A time over which a job holds the same resources. Without dynamics a job has one."""

    job: int
    start: int
    end: int
    footprint: Footprint
    migration: Migration | None = None


@dataclass
class Trace:
    """The record of a run, in job numbers: who ran when, what each held, and why the others were dropped."""

    problem: Problem
    bookings: dict[int, Booking]  # by admitted job: where it started, and when it really ended
    holdings: list[Holding]
    latencies: dict[int, float]  # by admitted job, the time mean of its effective latency
    dropped: dict[int, str] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)  # of what the dynamics did


def fixed_trace(problem: Problem, bookings: dict[int, Booking]) -> Trace:
    """The trace of a run without dynamics, in which every job keeps its booking."""
    holdings = [Holding(job, *booking) for job, booking in bookings.items()]
    latencies = {job: float(booking.footprint.pace.latency) for job, booking in bookings.items()}
    return Trace(problem, bookings, holdings, latencies)


class RunningJobs:
    """Starts and ends jobs on the ledger, and keeps the booking of every job that has started."""

    def __init__(self, ledger: RunState) -> None:
        self.ledger = ledger
        self.problem = ledger.problem
        self.bookings: dict[int, Booking] = {}  # by job, for all that have started
        self._ends: list[tuple[int, int]] = []

    def start(self, job: int, footprint: Footprint) -> bool:
        """Start the job now, and say whether it takes any time."""
        booking = self.bookings[job] = self.problem.book(job, self.ledger.now, footprint)
        if booking.end == booking.start:
            return False
        self.hold(job, booking.start, booking.end, footprint)
        return True

    def hold(self, job: int, start: int, end: int, footprint: Footprint) -> None:
        """Reserve the footprint for a job until its end."""
        self.ledger.take(footprint.uses)
        self.ledger.running[job] = start, footprint
        heappush(self._ends, (end, job))

    def next_event(self) -> int | None:
        """When something next happens to a running job; None if nothing runs."""
        return self._ends[0][0] if self._ends else None

    def advance(self) -> list[int]:
        """Catch up with the ledger's clock, and list the jobs that have ended."""
        ended = []
        while self._ends and self._ends[0][0] <= self.ledger.now:
            _, job = heappop(self._ends)
            ended.append(job)
            _, footprint = self.ledger.running.pop(job)
            self.ledger.give_back(footprint.uses)
        return ended

    def trace(self) -> Trace:
        """The record of a finished run."""
        return fixed_trace(self.problem, self.bookings)


@dataclass(eq=False, slots=True)
class ActiveJob:
    """A job that is running, with what it holds and how far it has got."""

    number: int
    footprint: Footprint  # its `uses` are what the job holds, those of a migration included
    held_since: int
    end: int  # at its present speed
    timed_at: int  # when `latency` last changed
    latency: float
    life_left: float = 1.0  # at `timed_at`
    latency_ticks: float = 0.0  # up to `timed_at`
    migration: Migration | None = None
    migration_end: int = 0


class Mechanism:
    """Something that changes running jobs, such as tiering. `counts` says what it has done."""

    counts: dict[str, float]

    def started(self, job: ActiveJob) -> None:
        """Take note of a job that has just started."""

    def settle(self) -> None:
        """Act on the state that a tick's ends and starts have left."""


class ChangingJobs(RunningJobs):
    """The running jobs, when `mechanisms` and live congestion may change their holdings and their ends.

    A job gets through 1/D of its life in each tick, where D is Eq. 5 at that tick's effective latency.
    """

    def __init__(self, ledger: RunState) -> None:
        if gang := next((job for job in ledger.problem.jobs if job.workers > 1), None):
            raise InputError(
                f"job {gang.name} has {gang.workers} workers, but live congestion, tiering and resizing "
                "are defined only for jobs on one host: simulate without them"
            )
        super().__init__(ledger)
        self.active: dict[int, ActiveJob] = {}
        self.mechanisms: list[Mechanism] = []
        self.touched_hosts: set[int] = set()  # whose local memory has changed hands since the last tick
        self._holdings: list[Holding] = []
        self._latencies: dict[int, float] = {}
        self._over_limit: set[int] = set()
        self._timers: list[tuple[int, int, ActiveJob, Callable[[ActiveJob], None]]] = []
        self._timer_numbers = count()
        self._crossing: dict[int, set[int]] = defaultdict(set)  # by link, the jobs that read memory over it
        self._stale: set[int] = set()
        self._changed_links: set[int] = set()
        self._settled_at = 0

    def start(self, job: int, footprint: Footprint) -> bool:
        now = self.ledger.now
        latency = float(footprint.pace.latency)
        booking = self.bookings[job] = self.problem.book(job, now, footprint)
        if booking.end == now:
            self._holdings.append(Holding(job, *booking))
            self._latencies[job] = latency
            return False
        active = self.active[job] = ActiveJob(job, footprint, now, booking.end, now, latency)
        self._take(active)
        heappush(self._ends, (active.end, job))
        for mechanism in self.mechanisms:
            mechanism.started(active)
        return True

    def change(self, job: ActiveJob, footprint: Footprint, migration: Migration | None = None) -> None:
        """Let the job hold another footprint from now on."""
        self._give_back(job)
        job.footprint = footprint
        job.migration = migration
        job.held_since = self.ledger.now
        self._take(job)

    def fits(self, job: ActiveJob, uses: dict[int, int]) -> bool:
        """Whether the job could hold these instead of what it holds."""
        free = self.ledger.free
        held = job.footprint.uses
        return all(amount <= free[resource] + held.get(resource, 0) for resource, amount in uses.items())

    def call_at(self, tick: int, job: ActiveJob, action: Callable[[ActiveJob], None]) -> None:
        """After that tick's ends and before its starts, if the job is still running."""
        heappush(self._timers, (tick, next(self._timer_numbers), job, action))

    def next_event(self) -> int | None:
        self._settle()
        self._discard_outdated()
        return min((events[0][0] for events in (self._ends, self._timers) if events), default=None)

    def advance(self) -> list[int]:
        now = self.ledger.now
        ended = []
        while self._ends and self._ends[0][0] <= now:
            _, number = heappop(self._ends)
            ended.append(number)
            self._finish(self.active.pop(number))
            self._discard_outdated()
        while self._timers and self._timers[0][0] <= now:
            _, _, job, action = heappop(self._timers)
            action(job)
            self._discard_outdated()
        return ended

    def trace(self) -> Trace:
        counts: dict[str, float] = {"over_latency_limit": len(self._over_limit)}
        for mechanism in self.mechanisms:
            counts |= mechanism.counts
        return Trace(self.problem, self.bookings, self._holdings, self._latencies, counts=counts)

    def _discard_outdated(self) -> None:
        ends = self._ends
        active = self.active
        while ends and (ends[0][1] not in active or active[ends[0][1]].end != ends[0][0]):
            heappop(ends)
        while self._timers and self._timers[0][2].number not in active:
            heappop(self._timers)

    def _settle(self) -> None:
        if self._settled_at == self.ledger.version:
            return
        for mechanism in self.mechanisms:
            mechanism.settle()
        for link in self._changed_links:
            self._stale |= self._crossing[link]
        for number in self._stale & self.active.keys():
            self._retime(self.active[number])
        self._stale = set()
        self._changed_links = set()
        self.touched_hosts = set()
        self._settled_at = self.ledger.version

    def _retime(self, job: ActiveJob) -> None:
        now = self.ledger.now
        latency = self._latency_now(job.footprint)
        if latency == job.latency:
            return
        described = self.problem.jobs[job.number]
        computing = float(described.work) / job.footprint.pace.speed
        stalling = float(described.sensitivity)
        if elapsed := now - job.timed_at:
            job.life_left -= elapsed / (computing + stalling * job.latency)
            job.latency_ticks += elapsed * job.latency
        job.timed_at = now
        job.latency = latency
        if described.max_latency is not None and round(latency, 9) > float(described.max_latency):
            self._over_limit.add(job.number)
        end = now + max(1, ceil(round(job.life_left * (computing + stalling * latency), 9)))
        if stalling and end != job.end:
            job.end = end
            heappush(self._ends, (end, job.number))

    def _latency_now(self, footprint: Footprint) -> float:
        latency = float(footprint.pace.latency)
        path = self._congestible_path(footprint)
        if not path:
            return latency
        background = self.problem.topology.background(*footprint.pools[:2])
        current = max(map(self.ledger.load_factor, path))
        return latency if current == background else latency / (1 + background) * (1 + current)

    def _congestible_path(self, footprint: Footprint) -> tuple[int, ...]:
        if not (self.ledger.live_congestion and footprint.split.has_memory_pool):
            return ()
        return self.problem.topology.links(*footprint.pools[:2])

    def _touch(self, footprint: Footprint) -> None:
        self._changed_links |= footprint.uses.keys() & self.problem.topology.bandwidth.keys()
        if footprint.split.has_cpu:
            self.touched_hosts.add(footprint.pools[0])

    def _take(self, job: ActiveJob) -> None:
        self.ledger.take(job.footprint.uses)
        self.ledger.running[job.number] = self.bookings[job.number].start, job.footprint
        self._stale.add(job.number)
        self._touch(job.footprint)
        for link in self._congestible_path(job.footprint):
            self._crossing[link].add(job.number)

    def _give_back(self, job: ActiveJob) -> None:
        self.ledger.give_back(job.footprint.uses)
        self._touch(job.footprint)
        for link in self._congestible_path(job.footprint):
            self._crossing[link].discard(job.number)
        if self.ledger.now > job.held_since:
            holding = Holding(job.number, job.held_since, self.ledger.now, job.footprint, job.migration)
            self._holdings.append(holding)

    def _finish(self, job: ActiveJob) -> None:
        self._give_back(job)
        del self.ledger.running[job.number]
        start, _, first_footprint = self.bookings[job.number]
        self.bookings[job.number] = Booking(start, job.end, first_footprint)
        latency_ticks = job.latency_ticks + (job.end - job.timed_at) * job.latency
        self._latencies[job.number] = latency_ticks / (job.end - start)
