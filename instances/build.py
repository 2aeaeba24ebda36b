"""Write the library's instance files from the generators. No solver runs, so every machine writes the same.

    python instances/build.py

An instance is named FAMILY-VARIANT-JOBS-SEED. Its seed is the first from 1 for which a simple lower bound
lies a fifth above the time that any one job needs.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt import Instance, generate
from ddcopt.generators.families import totals_of
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.tables import Problem

FOLDER = Path(__file__).parent
MARGIN = Fraction(6, 5)
SMALL_SIZES = (8, 10, 12, 14)
Parameters = dict[str, Any]

VMS = {
    "mean_gap": 0,
    "lifetime": 20,
    "lifetime_spread": 80,
    "lifetime_growth": 0,
    "round_to_units": True,
    "sensitivities": (0.0002, 0.001, 0.002),
    "latency_limits": (),
}
# The data centres of the small sizes: one for up to 10 jobs, and one for more.
RISA = ({"racks": 3, "boxes": 1, "units": 8}, {"racks": 2, "boxes": 2, "units": 8})
TYPE1 = tuple({"racks": 3, "boxes": 1, "bricks": bricks, "units": 8} for bricks in (3, 4))
TYPE2 = tuple(
    {"racks": racks, "boxes": 3, "bricks": bricks, "units": 8} for racks, bricks in ((3, 1), (2, 2))
)
TYPE3 = tuple({"racks": racks, "boxes": boxes, "bricks": 3, "units": 8} for racks, boxes in ((3, 1), (2, 2)))
CXL = ({"racks": 1, "hosts": 3}, {"racks": 2, "hosts": 2})
RING = tuple({"racks": 1, "hosts": hosts, "device_hosts": 2, "host_devices": 2} for hosts in (3, 4))
TRAINING = ({"racks": 2, "servers": 2}, {"racks": 2, "servers": 3})
SERVERS = ({"racks": 1, "servers": 3}, {"racks": 1, "servers": 4})


class Variant(NamedTuple):
    family: str
    name: str
    parameters: Parameters
    small_sites: tuple[Parameters, ...]
    larger_sizes: tuple[int, ...]


VARIANTS = [
    Variant("risa", "plain", VMS, RISA, (20, 30, 100, 2500)),
    Variant("risa", "near", VMS | {"latency_limits": 300, "sensitivities": 0.0002}, RISA, (20, 50, 200)),
    Variant(
        "risa", "thin", VMS | {"memory_bandwidth": 15, "storage_bandwidth": 30}, RISA, (20, 30, 100, 500)
    ),
    Variant("dredbox", "type1", VMS | {"rack_type": 1, "memory_bandwidth": 8}, TYPE1, (20, 50, 100)),
    Variant("dredbox", "type2", VMS | {"rack_type": 2, "storage_bandwidth": 4}, TYPE2, (20, 30, 200, 500)),
    Variant("dredbox", "type3", VMS | {"latency_limits": (50, 150, 600)}, TYPE3, (20, 50, 100, 1000)),
    Variant("cxl", "ai", {"workload": "ai", "accelerators": 20, "pooled_memory": 256}, CXL, (20, 30, 100)),
    Variant("cxl", "graph", {"workload": "graph", "latency_limits": (130, 160)}, CXL, (20, 50, 200)),
    Variant("cxl", "mixed", {"accelerators": 12}, CXL, (20, 30, 100, 2500)),
    Variant(
        "cxl",
        "busy",
        {"workload": "big-data", "pool_bandwidth": 96, "pool_background": 0.25, "mean_gap": 0.6},
        CXL,
        (20, 50, 100),
    ),
    Variant("cxl", "sparse", {"accelerators": 12, "device_hosts": 4, "pooled_memory": 1024}, RING, (100,)),
    Variant("training", "gangs", {"max_workers": 4, "mean_gap": 0}, TRAINING, (20, 100)),
    Variant("servers", "plain", VMS, SERVERS, (20, 30, 100)),
    Variant("servers", "skewed", VMS | {"request": "d-bc"}, SERVERS, (20, 50, 200, 500)),
    Variant("planted", "cut", {}, (), (20, 30, 60, 100, 200, 1000)),
]
DEMO = Variant("cxl", "mixed", {"accelerators": 12}, CXL, ())


def site(variant: Variant, jobs: int) -> Parameters:
    """The size of a data centre on which this many jobs must queue."""
    if variant.family == "planted":
        return {"racks": max(1, jobs // 150), "units": min(32, max(3, jobs // 3))}
    if jobs in SMALL_SIZES:
        return variant.small_sites[jobs > 10]
    return {"load": 2 if jobs <= 50 else 4}


def longest_job(problem: Problem) -> int:
    """When the last job would end if each had the data centre to itself."""
    return max(map(sum, zip(problem.release, fastest_durations(problem), strict=True)))


def simple_bounds(problem: Problem) -> Iterator[Fraction]:
    """By kind: the demand over time must be served, and of jobs that do not fit together two run in turn."""
    durations = fastest_durations(problem)
    longest_first = sorted(zip(durations, problem.jobs, strict=True), key=lambda pair: -pair[0])
    for kind, total in totals_of(problem.instance.datacenter).items():
        asking = [(ticks, job) for ticks, job in longest_first if kind in job.demand]
        if wanted := [(ticks, job.workers * job.demand[kind]) for ticks, job in asking]:
            yield Fraction(sum(ticks * amount for ticks, amount in wanted)) / Fraction(total)
            fitting = sum(level <= total for level in accumulate(amount for _, amount in wanted))
            if fitting < len(wanted):
                yield Fraction(wanted[fitting - 1][0] + wanted[fitting][0])


def member(variant: Variant, jobs: int, first_seed: int = 1) -> Instance:
    parameters = variant.parameters | site(variant, jobs)
    for seed in range(first_seed, 200):
        name = f"{variant.family}-{variant.name}-{jobs}-{seed}"
        problem = Problem(generate(variant.family, name=name, jobs=jobs, seed=seed, **parameters))
        if max(simple_bounds(problem)) >= MARGIN * longest_job(problem):
            return problem.instance
    raise SystemExit(f"{name}: one long job may decide every seed up to this one")


def library() -> Iterator[Instance]:
    yield member(DEMO, 12, first_seed=77).replace(name="cxl-small")  # the first seeds take longer to prove
    for variant in VARIANTS:
        yield from (member(variant, jobs) for jobs in (*SMALL_SIZES, *variant.larger_sizes))


def main() -> None:
    written = set()
    for instance in library():
        instance.write(path := FOLDER / f"{instance.name}.json")
        written.add(path)
    for family in {variant.family for variant in VARIANTS}:
        for path in set(FOLDER.glob(f"{family}-*-*-*.json")) - written:
            path.unlink()
    print(f"{len(written)} instances, {sum(path.stat().st_size for path in written) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
