"""Evenly spaced moments, of which a long job must cover several wherever it starts."""

from collections import Counter
from typing import NamedTuple

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem

# How many jobs have each shape (by number) and each list of lengths (by the number of the pace).
Workload = Counter[tuple[int, tuple[int, ...]]]
_TOO_LONG = 1000  # times the moments: a placement that cannot end in time may be given any length


class Moments(NamedTuple):
    """A `number` of moments that cut the time from `since` to `horizon` into `number` + 1 equal parts."""

    horizon: int
    number: int
    since: int = 0

    def covered(self, duration: int) -> int:
        """The fewest moments at which a job runs, if it runs for `duration` ticks of that time."""
        return max(0, -(-duration * (self.number + 1) // (self.horizon - self.since)) - 1)

    def passed(self, tick: int) -> int:
        """The number of moments up to a tick. A job that starts then runs at the moments that follow."""
        return max(0, tick - self.since) * (self.number + 1) // (self.horizon - self.since)

    def tick_at(self, passed: int) -> int:
        """About the tick by which so many moments have passed."""
        return self.since + passed * (self.horizon - self.since) // (self.number + 1)

    def last_horizon(self, duration: int, covered: int) -> int:
        """The latest horizon at which a job of this duration still covers so many of as many moments."""
        return self.since + (duration * (self.number + 1) - 1) // covered

    def workload(self, ticks: Workload) -> Workload:
        """A workload in ticks after `since`, counted in moments, without the jobs that can avoid them."""
        covering: Workload = Counter()
        for (shape, durations), jobs in ticks.items():
            if self.covered(min(durations)):
                lengths = map(self.covered, durations)
                covering[
                    shape, tuple(n if n <= self.number else _TOO_LONG * self.number for n in lengths)
                ] += jobs
        return covering


def work_after(problem: Problem, since: int) -> Workload:
    """For how many ticks the jobs must still run after the moment `since`, however early they start."""
    if ("work after", since) not in problem.derived:
        workload: Workload = Counter()
        timing = zip(problem.shape_of, class_table(problem).durations, earliest_starts(problem), strict=True)
        for shape, durations, head in timing:
            if head < since:
                durations = tuple(max(0, duration - (since - head)) for duration in durations)
            if any(durations):
                workload[shape.number, durations] += 1
        problem.derived["work after", since] = workload
    return problem.derived["work after", since]
