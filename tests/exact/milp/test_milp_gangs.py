"""Gangs and lists in `within`: each MILP, the admission model and its bound, alone against brute force."""

import time
from decimal import Decimal

import highspy
import pyomo.environ as pyo
import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.backends.milp import Settings
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.pooled_lp import PooledRelaxation, pool_whole_kinds, pooled
from ddcopt.checking.schedules import check_schedule
from ddcopt.exact.admission import solve_exactly
from ddcopt.exact.milp.formulation import ObjectiveRows
from ddcopt.exact.milp.grid import Grid, rebuild
from ddcopt.exact.milp.solving import FORMULATIONS, solve_task
from ddcopt.objectives import BLOCKING, find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import DROPPED, Problem, makespan_of, rows_of, schedule_of
from tests.support.gangs import GANG_OPTIMA, gang_instance, gang_optimum

both = pytest.mark.parametrize("method", FORMULATIONS)
OBJECTIVES = ["makespan", "flow", "late", "tardiness", "slowdown", "inter-rack", "latency", "energy"]


def first_schedule(problem):
    return rebuild(problem, problem.release, [None] * len(problem.jobs))


def value_and_bound(instance, method, name="makespan", finish_by=None):
    """From a poor start, and with no bound to help."""
    problem = Problem(instance)
    start = first_schedule(problem)
    objective = find_objective(name)
    task = (instance, Question(objective, finish_by), method, finish_by or makespan_of(start), 0)
    sent = []
    settings = Settings("highs", time.time() + 600, 1, 0)
    solve_task(((*task, rows_of(problem, start)), settings), sent.append)
    schedules = [rows_of(problem, start), *(content for news, content in sent if news == "solution")]
    assert all(check_schedule(instance, rows) == [] for rows in schedules)
    best = min(objective.value(problem, schedule_of(problem, rows)) for rows in schedules)
    return best, max(content for news, content in sent if news == "bound")


def feasible_instances(seeds):
    instances = [each for each in map(gang_instance, seeds) if not explain_infeasibility(Problem(each))]
    assert instances
    return instances


def on_hosts(count, *jobs, cores=4):
    """Two racks of so many hosts each."""
    racks = [Switch(name=rack, level="rack", parent="core", bandwidth=10) for rack in "ab"]
    host = {"kind": "cpu", "capacity": cores, "local_memory": 4}
    pools = [Pool(name=f"{rack}{number}", parent=rack, **host) for rack in "ab" for number in range(count)]
    pools.append(Pool(name="cxl", kind="memory", capacity=64, parent="a", within=["a0", "b"]))
    site = Datacenter(switches=[Switch(name="core"), *racks], pools=pools, remote_shares=[0, 1])
    return Instance(datacenter=site, jobs=[Job(name=f"j{n}", **job) for n, job in enumerate(jobs)])


@both
@pytest.mark.parametrize("name", OBJECTIVES)
def test_agrees_with_brute_force(method, name):
    first = 100 + 6 * OBJECTIVES.index(name)
    instances = feasible_instances(range(first, first + 5))
    if method == "milp-time":  # it is slow on a long horizon
        instances = sorted(instances, key=lambda each: makespan_of(first_schedule(Problem(each))))[:1]
    for instance in instances:
        finish_by = makespan_of(first_schedule(Problem(instance)))
        (optimum,) = gang_optimum(instance, (name,), finish_by)
        assert value_and_bound(instance, method, name, finish_by) == (optimum, optimum), instance.name


@both
def test_the_start_keeps_every_row_and_has_its_true_cost(method):
    for instance, name in zip(feasible_instances(range(24)), OBJECTIVES[-3:] * 2, strict=False):
        problem = Problem(instance)
        start = first_schedule(problem)
        objective = find_objective(name)
        milp = FORMULATIONS[method](Grid(problem, makespan_of(start), 0, question=Question(objective)))
        rows = ObjectiveRows(milp)
        milp.start_from(start)
        rows.complete_start()
        for row in milp.model.component_data_objects(pyo.Constraint):
            assert min(row.lslack(), row.uslack()) >= 0, (instance.name, row.name)
        paid = sum(step.costs[0] for taken in milp.steps_taken for step, x in taken if x.value)
        assert paid == objective.value(problem, start), instance.name


@both
@pytest.mark.parametrize(("cores", "optimum"), [("500000000", 5), ("500000000.001", 15)])
def test_a_thousandth_decides_whether_workers_share_a_host(method, cores, optimum):
    gang = {"work": 5, "demand": {"cpu": Decimal(cores)}, "workers": 2, "share_hosts": True}
    instance = on_hosts(1, gang, gang | {"demand": {"cpu": Decimal("500000000")}}, cores=10**9)
    instance = instance.replace(jobs=[job.replace(cross_rack_slowdown=1) for job in instance.jobs])
    assert value_and_bound(instance, method) == (optimum, optimum)


