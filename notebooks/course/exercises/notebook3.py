from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import ddcopt
from course.checking import expect, given
from course.exercises.common import expect_optimal, optimum, ordered_jobs
from course.lessons import lesson
from course.modes import Project


def exercise_a(respect_order: Callable[..., Any]) -> str:
    milp = lesson(3)
    for jobs in ordered_jobs(milp.job):
        _test_rule(milp, ddcopt.Instance(datacenter=milp.rack(), jobs=jobs), respect_order)
    return "Your model's schedules are valid, and its optima are ddcopt's."


def exercise_b(respect_uplink: Callable[..., Any]) -> str:
    milp = lesson(3)
    jobs = [milp.job(name, 1, 4, 32, bandwidth={"memory": 40}) for name in "abcd"]
    for capacity in (30, 80, 70):
        instance = ddcopt.Instance(datacenter=milp.rack(bandwidth=capacity), jobs=jobs)
        _test_rule(milp, instance, respect_uplink, capacity)
    return "Your model's schedules are valid, and its optima are ddcopt's."


def exercise_c(add_area_rows: Callable[..., Any]) -> str:
    milp = lesson(3)
    short_of_cores = [milp.job(name, 2, 16, 16) for name in "abcd"]
    short_of_memory = [milp.job(name, 2, 1, 64) for name in "abcd"]
    for jobs, scarce in ((short_of_cores, "cores"), (short_of_memory, "memory")):
        data = Project(ddcopt.Instance(datacenter=milp.rack(), jobs=jobs))
        model = milp.continuous_time(data, data.horizon)
        before = milp.solve(milp.relax(model))
        given(add_area_rows(model, data))
        after = _solved(milp, milp.relax(model))
        found = f"With {scarce} scarce, your rows take the LP bound from {before:.2f} to {after:.2f}."
        area = ddcopt.bound(data.instance).set_index("bound").value["area LP"]
        expect(after > area - 1, f"{found} An area row for every resource reaches more than {area - 1}.")
        expect(round(_solved(milp, model)) == optimum(data.instance), "Your rows cut off the optimum.")
    return found


def _test_rule(
    milp: SimpleNamespace, instance: ddcopt.Instance, rule: Callable[..., Any], *more: int
) -> None:
    data = Project(instance)
    model = milp.time_indexed(data)
    given(rule(model, data, *more))
    _solved(milp, model)
    expect_optimal(instance, milp.schedule(model, data))


def _solved(milp: SimpleNamespace, model: Any) -> float:
    makespan = milp.solve(model)
    expect(makespan is not None, "Your rows leave no solution on an instance that has a schedule.")
    return makespan
