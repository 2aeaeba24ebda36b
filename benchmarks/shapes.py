"""Makespan instances in the shapes of tests/cases/bench, at any size and seed.

python benchmarks/shapes.py FAMILY JOBS SEED OUT.json
"""

import sys
from math import isqrt

from ddcopt import Datacenter, Instance, generate, generators
from ddcopt.generators.recipe import UNIT, Draws

FAMILIES = ("risa", "cxl", "dredbox", "planted")
SHORT_VMS = {
    "mean_gap": 0,
    "lifetime": 20,
    "lifetime_spread": 80,
    "lifetime_growth": 0,
    "round_to_units": True,
}


def shape(family: str, jobs: int, seed: int) -> Instance:
    if family == "planted":
        racks = racks_for(jobs) if jobs > 100 else 2
        return generate("planted", jobs=jobs, seed=seed, racks=racks)
    return {"risa": risa, "cxl": cxl, "dredbox": dredbox}[family](jobs, seed)


def racks_for(jobs: int) -> int:
    """2 up to 30 jobs, 4 at 100, 8 at 500, 18 at 2,500 and 57 at 25,000."""
    return max(isqrt(jobs * 2 // 15), 2 if jobs < 100 else 4)


def cxl(jobs: int, seed: int) -> Instance:
    return generate("cxl", jobs=jobs, seed=seed, racks=racks_for(jobs), accelerators=12)


def risa(jobs: int, seed: int) -> Instance:
    racks = racks_for(jobs)
    units = 8 * max(1, round(jobs / racks / 11.2))  # the jobs want about 3.2 times what there is
    site = generators.datacenter("risa", racks=racks, units=units, box_switch=False, rack_bandwidth=3 * units)
    rate = {"cpu": 5, "memory": 6, "storage": 2}
    site = site.replace(pools=[pool.replace(bandwidth=rate[pool.kind] * units) for pool in site.pools])
    draws = {"latency_limits": (300, 600, 600), "sensitivities": (0.0002, 0.001, 0.002)}
    return generate("risa", datacenter=site, jobs=jobs, seed=seed, **SHORT_VMS, **draws)


def dredbox(jobs: int, seed: int) -> Instance:
    draws = {"latency_limits": (300, 450, 600), "sensitivities": 0.001}
    site = uneven_boxes(racks_for(jobs))
    instance = generate("dredbox", datacenter=site, jobs=jobs, seed=seed, **SHORT_VMS, **draws)
    late = Draws(seed, "late")
    return instance.replace(
        jobs=[job.replace(release=late.choice((0, 0, late.integer(0, 60)))) for job in instance.jobs]
    )


def uneven_boxes(racks: int) -> Datacenter:
    """Only some boxes hold all three kinds, and the links between boxes are thin."""
    links = {"brick_bandwidth": 100, "box_bandwidth": 75, "rack_bandwidth": 50}
    latencies = {"box_latency": 280, "rack_latency": 400, "core_latency": 550}
    site = generators.datacenter("dredbox", racks=racks, boxes=2, bricks=3, **links, **latencies)
    kinds = "cpu cpu memory  cpu memory storage  memory memory storage  cpu memory storage".split()  # noqa: SIM905
    pools = []
    for number, pool in enumerate(site.pools):
        kind = kinds[number % len(kinds)]
        pools.append(
            pool.replace(name=f"{pool.parent}-{kind}{number % 3}", kind=kind, capacity=16 * UNIT[kind])
        )
    return site.replace(pools=pools)


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in FAMILIES:
        sys.exit(f"{__doc__}\nFAMILY is one of {', '.join(FAMILIES)}")
    shape(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])).write(sys.argv[4])
