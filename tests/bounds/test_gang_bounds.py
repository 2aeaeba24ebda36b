"""Each bound alone on gangs and on pools that reach some hosts, against enumeration."""

import math

import pytest

import ddcopt
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.critical_path import critical_path
from ddcopt.bounds.fluid import fluid_bound
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.objectives import find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import Problem, schedule_of
from tests.support.gangs import feasible_gang_cases
from tests.support.runs import new_run


@pytest.mark.parametrize("step", [BoundSequence.area, BoundSequence.patterns])
def test_each_lp_is_sound_certified_and_sees_more_than_the_critical_path(step):
    gains = 0
    for instance, optimum in feasible_gang_cases(range(80)):
        run = new_run(instance)
        bound = step(BoundSequence(run, thorough=True), 600)
        assert max(bound, critical_path(run.problem)) <= optimum, instance.name
        if bound:
            assert verify_certificate(Problem(instance), run.certificate) == []
        gains += bound > critical_path(run.problem)
    assert gains >= 3


def priced_resources(instance, question):
    run = Run(Problem(instance), Options(600, gap=-math.inf), question)
    run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "consolidate").schedule))
    bounds = CostBounds(run)
    bounds.price_resources()
    return run, bounds


@pytest.mark.parametrize(
    "objective", ["flow", "late", "tardiness", "slowdown", "latency", "inter-rack", "energy"]
)
def test_the_bounds_on_a_sum_are_sound_and_certified(objective):
    question = Question(find_objective(objective))
    for instance, optimum in feasible_gang_cases(range(15), objective):
        run, bounds = priced_resources(instance, question)
        assert bounds.improve(600, rounds=8) <= optimum, instance.name
        if question.cost.depends_on_time:
            assert fluid_bound(run.problem, question.cost) <= optimum, instance.name
        if run.certificate is not None:
            assert verify_certificate(Problem(instance), run.certificate, question) == []


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("objective", ["flow", "tardiness"])
def test_presence_prices_are_sound_and_certified(objective):
    from ddcopt.search.price_search import PriceSearch

    question = Question(find_objective(objective))
    for instance, optimum in feasible_gang_cases(range(15), objective):
        run, bounds = priced_resources(instance, question)
        bounds.improve(600, rounds=8)
        assert bounds.lp is None or PriceSearch(bounds).improve(600) <= optimum, instance.name
        if run.certificate is not None:
            assert verify_certificate(Problem(instance), run.certificate, question) == []


def test_a_gangs_traffic_alone_costs_energy():
    hosts = [ddcopt.Pool(name=name, kind="cpu", capacity=1, parent="rack") for name in "ab"]
    site = ddcopt.Datacenter(switches=[ddcopt.Switch(name="rack")], pools=hosts)
    gang = ddcopt.Job(name="gang", work=10, demand={"cpu": 1}, workers=2, traffic=5)
    result = ddcopt.solve(ddcopt.Instance(datacenter=site, jobs=[gang]), objective="energy", finish_by=10)
    assert result.status == "optimal" and result.value > 0
