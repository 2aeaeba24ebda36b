"""Each bound on a sum over the jobs alone, against enumeration."""

import math

import numpy as np
import pytest

import ddcopt
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.critical_path import cost_of_earliest_ends
from ddcopt.bounds.time_prices import TimePrices
from ddcopt.methods.warm_start import start_at_once
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem import classes
from ddcopt.problem.rounding import Rounding
from ddcopt.problem.tables import Problem
from tests.support.enumeration import SUMS, deadlines, optimum, small_instance

SEEDS = range(10, 18)


def lp_bounds(instance, objective, finish_by, rounding=None, rounds=6):
    first = Run(Problem(instance), Options(600))
    start_at_once(first)
    run = Run(first.problem, Options(600, gap=-math.inf), Question(find_objective(objective), finish_by))
    run.offer_schedule(first.schedule)
    bounds = CostBounds(run, rounding)
    bounds.price_resources()
    assert bounds.prepare()
    bounds.improve(600, rounds)
    return bounds


def sound_bound(instance, objective, finish_by, rounding=None):
    """The LP's bound, once it is held against the optimum and its certificate is verified."""
    run = lp_bounds(instance, objective, finish_by, rounding).run
    assert (run.lower_bound or 0) <= optimum(instance, (objective,), finish_by)[0], instance.name
    if run.certificate is not None:
        assert verify_certificate(Problem(instance), run.certificate, run.question) == []
    return run.lower_bound or 0


@pytest.mark.parametrize("objective", SUMS)
def test_no_bound_exceeds_the_optimum_and_the_lp_sees_contention(objective):
    gains = 0
    for seed in SEEDS:
        instance = small_instance(seed, *[(1, 0), (1, 0), (1000, 1_700_000_000)][seed % 3])
        alone = cost_of_earliest_ends(Problem(instance), find_objective(objective).cost)
        assert alone <= optimum(instance, (objective,))[0]
        for finish_by in deadlines(instance)[:2]:
            unpriced = lp_bounds(instance, objective, finish_by, rounds=1).lp.value
            gains += sound_bound(instance, objective, finish_by) > max(alone, unpriced)
    assert gains


@pytest.mark.parametrize("objective", SUMS)
def test_a_rounded_problem_gives_a_bound_for_the_true_one(objective):
    for seed in SEEDS[:6]:
        instance = small_instance(seed)
        sound_bound(instance, objective, deadlines(instance)[seed % 3], Rounding(10**6, 1000))


@pytest.mark.parametrize("objective", SUMS)
def test_a_sample_of_the_classes_gives_a_bound_for_all(objective, monkeypatch):
    monkeypatch.setattr(classes, "CLASS_BUDGET", 0)
    for seed in SEEDS[:6]:
        instance = small_instance(seed)
        sound_bound(instance, objective, deadlines(instance)[seed % 3], Rounding())


@pytest.mark.parametrize("objective", SUMS)
def test_any_prices_give_a_bound_and_no_start_is_overlooked(objective):
    rng = np.random.default_rng(0)
    for seed in SEEDS:
        instance = small_instance(seed)
        finish_by = deadlines(instance)[seed % 3]
        options = lp_bounds(instance, objective, finish_by, rounds=0).lp.modes
        for _ in range(5):
            times = np.unique(rng.integers(0, 30, 6))
            shape = len(times) - 1, options.shares.shape[1]
            table = rng.integers(0, 10 ** rng.integers(1, 5), shape) * (rng.random(shape) < 0.5)
            prices = TimePrices(options, times, table, 10, 2**14)
            assert prices.bound() <= optimum(instance, (objective,), finish_by)[0]
            every_option, every_start = np.mgrid[: len(options.job), :200].reshape(2, -1)
            allowed = (options.earliest[every_option] <= every_start) & (
                every_start <= options.latest[every_option]
            )
            tried, least = every_option[allowed], np.full(len(instance.jobs), 2**62)
            np.minimum.at(least, options.job[tried], prices.payments(tried, every_start[allowed]))
            assert prices.least_payments().tolist() == least.tolist()


def one_at_a_time():
    """Four jobs that each fill the host. Shortest first gives the least flow, 1 + 3 + 6 + 10."""
    jobs = [ddcopt.Job(name=f"j{work}", work=work, demand={"cpu": 4}) for work in (4, 2, 3, 1)]
    site = ddcopt.Datacenter(pools=[ddcopt.Pool(name="host", kind="cpu", capacity=4)])
    return ddcopt.Instance(datacenter=site, jobs=jobs)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda proof: {"bound": proof["bound"] + 1}, "but proves only"),
        (lambda proof: {"prices": [[0] * len(row) for row in proof["prices"]]}, "but proves only"),
        (lambda proof: {"times": proof["times"][::-1]}, "the times must rise"),
        (lambda proof: {"prices": proof["prices"][1:]}, "a row for each supply"),
        (lambda proof: {"prices": [[2**61] * len(row) for row in proof["prices"]]}, "too large"),
        (lambda proof: {"divisor": 0}, "certificate.divisor"),
        (lambda proof: {"kind": "fluid model", "bound": 21}, "but proves only 20"),
    ],
)
def test_a_changed_certificate_is_refused(change, complaint):
    run = lp_bounds(one_at_a_time(), "flow", None).run
    proof = run.certificate | change(run.certificate)
    [fault] = verify_certificate(run.problem, proof, run.question)
    assert complaint in fault


def test_a_certificate_for_a_deadline_does_not_hold_without_it():
    any_end = Question(find_objective("energy"))
    refused = 0
    for seed in SEEDS:
        instance = small_instance(seed)
        run = lp_bounds(instance, "energy", deadlines(instance)[1]).run
        if (run.lower_bound or 0) > optimum(instance, ("energy",))[0]:
            assert verify_certificate(Problem(instance), run.certificate, any_end)
            refused += 1
    assert refused


def test_bound_lists_the_bounds_of_an_objective(cli, tmp_path):
    table = ddcopt.bound(one_at_a_time(), objective="flow")
    assert table["bound"].tolist() == ["each job alone", "fluid model", "time-indexed LP"]
    assert table["value"][0] == 10 and table["value"][1] == 20 and 18 <= table["value"][2] <= 20
    one_at_a_time().write(path := tmp_path / "four.json")
    shown = cli("bound", path, "--objective", "flow", "--finish-by", "10%")
    assert "No schedule that ends by 11 has less flow than" in shown.out
    for objective in ("makespan", "latency"):
        refuted = cli("bound", path, "--objective", objective, "--finish-by", 9)
        assert refuted.code == 1 and "none is shorter than 10" in refuted.out
