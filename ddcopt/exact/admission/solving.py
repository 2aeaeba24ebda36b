"""The optimisers for blocking: from the policies' schedules to the best one, and the best bound."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ddcopt.backends.milp_settings import Settings, solve_in_child
from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission.goals import AdmissionGoal
from ddcopt.exact.admission.packing import refuse_too_many_arcs
from ddcopt.exact.admission.pooling import pooled
from ddcopt.exact.admission.relaxation import PooledRelaxation
from ddcopt.heuristics.lookup import BUILT_IN, find_policy
from ddcopt.problem.schedule import DROPPED, row_of, rows_of, schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.simulation.loop import EventLoop

_FILLS = (1.0, 0.98, 0.99, 0.96, 0.97, 0.94, 0.91, 0.87, 0.8)  # real pools cannot be packed to the brim
_POLICIES_AFTER_THE_LP = ("risa-bf", "risa", "nalb", "bf")


def run_admission(run: Run, method: str) -> None:
    """Minimise blocking by `method`, which is "auto", "cpsat" or "milp"."""
    if method != "auto":
        refuse_too_many_arcs(run.problem)
    run.offer_schedule([DROPPED] * len(run.problem.jobs), source="dropping every job")
    run.offer_bound(0, "the number of jobs")
    for name in sorted(BUILT_IN, key=lambda name: name != "risa-bf"):
        _offer_policy(run, run.problem, name, _after_share(run, 1 / 8 if _admitted(run) else 1))
    if not run.should_stop():
        _bound_and_improve(run, method)
    if AdmissionGoal.DROPPED.is_proven(run):
        low = run.second_bound
        high = run.second_value
        count = str(high) if low == high else f"from {low} to {high}"
        run.notes.append(f"the optimum admits {_admitted(run)} jobs, {count} of them inter-rack")
    else:
        run.notes.append("the optimum may have far fewer inter-rack jobs than the best known schedule")


def solve_exactly(run: Run, method: str) -> None:
    """Minimise each goal in turn with the 0-1 model, by the MILP solver if `method` is "milp"."""
    from ddcopt.exact.admission.cpsat import minimise_by_cpsat

    minimise = _minimise_by_milp if method == "milp" else minimise_by_cpsat
    with suppress(TimeoutError):
        for goal in AdmissionGoal:
            if not goal.is_proven(run) and not run.should_stop():
                minimise(run, goal)


def _bound_and_improve(run: Run, method: str) -> None:
    problem = run.problem
    stocks = pooled(run.problem)
    relaxation = PooledRelaxation(problem, stocks)
    most_admitted, _ = relaxation.solve(run.time_left / 2, run.should_stop)
    run.offer_bound(len(problem.jobs) - most_admitted, "pooled LP")
    if method == "auto":
        _drop_as_the_lp_does(run, relaxation)
    if run.second_value and not run.should_stop():
        within_racks = PooledRelaxation(problem, stocks, one_rack_only=True)
        most_within_racks, _ = within_racks.solve(run.time_left / 2, run.should_stop)
        run.offer_second_bound(_admitted(run) - most_within_racks)
    try:
        solve_exactly(run, method)
    except MethodRefused:
        if method != "auto":
            raise
        run.notes.append("the instance is too large for the exact model")


def _drop_as_the_lp_does(run: Run, relaxation: PooledRelaxation) -> None:
    """Offer the policies only the jobs that the LP admits, which is how they get to know the future."""
    problem = run.problem
    out_of_time = _after_share(run, 0.7)
    tried = {tuple(range(len(problem.jobs)))}
    for fill in _FILLS:
        if out_of_time() or AdmissionGoal.DROPPED.is_proven(run):
            return
        _, parts = relaxation.solve(run.time_left / 3, out_of_time, fill)
        kept = tuple(job for job, part in enumerate(parts) if part > 0.5)
        if kept not in tried and len(kept) >= _admitted(run):
            tried.add(kept)
            fewer = Problem(problem.instance.replace(jobs=[problem.jobs[job] for job in kept]))
            for name in _POLICIES_AFTER_THE_LP:
                _offer_policy(run, fewer, name, out_of_time)


def _offer_policy(run: Run, offered: Problem, name: str, out_of_time: Callable[[], bool]) -> None:
    """`offered` is the run's problem, or the same with fewer jobs."""
    if out_of_time():
        return
    loop = EventLoop(offered, find_policy(name), drop=True)
    if loop.run(out_of_time) and len(offered.jobs) - len(loop.dropped) >= _admitted(run):
        rows = [row_of(offered, job, booking) for job, booking in loop.running.bookings.items()]
        source = name if offered is run.problem else f"{name} on the jobs that the LP admits"
        run.offer_schedule(schedule_of(run.problem, rows), source=source)


def _minimise_by_milp(run: Run, goal: AdmissionGoal) -> None:
    problem = run.problem
    settings = Settings.of(run)

    def receive(message: tuple[str, Any]) -> None:
        kind, content = message
        if kind == "bound":
            goal.offer_bound(run, content, "milp")
        else:
            run.offer_schedule(schedule_of(problem, content), source="milp")

    task = (problem.instance, rows_of(problem, run.best()[0]), goal, settings)
    function = "ddcopt.exact.admission.milp:solve_task"
    solve_in_child(run, settings, function, task, receive, is_done=lambda: goal.is_proven(run))


def _admitted(run: Run) -> int:
    return len(run.problem.jobs) - run.best()[1]


def _after_share(run: Run, share: float) -> Callable[[], bool]:
    """A test that says stop once this share of the time that is now left has passed."""
    deadline = time.monotonic() + share * run.time_left
    return lambda: run.should_stop() or time.monotonic() >= deadline
