import subprocess
import sys

import pytest

import ddcopt
from ddcopt.exact import multimode
from models import textbook_continuous_time, textbook_cpsat, textbook_time_indexed
from tests.support.brute_force import solved_random_instance
from tests.support.cases import CASES, TINY, on_one_pool, two_jobs

MODELS = [textbook_cpsat, textbook_time_indexed, textbook_continuous_time]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)


@every_model
def test_agrees_with_the_product_and_with_brute_force(model):
    cases = [solved_random_instance(seed, jobs=3) for seed in range(20)]
    for instance, optimum in [*cases, (on_one_pool(1), 0), (on_one_pool(1, (0, 1)), 0), (two_jobs(), 128)]:
        if model is textbook_time_indexed and optimum == 128:
            continue  # many seconds
        plain, product = model.solve(instance, 600, 1), ddcopt.solve(instance, "cpsat", workers=1)
        assert (plain.status, plain.makespan) == (product.status, optimum), instance.name


def test_cpsat_on_the_tiny_cases():
    assert {name: textbook_cpsat.solve(CASES / name).lower_bound for name in TINY} == TINY


def test_big_m_on_a_long_horizon_gives_a_valid_schedule_and_claims_nothing():
    instance = on_one_pool(1, (10**8 + 1, 1), (10**8, 1), (3, 1), (2, 1))
    result = textbook_continuous_time.solve(instance)
    assert (result.status, result.makespan, result.lower_bound) == ("feasible", 2 * 10**8 + 6, None)
    with pytest.raises(ddcopt.MethodRefused, match="auto"):
        textbook_time_indexed.solve(instance)


@every_model
def test_too_many_placements_are_refused(model, monkeypatch):
    monkeypatch.setattr(multimode, "MAX_MODES", 3)
    with pytest.raises(ddcopt.MethodRefused, match="auto"):
        model.solve(two_jobs())


def test_building_counts_towards_the_time_limit():
    assert textbook_cpsat.solve(two_jobs(), 1e-9).status == "unknown"


def test_runs_as_a_script(tmp_path):
    command = [sys.executable, textbook_cpsat.__file__, CASES / "tiny/odd-5-1.json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    assert f"optimal, makespan {TINY['tiny/odd-5-1.json']}" in printed
