"""The cases with gangs, whose optima two separate programs agree on."""

from itertools import product

import pytest

import ddcopt
from ddcopt.exact.sat.refuting import SOURCE
from tests.support.gangs import GANG_OPTIMA, gang_optimum

OBJECTIVES = ("makespan", "flow", "late", "tardiness", "slowdown")
QUESTIONS = list(product(GANG_OPTIMA, OBJECTIVES))
# A stride that is prime to the number of objectives meets each of them in turn.
SOLVES = [("auto", *question) for question in QUESTIONS]
SOLVES += [("cpsat", *question) for question in QUESTIONS[::6]]
SOLVES += [("milp", *question) for question in QUESTIONS[3::16]]


def short_name(value):
    return getattr(value, "stem", value)


@pytest.mark.parametrize(("method", "path", "objective"), SOLVES, ids=short_name)
def test_the_optimum_is_proved(method, path, objective):
    result = ddcopt.solve(path, method, objective=objective, time_limit=600, workers=1)
    assert (result.status, result.value) == ("optimal", GANG_OPTIMA[path][objective])


@pytest.mark.parametrize(("path", "objective"), QUESTIONS, ids=short_name)
def test_the_brute_force_finds_the_optimum(path, objective):
    assert gang_optimum(ddcopt.load(path), (objective,)) == (GANG_OPTIMA[path][objective],)


@pytest.mark.parametrize("first", ["CP-SAT", SOURCE])
def test_either_prover_contradicts_a_false_optimum_and_confirms_the_true_one(first):
    path = next(iter(GANG_OPTIMA))
    best = ddcopt.solve(path, "cpsat", workers=1).replace(bound_source=first)
    assert ddcopt.confirm(path, best).status == "confirmed"
    rows = [row.replace(start=row.start + 1, end=row.end + 1) for row in best.schedule]
    later = ddcopt.Result(status="feasible", makespan=best.makespan + 1, schedule=rows, bound_source=first)
    assert ddcopt.confirm(path, later).shorter.makespan == GANG_OPTIMA[path]["makespan"]
