"""The number of jobs that end after their `due`. A job counts `weight` times."""

from math import floor

from ddcopt.objectives.objective import EndCost, JobCost, sum_objective
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Problem


def _end_cost(problem: Problem, job: Job) -> EndCost:
    return EndCost() if job.due is None else EndCost(job.weight, floor(job.due), step=1)


def note_if_none_is_due(problem: Problem, has_deadline: bool) -> list[str]:
    """The note for an instance on which every schedule has the value 0."""
    if any(job.due is not None for job in problem.jobs):
        return []
    return ["no job has a `due`, so none can be late"]


LATE = sum_objective(
    JobCost("late", _end_cost), " of {jobs} jobs", counts_jobs=True, notes=note_if_none_is_due
)
