"""Asking CP-SAT for a schedule within some value, and turning its answer into schedules and bounds."""

from collections.abc import Callable
from enum import Enum, auto

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.bounds.alone import horizon_for
from ddcopt.bounds.moments import Moments
from ddcopt.bounds.prices import Prices
from ddcopt.errors import UnsoundResult
from ddcopt.exact.cpsat.building import NothingFits, Relaxation, build_model, hint_schedule, why_too_large
from ddcopt.exact.cpsat.packing import Suggest
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.schedule import Schedule

# The model has the LP bounds as rows and breaks its own symmetry. CP-SAT's probing only slows it, and
# so does its LP for the makespan.
_FOR_COSTS = "cp_model_probing_level: 0 symmetry_level: 0"
_ALONE = f"{_FOR_COSTS} linearization_level: 0"
_TOGETHER = f'{_ALONE} extra_subsolvers: ["no_lp"]'
_LARGEST_VALUE = 2**50  # CP-SAT reports its bound as a float


def why_not_solvable(run: Run, most: int | None) -> str | None:
    """None if CP-SAT can hold the run's whole model, with values of at most `most` if that is known yet."""
    reason = why_too_large(run.problem)
    if reason or most is None:
        return reason
    if run.question.costs and max(most, run.question.limit) > _LARGEST_VALUE:
        return f"the value of its objective is above {_LARGEST_VALUE:,}"
    return why_too_large(run.problem, horizon_for(run, most))


class Verdict(Enum):
    """Whether some schedule is good enough. SOLVED also says that the best one was found."""

    NONE_EXISTS = auto()
    SOLVED = auto()
    UNKNOWN = auto()


def solve_within(
    run: Run,
    prices: Prices | None,
    most: int,
    *,
    seconds: float,
    workers: int = 1,
    relaxation: Relaxation | None = None,
    suggest: Suggest = lambda _: None,
    hint: Schedule | None = None,
    outdated: Callable[[int], bool] = lambda most: False,
) -> Verdict:
    """Minimise the run's objective among the schedules whose value is at most `most`.

    Args:
        relaxation: solve this, for a bound alone.
        suggest: gets the bookings of a relaxation that is counted in moments, if it has a solution.
        hint: a schedule whose value is at most `most`, to start from.
        outdated: whether to give up, given the largest value that the solver still looks for.
    """
    scope = relaxation or Relaxation(run.problem, range(len(run.problem.jobs)))
    is_whole = len(scope.jobs) == len(run.problem.jobs)
    source = "CP-SAT" if is_whole else f"CP-SAT on the {len(scope.jobs)} largest jobs"
    if scope.nodes is not None:
        source += " on the highest-priced nodes"
    deadline = run.seconds + seconds
    looking_for = most

    def should_stop() -> bool:
        return run.should_stop() or run.seconds >= deadline or outdated(looking_for)

    def offer_bound(bound: int) -> None:
        # The model leaves out every value above `most`, so its bound says nothing beyond that.
        if scope.moments is None:
            run.offer_bound(min(most + 1, max(0, bound)), source)

    def offer_schedule(value: Values) -> None:
        nonlocal looking_for
        looking_for = value(model.value) - 1
        if relaxation is None:
            run.offer_schedule(model.schedule(value), source=source)
        elif scope.moments is not None:
            tick_at = Moments(most, scope.moments).tick_at
            found = {job: variables.booking(value) for job, variables in model.jobs.items()}
            suggest({job: scope.problem.book(job, tick_at(b.start), b.footprint) for job, b in found.items()})

    least = min(most, run.lower_bound or 0)
    began = run.seconds
    has_costs = bool(run.question.costs)
    try:
        lists = [prices] if prices and prices.supply else []
        model = build_model(
            scope, 0 if has_costs else least, horizon_for(run, most), lists, should_stop, run.question
        )
    except NothingFits:
        if has_costs:
            raise UnsoundResult("a job of a known schedule fits in none of its modes") from None
        run.offer_bound(most + 1, source)
        return Verdict.NONE_EXISTS
    except OutOfTime:
        return Verdict.UNKNOWN
    if has_costs:
        model.cp.add_linear_constraint(model.value, least, most)
    if hint is not None:
        hint_schedule(model, hint)
    run.add_stats({"build_seconds": run.seconds - began})
    parameters = _FOR_COSTS if has_costs else _ALONE if workers == 1 else _TOGETHER
    outcome = solve_cpsat(
        model.cp,
        run,
        parameters,
        offer_schedule,
        offer_bound,
        seconds=deadline - run.seconds,
        workers=workers,
        should_stop=should_stop,
    )
    if outcome.infeasible and (hint is not None or run.options.cold):
        raise UnsoundResult("CP-SAT found no schedule in a model that holds one")
    if outcome.infeasible:
        run.offer_bound(most + 1, source)
        return Verdict.NONE_EXISTS
    return Verdict.SOLVED if outcome.optimal else Verdict.UNKNOWN
