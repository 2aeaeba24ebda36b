"""One test for each kind of violation, on an instance whose figures are worked out by hand."""

from decimal import Decimal

import pytest

import ddcopt
from ddcopt import Instance, Result, ScheduledJob
from ddcopt.checking.schedules import check_result, check_schedule
from tests.support.cases import two_jobs

HOST = {"kind": "cpu", "capacity": 8, "local_memory": 16, "local_latency": 100}
SITE = {
    "remote_shares": [0, 0.5, 1],
    "switches": [
        {"name": "core", "latency": 400},
        {"name": "r0", "parent": "core", "latency": 200, "bandwidth": 20, "background": 5},
        {"name": "r1", "parent": "core", "bandwidth": 100},
        {"name": "box", "parent": "r1", "latency": 50},
        {"name": "island"},
    ],
    "pools": [
        {"name": "h0", "parent": "r0", **HOST},
        {"name": "h1", "parent": "r1", "speed": 2, **HOST},
        {"name": "m0", "parent": "r0", "kind": "memory", "capacity": 32, "bandwidth": 30},
        {"name": "m1", "parent": "r1", "kind": "memory", "capacity": 32, "latency": 10},
        {"name": "g0", "parent": "r0", "kind": "gpu", "capacity": 2, "labels": ["a"], "within": "r0"},
        {"name": "disk", "parent": "r1", "kind": "storage", "capacity": 9},
        {"name": "far", "parent": "island", "kind": "memory", "capacity": 32},
        {"name": "seats", "kind": "licence", "capacity": 1},
    ],
}
CPU, MEMORY = {"demand": {"cpu": 1}}, {"demand": {"cpu": 1, "memory": 16}}
GPU = {"demand": {"cpu": 1, "gpu": 1}}


def run(job, start=0, end=10, share=0, **pools):
    return {"work": 10} | job, {"start": start, "end": end, "remote_share": share, "pools": pools}


def violations(*runs):
    names = "abc"[: len(runs)]
    jobs = [{"name": name} | job for name, (job, _) in zip(names, runs, strict=True)]
    rows = [ScheduledJob(job=name, **row) for name, (_, row) in zip(names, runs, strict=True)]
    return check_schedule(Instance(datacenter=SITE, jobs=jobs), rows)


BROKEN = {
    "starts at 0, before its release at 1": [run(CPU | {"release": 1}, cpu="h0")],
    "starts at 9, before a ends at 10": [run(CPU, cpu="h0"), run(CPU | {"after": ["a"]}, 9, 19, cpu="h0")],
    "runs from 0 to 9, but lasts 10 ticks": [run(CPU, end=9, cpu="h0")],
    "runs from 0 to 11, but lasts 10 ticks": [run(CPU, end=11, cpu="h0")],
    "remote share 0.25, not one of 0, 0.5, 1": [run(MEMORY, share=0.25, cpu="h0", memory="m0")],
    "remote share 0.5, not one of 0": [run(CPU, share=0.5, cpu="h0")],
    "has pools for ['cpu'], but needs them for ['cpu', 'memory']": [run(MEMORY, share=1, cpu="h0")],
    "has pools for ['cpu', 'memory'], but needs them for ['cpu']": [run(MEMORY, cpu="h0", memory="m0")],
    "uses h9, which is not a cpu pool": [run(CPU, cpu="h9")],
    "uses m0, which is not a cpu pool": [run(CPU, cpu="m0")],
    "uses r0, which is not a cpu pool": [run(CPU, cpu="r0")],
    "none of the labels b, c": [run(GPU | {"requires": {"gpu": ["b", "c"]}}, cpu="h0", gpu="g0")],
    "serves only cpu pools at or below r0": [run(GPU, end=5, cpu="h1", gpu="g0")],
    "uses g0, which serves only": [run({"demand": {"gpu": 1}}, gpu="g0")],
    "more than one tree (core, island)": [run(MEMORY, share=1, cpu="h0", memory="far")],
    "latency of 150 ns, above its limit of 149.9 ns": [
        run(MEMORY | {"max_latency": 149.9}, share=0.5, cpu="h0", memory="m0")
    ],
    "pool h0 holds 8.001 at time 9, above its capacity of 8 (jobs a, b)": [
        run({"demand": {"cpu": 8}}, cpu="h0"),
        run({"demand": {"cpu": 0.001}}, 9, 19, cpu="h0"),
    ],
    "pool seats holds 2 at time 0": [run({"demand": {"licence": 1}}, licence="seats")] * 2,
    "pool m0 holds 48 at time 0": [run(MEMORY, share=1, cpu="h0", memory="m0")] * 3,
    "local memory of h0 holds 24 at time 0": [
        run(MEMORY, cpu="h0"),
        run(MEMORY, share=0.5, cpu="h0", memory="m0"),
    ],
    "uplink of m0 holds 31 at time 0": [
        run(MEMORY | {"bandwidth": {"memory": 62}}, share=0.5, cpu="h0", memory="m0")
    ],
    "uplink of r0 holds 16 at time 0, above its capacity of 15": [
        run(MEMORY | {"bandwidth": {"memory": 16}}, share=1, cpu="h0", memory="m1")
    ],
    "does not fit pool h0 even when that is empty": [run({"work": 0, "demand": {"cpu": 9}}, end=0, cpu="h0")],
}


