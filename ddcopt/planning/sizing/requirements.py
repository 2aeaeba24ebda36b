"""What the sized hardware must achieve: a deadline, or few enough jobs that cannot start at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from math import inf
from typing import ClassVar

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import critical_path, earliest_starts, least_durations
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.admission.pooling import pooled
from ddcopt.exact.admission.relaxation import PooledRelaxation
from ddcopt.exact.cpsat.packing import pack_long_jobs
from ddcopt.exact.milp.choices import estimate_arcs
from ddcopt.methods.method import Method
from ddcopt.objectives import BLOCKING, MAKESPAN, Objective
from ddcopt.planning.scarcity import scarcity_of
from ddcopt.planning.sizing.windows import Windows, peak_moments, windows_at_peaks, windows_before
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.fields import ZERO
from ddcopt.problem.infeasibility import explain_infeasibility, unplaceable_jobs
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.schedule import DROPPED, booking_of
from ddcopt.problem.tables import Booking, Problem

Rows = Sequence[ScheduledJob]
_SECONDS_TO_NAME = 2.0  # for the LP that names what binds
_AIM = "the deadline"  # the source of a bound that only steers, and proves nothing
_PEAKS_PACKED = 3
_ARCS_PER_SECOND = (
    1500  # the exact admission model is worth a try if it has no more for the time that it gets
)
_FILLS = (1.0, 0.985, 0.97, 0.94, 0.9)  # real pools cannot be packed to the brim


@dataclass(frozen=True)
class Requirement(ABC):
    """The objective's value must be at most `limit`. `text` completes the words "hardware on which"."""

    objective: ClassVar[Objective]
    limit: int
    text: str

    @property
    def most_dropped(self) -> int:
        """How many jobs need not run."""
        return self.limit if self.objective.drops_jobs else 0

    @abstractmethod
    def windows(self, problem: Problem) -> Windows:
        """Where the capacity LP counts the jobs."""

    @abstractmethod
    def offer_bounds(self, run: "DecidingRun") -> None:
        """Offer the run those lower bounds that need no schedule."""

    @abstractmethod
    def optimise(self, run: Run, method: Method, nearby: Rows) -> None:
        """Run an optimiser. `nearby` is a schedule from a similar size, which need not be valid here."""

    @abstractmethod
    def what_binds(self, problem: Problem) -> str:
        """A sentence on what keeps this hardware from meeting the requirement."""


class DecidingRun(Run):
    """A run that stops as soon as it is known whether the value can be at most `limit`."""

    limit = 0

    @property
    def is_refuted(self) -> bool:
        """Whether a proven bound is above the limit."""
        return (self.lower_bound or 0) > self.limit and self.bound_source != _AIM

    @property
    def gap_closed(self) -> bool:
        return self.is_refuted or (self.value is not None and self.value <= self.limit)


@dataclass(frozen=True)
class Deadline(Requirement):
    """The last job ends by the tick `limit`, which `is_relative` if it comes from today's makespan."""

    objective = MAKESPAN
    is_relative: bool = False

    def windows(self, problem: Problem) -> Windows:
        return windows_before(problem, self.limit)

    def offer_bounds(self, run: DecidingRun) -> None:
        _refute_deadline(run)

    def optimise(self, run: Run, method: Method, nearby: Rows) -> None:
        method.run(run)

    def what_binds(self, problem: Problem) -> str:
        if reason := explain_infeasibility(problem):
            return reason
        if critical_path(problem) > self.limit:
            ends = list(map(int.__add__, earliest_starts(problem), least_durations(problem)))
            last = ends.index(max(ends))
            cause = (
                "the chain of jobs before it" if problem.predecessors[last] else "its release and run time"
            )
            return f"job {problem.jobs[last].name} cannot end before {ends[last]:,}, because of {cause}"
        return _scarce_resources(problem, "")


