"""`cpsat`, `milp`, `milp-time` and `milp-flow`: a warm start, and then one whole model in one solver."""

from typing import Any

from ddcopt.backends.milp_settings import RESOLUTION, Settings, installed_solver, solve_in_child
from ddcopt.backends.run import Run
from ddcopt.bounds.alone import horizon_for
from ddcopt.bounds.prices import Prices
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission.packing import refuse_too_many_arcs
from ddcopt.exact.admission.solving import solve_exactly
from ddcopt.exact.milp.task import Task, refuse_too_many_placements
from ddcopt.methods.blocking import offer_pooled_bounds
from ddcopt.methods.warm_start import bounds_of, cold_start, warm_start
from ddcopt.problem.schedule import rows_of, schedule_of


def run_model(run: Run, method: str) -> None:
    """Solve the model of this name once, from the best first schedule unless the run is cold."""
    if method != "cpsat":
        installed_solver(run.options.solver)
    if run.objective.drops_jobs:
        refuse_too_many_arcs(run.problem)
        offer_pooled_bounds(warm_start(run))
        solve_exactly(run, method)
        return
    if method == "cpsat":
        _refuse_if_too_large_for_cpsat(run, None)
    else:
        refuse_too_many_placements(run.problem, method)
    prices = None
    if run.options.cold:
        run, most = cold_start(run)
    else:
        bounds = bounds_of(warm_start(run))
        bounds.start(before_a_solver=True)
        prices = bounds.true_prices
        run = bounds.run.on_own_clock() if run.question.costs else bounds.run
        most = run.best()[1]
    if run.should_stop():
        return
    if method == "cpsat":
        _improve_by_cpsat(run, most, prices)
    else:
        improve_by_milp(run, method, most)


def _refuse_if_too_large_for_cpsat(run: Run, most: int | None) -> None:
    from ddcopt.exact.cpsat.solving import why_not_solvable

    if reason := why_not_solvable(run, most):
        raise MethodRefused(f"cpsat cannot hold {run.problem.instance.name}: {reason}; use the method auto")


def _improve_by_cpsat(run: Run, most: int, prices: Prices | None) -> None:
    from ddcopt.exact.cpsat.solving import solve_within

    _refuse_if_too_large_for_cpsat(run, most)
    run.announce("CP-SAT")
    workers = run.details["cpsat_workers"] = run.options.workers
    solve_within(run, prices, most, seconds=run.time_left, workers=workers, hint=run.schedule)


def improve_by_milp(run: Run, method: str, most: int) -> None:
    """Let the MILP solver, in a child process, seek the best schedule whose value is at most `most`."""
    problem = run.problem
    settings = Settings.of(run)
    start = None if run.schedule is None else rows_of(problem, run.schedule)
    task = Task(
        problem.instance, method, start, horizon_for(run, most), run.lower_bound or 0, settings, run.question
    )
    is_exact = True
    phase = "build_seconds"
    phase_began = run.seconds

    def receive(message: tuple[Any, ...]) -> None:
        nonlocal is_exact, phase, phase_began
        match message:
            case ("model", name, variables, is_exact):
                run.details |= {"formulation": name, "variables": variables}
                run.announce(f"{name} with {settings.solver}")
            case ("built", stats):
                run.add_stats(stats)
                phase = "solve_seconds"
                phase_began = run.seconds
            case ("stats", stats):
                run.add_stats(stats)
            case ("schedule", rows):
                run.offer_schedule(schedule_of(problem, rows), source=run.details["formulation"])
            case ("bound", bound):
                run.offer_bound(bound, run.details["formulation"])

    run.announce("building the MILP")
    solve_in_child(run, settings, "ddcopt.exact.milp.solving:solve_task", task, receive)
    run.add_stats({phase: run.seconds - phase_began})
    if not is_exact and not run.is_answered:
        run.notes.append(
            f"times or amounts are finer than the 1 part in {RESOLUTION:,} that a MILP solver can tell "
            "apart, so the model was rounded down and its proof is slow; the method cpsat works in integers"
        )
