from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import expect_optimal, ordered_jobs
from course.lessons import lesson
from course.modes import Project


def exercise_a(respect_order: Callable[..., Any]) -> str:
    cp = lesson(4)
    for jobs in ordered_jobs(cp.milp.job):
        _test_rule(cp, jobs, respect_order)
    return "Your model's schedules are valid, and its optima are ddcopt's."


def exercise_b(break_job_symmetry: Callable[..., Any]) -> str:
    cp = lesson(4)
    job = cp.milp.job
    twins = [job("one", 2, 16, 16), job("other", 3, 8, 16), job("two", 2, 16, 16)]
    # The slow job must start at once, so an answer that puts it after the others misses the optimum.
    lookalikes = [*(job(name, 2, 16, 16, sensitivity=0) for name in "abc"), job("slow", 2, 16, 16, 0.04)]
    for jobs in (twins, [job("one", 2, 8, 16), job("two", 2, 8, 16)], lookalikes, lookalikes[::-1]):
        _test_rule(cp, jobs, break_job_symmetry)
    orders = 0
    for first, second in (("one", "two"), ("two", "one")):
        model = _extended(cp, twins, break_job_symmetry)
        model.add(model.E[first] <= model.S[second])
        orders += cp.solve(model)[1] is not None
    expect(orders == 1, f"Of the two orders in which a pair of twins can run, your model allows {orders}.")
    return "One order of the twins is left, and the optima stand."


def exercise_c(add_totals: Callable[..., Any]) -> str:
    cp = lesson(4)
    job = cp.milp.job
    for jobs in ([job(name, 3, 8, 16) for name in "abcd"], cp.milp.instance.jobs):
        _test_rule(cp, jobs, add_totals)
    short = [job(f"j{n}", 1 + n % 2, 10 + n % 3, 16, sensitivity=0) for n in range(12)]
    solver, result = _test_rule(cp, short, add_totals, effort=0.05)
    expect(result.status == "optimal", f"The bound is still {result.lower_bound}, and not {result.makespan}.")
    return f"The twelve jobs are proved after {solver.num_conflicts:,} conflicts."


def _extended(cp: SimpleNamespace, jobs: list[ddcopt.Job], rule: Callable[..., Any]) -> Any:
    model = cp.Model(Project(cp.milp.instance.replace(jobs=jobs), horizon=30))
    given(rule(model))
    return model


def _test_rule(
    cp: SimpleNamespace, jobs: list[ddcopt.Job], rule: Callable[..., Any], effort: float = 1
) -> tuple[Any, ddcopt.Result]:
    model = _extended(cp, jobs, rule)
    solver, result = cp.solve(model, effort)
    expect(result is not None, "Your model has no solution on an instance that has a schedule.")
    expect_optimal(model.data.instance, result)
    return solver, result
