"""Solving the whole model, and turning what CP-SAT says into schedules and bounds of the run."""

import math
from collections.abc import Callable, Sequence

from ddcopt.backends.cpsat import solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.bounds.prices import Prices
from ddcopt.errors import UnsoundResult
from ddcopt.exact.cpsat.building import NothingFits, OutOfTime, build_model, hint_schedule

SOURCE = "CP-SAT"


def solve_whole(
    run: Run,
    prices: Sequence[Prices],
    *,
    seconds: float,
    workers: int,
    hinted: bool,
    should_stop: Callable[[], bool],
    parameters: str = "",
) -> None:
    """With `hinted`, start from the run's schedule; without, look only at schedules that beat it."""
    schedule, best = run.best()
    deadline = run.seconds + seconds
    try:
        model = build_model(run.problem, run.lower_bound or 0, best - (not hinted), prices, should_stop)
    except NothingFits:
        run.offer_bound(best, SOURCE)
        return
    except OutOfTime:
        return
    if hinted:
        hint_schedule(model, schedule)

    def offer(bound: float) -> None:
        # The model leaves out what is no better than `best`, so its bound says nothing beyond that.
        run.offer_bound(min(best, math.ceil(bound - 1e-6)), SOURCE)

    outcome = solve_cpsat(
        model.cp,
        seconds=deadline - run.seconds,
        workers=workers,
        seed=run.options.seed,
        on_solution=lambda value: run.offer_schedule(model.schedule(value)),
        on_bound=offer,
        should_stop=should_stop,
        parameters=parameters,
    )
    if outcome.infeasible and hinted:
        raise UnsoundResult("CP-SAT found no schedule in a model that holds one")
    if outcome.infeasible:
        offer(best)
    elif outcome.bound is not None:
        offer(outcome.bound)
