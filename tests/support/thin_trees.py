"""Seeded three-level trees with several pools of each kind, in which the links fill before the pools."""

from random import Random

from ddcopt import Instance

KINDS = ("cpu", "memory", "storage")


def thin_tree(seed, jobs=24):
    rng = Random(seed)
    switches, pools = [{"name": "core", "latency": 300}], []
    for rack in ("a", "b", "c"):
        uplink = {"bandwidth": rng.choice([8, 12]), "background": rng.choice([0, 2])}
        switches.append({"name": rack, "parent": "core", "level": "rack", "latency": 100} | uplink)
        for box in (f"{rack}0", f"{rack}1"):
            switches.append({"name": box, "parent": rack, "latency": 20, "bandwidth": rng.choice([7, 14])})
            for slot in range(2):
                kind = KINDS[len(pools)] if len(pools) < 3 else rng.choice(KINDS)
                pool = {"name": f"{box}-{slot}", "kind": kind, "capacity": 12, "parent": box}
                pool |= {"bandwidth": rng.choice([9, 20, None])}
                pools.append(pool | ({"local_memory": rng.choice([0, 3])} if kind == "cpu" else {}))
    listed = [
        {
            "name": f"j{number}",
            "work": rng.randint(5, 20),
            "release": rng.randint(0, 10),
            "demand": {kind: rng.randint(1, 4) for kind in KINDS[: rng.choice([2, 3, 3])]},
            "sensitivity": rng.choice([0, 0.02]),
            "max_latency": rng.choice([None, None, 150]),
        }
        for number in range(jobs)
    ]
    for job in listed:
        job["bandwidth"] = {kind: rng.randint(1, 4) for kind in job["demand"] if kind != "cpu"}
    datacenter = {"switches": switches, "pools": pools, "remote_shares": [0, 0.5, 1]}
    return Instance(name=f"thin-{seed}", datacenter=datacenter, jobs=listed)