@both
def test_a_gang_of_no_length_must_fit_to_the_thousandth(method):
    gang = {"work": 0, "demand": {"cpu": 1, "gpu": Decimal("500000000.001")}, "workers": 2}
    site = on_hosts(2).datacenter
    gpus = [Pool(name=f"gpu-{rack}", kind="gpu", capacity=10**9, parent=rack) for rack in "ab"]
    local = {"work": 0, "demand": {"cpu": 1, "gpu": 1}}
    instance = on_hosts(2, gang, local).replace(datacenter=site.replace(pools=[*site.pools, *gpus]))
    assert value_and_bound(instance, method, "inter-rack", 1) == (1, 1)


@both
def test_traffic_that_no_link_holds_keeps_a_gang_in_one_rack(method):
    gang = {"work": 5, "demand": {"cpu": 4}, "workers": 2, "traffic": 11}
    assert value_and_bound(on_hosts(3, gang, gang, gang), method) == (10, 10)


def test_long_gangs_are_solved_to_the_tick():
    for coarse in feasible_instances(range(30, 33)):
        instance = coarse.replace(jobs=[job.replace(work=job.work * 1_000_003) for job in coarse.jobs])
        assert value_and_bound(instance, "milp-flow") == gang_optimum(instance, ("makespan",)) * 2


def test_the_model_does_not_grow_with_the_workers():
    def arcs(workers):
        gang = {"work": 5, "demand": {"cpu": 4}, "workers": workers, "traffic": 1}
        return len(Grid(Problem(on_hosts(50, gang)), 5, 0).steps[0])

    assert arcs(40) == arcs(4) < 250


def test_too_many_modes_are_refused_before_they_are_built():
    pools = [Pool(name=f"h{n}", kind="cpu", capacity=4, speed=1 + Decimal(n) / 100) for n in range(500)]
    gang = Job(name="wide", work=10**4, demand={"cpu": 4}, workers=250)
    with pytest.raises(ddcopt.MethodRefused, match="use the method auto"):
        ddcopt.solve(Instance(datacenter=Datacenter(pools=pools), jobs=[gang]), "milp")


def test_a_known_optimum_is_proved():
    path = next(iter(GANG_OPTIMA))
    assert value_and_bound(ddcopt.load(path), "milp-flow") == (GANG_OPTIMA[path]["makespan"],) * 2


def constrained(method):
    """A gang that would end at 4 in one rack. Only the hosts a0, b0 and b1 reach the memory pool."""
    gang = {"work": 4, "demand": {"cpu": 4, "memory": 4}, "workers": 2, "cross_rack_slowdown": 0.5}
    model = ddcopt.build_model(on_hosts(2, gang), method, horizon=8)
    model.add(model.uses["j0", "a1"] + model.uses["j0", "b0"] == 2)
    model.add(model.remote_share["j0"] == 0.5)
    return model


def assert_is_constrained_optimum(result):
    workers = [(worker.pools["cpu"], worker.remote_share) for worker in result.schedule[0].placements]
    assert (result.makespan, sorted(workers)) == (6, [("a1", 0), ("b0", 1)])


def test_users_constrain_any_worker_and_the_mean_share():
    result = constrained("milp-time").solve(cold=True)
    assert result.status == "optimal"
    assert_is_constrained_optimum(result)


@both
def test_an_exported_gang_comes_back_with_all_workers(method, tmp_path):
    model = constrained(method)
    model.export(tmp_path / "model.mps")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(tmp_path / "model.mps"))
    solver.run()
    solution = tmp_path / "model.sol"
    solver.writeSolution(str(solution), 0)
    assert_is_constrained_optimum(ddcopt.import_solution(model.instance, tmp_path / "model.mps", solution))
    solution.write_text("workers(j0,0_1) 2\n")
    with pytest.raises(ddcopt.InputError, match="j0 exactly one allowed placement"):
        ddcopt.import_solution(model.instance, tmp_path / "model.mps", solution)


@pytest.mark.parametrize(("method", "seeds"), [("cpsat", range(12)), ("milp", range(20, 24))])
def test_admission_and_its_bounds_agree_with_brute_force(method, seeds):
    for seed in seeds:
        instance = gang_instance(seed, precedence=False)
        dropped, inter_rack = gang_optimum(instance, ("blocking", "inter-rack"))
        problem = Problem(instance)
        run = Run(problem, Options(time_limit=600), Question(BLOCKING))
        run.offer_schedule([DROPPED] * len(instance.jobs))
        run.offer_bound(0, "")
        solve_exactly(run, method)
        rows = rows_of(problem, run.schedule)
        assert check_schedule(instance, rows, {j.name for j in instance.jobs} - {r.job for r in rows}) == []
        assert (run.value, run.second_value) == (run.lower_bound, run.second_bound) == (dropped, inter_rack)
        for stocks in (pooled(problem), pool_whole_kinds(problem)):
            for one_rack_only in (False, True):
                most, _ = PooledRelaxation(problem, stocks, one_rack_only).solve(600, lambda: False)
                assert most >= len(rows) - inter_rack * one_rack_only, seed


@pytest.mark.parametrize("pool", [pooled, pool_whole_kinds])
def test_the_pooled_bound_counts_every_worker(pool):
    problem = Problem(on_hosts(3, *[{"work": 5, "demand": {"cpu": 4}, "workers": 3}] * 5))
    assert PooledRelaxation(problem, pool(problem)).solve(600, lambda: False)[0] == 2
