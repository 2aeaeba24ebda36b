"""Where the clock starts, and in which unit it counts, changes no answer."""

import pytest

import ddcopt
from ddcopt import Job
from ddcopt.problem.clock import time_unit
from ddcopt.problem.tables import Problem
from tests.support.brute_force import allowed_placements, brute_force
from tests.support.cases import CASES, on_one_pool
from tests.support.runs import feasible_cases

pytestmark = pytest.mark.usefixtures("kernels")
FAR = 1_700_000_000


def shifted(instance, ticks):
    return instance.replace(jobs=[job.replace(release=job.release + ticks) for job in instance.jobs])


@pytest.mark.parametrize(
    ("method", "seeds"), [("auto", 60), ("cpsat", 30), ("milp-time", 9), ("milp-flow", 9)]
)
def test_a_far_clock_moves_the_optimum_by_its_offset(method, seeds):
    for instance, optimum in feasible_cases(range(seeds)):
        far = shifted(instance, FAR)
        result = ddcopt.solve(far, method, time_limit=600)
        assert (result.status, result.makespan) == ("optimal", FAR + optimum), instance.name
        assert ddcopt.check(far, result) == []


def test_jobs_that_end_before_the_others_arrive_change_nothing():
    for instance, optimum in feasible_cases(range(30)):
        early = [job.replace(name=f"early-{job.name}", after=[]) for job in instance.jobs[:2]]
        late = [job.replace(after=[*job.after, early[0].name]) for job in shifted(instance, 2_592_000).jobs]
        both = instance.replace(jobs=[early[0], *late, early[1]])
        result = ddcopt.solve(both, time_limit=600)
        assert (result.status, result.makespan) == ("optimal", 2_592_000 + optimum), instance.name
        assert ddcopt.check(both, result) == []


def test_an_early_job_that_waits_for_a_late_one_is_not_left_behind():
    instance = on_one_pool(2, (0, 1, 50), (9, 2, 50), (4, 1, 50))
    waiting = Job(name="waiting", work=0, after=[instance.jobs[0].name])
    assert ddcopt.solve(instance.replace(jobs=[*instance.jobs, waiting])).makespan == 63


def test_the_search_finds_the_same_schedule_on_any_clock():
    instance = ddcopt.load(CASES / "bench/cxl-30-1.json")
    far = shifted(instance, FAR)
    far = far.replace(jobs=[*far.jobs, Job(name="early", work=5, demand={"cpu": 1})])
    here, there = (
        ddcopt.solve(i, "search", iterations=500, workers=1, time_limit=600) for i in (instance, far)
    )
    assert (there.makespan - FAR, there.lower_bound - FAR) == (here.makespan, here.lower_bound)


def test_the_unit_divides_every_possible_duration_and_keeps_the_optimum():
    scaled = 0
    for instance, _ in feasible_cases(range(45)):
        jobs = [
            job.replace(work=job.work * 700, sensitivity=job.sensitivity * 7000, release=job.release * 700)
            for job in instance.jobs
        ]
        instance = instance.replace(jobs=jobs)
        unit = time_unit(Problem(instance))
        assert not any(row.end % unit for job in jobs for row, _ in allowed_placements(instance, job))
        if unit > 1:
            scaled += 1
            result = ddcopt.solve(instance, time_limit=600)
            assert (result.status, result.makespan) == ("optimal", brute_force(instance)), instance.name
            assert ddcopt.check(instance, result) == []
    assert scaled >= 15
