"""A rounded problem is a relaxation or a restriction of the true one, however unequal its parts are."""

import random
from decimal import Decimal
from functools import cache

import pytest

from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.sequence import BoundSequence, choose_rounding
from ddcopt.exact.cpsat.proving import Prover, pack_long_jobs
from ddcopt.methods.warm_start import start_at_once
from ddcopt.problem.classes import class_table
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import FINEST, Rounding, rounded_problem
from ddcopt.problem.tables import Problem
from tests.support.brute_force import brute_force
from tests.support.perturbed import perturbed
from tests.support.random_instances import random_instance
from tests.support.runs import feasible_cases, new_run

ROUNDINGS = [Rounding(FINEST, FINEST), Rounding(400, None), Rounding(None, 320), Rounding(10**6, 1000)]


@cache
def unequal_cases():
    cases = [perturbed(instance, n, 0.15) for n, (instance, _) in enumerate(feasible_cases(range(45)))]
    return [(instance, optimum) for instance in cases if (optimum := brute_force(instance)) is not None]


def options(problem, job):
    listed = placements_of(problem).every(problem.shape_of[job])
    return {(f.split.share, f.pools): (problem.duration(job, f.pace), f.uses) for f in listed}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_each_placement_gets_no_harder_from_the_restriction_to_the_relaxation(rounding):
    for seed in range(40):
        problem = Problem(perturbed(random_instance(seed, jobs=6), seed, 0.15))
        restricted, relaxed = (rounded_problem(problem, rounding, relax=relax) for relax in (False, True))
        for harder, easier in ((restricted, problem), (problem, relaxed)):
            assert all(map(int.__le__, harder.capacity, easier.capacity))
            for job in range(len(problem.jobs)):
                easy = options(easier, job)
                for placement, (duration, uses) in options(harder, job).items():
                    assert easy[placement][0] <= duration, seed
                    assert all(amount <= uses[resource] for resource, amount in easy[placement][1].items())


def test_the_classes_of_a_group_cover_every_placement():
    def effect(problem, footprint):
        group = problem.topology.resource_class
        return footprint.pace, tuple(sorted((group[r], amount) for r, amount in footprint.uses.items()))

    for seed in range(150):
        relaxed = rounded_problem(
            Problem(perturbed(random_instance(seed), seed, 0.1)), ROUNDINGS[3], relax=True
        )
        for shape, classes in zip(relaxed.shapes, class_table(relaxed).classes, strict=True):
            every = {effect(relaxed, footprint) for footprint in placements_of(relaxed).every(shape)}
            assert every == {effect(relaxed, footprint) for footprint in classes}, seed


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_every_bound_on_the_relaxation_is_sound(rounding):
    above_the_path = 0
    for instance, optimum in unequal_cases():
        run = new_run(instance, gap=-1)
        start_at_once(run)
        path, bounds = run.lower_bound, BoundSequence(run, thorough=True, rounding=rounding)
        for step in (bounds.area, bounds.patterns, bounds.moments):
            step(600)
            assert verify_certificate(Problem(instance), run.certificate) == [], instance.name
        pack_long_jobs(bounds, 600)
        if run.lower_bound < run.value:
            Prover(bounds).bound_by_largest_jobs(0.03)
            Prover(bounds).ladder.climb(0.07)
        assert run.lower_bound <= optimum, instance.name
        above_the_path += run.lower_bound > path
    assert above_the_path >= 10


def test_parts_that_differ_by_a_thousandth_are_as_few_classes_as_equal_ones():
    rng = random.Random(0)
    instance = next(instance for instance, _ in feasible_cases([3]) if instance.name.startswith("crowded"))
    host = instance.datacenter.pools[0]
    hosts = [host.replace(name=f"h{n}", capacity=8 + Decimal(rng.randint(0, 8)) / 1000) for n in range(40)]
    site = instance.datacenter.replace(pools=[*hosts, instance.datacenter.pools[-1]])
    problem = Problem(instance.replace(datacenter=site))
    rounding = choose_rounding(problem, 60, lambda: False)
    assert len(set(rounded_problem(problem, rounding, relax=True).topology.orbit)) == 3
