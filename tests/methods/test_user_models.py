"""Side constraints on all three formulations, against a search through every start and every placement."""

import random
from collections import Counter
from fractions import Fraction
from functools import cache
from math import prod
from types import SimpleNamespace

import pyomo.environ as pyo
import pytest
from ortools.sat.python import cp_model

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool
from ddcopt.backends.cpsat import Outcome
from ddcopt.checking.schedules import Values
from ddcopt.comparing.library import take_in
from ddcopt.comparing.outcomes import outcome_of
from ddcopt.comparing.records import find_record
from ddcopt.exact.cpsat import extending as cpsat_extending
from ddcopt.exact.milp import extending as milp_extending
from ddcopt.methods.audit import audit
from ddcopt.problem.tables import Problem
from ddcopt.simulation import Energy
from tests.support.brute_force import allowed_placements
from tests.support.cases import on_one_pool, two_jobs
from tests.support.enumeration import SUMS, optimum, small_instance
from tests.support.plain_rules import PlainSite
from tests.support.studies import five

FORMULATIONS = ["cpsat", "milp-time", "milp-flow"]
on_all_three = pytest.mark.parametrize("method", FORMULATIONS)


def options_of(instance, job, horizon):
    return [
        (row.replace(start=start, end=start + row.end), loads if row.end else {})
        for row, loads in allowed_placements(instance, job)
        for start in range(job.release, horizon - row.end + 1)
    ]


def every_schedule(instance, horizon):
    """Each valid schedule that ends by the horizon, with idle time and poor placements too."""
    capacity = PlainSite(instance.datacenter).capacity
    options = [options_of(instance, job, horizon) for job in instance.jobs]
    after = {job.name: job.after for job in instance.jobs}

    def fits(chosen):
        last = chosen[-1][0]
        for row, _ in chosen:
            if any(a.job in after[b.job] and a.end > b.start for a, b in ((row, last), (last, row))):
                return False
            running = [loads for other, loads in chosen if other.start <= row.start < other.end]
            if len(running) > 1 and any(sum(x.get(r, 0) for x in running) > capacity[r] for r in running[-1]):
                return False
        return True

    partial = [[]]
    for of_job in options:
        partial = [[*some, option] for some in partial for option in of_job if fits([*some, option])]
    return [[row for row, _ in chosen] for chosen in partial]


def as_numbers(rows):
    """A schedule with the attributes of a model, so that one function states a rule for both."""
    return SimpleNamespace(
        start={row.job: row.start for row in rows},
        end={row.job: row.end for row in rows},
        remote_share={row.job: Fraction(row.remote_share) for row in rows},
        uses=Counter((row.job, pool) for row in rows for pool in row.pools.values()),
        makespan=max(row.end for row in rows),
    )


def random_rules(rng, instance, rows):
    """Rules that a random schedule keeps, and that favour what symmetry breaking and dominance leave out."""
    a, b = rng.sample([job.name for job in instance.jobs], 2)
    own = as_numbers(rows)
    pool = rng.choice([pool for _, pool in own.uses] or [instance.datacenter.pools[0].name])
    sides = [
        lambda m: m.start[a],
        lambda m: m.start[a] - m.end[b],
        lambda m: m.end[b] - m.start[b],
        lambda m: m.uses[a, pool] + m.uses[b, pool],
        lambda m: m.uses[b, pool],
        lambda m: 10 * m.remote_share[a] - m.remote_share[b],
        lambda m: m.makespan - m.end[a],
    ]
    rules = []
    for side in rng.sample(sides, 3):
        level, sense = Fraction(side(own)), rng.choice(["__le__", "__ge__", "__eq__"])
        rules.append((side, sense, level + (rng.random() < 0.1)))
    return rules, lambda m: 2 * m.end[b] - m.start[a] / 2 - 3 * m.uses[a, pool] + m.remote_share[b] - 4


@cache
def case(seed):
    """Two or three jobs, a horizon and all their schedules. Some have a far clock, and some even times."""
    instance = small_instance(seed, stretch=1 + (seed % 4 == 3), origin=1_700_000_001 * (seed % 4 == 1))
    names = {job.name for job in instance.jobs[:3]}
    jobs = [job.replace(after=[name for name in job.after if name in names]) for job in instance.jobs[:3]]
    while True:
        instance = instance.replace(jobs=jobs)
        horizon = optimum(instance, ("makespan",))[0] + 2
        if prod(len(options_of(instance, job, horizon)) for job in jobs) <= 15_000:
            return instance, horizon, every_schedule(instance, horizon)
        jobs = [job.replace(after=[name for name in job.after if name != jobs[2].name]) for job in jobs[:2]]


