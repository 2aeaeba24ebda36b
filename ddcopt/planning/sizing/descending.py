"""For many jobs and a deadline: one search for all sizes, since preparing a run for each takes too long."""

from collections.abc import Callable

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.methods.search import why_not_searchable
from ddcopt.planning.sizing.question import HardwareQuestion
from ddcopt.planning.sizing.requirements import Rows
from ddcopt.problem.clock import Clock, on_clock
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import Rounding
from ddcopt.problem.schedule import rows_of
from ddcopt.problem.tables import Booking, Problem
from ddcopt.problem.topology import Topology
from ddcopt.search.drawing_kernel import START
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.shrinking import CapacitySearch


class Descent:
    """The LPs at the size `steps` steer a search among the larger sizes, which must have the same nodes."""

    def __init__(self, question: HardwareQuestion, steps: int) -> None:
        self._question = question
        self._steps = steps
        problem = question.problem(steps)
        self.clock = Clock(min(problem.release))
        self.run = Run(on_clock(problem, self.clock), question.options)
        self.run.deadline = question.deadline
        self._bounds = BoundSequence(self.run)

    def find_prices(self, seconds: float) -> None:
        """Solve the area LP and the pattern LP. Their bound and its certificate are the `run`'s."""
        self._bounds.area(seconds / 2)
        self._bounds.patterns(seconds - self.run.seconds)

    def new_search(self, should_stop: Callable[[], bool]) -> CapacitySearch | None:
        """None if the search cannot hold the problem. Raises `OutOfTime` if `should_stop` says so."""
        question = self._question
        bounds = self._bounds
        if not bounds.prepare() or why_not_searchable(bounds.problem):
            return None
        if bounds.rounding != Rounding():  # the layout needs a placement for a job that rounding leaves none
            self.run.offer_schedule(_one_after_another(self.run.problem))
        self._layout = Layout(bounds, should_stop, capacity_varies=True)
        return CapacitySearch(
            self._layout,
            question.requirement.limit - self.clock.origin,
            lambda steps: Topology(question.datacenter(steps)).capacity,
            range(self._steps, question.dimension.last + 1),
            np.random.default_rng(question.options.seed),
            should_stop,
        )

    def rows(self, plans: np.ndarray) -> Rows:
        """Plans of the search as a schedule on the instance's clock."""
        plans = plans.copy()
        plans[:, START] += self.clock.origin
        return rows_of(self.run.problem, PlannedSchedule(self._layout, plans))


def _one_after_another(problem: Problem) -> list[Booking]:
    bookings = {}
    now = 0
    for job in problem.topological_order:
        fastest = placements_of(problem).fastest(job)
        assert fastest is not None
        bookings[job] = problem.book(job, max(now, problem.release[job]), fastest)
        now = bookings[job].end
    return [bookings[job] for job in range(len(bookings))]
