"""Each MILP solver that is installed, and CP-SAT's options. A solver that is absent is skipped."""

import random
import shutil
import time
from types import SimpleNamespace

import pyomo.environ as pyo
import pytest
from pyomo.opt import SolverResults

import ddcopt
from ddcopt.backends.milp import Settings, installed_solver
from ddcopt.backends.solver_table import CPSAT, SOLVERS, solver_of, why_not_trusted
from ddcopt.exact.milp.grid import rebuild
from ddcopt.methods import models
from tests.backends.test_milp_backend import covering_knapsack, reported
from tests.support.brute_force import solved_random_instance
from tests.support.cases import CASES, on_one_pool

INTERFACES = [interface for solver in SOLVERS.values() for interface in solver.interfaces]
THREE = on_one_pool(2, (3, 1), (3, 1), (2, 1), (2, 1))  # its optimum is 5


@pytest.fixture(params=INTERFACES)
def solver(request):
    try:
        if installed_solver(request.param) == request.param:
            return request.param
    except ddcopt.InputError:
        pass
    pytest.skip(f"{request.param} is not installed")


@pytest.fixture
def no_help(monkeypatch):
    """The MILP starts from a plain schedule and has to find the bound itself."""

    def start(run):
        run.offer_schedule(rebuild(run.problem, run.problem.release, [None] * len(run.problem.jobs)))
        return run

    monkeypatch.setattr(models, "warm_start", start)
    monkeypatch.setattr("ddcopt.bounds.sequence.BoundSequence.start", lambda *_, **__: None)


def minimised(model, solver, seconds=600, **options):
    return reported(model, Settings(solver, time.time() + seconds, 1, 0, options), warm=True)


@pytest.mark.parametrize(
    ("method", "stretch"), [("milp-time", 1), ("milp-flow", 1), ("milp-flow", 1_000_003)]
)
def test_agrees_with_brute_force(solver, method, stretch, no_help):
    for seed in range(4):
        instance, optimum = solved_random_instance(seed, stretch=stretch)
        result = ddcopt.solve(instance, method, solver=solver, workers=1, time_limit=600)
        assert (result.makespan, result.lower_bound) == (optimum, optimum), seed


def test_the_default_gap_is_switched_off(solver):
    model, optimum = covering_knapsack(0)
    ending, values, bounds = minimised(model, solver)
    assert (ending, values[-1], max(bounds)) == ("optimal", optimum, optimum)


def test_a_users_gap_gives_no_false_bound(solver):
    for seed in range(3):
        model, optimum = covering_knapsack(seed)
        ending, values, bounds = minimised(model, solver, **{SOLVERS[solver_of(solver)].gap: "0.5"})
        assert max(bounds, default=0) <= optimum
        assert ending == "stopped" or values[-1] == optimum


def test_the_solution_and_the_bound_survive_a_time_limit(solver):
    """Market split: a solution is found at once, and no solver proves one optimal within hours."""
    rng, model = random.Random(1), pyo.ConcreteModel()
    model.x = pyo.Var(range(70), domain=pyo.Binary, initialize=0)
    model.short = pyo.Var(range(8), domain=pyo.NonNegativeIntegers)
    model.total = pyo.Var(domain=pyo.Integers, bounds=(0, 10**5))
    model.rows = pyo.ConstraintList()
    for short in model.short.values():
        weights = [rng.randrange(100) for _ in model.x]
        short.set_value(sum(weights) // 2)
        model.rows.add(sum(w * model.x[n] for n, w in enumerate(weights)) + short == short.value)
    model.rows.add(model.total == 7 + sum(model.short.values()))
    model.total.set_value(7 + sum(short.value for short in model.short.values()))
    model.objective = pyo.Objective(expr=model.total)
    ending, values, bounds = minimised(model, solver, seconds=1.1)
    assert ending == "stopped" and 7 <= max(bounds) < values[-1]


def test_the_log_shows_the_solver_at_work(solver, no_help, tmp_path):
    (log := tmp_path / "solver.log").write_text("an earlier run")
    result = ddcopt.solve(THREE, "milp", solver=solver, log=log)
    assert result.status == "optimal" and "log" not in result.options
    assert len(log.read_text().splitlines()) > 10 and "an earlier run" not in log.read_text()


@pytest.mark.parametrize("name", ["appsi_gurobi", "gurobi_persistent", "cplex_persistent", "appsi_cbc"])
def test_other_names_reach_the_same_solver(name, monkeypatch):
    monkeypatch.setattr("ddcopt.backends.milp._is_available", lambda interface: True)
    assert installed_solver(name) == SOLVERS[solver_of(name)].interfaces[0]


@pytest.mark.parametrize("verdict", ["optimal", "infeasible"])
def test_a_solver_outside_the_table_is_not_believed(verdict, monkeypatch):
    def claim(model, **keywords):
        results = SolverResults()
        results.solver.termination_condition = pyo.TerminationCondition(verdict)
        results.problem.lower_bound = pyo.value(model.objective)
        return results

    monkeypatch.setattr("ddcopt.backends.milp_solvers._load_solution", lambda *_: verdict == "optimal")
    monkeypatch.setattr(pyo, "SolverFactory", lambda name: SimpleNamespace(solve=claim))
    ending, _, bounds = minimised(covering_knapsack(0)[0], "ipopt")
    assert (ending, bounds) == ("stopped", [])


def test_an_option_that_cuts_off_the_optimum_costs_the_bound_and_not_the_truth(no_help):
    result = ddcopt.solve(THREE, "milp", solver_options={"objective_bound": 2})
    assert (result.status, result.lower_bound) == ("feasible", None)
    assert "objective_bound" in result.notes[0] and result.options["solver_options"] == {
        "objective_bound": "2"
    }


def test_a_harmless_option_reaches_the_solver_and_keeps_its_proof(no_help, tmp_path):
    result = ddcopt.solve(THREE, "milp", solver_options={"presolve": "off"}, log=tmp_path / "log")
    assert (result.status, result.notes) == ("optimal", ())
    assert "Presolving model" not in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    "option",
    ["relative_gap_limit=0.9", "absolute_gap_limit=1000", "fix_variables_to_their_hinted_value=true"],
)
def test_no_option_makes_cpsat_claim_too_much(option, cli, tmp_path):
    path, out, log = CASES / "bench/risa-12-3.json", tmp_path / "out.json", tmp_path / "log"
    best = ddcopt.solve(path, "cpsat", workers=1)
    assert best.status == "optimal" and best.bound_source == "CP-SAT"
    command = "solve", path, "--method", "cpsat", "--workers", 1, "--out", out, "--log", log
    assert cli(*command, "--solver-option", option).code == 0
    result = ddcopt.read_result(out)
    assert result.status == "feasible" and result.lower_bound <= best.makespan <= result.makespan
    assert option.partition("=")[0] in log.read_text()


