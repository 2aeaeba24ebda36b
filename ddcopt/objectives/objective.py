"""What the solvers, the tables and the reports need to know of an objective."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ddcopt.objectives.job_cost import JobCost
from ddcopt.problem.instance import Instance
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Problem


@dataclass(frozen=True, eq=False)
class Objective:
    """A whole number to minimise, called a schedule's *value*, and the way in which it is shown.

    Attributes:
        name: what users type.
        value: the value of a schedule.
        gap: how far a value is above a reference value, as a fraction, given the number of jobs. Two
            makespans are given as times since the first release.
        gap_definition: the same in words, for reports.
        columns: the columns that follow `instance` and `method` in a table, with their pandas types.
        later_columns: those that end a table.
        figures: those of the columns that are not common to all objectives, from a row and the number
            of jobs.
        printed: the columns on a terminal, as format strings over a row, by their titles.
        unit: the words that follow a value, as a format string over `jobs`.
        second_value: what is minimised among the schedules of equal value.
        drops_jobs: each job starts at its release or is dropped, where otherwise it would wait.
        shows_optimum: `compare` gives the optimum a row of its own, unless an optimiser is listed.
        require_valid: raises `InputError` for an instance on which the objective has no meaning.
        remarks: what a reader of any table must know.
        cost: what each job adds to the value, if the value is a sum over the jobs.
        counts_jobs: the value is a number of jobs, so two values are compared by their difference.
        readable_unit: the unit in which people think of the value, and how many of its own make one.
        parameters: the numbers that the value depends on beside the instance, as a result stores them.
        notes: what the user of one solve should know, given whether anything limits its time.
    """

    name: str
    value: Callable[[Problem, Schedule], int]
    gap: Callable[[int, int, int], float]
    gap_definition: str
    columns: Mapping[str, str]
    printed: Mapping[str, str]
    figures: Callable[[Mapping[str, Any], int], dict[str, Any]] = lambda row, jobs: {}
    later_columns: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    second_value: Callable[[Problem, Schedule], int] = lambda problem, schedule: 0
    drops_jobs: bool = False
    shows_optimum: bool = False
    require_valid: Callable[[Instance], None] = lambda instance: None
    remarks: tuple[str, ...] = ()
    cost: JobCost | None = None
    counts_jobs: bool = False
    readable_unit: tuple[str, int] = ("ticks", 1)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: Callable[[Problem, bool], list[str]] = lambda problem, has_deadline: []

    @property
    def title(self) -> str:
        """The heading of the first column on a terminal."""
        return next(iter(self.printed))

    @property
    def is_of_placements(self) -> bool:
        """Whether the value depends on the placements alone, so that it is trivial without a deadline."""
        return self.cost is not None and not self.cost.depends_on_time
