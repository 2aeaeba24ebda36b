import cProfile
import pstats

import pytest

import ddcopt
from ddcopt import InputError, Job
from ddcopt.backends.run import Options, Run
from ddcopt.heuristics.lookup import find_policy
from ddcopt.methods.lookup import POLICY_NAMES, offer_policy_schedules
from ddcopt.problem.tables import Problem
from ddcopt.simulation import steps
from ddcopt.simulation.loop import EventLoop
from tests.support.cases import CASES, EXPECTED, on_one_pool


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_ends_come_before_arrivals(policy, on_block):
    run = ddcopt.simulate(on_one_pool(4, (10, 4), (5, 4, 10)), policy, on_block)
    assert [(row.start, row.end) for row in run.schedule] == [(0, 10), (10, 15)]


def test_a_blocked_job_waits_or_is_dropped_and_does_not_hold_up_the_next():
    instance = on_one_pool(4, (10, 3), (5, 3, 1), (5, 1, 2))
    assert [row.start for row in ddcopt.simulate(instance, "ff", "wait").schedule] == [0, 10, 2]
    assert ddcopt.simulate(instance, "ff").dropped == {"j1": "cpu"}


def test_a_zero_length_job_needs_room_holds_nothing_and_frees_its_successor_at_once():
    instance = on_one_pool(4, (10, 3), (0, 2), (3, 4))
    later = Job(name="later", work=1, after=["j1"])
    result = ddcopt.solve(instance.replace(jobs=[*instance.jobs, later]), "ff")
    assert [row.start for row in result.schedule] == [0, 10, 10, 10]


def test_admit_or_drop_refuses_precedence():
    instance = on_one_pool(4, (1, 1))
    instance = instance.replace(jobs=[*instance.jobs, Job(name="later", work=1, after=["j0"])])
    with pytest.raises(InputError, match="job later has `after`"):
        ddcopt.simulate(instance)


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_a_job_that_fits_nowhere(policy):
    instance = on_one_pool(64, (5, 65), (5, 1))
    assert ddcopt.simulate(instance, policy).dropped == {"j0": "cpu"}
    assert ddcopt.solve(instance, policy).status == "infeasible"
    with pytest.raises(InputError, match=r"j0.*65.*64"):
        ddcopt.simulate(instance, policy, "wait")


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_no_jobs_and_a_job_that_demands_nothing(policy):
    empty = on_one_pool(4)
    assert ddcopt.solve(empty, policy).makespan == 0
    assert ddcopt.solve(empty.replace(jobs=[Job(name="idle", work=7)]), policy).makespan == 7


def test_time_is_not_walked_tick_by_tick():
    run = ddcopt.simulate(on_one_pool(1, (10**12, 1), (10**12, 1, 10**12 - 1)), "ff", "wait")
    assert (run.makespan, len(run.time_series())) == (2 * 10**12, 4)


@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_with_the_dynamics_off_waiting_gives_exactly_the_queues_schedule(policy):
    for name in ("cxl-30-1", "dredbox-30-2", "risa-30-3"):
        instance = ddcopt.load(CASES / f"bench/{name}.json")
        run, result = ddcopt.simulate(instance, policy, "wait"), ddcopt.solve(instance, policy)
        assert (run.schedule, run.rescued, run.dynamics) == (result.schedule, result.rescued, {})


def test_steps_are_the_decisions_of_simulate():
    instance = ddcopt.load(CASES / "bench/dredbox-30-1.json")
    run, decisions = ddcopt.simulate(instance, "nulb"), list(steps(instance, "nulb"))
    assert {step.job.name: step.cause for step in decisions if step.cause} == run.dropped != {}
    placed = {step.job.name: (step.time, step.placement.pools) for step in decisions if step.placement}
    assert placed == {row.job: (row.start, row.pools) for row in run.schedule}


def test_a_queue_costs_a_few_calls_a_job_however_long_it_is():
    for jobs in (300, 900):
        instance = ddcopt.generate("risa", jobs=jobs, racks=2, batch=True, round_to_units=True)
        run = ddcopt.simulate(instance, "risa", "wait")
        assert run.mean_wait > 0 and run.decisions < 4 * jobs


def test_admit_or_drop_works_the_same_for_each_request_on_saturated_racks():
    """Python calls stand in for time, which a shared machine cannot measure."""

    def calls_per_request(jobs):
        instance = ddcopt.generate("risa", jobs=jobs, racks=2, units=16, lifetime=600, lifetime_growth=0)
        loop = EventLoop(Problem(instance), find_policy("risa"), drop=True)
        with cProfile.Profile() as profile:
            loop.run()
        assert len(loop.dropped) > jobs / 4
        return pstats.Stats(profile).total_calls / jobs

    assert calls_per_request(2000) < 1.2 * calls_per_request(500)


def test_a_run_stops_when_told_to_even_within_one_pass():
    loop = EventLoop(Problem(on_one_pool(100, *[(1, 1)] * 50)), find_policy("ff"))
    assert not loop.run(lambda: loop.caller.calls == 7)
    assert len(loop.running.bookings) == 6


def test_a_policy_out_of_time_has_no_schedule_and_says_why():
    result = ddcopt.solve(CASES / "bench/risa-30-1.json", "risa", time_limit=1e-9)
    assert (result.status, result.stop_reason, result.makespan) == ("unknown", "time limit", None)


@pytest.mark.parametrize("name", ["bench/cxl-30-1.json", "bench/dredbox-30-1.json", "bench/risa-30-1.json"])
def test_the_warm_start_is_the_best_policys_schedule(name):
    run = Run(Problem(ddcopt.load(CASES / name)), Options())
    offer_policy_schedules(late := Run(run.problem, Options(0)))
    assert late.schedule is None
    offer_policy_schedules(run)
    by_source = {policy: int(EXPECTED[name][policy]) for policy in POLICY_NAMES}
    by_source["guided"] = ddcopt.solve(CASES / name, "guided(rehearsals=0)").makespan
    by_source["score, longest first"] = ddcopt.solve(CASES / name, "score", order="longest").makespan
    assert run.value == min(by_source.values()) == by_source[run.schedule_source]
