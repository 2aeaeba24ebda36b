"""What the sized hardware must achieve: a deadline, or few enough jobs that cannot start at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import critical_path, earliest_starts, least_durations
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.admission.pooling import pooled
from ddcopt.exact.admission.relaxation import PooledRelaxation
from ddcopt.exact.cpsat.packing import pack_long_jobs
from ddcopt.objectives import BLOCKING, MAKESPAN, Objective
from ddcopt.objectives.question import Question, Transformation
from ddcopt.planning.scarcity import scarcity_of
from ddcopt.planning.sizing.windows import Windows, peak_moments, windows_at_peaks, windows_before
from ddcopt.problem.fields import ZERO
from ddcopt.problem.infeasibility import explain_infeasibility, unplaceable_jobs
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.schedule import DROPPED, booking_of
from ddcopt.problem.tables import Booking, Problem

Rows = Sequence[ScheduledJob]
_SECONDS_TO_NAME = 2.0  # for the LP that names what binds
_PEAKS_PACKED = 3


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
    def offer_bounds(self, run: Run) -> None:
        """Offer the run those lower bounds that need no schedule."""

    @abstractmethod
    def what_binds(self, problem: Problem) -> str:
        """A sentence on what keeps this hardware from meeting the requirement."""


@dataclass(frozen=True)
class Deadline(Requirement):
    """The last job ends by the tick `limit`, which `is_relative` if it comes from today's makespan."""

    objective = MAKESPAN
    is_relative: bool = False

    def windows(self, problem: Problem) -> Windows:
        return windows_before(problem, self.limit)

    def offer_bounds(self, run: Run) -> None:
        _refute_deadline(run)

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

    def offer_bounds(self, run: Run) -> None:
        problem = run.problem
        if self.limit:
            admitted, _ = PooledRelaxation(problem, pooled(problem)).solve(run.time_left, run.should_stop)
            run.offer_bound(len(problem.jobs) - admitted, "pooled LP")
            return
        for number, moment in enumerate(peak_moments(problem)[:_PEAKS_PACKED]):
            if run.should_stop():
                return
            seconds = run.time_left / (_PEAKS_PACKED - number)
            packing = run.inner(Transformation(_running_at(problem, moment), Question(target=1)), seconds)
            _refute_deadline(packing)
            if packing.misses_target:
                run.offer_bound(1, "the jobs that run at one moment")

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


def _refute_deadline(run: Run) -> None:
    """The LPs and the packing of long jobs, as far as they could raise the bound above the limit."""
    bounds = BoundSequence(run)
    bounds.area(run.time_left / 2)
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
