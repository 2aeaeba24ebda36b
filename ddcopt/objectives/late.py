"""The number of jobs that end after their `due`. A job counts `weight` times."""

from math import floor

from ddcopt.objectives.objective import EndCost, JobCost, sum_objective
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Problem

_EXCESS_FOR_EACH_JOB = (
    "The value is a number of jobs, in which each counts `weight` times, so it is compared by its difference "
    "from the optimum (excess_min, excess_max). A gap is that difference as a share of the jobs' total "
    "weight, and not a ratio to the optimum."
)


def _end_cost(problem: Problem, job: Job) -> EndCost:
    return EndCost() if job.due is None else EndCost(job.weight, floor(job.due), step=1)


def note_if_none_is_due(problem: Problem, has_deadline: bool) -> list[str]:
    """The note for an instance on which every schedule has the value 0."""
    if any(job.due is not None for job in problem.jobs):
        return []
    return ["no job has a `due`, so none can be late"]


LATE = sum_objective(
    JobCost("late", _end_cost),
    " jobs by weight",
    counts_jobs=True,
    gap_definition="(late − optimum) / total weight of the jobs",
    notes=note_if_none_is_due,
    remarks=(_EXCESS_FOR_EACH_JOB,),
)
