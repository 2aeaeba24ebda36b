"""Of the schedules that differ only by exchanging twins, keep some; and turn any schedule into one of those.

Exchanging pools moves no start, so ordering twin jobs first and twin subtrees second satisfies both rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

from ddcopt.exact.cpsat.modes import Mode, modes_of
from ddcopt.exact.cpsat.variables import Model
from ddcopt.problem.classes import class_table
from ddcopt.problem.topology import NONE, Topology

Choice = tuple[int, Mode]  # a job's start and mode


def twin_jobs(model: Model) -> list[list[int]]:
    problem, durations = model.problem, class_table(model.problem).durations
    alike = defaultdict(list)
    for job in model.jobs:
        relations = problem.release[job], problem.predecessors[job], tuple(problem.successors[job])
        alike[problem.shape_of[job], durations[job], relations].append(job)
    return [jobs for jobs in alike.values() if len(jobs) > 1]


def twin_subtrees(topology: Topology, parent: int) -> list[list[int]]:
    """The nodes right below `parent`, in groups of equal subtrees."""
    type_of = topology.subtree_type.__getitem__
    return [
        list(twins) for _, twins in groupby(sorted(topology.children.get(parent, ()), key=type_of), type_of)
    ]


def touched_nodes(topology: Topology, mode: Mode) -> set[int]:
    return {node for resource, _ in mode.loads for node in topology.lineage[topology.node_of(resource)]}


def order_twin_jobs(model: Model) -> None:
    """Of two interchangeable jobs, the first starts no later."""
    for jobs in twin_jobs(model):
        for first, second in pairwise(jobs):
            model.cp.add(model.jobs[first].start <= model.jobs[second].start)


def order_twin_subtrees(model: Model) -> None:
    """A job uses a subtree only if it, or a job before it in the model, uses the twin to the left."""
    topology = model.problem.topology
    touching = [
        (job, job.modes_by(lambda mode: touched_nodes(topology, mode))) for job in model.jobs.values()
    ]
    for parent in topology.children:
        for left, right in (pair for twins in twin_subtrees(topology, parent) for pair in pairwise(twins)):
            so_far = []
            for job, modes_at in touching:
                if right in modes_at:
                    so_far.append(job.any_of(modes_at[left]))
                    model.cp.add_bool_or([~job.any_of(modes_at[right]), *so_far])


def in_symmetry_order(model: Model, choices: Sequence[Choice]) -> list[Choice]:
    """An equally good schedule that keeps both orders. The modes must be among the model's."""
    problem, topology, ordered = model.problem, model.problem.topology, list(choices)
    for jobs in twin_jobs(model):
        for job, choice in zip(jobs, sorted((choices[job] for job in jobs), key=lambda c: c[0]), strict=True):
            ordered[job] = choice
    first_use: dict[int, int] = {}
    for position, job in enumerate(model.jobs):
        for node in touched_nodes(topology, ordered[job][1]):
            first_use.setdefault(node, position)
    image, waiting = {NONE: NONE}, [NONE]
    for parent in waiting:
        for twins, places in zip(
            twin_subtrees(topology, parent), twin_subtrees(topology, image[parent]), strict=True
        ):
            image |= zip(
                sorted(twins, key=lambda node: first_use.get(node, len(choices))), places, strict=True
            )
            waiting += twins
    for job, (start, mode) in enumerate(ordered):
        moved = problem.footprint(mode.footprint.split, tuple(image[pool] for pool in mode.footprint.pools))
        ordered[job] = start, modes_of(problem).of_footprint(job, moved)
    return ordered
