"""Gangs under every policy and every queue."""

from functools import cache
from random import Random

import pytest

from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.errors import InputError, PolicyError
from ddcopt.heuristics import GangPlacement, Placement, Risa, bf, consolidate, ff, filter_queue
from ddcopt.heuristics.lookup import BUILT_IN
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem
from ddcopt.simulation import Resizing, Tiering, simulate, steps
from ddcopt.simulation.rules import QUEUES
from tests.support.gangs import gang_instance
from tests.support.plain_policies import GangRow, PlainRun, Row


@cache
def crowded(seed):
    """Ten jobs drawn from those of a tiny instance that can be placed, and its fastest gangs."""
    rng = Random(seed)
    tiny = gang_instance(seed, precedence=False)
    jobs = [
        rng.choice(tiny.jobs).replace(name=f"j{n}", work=rng.choice([0, 3, 8, 40]), release=rng.randrange(12))
        for n in range(10)
    ]
    problem = Problem(tiny.replace(jobs=jobs))
    fastest = {}
    for number, job in enumerate(jobs):
        if found := placements_of(problem).fastest(number):
            rows = [Row(problem.pool_names(w.split, w.pools), w.split.share) for w in found.placements]
            fastest[job.name] = GangRow(rows)
    return tiny.replace(jobs=[job for job in jobs if job.name in fastest]), lambda job: fastest[job.name]


def cluster(*jobs, racks=(2, 2, 2), uplink=None, speeds=None):
    """Racks a, b, c of hosts a0, a1, ... with 8 cores each."""
    switches = [Switch(name="core")]
    pools = []
    for rack, hosts in zip("abc", racks, strict=False):
        switches.append(Switch(name=rack, parent="core", level="rack", bandwidth=uplink))
        for name in (f"{rack}{number}" for number in range(hosts)):
            pools.append(
                Pool(name=name, kind="cpu", capacity=8, parent=rack, speed=(speeds or {}).get(name, 1))
            )
    return Instance(datacenter=Datacenter(switches=switches, pools=pools), jobs=jobs)


def gang(name, workers, cores=8, work=10, **fields):
    return Job(name=name, work=work, demand={"cpu": cores}, workers=workers, **fields)


def hosts(run):
    return {row.job: " ".join(worker.pools["cpu"] for worker in row.placements) for row in run.schedule}


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize("policy", BUILT_IN)
def test_decisions_are_those_of_the_plain_reading(policy, on_block):
    for seed in range(16):
        instance, fastest_gang = crowded(seed)
        run = simulate(instance, policy, on_block)
        plain = PlainRun(instance, policy, on_block == "drop", fastest_gang=fastest_gang)
        rows = {}
        for row in run.schedule:
            workers = [Row(worker.pools, worker.remote_share) for worker in row.placements]
            rows[row.job] = (row.start, row.end, *([workers] if row.workers else workers[0]))
        assert (rows, run.dropped, run.rescued) == (plain.rows, plain.dropped, plain.rescued), seed


@pytest.mark.parametrize("queue", QUEUES)
@pytest.mark.parametrize("policy", ["risa", "score", "align", "consolidate", "guided(rehearsals=1)"])
def test_the_queue_filter_changes_no_decision(policy, queue):
    for seed in range(5):
        instance, _ = crowded(seed)
        run = simulate(instance, policy, "wait", queue=queue)  # it runs the checker too
        asked_about_all = steps(instance, policy, "wait", queue=queue)
        starts = {step.job.name: step.time for step in asked_about_all if step.placement}
        assert starts == {row.job: row.start for row in run.schedule}, seed


class WrappedRisa:
    def __init__(self):
        self.inner = Risa()

    def __call__(self, job, free):
        return self.inner(job, free) or None


@pytest.mark.parametrize("policy", ["risa", WrappedRisa])
def test_a_failed_attempt_leaves_the_round_robin_where_it_was(policy):
    run = simulate(cluster(gang("wide", 2, traffic=9), gang("plain", 1), uplink=5), policy)
    assert run.dropped == {"wide": "network"}
    assert hosts(run) == {"plain": "a0"}


def test_a_gang_that_a_blind_policy_always_refuses_is_rescued():
    run = simulate(cluster(gang("wide", 2, traffic=9), uplink=5), "risa", "wait")
    assert (hosts(run), run.rescued) == ({"wide": "a0 a1"}, 1)


@pytest.mark.parametrize(("workers", "traffic", "calls"), [(6, 0, 7), (3, 4, 6), (2, 9, 5)])
def test_hopeless_gangs_cost_no_calls(workers, traffic, calls):
    """They lack hosts, or links, or first fit would split them across a full link, while 30 more arrive."""
    first = gang("first", 1, work=100) if traffic != 4 else gang("first", 3, work=100, traffic=4)
    later = [gang(f"g{n}", workers, traffic=traffic, release=n + 1) for n in range(30)]
    asked = []

    @filter_queue
    def counted(job, free):
        asked.append(free.now)
        return ff(job, free)

    simulate(cluster(first, *later, uplink=5), counted, "wait")
    assert 0 < sum(now < 100 for now in asked) <= calls


