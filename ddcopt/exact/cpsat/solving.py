"""Putting the model together, solving it, and turning CP-SAT's answer into schedules and bounds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import earliest_starts, horizon_for, tails
from ddcopt.bounds.prices import Moments, Prices
from ddcopt.errors import UnsoundResult
from ddcopt.exact.cpsat import constraints, symmetry
from ddcopt.exact.cpsat.gangs import GangVariables
from ddcopt.exact.cpsat.modes import Mode, count_placements, modes_of, on_nodes, undominated
from ddcopt.exact.cpsat.variables import JobVariables, Model
from ddcopt.exact.ladder import Verdict
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking, Footprint, Problem, Schedule, makespan_of

Suggest = Callable[[dict[int, Booking]], None]  # takes the bookings of some jobs, as a start for the search

MOST_PLACEMENTS = 100_000  # over all jobs; each one is a variable
_MOST_CHARGES = 2_000_000  # over all gangs, one for each placement of a worker and each duration
_LARGEST_AREA = 2**60  # so that the sums in its rows fit 64 bits
_LARGEST_TIME = 2**44  # ticks, likewise
_LARGEST_VALUE = 2**48 - 1  # CP-SAT reports its bound as a float
_LARGEST_SUM = 2**53  # of the terms of an objective, whose constant is a float too

# The model has the LP bounds as rows and breaks its own symmetry. CP-SAT's probing only slows it, and
# so does its LP for the makespan.
_FOR_COSTS = "cp_model_probing_level: 0 symmetry_level: 0"
_ALONE = f"{_FOR_COSTS} linearization_level: 0"
_TOGETHER = f'{_ALONE} extra_subsolvers: ["no_lp"]'


class NothingFits(Exception):
    """Some job cannot end within the horizon in any mode."""


class Relaxation(NamedTuple):
    """Some jobs of a problem that is no harder than the run's. Its model gives a bound but no schedule.

    With `moments`, time is counted in so many evenly spaced moments before the horizon, and not in ticks.
    With `nodes`, the other nodes have no limits. It must hold every twin of its members.
    """

    problem: Problem
    jobs: Sequence[int]
    moments: int | None = None
    nodes: frozenset[int] | None = None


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
    if outcome.infeasible:
        if hint is not None or run.options.cold:
            raise UnsoundResult("CP-SAT found no schedule in a model that holds one")
        run.offer_bound(most + 1, source)
        return Verdict.NONE_EXISTS
    return Verdict.SOLVED if outcome.optimal else Verdict.UNKNOWN


def why_not_solvable(run: Run, most: int | None) -> str | None:
    """None if CP-SAT can hold the run's whole model, with values of at most `most` if that is known yet."""
    reason = why_too_large(run.problem)
    if reason or most is None:
        return reason
    if run.question.costs and max(most, run.question.limit) > _LARGEST_VALUE:
        return f"the value of its objective is above {_LARGEST_VALUE:,}"
    horizon = horizon_for(run, most)
    return why_too_large(run.problem, horizon) or why_costs_overflow(run.problem, horizon, run.question)


def why_costs_overflow(problem: Problem, horizon: int, question: Question) -> str | None:
    """None if CP-SAT can hold exactly what the jobs may pay, up to the horizon."""
    if problem.has_gangs and not all(cost.follows_from_pace for cost in question.placement_costs):
        gangs = [job for job, shape in enumerate(problem.shape_of) if shape.job.workers > 1]
        paces = max(len(placements_of(problem).paced(problem.shape_of[job])) for job in gangs)
        if 2 * paces * count_placements(problem, gangs) > _MOST_CHARGES:
            return "its gangs have too many placements and durations to price each pair"
    for cost in question.costs:
        total = 0
        for end_cost in cost.end_costs(problem):
            # The solver holds the two sides of end − origin apart.
            from_zero = end_cost._replace(origin=min(0, end_cost.origin))
            total += from_zero.at(horizon)
            slope = constraints.slope_in_small_numbers(end_cost, horizon)
            if total > _LARGEST_SUM or slope.numerator * (horizon - from_zero.origin) > _LARGEST_AREA:
                return f"with these weights and times, its {cost.name} would overflow the solver's numbers"
    return None


def why_too_large(problem: Problem, horizon: int = 0, jobs: Sequence[int] | None = None) -> str | None:
    """None if CP-SAT can hold these jobs, or all, up to the horizon."""
    if (count := count_placements(problem, jobs)) > MOST_PLACEMENTS:
        return f"its jobs have up to {count:,} placements in all, and the limit is {MOST_PLACEMENTS:,}"
    listed = problem.jobs if jobs is None else [problem.jobs[job] for job in jobs]
    amounts = (
        each for job in listed for each in (*job.demand.values(), *job.bandwidth.values(), job.traffic)
    )
    workers = sum(job.workers for job in listed)
    most_in_a_mode = max((job.workers for job in listed if job.share_hosts), default=1)
    area = horizon * max(int(1000 * max(amounts, default=0)) * workers, count * most_in_a_mode * 2**12)
    if horizon > _LARGEST_TIME or area > _LARGEST_AREA:
        return "its amounts times its durations would overflow the solver's 64-bit integers"
    return None


