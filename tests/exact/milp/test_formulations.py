"""Both MILPs in this process, from the worst start and with no bound to help them."""

import time
from decimal import Decimal

import pyomo.environ as pyo
import pytest

import ddcopt
from ddcopt.backends.milp import Settings
from ddcopt.checking.schedules import check_schedule
from ddcopt.exact.milp import solving
from ddcopt.exact.milp.grid import Grid, rebuild
from ddcopt.exact.milp.placement_graphs import SINK, SOURCE, PlacementGraphs, footprint_of
from ddcopt.exact.milp.solving import FORMULATIONS, choose_formulation, solve_task
from ddcopt.objectives.objective import is_inter_rack
from ddcopt.objectives.question import LEAST_MAKESPAN
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, makespan_of, rows_of
from tests.support.brute_force import brute_force, solved_random_instance
from tests.support.cases import CASES, on_one_pool
from tests.support.fine_instances import with_fine_amounts

both = pytest.mark.parametrize("method", FORMULATIONS)


def one_by_one(problem):
    bookings, now = {}, 0
    for job in problem.topological_order:
        bookings[job] = problem.book(job, max(now, problem.release[job]), placements_of(problem).fastest(job))
        now = bookings[job].end
    return [bookings[job] for job in sorted(bookings)]


def makespan_and_bound(instance, method):
    problem, sent = Problem(instance), []
    start = one_by_one(problem)
    settings = Settings("highs", time.time() + 600, 1, 0)
    task = (instance, LEAST_MAKESPAN, method, makespan_of(start), 0, rows_of(problem, start))
    solve_task((task, settings), sent.append)
    schedules = [message[1] for message in sent if message[0] == "solution"]
    assert all(check_schedule(instance, rows) == [] for rows in schedules)
    return min(map(makespan_of, schedules)), max(message[1] for message in sent if message[0] == "bound")


def feasible_cases(seeds, **options):
    cases = [(seed, *solved_random_instance(seed, **options)) for seed in seeds]
    assert sum(optimum is not None for _, _, optimum in cases) > len(cases) / 2
    return [case for case in cases if case[2] is not None]


@both
def test_agrees_with_brute_force(method):
    for seed, instance, optimum in feasible_cases(range(50)):
        assert makespan_and_bound(instance, method) == (optimum, optimum), seed


@pytest.mark.parametrize("stretch", [3001, 1_000_003, 10_000_000_019])
def test_long_horizons_are_solved_to_the_tick(stretch):
    for seed, instance, optimum in feasible_cases(range(25), stretch=stretch):
        assert makespan_and_bound(instance, "milp-flow") == (optimum, optimum), seed


@both
def test_amounts_finer_than_the_tolerance(method):
    for seed, coarse, _ in feasible_cases(range(100, 130)):
        if (optimum := brute_force(instance := with_fine_amounts(coarse, seed))) is not None:
            assert makespan_and_bound(instance, method) == (optimum, optimum), seed


@both
@pytest.mark.parametrize(("second", "optimum"), [("499999999.999", 5), ("500000000", 10)])
def test_a_thousandth_decides_whether_two_jobs_fit(method, second, optimum):
    instance = on_one_pool(10**9, (5, Decimal("500000000.001")), (5, Decimal(second)))
    assert makespan_and_bound(instance, method) == (optimum, optimum)


def test_short_jobs_beside_long_ones_do_not_vanish_in_big_m():
    instance = on_one_pool(1, (10**7 + 1, 1), (10**7, 1), (3, 1), (2, 1), (1, 1))
    assert makespan_and_bound(instance, "milp-flow") == (2 * 10**7 + 7,) * 2


@both
@pytest.mark.parametrize("stretch", [1, 7])
def test_the_start_sets_every_variable_and_keeps_every_row(method, stretch):
    for seed, instance, _ in feasible_cases(range(15), stretch=stretch):
        problem = Problem(instance)
        start = rebuild(problem, problem.release, [None] * len(problem.jobs))
        milp = FORMULATIONS[method](Grid(problem, makespan_of(start), 0))
        milp.start_from(start)
        for variable in milp.model.component_data_objects(pyo.Var):
            assert variable.lb <= variable.value and (variable.ub is None or variable.value <= variable.ub)
        for row in milp.model.component_data_objects(pyo.Constraint):
            assert min(row.lslack(), row.uslack()) >= 0, (seed, row.name)
        assert milp.model.makespan.value * milp.grid.tick == makespan_of(start)


def paths(arcs, node=SOURCE):
    if node == SINK:
        yield []
    for arc in arcs:
        if arc.tail == node:
            yield from ([arc, *rest] for rest in paths(arcs, arc.head))


def test_the_paths_are_the_allowed_placements_and_know_their_racks():
    for seed in range(60):
        problem = Problem(solved_random_instance(seed)[0])
        for job, shape in enumerate(problem.shape_of):
            found = []
            for path in paths([arc for _, arc in PlacementGraphs(problem, count_racks=True).lasting(job)]):
                if (footprint := footprint_of(problem, path)) is not None:
                    found.append((footprint.split.share, footprint.pools))
                    assert sum(arc.leaves_rack for arc in path) == is_inter_rack(problem, footprint.pools)
                    for resource, amount in footprint.uses.items():
                        assert sum(arc.uses.get(resource, 0) for arc in path) == amount
            every = placements_of(problem).every(shape)
            assert sorted(found) == sorted(
                (f.split.share, f.pools) for f in every if problem.duration(job, f.pace)
            )


def grid_of(instance):
    problem = Problem(instance)
    return Grid(problem, makespan_of(one_by_one(problem)), 0)


def test_milp_picks_the_formulation_by_size():
    short = on_one_pool(2, *((1 + job % 2, 1) for job in range(12)))
    long = on_one_pool(2, *((1000 + job, 1) for job in range(12)))
    assert choose_formulation(grid_of(short), "milp").name == "milp-time"
    assert choose_formulation(grid_of(long), "milp").name == "milp-flow"


@both
def test_the_size_is_known_before_building(method):
    grid = grid_of(on_one_pool(3, *((2 + job, 1 + job % 3) for job in range(8))))
    assert FORMULATIONS[method].size(grid) == pytest.approx(
        FORMULATIONS[method](grid).model.nvariables(), rel=0.2
    )


def test_a_refusal_names_only_methods_that_fit(monkeypatch):
    monkeypatch.setattr(solving, "MAX_VARIABLES", 100)
    with pytest.raises(ddcopt.MethodRefused, match=r"use the method auto$"):
        choose_formulation(grid_of(ddcopt.load(CASES / "bench/cxl-12-1.json")), "milp")
