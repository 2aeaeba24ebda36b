"""The policies' schedules as a start for the optimisers."""

import time

from ddcopt.backends.run import Run
from ddcopt.heuristics.lookup import BUILT_IN, find_policy
from ddcopt.objectives import MAKESPAN
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules

POLICY_NAMES = tuple(BUILT_IN)
# Each policy's name in a result, the policy and its order. The optimisers use time better than rehearsals do.
_USUALLY_BEST_FIRST = (
    ("guided", "guided(rehearsals=0)", "own"),
    ("score, longest first", "score", "longest"),
    *((name, name, "own") for name in ("risa", "score", "nalb", "risa-bf", "nulb", "bf", "ff")),
)


def offer_policy_schedules(run: Run, seconds: float) -> None:
    """Offer the schedule of `guided` and of each published policy that finishes within `seconds` in all."""
    deadline = time.monotonic() + seconds

    def out_of_time() -> bool:
        return run.should_stop() or time.monotonic() >= deadline

    def cannot_gain() -> bool:
        latest_end = run.value - 1 if run.objective is MAKESPAN and run.value is not None else run.finish_by
        return out_of_time() or (latest_end is not None and loop.ledger.now > latest_end)

    for source, policy, order in _USUALLY_BEST_FIRST:
        if out_of_time():
            return
        loop = EventLoop(run.problem, find_policy(policy), rules=QueueRules(order))
        if loop.run(cannot_gain):
            run.offer_schedule(loop.schedule(), source=source)
