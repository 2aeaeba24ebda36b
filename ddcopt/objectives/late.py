"""The number of jobs that end after their `due`."""

from ddcopt.objectives.objective import JobCost, sum_objective
from ddcopt.problem.tables import Problem


def _notes(problem: Problem, has_deadline: bool) -> list[str]:
    if any(job.due is not None for job in problem.jobs):
        return []
    return ["no job has a `due`, so none can be late"]


LATE = sum_objective(JobCost("late", if_late=1), " of {jobs} jobs", counts_jobs=True, notes=_notes)
