"""Sizing by waits, and with hosts that differ in memory, against brute force."""

from decimal import Decimal
from fractions import Fraction
from itertools import permutations, product
from random import Random

import pytest

import ddcopt
from ddcopt import Instance
from ddcopt.backends.run import Options, Run
from ddcopt.planning import unequal_hosts
from ddcopt.planning.dimensions import find_dimension, with_values
from ddcopt.planning.requirement import Limits, Requirement
from ddcopt.planning.sizes import Sizes
from ddcopt.problem.tables import Problem
from tests.planning.test_size_by_brute_force import SEEDS, edited
from tests.support.admission import brute_force_admission
from tests.support.brute_force import allowed_placements
from tests.support.plain_rules import PlainSite


def rack(hosts, cores, jobs, **host):
    pools = [
        {"name": f"h{n}", "kind": "cpu", "capacity": cores, "parent": "rack", **host} for n in range(hosts)
    ]
    pools.append({"name": "pool", "kind": "memory", "capacity": 6, "parent": "rack"})
    site = {"switches": [{"name": "rack", "latency": 200}], "pools": pools, "remote_shares": [0, 0.5, 1]}
    return Instance(datacenter=site, jobs=[{"name": f"j{n}", **job} for n, job in enumerate(jobs)])


def contended(seed):
    """Remote memory slows the jobs, so their shortest durations change with the hardware."""
    rng = Random(seed)
    jobs = [
        {
            "work": rng.choice([0, 3, 5, 8]),
            "release": 1_700_000_000 * (seed % 2) + rng.choice([0, 0, 2, 6]),
            "sensitivity": rng.choice([0, 0.01]),
            "demand": {"cpu": rng.choice([2, 4]), "memory": rng.choice([2, 4, 6])},
            "weight": rng.choice([1, 5]),
            "due": 1,
        }
        for _ in range(3)
    ]
    return rack(2, 4, jobs, local_memory=2, local_latency=80)


def all_ends(instance):
    """The jobs' ends in every schedule that is shifted left."""
    capacity = PlainSite(instance.datacenter).capacity
    jobs = instance.jobs
    for chosen in product(*(list(allowed_placements(instance, job)) for job in jobs)):
        for order in permutations(range(len(jobs))):
            ends = {}
            now = 0
            for job in order:
                row, loads = chosen[job]
                ready = max(now, jobs[job].release)
                for now in sorted({ready, *(end for end in ends.values() if end > ready)}):
                    held = [chosen[other][1] for other, end in ends.items() if end > now and row.end]
                    if all(a + sum(h.get(r, 0) for h in held) <= capacity[r] for r, a in loads.items()):
                        break
                ends[job] = now + row.end
            yield [ends[job] for job in range(len(jobs))]


def shortest_on(ample):
    return [min(row.end for row, _ in allowed_placements(ample, job)) for job in ample.jobs]


def will_do(instance, shortest, mean_wait=99, max_wait=99, finish_by=10**10, no_wait=False):
    if no_wait:
        return brute_force_admission(instance)[0] == len(instance.jobs)
    for ends in all_ends(instance):
        waits = [end - job.release - d for end, job, d in zip(ends, instance.jobs, shortest, strict=True)]
        if sum(waits) <= mean_wait * len(waits) and max(waits) <= max_wait and max(ends) <= finish_by:
            return True
    return False


def limits_for(instance, names, seed):
    rng = Random(seed)
    first = min(job.release for job in instance.jobs)
    limits = {"mean_wait": rng.choice([0.5, 1, 2]), "max_wait": rng.choice([0, 2, 4]), "no_wait": True}
    limits["finish_by"] = first + rng.choice([12, 16])
    return {name: limits[name] for name in names.split()}


@pytest.mark.parametrize("what", ["memory", "local_memory", "cpu"])
@pytest.mark.parametrize("names", ["mean_wait", "max_wait", "mean_wait max_wait finish_by"])
def test_the_least_size_for_waits_is_that_of_brute_force(what, names):
    for seed in SEEDS[:3] if len(SEEDS) <= 6 else SEEDS:
        instance = contended(seed)
        limits = limits_for(instance, names, seed)
        shortest = shortest_on(edited(instance, what, 20))
        least = next(
            (n for n in range(0, 20, 2) if will_do(edited(instance, what, n), shortest, **limits)), None
        )
        table = ddcopt.size(instance, what, **limits, step=2, methods="auto,ff", workers=1)
        row = table.iloc[0]
        if least is None:
            assert row.status == "infeasible", seed
        else:
            assert (row.status, row.capacity) == ("optimal", least), seed
        for row in table[table.capacity.notna()].itertuples():
            assert not ddcopt.check(row.sized_instance, row.result)
            ends = {each.job: each.end for each in row.result.schedule}
            waits = [ends[job.name] - job.release - d for job, d in zip(instance.jobs, shortest, strict=True)]
            assert row.mean_wait == sum(waits) / 3 <= limits.get("mean_wait", 99)
            assert row.max_wait == max(waits) <= limits.get("max_wait", 99)


