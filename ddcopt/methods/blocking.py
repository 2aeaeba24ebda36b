"""The bounds and the searches for blocking, where each job starts at its release or never."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.pooled_lp import PooledRelaxation, pooled
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.milp.placement_graphs import estimate_arcs
from ddcopt.methods.lookup import offer_policy_schedule
from ddcopt.objectives.question import Question, Transformation
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import with_parts
from ddcopt.problem.tables import DROPPED, Booking, Problem, Schedule, booking_of

# How full the LP may make each stock, in the order tried. Real pools cannot be packed to the brim.
_FILLS_FOR_POLICIES = (1.0, 0.98, 0.99, 0.96, 0.97, 0.94, 0.91, 0.87, 0.8)
_FILLS_FOR_THE_SEARCH = (1.0, 0.985, 0.97, 0.94, 0.9)
_POLICIES_AFTER_THE_LP = ("risa-bf", "risa", "nalb", "bf")
_ARCS_PER_SECOND = 1500  # the exact model is worth a try if it has no more for the time that it gets
_SHARE_FOR_SCHEDULES = 0.7  # of the time, for the policies on the LP's jobs
_SHARE_BEFORE_THE_MODEL = 0.3  # of the time, for the local search where the exact model is worth a try


def offer_pooled_bounds(run: Run, with_schedules: bool = False) -> None:
    """Bound the dropped jobs by the pooled LP, and then the inter-rack jobs.

    `with_schedules`, the policies are offered only the jobs that the LP admits, which is how they get to know
    the future.
    """
    if run.should_stop():
        return
    problem = run.problem
    stocks = pooled(problem)
    relaxation = PooledRelaxation(problem, stocks)
    out_of_time = run.stop_after(run.time_left * _SHARE_FOR_SCHEDULES)
    tried = [list(range(len(problem.jobs)))]
    for kept in _admitted_by_the_lp(run, relaxation, _FILLS_FOR_POLICIES, 1 / 2):
        if not with_schedules or out_of_time() or run.value == run.lower_bound:
            break
        if kept not in tried and len(kept) >= len(problem.jobs) - run.best()[1]:
            tried.append(kept)
            fewer = run.inner(_only(run, kept))
            for name in _POLICIES_AFTER_THE_LP:
                offer_policy_schedule(
                    fewer, name, out_of_time, source=f"{name} on the jobs that the LP admits"
                )
    if run.second_value and not run.should_stop():
        within_racks = PooledRelaxation(problem, stocks, one_rack_only=True)
        most_within_racks, _ = within_racks.solve(run.time_left / 2, run.should_stop)
        run.offer_second_bound(len(problem.jobs) - run.best()[1] - most_within_racks)


def search_for_target(run: Run) -> None:
    """Choose as few jobs to admit as the run's target allows, and let the local search place them."""
    arcs = estimate_arcs(run.problem)
    if run.question.target is None or run.should_stop() or arcs <= _ARCS_PER_SECOND / 10:
        return
    from ddcopt.search.guided_search import admitted_schedules
    from ddcopt.search.layout import Layout
    from ddcopt.search.readiness import kernels_ready

    model_follows = arcs <= _ARCS_PER_SECOND * run.time_left
    should_stop = run.stop_after(run.time_left * (_SHARE_BEFORE_THE_MODEL if model_follows else 1))
    kept = _worth_admitting(run, run.question.target) if kernels_ready() else []
    if not kept:
        return
    fewer = run.inner(_only(run, kept))
    start = _placed_like_similar_rows(run, fewer.problem)
    # The layout reads this run's placements, where rounding leaves a job none. They may overload pools.
    placed = run.inner(Transformation(fewer.problem, fewer.question))
    placed.offer_schedule(start)
    bounds = BoundSequence(placed)
    rng = np.random.default_rng([run.options.seed, len(run.similar_rows)])
    with suppress(OutOfTime):
        if bounds.prepare():
            for schedule in admitted_schedules(Layout(bounds, should_stop), start, rng, should_stop):
                fewer.offer_schedule(schedule, source="search")


def _admitted_by_the_lp(
    run: Run, relaxation: PooledRelaxation, fills: tuple[float, ...], share: float
) -> Iterator[list[int]]:
    """For each fill, the jobs that the LP admits. Each solve takes a share of the time, and is a bound."""
    for fill in fills:
        most_admitted, parts = relaxation.solve(run.time_left * share, run.should_stop, fill)
        run.offer_bound(len(run.problem.jobs) - most_admitted, "pooled LP")
        yield np.flatnonzero(parts > 0.5).tolist()


def _worth_admitting(run: Run, most_dropped: int) -> list[int]:
    """The jobs that the LP admits when it leaves as much room as dropping so many allows."""
    jobs = len(run.problem.jobs)
    unplaceable = unplaceable_jobs(run.problem)
    if most_dropped <= len(unplaceable):
        return [job for job in range(jobs) if job not in unplaceable]
    relaxation = PooledRelaxation(run.problem, pooled(run.problem))
    kept: list[int] = []
    for admitted in _admitted_by_the_lp(run, relaxation, _FILLS_FOR_THE_SEARCH, 1 / 8):
        if run.should_stop() or (kept and jobs - len(admitted) > most_dropped):
            break
        kept = admitted
    return kept


def _only(run: Run, kept: list[int]) -> Transformation:
    """The problem of these jobs alone. Its schedules come back with the other jobs dropped."""
    problem = run.problem

    def schedule_out(schedule: Schedule) -> list[Booking]:
        bookings = [DROPPED] * len(problem.jobs)
        for job, booking in zip(kept, schedule, strict=True):
            if booking is not DROPPED:
                bookings[job] = problem.rebook(job, booking.start, booking)
        return bookings

    fewer = Problem(with_parts(problem.instance, [problem.jobs[job] for job in kept]))
    return Transformation(fewer, Question(run.objective), schedule_out=schedule_out)


def _placed_like_similar_rows(run: Run, problem: Problem) -> list[Booking]:
    """Each job at its release: in its similar row's placement if that is allowed, and else in its fastest."""
    placements = placements_of(problem)
    known = {row.job: row for row in run.similar_rows}
    bookings = []
    for job, described in enumerate(problem.jobs):
        row = known.get(described.name)
        footprint = None
        workers = row.placements if row is not None else ()
        pools = {pool for worker in workers for pool in worker.pools.values()}
        if row is not None and len(workers) == described.workers and pools <= problem.topology.index.keys():
            footprint = booking_of(problem, row).footprint
        if (
            not footprint
            or not footprint.pace.within_limit
            or placements.empty.overfull(footprint.uses) is not None
        ):
            footprint = placements.fastest(job)
        assert footprint is not None
        bookings.append(problem.book(job, described.release, footprint))
    return bookings