@cache
def solved_case(seed, objective):
    instance, _, schedules = case(seed)
    rng = random.Random(f"{seed} {objective}")
    rules, custom = random_rules(rng, instance, rng.choice(schedules))
    values = Values(instance, Energy())

    def keeps_rules(rows):
        numbers = as_numbers(rows)
        return all(getattr(Fraction(side(numbers)), sense)(level) for side, sense, level in rules)

    def value(rows):
        if objective == "makespan":
            return max(row.end for row in rows)
        return custom(as_numbers(rows)) if objective == "custom" else values.of(objective, rows)

    least = min(map(value, filter(keeps_rules, schedules)), default=None)
    return rules, custom, keeps_rules, value, least


def compare_with_brute_force(method, seed, objective, cold):
    instance, horizon, _ = case(seed)
    rules, custom, keeps_rules, value, least = solved_case(seed, objective)
    if objective in SUMS:
        model = ddcopt.build_model(instance, method, objective=objective, finish_by=horizon)
    else:
        model = ddcopt.build_model(instance, method, horizon=horizon)
    for side, sense, level in rules:
        model.add(getattr(side(model) + 0 * model.makespan, sense)(float(level)))
    if objective == "custom":
        model.minimise(custom(model))
    result = model.solve(workers=1, cold=cold)
    assert result.constrained and ddcopt.check(instance, result) == []
    if least is None:
        assert result.status == "infeasible"
    else:
        assert (result.status, result.objective) == ("optimal", objective)
        assert result.value == result.value_bound == pytest.approx(least, abs=1e-6, rel=0)
        assert keeps_rules(result.schedule) and value(result.schedule) == least
    return result


