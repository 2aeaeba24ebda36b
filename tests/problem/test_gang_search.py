"""A gang's placements, least duration and cause of infeasibility, against brute force."""

from functools import cache
from math import comb
from random import Random

import pytest

from ddcopt import Instance, solve
from ddcopt.bounds.critical_path import useful_horizon
from ddcopt.errors import MethodRefused
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.question import Question
from ddcopt.problem import gang_search, placements
from ddcopt.problem.clock import time_unit
from ddcopt.problem.gangs import every_gang
from ddcopt.problem.infeasibility import explain_infeasibility, unplaceable_jobs, why_unplaceable
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.placements import fastest_usable, placements_of
from ddcopt.problem.tables import Problem, row_of
from tests.support.brute_force import allowed_placements
from tests.support.gangs import gang_instance

SEEDS = range(100)


def tight_instance(seed):
    """One gang that barely fits, if at all, on racks that are often twins."""
    rng = Random(seed)
    pick = rng.choice
    joined = rng.random() < 0.8
    switches = [{"name": "core", "latency": pick([100, 400])}] if joined else []
    pools = []
    kind = pick([None, None, "storage", "gpu"])
    rack_seed = rng.random()
    for rack in "abc"[: pick([2, 2, 3])]:
        rack_seed = pick([rack_seed, rack_seed, rng.random()])
        own = Random(rack_seed).choice
        uplink = {"parent": "core", "bandwidth": own([4, 7, 12])} if joined else {}
        switches.append({"name": rack, "level": own(["rack"] * 4 + [None]), "latency": 150} | uplink)
        for number in range(own([1, 2, 2, 3])):
            if not number or own([0, 0, 1]):
                host = {"capacity": own([2, 4]), "speed": own([1, 1, 0.7, 2]), "bandwidth": own([None, 6, 9])}
                host |= {"kind": "cpu", "local_memory": own([0, 2, 4, 6]), "local_latency": own([80, 250])}
            pools.append(host | {"name": f"{rack}{number}", "parent": rack})
        for name in ["memory"] * own([0, 1, 1, 2]) + [kind] * bool(kind):
            pool = {"kind": name, "capacity": own([4, 6, 8]), "bandwidth": own([None, None, 5])}
            pool["within"] = own([None, None, None, rack, [f"{rack}0"]])
            pools.append(pool | {"name": f"{rack}-{len(pools)}", "parent": rack})
    job = {"name": "gang", "work": pick([0, 7.7, 10, 100]), "demand": {"cpu": pick([1, 2])}, "bandwidth": {}}
    for name in ["memory"] * pick([0, 1, 1, 1]) + [kind] * bool(kind):
        job["demand"][name] = pick([3, 4])
        job["bandwidth"][name] = pick([0, 2, 3])
    job |= {"sensitivity": pick([0, 0.1]), "max_latency": pick([None, None, 260])}
    job |= {"workers": pick([2, 3, 4, 5]), "share_hosts": rng.random() < 0.5}
    job |= {"traffic": pick([0, 2, 5]), "cross_rack_slowdown": pick([0, 0.3])}
    shares = pick([[0, 1], [0, 0.5], [0, 0.5, 1], [1]])
    datacenter = {"switches": switches, "pools": pools, "remote_shares": shares}
    return Instance(datacenter=datacenter, jobs=[job])


@cache
def enumerated(seed, most=400):
    """A tight instance with few enough workers for brute force, and the rows of its allowed placements."""
    instance = tight_instance(seed)
    job = instance.jobs[0]
    options = len(list(allowed_placements(instance, job.replace(workers=1))))
    while job.workers > 2 and comb(options + job.workers - 1, job.workers) > most:
        job = job.replace(workers=job.workers - 1)
    return instance.replace(jobs=[job]), [row for row, _ in allowed_placements(instance, job)]


def outline(row):
    return row.end, sorted((worker.remote_share, sorted(worker.pools.items())) for worker in row.placements)


def outline_of(problem, footprint):
    return outline(row_of(problem, 0, problem.book(0, 0, footprint)))


def assert_exact(instance, rows):
    problem = Problem(instance)
    fastest = placements_of(problem).fastest(0)
    assert (explain_infeasibility(problem) is None) == (fastest is not None) == bool(rows)
    assert (why_unplaceable(problem, instance.jobs[0]) is None) == bool(rows)
    if rows:
        assert outline_of(problem, fastest) in map(outline, rows)
        least = min(row.end for row in rows)
        assert placements_of(problem).least_duration(0) == problem.duration(0, fastest.pace) == least


@pytest.mark.parametrize("greedy_tries", [0, 4])
def test_the_fastest_placement_and_feasibility_are_exact(greedy_tries, monkeypatch):
    monkeypatch.setattr(gang_search, "_GREEDY_TRIES", greedy_tries)
    for seed in SEEDS:
        assert_exact(*enumerated(seed))
    assert 20 < sum(not enumerated(seed)[1] for seed in SEEDS) < 80


def test_it_is_exact_where_pools_are_cabled_across_racks(monkeypatch):
    monkeypatch.setattr(gang_search, "_GREEDY_TRIES", 0)
    for instance in map(gang_instance, range(40)):
        for job in instance.jobs:
            alone = instance.replace(jobs=[job.replace(after=())])
            assert_exact(alone, [row for row, _ in allowed_placements(alone, job)])


