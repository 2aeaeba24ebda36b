"""The sum over the jobs of `weight` times the bounded slowdown, each rounded up to whole thousandths.

The bounded slowdown is max(1, (end − `release`) / max(`work`, 10 s)).
"""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from ddcopt.objectives.objective import EndCost, JobCost, sum_objective
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Problem

_THOUSANDTHS = 1000
_SHORT_JOB_SECONDS = 10


def _end_cost(problem: Problem, job: Job) -> EndCost:
    return EndCost(job.weight, job.release, _slope(job.work, problem.instance.tick), least=_THOUSANDTHS)


@lru_cache(maxsize=2**13)
def _slope(work: Decimal, tick: Decimal) -> Fraction:
    return _THOUSANDTHS / max(Fraction(work), _SHORT_JOB_SECONDS / Fraction(tick))


SLOWDOWN = sum_objective(
    JobCost("slowdown", _end_cost, on_longer_ticks="distorts"),
    " thousandths",
    readable_unit=("slowdowns", _THOUSANDTHS),
)
