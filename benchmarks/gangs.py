"""Jobs on several hosts, and pools that reach only some hosts. It rewrites its tables in docs/gangs.md.

python benchmarks/gangs.py DATA_FOLDER [log] [batch] [wide] [policies] [pooling]
"""

import sys
import time
import tracemalloc
import warnings
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any

from field_instances import racks_of
from measuring import WORKERS, publish
from sizing import pod_arrivals

import ddcopt
from ddcopt.comparing.gaps import gap_text
from ddcopt.heuristics.lookup import BUILT_IN, POLICIES
from ddcopt.search.readiness import wait_for_kernels

PAGE = "docs/gangs.md"


def philly(data: Path, racks: int, **options: Any) -> ddcopt.Instance:
    with warnings.catch_warnings(action="ignore"):
        log = data / "philly/philly-mix1.csv.gz"
        return ddcopt.import_table(log, f"training:racks={racks}", split=True, **options)


def timed(instance: ddcopt.Instance, method: str, **options: Any) -> tuple[ddcopt.Result, float]:
    """`solve` checks the schedule, so the time includes that."""
    began = time.monotonic()
    result = ddcopt.solve(instance, method, **options)
    return result, time.monotonic() - began


def log(data: Path) -> None:
    instance = philly(data, racks=15)
    kept = sum(job.workers * job.work * job.demand.get("accelerator", 0) for job in instance.jobs)
    seconds = [f"{timed(instance, policy, time_limit=600)[1]:.1f}" for policy in BUILT_IN]
    remark = f"The import keeps {len(instance.jobs):,} jobs and {kept:,.0f} GPU-seconds."
    publish("log", ["Policy", *BUILT_IN], [["Seconds", *seconds]], remark, PAGE)


def batch(data: Path) -> None:
    gangs_pay = {"traffic": "50..200", "cross_rack_slowdown": "0.1..0.5"}
    instance = philly(data, racks=4, sample=2000, batch=True, **gangs_pay)
    results = [ddcopt.solve(instance, policy, time_limit=600) for policy in POLICIES]
    results.append(best := ddcopt.solve(instance, time_limit=60, workers=WORKERS))
    rows = [
        [result.method, f"{result.makespan:,}", f"{result.makespan / best.lower_bound - 1:.1%}"]
        for result in sorted(results, key=lambda result: result.makespan)
    ]
    gangs = sum(job.workers > 1 for job in instance.jobs)
    remark = f"{gangs} jobs are gangs. The bound is {best.lower_bound:,}, from the {best.bound_source}."
    publish("batch", ["Method", "Makespan", "Above the bound"], rows, remark, PAGE)


def one_gang(workers: int) -> ddcopt.Instance:
    """On twice as many hosts, no two of which are alike."""
    rng = Random(workers)
    hosts = [
        {"capacity": rng.randint(24, 96), "local_memory": 64 + number, "speed": rng.randint(80, 120) / 100}
        for number in range(2 * workers)
    ]
    demand = {"cpu": 32, "memory": 64}
    gang = ddcopt.Job(name="gang", work=1000, workers=workers, demand=demand, cross_rack_slowdown=0.2)
    return ddcopt.Instance(datacenter=racks_of(hosts), jobs=[gang])


def wide(_: Path) -> None:
    methods = ("ff", "risa", "consolidate", "auto")
    rows = []
    for workers in (100, 1000, 10_000):
        seconds = [f"{timed(one_gang(workers), method, time_limit=20)[1]:.2f}" for method in methods]
        instance = one_gang(workers)
        tracemalloc.start()
        ddcopt.solve(instance, "ff", time_limit=600)
        rows.append([f"{workers:,}", *seconds, f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f}"])
        tracemalloc.stop()
    publish("wide", ["Workers", *(f"`{method}`, s" for method in methods), "`ff`, MB"], rows, page=PAGE)


def policies(_: Path) -> None:
    """Each policy's mean gap to the best schedule, up to its mean gap to the bound."""
    columns = {}
    for jobs, share, seeds, seconds in ((12, 0, 6, 3), (12, 0.5, 6, 6), (200, 0, 2, 5), (200, 0.5, 2, 10)):
        parameters = {"jobs": jobs, "gang_share": share, "max_workers": 4 if jobs < 20 else 8, "batch": True}
        instances = [ddcopt.generate("training", seed=101 + n, **parameters) for n in range(seeds)]
        best = [ddcopt.solve(instance, time_limit=seconds, workers=WORKERS) for instance in instances]
        cells = columns[f"{jobs} jobs, {'half' if share else 'no'} gangs"] = []
        for policy in POLICIES:
            makespans = [ddcopt.solve(instance, policy).makespan for instance in instances]
            least = mean(own / found.makespan - 1 for own, found in zip(makespans, best, strict=True))
            most = mean(own / found.lower_bound - 1 for own, found in zip(makespans, best, strict=True))
            cells.append(f"{least:.1%}" if least == most else f"{100 * least:.1f} to {most:.1%}")
    rows = list(zip(POLICIES, *columns.values(), strict=True))
    publish("policies", ["Policy", *columns], rows, page=PAGE)


def pooling(data: Path) -> None:
    """Alibaba's pods as they arrived, on a ring of 12 equal hosts with 6 devices that reach 4 hosts each."""
    instance = pod_arrivals(data)
    site = instance.datacenter
    hosts = [pool.name for pool in site.pools if pool.kind == "cpu"]
    (shared,) = (pool for pool in site.pools if pool.kind == "memory")
    devices = [
        shared.replace(name=f"device{first}", within=(2 * hosts)[first : first + 4])
        for first in range(0, len(hosts), 2)
    ]
    wired = site.replace(pools=[pool for pool in site.pools if pool is not shared] + devices)
    asked = {"pooling": [0.25, 0.5], "no_wait": True, "equal_hosts": True, "methods": "auto", "step": 96}
    table = ddcopt.size(instance.replace(datacenter=wired), time_limit=60, workers=WORKERS, **asked)
    rows = [
        [
            f"{row.pooled:.0%}",
            " to ".join(dict.fromkeys(f"{total:,.0f}" for total in (row.total_bound, row.total))),
            gap_text(row.pooling_saving_min, row.pooling_saving_max),
            gap_text(row.unwired_pooling_saving_min, row.unwired_pooling_saving_max),
        ]
        for row in table.itertuples()
    ]
    header = ["In the devices", "Total GB, wired", "Saving, wired", "Saving, open to all hosts"]
    publish("pooling", header, rows, page=PAGE)
    print(*table.attrs["notes"], sep="\n")


TABLES = {table.__name__: table for table in (log, batch, wide, policies, pooling)}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    wait_for_kernels()
    for name in sys.argv[2:] or TABLES:
        TABLES[name](Path(sys.argv[1]))