def test_the_lp_for_a_longest_wait_refutes_only_sizes_that_would_not_do():
    refuted = 0
    for seed in range(12):
        instance = edited(contended(seed), "local_memory", 0)
        shortest = shortest_on(edited(instance, "memory", 20))
        requirement = Requirement(instance, Limits(max_wait=Fraction(1)), shortest)
        sizes = Sizes(
            instance, find_dimension(instance, "memory", 1), requirement, Run(Problem(instance), Options())
        )
        sizes.relax(18, 30)
        assert not will_do(edited(instance, "memory", sizes.low - 1), shortest, max_wait=1)
        refuted += not sizes.cannot_place(sizes.low - 1)
    assert refuted


@pytest.mark.parametrize("names", ["no_wait", "finish_by", "mean_wait max_wait"])
def test_unequal_hosts_get_the_least_total_of_any_division(names, monkeypatch):
    for seed in SEEDS[:2] if len(SEEDS) <= 6 else SEEDS:
        instance = contended(seed)
        limits = limits_for(instance, names, seed)
        shortest = shortest_on(edited(edited(instance, "memory", 20), "local_memory", 20))

        def divisions(total, part, instance=instance):
            local = int(total * (1 - part))
            pooled = edited(instance, "memory", total * part)
            for first in range(local // 2 + 1):
                amounts = {"h0": Decimal(first), "h1": Decimal(local - first)}
                yield pooled.replace(datacenter=with_values(pooled.datacenter, "local_memory", amounts))

        asked = {"pooling": [0.5], "step": 2, "workers": 1, **limits}
        table = ddcopt.size(instance, methods="auto,bf", **asked)
        with monkeypatch.context() as patch:  # what a large instance gets, which need not end by itself
            patch.setattr(unequal_hosts, "is_small", lambda problem: False)
            bounds = ddcopt.size(instance, methods="auto", time_limit=0.4, **asked).total_bound
        for row, bound in zip(table[table.method == "auto"].itertuples(), bounds, strict=True):
            doing = (
                total
                for total in range(0, 38, 2)
                if any(will_do(each, shortest, **limits) for each in divisions(total, Decimal(row.pooled)))
            )
            if (least := next(doing, None)) is None:
                assert row.status == "infeasible", seed
            else:
                assert (row.status, row.total) == ("optimal", least) and bound <= least, seed
        for row in table[table.total.notna()].itertuples():
            pools = row.sized_instance.datacenter.pools
            assert pools[0].local_memory + pools[1].local_memory + pools[2].capacity == row.total
            assert not ddcopt.check(row.sized_instance, row.result)


def four_hosts(last_job):
    job = {"work": 100, "demand": {"cpu": 8, "memory": 16}}
    return rack(4, 8, [job] * 4 + [job | last_job], local_memory=256)


def test_one_large_job_needs_one_large_host():
    instance = four_hosts({"release": 200, "demand": {"cpu": 8, "memory": 256}})
    asked = {"pooling": [0.5], "no_wait": True, "methods": "auto,bf", "workers": 1}
    table = ddcopt.size(instance, **asked, step=16)
    assert table.total[table.pooled == 0].tolist() == [304, 304] and table.status[0] == "optimal"
    assert ddcopt.size(instance, **asked, step=16, equal_hosts=True).total[0] == 1024


def test_within_holds_the_mean_flow_time_where_releases_differ():
    table = ddcopt.size(four_hosts({"release": 10_000}), "hosts", within="5%", methods="auto,ff", workers=1)
    assert table.capacity.tolist() == [4, 4] and table.status[0] == "optimal"


def test_the_command_takes_times_and_shows_the_waits(cli, tmp_path):
    four_hosts({"release": 10_000}).write(tmp_path / "mine.json")
    options = (
        "--mean-wait",
        "1min",
        "--max-wait",
        100,
        "--methods",
        "auto,ff",
        "--plot",
        tmp_path / "size.png",
    )
    outcome = cli("size", tmp_path / "mine.json", "hosts", *options)
    assert outcome.code == 0 and "40 s" in outcome.out and (tmp_path / "size.png").exists()
