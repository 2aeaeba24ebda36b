"""What limits the makespan: scarce resources, by the prices of the area LP, or else one chain of jobs."""

from collections import Counter
from operator import add
from typing import NamedTuple

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.critical_path import earliest_starts, least_durations
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.datacenter import Node, Pool
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Problem

_LEAST_WEIGHT = 0.01  # a resource with a smaller share of the priced capacity is not named


class Scarcity(NamedTuple):
    """The area LP's bound on the makespan, and each resource's share of the priced capacity.

    One percent more of a resource lowers that bound by at most about its weight, in percent.
    """

    bound: int
    weights: dict[str, float]  # the heaviest first

    def names(self) -> str:
        """The resources as a phrase, with their weights if there are several."""
        if len(self.weights) == 1:
            return next(iter(self.weights))
        *others, last = (f"{name} ({weight:.0%})" for name, weight in self.weights.items())
        return f"{', '.join(others)} and {last}"


def scarcity_of(problem: Problem, seconds: float) -> Scarcity:
    """Solve the area LP of a feasible problem. It has no weights if nothing can be overfilled."""
    bounds = BoundSequence(Run(problem, Options(seconds)), thorough=True)
    bound = bounds.area(seconds / 2)
    prices = bounds.prices
    required = {
        label for shape in problem.shapes for any_of in shape.job.requires.values() for label in any_of
    }
    worth: Counter[str] = Counter()
    for resource, group in enumerate(prices.groups):
        if group in prices.per_amount:
            name = _resource_name(problem, group, required)
            worth[name] += prices.per_amount[group] * problem.capacity[resource]
    total = worth.total()
    weights = {name: part / total for name, part in worth.most_common() if part > _LEAST_WEIGHT * total}
    return Scarcity(bound, weights)


def earliest_ends(problem: Problem) -> list[int]:
    """By job, its end if no job ever had to wait for a resource."""
    return list(map(add, earliest_starts(problem), least_durations(problem)))


def critical_job_text(problem: Problem) -> str:
    """A clause on the job that ends last even with room for everything."""
    ends = earliest_ends(problem)
    last = ends.index(max(ends))
    cause = "the chain of jobs before it" if problem.predecessors[last] else "its release and run time"
    return f"job {problem.jobs[last].name} cannot end before {ends[last]:,}, because of {cause}"


def placeable_part(problem: Problem) -> Problem:
    """The problem without the jobs that fit nowhere."""
    left_out = {problem.jobs[job].name for job in unplaceable_jobs(problem)}
    placeable = (
        changed_job(job, after=tuple(name for name in job.after if name not in left_out))
        for job in problem.jobs
        if job.name not in left_out
    )
    return Problem(with_parts(problem.instance, placeable)) if left_out else problem


def node_type(node: Node) -> str:
    """Such as "memory pool" or "rack switch"."""
    if isinstance(node, Pool):
        return f"{node.kind} pool"
    return f"{getattr(node, 'level', '') or ''} switch".strip()


def _resource_name(problem: Problem, resource: int, required_labels: set[str]) -> str:
    topology = problem.topology
    node = topology.node_of(resource)
    if resource == topology.uplink(node):
        return f"uplink of {node_type(topology.nodes[node])}"
    if resource != node:
        return "local memory"
    pool = topology.pools[node]
    name = "pooled memory" if pool.kind == "memory" else pool.kind
    labels = sorted(required_labels.intersection(pool.labels))
    return f"{name} labelled {' and '.join(labels)}" if labels else name
