from contextlib import suppress

import numpy as np
import pytest

import ddcopt
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.checking.schedules import check_schedule
from ddcopt.problem import classes
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.rounding import Rounding
from ddcopt.problem.tables import rows_of, schedule_of
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.makespan_search import MakespanSearch
from tests.support.brute_force import solved_random_instance
from tests.support.cases import CASES, EXPECTED, on_one_pool
from tests.support.gangs import feasible_gang_cases
from tests.support.perturbed import perturbed
from tests.support.random_instances import random_instance
from tests.support.runs import feasible_cases, new_run

pytestmark = pytest.mark.usefixtures("kernels")


def searched(instance, moves, workers=1, rounding=None):
    """The search from first fit's schedule. Every schedule that it offers is checked."""
    run = new_run(instance)
    first = ddcopt.solve(instance, "ff")
    run.offer_schedule(schedule_of(run.problem, first.schedule))
    bounds = BoundSequence(run, rounding=rounding)
    bounds.area(600)
    offer = run.offer_schedule

    def checked(schedule, makespan, source):
        rows = rows_of(run.problem, schedule)
        assert check_schedule(instance, rows) == [], instance.name
        assert makespan == max(row.end for row in rows)
        return offer(schedule, makespan)

    run.offer_schedule = checked
    with suppress(OutOfTime):  # the dispatcher's schedule can close the gap
        MakespanSearch(bounds).for_moves(moves, workers)
    return run


def test_it_reaches_the_optimum_of_nearly_every_small_instance():
    missed = [i.name for i, optimum in feasible_cases(range(90)) if searched(i, 2000).value != optimum]
    assert len(missed) <= 2, missed


def test_durations_of_millions_of_ticks():
    for seed in range(25):
        instance, optimum = solved_random_instance(seed, stretch=1_234_567)
        if optimum:
            assert optimum <= searched(instance, 2000).value <= optimum * 1.05, seed


def test_every_field_among_many_jobs_and_with_sampled_classes(monkeypatch):
    whole, searches = classes.ClassTable, 0
    for seed in range(14):
        monkeypatch.setattr(classes, "ClassTable", lambda p, *_, seed=seed: whole(p, budget=seed % 2 * 10**6))
        instance = random_instance(seed, jobs=30, precedence=False)
        kept = [job for job in instance.jobs if ddcopt.solve(instance.replace(jobs=[job]), "ff").schedule]
        jobs = [job.replace(after=[kept[n // 2].name] if n % 7 == 6 else []) for n, job in enumerate(kept)]
        if jobs:
            searches += searched(instance.replace(jobs=jobs), 1500).value > 0
    assert searches > 10


def test_any_schedule_can_be_taken_over():
    for instance, _ in feasible_cases(range(90)):
        run = new_run(instance)
        bounds = BoundSequence(run, rounding=Rounding())
        bounds.prepare()
        layout = Layout(bounds)
        schedule = schedule_of(run.problem, ddcopt.solve(instance, "nalb").schedule)
        plans = np.array([layout.plan(job, b.start, b.footprint) for job, b in enumerate(schedule)])
        assert list(PlannedSchedule(layout, plans)) == schedule, instance.name


def test_it_beats_every_policy_clearly():
    name = "bench/risa-100-1.json"
    best_policy = min(int(EXPECTED[name][policy]) for policy in ("ff", "bf", "nulb", "nalb", "risa", "score"))
    assert searched(ddcopt.load(CASES / name), 20_000).value < 0.9 * best_policy


@pytest.mark.parametrize("workers", [1, 3])
def test_a_seed_and_iterations_repeat_exactly(workers):
    def schedule(seed):
        options = {"iterations": 4000, "workers": workers, "seed": seed, "time_limit": 600}
        return ddcopt.solve(CASES / "bench/dredbox-30-1.json", "search", **options).schedule

    assert schedule(1) == schedule(1) != schedule(2)


def test_threads_improve_a_long_schedule_and_repeat_exactly_too():
    instance = ddcopt.generate("cxl", jobs=500, racks=2, seed=1)
    first, second = searched(instance, 6000, workers=3), searched(instance, 6000, workers=3)
    assert rows_of(first.problem, first.schedule) == rows_of(second.problem, second.schedule)
    assert first.value < searched(instance, 0).value


def test_times_beyond_exact_floats_are_refused():
    instance = on_one_pool(10, *[(10**12 - n * n, 3 + n % 2) for n in range(5000)])
    with pytest.raises(ddcopt.MethodRefused, match="use the method auto"):
        ddcopt.solve(instance, "search", time_limit=20)


@pytest.mark.parametrize("rounding", [Rounding(60, 40), Rounding(10**6, 1000)])
def test_schedules_from_rounded_classes_hold_on_the_true_pools(rounding):
    """So coarse a rounding leaves many jobs without a class, and those are pinned."""
    searches = 0
    for seed in range(16):
        instance = perturbed(random_instance(seed, jobs=25, precedence=False), seed, 0.15)
        kept = [job for job in instance.jobs if ddcopt.solve(instance.replace(jobs=[job]), "ff").schedule]
        jobs = [job.replace(after=[kept[n // 2].name] if n % 7 == 6 else []) for n, job in enumerate(kept)]
        if jobs:
            run = searched(instance.replace(jobs=jobs), 1000, rounding=rounding)
            searches += isinstance(run.schedule, PlannedSchedule)
    assert searches >= 6


def test_it_reaches_the_optimum_of_nearly_every_small_instance_with_gangs():
    missed = [i.name for i, optimum in feasible_gang_cases(range(60)) if searched(i, 2000).value != optimum]
    assert len(missed) <= 2, missed


@pytest.mark.parametrize("objective", ["flow", "tardiness"])
def test_the_search_on_a_sum_nearly_always_reaches_the_optimum_with_gangs(objective):
    excess = [
        ddcopt.solve(i, "search", objective=objective, iterations=2000, workers=1).value - optimum
        for i, optimum in feasible_gang_cases(range(20), objective)
    ]
    assert min(excess) == 0
    assert sum(map(bool, excess)) <= 2
