"""The total tardiness: the sum over the jobs of `weight` times max(0, end − `due`), in ticks.

Where a `due` is a fraction of a tick, the job's tardiness is rounded up.
"""

from math import floor

from ddcopt.objectives.late import note_if_none_is_due
from ddcopt.objectives.objective import EndCost, JobCost, sum_objective
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Problem


def _end_cost(problem: Problem, job: Job) -> EndCost:
    return EndCost() if job.due is None else EndCost(job.weight, floor(job.due), slope=1)


TARDINESS = sum_objective(
    JobCost("tardiness", _end_cost, on_longer_ticks="distorts"), " ticks", notes=note_if_none_is_due
)
