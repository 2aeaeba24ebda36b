"""Seeded instances in which no two pools and no two jobs are alike."""

from random import Random

from ddcopt import Instance


def unequal_instance(seed, racks=3, hosts=3, jobs=20, differ=("speed", "latency", "background"), slack=1):
    """Racks of hosts with one or two memory pools each. Capacities always differ, and so do `differ`."""
    rng = Random(seed)

    def around(value, field="capacity"):
        return round(value * rng.uniform(0.8, 1.2), 3) if field in ("capacity", *differ) else value

    def uplink(bandwidth):
        return {
            "bandwidth": around(bandwidth),
            "background": around(bandwidth / 10) * ("background" in differ),
        }

    switches, pools = [{"name": "core", "latency": 400}], []
    for rack in (f"r{number}" for number in range(racks)):
        switch = {"name": rack, "parent": "core", "level": "rack", "latency": around(190, "latency")}
        switches.append(switch | uplink(20 * hosts))
        for number in range(hosts):
            host = {"name": f"{rack}-h{number}", "kind": "cpu", "parent": rack, "capacity": around(64)}
            host |= {"local_memory": around(128), "local_latency": around(85, "latency")}
            pools.append(host | {"speed": around(1, "speed")} | uplink(100))
        for number in range(rng.choice([1, 2])):
            memory = {"name": f"{rack}-m{number}", "kind": "memory", "parent": rack}
            memory |= {"capacity": around(200 + 60 * hosts), "latency": around(10, "latency")}
            pools.append(memory | uplink(50 * hosts))
    listed = [
        {
            "name": f"j{number}",
            "work": rng.randint(20, 300),
            "demand": {"cpu": round(rng.uniform(4, 32), 3), "memory": round(rng.uniform(16, 256) / slack, 3)},
            "bandwidth": {"memory": round(rng.uniform(0, 60), 3)},
            "sensitivity": rng.choice([0, 0.01, 0.1]),
            "max_latency": rng.choice([None, None, around(330)]),
        }
        for number in range(jobs)
    ]
    return Instance(name=f"unequal-{seed}", datacenter={"switches": switches, "pools": pools}, jobs=listed)
