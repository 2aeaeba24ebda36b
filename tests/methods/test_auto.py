"""`auto` and `cpsat` as a user meets them."""

import signal

import pytest

import ddcopt
from ddcopt import Job
from ddcopt.errors import UnsoundResult
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.methods.lookup import POLICY_NAMES
from tests.support.brute_force import solved_random_instance
from tests.support.cases import CASES, EXPECTED, TINY, on_one_pool, two_jobs
from tests.support.runs import feasible_cases, new_run

pytestmark = pytest.mark.usefixtures("kernels")
exact = pytest.mark.parametrize(("method", "workers"), [("auto", 1), ("auto", 2), ("cpsat", 2)])


def proof(instance, method, workers):
    result = ddcopt.solve(instance, method, workers=workers, time_limit=600)
    assert ddcopt.check(instance, result) == []
    return result.status, result.makespan


@exact
def test_the_tiny_cases(method, workers):
    for name, optimum in TINY.items():
        assert proof(CASES / name, method, workers) == (
            "infeasible" if optimum is None else "optimal",
            optimum,
        )


@exact
def test_agrees_with_brute_force(method, workers):
    for instance, optimum in feasible_cases(range(90)):
        assert proof(instance, method, workers) == ("optimal", optimum), instance.name


@exact
def test_agrees_with_brute_force_over_millions_of_ticks(method, workers):
    for seed in range(25):
        instance, optimum = solved_random_instance(seed, stretch=1_234_567)
        assert proof(instance, method, workers)[1] == optimum, seed


@pytest.mark.parametrize("method", ["auto", "cpsat"])
def test_the_twelve_job_cases(method):
    for name in (name for name in EXPECTED if "-12-" in name):
        assert proof(CASES / name, method, 2) == ("optimal", int(EXPECTED[name]["optimum"])), name


@pytest.mark.parametrize("method", ["auto", "cpsat", "search"])
def test_small_inputs(method):
    idle = on_one_pool(1).replace(jobs=[Job(name="idle", work=3)])
    back_to_back = on_one_pool(2, (10, 2), (5, 2, 10))
    for instance, optimum in [(two_jobs(), 128), (on_one_pool(1), 0), (idle, 3), (back_to_back, 15)]:
        assert ddcopt.solve(instance, method, time_limit=1).makespan == optimum


def test_auto_stops_within_the_gap_asked_for():
    result = ddcopt.solve(CASES / "bench/risa-100-1.json", gap=0.1, time_limit=600)
    assert result.stop_reason == "gap"
    assert 0 < result.gap <= 0.1
    assert ddcopt.check(CASES / "bench/risa-100-1.json", result) == []


def test_auto_is_never_worse_than_a_policy():
    name = "bench/dredbox-100-1.json"
    assert ddcopt.solve(CASES / name, time_limit=4).makespan <= min(
        int(EXPECTED[name][p]) for p in POLICY_NAMES
    )


@pytest.mark.parametrize("method", ["auto", "cpsat", "search"])
def test_a_start_is_never_made_worse(method):
    instance = CASES / "bench/cxl-30-1.json"
    start = ddcopt.solve(instance, "score")
    assert ddcopt.solve(instance, method, start=start, time_limit=0.01).makespan <= start.makespan


def test_200_jobs_on_18_racks_in_a_second():
    instance = ddcopt.generate("risa", jobs=200, racks=18)
    assert ddcopt.solve(instance, time_limit=1).schedule
    with pytest.raises(ddcopt.MethodRefused, match="use the method auto"):
        ddcopt.solve(instance, "cpsat", time_limit=1)


@pytest.mark.parametrize(
    ("method", "name", "activity"),
    [("auto", "cxl-30-1", "search"), ("auto", "risa-100-1", "search"), ("cpsat", "cxl-30-1", "CP-SAT")],
)
def test_ctrl_c_keeps_the_best_schedule(method, name, activity):
    pressed = []

    def press(moment):
        if moment.activity == activity and not pressed:
            pressed.append(moment.makespan)
            signal.raise_signal(signal.SIGINT)

    result = ddcopt.solve(CASES / f"bench/{name}.json", method, time_limit=600, progress=press)
    assert result.stop_reason == "interrupted"
    assert result.makespan <= pressed[0]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_error_in_one_thread_ends_the_others(monkeypatch):
    monkeypatch.setattr(Prover, "close_gap", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ddcopt.solve(CASES / "bench/risa-30-1.json", time_limit=600, workers=2)


def test_a_bound_above_a_schedule_is_never_reported():
    run = new_run(two_jobs())
    run.offer_schedule([], 128)
    with pytest.raises(UnsoundResult):
        run.offer_bound(129, "a wrong bound")
