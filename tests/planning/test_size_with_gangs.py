"""`size` with gangs and with wired pools, against brute force."""

import os
from itertools import product
from math import inf
from random import Random

import pytest

import ddcopt
from ddcopt import Instance
from ddcopt.backends.run import Options, Run
from ddcopt.errors import MethodRefused
from ddcopt.planning.dimensions import find_dimension, with_values
from ddcopt.planning.requirement import Limits, Requirement
from ddcopt.planning.sizes import Sizes
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.tables import Problem
from tests.planning.test_size_by_brute_force import edited
from tests.support.gangs import gang_instance, gang_optimum

SEEDS = range(int(os.environ.get("DDCOPT_SIZING_SEEDS", 2)))
HOST = {"kind": "cpu", "capacity": 4, "parent": "rack"}


def value_of(instance, mode):
    if instance is None:
        return inf
    return (gang_optimum(instance, ("makespan" if mode == "finish_by" else "blocking",)) or [inf])[0]


def on_racks(jobs, hosts=1, racks=1, **host):
    switches = [
        {"name": "core"},
        *({"name": f"r{n}", "level": "rack", "parent": "core"} for n in range(racks)),
    ]
    pools = [
        HOST | host | {"name": f"h{r}{h}", "parent": f"r{r}"} for r in range(racks) for h in range(hosts)
    ]
    named = [{"name": f"j{n}", "work": 10, "demand": {"cpu": 4}} | job for n, job in enumerate(jobs)]
    return Instance(datacenter={"switches": switches, "pools": pools}, jobs=named)


def wired(jobs):
    """Three hosts, of which the last has no cable to the pool."""
    pools = [HOST | {"name": name} for name in "abc"]
    pools.append({"name": "pool", "kind": "memory", "capacity": 1, "parent": "rack", "within": ["a", "b"]})
    site = {"switches": [{"name": "rack"}], "pools": pools, "remote_shares": [0, 1]}
    return Instance(datacenter=site, jobs=[{"name": f"j{n}", "work": 5} | job for n, job in enumerate(jobs)])


def least(instance, what, **asked):
    row = ddcopt.size(instance, what, **asked, methods="auto", workers=1, time_limit=20).iloc[0]
    assert row.status == "optimal" and not ddcopt.check(row.sized_instance, row.result)
    return row.capacity


