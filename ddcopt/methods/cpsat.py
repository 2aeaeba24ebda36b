"""`cpsat`: a warm start, and then the whole model in CP-SAT."""

from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.exact.cpsat.solving import solve_within
from ddcopt.methods.warm_start import warm_start


def run_cpsat(run: Run) -> None:
    """Solve the model once, with the best first schedule as its hint."""
    _refuse_if_too_large(run, 0)
    bounds = warm_start(run)
    run = bounds.run
    if not bounds.prepare():
        return
    schedule, makespan = run.best()
    _refuse_if_too_large(run, makespan)
    run.announce("CP-SAT")
    workers = run.details["cpsat_workers"] = run.options.workers
    solve_within(run, Prover(bounds).prices, makespan, seconds=run.time_left, workers=workers, hint=schedule)


def _refuse_if_too_large(run: Run, horizon: int) -> None:
    if reason := why_too_large(run.problem, horizon):
        raise MethodRefused(f"cpsat cannot hold {run.problem.instance.name}: {reason}; use the method auto")
