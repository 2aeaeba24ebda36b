"""Shapes whose amounts differ, but by too little to change where they can run.

What follows from the allowed placements alone is then worked out once for them all.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable

from ddcopt.problem.fields import thousandths
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, Shape, shared_by_methods


@shared_by_methods
def lookalikes(problem: Problem) -> list[Shape]:
    """By shape, the first that is allowed on the same pools at the same shares, and has the same paces there.

    That is so if no capacity lies between their amounts. A gang stands for itself alone.
    """
    steps = _steps(problem)
    narrowest_link = min(problem.capacity[problem.topology.uplink(0) :], default=0)
    first: dict[Hashable, Shape] = {}
    found = []
    for shape in problem.shapes:
        job = shape.job
        sizes = [(kind, bisect_left(steps[kind], thousandths(amount))) for kind, amount in job.demand.items()]
        fits_any_link = sum(map(thousandths, job.bandwidth.values())) <= narrowest_link
        flows = tuple(job.bandwidth if fits_any_link else job.bandwidth.items())
        key = (*sizes, flows, job.requires or None, job.max_latency, job.hot_share, job.hot_access)
        found.append(first.setdefault(key, shape) if job.workers == 1 else shape)
    return found


@shared_by_methods
def fastest_durations(problem: Problem) -> list[int]:
    """By job, its `Placements.least_duration`."""
    alike = lookalikes(problem)
    first: dict[Hashable, int] = {}
    durations: list[int] = []
    for number, (job, shape) in enumerate(zip(problem.jobs, problem.shape_of, strict=True)):
        twin = first.setdefault((alike[shape.number], job.work, job.sensitivity), number)
        durations.append(durations[twin] if twin < number else placements_of(problem).least_duration(number))
    return durations


def _steps(problem: Problem) -> dict[str, list[int]]:
    """By kind and in rising order, the largest demand that each pool or local memory takes at each share."""
    topology = problem.topology
    steps = defaultdict[str, set[int]](set)
    for kind, pools in topology.pools_of_kind.items():
        steps[kind] = {problem.capacity[pool] for pool in pools}
    pooled = steps.pop("memory", ())
    local = {problem.capacity[topology.local_memory(host)] for host in topology.pools_of_kind.get("cpu", ())}
    for share in problem.shares:
        part, whole = share.as_integer_ratio()
        if part > 0:
            steps["memory"].update(room * whole // part for room in pooled)
        if part < whole:  # the remote part is rounded up, so the local part is rounded down
            steps["memory"].update(((room + 1) * whole - 1) // (whole - part) for room in local)
    return defaultdict(list, {kind: sorted(amounts) for kind, amounts in steps.items()})