@pytest.mark.parametrize("queue", ["easy", "conservative"])
def test_backfilling_does_not_delay_a_gang(queue):
    jobs = [gang("first", 1), gang("wide", 4), gang("long", 2, work=50), gang("short", 3)]
    run = simulate(cluster(*jobs, racks=(2, 2)), "ff", "wait", queue=queue)
    assert [row.start for row in run.schedule] == [0, 10, 20, 0]


def test_consolidate_takes_the_fewest_racks_and_then_the_best_fit():
    assert hosts(simulate(cluster(gang("g", 2), racks=(1, 3, 2)), "consolidate")) == {"g": "c0 c1"}
    assert hosts(simulate(cluster(gang("g", 5), racks=(3, 4, 1)), "consolidate")) == {"g": "b0 b1 b2 b3 c0"}
    jobs = [gang("pair", 2, cores=5), gang("plain", 1, cores=3), gang("packed", 3, cores=4, share_hosts=True)]
    placed = hosts(simulate(cluster(*jobs, racks=(3, 2)), "consolidate"))
    assert placed == {"pair": "b0 b1", "plain": "b0", "packed": "a0 a0 a1"}


def test_consolidate_can_finish_a_gang_that_another_policy_began():
    def mixed(job, free):
        return consolidate(job, free) if free.workers_placed else Placement({"cpu": "c1"})

    assert hosts(simulate(cluster(gang("g", 3)), mixed)) == {"g": "c1 a0 a1"}


@pytest.mark.parametrize(("slowdown", "expected"), [(0, "a0 b0"), (3, "a0 a1")])
def test_guided_weighs_fast_hosts_against_the_slowdown_across_racks(slowdown, expected):
    instance = cluster(gang("g", 2, cross_rack_slowdown=slowdown), speeds={"a0": 2, "b0": 2})
    assert hosts(simulate(instance, "guided", "wait")) == {"g": expected}


@pytest.mark.parametrize("order", ["area", "wfp3", "own"])
def test_orders_count_all_workers(order):
    jobs = [gang("first", 6, work=20), gang("plain", 1, release=1), gang("wide", 6, cores=2, release=1)]
    started = [
        step.job.name for step in steps(cluster(*jobs), "score", "wait", order=order) if step.placement
    ]
    assert started == ["first", "wide", "plain"]


def test_trying_a_gang_gives_its_duration_and_its_traffic_and_changes_nothing():
    step = next(steps(cluster(gang("g", 3, traffic=4, cross_rack_slowdown=0.5), uplink=5), "ff"))
    option = step.free.try_gang(step.job, bf)
    assert (option.placement, option.duration) == (step.placement, 15)
    assert {resource.node: amount for resource, amount in option.needs if resource.is_link} == {
        "a": 4,
        "b": 4,
    }
    assert all(resource.free == resource.capacity for resource in step.free.resources)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Placement({"cpu": "a0"}), "the host a0 for two workers"),
        (GangPlacement([Placement({"cpu": "a0"})]), "1 placements for 2 workers"),
        (GangPlacement(["a0", "a1"]), "the answer 'a0'"),
    ],
)
def test_wrong_answers_for_a_gang_are_named(answer, message):
    with pytest.raises(PolicyError, match=message):
        simulate(cluster(gang("g", 2, cores=1)), lambda job, free: answer)


def test_metrics_count_all_workers_and_the_traffic():
    run = simulate(cluster(gang("g", 3, traffic=4, cross_rack_slowdown=1), uplink=8), "ff", "wait")
    assert (run.makespan, run.inter_rack) == (20, 1)
    assert run.utilisation["cpu"].mean == 0.5
    assert run.link_utilisation["rack"].peak == pytest.approx(1 / 3)
    assert run.energy == pytest.approx(22.5e-12 * 4e9 * 5 * 20)  # the uplinks of three hosts and two racks
    assert run.energy_per_core_second == pytest.approx(run.energy / (24 * 20))
    assert run.to_frame()["cpu_pool"].tolist() == ["a0, a1, b0"]
    assert len(run.to_dict()["schedule"][0]["workers"]) == 3


@pytest.mark.parametrize(
    "dynamics", [{"live_congestion": True}, {"tiering": Tiering()}, {"resizing": Resizing()}]
)
def test_the_dynamics_refuse_gangs(dynamics):
    with pytest.raises(InputError, match="job g has 2 workers"):
        simulate(cluster(gang("g", 2)), **dynamics)