@on_all_three
@pytest.mark.parametrize("cold", [True, False])
def test_side_constraints_against_brute_force(method, cold):
    binding = 0
    for seed in range(10):
        result = compare_with_brute_force(method, seed, "makespan", cold)
        binding += result.makespan != case(seed)[1] - 2
        compare_with_brute_force(method, seed, "custom", cold)
        compare_with_brute_force(method, seed, SUMS[seed // 2], cold)
    assert binding >= 3


@on_all_three
def test_twins_may_come_in_either_order_and_idle_time_stays(method):
    for first, second in (("j0", "j1"), ("j1", "j0")):
        model = ddcopt.build_model(on_one_pool(1, (10, 1), (10, 1)), method, horizon=40)
        model.add(model.start[first] >= 3)
        model.add(model.start[second] >= model.end[first] + 4)
        result = model.solve(workers=1)
        assert {row.job: row.start for row in result.schedule} == {first: 3, second: 17}
        assert result.status == "optimal" and result.stats["variables"] > 0


@on_all_three
def test_a_job_of_no_length_may_take_any_pool(method):
    pools = [Pool(name=name, kind="cpu", capacity=1) for name in "ab"]
    instance = Instance(datacenter=Datacenter(pools=pools), jobs=[Job(name="j", work=0, demand={"cpu": 1})])
    model = ddcopt.build_model(instance, method)
    model.add(model.uses["j", "b"] == 1)
    assert model.solve(workers=1).schedule[0].pools == {"cpu": "b"}
    assert ddcopt.build_model(instance.replace(jobs=[]), method).solve(workers=1).status == "optimal"


@on_all_three
def test_amounts_too_fine_for_a_milp_are_kept_exactly(method):
    model = ddcopt.build_model(on_one_pool(1000, (3, 500.001), (4, 500), (2, 499.999)), method)
    model.add(model.start["j0"] >= 1)
    result = model.solve(workers=1)
    assert (result.status, result.makespan) == ("optimal", 7)


def two_jobs_of_fine_energy():
    instance = small_instance(1)
    demand = {"demand": {"cpu": 2, "memory": 4}, "bandwidth": {"memory": 3}}
    return instance.replace(tick=3601, jobs=[Job(name=f"j{n}", work=5 + 2 * n, **demand) for n in range(2)])


@on_all_three
def test_a_model_can_be_tightened_and_solved_again(method):
    instance = two_jobs_of_fine_energy()
    model = ddcopt.build_model(instance, method, objective="energy", finish_by=30)
    first = model.solve(workers=1)
    assert (first.status, first.value) == ("optimal", optimum(instance, ("energy",), 30)[0])
    assert first.value > 10**6  # so that a MILP's costs are rounded
    model.add(model.uses["j0", "host-a"] + model.uses["j0", "memory-a"] == 1)
    second = model.solve(workers=1)
    assert second.status == "optimal" and second.value > first.value


@on_all_three
def test_infeasible_says_how_far_it_holds(method):
    instance = on_one_pool(1, (2, 1), (3, 1))
    model = ddcopt.build_model(instance, method)
    model.add(model.start["j0"] >= 40)
    result = model.solve(workers=1)
    assert (result.status, result.lower_bound) == ("infeasible", None)
    assert "horizon 5; one may exist" in result.reason
    found = audit(instance, result)
    assert (found.violations, found.verified, len(found.not_verified)) == ([], [], 1)
    for deadline in (0, 4):
        result = ddcopt.build_model(instance, method, finish_by=deadline).solve(workers=1)
        assert result.status == "infeasible" and f"deadline {deadline}" in result.reason
    model = ddcopt.build_model(instance, method)
    model.add(model.remote_share["j0"] >= 0.5)
    assert model.solve(workers=1).status == "infeasible"


def test_the_native_models_take_the_expressions():
    model = ddcopt.build_model(on_one_pool(2, (2, 1), (3, 1)), "cpsat", horizon=9)
    model.native.add_allowed_assignments([model.start["j0"], model.start["j1"]], [(7, 0), (1, 5)])
    assert model.solve(workers=1).makespan == 8
    model = ddcopt.build_model(on_one_pool(2, (2, 1), (3, 1)), "milp-flow", horizon=9)
    model.native.delay = pyo.Var(domain=pyo.NonNegativeReals)
    model.native.rule = pyo.Constraint(rule=lambda native: native.delay >= model.end["j1"] - 0.25)
    model.minimise(model.native.delay)
    assert model.solve(workers=1).value == 2.75


@on_all_three
def test_mistakes_are_named(method):
    model, other = (ddcopt.build_model(two_jobs(), method, horizon=130) for _ in range(2))
    for mistake, message in [
        (lambda: model.start["trian"], "did you mean 'train'"),
        (lambda: model.uses["train"], "of a job and of a pool"),
        (lambda: model.add(model.start["etl"]), "compares"),
        (lambda: model.add(model.start["etl"] * model.end["etl"] <= 9), "not linear"),
        (lambda: model.add(other.start["etl"] >= 1), "another model"),
        (lambda: model.minimise(other.makespan), "another model"),
        (lambda: model.minimise("flow"), "an objective is"),
        (lambda: ddcopt.build_model(two_jobs(), method, horizon=1.5), "whole number"),
        (lambda: ddcopt.build_model(two_jobs(), method, finish_by="5%"), "a tick or a time"),
        (lambda: ddcopt.build_model(two_jobs(), method, objective="blocking"), "cannot be extended"),
        (lambda: ddcopt.build_model(on_one_pool(1, (1, 2)), method), "infeasible"),
    ]:
        with pytest.raises(ddcopt.InputError, match=message):
            mistake()
    if method == "cpsat":
        model.native.maximize(model.makespan)
    else:
        model.native.objective.sense = pyo.maximize
    with pytest.raises(ddcopt.InputError, match=r"model\.minimise"):
        model.solve()


@on_all_three
def test_a_constraint_has_no_truth_value(method):
    model = ddcopt.build_model(on_one_pool(3, (1, 1), (2, 1, 1), (3, 1)), method)
    triples = [list(model.start.values()), [model.uses[job, "cpu"] for job in model.start]]
    if method == "cpsat":
        own = [model.native.new_bool_var("") for _ in range(3)]
        triples += [own, [~each for each in own], [cp_model.LinearExpr.sum([each]) for each in triples[0]]]
    else:
        model.native.own = pyo.Var(range(3))
        triples.append(list(model.native.own.values()))
    for a, b, c in triples:
        for mistake in [
            lambda a, b, c: a == b == c,
            lambda a, b, c: a != b != c,
            lambda a, b, c: 0 <= a <= 1,
            lambda a, b, c: a + 1 == b + 1 and b <= c,
            lambda a, b, c: a == b or b == c,
            lambda a, b, c: not a == b,  # noqa: SIM201
            lambda a, b, c: a in [b, c],
            lambda a, b, c: max(a, b) <= c,
        ]:
            with pytest.raises(ddcopt.InputError, match=r"model\.add\(a == b\) and model\.add\(b == c\)"):
                model.add(mistake(a, b, c))
    assert model.solve(workers=1).makespan == 3


def test_other_models_keep_their_truth_values():
    other = cp_model.CpModel()
    a, b = other.new_bool_var("a"), other.new_bool_var("b")
    assert a in [b, a] and a not in [b]


@pytest.fixture
def only_the_head_start(monkeypatch):
    """The solve of the whole model is cut off before it finds anything, as at a short time limit."""
    solve_cpsat = cpsat_extending.solve_cpsat

    def cut_off(*arguments, **keywords):
        return solve_cpsat(*arguments, **keywords) if "seconds" in keywords else Outcome()

    monkeypatch.setattr(cpsat_extending, "solve_cpsat", cut_off)
    monkeypatch.setattr(milp_extending.ExtensibleMilp, "_solve_once", lambda *_: "stopped")


def on_two_hosts():
    """The optimum 4 needs a and b on one host."""
    pools = [Pool(name=name, kind="cpu", capacity=2) for name in ("host0", "host1")]
    jobs = [Job(name=name, work=4, demand={"cpu": cores}) for name, cores in (("a", 1), ("b", 1), ("c", 2))]
    return Instance(datacenter=Datacenter(pools=pools), jobs=jobs)


@on_all_three
def test_ddcopts_schedule_and_bound_come_first_and_the_schedule_is_repaired(method, only_the_head_start):
    model = ddcopt.build_model(on_two_hosts(), method)
    model.add(model.start["a"] <= 5 * model.new_binary())
    assert model.solve(workers=1, cold=True).status == "unknown"
    result = model.solve(workers=1)
    assert (result.status, result.makespan) == ("optimal", 4)
    model.add(model.start["a"] >= 3)
    result = model.solve(workers=1)
    assert (result.status, result.makespan, result.lower_bound) == ("feasible", 7, 4)
    for host in ("host0", "host1"):
        model.add(model.uses["a", host] + model.uses["b", host] <= 1)
    a, b, _ = model.solve(workers=1).schedule
    assert a.start >= 3 and a.pools != b.pools


@on_all_three
def test_ddcopts_bound_says_nothing_of_a_users_objective(method):
    model = ddcopt.build_model(on_two_hosts(), method)
    model.minimise(model.start["a"] + model.start["b"] - model.start["c"])
    result = model.solve(workers=1)
    assert (result.status, result.value, result.value_bound) == ("optimal", -8, -8)


@pytest.mark.parametrize(
    ("method", "options", "sign"),
    [
        ("cpsat", {"repair_hint": True}, "hint is complete and is feasible"),
        ("milp-time", {}, "tolerances of 1e-06: feasible"),
        ("milp-flow", {}, "tolerances of 1e-06: feasible"),
    ],
)
def test_the_solver_gets_a_start_that_keeps_the_users_constraints(method, options, sign, tmp_path):
    model = ddcopt.build_model(on_two_hosts(), method)
    model.add(model.start["a"] >= 3 + model.new_binary())
    assert model.solve(workers=1, solver_options=options, log=tmp_path / "log").makespan == 7
    assert sign in (tmp_path / "log").read_text()


def test_a_users_own_hint_stays(tmp_path):
    model = ddcopt.build_model(on_two_hosts())
    model.add(model.start["a"] >= 3)
    model.native.add_hint(model.start["a"], 5)
    assert model.solve(workers=1, log=tmp_path / "log").status == "optimal"
    assert "hint is incomplete" in (tmp_path / "log").read_text()


def test_a_constrained_bound_is_never_taken_for_the_instance(empty_library, cli):
    model = ddcopt.build_model(instance := five(), horizon=20)
    model.add(model.makespan >= 9)
    model.solve(workers=1).write("constrained.json")
    result = ddcopt.read_result("constrained.json")
    assert (result.status, result.lower_bound) == ("optimal", 9) and "side constraints" in repr(result)
    outcome = cli("check", "five", "constrained.json")
    assert outcome.code == 0 and "not for the instance itself" in outcome.out and "optimal" not in outcome.out
    assert cli("check", "five", "constrained.json", "--strict").code == 1
    assert cli("confirm", "five", "constrained.json").code == 2
    take_in(ddcopt.load("five"), result, trust_solver=True)
    assert (find_record(instance).makespan, find_record(instance).lower_bound) == (9, None)
    with pytest.raises(ddcopt.InputError, match="side constraints"):
        outcome_of(Problem(instance), result)
    assert ddcopt.solve(instance, "cpsat", start=result, workers=1).lower_bound == 6


def test_a_custom_value_is_stored_and_needs_the_mark(tmp_path):
    model = ddcopt.build_model(two_jobs(), horizon=200)
    model.minimise(-model.remote_share["train"])
    (result := model.solve(workers=1)).write(tmp_path / "result.json")
    assert (result.value, result.lower_bound, result.gap) == (-0.5, None, None)
    assert ddcopt.read_result(tmp_path / "result.json") == result
    assert ddcopt.check(two_jobs(), result.replace(constrained=False))
    assert ddcopt.check(two_jobs(), result.replace(value_bound=0))
    with pytest.raises(ValueError, match="whole number"):
        result.replace(objective="flow")