def build_model(
    scope: Relaxation,
    least: int,
    most: int,
    prices: Sequence[Prices],
    should_stop: Callable[[], bool],
    question: Question = LEAST_MAKESPAN,
    every_schedule: bool = False,
) -> Model:
    """All schedules of the scope's jobs, up to symmetry and dominance, with a makespan of at most `most`.

    With `every_schedule` none is left out, so that the model stays right under further constraints.
    """
    problem = scope.problem
    modes = {}
    windows = {}
    moments = None if scope.moments is None else Moments(most, scope.moments)
    class_table(problem, should_stop)
    for job in scope.jobs:
        if should_stop():
            raise OutOfTime
        earliest = earliest_starts(problem)[job]
        latest_end = most - tails(problem)[job]
        listed = modes_of(problem, question.placement_costs)
        candidates = listed.every_placement(job) if every_schedule else listed.of_job(job)
        in_time = [mode for mode in candidates if earliest + mode.duration <= latest_end]
        if not in_time:
            raise NothingFits
        if scope.nodes is not None:
            in_time = on_nodes(problem, in_time, scope.nodes)
        if moments is not None:
            covered = moments.covered
            in_time = undominated(
                [m._replace(duration=covered(m.duration), stretched=covered(m.stretched)) for m in in_time]
            )
            earliest = moments.passed(earliest)
            latest_end = moments.covered(latest_end)
            if not min(mode.duration for mode in in_time):
                continue
        modes[job] = in_time
        windows[job] = (earliest, latest_end)
    model = (
        Model(problem, least, most, question)
        if moments is None
        else Model(problem, moments.number, moments.number)
    )
    for job in _largest_first(problem, modes, prices):
        if problem.jobs[job].workers == 1:
            model.jobs[job] = JobVariables(model.cp, modes[job], *windows[job])
        else:
            model.jobs[job] = GangVariables(model, job, modes[job], *windows[job], scope.nodes)
    steps: list[Callable[[Model], None]] = [
        constraints.choose_one_placement,
        constraints.respect_precedence,
        constraints.respect_capacities,
        constraints.minimise_makespan,
        constraints.minimise_total_cost,
        constraints.limit_first_objective,
        constraints.share_each_kind,
        constraints.share_each_resource,
        constraints.order_or_share,
        constraints.limit_areas,
        *(partial(constraints.limit_priced_areas, prices=some) for some in prices),
        *(partial(constraints.share_priced_supply, prices=some) for some in prices),
    ]
    if not every_schedule:
        steps += [
            symmetry.fix_direction_of_time,
            symmetry.order_twin_jobs,
            symmetry.order_twin_subtrees,
            symmetry.start_at_events,
        ]
    for step in steps:
        if should_stop():
            raise OutOfTime
        step(model)
    return model


def hint_schedule(model: Model, schedule: Schedule) -> None:
    """Hint every variable, once, with a schedule as good as this one that the model allows."""
    modes = modes_of(model.problem, model.question.placement_costs)

    def stand_ins(job: int, footprint: Footprint) -> list[int]:
        """For each worker, the number of a mode that is as good as its own."""
        listed = model.jobs[job].modes
        wanted = modes.of_workers(job, footprint)
        return [next(n for n, mode in enumerate(listed) if mode.serves_for(own)) for own in wanted]

    assignments = [
        (start, modes.of_footprint(job, model.jobs[job].footprint(stand_ins(job, footprint))))
        for job, (start, _, footprint) in enumerate(schedule)
    ]
    assignments = symmetry.in_symmetry_order(model, assignments, makespan_of(schedule))
    if model.starts_at:
        assignments = symmetry.shifted_left(model, assignments)
        symmetry.hint_events(model, assignments)
    for job, (start, mode) in enumerate(assignments):
        model.jobs[job].hint(start, stand_ins(job, mode.footprint), mode)
    constraints.hint_end_costs(model, assignments)
    constraints.hint_orders(model, assignments)
    model.cp.add_hint(model.makespan, makespan_of(schedule))


def _largest_first(problem: Problem, modes: dict[int, list[Mode]], prices: Sequence[Prices]) -> list[int]:
    """Symmetry breaking pins the first jobs most, and pinning a large job says most."""

    def size(job: int) -> float:
        return problem.jobs[job].workers * min(
            m.duration * (1e-3 + sum(p.of(dict(m.loads)) / p.supply for p in prices)) for m in modes[job]
        )

    return sorted(modes, key=size, reverse=True)
