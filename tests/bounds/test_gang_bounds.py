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


@pytest.mark.parametrize("objective", ["flow", "late", "tardiness", "slowdown", "latency", "inter-rack"])
def test_the_bounds_on_a_sum_are_sound_and_certified(objective):
    question = Question(find_objective(objective))
    for instance, optimum in feasible_gang_cases(range(15), objective):
        run = Run(Problem(instance), Options(600, gap=-math.inf), question)
        run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "consolidate").schedule))
        bounds = CostBounds(run)
        bounds.price_resources()
        assert bounds.improve(600, rounds=8) <= optimum, instance.name
        if question.cost.depends_on_time:
            assert fluid_bound(run.problem, question.cost) <= optimum, instance.name
        if run.certificate is not None:
            assert verify_certificate(Problem(instance), run.certificate, question) == []
