"""Seeded tiny instances with gangs and with lists in `within`, and their optima."""

import csv
import random
from functools import cache
from math import comb, prod

from ddcopt import Instance
from tests.support.admission import brute_force_admission
from tests.support.cases import CASES
from tests.support.enumeration import optimum

with (CASES / "gangs" / "optima.csv").open(newline="") as file:
    GANG_OPTIMA = {
        CASES / "gangs" / f"{row.pop('instance')}.json": {name: int(value) for name, value in row.items()}
        for row in csv.DictReader(file)
    }  # by path and objective


def gang_optimum(instance, objectives, finish_by=None):
    """A tuple of the least values of a tuple of objectives, the first before the second, by brute force.

    It is None if no schedule ends in time. ("blocking",) gives the fewest dropped jobs, and
    ("blocking", "inter-rack") the fewest inter-rack jobs too; those need an instance without precedences.
    """
    if objectives[0] == "blocking":
        return _fewest_dropped(instance)[: len(objectives)]
    return optimum(instance, tuple(objectives), finish_by)


@cache
def gang_instance(seed, precedence=True):
    """Three or four jobs, at least one of them a gang, on two to four hosts. A few are infeasible."""
    rng = random.Random(seed)
    datacenter = _datacenter(rng)
    jobs = []
    for number in range(rng.choice([3, 4])):
        job = dict(rng.choice(jobs)) if jobs and rng.random() < 0.2 else _job(rng, datacenter, not jobs)
        earlier = f"j{rng.randrange(number)}" if number and rng.random() < 0.15 else None
        jobs.append(job | {"name": f"j{number}", "after": [earlier] if earlier and precedence else []})
    if prod(_most_placements(datacenter, job) for job in jobs) > 100_000:
        jobs = jobs[:3]
    rng.shuffle(jobs)
    return Instance(name=f"gangs-{seed}", datacenter=datacenter, jobs=jobs, tick=rng.choice([1, 1, 3]))


@cache
def _fewest_dropped(instance):
    assert not any(job.after for job in instance.jobs), "use gang_instance(seed, precedence=False)"
    admitted, inter_rack = brute_force_admission(instance)
    return len(instance.jobs) - admitted, inter_rack


def _host(rng):
    return {
        "kind": "cpu",
        "capacity": rng.choice([4, 4, 6]),
        "speed": rng.choice([1, 1, 1, 0.7, 2]),
        "local_memory": rng.choice([2, 4, 4, 8]),
        "local_latency": rng.choice([80, 80, 250]),
        "bandwidth": rng.choice([None, 8, 12]),
    }


def _rack(rng):
    """Its hosts, the fields of its memory pool, and its uplink."""
    first = _host(rng)
    hosts = [first, *rng.choice([[], [first], [first], [_host(rng)]])]
    memory = {"kind": "memory", "capacity": rng.choice([6, 8, 12]), "bandwidth": rng.choice([None, None, 9])}
    return hosts, memory, {"bandwidth": rng.choice([6, 8, 12]), "background": rng.choice([0, 0, 1])}


def _datacenter(rng):
    joined = rng.random() < 0.75
    twins = rng.random() < 0.45
    switches = [{"name": "core", "latency": rng.choice([100, 400]), "ports": 48}] if joined else []
    pools = []
    hosts, memory, uplink = _rack(rng)
    level = rng.choice(["rack"] * 7 + [None])
    for rack in ("a", "b"):
        if rack == "b" and not twins:
            hosts, memory, uplink = _rack(rng)
        switches.append({"name": rack, "level": level, "latency": 150, "ports": 16})
        switches[-1] |= {"parent": "core"} | uplink if joined else {}
        pools += [host | {"name": f"{rack}{number}", "parent": rack} for number, host in enumerate(hosts)]
        if rack == "a" or twins or rng.random() < 0.5:
            pools.append(memory | {"name": f"{rack}-memory", "parent": rack})
    if rng.random() < 0.2:
        pools += [{"name": f"{rack}-gpu", "kind": "gpu", "capacity": 2, "parent": rack} for rack in "ab"]
    reach = rng.choice(["all", "rack", "first host", "some", "some"])
    for pool in (pool for pool in pools if pool["kind"] != "cpu"):
        rack = pool["parent"]
        racks = ["a", "b"] if joined else [rack]
        names = [host["name"] for host in pools if host["kind"] == "cpu" and host["parent"] in racks]
        some = rng.sample(names + racks, 2)
        pool["within"] = {"all": None, "rack": rack, "first host": [f"{rack}0"], "some": some}[reach]
    if rng.random() < 0.15:
        pools.append({"name": "seats", "kind": "licence", "capacity": 3})
    shares = rng.choice([[0, 1], [0, 1], [0, 0.5], [0, 0.5, 1], [1]])
    return {"switches": switches, "pools": pools, "remote_shares": shares}


def _job(rng, datacenter, must_be_a_gang):
    kinds = [pool["kind"] for pool in datacenter["pools"]]
    job = {
        "work": rng.choice([0, 3, 4, 5, 6, 7.7, 10, 13]),
        "demand": {"cpu": rng.choice([1, 2, 2, 3, 4])},
        "release": rng.choice([0, 0, 0, 2, 5]),
        "due": rng.choice([None, 6, 9.5, 14, 20]),
        "weight": rng.choice([0, 1, 1, 1, 2, 5]),
        "workers": 1,
    }
    if rng.random() < 0.55:
        job["demand"]["memory"] = rng.choice([1.75, 3, 4])
        job["bandwidth"] = {"memory": rng.choice([0, 1, 2, 3])}
        job["sensitivity"] = rng.choice([0, 0.004, 0.02]) if job["work"] else 0
        job["max_latency"] = rng.choice([None, None, None, 300])
    for kind in ("gpu", "licence"):
        if kind in kinds and rng.random() < 0.4:
            job["demand"][kind] = 1
    if must_be_a_gang or rng.random() < 0.55:
        job["workers"] = min(rng.choice([2, 2, 2, 3, 3, 4]), kinds.count("cpu"))
        job["share_hosts"] = rng.random() < 0.4
        job["traffic"] = rng.choice([0, 2.5, 4, 5, 5, 7])
        job["cross_rack_slowdown"] = rng.choice([0, 0.3, 0.3, 1])
        while job["workers"] > 2 and _most_placements(datacenter, job) > 150:
            job["workers"] -= 1
    return job


def _most_placements(datacenter, job):
    kinds = [pool["kind"] for pool in datacenter["pools"]]
    of_a_worker = prod(kinds.count(kind) for kind in job["demand"] if kind != "memory")
    if "memory" in job["demand"]:
        of_a_worker *= sum(kinds.count("memory") if share else 1 for share in datacenter["remote_shares"])
    return comb(of_a_worker + job["workers"] - 1, job["workers"])


def feasible_gang_cases(seeds, objective="makespan"):
    """The instances of these seeds that have a schedule, each with its optimum."""
    for instance in map(gang_instance, seeds):
        if (values := gang_optimum(instance, (objective,))) is not None:
            yield instance, values[0]
