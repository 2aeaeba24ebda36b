"""The number of jobs whose pools lie in more than one rack."""

from ddcopt.objectives.objective import JobCost, Route, Tariff, sum_objective, trivial_without_deadline
from ddcopt.problem.tables import Problem


def _tariff(problem: Problem, route: Route) -> Tariff:
    return Tariff(int(route.inter_rack))


INTER_RACK = sum_objective(
    JobCost("inter-rack", tariff=_tariff, follows_from_pace=False),
    " of {jobs} jobs",
    counts_jobs=True,
    notes=trivial_without_deadline,
)
