"""Seeded small instances whose pools list hosts and switches in `within`, in racks that are often alike."""

import random

from ddcopt import Instance


def cabled_site(seed, jobs=3):
    """Racks share a wiring, but for now and then a cable, the order of their hosts or the size of one."""
    rng = random.Random(seed)
    racks = [f"r{number}" for number in range(rng.choice([2, 2, 3]))]
    hosts = [f"h{number}" for number in range(rng.choice([2, 3, 4]))]
    boxed = hosts[:2] if rng.random() < 0.4 else []
    ends = [*hosts, *hosts, "box"] if boxed else hosts
    cores = {host: rng.choice([4, 4, 4, 6]) for host in hosts}
    devices = [("memory", rng.choice([6, 6, 8]), rng.sample(ends, rng.randint(1, 2))) for _ in range(2)]
    devices.append(rng.choice([devices[0], ("gpu", 1, rng.sample(ends, 2))]))
    switches = [{"name": "core", "latency": 300}]
    pools = []
    for rack in racks:
        switches.append({"name": rack, "parent": "core", "level": "rack", "latency": 100, "bandwidth": 6})
        switches += [{"name": f"{rack}box", "parent": rack, "latency": 40}] if boxed else []
        for host in rng.sample(hosts, len(hosts)) if rng.random() < 0.25 else hosts:
            pool = {"name": rack + host, "parent": f"{rack}box" if host in boxed else rack, "kind": "cpu"}
            pools.append(pool | {"capacity": cores[host] + (rng.random() < 0.05), "local_memory": 2})
        for number, (kind, capacity, reach) in enumerate(devices):
            within = [rack + end for end in reach]
            if rng.random() < 0.12:
                within.append(rng.choice(racks) + rng.choice(["", *ends]))
            pool = {"name": f"{rack}d{number}", "parent": f"{rack}box" if boxed and not number else rack}
            pools.append(pool | {"kind": kind, "capacity": capacity, "within": within, "bandwidth": 8})
    for number in range(rng.choice([0, 0, 1, 2])):
        end = rng.choice(["", *ends])
        within = rng.choice([None, [rack + end for rack in racks], [rack + end for rack in racks[:2]]])
        pools.append(
            {"name": f"far{number}", "parent": "core", "kind": "gpu", "capacity": 1, "within": within}
        )
    has_gpus = any(pool["kind"] == "gpu" for pool in pools)
    return Instance(
        name=f"cabled-{seed}",
        datacenter={"switches": switches, "pools": pools, "remote_shares": rng.choice([[0, 0.5, 1], [1]])},
        jobs=[_job(rng, f"j{number}", has_gpus) for number in range(jobs)],
    )


def _job(rng, name, has_gpus):
    demand = {"cpu": rng.choice([1, 2, 4]), "memory": rng.choice([2, 4, 6])}
    demand["gpu"] = int(has_gpus and rng.random() < 0.5)
    job = {"name": name, "work": rng.choice([3, 5, 8]), "demand": demand}
    return job | {"sensitivity": rng.choice([0, 0.02]), "bandwidth": {"memory": rng.choice([0, 2, 4])}}
