"""What several tests need."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import ddcopt
from course.checking import expect, given


def optimum(instance: ddcopt.Instance) -> int:
    result = ddcopt.solve(instance, "cpsat", workers=1)
    expect(result.status != "infeasible", f"The instance is infeasible: {result.reason}")
    expect(result.status == "optimal", "The optimum could not be proven in time; try something smaller.")
    return result.makespan


def number(value: Any) -> float:
    expect(isinstance(given(value), Real | Decimal), f"A number is wanted, not {value!r}.")
    return float(value)


def pair(value: Any) -> tuple[float, float]:
    expect(isinstance(given(value), tuple | list) and len(value) == 2, f"A pair is wanted, not {value!r}.")
    return number(value[0]), number(value[1])


def job_list(jobs: Any, most: int) -> list[ddcopt.Job]:
    is_list = isinstance(jobs, list | tuple) and all(isinstance(job, ddcopt.Job) for job in jobs)
    expect(is_list and 1 <= len(jobs) <= most, f"Give a list of 1 to {most} Job(...).")
    return list(jobs)


def expect_optimal(instance: ddcopt.Instance, result: ddcopt.Result) -> None:
    """A model that is too loose fails the checker; one that is too tight misses the optimum."""
    violations = ddcopt.check(instance, result.replace(status="feasible", lower_bound=None))
    expect(not violations, f"Your model allows too much. The checker says: {'; '.join(violations[:2])}")
    best, yours = optimum(instance), max(result.makespan, result.lower_bound or 0)
    expect(yours == best, f"Your model forbids too much: it gives {yours}, not {best}.")


def ordered_jobs(job: Callable[..., ddcopt.Job]) -> list[list[ddcopt.Job]]:
    """Lists in which a release, the first predecessor and the last one in turn set the makespan."""
    last = job("last", 1, 4, 16, after=["a", "b"])
    return [
        [job("a", 2, 8, 16), job("late", 1, 8, 16, release=4)],
        [job("a", 3, 8, 16), job("b", 1, 8, 16), last],
        [job("a", 1, 8, 16), job("b", 3, 8, 48, release=1), last],
    ]
