import random

import pytest
from ortools.sat.python import cp_model

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.checking.schedules import check_schedule
from ddcopt.exact.cpsat import symmetry
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.exact.cpsat.solving import Relaxation, build_model, hint_schedule, solve_within
from ddcopt.exact.ladder import Verdict
from ddcopt.methods.warm_start import start_at_once
from ddcopt.problem.rounding import Rounding
from ddcopt.problem.tables import rows_of, schedule_of
from tests.support.brute_force import brute_force
from tests.support.cases import CASES, on_one_pool
from tests.support.long_jobs import long_jobs
from tests.support.runs import feasible_cases, new_run

SEEDS = range(150)


def bounds_of(instance):
    """The LP's prices, in a run that has no bound and no schedule."""
    bounds = BoundSequence(new_run(instance), thorough=True, rounding=Rounding())
    bounds.area(600)
    bounds.patterns(600)
    bounds.run.lower_bound = None
    return bounds


def prices_of(instance):
    bounds = bounds_of(instance)
    return bounds.run, bounds.prices


def whole(run):
    return Relaxation(run.problem, range(len(run.problem.jobs)))


@pytest.fixture(params=["as it is", "with starts at events"])
def any_model(request, monkeypatch):
    if request.param != "as it is":
        monkeypatch.setattr(symmetry, "_LONG_TICKS", 0)


@pytest.mark.parametrize("slack", [0, 40])
def test_the_model_alone_finds_and_proves_the_optimum(slack, any_model):
    for instance, optimum in feasible_cases(SEEDS):
        run, prices = prices_of(instance)
        solve_within(run, prices, optimum + slack, seconds=600)
        assert run.value == run.lower_bound == optimum, instance.name
        assert check_schedule(instance, rows_of(run.problem, run.schedule)) == []


def test_nothing_ends_before_the_optimum():
    for instance, optimum in feasible_cases(SEEDS[:60]):
        if optimum:
            run, prices = prices_of(instance)
            assert solve_within(run, prices, optimum - 1, seconds=600) is Verdict.NONE_EXISTS
            assert run.lower_bound == optimum


def test_leaving_jobs_out_gives_the_bound_of_those_that_stay(any_model):
    rng = random.Random(0)
    for instance, optimum in feasible_cases(SEEDS[:90]):
        run, prices = prices_of(instance)
        jobs = rng.sample(range(len(instance.jobs)), max(1, len(instance.jobs) - 1))
        solve_within(run, prices, optimum + 9, seconds=600, relaxation=Relaxation(run.problem, jobs))
        alone = brute_force(instance.replace(jobs=[instance.jobs[job].replace(after=[]) for job in jobs]))
        assert alone <= run.lower_bound <= optimum, instance.name
        assert run.schedule is None


def test_refuting_from_below_alone_is_sound_and_gains():
    gained = 0
    for instance, optimum in feasible_cases(SEEDS[:60]):
        bounds = bounds_of(instance)
        start_at_once(run := bounds.run)
        before = run.lower_bound
        Prover(bounds).ladder.climb(600)
        assert run.lower_bound <= optimum <= run.value, instance.name
        gained += run.lower_bound > before
    assert gained >= 10


def test_the_largest_jobs_bound_a_large_instance():
    # No two of the five long jobs fit side by side with a third, so one pool's half takes three in a row.
    instance = on_one_pool(100, *[(1000, 50)] * 5, *[(1, 1)] * 200)
    bounds = bounds_of(instance)
    start_at_once(run := bounds.run)
    Prover(bounds).bound_by_largest_jobs(600)
    assert run.lower_bound == 3000
    assert "largest jobs" in run.bound_source


def test_a_policys_schedule_becomes_a_complete_and_valid_hint(any_model):
    instances = [instance for instance, _ in feasible_cases(SEEDS[:90])]
    instances += [ddcopt.load(CASES / f"bench/{family}-12-2.json") for family in ("risa", "cxl", "dredbox")]
    for number, instance in enumerate(instances):
        run, prices = prices_of(instance)
        result = ddcopt.solve(instance, ["ff", "nalb", "risa"][number % 3])
        model = build_model(whole(run), 0, result.makespan, [prices] if prices.supply else [], lambda: False)
        hint_schedule(model, schedule_of(run.problem, result.schedule))
        assert sorted(model.cp.proto.solution_hint.vars) == list(range(len(model.cp.proto.variables)))
        solver = cp_model.CpSolver()
        solver.parameters.fix_variables_to_their_hinted_value = True
        solver.parameters.num_workers = 1
        assert solver.solve(model.cp) == cp_model.OPTIMAL, instance.name


def test_no_optional_interval_has_a_variable_size():
    """With those, CP-SAT can call a wrong answer optimal."""
    run, prices = prices_of(ddcopt.load(CASES / "bench/cxl-12-2.json"))
    constraints = build_model(whole(run), 0, 200, [prices], lambda: False).cp.proto.constraints
    optional = [c.interval for c in constraints if c.has_interval() and len(c.enforcement_literal)]
    assert optional
    assert not any(len(interval.size.vars) for interval in optional)


@pytest.mark.parametrize(("longest", "seeds"), [(10**7, [35, *range(12)]), (10**10, [87, 98, 144, 239])])
def test_long_durations_cut_off_no_optimum(longest, seeds, monkeypatch):
    """With all of CP-SAT's presolve, the seeds from 35 up get a bound above the optimum."""
    monkeypatch.setattr(symmetry, "_MOST_JOBS", 0)
    for seed in seeds:
        instance = long_jobs(seed, 3 + seed % 4, longest)
        optimum = brute_force(instance)
        for most in (optimum, optimum * 9 // 8, optimum * 3 // 2):
            run, prices = prices_of(instance)
            run.lower_bound = optimum * 19 // 20
            solve_within(run, prices, most, seconds=0.3)
            assert run.lower_bound <= optimum, seed


@pytest.mark.parametrize("longest", [10**5, 10**7, 10**10])
def test_long_durations_are_proved_to_the_tick(longest):
    for seed in range(20):
        instance = long_jobs(seed, 5, longest)
        result = ddcopt.solve(instance, "cpsat", time_limit=60, workers=1)
        assert (result.status, result.makespan) == ("optimal", brute_force(instance)), seed


def test_modes_of_unequal_length_under_precedence():
    """The kind of instance on which optional intervals that share an end go wrong."""
    pools = [Pool(name="a", kind="cpu", capacity=1, speed=2), Pool(name="b", kind="cpu", capacity=2)]
    for seed in range(60):
        rng = random.Random(seed)
        jobs = [
            Job(
                name=f"j{n}",
                work=rng.randint(6, 19),
                demand={"cpu": rng.choice([1, 1, 2])},
                after=[f"j{earlier}" for earlier in range(min(n, 2)) if rng.random() < 0.4],
            )
            for n in range(6)
        ]
        instance = Instance(datacenter=Datacenter(pools=pools), jobs=jobs)
        run, prices = prices_of(instance)
        solve_within(run, prices, 120, seconds=600)
        assert run.value == run.lower_bound == brute_force(instance), seed
