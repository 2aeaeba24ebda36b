"""The simulator's time per request, and each policy's time on a long queue. Times are CPU seconds.

python benchmarks/simulator.py [QUEUED_JOBS] [--only arrivals|queues]
"""

import argparse
import inspect
import shutil
import sys
import tempfile
from time import process_time

from measuring import publish
from shapes import FAMILIES, shape

import ddcopt
from ddcopt.heuristics.lookup import POLICIES
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.simulation import simulate, steps

BASELINE_SECONDS = 1
REPEATS = 5


def arrivals() -> None:
    print("`simulate` with risa on its preset, set-up and checker included.\n")
    print(f"| Requests | Blocking | Requests/s, median of {REPEATS} | Slowest to fastest | µs a decision |")
    print("|--:|--:|--:|--:|--:|")
    for count in (2_500, 25_000, 250_000):
        costs = sorted(request_cost(count) for _ in range(REPEATS))
        each, decision, blocking = costs[REPEATS // 2]
        print(
            f"| {count:,} | {blocking:.1%} | {1 / each:,.0f} "
            f"| {1 / costs[-1][0]:,.0f} to {1 / costs[0][0]:,.0f} | {decision * 1e6:.0f} |"
        )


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


def copy_of(name: str, folder: str) -> str:
    policy = POLICIES[name]
    return f"{shutil.copy(inspect.getfile(policy), folder)}:{policy.__name__}"


def seconds(instance: ddcopt.Instance, policy: str) -> float:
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
    parser.add_argument("--only", choices=["arrivals", "queues"])
    options = parser.parse_args()
    if options.only != "queues":
        arrivals()
    if options.only != "arrivals":
        queues(options.jobs)
