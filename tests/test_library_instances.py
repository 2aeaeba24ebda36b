"""The bundled instances are what instances/build.py makes, and have the properties that it promises."""

from collections import Counter

import pytest

import ddcopt
from ddcopt import catalog
from ddcopt.problem.tables import Problem
from instances import binding, build
from tests.support.brute_force import brute_force
from tests.support.cases import on_one_pool


def test_the_files_are_what_the_script_builds():
    built = {instance.name: instance.digest for instance in build.library()}
    assert built == {name: ddcopt.load(name).digest for name in built}
    assert len(set(built.values())) == len(built) > 90


def test_each_generated_instance_is_in_one_suite_by_difficulty():
    suites = catalog.suites()
    graded = Counter(name for suite in ("small", "medium", "large") for name in suites[suite].instances)
    families = {variant.family for variant in build.VARIANTS}
    assert graded == Counter(name for family in families for name in suites[family].instances)
    assert len(suites["variants"].instances) == len(build.VARIANTS)


@pytest.mark.parametrize("seed", range(1, 9))
def test_the_bounds_that_choose_seeds_are_sound(seed):
    jobs = ddcopt.generators.workload("cxl", jobs=4, seed=seed)
    instance = on_one_pool(48, *((job.work, job.demand["cpu"]) for job in jobs))
    assert 0 < max(build.simple_bounds(Problem(instance))) <= brute_force(instance)


@pytest.mark.parametrize("relax", binding.RELAXATIONS.values())
def test_a_relaxation_keeps_every_schedule_valid(relax):
    instance = ddcopt.load("cxl-small")
    relaxed = relax(instance)
    assert relaxed.digest != instance.digest
    schedule = ddcopt.solve(instance, "score").replace(digest=None, lower_bound=None, certificate=None)
    assert ddcopt.check(relaxed, schedule.replace(status="feasible")) == []
