"""Leaving out every job, and every field of a job, that the ratio does not need. No estimate counts here."""

import time
from collections.abc import Iterator
from fractions import Fraction

from ddcopt.comparing.worst_cases.outcome import WorstCase, naming_the_instance
from ddcopt.comparing.worst_cases.space import JobCode, JobSpace, with_value
from ddcopt.errors import InputError, MethodRefused
from ddcopt.heuristics.lookup import PolicyChoice
from ddcopt.methods.solving import solve
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem

_LEAST_SECONDS = 0.01


class Shrinker:
    """Simplifies a worst case as long as its proven ratio does not fall.

    `complete` stays True while every instance got an exact verdict before the deadline.
    """

    def __init__(
        self, space: JobSpace, policy: PolicyChoice, against: PolicyChoice | None, deadline: float
    ) -> None:
        self.space = space
        self.policy = policy
        self.against = against
        self.deadline = deadline
        self.complete = True

    def stop(self) -> None:
        """End the shrinking with what it has."""
        self.deadline = time.monotonic()

    def shrink(self, codes: list[JobCode]) -> WorstCase:
        """Ends when no one change of `_simpler` keeps the ratio, at the deadline, or on Ctrl-C."""
        if (case := self._measure(self.space.instance(codes), Fraction(0))) is None:
            raise InputError("the time ran out before one instance was scheduled; raise the time limit")
        seen = {case.instance.jobs}
        while True:
            for simpler in _simpler(codes):
                if not case.proven or time.monotonic() >= self.deadline:
                    self.complete = False
                    return case
                instance = self.space.instance(simpler)
                if instance.jobs in seen:  # the ratio only rises, so what fell short once still does
                    continue
                seen.add(instance.jobs)
                if (found := self._measure(instance, _exact_ratio(case))) is not None and found.proven:
                    codes = simpler
                    case = found
                    break
            else:
                return case

    def _measure(self, instance: Instance, needed: Fraction) -> WorstCase | None:
        """None if the ratio is below `needed`."""
        result = self._solve(instance, self.policy)
        if result.makespan is None:
            return None
        if result.makespan < needed * max(placements_of(Problem(instance)).least_durations):
            return None
        if self.against is None:
            case = WorstCase(instance, result, self._optimum(instance, result))
        else:
            rival = self._solve(instance, self.against)
            case = WorstCase(instance, result, rival, rival.method)
        self.complete &= case.proven
        return case if case.reference.makespan and _exact_ratio(case) >= needed else None

    def _optimum(self, instance: Instance, start: Result) -> Result:
        try:
            return self._solve(instance, "cpsat", start)
        except MethodRefused:  # on a large data centre, where a bound usually settles so few jobs
            return self._solve(instance, "auto", start)

    def _solve(self, instance: Instance, method: PolicyChoice, start: Result | None = None) -> Result:
        seconds = max(_LEAST_SECONDS, self.deadline - time.monotonic())
        with naming_the_instance(instance):
            result = solve(instance, method, time_limit=seconds, workers=1, start=start)
        if result.stop_reason == "interrupted":
            self.stop()
        self.complete &= result.status != "unknown"
        return result


def _exact_ratio(case: WorstCase) -> Fraction:
    return Fraction(case.result.makespan or 0, case.reference.makespan or 1)


def _simpler(codes: list[JobCode]) -> Iterator[list[JobCode]]:
    """Without one job; then with one field of one job at its plainest."""
    if len(codes) > 1:
        for job in range(len(codes)):
            yield [*codes[:job], *codes[job + 1 :]]
    for field_number in reversed(range(len(codes[0]))):
        for job, code in enumerate(codes):
            if code[field_number]:
                yield [*codes[:job], with_value(code, field_number, 0), *codes[job + 1 :]]
