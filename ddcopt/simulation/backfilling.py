"""EASY backfilling: jobs may pass the blocked head of the queue only if they do not delay it."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

from ddcopt.heuristics.answers import Blocked
from ddcopt.heuristics.state import RunState
from ddcopt.problem.fastest import fastest_usable
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.tables import Footprint

_AS_BEFORE = Blocked("reservation")


class Reservation:
    """The head's fastest placement at the first expected end that makes room for it, the *shadow time*.

    A reservation lasts for one pass. A job may start if it is expected to end by the shadow time, or if it
    fits in what is `spare` then. With `by_shape`, a policy's refusal stands for all jobs of the same shape.
    """

    def __init__(self, state: RunState, head: int, by_shape: bool) -> None:
        self.state = state
        self.by_shape = by_shape
        self.shadow_time = state.now
        self.spare: dict[int, int] = {}  # by reserved resource
        self._refused: set[object] = set()
        future = Ledger(state.seen, state.free)
        ends = [(state.expected_end(job, *held), held[1]) for job, held in state.running.items()]
        for self.shadow_time, ending in groupby(sorted(ends, key=itemgetter(0)), itemgetter(0)):
            for _, footprint in ending:
                future.give_back(footprint.uses)
            reserved = fastest_usable(future, head)
            if reserved is not None:
                self.spare = {
                    resource: future.free[resource] - use for resource, use in reserved.uses.items()
                }
                return

    def backfill(self, job: int, ask: Callable[[int], Footprint | Blocked]) -> Footprint | Blocked:
        """The policy's answer for a job behind the head. The caller must start the job if it is placed."""
        state = self.state
        may_end_in_time = state.now + state.least_expected_duration(job) <= self.shadow_time
        key = state.problem.shape_of[job], may_end_in_time
        if key in self._refused:
            return _AS_BEFORE
        answer = ask(job) if may_end_in_time else self._ask_without_reserved(job, ask)
        if isinstance(answer, Blocked):
            if self.by_shape:
                self._refused.add(key)
            return answer
        if self._runs_on(job, answer) and any(answer.uses.get(r, 0) > left for r, left in self.spare.items()):
            answer = self._ask_without_reserved(job, ask)
        if not isinstance(answer, Blocked):
            self._refused.clear()
            if self._runs_on(job, answer):
                self.spare = {r: left - answer.uses.get(r, 0) for r, left in self.spare.items()}
        return answer

    def _runs_on(self, job: int, footprint: Footprint) -> bool:
        return self.state.now + self.state.expected_duration(job, footprint) > self.shadow_time

    def _ask_without_reserved(
        self, job: int, ask: Callable[[int], Footprint | Blocked]
    ) -> Footprint | Blocked:
        """Hide from the policy what the head will need, so that it can choose among the rest."""
        free = self.state.free
        hidden = {
            resource: free[resource] - left for resource, left in self.spare.items() if free[resource] > left
        }
        self.state.take(hidden)
        try:
            return ask(job)
        finally:
            self.state.give_back(hidden)
