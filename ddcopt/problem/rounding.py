"""A problem in which nearly equal nodes and jobs are made equal, so that few classes of placement remain.

Rounded in the jobs' favour it is a relaxation, and its lower bounds hold for the true problem. Rounded
against them it is a restriction, and its placements are allowed in the true problem.
Stored certificates name a `Rounding`, so the groups that it forms must never change.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from frozendict import frozendict
from pydantic import BaseModel

from ddcopt.problem.fields import share_field_names
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.tables import Problem, shared_by_methods

Model = TypeVar("Model", bound=BaseModel)
Numbers = Mapping[Any, Decimal]  # the numbers of one node or job, by field
_MORE_IS_EASIER = {"capacity", "local_memory", "bandwidth", "speed", "max_latency", "hot_access"}
_SETS_DURATIONS = {"speed", "local_latency", "latency", "background"}
_NODE_FIELDS = ("capacity", "local_memory", "bandwidth", *sorted(_SETS_DURATIONS))
FINEST = 3  # thousandths; this joins values that lie a thousandth above and below the same number


class Rounding(NamedTuple):
    """By how many thousandths the values in one group may exceed its smallest. None rounds nothing.

    What sets durations, such as a speed, is rounded four times as finely as a capacity.
    """

    nodes: int | None = None
    jobs: int | None = None


def rounded_problem(problem: Problem, rounding: Rounding, *, relax: bool) -> Problem:
    """The relaxation, or else the restriction. Nodes, resources and jobs keep their numbers.

    Its `topology.orbit` gives the groups of nodes. Those of one group offer the same classes of placement,
    but need not have the same number of children, and `true_capacity` keeps what each of them really holds.
    """
    return problem if rounding == Rounding() else _rounded_once(problem, rounding, relax)


def round_with_jobs(problem: Problem, rounding: Rounding, jobs: Sequence[Job], *, relax: bool) -> Problem:
    """As `rounded_problem`, with other jobs. A few of them are enough to estimate the number of classes."""
    topology = problem.topology
    datacenter = problem.instance.datacenter
    groups = topology.orbit if rounding.nodes is None else node_groups(problem, rounding.nodes)
    if rounding.nodes is not None:
        extremes = _extremes([_numbers_of(node, *_NODE_FIELDS) for node in topology.nodes], groups, relax)
        nodes = []
        for node, group in zip(topology.nodes, groups, strict=True):
            fields = extremes[group]
            if "bandwidth" in fields:
                fields["background"] = min(fields["background"], fields["bandwidth"])
            nodes.append(_changed(node, fields))
        pools = tuple(nodes[: topology.pool_count])
        switches = tuple(nodes[topology.pool_count :])
        datacenter = _changed(datacenter, {"pools": pools, "switches": switches})
    if rounding.jobs is not None:
        jobs = _rounded_jobs(problem, rounding.jobs, relax)
    rounded = Problem(with_parts(problem.instance, jobs, datacenter))
    rounded.topology.orbit = groups
    rounded.true_capacity = problem.true_capacity
    return rounded


def with_parts(instance: Instance, jobs: Iterable[Job], datacenter: Any = None) -> Instance:
    """The instance with other jobs, and perhaps another data centre, which are not validated again."""
    return Instance.model_construct(
        name=instance.name, tick=instance.tick, datacenter=datacenter or instance.datacenter, jobs=tuple(jobs)
    )


def changed_job(job: Job, **fields: Any) -> Job:
    """A copy of the job with other values, which are not validated again."""
    return _changed(job, fields)


@shared_by_methods
def node_groups(problem: Problem, tolerance: int) -> list[int]:
    """For each node, the first of its group: nearly equal nodes with the same groups above and below."""
    topology = problem.topology
    kinds = [pool.kind for pool in topology.pools] + [None] * (len(topology.nodes) - topology.pool_count)
    numbers = [
        {(kind, field): value for field, value in _numbers_of(node, *_NODE_FIELDS).items()}
        for kind, node in zip(kinds, topology.nodes, strict=True)
    ]
    for_durations = min(tolerance, max(FINEST, tolerance // 4))
    levels = _Levels(numbers).within(lambda key: for_durations if key[1] in _SETS_DURATIONS else tolerance)
    required = {
        label for shape in problem.shapes for any_of in shape.job.requires.values() for label in any_of
    }
    types = [0] * len(topology.nodes)
    known: dict[Hashable, int] = {}
    for node in topology.bottom_up:
        fields: Any = topology.nodes[node]
        if node < topology.pool_count:
            traits: Hashable = frozenset(required.intersection(fields.labels))
        else:
            # A job takes one pool of each kind, so further copies of a subtree add no class of placement.
            children = topology.children.get(node, ())
            copies = Counter(types[child] for child in children if child >= topology.pool_count)
            enough = frozenset(
                (sort, min(count, len(topology.pools_of_kind))) for sort, count in copies.items()
            )
            traits = (fields.level, enough, frozenset(types[child] for child in children))
            if problem.has_gangs:  # a gang takes many
                traits = (fields.level, tuple(sorted(types[child] for child in children)))
        types[node] = known.setdefault(
            (kinds[node], levels[node], topology.wiring_type[node], traits), len(known)
        )
    return topology.first_alike(types)


@shared_by_methods
def shape_groups(problem: Problem, tolerance: int) -> list[int]:
    """For each shape, the first shape of its group: those whose needs are nearly equal."""
    levels = _shape_levels(problem).within(lambda _: tolerance)
    first: dict[Hashable, int] = {}
    hot_pages_vary = _remote_is_never_faster(problem)
    groups = []
    for shape, level in zip(problem.shapes, levels, strict=True):
        hot_pages = None if hot_pages_vary else (shape.job.hot_share, shape.job.hot_access)
        groups.append(first.setdefault((level, shape.job.requires or None, hot_pages), shape.number))
    return groups


@shared_by_methods
def _rounded_once(problem: Problem, rounding: Rounding, relax: bool) -> Problem:
    return round_with_jobs(problem, rounding, problem.jobs, relax=relax)


def _remote_is_never_faster(problem: Problem) -> bool:
    """Only then do fewer remote accesses always make a job easier, so that its hot pages can be rounded."""
    topology = problem.topology
    slowest_local = max((pool.local_latency for pool in topology.pools), default=0)
    above_memory, above_hosts = (
        {switch for pool in topology.pools_of_kind.get(kind, ()) for switch in topology.lineage[pool][1:]}
        for kind in ("memory", "cpu")
    )
    return all(topology.round_trip[switch] >= slowest_local for switch in above_memory & above_hosts)


def _rounded_jobs(problem: Problem, tolerance: int, relax: bool) -> list[Job]:
    groups = shape_groups(problem, tolerance)
    changes = {}
    for group, numbers in _extremes(_shape_numbers(problem), groups, relax).items():
        by_kind: dict[str, dict[str, Decimal]] = {"demand": {}, "bandwidth": {}}
        for key in [key for key in numbers if isinstance(key, tuple)]:
            by_kind[key[0]][key[1]] = numbers.pop(key)
        changes[group] = numbers | {field: frozendict(amounts) for field, amounts in by_kind.items()}
    return [
        _changed(job, changes[groups[shape.number]])
        for job, shape in zip(problem.jobs, problem.shape_of, strict=True)
    ]


def _numbers_of(part: BaseModel, *fields: str) -> dict[Any, Decimal]:
    values = part.__dict__
    return {field: values[field] for field in fields if values.get(field) is not None}


@shared_by_methods
def _shape_numbers(problem: Problem) -> list[Numbers]:
    listed: list[Numbers] = []
    for shape in problem.shapes:
        numbers = _numbers_of(shape.job, "max_latency", "hot_share", "hot_access")
        for field in ("demand", "bandwidth"):
            for kind, amount in getattr(shape.job, field).items():
                numbers[field, kind] = amount
        listed.append(numbers)
    return listed


class _Levels:
    """Sorts the numbers of some nodes or shapes into levels, for one tolerance after another."""

    def __init__(self, listed: Sequence[Numbers]) -> None:
        self._count = len(listed)
        self._values: dict[Any, list[Decimal]] = {}  # by field, in rising order
        self._ranks: dict[Any, np.ndarray] = {}  # by field and entry, the place of its value; -1 without one
        for field in dict.fromkeys(chain.from_iterable(listed)):
            column = [numbers.get(field) for numbers in listed]
            values = self._values[field] = sorted(value for value in column if value is not None)
            self._ranks[field] = np.array([-1 if v is None else bisect_left(values, v) for v in column])

    def within(self, tolerance: Callable[[Any], int]) -> list[tuple[int, ...]]:
        """For each entry, the level of each of its numbers. A level's values lie within the tolerance."""
        columns = [[0] * self._count]
        for field, values in self._values.items():
            firsts = [0]
            while firsts[-1] < len(values):
                ceiling = values[firsts[-1]] * (1000 + tolerance(field)) / 1000
                firsts.append(bisect_right(values, ceiling, firsts[-1] + 1))
            columns.append(np.searchsorted(firsts, self._ranks[field], "right").tolist())
        return list(zip(*columns, strict=True))


@shared_by_methods
def _shape_levels(problem: Problem) -> _Levels:
    return _Levels(_shape_numbers(problem))


def _extremes(listed: Sequence[Numbers], groups: Sequence[int], relax: bool) -> dict[int, dict[Any, Any]]:
    """By group and field, the value that is easiest for the jobs, or else the hardest."""
    extremes: dict[int, dict[Any, Any]] = {}
    for numbers, group in zip(listed, groups, strict=True):
        kept = extremes.setdefault(group, dict(numbers))
        for field, value in numbers.items():
            if (value > kept[field]) == ((field in _MORE_IS_EASIER) == relax):
                kept[field] = value
    return extremes


def _changed(part: Model, fields: Mapping[str, Any]) -> Model:
    copy = part.__copy__()
    copy.__dict__.update(fields)
    share_field_names(copy)
    return copy
