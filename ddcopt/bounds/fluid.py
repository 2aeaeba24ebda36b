"""The area bound on the makespan and the fluid bound on waiting. A sort is all that either takes.

All pools of one kind count as one machine that serves one job at a time, as fast as its whole capacity
allows, and that may interrupt a job. A job's *mean busy time* is the mean of the moments at which it is
served. In a real schedule that is the middle of its run. Serving the job with the most cost per area first
gives the least weighted sum of mean busy times. See models/bounds.md and models/objectives.md.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from heapq import heappop, heappush
from itertools import accumulate, starmap

from ddcopt.bounds.critical_path import heads_for, quick_durations
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.fields import thousandths
from ddcopt.problem.tables import Pace, Problem

_PRECISION = 2**100  # a cost per area is rounded down to whole parts of this


def capacity_by_kind(problem: Problem) -> Counter[str]:
    """All that the data centre has of each kind, in thousandths. Local memory counts as memory."""
    capacity = Counter[str]()
    for pool in problem.topology.pools:
        capacity[pool.kind] += thousandths(pool.capacity)
        capacity["memory"] += thousandths(pool.local_memory)
    return capacity


def areas_of(problem: Problem, kind: str, durations: Sequence[int]) -> list[int]:
    """By job, its duration times what all its workers need of a kind, in thousandths."""
    jobs = (shape.job for shape in problem.shapes)
    amounts = [job.workers * thousandths(job.demand[kind]) if kind in job.demand else 0 for job in jobs]
    return [amounts[shape.number] * ticks for shape, ticks in zip(problem.shape_of, durations, strict=True)]


def area_bound(problem: Problem) -> int:
    """A lower bound on the makespan: the jobs that cannot start before some tick must fit in after it."""
    durations = _durations_on_ideal_pools(problem)
    heads = heads_for(problem, durations)
    latest_first = sorted(range(len(heads)), key=heads.__getitem__, reverse=True)
    bound = 0
    for kind, capacity in (+capacity_by_kind(problem)).items():
        areas = areas_of(problem, kind, durations)
        totals = zip(latest_first, accumulate(map(areas.__getitem__, latest_first)), strict=True)
        bound = max([bound, *(heads[job] - (-total // capacity) for job, total in totals)])
    return bound


def _durations_on_ideal_pools(problem: Problem) -> list[int]:
    """By job, its duration at the top speed and the least latency of any pool, with no search for room."""
    topology = problem.topology
    hosts = [topology.pools[host] for host in topology.pools_of_kind.get("cpu", ())]
    speed = Fraction(max((host.speed for host in hosts), default=1))
    remote = (
        topology.remote_latency(pool, turn)
        for pool in topology.pools_of_kind.get("memory", ())
        for turn in topology.lineage[pool][1:]
    )
    latency = min([Fraction(min((host.local_latency for host in hosts), default=0)), *remote])
    without_cpu = Pace(Fraction(1), Fraction(0), True)
    without_memory = Pace(speed, Fraction(0), True)
    with_memory = Pace(speed, latency, True)
    paces = (
        with_memory if "memory" in job.demand else without_memory if "cpu" in job.demand else without_cpu
        for job in problem.jobs
    )
    return list(starmap(problem.duration, enumerate(paces)))


def fluid_bound(problem: Problem, cost: JobCost) -> int:
    """A lower bound on the sum of the cost, from the kind that proves most."""
    durations = quick_durations(problem)
    heads = heads_for(problem, durations)
    end_costs = cost.end_costs(problem)
    alone = [each.at(head + ticks) for each, head, ticks in zip(end_costs, heads, durations, strict=True)]
    most_added = 0
    for kind, capacity in capacity_by_kind(problem).items():
        areas = areas_of(problem, kind, durations)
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
