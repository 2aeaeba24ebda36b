"""The simulator's time per request, and each policy's time on a long queue. Times are CPU seconds.

python benchmarks/simulator.py [QUEUED_JOBS]
"""

import sys
from time import process_time

from shapes import FAMILIES, shape

import ddcopt
from ddcopt.heuristics import Risa
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.simulation import simulate

BASELINE_SECONDS = 2


class UnscreenedRisa(Risa):
    """As for any user's policy, the loop asks it about every waiting job in every pass."""


def arrivals() -> None:
    print(
        "`simulate` with risa on its preset, set-up and checker included. The target is 10,000 requests/s.\n"
    )
    print("| Requests | Blocking | µs a request | Against 25,000 | Requests/s | µs a decision |")
    print("|--:|--:|--:|--:|--:|--:|")
    costs = {count: request_cost(count) for count in (2_500, 5_000, 10_000, 25_000, 250_000)}
    for count, (each, decision, blocking) in costs.items():
        print(
            f"| {count:,} | {blocking:.1%} | {each * 1e6:.0f} | {each / costs[25_000][0]:.2f}× "
            f"| {1 / each:,.0f} | {decision * 1e6:.0f} |"
        )


def request_cost(count: int) -> tuple[float, float, float]:
    """Seconds for a request and for a decision (wall time), and the share of blocked requests."""
    instance = ddcopt.generate("risa", jobs=count, seed=1)
    started = process_time()
    run = simulate(instance, "risa")
    return (process_time() - started) / count, run.decision_seconds, run.blocking


def queues(jobs: int) -> None:
    print(f"\n`solve` with {jobs:,} jobs released together. Baseline: risa, asked about every waiting job.\n")
    print(f"| Shape | {' | '.join(POLICY_NAMES)} | Baseline |")
    print("|---|" + "--:|" * (len(POLICY_NAMES) + 1))
    for family in FAMILIES:
        instance = shape(family, jobs, 1)
        cells = [seconds(instance, policy, 600) for policy in POLICY_NAMES]
        cells.append(seconds(instance, UnscreenedRisa, BASELINE_SECONDS))
        print(f"| {family} | {' | '.join(cells)} |", flush=True)


def seconds(instance: ddcopt.Instance, policy: str | type, time_limit: float) -> str:
    started = process_time()
    result = ddcopt.solve(instance, policy, time_limit=time_limit)
    return ("over " if result.makespan is None else "") + f"{process_time() - started:.1f}"


if __name__ == "__main__":
    arrivals()
    queues(int(sys.argv[1]) if sys.argv[1:] else 2_500)
