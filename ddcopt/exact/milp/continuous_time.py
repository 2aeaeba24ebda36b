"""`milp-flow`: continuous starts, and resources handed from job to job. See models/continuous-time.md."""

from collections import defaultdict
from itertools import permutations
from typing import Any

import pyomo.environ as pyo

from ddcopt.backends.milp_solvers import weighted_sum
from ddcopt.exact.milp.formulation import (
    Formulation,
    Rows,
    Terms,
    end_by_makespan,
    fit_areas_in_makespan,
    negated,
    respect_precedence,
    run_each_job_once,
    value_of,
)
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.placement_graphs import SOURCE, node_balances


class ContinuousTime(Formulation):
    """The resource-flow MILP, whose size does not depend on the length of the horizon."""

    name = "milp-flow"

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        model = self.model
        self.users = _users(grid)
        model.x = pyo.Var([(j, n) for j in grid.jobs for n in range(len(grid.steps[j]))], domain=pyo.Binary)
        self.steps_taken = [[(s, model.x[j, n]) for n, s in enumerate(grid.steps[j])] for j in grid.jobs]
        model.start = pyo.Var(
            grid.jobs, bounds=lambda _, j: (grid.earliest[j], grid.latest_end[j] - grid.shortest[j])
        )
        model.end = pyo.Var(
            grid.jobs, bounds=lambda _, j: (grid.earliest[j] + grid.shortest[j], grid.latest_end[j])
        )
        self.start = [[(1, model.start[j])] for j in grid.jobs]
        self.end = [[(1, model.end[j])] for j in grid.jobs]
        self.load: dict[tuple[int, int], Terms] = defaultdict(list)  # by job and resource
        for job, taken in enumerate(self.steps_taken):
            for step, x in taken:
                for resource, load in step.loads.items():
                    self.load[job, resource].append((load, x))
        handovers = [
            (i, j, resource)
            for resource, users in self.users.items()
            for i, j in permutations(users, 2)
            if grid.earliest[i] + grid.shortest[i] + grid.shortest[j] <= grid.latest_end[j]
        ]
        model.flow = pyo.Var(handovers, domain=pyo.NonNegativeReals)
        model.fresh = pyo.Var(list(self.load), domain=pyo.NonNegativeReals)
        model.before = pyo.Var(sorted({(i, j) for i, j, _ in handovers}), domain=pyo.Binary)
        self.impose(
            run_each_job_once,
            complete_placement,
            place_workers,
            last_as_placed,
            wait_for_earlier_jobs,
            order_one_way,
            hand_over_only_in_order,
            receive_and_pass_on_load,
            draw_at_most_capacity,
            respect_precedence,
            end_by_makespan,
            fit_areas_in_makespan,
        )

    @staticmethod
    def size(grid: Grid) -> int:
        counts = [len(users) ** 2 for users in _users(grid).values()]
        return sum(map(len, grid.steps)) + sum(counts) + min(sum(counts), len(grid.jobs) ** 2)

    def duration(self, job: int) -> Terms:
        """The duration of the job's placement."""
        return [(step.duration, x) for step, x in self.steps_taken[job] if step.arc.tail == SOURCE]

    def _start_from(self, located: list[tuple[int, list[int]]]) -> None:
        model = self.model
        for job, (time, path) in enumerate(located):
            for number in path:
                model.x[job, number].set_value(1)
            model.start[job].set_value(time)
            model.end[job].set_value(time + value_of(self.duration(job)))
        for (i, j), before in model.before.items():
            ends_first = model.end[i].value <= model.start[j].value
            before.set_value(int(ends_first and model.start[i].value < model.end[j].value))
        for resource, users in self.users.items():
            spare: dict[int, int] = {}
            for job in sorted(users, key=lambda job: located[job][0]):
                needed = load = value_of(self.load[job, resource])
                for giver in spare:
                    if needed and model.end[giver].value <= model.start[job].value:
                        handed = min(needed, spare[giver])
                        model.flow[giver, job, resource].set_value(handed)
                        spare[giver] -= handed
                        needed -= handed
                model.fresh[job, resource].set_value(needed)
                if load:
                    spare[job] = load


def complete_placement(milp: ContinuousTime) -> Rows:
    """The arcs that a job takes form one path."""
    for taken in milp.steps_taken:
        for balance in node_balances((step.arc, 0, x) for step, x in taken):
            yield weighted_sum(balance) == 0


def place_workers(milp: ContinuousTime) -> Rows:
    """The parts that a gang takes form a placement of its mode."""
    for job, gang in milp.grid.gangs.items():
        for row in gang.rows:
            yield weighted_sum((factor, milp.model.x[job, number]) for factor, number in row) <= 0


def last_as_placed(milp: ContinuousTime) -> Rows:
    """A job's end is its start plus the duration of its placement."""
    for job in milp.grid.jobs:
        yield weighted_sum(milp.start[job] + milp.duration(job) + negated(milp.end[job])) == 0


def wait_for_earlier_jobs(milp: ContinuousTime) -> Rows:
    """A job that is ordered before another ends by that one's start.

    Big M is the most by which the two jobs' windows let one end after the other starts.
    """
    model = milp.model
    for (i, j), before in model.before.items():
        big_m = milp.grid.latest_end[i] - milp.grid.earliest[j]
        if big_m > 0:
            yield weighted_sum([(1, model.end[i]), (-1, model.start[j]), (big_m, before)]) <= big_m


def order_one_way(milp: ContinuousTime) -> Rows:
    """Redundant: of two jobs, at most one comes first."""
    before = milp.model.before
    for i, j in before:
        if i < j and (j, i) in before:
            yield before[i, j] + before[j, i] <= 1


def hand_over_only_in_order(milp: ContinuousTime) -> Rows:
    """A resource flows from one job to another only if the first is ordered before the second."""
    heaviest = milp.grid.heaviest
    for (i, j, resource), flow in milp.model.flow.items():
        most = min(heaviest[i][resource], heaviest[j][resource])
        yield weighted_sum([(1, flow), (-most, milp.model.before[i, j])]) <= 0


def receive_and_pass_on_load(milp: ContinuousTime) -> Rows:
    """A job gets its load from earlier jobs or fresh from the resource, and hands on no more than that."""
    received: dict[Any, Terms] = {key: [(1, fresh)] for key, fresh in milp.model.fresh.items()}
    passed_on: dict[Any, Terms] = defaultdict(list)
    for (i, j, resource), flow in milp.model.flow.items():
        passed_on[i, resource].append((1, flow))
        received[j, resource].append((1, flow))
    for key, load in milp.load.items():
        yield weighted_sum(received[key] + negated(load)) == 0
        if key in passed_on:
            yield weighted_sum(passed_on[key] + negated(load)) <= 0


def draw_at_most_capacity(milp: ContinuousTime) -> Rows:
    """What all jobs draw fresh from a resource is at most its capacity."""
    for resource, users in milp.users.items():
        drawn = weighted_sum((1, milp.model.fresh[job, resource]) for job in users)
        yield drawn <= milp.grid.capacity[resource]


def _users(grid: Grid) -> dict[int, list[int]]:
    """By resource, the jobs that can put a load on it."""
    users = defaultdict(list)
    for job, steps in enumerate(grid.steps):
        for resource in sorted({resource for step in steps for resource in step.loads}):
            users[resource].append(job)
    return users
