"""What the hardware must let a schedule do, as users give it and as the questions that an optimiser takes."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from math import floor, inf
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.formats.quantities import FRACTION, SECONDS, quantity, split_quantity
from ddcopt.objectives import BLOCKING, FLOW, MAKESPAN, TARDINESS
from ddcopt.objectives.question import Question
from ddcopt.problem.fields import exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Problem, Schedule

Wait = float | str | None
_LONGEST_WAIT = 10**12


class Limits(NamedTuple):
    """Each holds unless it is None. `most_dropped` goes with no other. The waits are in ticks."""

    most_dropped: int | None = None
    deadline: int | None = None
    total_flow: int | None = None
    mean_wait: Fraction | None = None
    max_wait: Fraction | None = None


class Requirement:
    """The limits as questions. A job's wait is end - release - its `shortest` duration, whatever the size.

    Attributes:
        text: completes "hardware on which".
        problem: the jobs as the questions see them. Each weighs 1, and is due when its longest wait is over.
        questions: a schedule must reach the target of each. Only those count that reach the earlier ones.
        objective: that of the last question, whose value is a run's *value*.
        limit: the most that this value may be.
        flow_without_waits: the sum of the shortest durations.
    """

    def __init__(self, instance: Instance, limits: Limits, shortest: Sequence[int], text: str = "") -> None:
        self.limits = limits
        self.text = text
        self.flow_without_waits = sum(shortest)
        self._soonest_ends = [job.release + ticks for job, ticks in zip(instance.jobs, shortest, strict=True)]
        jobs = (
            changed_job(job, weight=1, due=None if limits.max_wait is None else end + floor(limits.max_wait))
            for job, end in zip(instance.jobs, self._soonest_ends, strict=True)
        )
        self.problem = Problem(with_parts(instance, jobs))
        self.questions = self._questions()
        self.objective = self.questions[-1].objective
        self.limit = self.questions[-1].target or 0

    def _questions(self) -> list[Question]:
        limits = self.limits
        if limits.most_dropped is not None:
            return [Question(BLOCKING, target=limits.most_dropped)]
        questions = [] if limits.deadline is None else [Question(MAKESPAN, target=limits.deadline)]
        limited = None
        if limits.max_wait is not None:
            questions.append(Question(TARDINESS, limits.deadline, target=0))
            limited = TARDINESS.cost
        flows = [] if limits.total_flow is None else [limits.total_flow]
        if limits.mean_wait is not None:
            flows.append(self.flow_without_waits + floor(limits.mean_wait * len(self._soonest_ends)))
        if flows:
            questions.append(Question(FLOW, limits.deadline, target=min(flows), limited=limited))
        return questions

    def value(self, schedule: Schedule) -> int:
        """The value of a schedule on any hardware."""
        return self.objective.value(self.problem, schedule)

    def is_met(self, schedule: Schedule) -> bool:
        """Whether a schedule, on any hardware, keeps all the limits."""
        return self.questions[-1].allows(self.problem, schedule) and self.value(schedule) <= self.limit

    def latest_ends(self) -> list[float]:
        """By job, the tick by which the deadline and the longest wait make it end."""
        deadline = inf if self.limits.deadline is None else self.limits.deadline
        return [deadline if job.due is None else min(deadline, int(job.due)) for job in self.problem.jobs]

    def waits(self, schedule: Schedule) -> list[int]:
        """By job. Where a job starts at its release or is dropped, none waits."""
        if self.objective.drops_jobs:
            return [0] * len(schedule)
        return [booking.end - soonest for booking, soonest in zip(schedule, self._soonest_ends, strict=True)]


def fraction_of(given: float | str, option: str, most: int) -> Decimal:
    """A fraction such as 0.05 or "5%"."""
    try:
        return exact_number(quantity(given, FRACTION) if isinstance(given, str) else given, most)
    except ValueError as error:
        raise InputError(f"{option} is a fraction such as 0.05 or 5%, and {given!r} {error}") from None


def ticks_of(given: Wait, option: str, instance: Instance) -> Fraction | None:
    """A number of ticks, or a time such as "10min"."""
    try:
        if not isinstance(given, str):
            return None if given is None else Fraction(exact_number(given, _LONGEST_WAIT))
        amount = Fraction(exact_number(quantity(given, SECONDS), _LONGEST_WAIT))
        return amount / Fraction(instance.tick) if split_quantity(given.strip())[1] else amount
    except ValueError as error:
        cause = str(error).partition("; settle")[0]
        raise InputError(
            f"{option} is a number of ticks or a time such as 10min, and {given!r} {cause}"
        ) from None
