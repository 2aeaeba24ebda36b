"""Every optimiser of the makespan works on a clock that starts at 0, whatever the instance's clock says."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ddcopt.backends.run import InnerRun, Run
from ddcopt.bounds.certificate import on_instance_clock
from ddcopt.problem.clock import Clock, jobs_on_clock, last_idle_release, on_clock, time_unit
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking, Problem


def on_own_clock(run: Run) -> Run:
    """A run for the same optimum, with the origin shifted and the unit of time enlarged, where that helps.

    The jobs that the run's schedule finishes before the origin stay as they are. Without a schedule, the
    origin is the first release.
    """
    if run.schedule is None:
        origin = min(run.problem.release, default=0)
    else:
        origin = last_idle_release(run.problem, run.schedule)
    shifted = on_clock(run.problem, Clock(origin))
    clock = Clock(origin, time_unit(shifted))
    return run if clock == Clock() else _ShiftedRun(run, clock, on_clock(shifted, Clock(0, clock.unit)))


def clock_of(run: Run) -> Clock:
    """The clock on which a run counts."""
    return run.clock if isinstance(run, _ShiftedRun) else Clock()


class _ShiftedRun(InnerRun):
    """It passes all that it finds on to the outer run, and stops when that one does."""

    def __init__(self, outer: Run, clock: Clock, problem: Problem) -> None:
        self._outer = outer
        self.clock = clock
        super().__init__(problem, outer.options, started=outer.started)
        self.deadline = outer.deadline
        self.notes = outer.notes
        self.details = outer.details
        self._jobs = jobs_on_clock(outer.problem, clock)
        self._first = outer.schedule or ()
        if outer.schedule is None:
            return
        # Rounding the starts down to whole units keeps a schedule valid, since all durations are whole units.
        starts = [(self._first[job].start - clock.origin) // clock.unit for job in self._jobs]
        bookings = [problem.rebook(n, starts[n], self._first[job]) for n, job in enumerate(self._jobs)]
        self.offer_schedule(bookings, source=outer.schedule_source)
        known = max(0, -(-((outer.lower_bound or 0) - clock.origin) // clock.unit))
        self.offer_bound(known, outer.bound_source or "")

    @property
    def gap_closed(self) -> bool:
        return self._outer.gap_closed

    def should_stop(self) -> bool:
        return self._outer.should_stop()

    def add_stats(self, stats: Mapping[str, float]) -> None:
        if "root_bound" in stats:
            stats = {**stats, "root_bound": self.clock.origin + stats["root_bound"] * self.clock.unit}
        self._outer.add_stats(stats)

    def offer_schedule(self, schedule: Schedule, value: int | None = None, source: str | None = None) -> bool:
        with self._lock:
            is_best = super().offer_schedule(schedule, value, source)
            if is_best:
                whole = _OnInstanceClock(
                    lambda: self._with_earlier_jobs(schedule), len(self._outer.problem.jobs)
                )
                self._outer.offer_schedule(whole, self.clock.to_instance(self.best()[1]), source)
            return is_best

    def offer_bound(self, value: int, source: str, certificate: Mapping[str, Any] | None = None) -> None:
        with self._lock:
            super().offer_bound(value, source)
            moved = certificate and on_instance_clock(certificate, self.clock)
            self._outer.offer_bound(self.clock.to_instance(value), source, moved)

    def _with_earlier_jobs(self, schedule: Schedule) -> list[Booking]:
        bookings = dict(enumerate(self._first))
        for job, booking in zip(self._jobs, schedule, strict=True):
            bookings[job] = self._outer.problem.rebook(job, self.clock.to_instance(booking.start), booking)
        return [bookings[job] for job in range(len(bookings))]


class _OnInstanceClock(Sequence[Booking]):
    """Bookings that are converted when first read; most schedules are outdone before that."""

    def __init__(self, convert: Callable[[], list[Booking]], length: int) -> None:
        self._convert = convert
        self._length = length

    @cached_property
    def _bookings(self) -> list[Booking]:
        return self._convert()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, job: Any) -> Any:
        return self._bookings[job]
