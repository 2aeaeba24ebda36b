"""What the two MILPs share. Each function is a heading of models/time-indexed.md or continuous-time.md."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyomo.environ as pyo

from ddcopt.backends.milp import weighted_sum
from ddcopt.exact.milp.choices import SOURCE, footprint_of
from ddcopt.exact.milp.grid import Grid, Step
from ddcopt.exact.milp.rebuild import rebuild
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Footprint

Terms = list[tuple[float, Any]]  # coefficient and variable


class Formulation(ABC):
    """A Pyomo `model` of the schedules on a grid, with each job's `start` and `end` as linear terms."""

    name: str
    start: list[Terms]  # by job
    end: list[Terms]

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.model = pyo.ConcreteModel(self.name.replace("-", "_"))
        self.model.makespan = pyo.Var(domain=pyo.Integers, bounds=(grid.lower_bound, grid.horizon))
        self.model.objective = pyo.Objective(expr=self.model.makespan)
        self.steps_taken: list[list[tuple[Step, Any]]] = []  # by job, each binary with its step

    @staticmethod
    @abstractmethod
    def size(grid: Grid) -> int:
        """The number of variables, counted without building them."""

    @abstractmethod
    def _start_from(self, located: list[tuple[int, list[int]]]) -> None: ...

    @cached_property
    def arcs_by_pool(self) -> list[dict[int, Terms]]:
        """By job and pool, the binaries of the arcs that take the pool."""
        by_job: list[dict[int, Terms]] = [defaultdict(list) for _ in self.steps_taken]
        for by_pool, taken in zip(by_job, self.steps_taken, strict=True):
            for step, x in taken:
                for pool in step.arc.pools:
                    by_pool[pool].append((1, x))
        return by_job

    def start_from(self, schedule: Schedule) -> None:
        """Give every variable the value that it has in this schedule."""
        for variable in self.model.component_data_objects(pyo.Var):
            variable.set_value(0, skip_validation=True)
        self._start_from(self.grid.locate(schedule))
        self.model.makespan.set_value(max([self.grid.lower_bound, *map(value_of, self.end)]))

    def schedule(self, starts: Sequence[float] | None = None) -> Schedule:
        """A valid schedule from the variables' values, however loosely those keep the constraints."""
        starts = starts or [value_of(terms) for terms in self.start]
        return rebuild(self.grid.problem, starts, self._footprints())

    def literal_schedule(self) -> Schedule | None:
        """The variables' own starts and placements, unchecked; None if a job has no allowed placement."""
        bookings = []
        for job, footprint in enumerate(self._footprints()):
            if footprint is None:
                return None
            start = round(value_of(self.start[job])) * self.grid.tick
            bookings.append(self.grid.problem.book(job, start, footprint))
        return bookings

    def _footprints(self) -> list[Footprint | None]:
        return [
            footprint_of(self.grid.problem, (step.arc for step, x in taken if (x.value or 0) > 0.5))
            for taken in self.steps_taken
        ]

    def constraints(self, name: str) -> pyo.ConstraintList:
        """A new, empty list of constraints in the model."""
        self.model.add_component(name, pyo.ConstraintList())
        return self.model.component(name)


def value_of(terms: Terms) -> Any:
    """The value of linear terms at the variables' current values."""
    return sum(coefficient * (variable.value or 0) for coefficient, variable in terms)


def negated(terms: Terms) -> Terms:
    """The linear terms with their signs reversed."""
    return [(-coefficient, variable) for coefficient, variable in terms]


def run_each_job_once(milp: Formulation) -> None:
    """Each job takes exactly one arc out of the source of its graph."""
    rows = milp.constraints("run_each_job_once")
    for taken in milp.steps_taken:
        rows.add(weighted_sum((1, x) for step, x in taken if step.arc.tail == SOURCE) == 1)


def respect_precedence(milp: Formulation) -> None:
    """A job starts no earlier than each of its predecessors ends."""
    rows = milp.constraints("respect_precedence")
    for job, predecessors in enumerate(milp.grid.problem.predecessors):
        for earlier in predecessors:
            rows.add(weighted_sum(milp.end[earlier] + negated(milp.start[job])) <= 0)


def end_by_makespan(milp: Formulation) -> None:
    """Each job without a successor ends by the makespan."""
    rows = milp.constraints("end_by_makespan")
    for job, successors in enumerate(milp.grid.problem.successors):
        if not successors:
            rows.add(weighted_sum([*milp.end[job], (-1, milp.model.makespan)]) <= 0)


def fit_areas_in_makespan(milp: Formulation) -> None:
    """Redundant: no resource gives more than its capacity times the makespan."""
    rows = milp.constraints("fit_areas_in_makespan")
    capacity = milp.grid.capacity
    areas: dict[int, Terms] = defaultdict(list)
    for step, x in (pair for taken in milp.steps_taken for pair in taken):
        for resource, load in step.loads.items():
            # Rounded down to a binary fraction, which floating point holds exactly.
            areas[resource].append((load * step.duration * 1024 // capacity[resource] / 1024, x))
    for area in areas.values():
        rows.add(weighted_sum([*area, (-1, milp.model.makespan)]) <= 0)
