"""`cpsat`, `milp`, `milp-time` and `milp-flow`: a warm start, and then one whole model in one solver."""

from ddcopt.backends.milp import RESOLUTION, Handlers, installed_solver, solve_milp
from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import horizon_for
from ddcopt.bounds.prices import Prices
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission import refuse_too_many_arcs, solve_exactly
from ddcopt.exact.milp.placement_graphs import refuse_too_many_placements
from ddcopt.methods.blocking import offer_pooled_bounds
from ddcopt.methods.warm_start import bounds_of, cold_start, warm_start
from ddcopt.problem.tables import rows_of, schedule_of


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


def improve_by_milp(run: Run, method: str, most: int) -> None:
    """Let the MILP solver, in a child process, seek the best schedule whose value is at most `most`."""
    problem = run.problem
    start = None if run.schedule is None else rows_of(problem, run.schedule)
    task = (problem.instance, run.question, method, horizon_for(run, most), run.lower_bound or 0, start)
    is_exact = True

    def on_model(model: tuple[str, int, bool]) -> None:
        nonlocal method, is_exact
        method, variables, is_exact = model
        run.details |= {"formulation": method, "variables": variables}
        run.announce(f"{method} with {installed_solver(run.options.solver)}")

    handlers: Handlers = {
        "model": on_model,
        "solution": lambda rows: run.offer_schedule(schedule_of(problem, rows), source=method),
        "bound": lambda bound: run.offer_bound(bound, method),
        "root_bound": lambda bound: run.add_stats({"root_bound": bound}),
    }
    run.announce("building the MILP")
    solve_milp(run, "ddcopt.exact.milp.solving:solve_task", task, handlers)
    if not is_exact and not run.is_answered:
        run.notes.append(
            f"times or amounts are finer than the 1 part in {RESOLUTION:,} that a MILP solver can tell "
            "apart, so the model was rounded down and its proof is slow; the method cpsat works in integers"
        )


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