def test_the_complete_search_is_exact_without_counting(monkeypatch):
    monkeypatch.setattr(gang_search, "_GREEDY_TRIES", 0)
    monkeypatch.setattr(gang_search._Packing, "shortage", lambda packing: None)
    for seed in SEEDS:
        assert_exact(*enumerated(seed))


def test_every_placement_is_listed_once_and_fits_the_clock_and_the_horizon():
    for instance, rows in map(enumerated, SEEDS):
        problem = Problem(instance)
        gangs = every_gang(problem, problem.shapes[0], 10_000)
        assert sorted(outline_of(problem, gang) for gang in gangs) == sorted(map(outline, rows))
        if rows:
            assert every_gang(problem, problem.shapes[0], len(rows) - 1) is None
            unit = time_unit(problem)
            horizon = useful_horizon(problem, Question(MAKESPAN), None)
            assert all(row.end % unit == 0 and row.end <= horizon for row in rows)


def test_without_steps_the_bound_holds_and_nothing_is_falsely_infeasible(monkeypatch):
    monkeypatch.setattr(gang_search, "_GREEDY_TRIES", 0)
    monkeypatch.setattr(placements, "STEPS_TO_TIME", 0)
    monkeypatch.setattr(placements, "STEPS_TO_PLACE", 0)
    for instance, rows in map(enumerated, SEEDS):
        if rows:
            assert placements_of(Problem(instance)).least_duration(0) <= min(row.end for row in rows)
            with pytest.raises(MethodRefused, match=r"job gang: .* before it could show that there is none"):
                solve(instance, "ff")


def racks(sizes, uplinks, pools=(), **job):
    switches = [{"name": "core"}]
    pools = list(pools)
    for rack, (size, uplink) in enumerate(zip(sizes, uplinks, strict=True)):
        switches.append({"name": f"r{rack}", "level": "rack", "parent": "core", "bandwidth": uplink})
        host = {"kind": "cpu", "capacity": 4, "parent": f"r{rack}", "local_memory": 2}
        pools += [host | {"name": f"h{rack}-{number}"} for number in range(size)]
    gang = {"name": "gang", "work": 10, "demand": {"cpu": 4}} | job
    return Problem(Instance(datacenter={"switches": switches, "pools": pools}, jobs=[gang]))


@pytest.mark.parametrize(
    ("workers", "expected"), [(3, {"r1"}), (5, {"r3"}), (7, {"r1", "r2"}), (10, {"r0", "r1", "r2"})]
)
def test_greedy_keeps_to_few_racks_that_can_carry_the_traffic(workers, expected):
    problem = racks([2, 4, 4, 5], [9, 9, 9, 1], workers=workers, traffic=5, cross_rack_slowdown=0.5)
    topology = problem.topology
    ledger = Ledger(problem)
    gang = fastest_usable(ledger, 0)
    assert {topology.nodes[topology.rack[host]].name for host in gang.pools} == expected
    assert list(ledger.free) == problem.capacity


def test_greedy_fits_beside_a_load():
    placed = 0
    for seed in SEEDS:
        instance, rows = enumerated(seed)
        problem = Problem(instance)
        ledger = Ledger(problem)
        while gang := fastest_usable(ledger, 0):
            assert ledger.overfull(gang.uses) is None
            assert outline_of(problem, gang) in map(outline, rows)
            ledger.take(gang.uses)
            placed += 1
    assert placed > 40


POOL = {"name": "cxl", "kind": "memory", "capacity": 500, "parent": "core"}
WITH_MEMORY = {"demand": {"cpu": 4, "memory": 8}, "bandwidth": {"memory": 4}}


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"workers": 101}, "only 100 of the hosts can take one"),
        ({"workers": 201, "demand": {"cpu": 2}, "share_hosts": True}, "room for at most 200 of them"),
        ({"workers": 2, "demand": {"cpu": 5}}, "2 workers, and each needs 5 cpu; the largest cpu pool has 4"),
        ({"workers": 84} | WITH_MEMORY, "the memory pools that its hosts reach and their local memory are"),
        ({"workers": 61} | WITH_MEMORY, "on the uplink of r0, which has 90 Gb/s free"),
        ({"workers": 51, "traffic": 95}, "95 Gb/s (95 of it traffic) on the uplink of r0, which has 90"),
    ],
)
def test_a_large_gang_that_fits_nowhere_is_named_with_its_cause(job, cause):
    assert cause in unplaceable_jobs(racks([50, 50], [90, 90], [POOL], **job))[0]


def test_gangs_of_one_shape_share_one_search():
    problem = racks([2, 2], [9, 9], workers=3, cross_rack_slowdown=0.1)
    jobs = [problem.jobs[0].replace(name=f"j{work}", work=work) for work in range(1, 200)]
    found = placements_of(Problem(problem.instance.replace(jobs=jobs)))
    assert fastest_durations(found.problem) == [-(-work * 11 // 10) for work in range(1, 200)]
    assert len({id(found.fastest(job)) for job in range(len(jobs))}) == 1
