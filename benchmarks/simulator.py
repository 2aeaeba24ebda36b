"""The simulator's time per request, and each policy's time on a long queue. Times are CPU seconds.

python benchmarks/simulator.py [QUEUED_JOBS]
"""

import sys
from time import process_time

from shapes import FAMILIES, shape

import ddcopt
from ddcopt.heuristics import Risa
from ddcopt.methods.policies import POLICY_NAMES

BASELINE_SECONDS = 2


class UnscreenedRisa(Risa):
    """As for any user's policy, the loop asks it about every waiting job in every pass."""


def arrivals() -> None:
    print(
        "`simulate` with risa on its preset, set-up and checker included. The target is 10,000 requests/s.\n"
    )
    print("| Requests | Blocking | µs a request | Against 25,000 | Requests/s | µs a decision |")
    print("|--:|--:|--:|--:|--:|--:|")
    longest, baseline = ddcopt.generate("risa", jobs=250_000, seed=1), None
    for count in (25_000, 250_000, 2_500, 5_000, 10_000):
        instance = longest if count == len(longest.jobs) else longest.replace(jobs=longest.jobs[:count])
        started = process_time()
        run = ddcopt.simulate(instance, "risa")
        each = (process_time() - started) / count
        baseline = baseline or each
        print(
            f"| {count:,} | {run.blocking:.1%} | {each * 1e6:.0f} | {each / baseline:.2f}× "
            f"| {1 / each:,.0f} | {run.decision_seconds * 1e6:.0f} |",
            flush=True,
        )


def queues(jobs: int) -> None:
    print(
        f"\n`solve` with {jobs:,} jobs released together. The baseline is risa asked about every waiting job.\n"
    )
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
