"""Each part by itself against brute force, with no policy's selection and no other bound to help it."""

import random

import numpy as np
import pytest

import ddcopt
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.pooled_lp import PooledRelaxation, bound_by_prices, pool_whole_kinds, pooled
from ddcopt.checking.schedules import check_schedule
from ddcopt.exact.admission import Packing, solve_exactly
from ddcopt.objectives import BLOCKING
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import DROPPED, Problem, rows_of
from tests.support.admission import solved_admission
from tests.support.cases import on_one_pool


def bound(instance, pool=pooled, **options):
    problem = Problem(instance)
    return PooledRelaxation(problem, pool(problem), **options).solve(600, lambda: False)[0]


def test_the_random_instances_drop_jobs_and_cross_racks():
    cases = [solved_admission(seed) for seed in range(60)]
    assert sum(admitted < len(instance.jobs) for instance, (admitted, _) in cases) >= 20
    assert sum(inter_rack > 0 for _, (_, inter_rack) in cases) >= 8


@pytest.mark.parametrize("method", ["cpsat", "milp"])
@pytest.mark.parametrize("fine", [False, True])
def test_the_exact_models_agree_with_brute_force(method, fine):
    for seed in range(25 if fine else 60):
        instance, optimum = solved_admission(seed, fine)
        run = Run(problem := Problem(instance), Options(time_limit=600), Question(BLOCKING))
        run.offer_schedule([DROPPED] * len(instance.jobs))
        run.offer_bound(0, "")
        solve_exactly(run, method)
        rows = rows_of(problem, run.schedule)
        dropped = {job.name for job in instance.jobs} - {row.job for row in rows}
        assert check_schedule(instance, rows, dropped) == []
        assert (len(rows), run.second_value) == optimum, seed
        assert (run.lower_bound, run.second_bound) == (run.value, run.second_value), seed


@pytest.mark.parametrize("pool", [pooled, pool_whole_kinds])
def test_the_bounds_hold_and_mostly_meet_the_optimum(pool):
    met = 0
    for seed in range(60):
        instance, (admitted, inter_rack) = solved_admission(seed)
        most = bound(instance, pool)
        assert most >= admitted, seed
        assert bound(instance, pool, one_rack_only=True) >= admitted - inter_rack, seed
        met += most == admitted < len(instance.jobs)
    assert met >= 10


def test_any_prices_give_a_valid_bound():
    rng = random.Random(0)
    for seed in range(60):
        instance, (admitted, _) = solved_admission(seed)
        relaxation = PooledRelaxation(problem := Problem(instance), pooled(problem))
        for _ in range(10):
            prices = [rng.choice([0, 0, 0, 1, 2.5, -1, np.nan, np.inf]) for _ in range(relaxation.row_count)]
            assert bound_by_prices(relaxation, np.array(prices)) >= admitted, seed


def test_the_bound_counts_loads_above_half_a_pool():
    pools = [ddcopt.Pool(name=f"p{number}", kind="cpu", capacity=100) for number in range(4)]
    instance = on_one_pool(1, *((5, 51 + job) for job in range(7)))
    assert bound(instance.replace(datacenter=ddcopt.Datacenter(pools=pools))) == 4


def test_too_many_coefficients_are_refused_before_the_rows_are_built(monkeypatch):
    monkeypatch.setattr("ddcopt.exact.admission.MAX_ENTRIES", 2)
    with pytest.raises(ddcopt.MethodRefused, match=r"3 coefficients.*auto"):
        Packing(Problem(on_one_pool(1, (5, 1), (5, 1), (5, 1))))
