"""The interval that `size` leaves, beside bisection with `solve`; and what pooling saves on real traces.

    python benchmarks/sizing.py DATA [--time-limit 60] [CASE ...]

DATA is the folder of public traces. The target is an interval of at most 5% of the total memory, and a
tighter one than bisection leaves in the same time. docs/sizing.md has the tables.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import field_instances
import pandas as pd
from measuring import WORKERS
from shapes import shape

import ddcopt
from ddcopt import Instance
from ddcopt.comparing.gaps import gap_text
from ddcopt.planning.dimensions import find_dimension
from ddcopt.search.readiness import wait_for_kernels

TARGET = 0.05
SOLVES = 8  # enough to bisect down to 0.4% of the first interval
POLICIES = ["bf", "risa"]


class Case(NamedTuple):
    build: Callable[[Path], Instance]
    what: str
    finish_by: int


def thin(data: Path) -> Instance:
    return field_instances.build("azure-thin-600", data)


def thin_small_hosts(data: Path) -> Instance:
    """With 48 GB a host, since on the 64 GB of `thin` the optimum needs no pool."""
    instance = thin(data)
    return instance.replace(datacenter=find_dimension(instance, "local_memory", 1).datacenter(48))


def azure_arrivals(data: Path) -> Instance:
    """VMs as they arrived, on one pool for 16 hosts."""
    site = field_instances.racks_of([{"capacity": 96, "local_memory": 256}] * 16, per_rack=16, pool=1024)
    return field_instances.azure(data, site, sample=1000)


def pod_arrivals(data: Path) -> Instance:
    """The first pods as they arrived, on one pool for 12 hosts. The GPUs are pooled in every design."""
    hosts = [{"capacity": 96, "local_memory": 384}] * 12
    site = field_instances.racks_of(hosts, per_rack=12, pool=1024, accelerators=96)
    return ddcopt.import_alibaba(
        data / field_instances.PODS, site, jobs=1500, slowdown="0..0.2", share_gpus=True
    )


CASES = {
    "vms-pool": Case(thin_small_hosts, "memory", 14_500),
    "vms-local": Case(thin, "local_memory", 10_800),
    "cxl-2500": Case(lambda _: shape("cxl", 2500, 1), "memory", 1725),
    "risa-2500": Case(lambda _: shape("risa", 2500, 1), "memory", 237),
}
POOLING = {"azure": azure_arrivals, "alibaba": pod_arrivals}


def by_size(instance: Instance, case: Case, time_limit: float, workers: int) -> tuple[float, float]:
    table = ddcopt.size(
        instance, case.what, finish_by=case.finish_by, methods="auto", time_limit=time_limit, workers=workers
    )
    return table.capacity_bound[0], table.capacity[0]


def by_bisection(instance: Instance, case: Case, time_limit: float, workers: int) -> tuple[float, float]:
    """From 0 and today's size. Where a solve decides nothing, it goes on in the wider gap beside it."""
    dimension, end = find_dimension(instance, case.what, 1), time.monotonic() + time_limit
    low, high, undecided, size = 0, None, [], dimension.present
    while (seconds := min(time_limit / SOLVES, end - time.monotonic())) > 0:
        sized = instance.replace(datacenter=dimension.datacenter(size))
        result = ddcopt.solve(sized, time_limit=seconds, workers=workers)
        if result.status == "infeasible" or (result.lower_bound or 0) > case.finish_by:
            low = size + 1
        elif result.makespan is not None and result.makespan <= case.finish_by:
            high = size
        else:
            undecided.append(size)
        if high is None:
            size *= 2
            continue
        undecided = [each for each in undecided if low <= each < high]
        gaps = [(max(undecided, default=low - 1), high), (low - 1, min(undecided, default=high))]
        before, after = max(gaps, key=lambda gap: gap[1] - gap[0])
        if after - before < 2:
            break
        size = (before + after) // 2
    return low, float("nan") if high is None else high


def report_interval(name: str, data: Path, time_limit: float, workers: int, ways: list[Callable]) -> None:
    case = CASES[name]
    instance = case.build(data)
    dimension = find_dimension(instance, case.what, 1)
    for way in ways:
        began = time.monotonic()
        low, high = way(instance, case, time_limit, workers)
        seconds, pools = time.monotonic() - began, instance.datacenter.pools
        today = sum(pool.capacity if pool.kind == "memory" else pool.local_memory for pool in pools)
        total = float(today - dimension.today) + dimension.copies * high
        width = dimension.copies * (high - low) / total
        print(
            f"{name}, {way.__name__}: {low:,.0f} to {high:,.0f} GB on each of {dimension.copies}, "
            f"{width:.1%} of the {total:,.0f} GB in all ({'within' if width <= TARGET else 'above'} "
            f"the target), in {seconds:.1f} s",
            flush=True,
        )


def report_pooling(name: str, data: Path, time_limit: float, workers: int) -> None:
    """Hosts that may differ, and then the optimum alone on equal hosts, for a quarter of the time."""
    instance = POOLING[name](data)
    asked = {"pooling": True, "no_wait": True, "workers": workers}
    print_pooling(name, ddcopt.size(instance, methods=["auto", *POLICIES], time_limit=time_limit, **asked))
    equal = ddcopt.size(instance, methods="auto", time_limit=time_limit / 4, equal_hosts=True, **asked)
    print_pooling(f"{name}, equal hosts", equal)


def print_pooling(name: str, table: pd.DataFrame) -> None:
    print(f"{name}: {table.attrs['jobs']:,} jobs, in steps of {table.attrs['step']:g} GB")
    for row in table.itertuples():
        known = row.pooling_saving_min <= row.pooling_saving_max
        saving = gap_text(row.pooling_saving_min, row.pooling_saving_max) if known else "-"
        print(f"{row.pooled:4.0%} {row.method:5} {row.total_bound:7,.0f} to {row.total:7,.0f} GB", end="")
        print(f"  saves {saving}  untried {row.untried}  {row.reason or ''}")
    print(*table.attrs["notes"], sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join([*CASES, *POOLING])}")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--workers", type=int, default=WORKERS)
    parser.add_argument("--no-bisection", action="store_true")
    given = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    wait_for_kernels()
    for name in given.cases or [*CASES, *POOLING]:
        if name in POOLING:
            report_pooling(name, given.data, given.time_limit, given.workers)
        else:
            ways = [by_size] if given.no_bisection else [by_size, by_bisection]
            report_interval(name, given.data, given.time_limit, given.workers, ways)


if __name__ == "__main__":
    main()
