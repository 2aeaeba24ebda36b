"""Gangs in the CP-SAT model alone, against brute force."""

import pytest
from ortools.sat.python import cp_model

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.prices import Prices
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import MethodRefused
from ddcopt.exact.branching.tree import branch_and_bound_for
from ddcopt.exact.cpsat import symmetry
from ddcopt.exact.cpsat.proving import pack_long_jobs
from ddcopt.exact.cpsat.solving import (
    Relaxation,
    Verdict,
    build_model,
    hint_schedule,
    solve_within,
    why_too_large,
)
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, makespan_of, rows_of
from models import textbook_cpsat
from tests.exact.cpsat.test_model import bounds_of, prices_of, whole
from tests.support.gangs import GANG_OPTIMA, gang_instance, gang_optimum
from tests.support.runs import new_run

SEEDS = range(32)
SUMS = ["flow", "late", "tardiness", "slowdown", "latency", "inter-rack", "energy"]


def solved(seeds):
    for instance in map(gang_instance, seeds):
        if optimum := gang_optimum(instance, ("makespan",)):
            yield instance, optimum[0]


def offer_one_after_another(run):
    problem = run.problem
    bookings = {}
    now = max(problem.release)
    for job in problem.topological_order:
        bookings[job] = problem.book(job, now, placements_of(problem).fastest(job))
        now = bookings[job].end
    run.offer_schedule([bookings[job] for job in sorted(bookings)])


def started(instance, objective):
    run = Run(Problem(instance), Options(time_limit=600), Question(find_objective(objective)))
    offer_one_after_another(run)
    return run


def racks(count, hosts, *jobs):
    switches = [Switch(name="core")]
    switches += [Switch(name=f"r{n}", level="rack", parent="core", bandwidth=10) for n in range(count)]
    pools = [
        Pool(name=f"h{n}", kind="cpu", capacity=2, local_memory=2, parent=f"r{n // hosts}")
        for n in range(count * hosts)
    ]
    pools.append(Pool(name="far", kind="memory", capacity=100, parent="core"))
    site = Datacenter(switches=switches, pools=pools, remote_shares=[0, 1])
    return Instance(datacenter=site, jobs=[Job(name=f"j{n}", **job) for n, job in enumerate(jobs)])


def test_the_model_alone_finds_and_proves_the_least_makespan(monkeypatch):
    stored = [(ddcopt.load(path), optima["makespan"]) for path, optima in GANG_OPTIMA.items()]
    for number, (instance, optimum) in enumerate([*solved(SEEDS), *stored]):
        monkeypatch.setattr(symmetry, "_LONG_TICKS", number % 2 * 1000)
        run, prices = prices_of(instance)
        solve_within(run, prices, optimum + number % 3 * 20, seconds=600)
        assert run.value == run.lower_bound == optimum, instance.name
        assert check_schedule(instance, rows_of(run.problem, run.schedule)) == []


@pytest.mark.parametrize("objective", SUMS)
def test_the_model_alone_proves_each_sum(objective):
    for instance, _ in solved(SEEDS[SUMS.index(objective) % 4 :: 4]):
        run = started(instance, objective)
        solve_within(run, None, run.value, seconds=600, hint=run.schedule)
        assert (run.value,) == (run.lower_bound,) == gang_optimum(instance, (objective,)), instance.name
        assert check_schedule(instance, rows_of(run.problem, run.schedule)) == []


@pytest.mark.parametrize("objective", ["makespan", "tardiness", "inter-rack", "energy"])
def test_a_schedule_becomes_a_complete_and_valid_hint(objective):
    for instance, _ in solved(SEEDS):
        run = started(instance, objective)
        model = build_model(whole(run), 0, makespan_of(run.schedule), [], lambda: False, run.question)
        hint_schedule(model, run.schedule)
        assert sorted(model.cp.proto.solution_hint.vars) == list(range(len(model.cp.proto.variables)))
        solver = cp_model.CpSolver()
        solver.parameters.fix_variables_to_their_hinted_value = True
        solver.parameters.num_workers = 1
        assert solver.solve(model.cp) == cp_model.OPTIMAL, instance.name
        assert solver.objective_value <= run.value


def test_no_relaxation_refutes_the_optimum_or_suggests_a_single_worker():
    for instance, optimum in solved(SEEDS):
        bounds = bounds_of(instance)
        run = bounds.run
        jobs = range(len(instance.jobs))
        suggested = []
        for relaxation in (
            Relaxation(run.problem, jobs[1:]),
            Relaxation(run.problem, jobs, moments=7),
            Relaxation(run.problem, jobs, nodes=frozenset(run.problem.topology.pools_of_kind["cpu"])),
        ):
            verdict = solve_within(
                run, bounds.prices, optimum or 1, seconds=600, relaxation=relaxation, suggest=suggested.append
            )
            assert verdict is Verdict.SOLVED, instance.name
        offer_one_after_another(run)
        assert pack_long_jobs(bounds, 600, suggested.append) <= optimum, instance.name
        for job, booking in (pair for bookings in suggested for pair in bookings.items()):
            assert len(booking.footprint.placements) == instance.jobs[job].workers


def test_gangs_whose_workers_take_equally_long_in_one_rack_are_not_twins():
    gang = {"demand": {"cpu": 2}, "workers": 2, "cross_rack_slowdown": 9}
    problem = Problem(racks(2, 3, gang | {"work": 1.1}, gang | {"work": 1.9}, gang | {"work": 1.1}))
    assert symmetry.twin_jobs_among(problem, range(3)) == [[0, 2]]


def test_large_gangs_are_counted_and_never_listed():
    gang = {"work": 10, "demand": {"cpu": 2}, "workers": 20, "traffic": 6, "cross_rack_slowdown": 0.5}
    instance = racks(3, 16, gang, gang)
    result = ddcopt.solve(instance, "cpsat", workers=1, time_limit=600)
    assert (result.status, result.makespan) == ("optimal", 30)  # they would share a rack's uplink
    with pytest.raises(MethodRefused, match="lists every placement"):
        textbook_cpsat.solve(instance)


def test_workers_count_towards_an_overflow():
    job = {"work": 1, "demand": {"cpu": 1, "memory": 10**6}, "share_hosts": True}
    assert why_too_large(Problem(racks(1, 2, job)), 10**8) is None
    assert "overflow" in why_too_large(Problem(racks(1, 2, job | {"workers": 100})), 10**8)


def test_a_users_model_sees_any_workers_pool_and_the_mean_share():
    instance = racks(
        2, 3, {"work": 10, "demand": {"cpu": 2, "memory": 1}, "workers": 3, "cross_rack_slowdown": 1}
    )
    model = ddcopt.build_model(instance, "cpsat")
    model.add(model.uses["j0", "h0"] + model.uses["j0", "h5"] + model.uses["j0", "far"] == 3)
    model.add(3 * model.remote_share["j0"] == 2)
    result = model.solve(workers=1)
    assert (result.status, result.makespan) == ("optimal", 20)
    workers = result.schedule[0].workers
    assert sorted(worker.remote_share for worker in workers) == [0, 1, 1]
    assert {"h0", "h5"} <= {worker.pools["cpu"] for worker in workers}


def test_the_textbook_model_lists_a_small_gang_and_the_branch_and_bound_stands_back():
    for instance, optimum in solved(SEEDS[:6]):
        assert textbook_cpsat.solve(instance).makespan == optimum, instance.name
        run = new_run(instance)
        assert branch_and_bound_for(run, Prices(run.problem, True, {})) is None
