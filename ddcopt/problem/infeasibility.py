"""Why a job has no allowed placement, in the user's terms."""

from collections.abc import Iterator
from fractions import Fraction

from ddcopt.errors import did_you_mean
from ddcopt.problem.fields import ZERO, show_amount, thousandths
from ddcopt.problem.job import Job
from ddcopt.problem.placements import Pools, placements_of
from ddcopt.problem.tables import Problem, Shape, Split, split_at
from ddcopt.problem.topology import NONE

_JOBS_NAMED = 10


def unplaceable_jobs(problem: Problem) -> dict[int, str]:
    """By job number, a sentence for each job that has no allowed placement."""
    placements = placements_of(problem)
    causes = {
        shape: _cause(problem, shape)
        for shape in problem.shapes
        if next(placements.classes(shape), None) is None
    }
    return {
        number: f"job {problem.jobs[number].name} {causes[shape]}"
        for number, shape in enumerate(problem.shape_of)
        if shape in causes
    }


def why_unplaceable(problem: Problem, job: Job) -> str | None:
    """For a job that need not be among the problem's: None, or why it has no allowed placement."""
    shares = sorted(set(problem.topology.datacenter.remote_shares)) if "memory" in job.demand else [ZERO]
    placements, splits = placements_of(problem), []
    for share in shares:  # one at a time, since most jobs fit at the first
        splits.append(split_at(job, share))
        if next(placements.classes(Shape(NONE, job, (splits[-1],))), None) is not None:
            return None
    return _cause(problem, Shape(NONE, job, tuple(splits)))


def explain_infeasibility(problem: Problem) -> str | None:
    """None for a feasible instance; else one line a job, for the first few."""
    lines = list(unplaceable_jobs(problem).values())
    if len(lines) > _JOBS_NAMED:
        lines[_JOBS_NAMED:] = [f"and {len(lines) - _JOBS_NAMED} more jobs have no allowed placement"]
    return "\n".join(lines) or None


def _cause(problem: Problem, shape: Shape) -> str:
    job = shape.job
    for kind in job.demand:
        if kind != "memory" and (cause := _lacking_pool(problem, shape, kind)):
            return cause
    roomy = [(split, pools) for split in shape.splits for pools in _with_room(problem, split, ())]
    if not roomy:
        if "memory" in job.demand and (cause := _lacking_memory(problem, shape)):
            return cause
        return (
            f"needs {', '.join(f'{amount} {kind}' for kind, amount in job.demand.items())}; pools that "
            "are large enough exist, but not together in one tree and within reach of one cpu pool"
        )
    footprints = [problem.footprint(split, pools) for split, pools in roomy]
    connected = [f for f in footprints if all(use <= problem.capacity[r] for r, use in f.uses.items())]
    near = [f for f in footprints if f.pace.within_limit]
    if connected or not near:
        best = min(f.pace.latency for f in connected or footprints)
        which = "placement with enough bandwidth" if near else "placement"
        return f"needs at most {job.max_latency} ns; its best {which} has {float(best):.10g} ns"
    _, load, link = min(
        max(
            (Fraction(use, problem.capacity[r] or 1), use, r)
            for r, use in f.uses.items()
            if use > problem.capacity[r]
        )
        for f in near
    )
    return (
        f"needs {show_amount(load)} Gb/s on the {problem.topology.resource_name(link)} even in its best "
        f"placement; that link has {show_amount(problem.capacity[link])} Gb/s free"
    )


def _labelled(problem: Problem, shape: Shape, kind: str) -> list[int]:
    return [p for p in problem.topology.pools_of_kind.get(kind, ()) if problem.has_labels(shape.job, p)]


def _lacking_pool(problem: Problem, shape: Shape, kind: str) -> str | None:
    amount, kinds = shape.job.demand[kind], problem.topology.pools_of_kind
    if kind not in kinds:
        return f"needs {amount} {kind}; the data centre has no {kind} pool" + did_you_mean(kind, kinds)
    label = f" labelled {' or '.join(shape.job.requires[kind])}" if kind in shape.job.requires else ""
    pools = _labelled(problem, shape, kind)
    if not pools:
        return f"needs {amount} {kind}; no {kind} pool is{label}"
    largest = max(problem.capacity[pool] for pool in pools)
    if thousandths(amount) > largest:
        return f"needs {amount} {kind}; the largest {kind} pool{label} has {show_amount(largest)}"
    return None


def _lacking_memory(problem: Problem, shape: Shape) -> str | None:
    capacity, job = problem.capacity, shape.job
    hosts = [p for p in _labelled(problem, shape, "cpu") if capacity[p] >= thousandths(job.demand["cpu"])]
    local = max(capacity[problem.topology.local_memory(host)] for host in hosts)
    pooled = max((capacity[pool] for pool in _labelled(problem, shape, "memory")), default=0)
    memory = thousandths(job.demand["memory"])
    if any(s.local_memory <= local and memory - s.local_memory <= pooled for s in shape.splits):
        return None
    label = f" labelled {' or '.join(job.requires['memory'])}" if "memory" in job.requires else ""
    return (
        f"needs {job.demand['memory']} GB of memory; the largest memory pool{label} has "
        f"{show_amount(pooled)} GB and the largest local memory {show_amount(local)} GB, "
        f"and no remote share ({', '.join(str(s.share) for s in shape.splits)}) fits it into them"
    )


def _with_room(problem: Problem, split: Split, chosen: Pools) -> Iterator[Pools]:
    """Placement classes whose pools are large enough, whatever their latency and flows."""
    if len(chosen) == len(split.kinds):
        yield chosen
        return
    for pool in placements_of(problem).distinct_pools(chosen, split.kinds[len(chosen)]):
        local = problem.capacity[problem.topology.local_memory(pool)]
        if (
            problem.has_labels(split.job, pool)
            and split.amounts[len(chosen)] <= problem.capacity[pool]
            and (chosen or split.local_memory <= local)
        ):
            yield from _with_room(problem, split, (*chosen, pool))
