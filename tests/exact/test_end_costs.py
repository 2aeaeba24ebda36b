"""The weighted objectives on each exact model alone, against enumeration."""

import random
from fractions import Fraction

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.constraints import slope_in_small_numbers
from ddcopt.objectives.objective import EndCost
from tests.support.enumeration import WEIGHTED, optimum, weighted_instance

MODELS = ("cpsat", "milp-time", "milp-flow")


@pytest.fixture(autouse=True)
def solver_alone(monkeypatch):
    monkeypatch.setattr("ddcopt.methods.warm_start.offer_policy_schedules", lambda run: None)
    monkeypatch.setattr("ddcopt.bounds.cost_bounds.CostBounds.start", lambda *_, **__: None)


def cases(method, seed):
    """Small weights, huge ones that differ by 1, and long jobs on a far clock."""
    yield weighted_instance(seed)
    yield weighted_instance(seed + 2, heavy=10**8)
    if method != "milp-time":
        yield weighted_instance(seed + 5, 100_003, 1_700_000_000)


def one_machine(*jobs):
    site = Datacenter(pools=[Pool(name="host", kind="cpu", capacity=1)])
    return Instance(
        datacenter=site, jobs=[Job(name=f"j{n}", demand={"cpu": 1}, **j) for n, j in enumerate(jobs)]
    )


@pytest.mark.parametrize("method", MODELS)
@pytest.mark.parametrize("objective", WEIGHTED)
def test_each_model_proves_the_weighted_optimum(objective, method):
    for instance in cases(method, 5 + 2 * WEIGHTED.index(objective)):
        result = ddcopt.solve(instance, method, objective=objective, workers=1)
        assert (result.status, result.value) == ("optimal", *optimum(instance, (objective,)))
        assert ddcopt.check(instance, result) == []


@pytest.mark.parametrize("method", MODELS)
@pytest.mark.parametrize(("first", "second"), [("tardiness", "slowdown"), ("slowdown", "latency")])
def test_a_weighted_objective_is_kept_while_a_second_is_minimised(first, second, method):
    for instance in cases(method, 13):
        result = ddcopt.solve(instance, method, objective=first, then=second, workers=1)
        least = optimum(instance, (first, second))
        assert (result.status, result.value, result.second_value) == ("optimal", *least)


@pytest.mark.parametrize("method", MODELS)
def test_jobs_that_differ_only_in_weight_or_work_are_no_twins(method):
    by_weight = one_machine({"work": 4, "due": 4.5}, {"work": 4, "due": 4.5, "weight": 3})
    by_work = one_machine({"work": 12}, {"work": 11.5})  # both last 12 ticks
    assert ddcopt.solve(by_weight, method, objective="tardiness", workers=1).value == 4
    assert ddcopt.solve(by_work, method, objective="slowdown", workers=1).value == 1044 + 2000


@pytest.mark.parametrize("method", MODELS)
@pytest.mark.parametrize("objective", ["tardiness", "slowdown"])
def test_a_users_model_has_the_weighted_objective(objective, method):
    instance = weighted_instance(7, origin=1000)
    result = ddcopt.build_model(instance, method, objective=objective).solve(workers=1)
    assert (result.status, result.value) == ("optimal", *optimum(instance, (objective,)))


def test_cpsat_refuses_weights_that_would_overflow():
    instance = one_machine(*[{"work": 10**8, "weight": 10**9}] * 2)
    with pytest.raises(MethodRefused, match="weights"):
        ddcopt.build_model(instance, "cpsat", objective="flow")


def test_a_slope_in_small_numbers_gives_the_same_costs():
    rng = random.Random(0)
    for _ in range(200):
        end_cost = EndCost(1, 3, Fraction(rng.randint(1, 10**20), rng.randint(1, 10 ** rng.randint(19, 23))))
        latest_end = rng.randint(0, 60)
        small = end_cost._replace(slope=slope_in_small_numbers(end_cost, latest_end))
        assert small.slope.denominator <= 60
        assert all(small.at(end) == end_cost.at(end) for end in range(latest_end + 1))
