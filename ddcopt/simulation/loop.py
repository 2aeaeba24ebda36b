"""The one event loop: a queue for `solve`, admit-or-drop for blocking, with or without the CXL dynamics."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush

from ddcopt.errors import InputError
from ddcopt.heuristics.answers import Blocked
from ddcopt.heuristics.ledger import Ledger
from ddcopt.heuristics.lookup import Policy
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking, Footprint, Problem
from ddcopt.problem.topology import NONE
from ddcopt.simulation.asking import Asker
from ddcopt.simulation.running import RunningJobs
from ddcopt.simulation.waiting import WaitingLine, waiting_line

Step = tuple[int, Footprint | Blocked, bool] | None  # job, answer, whether a rescue; None after each pass


class EventLoop:
    """With `drop`, a blocked job is dropped. Without, it waits, and the instance must be feasible."""

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        drop: bool = False,
        running: RunningJobs | None = None,
        ask_about_all: bool = False,
    ) -> None:
        if drop and (later := next((job for job in problem.jobs if job.after), None)):
            raise InputError(
                f"job {later.name} has `after`, which admit-or-drop cannot honour, since it offers each job "
                "once, at its release; let blocked jobs wait (--on-block wait)"
            )
        self.problem, self.drop = problem, drop
        self.running = running or RunningJobs(Ledger(problem))
        self.ledger = self.running.ledger
        self.asker = Asker(policy, self.ledger)
        self.dropped: dict[int, str] = {}  # the cause, by job
        self.rescued: list[int] = []
        order = self.asker.job_order()
        self._line = WaitingLine(order) if drop or ask_about_all else waiting_line(order, self.asker)
        self._unmet = [len(earlier) for earlier in problem.predecessors]
        self._arrivals = [(problem.release[job], job) for job, count in enumerate(self._unmet) if not count]
        # Every release causes a pass, that of a job which still waits for others too.
        self._arrivals += {(job.release, NONE) for job in problem.jobs if job.after}
        heapify(self._arrivals)

    def run(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Say whether the run came to its end."""
        return not any(should_stop() for _ in self.steps())

    def schedule(self) -> list[Booking]:
        return [self.running.bookings[job] for job in range(len(self.problem.jobs))]

    def steps(self) -> Iterator[Step]:
        """Run, and pause at each decision before it takes effect."""
        arrivals, line, running, ledger = self._arrivals, self._line, self.running, self.ledger
        while True:
            event = running.next_event()
            if arrivals and (event is None or arrivals[0][0] < event):
                event = arrivals[0][0]
            if event is None:
                return
            ledger.now = event
            for job in running.advance():
                self._end(job)
            again = True
            while again:
                while arrivals and arrivals[0][0] <= event:
                    if (job := heappop(arrivals)[1]) != NONE:
                        line.add(job)
                if not line:
                    break
                again = False
                for job in line.one_pass():
                    answer = self.asker.ask(job)
                    yield job, answer, False
                    if not isinstance(answer, Blocked):
                        again |= not self._start(job, answer)
                    elif self.drop:
                        self.dropped[job] = self.asker.cause(job, answer)
                        line.remove(job)
                if line and not again and running.next_event() is None:
                    job, again = line.first(), True
                    fastest = placements_of(self.problem).fastest(job)
                    assert fastest is not None
                    yield job, fastest, True
                    self.rescued.append(job)
                    self._start(job, fastest)
                if line:
                    yield None

    def _start(self, job: int, footprint: Footprint) -> bool:
        self._line.remove(job)
        if not (takes_time := self.running.start(job, footprint)):
            self._end(job)
        return takes_time

    def _end(self, job: int) -> None:
        for later in self.problem.successors[job]:
            self._unmet[later] -= 1
            if not self._unmet[later]:
                heappush(self._arrivals, (max(self.problem.release[later], self.ledger.now), later))
