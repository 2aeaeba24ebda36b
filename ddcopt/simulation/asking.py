"""Putting a job to a policy, and counting its calls."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from time import perf_counter
from typing import Any

from ddcopt.errors import PolicyError
from ddcopt.heuristics.answers import InvalidAnswer, footprint_of, is_refusal, offer_workers
from ddcopt.heuristics.interface import Blocked, declares, ignores_durations
from ddcopt.heuristics.lookup import Policy, blaming, failure
from ddcopt.heuristics.orders import JobOrder, by_arrival
from ddcopt.heuristics.room import room_for_workers
from ddcopt.heuristics.state import RunState
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.pool_sets import pace_bounds
from ddcopt.problem.tables import Footprint, Shape
from ddcopt.problem.topology import NONE

_UNEXPLAINED = Blocked("policy")
_PASSED_OVER = Blocked("queue filter")


class PolicyCaller:
    """Calls one policy throughout one run, checks its answers, and counts its calls and its time."""

    def __init__(
        self, policy: Policy, ledger: RunState, view: FreeCapacity | None = None, filtered: bool = False
    ) -> None:
        self.filtered = filtered  # whether the queue filter applies
        self.policy = policy
        self.ledger = ledger
        self.problem = ledger.problem
        self.view = view or FreeCapacity(ledger)
        self.place = policy.fresh()
        self.calls = 0
        self.seconds = 0.0  # within the policy's own calls
        self._ignores_durations = declares(policy.source, ignores_durations)
        self._has_one_speed = self.problem.has_gangs and len(pace_bounds(self.problem).speeds) == 1
        self._room: dict[Shape, tuple[bytes, bool]] = {}  # what was free, and whether the gang might fit
        self._refused_gangs: dict[Hashable, bytes] = {}  # by likeness, what was free

    def job_order(self, order: JobOrder | None) -> list[int]:
        """All job numbers in the given order; without one, in the policy's own or else by release."""
        order = order or getattr(self.place, "order", None) or by_arrival
        with blaming(self.policy.name, "while it ordered the jobs"):
            jobs = order(list(self.ledger.seen.jobs), self.view)
            jobs = list(jobs if jobs is not None else ())
        return self._numbers(jobs, range(len(self.problem.jobs)), "order(jobs, free)", "jobs")

    def new_order(self) -> list[int] | None:
        """The ready jobs as the policy's `reorder` wants them now; None to leave them as they are."""
        started = perf_counter()
        with blaming(self.policy.name, f"while it reordered the queue at tick {self.ledger.now}"):
            jobs = self.place.reorder(self.view)  # type: ignore[attr-defined]
            jobs = None if jobs is None else list(jobs)
        self.seconds += perf_counter() - started
        if jobs is None:
            return None
        return self._numbers(jobs, sorted(self.ledger.waiting), "reorder(free)", "waiting jobs")

    def _numbers(self, jobs: list[Any], expected: Sequence[int], call: str, which: str) -> list[int]:
        numbers = [self.problem.job_index.get(getattr(job, "name", ""), NONE) for job in jobs]
        if sorted(numbers) != list(expected):
            raise PolicyError(
                f"policy {self.policy.name}: {call} must return each of the {len(expected)} {which} once, "
                f"not {reprlib.repr([getattr(job, 'name', job) for job in jobs])}"
            )
        return numbers

    def ask(self, number: int) -> Footprint | Blocked:
        """The policy's answer for a job, or for all workers of a gang. A wrong one raises a `PolicyError`."""
        shape = self.problem.shape_of[number]
        try:
            if shape.job.workers > 1:
                return self._ask_about_gang(number)
            answer = self._call(number)
            if is_refusal(answer):
                return answer
            footprint = footprint_of(self.ledger, shape, answer)
        except InvalidAnswer as fault:
            raise PolicyError(
                f"policy {self.policy.name} gave job {self.problem.jobs[number].name} "
                f"at tick {self.ledger.now} {fault}"
            ) from None
        self._refused_gangs.clear()
        return footprint

    def likeness(self, number: int) -> Hashable:
        """What jobs share if a policy that asks for the queue filter refuses either all of them or none.

        Whether a gang's last workers fit depends on where its first went, which may depend on durations.
        """
        shape = self.problem.shape_of[number]
        job = self.ledger.seen.jobs[number]
        if job.workers == 1 or self._ignores_durations or (self._has_one_speed and not job.sensitivity):
            return shape
        return shape, job.work, job.sensitivity

    def _ask_about_gang(self, number: int) -> Footprint | Blocked:
        """With the filter, a gang is passed over if it cannot fit, or was refused when the same was free."""
        state = self.ledger
        shape = self.problem.shape_of[number]
        if self.filtered:
            free = state.free.tobytes()
            if shape not in self._room or self._room[shape][0] != free:
                self._room[shape] = free, bool(room_for_workers(state, shape))
            if not self._room[shape][1] or self._refused_gangs.get(self.likeness(number)) == free:
                return _PASSED_OVER

        def ask_about_worker() -> Any:
            answer = self._call(number)
            return Blocked(self.cause(number, answer)) if answer is _UNEXPLAINED else answer

        gang = offer_workers(state, shape, ask_about_worker)
        if not isinstance(gang, Blocked):
            self._refused_gangs.clear()  # a placement may change the policy's state, such as RISA's pointer
        elif self.filtered:
            self._refused_gangs[self.likeness(number)] = free
        return gang

    def _call(self, number: int) -> Any:
        job = self.ledger.seen.jobs[number]
        started = perf_counter()
        try:
            answer = self.place(job, self.view)
        except InvalidAnswer:  # from the policy's own call of `try_gang`
            raise
        except (Exception, SystemExit) as error:
            raise failure(self.policy.name, f"on job {job.name} at tick {self.ledger.now}", error) from error
        self.seconds += perf_counter() - started
        self.calls += 1
        return _UNEXPLAINED if answer is None else answer

    def ask_within(self, number: int, shown: Mapping[int, int]) -> Footprint | Blocked:
        """The answer if at most the `shown` amounts of these resources seem free, as the rest is reserved."""
        free = self.ledger.free
        hidden = {
            resource: free[resource] - most for resource, most in shown.items() if free[resource] > most
        }
        self.ledger.take(hidden)
        try:
            return self.ask(number)
        finally:
            self.ledger.give_back(hidden)

    def cause(self, number: int, answer: Blocked) -> str:
        """For a policy that gave none: what rules out every placement, else the policy itself."""
        if answer is not _UNEXPLAINED:
            return answer.cause
        requests = self.view.requests(self.problem.jobs[number])
        if any(next(request.usable_choices(), None) is not None for request in requests):
            return answer.cause
        return requests[-1].cause()