@pytest.mark.parametrize("expected", BROKEN)
def test_each_violation_is_found_and_nothing_else(expected):
    [found] = violations(*BROKEN[expected])
    assert expected in found


@pytest.mark.parametrize(
    ("job", "share", "pools", "duration"),
    [
        ({}, 0, {"cpu": "h0"}, 110),
        ({}, 0.5, {"cpu": "h0", "memory": "m0"}, 160),
        ({"max_latency": 200}, 1, {"cpu": "h0", "memory": "m0"}, 210),
        ({}, 1, {"cpu": "h1", "memory": "m1"}, 65),  # speed 2; r1 has the latency of the box below it
        ({}, 1, {"cpu": "h0", "memory": "m1"}, 523),  # 410 ns, and a quarter of r0's uplink is taken
        ({"hot_share": 0.2, "hot_access": 0.9}, 0.5, {"cpu": "h0", "memory": "m0"}, 117),  # α = 0.0625
        ({"hot_share": 0.8, "hot_access": 0.9}, 0.5, {"cpu": "h0", "memory": "m0"}, 154),  # α = 0.4375
    ],
)
def test_one_duration_alone_is_right(job, share, pools, duration):
    job = MEMORY | {"sensitivity": 1} | job
    ends = range(duration - 1, duration + 2)
    assert [end for end in ends if not violations(run(job, 0, end, share, **pools))] == [duration]


def test_storage_traffic_starts_at_the_memory_pool_if_there_is_one():
    job = {"demand": {"cpu": 1, "memory": 16, "storage": 1}, "bandwidth": {"storage": 16}}
    assert violations(run(job, share=1, cpu="h0", memory="m1", storage="disk")) == []
    [found] = violations(run(job, cpu="h0", storage="disk"))
    assert "uplink of r0 holds 16" in found


def test_a_root_pool_serves_any_tree_over_no_link():
    job = {"demand": {"cpu": 1, "licence": 1}, "bandwidth": {"licence": 999}}
    assert violations(run(job, cpu="h0", licence="seats")) == []


def test_a_job_holds_nothing_at_its_end_or_without_a_duration():
    full = {"demand": {"cpu": 8}}
    runs = run(full, cpu="h0"), run(full, 10, 20, cpu="h0"), run(full | {"work": 0}, 5, 5, cpu="h0")
    assert violations(*runs) == []


def test_ending_after_the_due_time_is_no_violation():
    assert violations(run(CPU | {"due": 1}, cpu="h0")) == []


def test_all_violations_are_listed():
    late = run({"demand": {"cpu": 9}, "release": 1}, end=9, cpu="h0")
    assert len(violations(late, run(CPU, cpu="h9"))) == 4


POOLS = {"cpu": "host", "memory": "cxl"}
TRAIN = ScheduledJob(job="train", start=0, end=128, pools=POOLS, remote_share=Decimal("0.5"))
ETL = ScheduledJob(job="etl", start=0, end=79, pools=POOLS, remote_share=1)
OPTIMAL = Result(status="optimal", makespan=128, lower_bound=128, schedule=[TRAIN, ETL])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"schedule": [TRAIN]}, "job etl has 0 rows"),
        ({"schedule": [TRAIN, ETL, ETL]}, "job etl has 2 rows"),
        ({"schedule": [TRAIN, ETL, ETL.replace(job="x")]}, "job x is not in the instance"),
        ({"makespan": 127, "lower_bound": 127}, "given as 127, but the last job ends at 128"),
        ({"status": "feasible", "lower_bound": 129}, "lower bound 129 is above"),
        ({"lower_bound": 127}, "optimal exactly when"),
        ({"lower_bound": None}, "optimal exactly when"),
        ({"status": "feasible"}, "optimal exactly when"),
        ({"status": "unknown"}, "there is a schedule"),
        ({"status": "infeasible", "schedule": []}, "there is a schedule or a makespan"),
        ({"digest": "sha256:0"}, "the digests differ"),
    ],
)
def test_a_result_must_agree_with_itself(change, expected):
    assert check_result(two_jobs(), OPTIMAL) == []
    assert expected in check_result(two_jobs(), OPTIMAL.replace(**change))[0]


def test_a_dropped_job_has_no_row():
    assert check_schedule(two_jobs(), [TRAIN], dropped=["etl"]) == []
    assert "instead of 0" in check_schedule(two_jobs(), [TRAIN, ETL], dropped=["etl"])[0]


def test_a_wrong_first_release_is_a_violation():
    result = ddcopt.solve(two_jobs(), "risa")
    assert check_result(two_jobs(), result) == []
    assert "the first release is 0" in check_result(two_jobs(), result.replace(first_release=5))[0]
