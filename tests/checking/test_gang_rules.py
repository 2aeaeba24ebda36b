"""The checker on gangs and on lists in `within`: by hand, and against the plain reading of the rules."""

import pytest

from ddcopt import Instance, ScheduledJob
from ddcopt.checking.placements import CheckedPlacements
from ddcopt.checking.schedules import Values, check_schedule
from ddcopt.simulation import Energy
from tests.support.brute_force import allowed_placements
from tests.support.enumeration import BY_PLACEMENT
from tests.support.gangs import gang_instance
from tests.support.plain_rules import PlainSite, placement_cost

HOST = {"kind": "cpu", "capacity": 8, "local_memory": 16, "local_latency": 100}
SITE = {
    "remote_shares": [0, 1],
    "switches": [
        {"name": "core", "latency": 400},
        {"name": "r0", "level": "rack", "parent": "core", "latency": 200, "bandwidth": 10},
        {"name": "r1", "level": "rack", "parent": "core"},
    ],
    "pools": [
        {"name": "h0", "parent": "r0", "bandwidth": 20, **HOST},
        {"name": "h1", "parent": "r0", "speed": 2, **HOST},
        {"name": "h2", "parent": "r1", **HOST},
        {"name": "alone", **HOST},
        {"name": "m0", "parent": "r0", "kind": "memory", "capacity": 20, "within": ["h1", "r1"]},
        {"name": "m1", "parent": "r1", "kind": "memory", "capacity": 20},
    ],
}
MEMORY = {"demand": {"cpu": 1, "memory": 10}}
SHARING = {"share_hosts": True}


def worker(pools):
    """The text h1+m0 stands for a worker on h1 with all its memory in m0."""
    return {
        "pools": dict(zip(("cpu", "memory"), pools.split("+"), strict=False)),
        "remote_share": int("+" in pools),
    }


def gang(job, *workers, end=10):
    job = {"work": 10, "demand": {"cpu": 1}, "workers": len(workers)} | job
    return job, {"start": 0, "end": end, "workers": [worker(pools) for pools in workers]}


def built(*runs):
    jobs = [{"name": f"j{number}"} | job for number, (job, _) in enumerate(runs)]
    rows = [ScheduledJob(job=f"j{number}", **row) for number, (_, row) in enumerate(runs)]
    return Instance(datacenter=SITE, jobs=jobs), rows


BROKEN = {
    "has 3 workers, but its row lists 2": [gang({"workers": 3}, "h0", "h1")],
    "has 2 workers, but its row lists 3": [gang({"workers": 2}, "h0", "h1", "h2")],
    "has 2 workers, but its row lists 0": [(gang({}, "h0", "h1")[0], {"start": 0, "end": 10} | worker("h0"))],
    "is not a gang": [gang({}, "h0")],
    "has 2 workers on h0, but share_hosts is false": [gang({}, "h0", "h1", "h0")],
    "uses h9, which is not a cpu pool (workers[1])": [gang({}, "h0", "h9")],
    "serves only cpu pools at or below h1, r1 (workers[0])": [gang(MEMORY, "h0+m0", "h1+m0")],
    "more than one tree (alone, core) (workers[1])": [gang(MEMORY, "h0", "alone+m1")],
    "latency of 200 ns, above its limit of 150 ns": [gang(MEMORY | {"max_latency": 150}, "h0", "h1+m0")],
    "runs from 0 to 5, but lasts 10 ticks": [gang({}, "h1", "h0", end=5)],
    "runs from 0 to 10, but lasts 13 ticks": [gang({"cross_rack_slowdown": 0.3}, "h0", "h2")],
    "pool h0 holds 10 at time 0": [gang(SHARING | {"demand": {"cpu": 5}}, "h0", "h0")],
    "local memory of h0 holds 20 at time 0": [gang(SHARING | MEMORY, "h0", "h0")],
    "pool m1 holds 30 at time 0": [gang(MEMORY, "h0+m1", "h1+m1", "h2+m1")],
    "uplink of h0 holds 21 at time 0": [gang({"traffic": 21}, "h0", "h1")],
    "uplink of r0 holds 12 at time 0": [gang({"traffic": 6}, "h0", "h1", "h2")] * 2,
    "uplink of r0 holds 11 at time 0": [gang({"traffic": 11}, "h0", "alone")],
    "uplink of r0 holds 13 at time 0": [
        gang(MEMORY | {"traffic": 5, "bandwidth": {"memory": 4}}, "h0+m1", "h1+m1", "h2")
    ],
    "does not fit pool h0 even": [gang(SHARING | {"work": 0, "demand": {"cpu": 5}}, "h0", "h0", end=0)],
    "does not fit uplink of r0 even": [gang({"work": 0, "traffic": 11}, "h0", "h2", end=0)],
}


@pytest.mark.parametrize("expected", BROKEN)
def test_each_violation_is_found_and_nothing_else(expected):
    [found] = check_schedule(*built(*BROKEN[expected]))
    assert expected in found


@pytest.mark.parametrize(
    "run",
    [
        gang(SHARING | {"traffic": 99}, "h0", "h0"),  # on one host, traffic crosses no link
        gang({"traffic": 20, "cross_rack_slowdown": 1}, "h0", "h1"),  # nor does it leave a rack that has all
        gang({"traffic": 10}, "h0", "h1", "h2"),  # it is reserved once, however many workers lie below
        gang({"cross_rack_slowdown": 0.1}, "h0", "alone", end=11),  # exactly 11; a root is its own rack
        gang(MEMORY | {"cross_rack_slowdown": 1}, "h0+m1", "h1"),  # only the cpu pools count for the slowdown
        gang(MEMORY, "h1+m0", "h2+m0"),  # a listed host, and a host below a listed switch
        gang(MEMORY | {"sensitivity": 0.1}, "h0", "h1+m0", end=25),  # 10 + 10, and 5 + 20
        gang(
            MEMORY | {"sensitivity": 0.1, "cross_rack_slowdown": 1}, "h0", "h2", end=30
        ),  # stalls do not grow
    ],
)
def test_a_valid_gang_passes(run):
    assert check_schedule(*built(run)) == []


def test_the_objectives_count_a_gang_once():
    job = MEMORY | {"traffic": 2, "bandwidth": {"memory": 3}, "weight": 2, "due": 7}
    instance, rows = built(gang(job, "h0+m1", "h1+m0"))
    values = Values(instance, Energy(pj_per_bit=1))
    # For 10 s, the flows take 3 Gb/s on four links and on two, and the traffic 2 Gb/s on two.
    expected = {"flow": 20, "late": 2, "tardiness": 6, "slowdown": 2000, "inter-rack": 1}
    expected |= {"latency": 400_000, "energy": 120 + 60 + 40}
    assert {name: values.of(name, rows) for name in expected} == expected


@pytest.mark.parametrize("seed", range(20))
def test_the_checker_and_the_plain_rules_agree_on_every_placement(seed):
    instance = gang_instance(seed)
    site = PlainSite(instance.datacenter)
    values = Values(instance, Energy())

    def effects(placements):
        return sorted((row.end, sorted(loads.items())) for row, loads in placements)

    for job in instance.jobs:
        plain = list(allowed_placements(instance, job))
        assert effects(CheckedPlacements(instance.datacenter).allowed(job)) == effects(plain)
        for row, _ in plain[::5]:
            for name in BY_PLACEMENT:
                assert values.of(name, [row]) == placement_cost(site, name, job, row, instance.tick, Energy())
