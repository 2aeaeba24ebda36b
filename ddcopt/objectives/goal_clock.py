"""A goal on a clock that starts at the first release, and counts in the unit that all times share."""

from decimal import Context, Decimal

from ddcopt.objectives.goal import Goal
from ddcopt.objectives.job_cost import NEVER, JobCost, due_ticks
from ddcopt.problem.clock import Clock, on_clock, time_unit
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking, Problem

_EXACT = Context(prec=100)


class GoalClock:
    """The same `problem` and `goal` in smaller numbers, for the exact models.

    Every job stays, unlike on the makespan's own clock, since the early jobs cost something too. Shifting a
    schedule left puts all its starts on whole units and raises no cost, so the optimum is kept.
    A user's constraint may forbid that shift, so with `keep_ticks` only the origin moves.
    """

    def __init__(self, problem: Problem, goal: Goal, keep_ticks: bool = False) -> None:
        self._true_problem = problem
        origin = min(problem.release, default=0)
        self._clock = Clock(origin, 1 if keep_ticks else time_unit(on_clock(problem, Clock(origin))))
        self.problem = problem if self._clock == Clock() else self._shifted(problem)
        self.goal = goal._replace(
            finish_by=None if goal.finish_by is None else self._own_tick(goal.finish_by),
            limit=goal.limit // self._scale(goal.limited),
        )

    def true_value(self, value: int) -> int:
        """A value of the goal, or a bound on it, on the instance's clock."""
        return (
            self._clock.to_instance(value) if self.goal.cost is None else value * self._scale(self.goal.cost)
        )

    def own_bound(self, bound: int) -> int:
        """A lower bound of the instance's clock on this one."""
        if self.goal.cost is None:
            return max(0, -((self._clock.origin - bound) // self._clock.unit))
        return -(-bound // self._scale(self.goal.cost))

    def own_schedule(self, schedule: Schedule) -> list[Booking]:
        """A schedule of the instance on this clock, with its starts rounded down to whole units."""
        return [self.problem.rebook(job, self._own_tick(b.start), b) for job, b in enumerate(schedule)]

    def true_schedule(self, schedule: Schedule) -> list[Booking]:
        """A schedule of this clock on the instance's."""
        to_instance = self._clock.to_instance
        return [self._true_problem.rebook(job, to_instance(b.start), b) for job, b in enumerate(schedule)]

    def _own_tick(self, tick: int) -> int:
        return (tick - self._clock.origin) // self._clock.unit

    def _scale(self, cost: JobCost | None) -> int:
        return self._clock.unit if cost is not None and cost.per_tick else 1

    def _shifted(self, problem: Problem) -> Problem:
        jobs = [
            job if due == NEVER else changed_job(job, due=Decimal(self._own_tick(due)))
            for job, due in zip(on_clock(problem, self._clock).jobs, due_ticks(problem), strict=True)
        ]
        # A longer tick keeps the energy as it is.
        tick = _EXACT.multiply(problem.instance.tick, self._clock.unit)
        return Problem(with_parts(problem.instance, jobs).model_copy(update={"tick": tick}))
