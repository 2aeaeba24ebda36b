"""The bounds that rest on long jobs, each alone against brute force."""

import random
from functools import cache

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.critical_path import critical_path
from ddcopt.bounds.prices import Moments
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.cpsat.proving import pack_long_jobs
from ddcopt.exact.cpsat.solving import Relaxation, Verdict, solve_within
from ddcopt.problem.tables import Problem
from tests.support.brute_force import brute_force
from tests.support.cases import on_one_pool
from tests.support.runs import feasible_cases, new_run


@cache
def mixed_lengths(seed):
    """Long and short jobs that queue, some with releases and predecessors; and the optimum."""
    rng = random.Random(seed)
    host = {"kind": "cpu", "capacity": 8, "parent": "rack", "local_memory": 6}
    pools = [Pool(name=f"host{n}", speed=rng.choice([1, 1, 1.25]), **host) for n in range(rng.choice([1, 2]))]
    pools.append(Pool(name="pool", kind="memory", capacity=7, parent="rack", bandwidth=10))
    jobs = [
        Job(
            name=f"j{n}",
            work=rng.choice([0, 7, 30, 600, 900, 900, rng.randint(500, 1000)]),
            demand={"cpu": rng.randint(2, 5), "memory": rng.randint(2, 5)},
            bandwidth={"memory": rng.choice([0, 4, 6])},
            sensitivity=rng.choice([0, 0.3]),
            release=rng.choice([0, 0, 150, 700]) * (seed % 2),
            after=[f"j{rng.randrange(n)}"] if n and seed % 3 == 0 and rng.random() < 0.3 else [],
        )
        for n in range(5)
    ]
    site = Datacenter(switches=[Switch(name="rack", latency=100)], pools=pools, remote_shares=[0, 1])
    instance = Instance(name=f"mixed-{seed}", datacenter=site, jobs=jobs)
    return instance, brute_force(instance)


def cases(count):
    return [*map(mixed_lengths, range(count)), *feasible_cases(range(count // 2))]


def after_the_area_lp(instance):
    bounds = BoundSequence(new_run(instance), thorough=True)
    bounds.area(600)
    return bounds


def test_a_job_covers_as_many_moments_as_claimed_wherever_it_starts():
    for horizon in range(1, 14):
        for number in range(1, 8):
            moments = Moments(horizon, number)
            for duration in range(horizon + 1):
                for start in range(horizon - duration + 1):
                    first = moments.passed(start) + 1
                    for moment in range(first, first + moments.covered(duration)):
                        assert moment <= number
                        assert start * (number + 1) <= moment * horizon < (start + duration) * (number + 1)


def test_the_moment_lp_is_sound_certified_and_often_stronger():
    gained = 0
    for instance, optimum in cases(70):
        bounds = after_the_area_lp(instance)
        before = bounds.run.lower_bound
        bounds.moments(600)
        assert bounds.run.lower_bound <= optimum, instance.name
        assert verify_certificate(Problem(instance), bounds.run.certificate) == []
        if bounds.run.lower_bound > before:
            gained += 1
            assert verify_certificate(Problem(instance), bounds.run.certificate | {"bound": optimum + 1})
    assert gained >= 15


def test_the_packing_is_sound_and_often_stronger():
    gained = 0
    for instance, optimum in cases(50):
        bounds = after_the_area_lp(instance)
        before = bounds.run.lower_bound
        assert pack_long_jobs(bounds, 600) <= optimum, instance.name
        gained += bounds.run.lower_bound > before
    assert gained >= 12


@pytest.mark.parametrize("moments", [2, 7, 100])
def test_cpsat_on_moments_never_refutes_the_optimum(moments):
    refuted = 0
    for instance, optimum in cases(50):
        bounds = after_the_area_lp(instance)
        scope = Relaxation(bounds.problem, range(len(instance.jobs)), moments)
        for most in {optimum, optimum + 1, max(optimum * 9 // 10, critical_path(bounds.problem))} - {0}:
            verdict = solve_within(bounds.run, bounds.prices, most, seconds=600, relaxation=scope)
            assert most < optimum or verdict is not Verdict.NONE_EXISTS, instance.name
            refuted += verdict is Verdict.NONE_EXISTS
        assert bounds.run.lower_bound <= optimum and bounds.run.schedule is None
    assert refuted >= 5


def test_nine_equal_jobs_on_two_places_are_proved_without_a_solver():
    instance = on_one_pool(16, *[(3600, 8)] * 9)
    result = ddcopt.solve(instance)
    assert (result.status, result.makespan, result.certificate["bound"]) == ("optimal", 18_000, 18_000)
    assert ddcopt.check(instance, result) == []
    assert ddcopt.check(on_one_pool(16, *[(3599, 8)] * 9), result.replace(digest=None))[-1].startswith("cert")


def test_bound_shows_the_long_jobs_where_they_prove_more():
    bounds = ddcopt.bound(on_one_pool(2, (1000, 1), (1001, 1), (1003, 1), (7, 1))).set_index("bound")["value"]
    assert bounds["pattern LP"] == 1506
    assert bounds["moment LP"] == 2000


def test_limits_on_some_nodes_alone_never_refute_the_optimum():
    refuted = 0
    for number, (instance, optimum) in enumerate(cases(24)):
        bounds = after_the_area_lp(instance)
        bounds.patterns(600)
        problem, orbit = bounds.run.problem, bounds.run.problem.topology.orbit
        chosen = random.Random(number).sample(sorted(set(orbit)), (len(set(orbit)) + 1) // 2)
        nodes = frozenset(node for node, first in enumerate(orbit) if first in chosen)
        relaxation = Relaxation(problem, range(len(problem.jobs)), nodes=nodes)
        before = bounds.run.lower_bound
        solve_within(bounds.run, bounds.prices, optimum + 3, seconds=600, relaxation=relaxation)
        assert bounds.run.lower_bound <= optimum, instance.name
        refuted += bounds.run.lower_bound > before
    assert refuted >= 3
