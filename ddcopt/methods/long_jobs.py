"""A schedule of the long jobs alone. Where those decide, the short ones only distract the search."""

from dataclasses import replace

from ddcopt.backends.run import InnerRun, Run
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.methods.search import LazySearch, cycle_lengths
from ddcopt.methods.warm_start import offer_lp_bounds, start_at_once
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Booking, Problem


class _LongJobRun(InnerRun):
    """It is over once the long jobs end by the outer run's bound."""

    def __init__(self, outer: Run, jobs: list[int], seconds: float) -> None:
        self._outer = outer
        problem = outer.problem
        alone = (changed_job(problem.jobs[job], after=()) for job in jobs)
        options = replace(outer.options, time_limit=seconds, gap=0.0)
        super().__init__(Problem(with_parts(problem.instance, alone)), options)

    def should_stop(self) -> bool:
        is_enough = self.value is not None and self.value <= (self._outer.lower_bound or 0)
        return is_enough or super().should_stop() or self._outer.should_stop()


def schedule_alone(run: Run, jobs: list[int], seconds: float, workers: int) -> dict[int, Booking]:
    """Bookings of these jobs, as the search finds them when there is no other job and no precedence."""
    alone = _LongJobRun(run, jobs, seconds)
    bounds = BoundSequence(start_at_once(alone))
    offer_lp_bounds(bounds)
    if bounds.prepare():
        search = LazySearch(bounds)
        for length in cycle_lengths(bounds.run):
            search.for_seconds(length, workers)
    bookings = zip(jobs, alone.best()[0], strict=True)
    return {job: run.problem.rebook(job, booking.start, booking) for job, booking in bookings}
