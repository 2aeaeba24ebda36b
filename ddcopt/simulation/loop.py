"""The one event loop: a queue for `solve`, admit-or-drop for blocking, with or without the CXL dynamics."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.heuristics.interface import Blocked, declares, filter_queue
from ddcopt.heuristics.lookup import Policy
from ddcopt.heuristics.orders import Wfp3, find_order
from ddcopt.heuristics.room import room_for_workers
from ddcopt.heuristics.state import RunState, RunStopped
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.placements import fastest_usable
from ddcopt.problem.tables import Booking, Footprint, Problem
from ddcopt.problem.topology import NONE
from ddcopt.simulation.asking import PolicyCaller
from ddcopt.simulation.conservative import Reservations
from ddcopt.simulation.rules import QueueRules
from ddcopt.simulation.running import RunningJobs
from ddcopt.simulation.waiting import FilteredJobQueue, JobQueue

_AS_BEFORE = Blocked("reservation")  # for a job whose shape was refused earlier in the pass


class _LoopStep(NamedTuple):
    """One decision about a job. A *rescue* starts a job that the policy refuses on an idle data centre."""

    job: int
    answer: Footprint | Blocked
    is_rescue: bool = False


class EventLoop:
    """One run of a policy.

    With `drop`, a blocked job is dropped. Without, it waits, and the instance must be feasible. With
    `ask_about_all`, the queue is not filtered even for a policy that asks for it. An `order` of all
    job numbers replaces that of the `rules`. A `view` of the ledger can be passed on, with its caches.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        drop: bool = False,
        running: RunningJobs | None = None,
        ask_about_all: bool = False,
        rules: QueueRules | None = None,
        order: Sequence[int] | None = None,
        view: FreeCapacity | None = None,
    ) -> None:
        self.rules = rules or QueueRules()
        if drop and self.rules.queue != "greedy":
            raise InputError(
                f"the queue {self.rules.queue} is for jobs that wait, and admit-or-drop has none: "
                "leave it out, or let blocked jobs wait"
            )
        dependent = [job for job in problem.jobs if job.after]
        if drop and dependent:
            raise InputError(
                f"job {dependent[0].name} has `after`, which admit-or-drop cannot honour, since it offers "
                "each job once, at its release; let blocked jobs wait (--on-block wait)"
            )
        self.problem = problem
        self.drop = drop
        self.running = running or RunningJobs(RunState(problem))
        self.ledger = self.running.ledger
        filtered = declares(policy.source, filter_queue) and not drop and not ask_about_all
        self.caller = PolicyCaller(policy, self.ledger, view, filtered)
        self.dropped: dict[int, str] = {}  # the cause, by job
        self.rescued: list[int] = []
        self._given_order = order
        self._has_own_order = order is None and self.rules.order == "own"
        self._reorders = self._has_own_order and getattr(self.caller.place, "reorder", None) is not None
        self._ages = order is None and self.rules.order == "wfp3"
        self._plan = Reservations(self.caller) if self.rules.queue == "conservative" else None
        self._unmet = [len(earlier) for earlier in problem.predecessors]
        self._arrivals = [(problem.release[job], job) for job, count in enumerate(self._unmet) if not count]
        # Every release causes a pass, that of a job which still waits for others too.
        self._arrivals += {(job.release, NONE) for job in dependent}
        heapify(self._arrivals)

    @cached_property
    def order(self) -> list[int]:
        """All job numbers, in the order in which ready jobs are offered unless the policy reorders them.

        This can take long, so it is left until the run can be stopped.
        """
        self.ledger.seen = self._seen_problem()
        if self._given_order is not None:
            return list(self._given_order)
        return self.caller.job_order(find_order(self.rules.order, self.rules.seed))

    @cached_property
    def queue(self) -> JobQueue:
        """The jobs that are ready."""
        if self.caller.filtered and self.rules.queue in ("greedy", "easy"):
            return FilteredJobQueue(self.order, self.caller, self.rules.queue == "greedy")
        return JobQueue(self.order)

    @property
    def settings(self) -> dict[str, Any]:
        """The rules as a result records them."""
        return {**self.rules.as_text(), "used_durations": self.rules.uses_durations(self.caller.policy)}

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

    def steps(self) -> Iterator[_LoopStep]:
        """Run, and pause at each decision before it takes effect."""
        arrivals = self._arrivals
        queue = self.queue
        running = self.running
        self.ledger.waiting = queue
        self.ledger.rehearse = self._rehearse
        while True:
            now = running.next_event()
            if arrivals and (now is None or arrivals[0][0] < now):
                now = arrivals[0][0]
            if self._plan and self._plan.next_start < (inf if now is None else now):
                now = int(self._plan.next_start)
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

    def _one_pass(self) -> Iterator[_LoopStep]:
        if self._reorders and (ready := self.caller.new_order()):
            self.queue.rearrange(ready)
        if self._ages:
            self.queue.rearrange(self._wfp3.ranked(list(self.queue), self.ledger.now))
        for job, answer in self._plan.one_pass() if self._plan else self._answers():
            yield _LoopStep(job, answer)
            if not isinstance(answer, Blocked):
                self._start(job, answer)
            elif self.drop:
                self.dropped[job] = self.caller.cause(job, answer)
                self.queue.remove(job)
        is_pass_due = self._needs_pass or (self._plan and self._plan.next_start < inf)
        if self.queue and not is_pass_due and self.running.next_event() is None:
            job = self._plan.give_up_first() if self._plan else self.queue.first()
            fastest = self.ledger.fastest_to_start(job)
            yield _LoopStep(job, fastest, is_rescue=True)
            self.rescued.append(job)
            self._start(job, fastest)
            self._needs_pass = True

    def _answers(self) -> Iterator[tuple[int, Footprint | Blocked]]:
        reservation = None
        for job in self.queue.one_pass():
            if self.rules.queue == "greedy" or job == self.queue.first():
                yield job, self.caller.ask(job)
            elif self.rules.queue == "easy" and self.ledger.running:
                reservation = reservation or _Reservation(self.caller, self.queue.first())
                yield job, reservation.backfill(job)
            else:
                return

    @cached_property
    def _wfp3(self) -> Wfp3:
        return Wfp3(self.caller.view)

    @cached_property
    def _rehearsal(self) -> tuple[RunState, FreeCapacity]:
        """A second ledger, of the problem as policies see it. It serves a whole run, so its caches last."""
        copy = RunState(self.ledger.seen)
        copy.should_stop = self.ledger.should_stop
        return copy, FreeCapacity(copy)

    def _rehearse(self, place: Callable[..., Any], rank: Callable[..., Any] | None, limit: float) -> float:
        """`FreeCapacity.rehearse`: the last end in a second loop, or inf if that reaches the limit."""
        copy, _ = self._rehearsal
        while copy.running:
            _, (_, footprint) = copy.running.popitem()
            copy.give_back(footprint.uses)
        last_end = copy.now = copy.knowledge_ends = self.ledger.now
        running = RunningJobs(copy)
        for job, (start, footprint) in self.ledger.running.items():
            end = max(start + copy.problem.duration(job, footprint.pace), copy.now + 1)
            running.hold(job, start, end, footprint)
            last_end = max(last_end, end)
        if last_end >= limit:
            return inf
        for job, answer, _ in self._continuation(running, place, rank).steps():
            copy.stop_if_told()
            if not isinstance(answer, Blocked):
                last_end = max(last_end, copy.now + copy.problem.duration(job, answer.pace))
            if last_end >= limit or (self.drop and isinstance(answer, Blocked)):
                return inf
        return last_end

    def _continuation(
        self, running: RunningJobs, place: Callable[..., Any], rank: Callable[..., Any] | None
    ) -> "EventLoop":
        """A loop on the second ledger that goes on from the present, with the released jobs alone."""
        now = self.ledger.now
        ready = list(self.queue)
        seen = self.ledger.seen
        _, view = self._rehearsal
        held_back = [job for job, unmet in enumerate(self._unmet) if unmet and seen.release[job] <= now]
        known = sorted(ready + held_back, key=self.queue.rank_of.__getitem__)
        if rank is not None and self._has_own_order:
            known.sort(key=lambda job: rank(seen.jobs[job], view))
        policy = Policy(self.caller.policy.name, filter_queue(lambda job, free: place(job, free)))
        rules = QueueRules(queue=self.rules.queue)
        loop = EventLoop(seen, policy, self.drop, running, rules=rules, order=known, view=view)
        loop._arrivals = sorted((now, job) for job in ready)
        loop._unmet = [len(seen.jobs)] * len(seen.jobs)  # too many ever to be met
        for job in held_back:
            loop._unmet[job] = self._unmet[job]
        return loop

    def _seen_problem(self) -> Problem:
        problem = self.problem
        key = (self.rules.durations, self.rules.seed)
        if self.rules.durations == "exact":
            return problem
        if key not in problem.derived:
            jobs = []
            for job in problem.jobs:
                jobs.append(self.rules.as_seen(job))
                self.ledger.stop_if_told()
            problem.derived[key] = Problem(problem.instance.replace(jobs=jobs))
        return problem.derived[key]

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


