"""The simulator's time per request, and each policy's time on a long queue. Times are CPU seconds.

python benchmarks/simulator.py [QUEUED_JOBS] [--only arrivals|queues|backlog|compare]
"""

import argparse
import gc
import inspect
import shutil
import sys
import tempfile
from time import process_time

from field_instances import unequal_hosts
from measuring import publish
from shapes import FAMILIES, shape

import ddcopt
from ddcopt.heuristics.lookup import POLICIES
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.simulation import simulate, steps

BASELINE_SECONDS = 1
REPEATS = 5
COMPARE_SECONDS = 20
TICKS_BETWEEN_RELEASES = 2  # the hosts need more than 3 for a job


def arrivals() -> None:
    """`simulate` with risa on its preset, set-up and checker included."""
    rows = []
    for count in (2_500, 25_000, 250_000):
        costs = sorted(request_cost(count) for _ in range(REPEATS))
        each, decision, blocking = costs[REPEATS // 2]
        spread = f"{1 / costs[-1][0]:,.0f} to {1 / costs[0][0]:,.0f}"
        rows.append([f"{count:,}", f"{blocking:.1%}", f"{1 / each:,.0f}", spread, f"{decision * 1e6:.0f}"])
    rate = f"Requests/s, median of {REPEATS}"
    publish("arrivals", ["Requests", "Blocking", rate, "Slowest to fastest", "µs a decision"], rows)


def request_cost(count: int) -> tuple[float, float, float]:
    """Seconds for a request and for a decision (wall time), and the share of blocked requests."""
    instance = ddcopt.generate("risa", jobs=count, seed=1)
    started = process_time()
    run = simulate(instance, "risa")
    return (process_time() - started) / count, run.decision_seconds, run.blocking


def queues(jobs: int) -> None:
    """A *copy* of a policy is its source file in another folder, which is run as a user's policy."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        copies = {name: copy_of(name, folder) for name in POLICY_NAMES}
        for family in FAMILIES:
            instance = shape(family, jobs, 1)
            cells = []
            for name in POLICIES:
                cells.append(f"{(built_in := seconds(instance, name)):.1f}")
                if name in copies:
                    cells[-1] += f" ({seconds(instance, copies[name]) / built_in:.1f}×)"
            rows.append([family, *cells, f"{started_unfiltered(instance):,}"])
            print(*rows[-1], file=sys.stderr)
    publish("queues", [f"{jobs:,} jobs", *POLICIES, "Baseline"], rows)


def all_different(jobs: int) -> ddcopt.Instance:
    return unequal_hosts(3, 16, jobs, distinct_jobs=True)


def backlog(jobs: int) -> None:
    """Jobs that all differ: so many, ten times as many, and those with their releases spread out."""
    short = all_different(jobs)
    long = all_different(10 * jobs)
    spread = [job.replace(release=TICKS_BETWEEN_RELEASES * number) for number, job in enumerate(long.jobs)]
    instances = [short, long, long.replace(jobs=spread)]
    seconds(all_different(100), "ff")  # the first call imports the solver's modules
    columns = [[seconds(instance, name) for instance in instances] for name in POLICIES]
    labels = [f"{jobs:,} jobs", f"{10 * jobs:,} jobs", f"{10 * jobs:,}, spread out"]
    rows = [
        [label, *(f"{taken:.2f}" for taken in times), f"{started_unfiltered(instance):,}"]
        for label, instance, times in zip(labels, instances, zip(*columns, strict=True), strict=True)
    ]
    rows.insert(2, ["Ratio", *(f"{column[1] / column[0]:.1f}" for column in columns), ""])
    publish("backlog", ["All different", *POLICIES, "Baseline"], rows)


def comparison(jobs: int) -> None:
    instance = all_different(10 * jobs)
    started = process_time()
    table = ddcopt.compare(instance, time_limit=COMPARE_SECONDS, workers=1)
    taken = process_time() - started
    row = [f"{10 * jobs:,}", f"{table.makespan.notna().sum()} of {len(table)}", f"{taken:.0f}"]
    header = ["Jobs", "Rows with a schedule", "Seconds", "Sum of the rows' limits"]
    publish("backlog-compare", header, [[*row, f"{COMPARE_SECONDS * len(table)}"]])


def copy_of(name: str, folder: str) -> str:
    policy = POLICIES[name]
    return f"{shutil.copy(inspect.getfile(policy), folder)}:{policy.__name__}"


def seconds(instance: ddcopt.Instance, policy: str) -> float:
    gc.collect()  # of the run before
    started = process_time()
    result = ddcopt.solve(instance, policy, time_limit=3600)
    assert result.makespan is not None
    return process_time() - started


def started_unfiltered(instance: ddcopt.Instance) -> int:
    """The jobs that risa starts in BASELINE_SECONDS if it is asked about every waiting job in every pass."""
    deadline, started = process_time() + BASELINE_SECONDS, 0
    for step in steps(instance, "risa", "wait"):
        started += step.placement is not None
        if process_time() > deadline:
            break
    return started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="?", type=int, default=2_500, help="in the queue")
    tables = {"arrivals": lambda _: arrivals(), "queues": queues, "backlog": backlog, "compare": comparison}
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name in [options.only] if options.only else tables:
        tables[name](options.jobs)
