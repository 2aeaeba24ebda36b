"""Schedules in integers (bookings) and in names (rows), and the way from each to the other."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.tables import Booking, Footprint, Problem

Schedule = Sequence[Booking]  # in the instance's job order
# In admit-or-drop, the booking of a job that never runs. Test for it with `is`.
DROPPED = Booking(0, 0, cast(Footprint, None))


class LazySchedule(Sequence[Booking]):
    """Bookings that are made when first read, since most schedules are outdone before that."""

    def __init__(self, make: Callable[[], list[Booking]], length: int) -> None:
        self._make = make
        self._length = length

    @cached_property
    def _bookings(self) -> list[Booking]:
        return self._make()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, job: Any) -> Any:
        return self._bookings[job]


def makespan_of(schedule: Iterable[Booking]) -> int:
    """The last end of a job, and 0 without jobs."""
    return max((booking.end for booking in schedule), default=0)


def row_of(problem: Problem, job: int, booking: Booking) -> ScheduledJob:
    """A job's booking in the instance's names."""
    split, pools, _, _ = booking.footprint
    return ScheduledJob(
        job=problem.jobs[job].name,
        start=booking.start,
        end=booking.end,
        pools=problem.pool_names(split, pools),
        remote_share=split.share,
    )


def rows_of(problem: Problem, schedule: Schedule) -> tuple[ScheduledJob, ...]:
    """A schedule in the instance's names. A dropped job has no row."""
    bookings = enumerate(schedule)
    return tuple(row_of(problem, job, booking) for job, booking in bookings if booking is not DROPPED)


def booking_of(problem: Problem, row: ScheduledJob) -> Booking:
    """The booking of a row that has passed the checker."""
    split = problem.shape_of[problem.job_index[row.job]].split(row.remote_share)
    pools = tuple(problem.topology.index[row.pools[kind]] for kind in split.kinds)
    return Booking(row.start, row.end, problem.footprint(split, pools))


def schedule_of(problem: Problem, rows: Iterable[ScheduledJob]) -> list[Booking]:
    """The bookings of rows that have passed the checker, in the instance's job order."""
    bookings = {row.job: booking_of(problem, row) for row in rows}
    return [bookings.get(job.name, DROPPED) for job in problem.jobs]
