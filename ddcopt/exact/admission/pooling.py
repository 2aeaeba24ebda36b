"""Each job's modes when like resources are pooled, which forgets only how they are packed."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from math import gcd
from typing import NamedTuple

from ddcopt.objectives.job_cost import is_inter_rack
from ddcopt.problem.classes import class_table
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem
from ddcopt.problem.topology import UNLIMITED

MAX_CLASSES_OF_ALL_JOBS = 100_000  # with more, and more than four for each job, whole kinds are pooled
_COUNTED_PARTS = (2, 3)  # a resource holds one load above its half, or two above its third


class PooledMode(NamedTuple):
    """How a job can run: its pace, and its load on each *stock*, which is a set of pooled resources."""

    pace: Pace
    loads: dict[Hashable, int]
    in_one_rack: bool  # or not known to be in several


class PooledResources(NamedTuple):
    """The capacity of each stock, and the modes of each shape."""

    capacity: dict[Hashable, int]
    modes: list[list[PooledMode]]  # by shape


def pooled(problem: Problem) -> PooledResources:
    """Pool symmetric resources or, if the placements are too many to list, all pools of each kind."""
    table = class_table(problem)
    count = sum(len(table.classes[shape.number]) for shape in problem.shape_of)
    if table.complete and count <= max(MAX_CLASSES_OF_ALL_JOBS, 4 * len(problem.jobs)):
        return pool_twin_resources(problem, table.classes)
    return pool_whole_kinds(problem)


def pool_twin_resources(problem: Problem, classes: list[list[Footprint]]) -> PooledResources:
    """A stock is a class of resources that symmetries exchange, in amounts or in a count of large loads."""
    first_of = problem.topology.resource_class
    room = problem.capacity
    unit: dict[int, int] = defaultdict(int)
    modes: list[list[PooledMode]] = [[] for _ in classes]
    for of_shape, footprints in zip(modes, classes, strict=True):
        for footprint in footprints:
            loads: Counter[Hashable] = Counter()
            for resource, amount in footprint.uses.items():
                first = first_of[resource]
                if room[first] < UNLIMITED:
                    unit[first] = gcd(unit[first], amount)
                    loads[first] += amount
                    for parts in _COUNTED_PARTS:
                        loads[first, parts] += parts * amount // (room[first] + 1)
            of_shape.append(
                PooledMode(footprint.pace, dict(+loads), not is_inter_rack(problem, footprint.pools))
            )
    twins = Counter(first_of)
    capacity: dict[Hashable, int] = {}
    for first, divisor in unit.items():
        capacity[first] = twins[first] * (room[first] - room[first] % divisor)
        capacity |= {(first, parts): twins[first] * (parts - 1) for parts in _COUNTED_PARTS}
    return PooledResources(capacity, modes)


def pool_whole_kinds(problem: Problem) -> PooledResources:
    """A stock is all pools of a kind, or all local memory. Links are left out."""
    topology = problem.topology
    local_memory = ()
    capacity: dict[Hashable, int] = {
        kind: sum(problem.capacity[pool] for pool in pools) for kind, pools in topology.pools_of_kind.items()
    }
    capacity[local_memory] = sum(problem.capacity[topology.pool_count : 2 * topology.pool_count])

    def mode(footprint: Footprint) -> PooledMode:
        split = footprint.split
        loads = zip((*split.kinds, local_memory), (*split.amounts, split.local_memory), strict=True)
        return PooledMode(footprint.pace, {stock: load for stock, load in loads if load}, True)

    return PooledResources(
        capacity, [[*map(mode, placements_of(problem).paced(shape))] for shape in problem.shapes]
    )
