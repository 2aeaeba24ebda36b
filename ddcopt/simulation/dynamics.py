"""Running jobs whose speed and holdings change: the ground for live congestion, tiering and resizing.

A job gets through 1/D of its life in each tick, where D is Eq. 5 at that tick's effective latency.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import ceil
from typing import Protocol

from ddcopt.heuristics.state import RunState
from ddcopt.problem.tables import Booking, Footprint
from ddcopt.simulation.running import RunningJobs
from ddcopt.simulation.trace import Holding, Trace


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
    migration: tuple[int, int, int] | None = None
    migration_end: int = 0


class Mechanism(Protocol):
    """Something that changes running jobs, such as tiering. `counts` says what it has done."""

    counts: dict[str, float]

    def started(self, job: ActiveJob) -> None: ...

    def settle(self) -> None:
        """Act on the state that a tick's ends and starts have left."""


class ChangingJobs(RunningJobs):
    """The running jobs, when `mechanisms` and live congestion may change their holdings and their ends."""

    def __init__(self, ledger: RunState) -> None:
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

    def change(
        self, job: ActiveJob, footprint: Footprint, migration: tuple[int, int, int] | None = None
    ) -> None:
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
        topology = self.problem.topology
        background = float(topology.accesses[topology.access(*footprint.pools[:2])].congestion)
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
