"""What several tests need."""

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
    expect(isinstance(given(value), Real), f"A number is wanted, not {value!r}.")
    return float(value)


def pair(value: Any) -> tuple[float, float]:
    expect(isinstance(given(value), tuple | list) and len(value) == 2, f"A pair is wanted, not {value!r}.")
    return number(value[0]), number(value[1])


def job_list(jobs: Any, most: int) -> list[ddcopt.Job]:
    is_list = isinstance(jobs, list | tuple) and all(isinstance(job, ddcopt.Job) for job in jobs)
    expect(is_list and 1 <= len(jobs) <= most, f"Give a list of 1 to {most} Job(...).")
    return list(jobs)
