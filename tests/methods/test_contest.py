"""How `auto` shares its time, on a clock that the tests move, and SAT as one of its provers."""

import random
from contextlib import closing

import pytest

import ddcopt
from ddcopt.backends import run as run_module
from ddcopt.backends.tuning import Turns
from ddcopt.checking.schedules import check_schedule
from ddcopt.exact.ladder import Ladder, Verdict
from ddcopt.methods.contest import Contestant, hold_contest
from ddcopt.methods.sat_prover import SatProver
from ddcopt.methods.warm_start import start_at_once
from ddcopt.problem.tables import rows_of, schedule_of
from tests.support.brute_force import brute_force
from tests.support.cases import on_one_pool, two_jobs
from tests.support.runs import feasible_cases, new_run


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(run_module, "time", clock := Clock())
    return clock


@pytest.fixture
def run(clock):
    run = new_run(two_jobs(), time_limit=100)
    run.offer_schedule([], 1000)
    run.offer_bound(0, "the start")
    return run


def contestant(name, run, clock, weight=1, gains=False, turns=1000):
    def work(seconds):
        nonlocal turns
        clock.now += seconds
        if gains:
            run.offer_bound(run.lower_bound + 1, name)
        turns -= 1
        return turns > 0

    return Contestant(name, work, Turns(weight, 1, 0))


def test_methods_that_are_stuck_share_the_time_by_their_weights(run, clock):
    contestants = [contestant("light", run, clock), contestant("heavy", run, clock, weight=3)]
    hold_contest(run, contestants, 1)
    assert [each.seconds for each in contestants] == [25, 75]


def test_a_method_that_gains_keeps_the_time_until_it_is_finished(run, clock):
    stuck = contestant("stuck", run, clock, weight=3)
    gaining = contestant("gaining", run, clock, gains=True, turns=90)
    hold_contest(run, [stuck, gaining], 1)
    assert (stuck.seconds, gaining.seconds) == (10, 90)


def test_a_ladder_backs_off_from_a_hard_makespan_and_ends_below_one_that_fits(run, clock):
    def refute(makespan, seconds):
        if makespan >= 700:
            clock.now += seconds
            return Verdict.UNKNOWN
        clock.now += 0.01
        if makespan >= 640:
            return Verdict.SOLVED
        run.offer_bound(makespan + 1, "the prover")
        return Verdict.NONE_EXISTS

    assert Ladder(run, refute, patience=0.1).climb(100) is False
    assert run.lower_bound == 640


def test_sat_alone_finds_and_proves_the_optimum():
    proofs = 0
    for instance, optimum in list(feasible_cases(range(0, 18, 3)))[1::2]:
        run = new_run(instance)
        run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "ff").schedule))
        with closing(SatProver(run)) as sat:
            Ladder(run, sat.refute, patience=1).climb(600)
        assert run.value == run.lower_bound == optimum, instance.name
        assert check_schedule(instance, rows_of(run.problem, run.schedule)) == []
        proofs += 1
    assert proofs >= 5


@pytest.mark.parametrize("origin, unit", [(10**9, 1), (7, 60)])
def test_sat_alone_proves_the_optimum_on_a_shifted_and_divided_clock(origin, unit):
    rng = random.Random(unit)
    for _ in range(3):
        jobs = [(rng.randint(2, 5), rng.randint(1, 3), release) for release in (0, 0, 1, 2, 2)]
        optimum = origin + unit * brute_force(on_one_pool(4, *jobs))
        instance = on_one_pool(4, *[(unit * work, cores, origin + unit * at) for work, cores, at in jobs])
        run = new_run(instance)
        run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "ff").schedule))
        inner = run.on_own_clock()
        assert inner.value < 30
        with closing(SatProver(inner)) as sat:
            Ladder(inner, sat.refute, patience=1).climb(600)
        assert run.value == run.lower_bound == optimum
        assert check_schedule(instance, rows_of(run.problem, run.schedule)) == []


def test_sat_goes_on_after_a_pause_and_takes_no_old_answer_for_a_new_makespan():
    instance = on_one_pool(2, (3, 1), (3, 1), (2, 1), (2, 1), (2, 1))
    run = new_run(instance)
    run.offer_schedule(schedule_of(run.problem, ddcopt.solve(instance, "ff").schedule))
    with closing(SatProver(run)) as sat:
        assert sat.refute(5, 0) is Verdict.UNKNOWN
        assert sat.refute(6, 0) is Verdict.UNKNOWN
        assert sat.refute(6, 600) is Verdict.SOLVED
    assert (run.lower_bound, run.value) == (None, 6)


def test_sat_leaves_the_contest_where_it_is_refused():
    run = start_at_once(new_run(on_one_pool(3, *[(1, 2)] * 101), gap=-1))
    with closing(SatProver(run)) as sat:
        assert sat.refute(100, 600) is Verdict.REFUSED
