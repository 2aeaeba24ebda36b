"""The sum of the jobs' effective latencies, each rounded up to whole picoseconds."""

from ddcopt.objectives.objective import JobCost, Route, Tariff, sum_objective, trivial_without_deadline
from ddcopt.problem.tables import Problem

PICOSECONDS_PER_NS = 1000


def _tariff(problem: Problem, route: Route) -> Tariff:
    numerator, denominator = route.latency.as_integer_ratio()
    return Tariff(-(-PICOSECONDS_PER_NS * numerator // denominator))


LATENCY = sum_objective(
    JobCost("latency", tariff=_tariff),
    " ps",
    readable_unit=("ns", PICOSECONDS_PER_NS),
    notes=trivial_without_deadline,
)
