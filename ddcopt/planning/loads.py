"""What a schedule holds of each pool, local memory and link over time."""

from collections import defaultdict
from typing import NamedTuple

from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import UNLIMITED


class Hold(NamedTuple):
    """A job's use of one resource, from `start` to `end`."""

    job: int
    start: int
    end: int
    amount: int


def holds_of(problem: Problem, schedule: Schedule) -> dict[int, list[Hold]]:
    """The holds on each resource that is in use and has a limit."""
    holds = defaultdict(list)
    for job, (start, end, footprint) in enumerate(schedule):
        for resource, amount in footprint.uses.items() if end > start else ():
            if problem.capacity[resource] < UNLIMITED:
                holds[resource].append(Hold(job, start, end, amount))
    return dict(holds)
