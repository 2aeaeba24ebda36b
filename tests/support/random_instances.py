"""Seeded small instances that use every field, with twin racks, twin pools and twin jobs."""

import random

from ddcopt import Instance


def random_instance(seed, jobs=None, precedence=True, stretch=1):
    """A few are infeasible. `stretch` multiplies the times."""
    rng = random.Random(seed)
    datacenter = _datacenter(rng)
    kinds = {pool["kind"] for pool in datacenter["pools"]}
    listed = []
    for number in range(jobs or rng.randint(2, 5)):
        if listed and rng.random() < 0.3:
            job = dict(rng.choice(listed))
            if rng.random() < 0.3:  # nearly a twin
                job |= rng.choice([{"release": rng.randint(0, 6) * stretch}, {"work": 4 * stretch}])
        else:
            job = _job(rng, kinds, stretch)
            if precedence and listed and rng.random() < 0.2:
                job["after"] = [other["name"] for other in rng.sample(listed, rng.randint(1, min(2, number)))]
        listed.append(job | {"name": f"j{number}"})
    rng.shuffle(listed)
    return Instance(name=f"random-{seed}", datacenter=datacenter, jobs=listed)


def _uplink(rng):
    if rng.random() < 0.25:
        return {}
    return {"bandwidth": rng.choice([6, 8, 12]), "background": rng.choice([0, 0, 1, 1.5])}


def _rack_plan(rng):
    host = {"kind": "cpu", "capacity": rng.choice([4, 4, 6]), "speed": rng.choice([1, 1, 0.7, 2])}
    host |= {"local_memory": rng.choice([0, 2, 3.5, 8]), "local_latency": rng.choice([0, 80, 250])}
    plan = [host | _uplink(rng)]
    plan.append(
        {"kind": "memory", "capacity": rng.choice([6, 8]), "latency": rng.choice([0, 20])} | _uplink(rng)
    )
    if rng.random() < 0.4:
        plan.append(rng.choice(plan) | rng.choice([{}, {}, {"labels": ["a"]}, {"capacity": 5}]))
    if rng.random() < 0.4:
        plan.append({"kind": "storage", "capacity": rng.choice([1, 2])} | _uplink(rng))
    if rng.random() < 0.4:
        gpu = {"kind": "gpu", "capacity": 1, "labels": rng.choice([["a"], ["a", "b"]])}
        plan.append(gpu | _uplink(rng) | {"within": rng.random() < 0.5})
    return (
        plan,
        {"level": "rack", "latency": rng.choice([None, 100, 100, 200])},
        _uplink(rng),
        rng.random() < 0.3,
    )


def _datacenter(rng):
    joined = rng.random() < 0.75
    switches = [{"name": "core", "latency": rng.choice([None, 50, 300, 300])}] if joined else []
    pools = []
    design = _rack_plan(rng)
    for number in range(rng.choice([1, 2, 2])):
        if number and rng.random() < 0.35:
            design = _rack_plan(rng)
        plan, fields, uplink, boxed = design
        rack, box = f"r{number}", f"r{number}-box"
        switches.append(
            {"name": rack, "ports": 64} | fields | ({"parent": "core"} | uplink if joined else {})
        )
        if boxed:
            switches.append({"name": box, "parent": rack, "latency": 40, "bandwidth": 7})
        for position, pool in enumerate(plan):
            placed = pool | {"name": f"{rack}-{position}", "parent": box if boxed and position < 2 else rack}
            if placed.pop("within", False) or (pool["kind"] == "memory" and rng.random() < 0.05):
                placed["within"] = rack
            pools.append(placed)
    for kind, chance in (("licence", 0.3), ("licence", 0.1), ("storage", 0.15), ("cpu", 0.1)):
        if rng.random() < chance:
            pools.append({"name": f"root{len(pools)}", "kind": kind, "capacity": rng.choice([1, 2])})
    if rng.random() < 0.5:
        rng.shuffle(pools)
    shares = rng.choice([[0, 1], [1], [0, 0.5, 1], [1, 0.3], [0, 0.25, 0.5, 0.75, 1]])
    return {"switches": switches, "pools": pools, "remote_shares": shares}


def _job(rng, kinds, stretch):
    job = {"work": rng.choice([0, 2, 3.3, 5, 7, 7.7, 11]) * stretch, "demand": {}, "bandwidth": {}}
    has_cpu = rng.random() < 0.92
    if has_cpu:
        job["demand"]["cpu"] = rng.choice([1, 1.5, 2, 3, 4])
        if rng.random() < 0.75:
            job["demand"]["memory"] = rng.choice([1.75, 3, 4, 6])
            job["bandwidth"]["memory"] = rng.choice([0, 2, 3, 4])
            job["sensitivity"] = rng.choice([0, 0.004, 0.01, 0.03]) * stretch
            job["max_latency"] = rng.choice([None, None, None, 260, 400])
            if rng.random() < 0.4:
                job["hot_share"], job["hot_access"] = rng.choice([(0.3, 0.9), (0.5, 0.5), (0.6, 1)])
    for kind in sorted(kinds - {"cpu", "memory"}):
        if rng.random() < 0.45:
            job["demand"][kind] = rng.choice([0.46, 0.6, 1])
            job["bandwidth"][kind] = rng.choice([0, 0.5, 1.5]) * has_cpu
    if "gpu" in job["demand"] and rng.random() < 0.5:
        job["requires"] = {"gpu": rng.choice([["a"], ["a"], ["b", "c"]])}
    if rng.random() < 0.3:
        job["release"] = rng.randint(1, 8) * stretch
    if rng.random() < 0.2:
        job["due"] = rng.randint(5, 20) * stretch
    return job
