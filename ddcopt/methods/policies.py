"""Policies as methods."""

import time

from ddcopt.backends.run import Run
from ddcopt.heuristics.lookup import BUILT_IN, PolicyChoice, find_policy
from ddcopt.methods.method import Method
from ddcopt.simulation.loop import EventLoop

POLICY_NAMES = tuple(BUILT_IN)
_USUALLY_BEST_FIRST = ("risa", "nalb", "risa-bf", "score", "nulb", "bf", "ff")


def policy_method(choice: PolicyChoice) -> Method:
    policy = find_policy(choice)

    def run_queue(run: Run) -> None:
        run.announce(policy.name)
        loop = EventLoop(run.problem, policy)
        if loop.run(run.should_stop):
            run.rescued = len(loop.rescued)
            run.offer_schedule(loop.schedule())

    return Method(policy.name, run_queue, is_policy=True)


def offer_policy_schedules(run: Run, seconds: float) -> None:
    """Offer the schedule of each built-in policy that finishes within `seconds` in all."""
    deadline = time.monotonic() + seconds

    def out_of_time() -> bool:
        return run.should_stop() or time.monotonic() >= deadline

    for name in _USUALLY_BEST_FIRST:
        if out_of_time():
            return
        loop = EventLoop(run.problem, find_policy(name))
        # A policy that is still running at the best makespan cannot beat it.
        if loop.run(lambda: out_of_time() or _is_beaten(loop, run)):  # noqa: B023
            run.offer_schedule(loop.schedule())


def _is_beaten(loop: EventLoop, run: Run) -> bool:
    return run.makespan is not None and loop.ledger.now >= run.makespan
