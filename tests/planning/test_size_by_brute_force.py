"""`size` and its LP against brute force at every size."""

import os
from decimal import Decimal
from functools import cache
from math import ceil, inf, isnan
from random import Random

import pytest

import ddcopt
from ddcopt import Instance
from ddcopt.backends.run import Options, Run
from ddcopt.planning.dimensions import find_dimension
from ddcopt.planning.requirement import Limits, Requirement
from ddcopt.planning.sizes import Sizes
from ddcopt.problem.tables import Problem
from tests.support.admission import brute_force_admission
from tests.support.brute_force import brute_force
from tests.support.random_instances import random_instance

SEEDS = range(int(os.environ.get("DDCOPT_SIZING_SEEDS", 6)))
FIELDS = {"memory": "capacity", "cpu": "capacity", "local_memory": "local_memory"}
AMOUNTS = [*FIELDS, "bandwidth:memory", "bandwidth:cpu"]
STEP = 2


def edited(instance, what, value):
    """The instance at one size, made without the code under test. None if that is no valid data centre."""
    document = instance.to_dict()
    kind = {"local_memory": "cpu"}.get(what, what.rpartition(":")[2])
    for pool in document["datacenter"]["pools"]:
        if pool["kind"] == kind and what in FIELDS:
            pool[FIELDS[what]] = value
        elif pool["kind"] == kind and "parent" in pool:
            if not value or value < pool.get("background", 0):
                return None
            pool["bandwidth"] = value
    return Instance(**document)


def value_of(instance, mode):
    if instance is None:
        return inf
    if mode == "finish_by":
        optimum = brute_force(instance)
        return inf if optimum is None else optimum
    return len(instance.jobs) - brute_force_admission(instance)[0]


@cache
def case(seed, what, mode):
    """An instance, its optimum at each size, and a limit that is mostly one of those optima."""
    rng = Random(f"{seed}{what}{mode}")
    instance = random_instance(rng.randrange(10**6), jobs=3, precedence=mode == "finish_by")
    if what in AMOUNTS:
        sizes = {size: edited(instance, what, size) for size in range(0, 22, STEP)}
    else:
        dimension = find_dimension(instance, what, 1)
        sizes = {n: instance.replace(datacenter=dimension.datacenter(n)) for n in range(4)}
    values = {size: value_of(variant, mode) for size, variant in sizes.items()}
    finite = sorted({value for value in values.values() if value < inf}) or [10]
    limit = {"no_wait": 0, "blocking": 1}.get(mode, max(0, rng.choice(finite) - (rng.random() < 0.25)))
    return instance, values, limit


@pytest.mark.parametrize("mode", ["finish_by", "no_wait", "blocking"])
@pytest.mark.parametrize("what", [*AMOUNTS, "hosts", "racks"])
def test_both_ends_are_the_least_size_that_brute_force_finds(what, mode):
    for seed in SEEDS if mode == "finish_by" else SEEDS[::2]:
        instance, values, limit = case(seed, what, mode)
        assert [*values.values()] == sorted(values.values(), reverse=True), "more must never be worse"
        asked = {mode: {"finish_by": limit, "no_wait": True, "blocking": 0.34}[mode]}
        step = STEP if what in AMOUNTS else 1
        row = ddcopt.size(instance, what, **asked, step=step, methods="auto", workers=1).iloc[0]
        least = min((size for size, value in values.items() if value <= limit), default=None)
        if least is None:
            assert row.capacity_bound > max(values) and row.status in ("optimal", "infeasible"), seed
        else:
            assert (row.status, row.capacity, row.capacity_bound) == ("optimal", least, least), seed
        if not isnan(row.capacity):
            assert not ddcopt.check(row.sized_instance, row.result) and row.result.value <= limit


def test_the_lp_alone_refutes_no_size_that_would_do_and_most_that_would_not():
    refuted = too_small = 0
    for what in [*AMOUNTS, "hosts", "racks"]:
        for mode in ["finish_by", "no_wait", "blocking"]:
            for seed in SEEDS if mode == "finish_by" else SEEDS[::2]:
                instance, values, limit = case(seed, what, mode)
                step = STEP if what in AMOUNTS else 1
                dimension = find_dimension(instance, what, step)
                limits = Limits(deadline=limit) if mode == "finish_by" else Limits(most_dropped=limit)
                requirement = Requirement(instance, limits, [0] * len(instance.jobs))
                sizes = Sizes(instance, dimension, requirement, Run(Problem(instance), Options()))
                sizes.relax(max(values) // step, 30)
                assert all(value > limit for size, value in values.items() if size < sizes.low * step)
                if min(values.values()) <= limit:
                    refuted += sizes.low - dimension.first
                    too_small += sum(value > limit for value in values.values()) - dimension.first
    assert refuted > too_small / 4


@pytest.mark.parametrize("mode", ["finish_by", "no_wait"])
def test_pooling_finds_the_least_total_at_each_split(mode):
    host = {"kind": "cpu", "capacity": 4, "parent": "rack", "local_latency": 80}
    pools = [{"name": "a"} | host, {"name": "b"} | host]
    pools.append({"name": "pool", "kind": "memory", "capacity": 1, "parent": "rack"})
    site = {"switches": [{"name": "rack", "latency": 200}], "pools": pools, "remote_shares": [0, 0.5, 1]}
    for seed in SEEDS[::2]:
        rng = Random(seed)
        demands = [{"cpu": 2, "memory": rng.choice([2, 4, 10])} for _ in range(3)]
        jobs = [{"name": f"j{n}", "work": 5, "sensitivity": 0.01, "demand": d} for n, d in enumerate(demands)]
        instance, limit = Instance(datacenter=site, jobs=jobs), 13 if mode == "finish_by" else 0
        asked = {mode: limit or True, "equal_hosts": True}
        table = ddcopt.size(instance, pooling=[0.25, 0.5], **asked, step=2, methods="auto", workers=1)
        for row in table.itertuples():
            part = Decimal(row.pooled)
            variants = (
                (
                    total,
                    edited(edited(instance, "memory", total * part), "local_memory", total * (1 - part) / 2),
                )
                for total in range(0, 100, 2)
            )
            least = next(total for total, variant in variants if value_of(variant, mode) <= limit)
            assert row.total == row.total_bound == least
            if row.pooled:
                assert row.pooling_saving_min == row.pooling_saving_max == 1 - least / table.total[0]


def test_a_policy_gets_the_least_size_at_which_it_meets_the_deadline():
    for seed in SEEDS:
        instance = random_instance(seed, jobs=6)
        runs = {n: ddcopt.solve(edited(instance, "memory", n), "ff").makespan for n in range(0, 40, STEP)}
        finite = sorted(makespan for makespan in runs.values() if makespan is not None)
        if finite:
            limit = finite[ceil(len(finite) / 2)]
            row = ddcopt.size(instance, "memory", finish_by=limit, step=STEP, methods="ff").iloc[0]
            assert row.capacity == min(n for n, end in runs.items() if end is not None and end <= limit)
            assert row.untried == 0 and isnan(row.capacity_bound)
