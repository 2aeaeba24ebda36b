"""Seeded racks of servers in which most pools serve only their own server or rack."""

from random import Random

from ddcopt import Instance

OTHER_KINDS = ("memory", "storage", "accelerator")


def gpu_servers(seed, jobs=16):
    """Every job has an allowed placement on the first server, and they queue for all kinds."""
    rng = Random(seed)
    joined = rng.random() < 0.7
    switches = [{"name": "core", "latency": 300}] if joined else []
    pools = []
    for rack in ("a", "b"):
        uplink = {"parent": "core", "bandwidth": 6} if joined else {}
        switches.append({"name": rack, "level": "rack", "latency": 100} | uplink)
        for server in (f"{rack}0", f"{rack}1"):
            is_first = not pools
            switches.append({"name": server, "parent": rack, "latency": 20, "bandwidth": rng.choice([4, 9])})
            host = {"name": f"{server}-cpu", "kind": "cpu", "capacity": rng.choice([4, 8]), "parent": server}
            pools.append(host | {"local_memory": rng.choice([0, 2])})
            for kind in OTHER_KINDS:
                if is_first or rng.random() < 0.7:
                    pool = {"name": f"{server}-{kind}", "kind": kind, "capacity": rng.choice([3, 5])}
                    within = rng.choice([server, server, server, rack, None])
                    pools.append(pool | {"parent": server, "within": within})
    if rng.random() < 0.2:
        pools.append({"name": "everywhere", "kind": "storage", "capacity": 2})
    rng.shuffle(pools)
    datacenter = {"switches": switches, "pools": pools, "remote_shares": [0, 0.5, 1]}
    listed = [_job(rng, f"j{number}") for number in range(jobs)]
    return Instance(name=f"gpu-servers-{seed}", datacenter=datacenter, jobs=listed)


def _job(rng, name):
    kinds = [kind for kind in OTHER_KINDS if rng.random() < 0.7]
    return {
        "name": name,
        "work": rng.randint(5, 20),
        "release": rng.randint(0, 10),
        "demand": {kind: rng.randint(1, 3) for kind in ("cpu", *kinds)},
        "bandwidth": {kind: rng.randint(0, 3) for kind in kinds},
        "sensitivity": rng.choice([0, 0.02]),
        "max_latency": rng.choice([None, None, 50, 150]),
    }
