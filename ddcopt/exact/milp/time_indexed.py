"""`milp-time`: a binary for each job, arc and start. See models/time-indexed.md."""

from collections import defaultdict

import pyomo.environ as pyo

from ddcopt.backends.milp_solvers import weighted_sum
from ddcopt.exact.milp.formulation import (
    Formulation,
    Rows,
    Terms,
    end_by_makespan,
    fit_areas_in_makespan,
    respect_precedence,
    run_each_job_once,
    value_of,
)
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.placement_graphs import SOURCE, node_balances


class TimeIndexed(Formulation):
    """The time-indexed MILP, which needs no big M but grows with the horizon."""

    name = "milp-time"
    has_binary_per_end = True

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        index = [
            (job, number, time)
            for job, steps in enumerate(grid.steps)
            for number, step in enumerate(steps)
            for time in grid.starts(job, step)
        ]
        self.model.x = pyo.Var(index, domain=pyo.Binary)
        self.start = [[] for _ in grid.jobs]
        self.end = [[] for _ in grid.jobs]
        # What the jobs add to a load or take from it, by resource and time.
        self.changes: dict[int, dict[int, Terms]] = defaultdict(lambda: defaultdict(list))
        for (job, number, time), x in self.model.x.items():
            step = grid.steps[job][number]
            self.steps_taken[job].append((step, x))
            if step.arc.tail == SOURCE:
                self.start[job].append((time, x))
                self.end[job].append((time + step.duration, x))
            for resource, load in step.loads.items():
                self.changes[resource][time].append((load, x))
                self.changes[resource][time + step.duration].append((-load, x))
        self.model.load_on = pyo.Var(
            [(resource, time) for resource, changes in self.changes.items() for time in sorted(changes)],
            bounds=lambda _, resource, time: (0, grid.capacity[resource]),
        )
        self.impose(
            run_each_job_once,
            complete_placement_at_start,
            place_workers_at_start,
            respect_capacity_at_each_tick,
            respect_precedence,
            end_by_makespan,
            fit_areas_in_makespan,
        )

    @staticmethod
    def size(grid: Grid) -> int:
        binaries = sum(len(grid.starts(job, step)) for job in grid.jobs for step in grid.steps[job])
        return binaries + min(len(grid.capacity) * grid.horizon, 10 * binaries)

    def _start_from(self, located: list[tuple[int, list[int]]]) -> None:
        for job, (time, path) in enumerate(located):
            for number in path:
                self.model.x[job, number, time].set_value(1)
        for resource, changes in self.changes.items():
            load = 0
            for time in sorted(changes):
                load += value_of(changes[time])
                self.model.load_on[resource, time].set_value(load)


def complete_placement_at_start(milp: TimeIndexed) -> Rows:
    """The arcs that a job takes form one path, and all have the same start."""
    steps = milp.grid.steps
    arcs = ((steps[job][number].arc, (job, time), x) for (job, number, time), x in milp.model.x.items())
    for balance in node_balances(arcs):
        yield weighted_sum(balance) == 0


def place_workers_at_start(milp: TimeIndexed) -> Rows:
    """The parts that a gang takes form a placement of its mode, and all have the same start."""
    grid = milp.grid
    for job, gang in grid.gangs.items():
        for row in gang.rows:
            for time in grid.starts(job, grid.steps[job][row[0][1]]):
                yield weighted_sum((factor, milp.model.x[job, number, time]) for factor, number in row) <= 0


def respect_capacity_at_each_tick(milp: TimeIndexed) -> Rows:
    """A load is the one before, plus what starts, less what ends. Its upper bound is the capacity."""
    for resource, changes in milp.changes.items():
        before: Terms = []
        for time in sorted(changes):
            load = milp.model.load_on[resource, time]
            yield weighted_sum([*before, *changes[time], (-1, load)]) == 0
            before = [(1, load)]
