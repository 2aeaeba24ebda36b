"""The methods of `solve` by name, and the policies' schedules as a start for the optimisers.

A solver is imported only when its method runs.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.errors import InputError, MethodRefused, did_you_mean
from ddcopt.heuristics.lookup import BUILT_IN, POLICIES, PolicyChoice, find_policy
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.problem.tables import DROPPED, Schedule
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules

MethodChoice = str | Callable[..., Any]


@dataclass(frozen=True)
class Method:
    """`run` gets a feasible problem, and offers schedules and bounds until the run says stop."""

    name: str
    run: Callable[[Run], None]
    packages: tuple[str, ...] = ()  # whose versions the result records
    is_policy: bool = False


def _method(name: str, function: str, *packages: str, **arguments: str) -> Method:
    return Method(name, lambda run: resolve_name(function)(run, **arguments), packages)


_MILPS = ("milp", "milp-time", "milp-flow")
_MODEL = "ddcopt.methods.models:run_model"
OPTIMISERS = {
    method.name: method
    for method in (
        _method("auto", "ddcopt.methods.auto:run_auto", "ortools", "highspy", "numba"),
        _method("search", "ddcopt.methods.search:run_search", "highspy", "numba"),
        _method("cpsat", _MODEL, "ortools", "highspy", method="cpsat"),
        *(_method(name, _MODEL, "pyomo", "highspy", method=name) for name in _MILPS),
    )
}
# Blocking has one MILP, and no search of its own.
_FOR_BLOCKING = {name: OPTIMISERS[name] for name in ("auto", "cpsat")} | dict.fromkeys(
    _MILPS, OPTIMISERS["milp"]
)


def find_method(
    choice: MethodChoice, objective: Objective = MAKESPAN, rules: QueueRules | None = None
) -> Method:
    """The optimiser of this name for the objective, or else the policy under the rules."""
    if isinstance(choice, str):
        name = choice.strip().lower()
        optimisers = _FOR_BLOCKING if objective.drops_jobs else OPTIMISERS
        if name in optimisers:
            return optimisers[name]
        if name in OPTIMISERS:
            raise InputError(
                f"the optimum for {objective.name} is found by {', '.join(optimisers)}, not by {name}"
            )
        if name not in POLICIES and not any(mark in name for mark in (":", "(", ".py")):
            known = [*optimisers, *POLICIES]
            raise InputError(
                f"unknown method {choice!r}: choose from {', '.join(known)}, or FILE.py:FUNCTION"
                + did_you_mean(choice, known)
            )
    return policy_method(choice, rules)


POLICY_NAMES = tuple(BUILT_IN)
# Each policy's name in a result, the policy and its order. The optimisers use time better than rehearsals do.
_USUALLY_BEST_FIRST = (
    ("guided", "guided(rehearsals=0)", QueueRules()),
    ("score, longest first", "score", QueueRules("longest")),
    *((name, name, QueueRules()) for name in ("risa", "score", "nalb", "risa-bf", "nulb", "bf", "ff")),
)
_FOR_GANGS = (
    ("consolidate, longest first", "consolidate", QueueRules("longest")),
    ("consolidate", "consolidate", QueueRules()),
)
# Where waiting costs, the order and the queue matter more than the policy does.
_FOR_WAITING = tuple(
    (f"score, {order}, {queue}", "score", QueueRules(order, queue))
    for queue in ("greedy", "easy")
    for order in ("smallest-area", "shortest", "wfp3", "due")
)


def policy_method(choice: PolicyChoice, rules: QueueRules | None = None) -> Method:
    """The method that runs the event loop once with this policy, and records the rules of its queue."""
    policy = find_policy(choice)

    def run_queue(run: Run) -> None:
        run.announce(policy.name)
        loop = EventLoop(run.problem, policy, drop=run.objective.drops_jobs, rules=rules)
        run.details |= loop.settings
        if (schedule := _finish(loop, run.should_stop)) is not None:
            run.rescued = len(loop.rescued)
            run.offer_schedule(schedule)

    return Method(policy.name, run_queue, is_policy=True)


def offer_policy_schedules(run: Run) -> None:
    """Offer the schedule of `guided` and of each published policy, as far as their share of time allows."""
    share = PARAMETERS.policy_share if run.objective is MAKESPAN else PARAMETERS.policy_share_for_sums
    out_of_time = run.stop_after(run.seconds_for(share))
    cost = run.question.cost
    for_waiting = _FOR_WAITING if cost is not None and cost.depends_on_time else ()
    for_gangs = _FOR_GANGS if run.problem.has_gangs else ()
    for source, policy, rules in (*for_waiting, *for_gangs, *_USUALLY_BEST_FIRST):
        offer_policy_schedule(run, policy, out_of_time, rules, source)


def offer_policy_schedule(
    run: Run,
    policy: str,
    out_of_time: Callable[[], bool],
    rules: QueueRules | None = None,
    source: str | None = None,
) -> None:
    """Offer one policy's schedule. The policy is stopped once that is too late to be of use."""
    if out_of_time():
        return
    loop = EventLoop(run.problem, find_policy(policy), drop=run.objective.drops_jobs, rules=rules)

    def cannot_gain() -> bool:
        latest_end = run.question.finish_by
        if run.objective is MAKESPAN and run.value is not None:
            latest_end = run.value - 1
        return out_of_time() or (latest_end is not None and loop.ledger.now > latest_end)

    with suppress(MethodRefused):  # a policy may be left with a gang that an optimiser can place
        if (schedule := _finish(loop, cannot_gain)) is not None:
            run.offer_schedule(schedule, source=source or policy)


def _finish(loop: EventLoop, should_stop: Callable[[], bool]) -> Schedule | None:
    if not loop.run(should_stop):
        return None
    return [loop.running.bookings.get(job, DROPPED) for job in range(len(loop.problem.jobs))]
