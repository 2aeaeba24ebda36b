"""What a run is asked, and the transformations that turn one problem and question into another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.objective import JobCost, Objective
from ddcopt.problem.clock import Clock, jobs_on_clock, last_idle_release, on_clock, time_unit
from ddcopt.problem.tables import Booking, LazySchedule, Problem, Schedule, makespan_of

Certificate = Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    """What is minimised, which schedules count, and when enough is known.

    Attributes:
        objective: what is minimised.
        finish_by: the deadline. Only the schedules that end by this tick count.
        target: the question is answered once a schedule reaches this value, or a bound passes it.
        then: what is minimised among the schedules of equal value.
        limited: the cost of an objective that was minimised before.
        limit: only the schedules count whose sum of that cost is at most this.
    """

    objective: Objective = MAKESPAN
    finish_by: int | None = None
    target: int | None = None
    then: Objective | None = None
    limited: JobCost | None = None
    limit: int = 0

    @property
    def cost(self) -> JobCost | None:
        """What each job adds to the value, if that is a sum over the jobs."""
        return self.objective.cost

    @property
    def costs(self) -> tuple[JobCost, ...]:
        """The costs that tell one schedule from another."""
        return tuple(cost for cost in (self.cost, self.limited) if cost is not None)

    @property
    def placement_costs(self) -> tuple[JobCost, ...]:
        """Those of the costs that depend on the placement."""
        return tuple(cost for cost in self.costs if cost.tariff is not None)

    @property
    def is_makespan_alone(self) -> bool:
        """Whether a shorter schedule is always the better one."""
        return self.objective is MAKESPAN and self.limited is None

    def allows(self, problem: Problem, schedule: Schedule) -> bool:
        """Whether the schedule keeps the deadline and the limit."""
        if self.finish_by is not None and makespan_of(schedule) > self.finish_by:
            return False
        return self.limited is None or self.limited.total(problem, schedule) <= self.limit


LEAST_MAKESPAN = Question()


def unchanged(value: Any) -> Any:
    """The conversion that changes nothing."""
    return value


@dataclass(frozen=True)
class Transformation:
    """An *inner* problem and question that stand in for an *outer* one, and what may cross between them.

    Attributes:
        problem: the inner problem.
        question: the inner question.
        schedule_in: turns an outer schedule into an inner one, if that is possible.
        schedule_out: the reverse, if inner schedules are of use outside.
        scale: turns inner values and bounds into outer ones, if they hold there.
        certificate_out: turns an inner bound's certificate into an outer one.
    """

    problem: Problem
    question: Question
    schedule_in: Callable[[Schedule], Schedule] | None = None
    schedule_out: Callable[[Schedule], Schedule] | None = None
    scale: Clock | None = None
    certificate_out: Callable[[Certificate], Certificate | None] = unchanged

    @property
    def clock(self) -> Clock:
        """The `scale`, or else the one that changes nothing."""
        return self.scale or Clock()


def restated(problem: Problem, outer: Question, inner: Question) -> Transformation:
    """Another question on the same problem. Under the same objective, its bounds must hold outside too."""
    scale = Clock() if inner.objective is outer.objective else None
    return Transformation(problem, inner, unchanged, unchanged, scale)


def own_clock(
    problem: Problem, question: Question, known: Schedule | None = None, keep_ticks: bool = False
) -> Transformation:
    """The same optimum in smaller numbers: on a clock that starts at 0, in the unit that all times share.

    Shifting a schedule left puts all its starts on whole units and raises no cost, so the optimum is kept. A
    user's constraint may forbid that shift, so with `keep_ticks` only the origin moves.

    For the makespan alone, the jobs that the `known` schedule finishes before an idle moment stay as they
    are, and the clock starts at that moment. Otherwise it starts at the first release.
    """
    origin = min(problem.release, default=0)
    if known is not None and question.is_makespan_alone:
        origin = last_idle_release(problem, known)
    shifted = on_clock(problem, Clock(origin))
    keep_ticks = keep_ticks or any(cost.on_longer_ticks == "distorts" for cost in question.costs)
    clock = Clock(origin, 1 if keep_ticks else time_unit(shifted))
    if clock == Clock():
        return restated(problem, question, question)
    inner = on_clock(shifted, Clock(0, clock.unit))
    jobs = jobs_on_clock(problem, clock)

    def scale_of(cost: JobCost | None) -> Clock:
        return clock if cost is None else Clock(0, clock.unit if cost.on_longer_ticks == "divides" else 1)

    def schedule_in(schedule: Schedule) -> list[Booking]:
        bookings = enumerate(schedule[job] for job in jobs)
        return [inner.rebook(job, clock.from_instance(booking.start), booking) for job, booking in bookings]

    def schedule_out(schedule: Schedule) -> list[Booking]:
        bookings = dict(enumerate(known or ()))
        for job, booking in zip(jobs, schedule, strict=True):
            bookings[job] = problem.rebook(job, clock.to_instance(booking.start), booking)
        return [bookings[job] for job in range(len(bookings))]

    scale = scale_of(question.cost)
    inner_question = replace(
        question,
        finish_by=None if question.finish_by is None else clock.from_instance(question.finish_by),
        target=None if question.target is None else scale.from_instance(question.target),
        limit=0 if question.limited is None else scale_of(question.limited).from_instance(question.limit),
    )
    return Transformation(
        inner,
        inner_question,
        schedule_in,
        lambda schedule: LazySchedule(lambda: schedule_out(schedule), len(problem.jobs)),
        scale,
        lambda certificate: clock.certificate_on_instance(certificate) if question.cost is None else None,
    )
