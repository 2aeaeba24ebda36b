import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.backends.child import ChildDied
from ddcopt.backends.run import Options, Run
from ddcopt.exact.milp.grid import rebuild
from ddcopt.methods import models
from ddcopt.problem.tables import Problem
from tests.support.cases import CASES, TINY, on_one_pool, two_jobs

both = pytest.mark.parametrize("method", ["milp-time", "milp-flow"])
QUEUE = on_one_pool(4, (3, 3), (4, 2), (5, 2), (2, 3), (3, 1))  # its optimum is 10


@pytest.fixture
def no_help(monkeypatch):
    """The MILP starts from a plain schedule and has to find the bound itself."""

    def start(run):
        run.offer_schedule(rebuild(run.problem, run.problem.release, [None] * len(run.problem.jobs)))
        return run

    monkeypatch.setattr(models, "warm_start", start)
    monkeypatch.setattr("ddcopt.bounds.sequence.BoundSequence.start", lambda *_, **__: None)


def solve(instance, method, **options):
    return ddcopt.solve(instance, method, **{"time_limit": 600, "workers": 1} | options)


@both
def test_the_tiny_cases(method, no_help):
    for name, optimum in TINY.items():
        result = solve(CASES / name, method)
        assert (result.status, result.makespan) == (
            "infeasible" if optimum is None else "optimal",
            optimum,
        ), name


@pytest.mark.parametrize("method", ["milp", "milp-time", "milp-flow"])
def test_small_inputs_with_and_without_a_warm_start(method, request):
    idle = on_one_pool(1).replace(jobs=[Job(name="idle", work=3)])
    back_to_back = on_one_pool(2, (10, 2), (5, 2, 10))
    for _ in range(2):
        for instance, optimum in [(two_jobs(), 128), (on_one_pool(1), 0), (idle, 3), (back_to_back, 15)]:
            result = solve(instance, method)
            assert (result.status, result.makespan) == ("optimal", optimum)
        request.getfixturevalue("no_help")


@both
def test_an_infeasible_job_is_named(method):
    result = solve(on_one_pool(64, (1, 65)), method)
    assert result.status == "infeasible"
    assert all(word in result.reason for word in ("j0", "65", "64"))


def test_one_thread_and_then_two(no_help):
    for workers in (1, 2):
        result = solve(QUEUE, "milp", workers=workers)
        assert (result.status, result.makespan, result.bound_source) == ("optimal", 10, "milp-time")


def test_two_solves_in_threads(no_help):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda method: solve(QUEUE, method), ["milp-time", "milp-flow"]))
    assert [result.lower_bound for result in results] == [10, 10]


@pytest.mark.parametrize("order", [("milp", "cpsat"), ("cpsat", "milp")])
def test_beside_cpsat_in_either_order(order):
    script = (
        "import importlib, ddcopt\n"
        f"for method in {order}:\n"
        "    importlib.import_module('ddcopt.backends.' + method.replace('milp', 'milp_solvers'))\n"
        f"    print(ddcopt.solve({str(CASES / 'tiny/odd-5-1.json')!r}, method, workers=1).lower_bound)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == [str(TINY["tiny/odd-5-1.json"])] * 2


def test_an_unknown_solver_is_bad_input(cli):
    outcome = cli("solve", "cxl-small", "--method", "milp", "--solver", "hihgs")
    assert outcome.code == 2 and "did you mean 'highs'" in outcome.err


@both
def test_200_jobs_on_18_racks_are_refused_before_any_work(method, monkeypatch):
    racks = [Switch(name=f"r{rack}", level="rack", parent="core") for rack in range(18)]
    kinds = ("cpu", "memory", "storage")
    pools = [
        Pool(name=f"{rack.name}-{kind}{box}", kind=kind, capacity=512, parent=rack.name, bandwidth=800)
        for rack in racks
        for kind in kinds
        for box in range(2)
    ]
    jobs = [Job(name=f"j{job}", work=50, demand=dict.fromkeys(kinds, 200)) for job in range(200)]
    instance = Instance(datacenter=Datacenter(switches=[Switch(name="core"), *racks], pools=pools), jobs=jobs)
    monkeypatch.delattr(models, "warm_start")
    with pytest.raises(ddcopt.MethodRefused, match="use the method auto"):
        solve(instance, method, time_limit=1)


def test_a_long_horizon_is_refused_by_milp_time_in_favour_of_milp_flow(no_help):
    instance = on_one_pool(1, *((9000 + job, 1) for job in range(10)))
    with pytest.raises(ddcopt.MethodRefused, match="use the method milp-flow"):
        solve(instance, "milp-time")


def test_the_deadline_ends_a_solve_that_is_still_building(no_help):
    result = solve(CASES / "bench/cxl-30-1.json", "milp-flow", time_limit=0.05)
    assert (result.status, result.stop_reason, len(result.schedule)) == ("feasible", "time limit", 30)


def test_ctrl_c_keeps_the_best_schedule(no_help):
    seen = []

    def interrupt_the_solver(moment):
        if "highs" in moment.activity and not seen:
            seen.append(moment.makespan)
            signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    result = solve(CASES / "bench/cxl-20-1.json", "milp-flow", progress=interrupt_the_solver)
    assert result.stop_reason == "interrupted" and result.makespan <= seen[0]
    assert signal.getsignal(signal.SIGINT) is before


def test_a_solver_that_dies_loses_nothing(monkeypatch):
    def die(*arguments, **options):
        raise ChildDied(-9)

    monkeypatch.setattr("ddcopt.backends.milp.run_in_child", die)
    run = Run(Problem(QUEUE), Options())
    run.offer_schedule(start := rebuild(run.problem, [0] * 5, [None] * 5))
    models.improve_by_milp(run, "milp", run.value)
    assert run.schedule is start and run.lower_bound is None and "signal 9" in run.notes[0]
