"""Policies as methods."""

import time

from ddcopt.backends.run import Run
from ddcopt.heuristics.lookup import BUILT_IN, PolicyChoice, find_policy
from ddcopt.methods.method import Method
from ddcopt.problem.schedule import DROPPED
from ddcopt.simulation.loop import EventLoop

POLICY_NAMES = tuple(BUILT_IN)
_GRACE_SECONDS = 1.0  # loading the solvers can use up a very short limit
_USUALLY_BEST_FIRST = ("risa", "nalb", "risa-bf", "score", "nulb", "bf", "ff")


def policy_method(choice: PolicyChoice) -> Method:
    policy = find_policy(choice)

    def run_queue(run: Run) -> None:
        run.announce(policy.name)
        loop = EventLoop(run.problem, policy, drop=run.objective.drops_jobs)
        if loop.run(run.should_stop):
            run.rescued = len(loop.rescued)
            bookings = loop.running.bookings
            run.offer_schedule([bookings.get(job, DROPPED) for job in range(len(run.problem.jobs))])

    return Method(policy.name, run_queue, is_policy=True)


def offer_policy_schedules(run: Run, seconds: float, *, need_one: bool = True) -> None:
    """Offer the schedule of each built-in policy that finishes within `seconds` in all.

    With `need_one`, the first may take all of the run's time and a moment more.
    """
    deadline = time.monotonic() + seconds
    for name in _USUALLY_BEST_FIRST:
        if not _offer_policy(run, name, run.deadline + _GRACE_SECONDS if need_one else deadline):
            return
        need_one = False


def _offer_policy(run: Run, name: str, deadline: float) -> bool:
    """Says whether there is time for another."""

    def out_of_time() -> bool:
        return run.interrupted or run.gap_closed or time.monotonic() >= deadline

    if not out_of_time():
        loop = EventLoop(run.problem, find_policy(name))
        # A policy that is still running at the best makespan cannot beat it.
        if loop.run(lambda: out_of_time() or _is_beaten(loop, run)):
            run.offer_schedule(loop.schedule())
    return not out_of_time()


def _is_beaten(loop: EventLoop, run: Run) -> bool:
    return run.makespan is not None and loop.ledger.now >= run.makespan
