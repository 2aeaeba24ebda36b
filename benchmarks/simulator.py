"""The simulator's time per request, and each policy's time on a long queue. Times are CPU seconds.

python benchmarks/simulator.py [QUEUED_JOBS]
"""

import sys
from time import process_time

from shapes import FAMILIES, shape

import ddcopt
from ddcopt.methods.policies import POLICY_NAMES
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
    print(f"\n`solve` with {jobs:,} jobs released together, in seconds. The baseline is risa asked about")
    print(f"every waiting job in every pass: the jobs that it has started after {BASELINE_SECONDS} s.\n")
    print(f"| Shape | {' | '.join(POLICY_NAMES)} | Baseline |")
    print("|---|" + "--:|" * (len(POLICY_NAMES) + 1))
    for family in FAMILIES:
        instance = shape(family, jobs, 1)
        cells = [f"{seconds(instance, policy):.1f}" for policy in POLICY_NAMES]
        print(f"| {family} | {' | '.join(cells)} | {started_without_filter(instance):,} |", flush=True)


def seconds(instance: ddcopt.Instance, policy: str) -> float:
    started = process_time()
    result = ddcopt.solve(instance, policy, time_limit=3600)
    assert result.makespan is not None
    return process_time() - started


def started_without_filter(instance: ddcopt.Instance) -> int:
    deadline, started = process_time() + BASELINE_SECONDS, 0
    for step in steps(instance, "risa", "wait"):
        started += step.placement is not None
        if process_time() > deadline:
            break
    return started


if __name__ == "__main__":
    arrivals()
    queues(int(sys.argv[1]) if sys.argv[1:] else 2_500)
