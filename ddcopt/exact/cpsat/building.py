"""Putting the model together, with a size check before and a deadline during the work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.bounds.moments import Moments
from ddcopt.bounds.prices import Prices
from ddcopt.exact.cpsat import constraints, event_starts, goals, redundant, symmetry
from ddcopt.exact.cpsat.modes import Mode, count_placements, modes_of, on_nodes, undominated
from ddcopt.exact.cpsat.variables import JobVariables, Model
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.schedule import Schedule, makespan_of
from ddcopt.problem.tables import Problem

MOST_PLACEMENTS = 100_000
_LARGEST_AREA = 2**60
_LARGEST_TIME = 2**44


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


def why_too_large(problem: Problem, horizon: int = 0, jobs: Sequence[int] | None = None) -> str | None:
    """None if CP-SAT can hold these jobs, or all, up to the horizon."""
    if (count := count_placements(problem, jobs)) > MOST_PLACEMENTS:
        return f"its jobs have up to {count:,} placements in all, and the limit is {MOST_PLACEMENTS:,}"
    listed = problem.jobs if jobs is None else [problem.jobs[job] for job in jobs]
    largest = max(
        (amount for job in listed for amount in (*job.demand.values(), *job.bandwidth.values())), default=0
    )
    area = horizon * max(int(1000 * largest) * len(listed), count * 2**12)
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
        options = listed.every_placement(job) if every_schedule else listed.of_job(job)
        in_time = [mode for mode in options if earliest + mode.duration <= latest_end]
        if not in_time:
            raise NothingFits
        if scope.nodes is not None:
            in_time = on_nodes(problem, in_time, scope.nodes)
        if moments is not None:
            in_time = undominated(
                [mode._replace(duration=moments.covered(mode.duration)) for mode in in_time]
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
    for job in _largest_first(modes, prices):
        model.jobs[job] = JobVariables(model.cp, modes[job], *windows[job])
    steps: list[Callable[[Model], None]] = [
        constraints.choose_one_placement,
        constraints.respect_precedence,
        constraints.respect_capacities,
        constraints.minimise_makespan,
        goals.minimise_total_cost,
        goals.limit_first_objective,
        redundant.share_each_kind,
        redundant.share_each_resource,
        redundant.limit_areas,
        *(partial(redundant.limit_priced_areas, prices=some) for some in prices),
        *(partial(redundant.share_priced_supply, prices=some) for some in prices),
    ]
    if not every_schedule:
        steps += [
            symmetry.fix_direction_of_time,
            symmetry.order_twin_jobs,
            symmetry.order_twin_subtrees,
            event_starts.start_at_events,
        ]
    for step in steps:
        if should_stop():
            raise OutOfTime
        step(model)
    return model


def _largest_first(modes: dict[int, list[Mode]], prices: Sequence[Prices]) -> list[int]:
    """Symmetry breaking pins the first jobs most, and pinning a large job says most."""

    def size(job: int) -> float:
        return min(
            m.duration * (1e-3 + sum(p.of(dict(m.loads)) / p.supply for p in prices)) for m in modes[job]
        )

    return sorted(modes, key=size, reverse=True)


def hint_schedule(model: Model, schedule: Schedule) -> None:
    """Hint every variable, once, with a schedule as good as this one that the model allows."""
    modes = modes_of(model.problem, model.question.placement_costs)

    def stand_in(job: int, mode: Mode) -> int:
        return next(n for n, listed in enumerate(model.jobs[job].modes) if listed.serves_for(mode))

    choices = [
        (booking.start, model.jobs[job].modes[stand_in(job, modes.of_footprint(job, booking.footprint))])
        for job, booking in enumerate(schedule)
    ]
    choices = symmetry.in_symmetry_order(model, choices, makespan_of(schedule))
    if model.starts_at:
        choices = event_starts.shifted_left(model, choices)
        event_starts.hint_events(model, choices)
    for job, (start, mode) in enumerate(choices):
        model.jobs[job].hint(start, stand_in(job, mode))
    goals.hint_lateness(model, choices)
    model.cp.add_hint(model.makespan, makespan_of(schedule))
