import numpy as np
import pytest
from scipy import sparse

from ddcopt.backends.linear import INFINITY, LinearProgramme


def packing():
    """Every column comes twice, so that presolve has something to remove."""
    rng = np.random.default_rng(0)
    matrix = sparse.csc_array(rng.random((60, 200)) * (rng.random((60, 200)) < 0.2))
    costs = -rng.random(200)
    lp = LinearProgramme(np.full(60, -INFINITY), np.ones(60))
    lp.add_columns(matrix, costs)
    lp.add_columns(matrix, costs)
    return lp


def test_solves_that_are_cut_short_add_up_to_an_optimum():
    whole = packing()
    assert whole.solve(600)
    sliced = packing()
    sliced._highs.setOptionValue("simplex_iteration_limit", 10)  # in the place of the clock
    assert not sliced.solve(600)
    assert any(sliced.solve(600) for _ in range(100))
    assert sliced.objective == pytest.approx(whole.objective)
