import random
import time

import pyomo.environ as pyo
import pytest

from ddcopt import InputError
from ddcopt.backends import milp_solvers
from ddcopt.backends.milp import Settings, installed_solver
from ddcopt.backends.milp_solvers import minimise


def covering_knapsack(seed):
    """A model and its optimum, which is so large that the default gap of 0.01% hides several units."""
    rng = random.Random(seed)
    weights = [rng.randint(3000, 6000) for _ in range(12)]
    need, sums = sum(weights) // 2, {0}
    for weight in weights:
        sums |= {total + weight for total in sums}
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(12), domain=pyo.Binary, initialize=1)
    chosen = sum(weight * model.x[item] for item, weight in enumerate(weights))
    model.cover = pyo.Constraint(expr=chosen >= need)
    model.objective = pyo.Objective(expr=chosen + 900_000)
    return model, 900_000 + min(total for total in sums if total >= need)


def reported(model, settings, warm):
    """How the solve ended, and the values and bounds that it reported."""
    values, bounds = [], []

    def report(kind, content):
        if kind == "solution":
            values.append(round(pyo.value(model.objective)))
        elif kind == "bound":
            bounds.append(content)

    return minimise(model, settings, warm, report), values, bounds


def solve(model, workers=1, warm=False):
    return reported(model, Settings("highs", time.time() + 600, workers, 0), warm)


def test_no_gap_is_left_at_an_optimum():
    for seed in range(3):
        model, optimum = covering_knapsack(seed)
        ending, values, bounds = solve(model)
        assert (ending, values[-1], max(bounds)) == ("optimal", optimum, optimum)


def test_the_thread_count_can_change_in_one_process():
    for workers in (1, 2, 1):
        model, optimum = covering_knapsack(1)
        assert solve(model, workers)[1][-1] == optimum


def test_the_start_is_the_first_solution():
    model, _ = covering_knapsack(1)
    everything = pyo.value(model.objective)
    assert solve(model, warm=True)[1][0] == everything


def test_an_infeasible_model_gives_no_solution_and_no_exception():
    model, _ = covering_knapsack(1)
    model.nothing = pyo.Constraint(expr=sum(model.x.values()) <= 1)
    assert solve(model)[:2] == ("infeasible", [])


@pytest.mark.parametrize(
    ("raw", "whole"),
    [
        (299.999999, [300]),
        (300.000001, [300]),
        (299.5, [300]),
        (float("nan"), []),
        (float("-inf"), []),
        (float("inf"), []),
    ],
)
def test_bounds_are_rounded_on_the_safe_side(monkeypatch, raw, whole):
    monkeypatch.setattr(milp_solvers, "_solve_with_highs", lambda *arguments: arguments[-1]("bound", raw))
    assert solve(None)[2] == whole


def test_solver_names():
    assert installed_solver(" HiGHS ") == installed_solver("appsi_highs") == "highs"
    with pytest.raises(InputError, match="did you mean 'gurobi'"):
        installed_solver("gurobbi")
    with pytest.raises(InputError, match="not installed"):
        installed_solver("baron")
