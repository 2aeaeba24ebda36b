"""The total flow time: the sum over the jobs of end − release, in ticks."""

from ddcopt.objectives.objective import EndCost, JobCost, sum_objective
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Problem


def _end_cost(problem: Problem, job: Job) -> EndCost:
    return EndCost(job.weight, job.release, slope=1)


FLOW = sum_objective(
    JobCost("flow", _end_cost, on_longer_ticks="divides"),
    " ticks",
    also_printed={
        "mean flow": "{mean_flow:.1f}",
        "mean wait": "{mean_wait:.1f}",
        "mean bounded slowdown": "{mean_bounded_slowdown:.2f}",
    },
)
