"""`cpsat`: a warm start, and then the whole model in CP-SAT."""

from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.solving import solve_whole
from ddcopt.methods.warm_start import warm_start


def run_cpsat(run: Run) -> None:
    _refuse_if_too_large(run, 0)
    ladder = warm_start(run)
    if run.should_stop():
        return
    _refuse_if_too_large(run, run.best()[1])
    run.announce("CP-SAT")
    prices = [ladder.prices] if ladder.prices.supply else []
    workers = run.details["cpsat_workers"] = run.options.workers
    solve_whole(run, prices, seconds=run.time_left, workers=workers, hinted=True, should_stop=run.should_stop)


def _refuse_if_too_large(run: Run, horizon: int) -> None:
    if reason := why_too_large(run.problem, horizon):
        raise MethodRefused(f"cpsat cannot hold {run.problem.instance.name}: {reason}; use the method auto")
