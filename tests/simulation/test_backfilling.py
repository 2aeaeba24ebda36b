"""Conservative backfilling and the orders of its literature, against plain versions for one pool."""

from fractions import Fraction
from random import Random

import pytest

import ddcopt
from ddcopt.heuristics import ff
from ddcopt.heuristics.lookup import POLICIES, find_policy
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.tables import Problem
from ddcopt.simulation import Resizing, Tiering
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules
from tests.support.cases import CASES
from tests.support.random_instances import random_instance

CORES = 8
PRIORITIES = {
    "arrival": lambda job, now: job["release"],
    "smallest-area": lambda job, now: job["work"] * cores(job),
    "wfp3": lambda job, now: -(Fraction(now - job["release"], job["estimate"]) ** 3) * cores(job),
}


def cores(job):
    return job["demand"]["cpu"]


def random_jobs(seed, most_overestimate):
    rng = Random(seed)
    jobs = []
    for number in range(14):
        work = rng.randint(1, 9)
        job = {"name": f"j{number}", "work": work, "release": rng.randint(0, 20)}
        job["estimate"] = work + rng.randint(0, most_overestimate)
        jobs.append(job | {"demand": {"cpu": rng.randint(1, CORES)}})
    return jobs


def starts_of(jobs, policy="ff", **rules):
    pools = [{"name": "cpu", "kind": "cpu", "capacity": CORES}]
    instance = ddcopt.Instance(name="one pool", datacenter={"pools": pools}, jobs=jobs)
    return {row.job: row.start for row in ddcopt.solve(instance, policy, **rules).schedule}


def plain_fcfs(jobs, priority):
    starts = {}
    ends = {}
    for now in range(200):
        if now not in [job["release"] for job in jobs] + list(ends.values()):
            continue
        waiting = [job for job in jobs if job["release"] <= now and job["name"] not in starts]
        for job in sorted(waiting, key=lambda job: priority(job, now)):
            if cores(job) + sum(cores(other) for other in jobs if ends.get(other["name"], 0) > now) > CORES:
                break
            starts[job["name"]] = now
            ends[job["name"]] = now + job["work"]
    return starts


def plain_conservative(jobs, priority):
    used = [0] * 500
    starts = {}

    def hold(job, ticks, sign):
        for tick in ticks:
            used[starts[job["name"]] + tick] += sign * cores(job)

    def reserve(job, now):
        while max(used[now : now + job["estimate"]]) + cores(job) > CORES:
            now += 1
        starts[job["name"]] = now
        hold(job, range(job["estimate"]), 1)

    for now in range(400):
        queue = sorted(jobs, key=lambda job: priority(job, now))
        ended = [job for job in jobs if starts.get(job["name"], now) + job["work"] == now]
        early = [job for job in ended if job["work"] < job["estimate"]]
        for job in early:
            hold(job, range(job["work"], job["estimate"]), -1)
        for job in queue:
            if early and starts.get(job["name"], -1) >= now:
                hold(job, range(job["estimate"]), -1)
                reserve(job, now)
        for job in queue:
            if job["release"] == now:
                reserve(job, now)
    return starts


@pytest.mark.parametrize("order", PRIORITIES)
@pytest.mark.parametrize(("queue", "plain"), [("fcfs", plain_fcfs), ("conservative", plain_conservative)])
def test_the_starts_are_those_of_the_definitions(order, queue, plain):
    for seed in range(24):
        jobs = random_jobs(seed, most_overestimate=seed % 3 * 5)
        assert starts_of(jobs, order=order, queue=queue) == plain(jobs, PRIORITIES[order]), seed


@pytest.mark.parametrize("durations", ["exact", "estimated:3"])
@pytest.mark.parametrize("policy", ["ff", "bf", "nalb", "risa"])
def test_no_job_starts_after_a_time_that_it_was_promised(policy, durations):
    instances = [ddcopt.load(CASES / "bench/cxl-30-1.json"), *map(random_instance, range(25))]
    for problem in map(Problem, instances):
        if explain_infeasibility(problem) is None:
            rules = QueueRules(queue="conservative", durations=durations)
            loop = EventLoop(problem, find_policy(policy), rules=rules)
            promises = [(job, held.start) for _ in loop.steps() for job, held in loop._plan.reserved.items()]
            assert all(loop.schedule()[job].start <= start for job, start in promises), problem.instance.name
            assert not loop.rescued


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_finishes_when_jobs_outlast_their_bookings(policy):
    for instance in map(random_instance, range(8)):
        instance = instance.replace(jobs=[job.replace(work=job.work * 10**6) for job in instance.jobs])
        result = ddcopt.solve(instance, policy, order="wfp3", queue="conservative", durations="unknown")
        assert result.status in ("feasible", "optimal", "infeasible")


def test_a_policy_may_refuse_a_job_at_its_reserved_start():
    jobs = [{"name": name, "work": 5, "demand": {"cpu": 4}} for name in "abc"]

    def never_a(job, free):
        return None if job.name == "a" else ff(job, free)

    assert starts_of(jobs, never_a, queue="conservative") == {"a": 10, "b": 0, "c": 5}


def test_all_jobs_run_while_the_dynamics_change_what_they_hold():
    instance = ddcopt.load(CASES / "bench/cxl-30-1.json")
    dynamics = {"tiering": Tiering(0.5, 0.3), "resizing": Resizing(share=1), "live_congestion": True}
    run = ddcopt.simulate(instance, "nalb", "wait", queue="conservative", **dynamics)
    assert len(run.schedule) == len(instance.jobs)
