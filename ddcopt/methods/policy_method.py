"""A policy as a method of `solve`."""

from ddcopt.backends.run import Run
from ddcopt.heuristics.lookup import PolicyChoice, find_policy
from ddcopt.methods.method import Method
from ddcopt.problem.schedule import DROPPED
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules


def policy_method(choice: PolicyChoice, rules: QueueRules | None = None) -> Method:
    """The method that runs the event loop once with this policy, and records the rules of its queue."""
    policy = find_policy(choice)

    def run_queue(run: Run) -> None:
        run.announce(policy.name)
        loop = EventLoop(run.problem, policy, drop=run.objective.drops_jobs, rules=rules)
        run.details |= loop.settings
        if loop.run(run.should_stop):
            run.rescued = len(loop.rescued)
            bookings = loop.running.bookings
            run.offer_schedule([bookings.get(job, DROPPED) for job in range(len(run.problem.jobs))])

    return Method(policy.name, run_queue, is_policy=True)