class _Reservation:
    """EASY backfilling (Lifka, 1995): jobs may pass the blocked head of the queue if they do not delay it.

    The head reserves its fastest placement at the first expected end that makes room, the *shadow time*.
    A reservation lasts for one pass. A job may start if it is expected to end by the shadow time, or if it
    fits in what is `spare` then. With the queue filter, a refusal stands for all jobs that are alike.
    """

    def __init__(self, caller: PolicyCaller, head: int) -> None:
        self.state = state = caller.ledger
        self.caller = caller
        self.shadow_time = state.now
        self._refused: set[object] = set()
        shape = state.seen.shape_of[head]
        future = Ledger(state.seen, state.free)
        ends = [(state.expected_end(job, *held), held[1]) for job, held in state.running.items()]
        for self.shadow_time, ending in groupby(sorted(ends, key=itemgetter(0)), itemgetter(0)):
            for _, footprint in ending:
                future.give_back(footprint.uses)
            is_hopeful = shape.job.workers == 1 or room_for_workers(future, shape)
            if is_hopeful and (reserved := fastest_usable(future, head)):
                break
        else:  # for a gang `fastest_usable` is greedy, so it can fail even in the empty data centre
            reserved = state.fastest_to_start(head)
        self.spare = {resource: future.free[resource] - use for resource, use in reserved.uses.items()}

    def backfill(self, job: int) -> Footprint | Blocked:
        """The policy's answer for a job behind the head. The caller must start the job if it is placed."""
        state = self.state
        may_end_in_time = state.now + state.least_expected_duration(job) <= self.shadow_time
        key = self.caller.likeness(job), may_end_in_time
        if key in self._refused:
            return _AS_BEFORE
        answer = self.caller.ask(job) if may_end_in_time else self.caller.ask_within(job, self.spare)
        if isinstance(answer, Blocked):
            if self.caller.filtered:
                self._refused.add(key)
            return answer
        if state.problem.has_gangs:  # any placement can move RISA's pointer, on which their fate depends
            self._refused.clear()
        if self._runs_on(job, answer) and min(self._spare_beside(answer).values(), default=0) < 0:
            answer = self.caller.ask_within(job, self.spare)
        if not isinstance(answer, Blocked):
            self._refused.clear()
            if self._runs_on(job, answer):
                self.spare = self._spare_beside(answer)
        return answer

    def _spare_beside(self, footprint: Footprint) -> dict[int, int]:
        return {resource: left - footprint.uses.get(resource, 0) for resource, left in self.spare.items()}

    def _runs_on(self, job: int, footprint: Footprint) -> bool:
        """Whether the job is expected to run past the shadow time."""
        return self.state.now + self.state.expected_duration(job, footprint) > self.shadow_time
