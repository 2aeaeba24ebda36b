"""Every objective on every optimiser, against enumeration."""

import pytest

import ddcopt
from tests.support.enumeration import SUMS, deadlines, optimum, small_instance

SEEDS = range(6, 16)
MODELS = ("cpsat", "milp-time", "milp-flow")


@pytest.fixture(scope="module")
def cost_kernels():
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels("makespan", "costs")


def case(seed):
    """An instance, and no deadline, a tight one or a loose one. Every fifth has long jobs on a far clock."""
    instance = small_instance(seed, 1000, 1_700_000_000) if seed % 5 == 4 else small_instance(seed)
    return instance, deadlines(instance)[seed % 3]


@pytest.fixture
def solver_alone(monkeypatch):
    """The policies and the LPs settle most small instances before a model is built."""
    monkeypatch.setattr("ddcopt.methods.warm_start.offer_policy_schedules", lambda run: None)
    monkeypatch.setattr("ddcopt.bounds.cost_bounds.CostBounds.start", lambda *_, **__: None)


@pytest.mark.parametrize("objective", SUMS)
def test_auto_proves_the_optimum(objective, cost_kernels):
    for seed in SEEDS:
        instance, finish_by = case(seed)
        result = ddcopt.solve(instance, objective=objective, finish_by=finish_by, workers=1)
        assert (result.status, result.value) == ("optimal", *optimum(instance, (objective,), finish_by)), seed
        assert ddcopt.check(instance, result) == []


@pytest.mark.parametrize("method", MODELS)
@pytest.mark.parametrize("objective", SUMS)
def test_each_model_proves_the_optimum(objective, method, solver_alone):
    for seed in SEEDS:
        if method == "milp-time" and seed % 5 == 4:  # thousands of ticks
            continue
        instance, finish_by = case(seed)
        result = ddcopt.solve(instance, method, objective=objective, finish_by=finish_by, workers=1)
        assert (result.status, result.value) == ("optimal", *optimum(instance, (objective,), finish_by)), seed


@pytest.mark.parametrize("method", ["auto", *MODELS])
def test_a_second_objective_is_least_among_the_optima_of_the_first(method, solver_alone, cost_kernels):
    pairs = [("makespan", "inter-rack"), ("energy", "makespan"), ("late", "flow"), ("latency", "energy")]
    pairs += [("flow", "latency"), ("inter-rack", "late")]
    for seed, (first, second) in zip((5, 7, 8, 11, 12, 13), pairs, strict=True):
        instance, finish_by = case(seed)
        result = ddcopt.solve(instance, method, objective=first, then=second, finish_by=finish_by, workers=1)
        least = optimum(instance, (first, second), finish_by)
        assert (result.status, result.value, result.second_value) == ("optimal", *least), seed
        assert ddcopt.check(instance, result) == []


@pytest.mark.parametrize("method", ["auto", *MODELS])
@pytest.mark.parametrize("objective", ["makespan", "energy"])
def test_an_impossible_deadline_is_infeasible_with_its_bound(objective, method):
    for seed in (5, 7, 8):
        instance = small_instance(seed)
        (least,) = optimum(instance, ("makespan",))
        result = ddcopt.solve(instance, method, objective=objective, finish_by=least - 1, workers=1)
        assert (result.status, result.lower_bound, result.value) == ("infeasible", least, None), seed


def test_a_deadline_that_is_only_not_met_in_time_is_unknown():
    result = ddcopt.solve("cxl-mixed-30-1", "risa", objective="flow", finish_by=1)
    assert result.status == "unknown"
    assert "deadline" in result.reason


@pytest.mark.parametrize("objective", SUMS)
def test_check_recomputes_the_value(objective):
    instance = small_instance(7)
    result = ddcopt.solve(instance, "score", objective=objective)
    assert ddcopt.check(instance, result) == []
    assert str(result.value) in ddcopt.check(instance, result.replace(value=result.value + 1))[0]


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