@pytest.mark.parametrize("what", ["cpu", "memory", "local_memory", "bandwidth:cpu", "hosts", "racks"])
def test_both_ends_and_the_lp_alone_agree_with_brute_force(what):
    is_count = what in ("hosts", "racks")
    step = 1 if is_count else 3
    for seed in SEEDS:
        rng = Random(f"{seed}{what}")
        mode = ["finish_by", "no_wait", "finish_by", "blocking"][seed % 4]
        instance = gang_instance(rng.randrange(10**6), precedence=False)
        instance = instance.replace(jobs=instance.jobs[:3])
        if is_count:
            pools = [
                pool.replace(within=[pool.parent]) if pool.within else pool
                for pool in instance.datacenter.pools
            ]
            instance = instance.replace(datacenter=instance.datacenter.replace(pools=pools))
        dimension = find_dimension(instance, what, step)
        if is_count:
            sized = {n: instance.replace(datacenter=dimension.datacenter(n)) for n in range(3)}
        else:
            sized = {size: edited(instance, what, size) for size in range(0, 13, step)}
        values = {size: value_of(variant, mode) for size, variant in sized.items()}
        assert [*values.values()] == sorted(values.values(), reverse=True), "more must never be worse"
        finite = [value for value in values.values() if value < inf] or [10]
        limit = {"no_wait": 0, "blocking": 1}.get(mode, rng.choice(finite))
        needed = min((size for size, value in values.items() if value <= limit), default=inf)

        limits = Limits(deadline=limit) if mode == "finish_by" else Limits(most_dropped=limit)
        sizes = Sizes(
            instance, dimension, Requirement(instance, limits, [0] * 3), Run(Problem(instance), Options())
        )
        sizes.relax(max(values) // step, 30)
        assert sizes.low * step <= needed, seed
        if needed < inf:
            asked = {mode: {"finish_by": limit, "no_wait": True, "blocking": 0.34}[mode]}
            assert least(instance, what, step=step, **asked) == needed, seed


def test_the_lp_counts_all_workers_and_the_traffic_that_they_cannot_avoid():
    instance = on_racks([{"workers": 4, "traffic": 7, "demand": {"cpu": 1}}] * 3, hosts=4, bandwidth=100)
    for what, needed in (("cpu", 3), ("bandwidth", 21)):
        requirement = Requirement(instance, Limits(deadline=10), [10] * 3)
        sizes = Sizes(
            instance, find_dimension(instance, what, 1), requirement, Run(Problem(instance), Options())
        )
        sizes.relax(sizes.dimension.last, 30)
        assert sizes.low == needed


def test_the_largest_size_has_room_for_every_worker():
    assert least(on_racks([{"workers": 5}]), "hosts", no_wait=True) == 5
    assert least(on_racks([{"workers": 5, "share_hosts": True}]), "cpu", no_wait=True) == 20


def test_a_slowdown_across_racks_makes_no_job_wait_for_room():
    gangs = [{"workers": 2, "cross_rack_slowdown": 1, "demand": {"cpu": 3}}] * 2
    assert least(on_racks(gangs), "racks", no_wait=True) == 4


def test_a_wait_counts_from_the_duration_that_more_hosts_would_allow():
    instance = on_racks([{"workers": 3, "cross_rack_slowdown": 1}], hosts=2, racks=2)
    assert least(instance, "hosts", max_wait=0) == 3
    assert least(instance, "hosts", max_wait=10) == 2


def test_a_copy_of_a_rack_is_wired_as_the_original_and_a_further_host_is_refused():
    instance = wired([{"demand": {"cpu": 4, "memory": 1}}] * 2)
    copied = find_dimension(instance, "racks", 1).datacenter(2).pools[-1]
    assert (copied.name, copied.within) == ("pool+1", ("a+1", "b+1"))
    assert least(instance, "racks", no_wait=True) == 2
    with pytest.raises(ddcopt.InputError, match="pool pool is wired to a from outside that host"):
        ddcopt.size(instance, "hosts", no_wait=True)


def test_pooling_says_how_much_of_the_saving_survives_the_wiring():
    gang = {"workers": 3, "demand": {"cpu": 4, "memory": 1}}
    instance = wired([gang, {"release": 5, "demand": {"cpu": 4, "memory": 3}}])
    asked = {"no_wait": True, "pooling": [0.5, 1], "step": 1, "methods": "auto", "workers": 1}
    table = ddcopt.size(instance, **asked)

    def would_do(site, total, part):
        local = total * (1 - part)
        for first, second in product(range(int(local) + 1), repeat=2):
            if first + second <= local:
                hosts = {"a": first, "b": second, "c": local - first - second}
                sized = with_values(
                    with_values(site, "local_memory", hosts), "capacity", {"pool": total * part}
                )
                if not value_of(instance.replace(datacenter=sized), "no_wait"):
                    return True
        return False

    site = instance.datacenter
    shared = site.replace(pools=[*site.pools[:3], site.pools[3].replace(within=None)])
    for column, each in (("total", site), ("unwired_total", shared)):
        needed = [next((n for n in range(8) if would_do(each, n, part)), inf) for part in table.pooled]
        assert table[column].fillna(inf).tolist() == table[f"{column}_bound"].tolist() == needed
    assert table.total[0] == 5 and table.unwired_total[2] == 3
    assert "it would save 40.0%, and 0.0% of that survives the wiring" in table.attrs["notes"][1]


def test_a_size_at_which_a_gang_stays_undecided_is_not_refuted(monkeypatch):
    def gives_up_at_two_hosts(problem):
        if len(problem.topology.pools) == 2:
            raise MethodRefused("the search reached its limit")
        return unplaceable_jobs(problem)

    monkeypatch.setattr("ddcopt.planning.sizes.unplaceable_jobs", gives_up_at_two_hosts)
    instance = on_racks([{"workers": 2}])
    requirement = Requirement(instance, Limits(deadline=10), [10])
    sizes = Sizes(
        instance, find_dimension(instance, "hosts", 1), requirement, Run(Problem(instance), Options())
    )
    sizes.relax(2, 30)
    assert [sizes.cannot_place(hosts) for hosts in (1, 2)] == [True, False] and sizes.low <= 2
