"""From the policies' selections to the best one that can be found, and the best bound."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ddcopt.backends.child import ChildDied, run_in_child
from ddcopt.backends.milp_settings import Settings
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission.packing import OutOfTime
from ddcopt.exact.admission.pooling import pooled
from ddcopt.exact.admission.relaxation import Relaxation
from ddcopt.exact.admission.standing import Goal, Selection, Standing, rows_of_selection, selection_of_rows
from ddcopt.heuristics.lookup import BUILT_IN, Policy, find_policy
from ddcopt.problem.tables import Problem
from ddcopt.simulation.loop import EventLoop

_FILLS = (1.0, 0.98, 0.99, 0.96, 0.97, 0.94, 0.91, 0.87, 0.8)  # real pools cannot be packed to the brim
_GUIDED_POLICIES = ("risa-bf", "risa", "nalb", "bf")


def admit_or_drop(problem: Problem, policy: Policy, should_stop: Callable[[], bool]) -> Selection | None:
    """What the policy admits; None if it was stopped."""
    loop = EventLoop(problem, policy, drop=True)
    if not loop.run(should_stop):
        return None
    return {job: booking.footprint for job, booking in loop.running.bookings.items()}


def offer_policies(standing: Standing) -> None:
    for name in sorted(BUILT_IN, key=lambda name: name != "risa-bf"):
        if not standing.should_stop():
            out_of_time = _after_share(standing, 1 / 8 if standing.selection else 1)
            standing.offer(admit_or_drop(standing.problem, find_policy(name), out_of_time) or {})


def optimise(standing: Standing, method: str) -> None:
    """`method` is "auto", "cpsat" or "milp"."""
    if standing.should_stop():
        return
    run, problem, stocks = standing.run, standing.problem, pooled(standing.problem)
    relaxation = Relaxation(problem, stocks)
    most, _ = relaxation.solve(run.time_left / 2, run.should_stop)
    standing.offer_bound(Goal.DROPPED, len(problem.jobs) - most, "pooled LP")
    if method == "auto":
        _drop_as_the_lp_does(standing, relaxation)
    if standing.best[Goal.INTER_RACK] and not standing.should_stop():
        in_racks, _ = Relaxation(problem, stocks, one_rack_only=True).solve(
            run.time_left / 2, run.should_stop
        )
        standing.offer_bound(Goal.INTER_RACK, len(standing.selection) - in_racks, "pooled LP")
    try:
        solve_exactly(standing, method)
    except MethodRefused:
        if method != "auto":
            raise
        run.notes.append("the instance is too large for the exact model")


def solve_exactly(standing: Standing, method: str) -> None:
    from ddcopt.exact.admission.cpsat import minimise_by_cpsat

    with suppress(OutOfTime):
        for goal in Goal:
            if not standing.proven(goal) and not standing.should_stop():
                (_minimise_by_milp if method == "milp" else minimise_by_cpsat)(standing, goal)


def _drop_as_the_lp_does(standing: Standing, relaxation: Relaxation) -> None:
    """Offer the policies only the jobs that the LP admits, which is how they get to know the future."""
    problem, run, out_of_time = standing.problem, standing.run, _after_share(standing, 0.7)
    tried = {tuple(range(len(problem.jobs)))}
    for fill in _FILLS:
        if out_of_time() or standing.proven(Goal.DROPPED):
            return
        _, parts = relaxation.solve(run.time_left / 3, out_of_time, fill)
        kept = tuple(job for job, part in enumerate(parts) if part > 0.5)
        if kept in tried or len(kept) < len(standing.selection):
            continue
        tried.add(kept)
        fewer = Problem(problem.instance.replace(jobs=[problem.jobs[job] for job in kept]))
        for name in _GUIDED_POLICIES:
            selection = admit_or_drop(fewer, find_policy(name), out_of_time)
            if selection is not None and len(selection) >= len(standing.selection):
                standing.offer(selection_of_rows(problem, rows_of_selection(fewer, selection)))


def _minimise_by_milp(standing: Standing, goal: Goal) -> None:
    run, problem, options = standing.run, standing.problem, standing.run.options
    settings = Settings(options.solver, time.time() + run.time_left, options.workers, options.seed)

    def receive(message: tuple[str, Any]) -> None:
        if message[0] == "bound":
            standing.offer_bound(goal, message[1], "milp")
        else:
            standing.offer(selection_of_rows(problem, message[1]))

    try:
        run_in_child(
            "ddcopt.exact.admission.milp:solve_task",
            (problem.instance, rows_of_selection(problem, standing.selection), goal, settings),
            on_message=receive,
            should_stop=lambda: run.should_stop() or standing.proven(goal),
            grace=lambda: min(0.2, run.time_left),
        )
    except ChildDied as death:
        run.notes.append(f"{death}, perhaps for lack of memory; this is the best selection until then")


def _after_share(standing: Standing, share: float) -> Callable[[], bool]:
    deadline = time.monotonic() + share * standing.run.time_left
    return lambda: standing.should_stop() or time.monotonic() >= deadline