def test_cpsat_without_its_presolve_gives_schedules_only():
    path = CASES / "bench/risa-12-3.json"
    result = ddcopt.solve(path, "cpsat", workers=1, solver_options={"cp_model_presolve": False})
    assert result.status == "feasible" and result.bound_source != "CP-SAT"
    assert "cp_model_presolve" in result.notes[0]
    assert why_not_trusted(CPSAT, {"cp_model_presolve": "true"}) is None


def test_glpk_takes_flags_without_a_value(no_help, tmp_path):
    if not shutil.which("glpsol"):
        pytest.skip("GLPK is not installed")
    flags = {"cuts": True, "dfs": None, "nointopt": "", "fpump": False}
    result = ddcopt.solve(THREE, "milp", solver="glpk", solver_options=flags, log=tmp_path / "log")
    assert (result.status, result.notes) == ("optimal", ())
    assert "--cuts --dfs --nointopt --write" in " ".join((tmp_path / "log").read_text().split())


def test_a_value_cannot_smuggle_in_a_second_option():
    assert why_not_trusted(CPSAT, {"num_workers": "2"}) is None
    assert why_not_trusted(CPSAT, {"num_workers": "2 presolve_inclusion_work_limit: 9"})


@pytest.mark.parametrize(
    ("method", "option", "message"),
    [
        ("cpsat", "num_wrokers=2", "did you mean 'num_workers'"),
        ("auto", "num_workers=many", "cannot take the value 'many'"),
        ("cpsat", "num_workers=-4", "CP-SAT rejects"),
        ("cpsat", "max_time_in_seconds=5", "give the time limit as such"),
        ("milp", "no_such_option=1", "HiGHS has no option no_such_option"),
        ("milp", "presolve", "KEY=VALUE"),
        ("milp", "presolve=on\nthreads=2", "one line"),
        ("risa", "threads=1", "risa uses no solver"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, method, option, message):
    outcome = cli("solve", "cxl-small", "--method", method, "--solver-option", option)
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("method", "options", "sign"),
    [
        ("cpsat", {"use_lns": False}, "use_lns: false"),
        ("milp", {"presolve": "off"}, "Presolve is switched off"),
    ],
)
def test_the_options_and_the_log_serve_blocking_too(method, options, sign, tmp_path):
    instance = on_one_pool(
        10, *((5, cores, release // 3) for release, cores in enumerate([6, 3, 5, 4, 7] * 3))
    )
    log = tmp_path / "log"
    result = ddcopt.solve(instance, method, objective="blocking", solver_options=options, log=log, workers=1)
    assert result.status == "optimal" and sign in log.read_text()


@pytest.fixture
def glpk_that_does(tmp_path, monkeypatch, no_help):
    """Puts a stand-in for GLPK's program on the PATH of the next child process."""

    def install(command):
        program = tmp_path / "glpsol"
        program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "GLPK 5.0" && exit\n{command}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.setattr("ddcopt.backends.child._idle", {})
        monkeypatch.setattr("ddcopt.backends.milp._is_available", lambda interface: True)

    return install


def test_a_solver_that_crashes_costs_no_schedule(glpk_that_does):
    glpk_that_does("kill -SEGV $$")
    result = ddcopt.solve(THREE, "milp", solver="glpk")
    assert result.status == "feasible" and "glpk was killed by signal 11" in result.notes[0]


def test_a_solver_that_refuses_is_quoted(glpk_that_does):
    glpk_that_does("echo Invalid option; exit 1")
    with pytest.raises(ddcopt.InputError, match="failed on this MILP: Invalid option"):
        ddcopt.solve(THREE, "milp", solver="glpk")
