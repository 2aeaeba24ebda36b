"""The fluid bound on waiting, which takes only a sort and so suits any number of jobs.

All pools of one kind count as one machine that serves one job at a time, as fast as its whole capacity
allows, and that may interrupt a job. A job's *mean busy time* is the mean of the moments at which it is
served. In a real schedule that is the middle of its run. Serving the job with the most cost per area first
gives the least weighted sum of mean busy times. See models/objectives.md.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from ddcopt.bounds.critical_path import heads_for, quick_durations
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.fields import thousandths
from ddcopt.problem.tables import Problem

_PRECISION = 2**100  # a cost per area is rounded down to whole parts of this


def capacity_by_kind(problem: Problem) -> Counter[str]:
    """All that the data centre has of each kind, in thousandths. Local memory counts as memory."""
    capacity = Counter[str]()
    for pool in problem.topology.pools:
        capacity[pool.kind] += thousandths(pool.capacity)
        capacity["memory"] += thousandths(pool.local_memory)
    return capacity


def fluid_bound(problem: Problem, cost: JobCost) -> int:
    """A lower bound on the sum of the cost, from the kind that proves most."""
    durations = quick_durations(problem)
    heads = heads_for(problem, durations)
    end_costs = cost.end_costs(problem)
    alone = [each.at(head + ticks) for each, head, ticks in zip(end_costs, heads, durations, strict=True)]
    most_added = 0
    for kind, capacity in capacity_by_kind(problem).items():
        amounts = [
            shape.job.workers * thousandths(shape.job.demand[kind]) if kind in shape.job.demand else 0
            for shape in problem.shapes
        ]
        areas = [
            amounts[shape.number] * ticks for shape, ticks in zip(problem.shape_of, durations, strict=True)
        ]
        priorities = [
            each.weight * each.slope * _PRECISION // area if area else 0
            for each, area in zip(end_costs, areas, strict=True)
        ]
        added = 0
        for period in _busy_periods([head * capacity for head in heads], areas, priorities):
            # Each term is 2 * capacity * area * (mean busy time + half the duration - the cost's origin).
            total = sum(
                priorities[job]
                * (moment + capacity * areas[job] * (durations[job] - 2 * end_costs[job].origin))
                for job, moment in period.items()
            )
            added += max(0, -(-total // (2 * capacity * _PRECISION)) - sum(alone[job] for job in period))
        most_added = max(most_added, added)
    return sum(alone) + most_added


def _busy_periods(
    arrivals: Sequence[int], areas: Sequence[int], priorities: Sequence[int]
) -> Iterator[Counter[int]]:
    """Serve one unit of area in each unit of time, the highest priority first.

    For each stretch without a pause, this gives twice the integral of time over each job's service.
    """
    coming = sorted(
        (job for job, priority in enumerate(priorities) if priority), key=lambda job: -arrivals[job]
    )
    left = list(areas)
    while coming:
        now = arrivals[coming[-1]]
        moments = Counter[int]()
        waiting: list[tuple[int, int]] = []
        while True:
            while coming and arrivals[coming[-1]] <= now:
                heappush(waiting, (-priorities[coming[-1]], coming.pop()))
            if not waiting:
                break
            job = waiting[0][1]
            until = min(now + left[job], arrivals[coming[-1]]) if coming else now + left[job]
            moments[job] += until**2 - now**2
            left[job] -= until - now
            now = until
            if not left[job]:
                heappop(waiting)
        yield moments
