"""The one event loop: a queue for `solve`, admit-or-drop for blocking, with or without the CXL dynamics."""

from collections.abc import Callable, Iterator
from functools import cached_property
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.heuristics.answers import Blocked
from ddcopt.heuristics.filtering import wants_filter
from ddcopt.heuristics.lookup import Policy
from ddcopt.heuristics.state import RunState, RunStopped
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking, Footprint, Problem
from ddcopt.problem.topology import NONE
from ddcopt.simulation.asking import PolicyCaller
from ddcopt.simulation.running import RunningJobs
from ddcopt.simulation.waiting import FilteredJobQueue, JobQueue


class LoopStep(NamedTuple):
    """One decision about a job. A *rescue* starts a job that the policy refuses on an idle data centre."""

    job: int
    answer: Footprint | Blocked
    is_rescue: bool = False


class EventLoop:
    """One run of a policy.

    With `drop`, a blocked job is dropped. Without, it waits, and the instance must be feasible. With
    `ask_about_all`, the queue is not filtered even for a policy that asks for it.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        drop: bool = False,
        running: RunningJobs | None = None,
        ask_about_all: bool = False,
    ) -> None:
        dependent = [job for job in problem.jobs if job.after]
        if drop and dependent:
            raise InputError(
                f"job {dependent[0].name} has `after`, which admit-or-drop cannot honour, since it offers "
                "each job once, at its release; let blocked jobs wait (--on-block wait)"
            )
        self.problem, self.drop = problem, drop
        self.running = running or RunningJobs(RunState(problem))
        self.ledger = self.running.ledger
        self.caller = PolicyCaller(policy, self.ledger)
        self.dropped: dict[int, str] = {}  # the cause, by job
        self.rescued: list[int] = []
        self._filtered = wants_filter(policy.source) and not drop and not ask_about_all
        self._unmet = [len(earlier) for earlier in problem.predecessors]
        self._arrivals = [(problem.release[job], job) for job, count in enumerate(self._unmet) if not count]
        # Every release causes a pass, that of a job which still waits for others too.
        self._arrivals += {(job.release, NONE) for job in dependent}
        heapify(self._arrivals)

    @cached_property
    def queue(self) -> JobQueue:
        """The ready jobs. Ordering the jobs can take long, so it is left until the run can be stopped."""
        order = self.caller.job_order()
        return FilteredJobQueue(order, self.ledger) if self._filtered else JobQueue(order)

    def run(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Run to the end, or until `should_stop` says so. Returns whether the run came to its end."""
        self.ledger.should_stop = should_stop
        try:
            return not any(should_stop() for _ in self.steps())
        except RunStopped:
            return False

    def schedule(self) -> list[Booking]:
        """The bookings of a finished run, in the instance's order of jobs."""
        return [self.running.bookings[job] for job in range(len(self.problem.jobs))]

    def steps(self) -> Iterator[LoopStep]:
        """Run, and pause at each decision before it takes effect."""
        arrivals, queue, running = self._arrivals, self.queue, self.running
        while True:
            now = running.next_event()
            if arrivals and (now is None or arrivals[0][0] < now):
                now = arrivals[0][0]
            if now is None:
                return
            self.ledger.now = now
            for job in running.advance():
                self._end(job)
            self._needs_pass = True
            while self._needs_pass:
                while arrivals and arrivals[0][0] <= now:
                    _, job = heappop(arrivals)
                    if job != NONE:
                        queue.add(job)
                self._needs_pass = False
                if queue:
                    yield from self._one_pass()

    def _one_pass(self) -> Iterator[LoopStep]:
        for job in self.queue.one_pass():
            answer = self.caller.ask(job)
            yield LoopStep(job, answer)
            if not isinstance(answer, Blocked):
                self._start(job, answer)
            elif self.drop:
                self.dropped[job] = self.caller.cause(job, answer)
                self.queue.remove(job)
        if self.queue and not self._needs_pass and self.running.next_event() is None:
            job = self.queue.first()
            fastest = placements_of(self.problem).fastest(job)
            assert fastest is not None
            yield LoopStep(job, fastest, is_rescue=True)
            self.rescued.append(job)
            self._start(job, fastest)
            self._needs_pass = True

    def _start(self, job: int, footprint: Footprint) -> None:
        self.queue.remove(job)
        takes_time = self.running.start(job, footprint)
        if not takes_time:
            self._end(job)
            self._needs_pass = True

    def _end(self, job: int) -> None:
        for later in self.problem.successors[job]:
            self._unmet[later] -= 1
            if not self._unmet[later]:
                heappush(self._arrivals, (max(self.problem.release[later], self.ledger.now), later))
