"""Every objective on every optimiser, against enumeration."""

import pytest

import ddcopt
from tests.support.enumeration import SUMS, deadlines, optimum, small_instance

SEEDS = range(6, 16)


@pytest.fixture(scope="module")
def cost_kernels():
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels("makespan", "costs")


def case(seed):
    """An instance, and no deadline, a tight one or a loose one. Every fifth has long jobs on a far clock."""
    instance = small_instance(seed, 1000, 1_700_000_000) if seed % 5 == 4 else small_instance(seed)
    return instance, deadlines(instance)[seed % 3]


@pytest.mark.parametrize("objective", SUMS)
def test_auto_proves_the_optimum(objective, cost_kernels):
    for seed in SEEDS:
        instance, finish_by = case(seed)
        result = ddcopt.solve(instance, objective=objective, finish_by=finish_by, workers=1)
        assert (result.status, result.value) == ("optimal", *optimum(instance, (objective,), finish_by)), seed
        assert ddcopt.check(instance, result) == []


@pytest.mark.parametrize("objective", SUMS)
def test_the_search_finds_the_optimum(objective, cost_kernels):
    for seed in SEEDS:
        instance, finish_by = case(seed)
        start = ddcopt.solve(instance, "cpsat", workers=1)
        result = ddcopt.solve(
            instance,
            "search",
            objective=objective,
            finish_by=finish_by,
            workers=1,
            iterations=1500,
            start=start,
        )
        assert (result.value,) == optimum(instance, (objective,), finish_by), seed