class Admission(Requirement):
    """Each job starts at its release, but for at most `limit` jobs, which never run."""

    objective = BLOCKING

    def windows(self, problem: Problem) -> Windows:
        return windows_at_peaks(problem)

    def offer_bounds(self, run: DecidingRun) -> None:
        problem = run.problem
        if self.limit:
            admitted, _ = PooledRelaxation(problem, pooled(problem)).solve(run.time_left, run.should_stop)
            run.offer_bound(len(problem.jobs) - admitted, "pooled LP")
            return
        for number, moment in enumerate(peak_moments(problem)[:_PEAKS_PACKED]):
            if run.should_stop():
                return
            seconds = run.time_left / (_PEAKS_PACKED - number)
            packing = DecidingRun(_running_at(problem, moment), replace(run.options, time_limit=seconds))
            packing.limit = 1
            with packing.catching_ctrl_c():
                _refute_deadline(packing)
            run.interrupted |= packing.interrupted
            if packing.is_refuted:
                run.offer_bound(1, "the jobs that run at one moment")

    def optimise(self, run: Run, method: Method, nearby: Rows) -> None:
        arcs = estimate_arcs(run.problem)
        if method.name == "auto" and arcs > _ARCS_PER_SECOND / 10:
            end = run.deadline - (arcs <= _ARCS_PER_SECOND * run.time_left) * 0.7 * run.time_left
            with suppress(OutOfTime):
                self._search(run, nearby, end - run.started)
        if not run.should_stop():
            method.run(run)

    def _search(self, run: Run, nearby: Rows, until: float) -> None:
        """Choose the jobs to admit, and let the local search place them."""
        from ddcopt.search.fixed_starts import admitted_schedules
        from ddcopt.search.layout import Layout
        from ddcopt.search.readiness import kernels_ready

        def should_stop() -> bool:
            return run.should_stop() or run.seconds >= until

        problem = run.problem
        kept = self._worth_admitting(run) if kernels_ready() else []
        if not kept:
            return
        fewer = with_jobs(problem, kept)
        start = _placed_like(fewer, nearby)
        inner = Run(fewer, replace(run.options, gap=-inf), started=run.started)
        inner.offer_schedule(start)  # the layout reads its placements, where rounding leaves a job none
        bounds = BoundSequence(inner)
        if not bounds.prepare():
            return
        rng = np.random.default_rng([run.options.seed, len(nearby)])
        for schedule in admitted_schedules(Layout(bounds, should_stop), start, rng, should_stop):
            by_job = dict(zip(kept, schedule, strict=True))
            run.offer_schedule([by_job.get(job, DROPPED) for job in range(len(problem.jobs))])

    def _worth_admitting(self, run: Run) -> list[int]:
        """The jobs that the LP admits when it leaves as much room as the limit allows."""
        problem = run.problem
        unplaceable = unplaceable_jobs(run.problem)
        kept = [job for job in range(len(problem.jobs)) if job not in unplaceable]
        if self.limit <= len(unplaceable):
            return kept
        relaxation = PooledRelaxation(problem, pooled(problem))
        for fill in _FILLS:
            most_admitted, parts = relaxation.solve(run.time_left / 8, run.should_stop, fill)
            run.offer_bound(len(problem.jobs) - most_admitted, "pooled LP")
            admitted = np.flatnonzero(parts > 0.5).tolist()
            if run.should_stop() or (fill < 1 and len(problem.jobs) - len(admitted) > self.limit):
                break
            kept = admitted
        return kept

    def what_binds(self, problem: Problem) -> str:
        unplaceable = unplaceable_jobs(problem)
        if len(unplaceable) > self.limit:
            return explain_infeasibility(problem) or ""
        problem = placeable_part(problem)
        peaks = [(_running_at(problem, moment), moment) for moment in peak_moments(problem)[:_PEAKS_PACKED]]
        fullest, moment = max(peaks, key=lambda peak: scarcity_of(peak[0], _SECONDS_TO_NAME).bound)
        return _scarce_resources(fullest, f" at tick {moment:,}")


def rebooked(problem: Problem, rows: Rows) -> list[Booking]:
    """The same starts and placements on hardware that has those pools. Durations are worked out anew."""
    bookings = [DROPPED] * len(problem.jobs)
    for row in rows:
        job = problem.job_index[row.job]
        bookings[job] = problem.book(job, row.start, booking_of(problem, row).footprint)
    return bookings


def with_jobs(problem: Problem, jobs: Sequence[int]) -> Problem:
    """The problem of these jobs alone, none of which may follow a job that is left out."""
    if len(jobs) == len(problem.jobs):
        return problem
    return Problem(with_parts(problem.instance, [problem.jobs[job] for job in jobs]))


def placeable_part(problem: Problem) -> Problem:
    """The problem without the jobs that fit nowhere."""
    unplaceable = unplaceable_jobs(problem)
    return with_jobs(problem, [job for job in range(len(problem.jobs)) if job not in unplaceable])


def _placed_like(problem: Problem, rows: Rows) -> list[Booking]:
    """Each job at its release: in its row's placement if that is allowed here, and else in its fastest."""
    placements = placements_of(problem)
    known = {row.job: row for row in rows}
    bookings = []
    for job, described in enumerate(problem.jobs):
        row = known.get(described.name)
        footprint = None
        if row is not None and all(pool in problem.topology.index for pool in row.pools.values()):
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


def _refute_deadline(run: DecidingRun) -> None:
    """The LPs and the packing of long jobs, as far as they could raise the bound above the limit."""
    bounds = BoundSequence(run)
    bounds.area(run.time_left / 2)
    if not run.should_stop():
        # This is no bound. It aims the steps that follow at the deadline, and only a value above it is read.
        run.offer_bound(run.limit, _AIM)
        bounds.moments(run.time_left / 3)
        bounds.patterns(run.time_left / 2)
        pack_long_jobs(bounds, run.time_left)


def _running_at(problem: Problem, moment: int) -> Problem:
    """The jobs that run at a moment wherever they are placed, as jobs that last one tick on any host.

    Unless all of them can end by tick 1, they do not fit together.
    """
    spans = zip(problem.jobs, least_durations(problem), strict=True)
    jobs = [job for job, ticks in spans if job.release <= moment < job.release + ticks]
    slowest = min([Decimal(1), *(pool.speed for pool in problem.topology.pools)])
    timeless = [changed_job(job, work=slowest, sensitivity=ZERO, release=0, due=None) for job in jobs]
    return Problem(with_parts(problem.instance, timeless))


def _scarce_resources(problem: Problem, when: str) -> str:
    found = scarcity_of(problem, _SECONDS_TO_NAME)
    if not found.weights:
        return "no single resource is short, but the jobs do not fit together"
    return f"what binds{when} is {found.names()}"
