"""`cpsat`: a warm start, and then the whole model in CP-SAT."""

from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.exact.cpsat.solving import solve_within
from ddcopt.methods.warm_start import cold_start, warm_start


def run_cpsat(run: Run) -> None:
    """Solve the model once, with the best first schedule as its hint unless the run is cold."""
    _refuse_if_too_large(run, 0)
    if run.options.cold:
        run, horizon = cold_start(run)
        hint = None
        prices = None
    else:
        bounds = warm_start(run)
        run = bounds.run
        if not bounds.prepare():
            return
        hint, horizon = run.best()
        prices = Prover(bounds).prices
    _refuse_if_too_large(run, horizon)
    run.announce("CP-SAT")
    workers = run.details["cpsat_workers"] = run.options.workers
    solve_within(run, prices, horizon, seconds=run.time_left, workers=workers, hint=hint)


def _refuse_if_too_large(run: Run, horizon: int) -> None:
    if reason := why_too_large(run.problem, horizon):
        raise MethodRefused(f"cpsat cannot hold {run.problem.instance.name}: {reason}; use the method auto")
