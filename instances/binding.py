"""Show which limits bind, by solving instances again with one kind of limit lifted.

    python instances/binding.py             # the table of instances/README.md, which it renews
    python instances/binding.py NAME ...    # other instances or suites; only printed

A limit binds when a checked schedule without it ends before the proven lower bound with it.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import ddcopt
from ddcopt import Instance, Result, catalog
from ddcopt.files import write_text
from ddcopt.reports.study_tables import as_markdown

README = Path(__file__).with_name("README.md")
TABLE = re.compile(r"(<!-- binding -->\n).*?(<!-- /binding -->)", re.DOTALL)


def without_pool_capacity(instance: Instance) -> Instance:
    """Each pool, and each local memory that exists, can hold all jobs at once."""
    ample = sum(sum(job.demand.values()) for job in instance.jobs)
    pools = [
        pool.replace(capacity=ample, **({"local_memory": ample} if pool.local_memory else {}))
        for pool in instance.datacenter.pools
    ]
    return instance.replace(datacenter=instance.datacenter.replace(pools=pools))


def without_latency_limits(instance: Instance) -> Instance:
    """Latency still slows a job down, but forbids no placement."""
    return instance.replace(jobs=[job.replace(max_latency=None) for job in instance.jobs])


def without_bandwidth(instance: Instance) -> Instance:
    """Jobs reserve nothing on links. The links keep their background, so no duration changes."""
    return instance.replace(jobs=[job.replace(bandwidth={}) for job in instance.jobs])


RELAXATIONS: dict[str, Callable[[Instance], Instance]] = {
    "no pool capacity": without_pool_capacity,
    "no latency limits": without_latency_limits,
    "no bandwidth limits": without_bandwidth,
}


def binds(original: Result, relaxed: Result) -> bool:
    return relaxed.makespan is not None and relaxed.makespan < (original.lower_bound or 0)


def interval(result: Result) -> str:
    return str(result.makespan) if result.status == "optimal" else f"{result.lower_bound}–{result.makespan}"


def row(instance: Instance, **options: Any) -> dict[str, str]:
    original = ddcopt.solve(instance, **options)
    cells = {"instance": instance.name, "optimum": interval(original)}
    for title, relax in RELAXATIONS.items():
        relaxed = ddcopt.solve(relax(instance), start=original, **options)
        cells[title] = interval(relaxed) + " (binds)" * binds(original, relaxed)
    print(*cells.values(), sep=" | ", file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="suites or instances")
    parser.add_argument("--time-limit", type=float, default=10, help="wall seconds for each solve")
    parser.add_argument("--workers", type=int, help="threads; by default one for each core")
    options = parser.parse_args()
    instances = catalog.load_all(options.names or "variants")
    rows = [row(each, time_limit=options.time_limit, workers=options.workers) for each in instances]
    print(table := as_markdown(pd.DataFrame(rows)))
    if not options.names:
        write_text(README, TABLE.sub(lambda marks: marks[1] + table + marks[2], README.read_text("utf-8")))


if __name__ == "__main__":
    try:
        main()
    except ddcopt.InputError as error:
        sys.exit(f"error: {error}")
