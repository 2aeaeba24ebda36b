"""One minimisation: what is minimised, and which schedules count."""

from typing import NamedTuple

from ddcopt.objectives.job_cost import JobCost
from ddcopt.problem.schedule import Schedule, makespan_of
from ddcopt.problem.tables import Problem


class Goal(NamedTuple):
    """Minimise the sum of `cost`, or the makespan if that is None.

    Only the schedules count that end by `finish_by`, and whose sum of the cost `limited` is at most `limit`.
    """

    cost: JobCost | None = None
    finish_by: int | None = None
    limited: JobCost | None = None
    limit: int = 0

    @property
    def costs(self) -> tuple[JobCost, ...]:
        """The costs that tell one schedule from another."""
        return tuple(cost for cost in (self.cost, self.limited) if cost is not None)

    @property
    def placement_costs(self) -> tuple[JobCost, ...]:
        """Those of the costs that depend on the placement."""
        return tuple(cost for cost in self.costs if cost.tariff is not None)

    def value(self, problem: Problem, schedule: Schedule) -> int:
        """What is minimised."""
        return makespan_of(schedule) if self.cost is None else self.cost.total(problem, schedule)

    def allows(self, problem: Problem, schedule: Schedule) -> bool:
        """Whether the schedule keeps the deadline and the limit."""
        if self.finish_by is not None and makespan_of(schedule) > self.finish_by:
            return False
        return self.limited is None or self.limited.total(problem, schedule) <= self.limit


LEAST_MAKESPAN = Goal()
