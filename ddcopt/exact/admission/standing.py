"""What is known of one admission problem: the best selection of jobs, and bounds on any selection."""

from collections.abc import Iterable
from enum import StrEnum

from ddcopt.backends.run import Run
from ddcopt.errors import UnsoundResult
from ddcopt.exact.milp.choices import is_inter_rack
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.schedule import booking_of, row_of
from ddcopt.problem.tables import Footprint, Problem

Selection = dict[int, Footprint]  # the placement of each admitted job


class Goal(StrEnum):
    """The counts to minimise, the first before the second."""

    DROPPED = "dropped"
    INTER_RACK = "inter-rack"


def counts_of(problem: Problem, selection: Selection) -> dict[Goal, int]:
    inter_rack = sum(is_inter_rack(problem, footprint.pools) for footprint in selection.values())
    return {Goal.DROPPED: len(problem.jobs) - len(selection), Goal.INTER_RACK: inter_rack}


def rows_of_selection(problem: Problem, selection: Selection) -> tuple[ScheduledJob, ...]:
    bookings = ((job, problem.book(job, problem.release[job], selection[job])) for job in sorted(selection))
    return tuple(row_of(problem, job, booking) for job, booking in bookings)


def selection_of_rows(problem: Problem, rows: Iterable[ScheduledJob]) -> Selection:
    return {problem.job_index[row.job]: booking_of(problem, row).footprint for row in rows}


class Standing:
    """The inter-rack bound holds for selections that drop no more than the best. `run` is only the clock."""

    def __init__(self, run: Run) -> None:
        self.run, self.problem = run, run.problem
        self.selection: Selection = {}
        self.best = counts_of(self.problem, self.selection)
        self.bound = dict.fromkeys(Goal, 0)
        self.bound_source = "the number of jobs"

    def offer(self, selection: Selection) -> None:
        counts = counts_of(self.problem, selection)
        if tuple(counts.values()) < tuple(self.best.values()):
            self.selection, self.best = selection, counts
            self._check()

    def offer_bound(self, goal: Goal, value: int, source: str) -> None:
        if value > self.bound[goal]:
            self.bound[goal] = value
            if goal is Goal.DROPPED:
                self.bound_source = source
            self._check()

    def proven(self, goal: Goal) -> bool:
        return self.bound[goal] == self.best[goal]

    def should_stop(self) -> bool:
        return self.run.should_stop() or all(map(self.proven, Goal))

    def _check(self) -> None:
        for goal in Goal:
            if self.bound[goal] > self.best[goal]:
                raise UnsoundResult(
                    f"the bound of {self.bound[goal]} {goal} jobs exceeds a selection with {self.best[goal]}"
                )
