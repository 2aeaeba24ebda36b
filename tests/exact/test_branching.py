"""The branch and bound alone, from a poor schedule, against brute force and against CP-SAT."""

import random

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.checking.schedules import check_result
from ddcopt.exact.branching import tree
from ddcopt.exact.cpsat.modes import modes_of
from ddcopt.problem.tables import rows_of
from tests.bounds.test_long_jobs import mixed_lengths
from tests.support.brute_force import solved_random_instance
from tests.support.random_instances import random_instance
from tests.support.runs import feasible_cases, new_run

pytestmark = pytest.mark.usefixtures("kernels")


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    """Prices change and the table of visited nodes overflows, even in a small tree."""
    monkeypatch.setattr(tree, "_NODES_PER_CALL", 7)
    monkeypatch.setattr(tree, "_TABLE_SIZE", 4000)
    monkeypatch.setattr(tree, "_BUCKETS", 64)


def proven_makespan(instance):
    """None where the branch and bound does not take the instance."""
    bounds = BoundSequence(new_run(instance))
    bounds.area(600)
    run = new_run(instance)
    run.problem = problem = bounds.run.problem
    bookings, now = {}, max(problem.release) + 1
    while len(bookings) < len(problem.jobs):
        for job, earlier in enumerate(problem.predecessors):
            if job not in bookings and bookings.keys() >= set(earlier):
                bookings[job] = problem.book(job, now, modes_of(problem).of_job(job)[0].footprint)
                now = bookings[job].end
    run.offer_schedule([bookings[job] for job in sorted(bookings)])
    search = tree.branch_and_bound_for(run, bounds.prices)
    if search is None:
        return None
    search.go_on(600)
    rows = rows_of(problem, run.schedule)
    assert check_result(instance, ddcopt.Result(status="feasible", makespan=run.value, schedule=rows)) == []
    assert run.lower_bound == run.value
    return run.value


def project(seed):
    """Ten jobs, some of them twins, that share three resources."""
    rng = random.Random(seed)
    kinds, jobs = ["a", "b", "c"], []
    for number in range(10):
        if jobs and rng.random() < 0.2:
            jobs.append(rng.choice(jobs).replace(name=f"j{number}"))
            continue
        timing = {"work": rng.randint(0, 9), "release": rng.choice([0, 0, 0, 6]) * (seed % 2)}
        after = [job.name for job in jobs if rng.random() < 0.06]
        demand = {kind: rng.randint(1, 6) for kind in kinds}
        jobs.append(Job(name=f"j{number}", demand=demand, after=after, **timing))
    site = Datacenter(pools=[Pool(name=kind, kind=kind, capacity=10) for kind in kinds])
    return Instance(name=f"project-{seed}", datacenter=site, jobs=jobs)


def assert_agreement(cases):
    answers = [(instance.name, proven_makespan(instance), optimum) for instance, optimum in cases]
    assert [answer for answer in answers if answer[1] not in (None, answer[2])] == []
    assert sum(found is not None for _, found, _ in answers) > 0.7 * len(answers)


def test_agrees_with_brute_force():
    assert_agreement([*feasible_cases(range(90)), *map(mixed_lengths, range(20))])


def test_agrees_with_brute_force_over_millions_of_ticks():
    cases = [solved_random_instance(seed, stretch=1_234_567) for seed in range(25)]
    assert_agreement([(instance, optimum) for instance, optimum in cases if optimum is not None])


def test_agrees_with_cpsat_on_more_jobs():
    instances = [*map(project, range(12)), *(random_instance(seed, jobs=8) for seed in range(12))]
    results = [
        (instance, ddcopt.solve(instance, "cpsat", workers=1, time_limit=600)) for instance in instances
    ]
    assert_agreement([(instance, result.makespan) for instance, result in results if result.schedule])
