"""The constraints that define the problem."""

from collections import defaultdict
from collections.abc import Sequence
from math import gcd

from ortools.sat.python.cp_model import IntervalVar

from ddcopt.exact.cpsat.variables import Model


def choose_one_placement(model: Model) -> None:
    """Each job runs in exactly one mode, for that mode's duration."""
    for job in model.jobs.values():
        model.cp.add_exactly_one(job.chosen)
        model.cp.add(job.duration == job.value_of(lambda mode: mode.duration))


def respect_precedence(model: Model) -> None:
    """A job starts once its predecessors have ended."""
    for number, job in model.jobs.items():
        for earlier in model.jobs.keys() & model.problem.predecessors[number]:
            model.cp.add(job.start >= model.jobs[earlier].end)


def respect_capacities(model: Model) -> None:
    """At every moment each pool, local memory and uplink holds no more than it can."""
    held = defaultdict(list)
    for job in model.jobs.values():
        groups = job.modes_by(lambda mode: [(*load, mode.duration) for load in mode.loads])
        for (resource, amount, _), numbers in groups.items():
            held[resource].append((job.interval_if(numbers), amount))
    for resource, loads in held.items():
        add_cumulative(model, loads, model.problem.capacity[resource])


def minimise_makespan(model: Model) -> None:
    """The makespan is no less than any job's end, plus the time that its successors need."""
    for job in model.jobs.values():
        model.cp.add(model.makespan >= job.end + model.horizon - job.latest_end)
    model.cp.minimize(model.makespan)


def add_cumulative(model: Model, loads: Sequence[tuple[IntervalVar, int]], capacity: int) -> None:
    """A cumulative constraint in the smallest whole numbers, unless the loads always fit."""
    if sum(amount for _, amount in loads) > capacity:
        unit = gcd(*(amount for _, amount in loads))
        intervals = [interval for interval, _ in loads]
        amounts = [amount // unit for _, amount in loads]
        model.cp.add_cumulative(intervals, amounts, capacity // unit)
