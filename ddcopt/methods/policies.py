"""Policies as methods."""

import time

from ddcopt.backends.run import Run
from ddcopt.heuristics.lookup import BUILT_IN, PolicyChoice, find_policy
from ddcopt.methods.method import Method
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.schedule import DROPPED
from ddcopt.simulation.loop import EventLoop

POLICY_NAMES = tuple(BUILT_IN)
_USUALLY_BEST_FIRST = ("risa", "score", "nalb", "risa-bf", "nulb", "bf", "ff")


def policy_method(choice: PolicyChoice) -> Method:
    """The method that runs one policy in the event loop."""
    policy = find_policy(choice)

    def run_queue(run: Run) -> None:
        run.announce(policy.name)
        loop = EventLoop(run.problem, policy, drop=run.objective.drops_jobs)
        if loop.run(run.should_stop):
            run.rescued = len(loop.rescued)
            bookings = loop.running.bookings
            run.offer_schedule([bookings.get(job, DROPPED) for job in range(len(run.problem.jobs))])

    return Method(policy.name, run_queue, is_policy=True)


def offer_policy_schedules(run: Run, seconds: float) -> None:
    """Offer the schedule of each built-in policy that finishes within `seconds` in all."""
    deadline = time.monotonic() + seconds

    def out_of_time() -> bool:
        return run.should_stop() or time.monotonic() >= deadline

    def cannot_gain() -> bool:
        latest_end = run.value - 1 if run.objective is MAKESPAN and run.value is not None else run.finish_by
        return out_of_time() or (latest_end is not None and loop.ledger.now > latest_end)

    for name in _USUALLY_BEST_FIRST:
        if out_of_time():
            return
        loop = EventLoop(run.problem, find_policy(name))
        if loop.run(cannot_gain):
            run.offer_schedule(loop.schedule(), source=name)
