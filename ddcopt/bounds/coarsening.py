"""Choosing how far to round: coarse classes loosen the bounds and the schedules, and fine ones take time."""

from collections.abc import Callable
from itertools import islice
from math import inf

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.problem.classes import CLASS_BUDGET, OutOfTime
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import FINEST, Rounding, node_groups, round_with_jobs, shape_groups
from ddcopt.problem.tables import Problem

_NODE_TOLERANCES = (None, FINEST, 20, 60, 150, 400, 1000, 10**6)
_JOB_TOLERANCES = (None, FINEST, 10, 20, 40, 80, 160, 320, 1000)
# The gap that a thousandth of tolerance costs. Bounds and search both read each node's true capacity.
_GAP_BY_NODES = 5e-5
_GAP_BY_JOBS = 7e-4
_WORTH_ROUNDING = 0.7  # a tolerance must leave at most this part of the groups that the one before left
_SAMPLED_SHAPES = 4
_FEWEST_SHAPES = 30  # jobs that all differ are not rounded to fewer, just to spare the nodes
_DURATIONS_PER_CLASS = 50  # these take about as long as one class
_CLASSES_PER_PATTERN_ROW = 60  # the pattern LP takes as long for each shape on each group of hosts


def choose_rounding(problem: Problem, seconds: float, should_stop: Callable[[], bool]) -> Rounding:
    """The rounding that promises the least gap in a run of `seconds`. The clock plays no part in it."""
    shape_counts: dict[int | None, int] = {}
    for tolerance in _JOB_TOLERANCES:
        if should_stop():
            raise OutOfTime
        count = len(problem.shapes) if tolerance is None else len(set(shape_groups(problem, tolerance)))
        if count <= _WORTH_ROUNDING * min(shape_counts.values(), default=inf):
            shape_counts[tolerance] = count
        if count <= _FEWEST_SHAPES and tolerance is not None:
            break
    best = Rounding()
    least_gap = inf
    node_count = inf
    hosts = problem.topology.pools_of_kind.get("cpu", ())
    for nodes in _NODE_TOLERANCES:
        if _gap_of_rounding(Rounding(nodes)) >= least_gap:
            break
        if should_stop():
            raise OutOfTime
        groups = set(problem.topology.orbit if nodes is None else node_groups(problem, nodes))
        if len(groups) > _WORTH_ROUNDING * node_count:
            continue
        node_count = len(groups)
        host_groups = len(groups.intersection(hosts))
        classes, paces = _classes_per_shape(
            problem, nodes, CLASS_BUDGET // max(1, min(shape_counts.values()))
        )
        for jobs, shapes in shape_counts.items():
            work = classes * shapes + paces * len(problem.jobs) / _DURATIONS_PER_CLASS
            patterns = _CLASSES_PER_PATTERN_ROW * min(shapes, _FEWEST_SHAPES) * host_groups
            gap = _gap_of_rounding(Rounding(nodes, jobs)) + _gap_of_tables(work, patterns, seconds)
            if gap < least_gap or least_gap == inf:
                best = Rounding(nodes, jobs)
                least_gap = gap
    return best


def _gap_of_rounding(rounding: Rounding) -> float:
    """The finest tolerance counts as free: it only undoes differences of a thousandth."""
    nodes, jobs = (0 if tolerance in (None, FINEST) else min(1000, tolerance or 0) for tolerance in rounding)
    return _GAP_BY_NODES * nodes + _GAP_BY_JOBS * jobs


def _gap_of_tables(classes: float, patterns: float, seconds: float) -> float:
    if classes > 0.9 * CLASS_BUDGET:
        return inf
    share = (classes + patterns) * PARAMETERS.seconds_per_class / seconds
    return PARAMETERS.gap_per_preparation * share / (1 - share) if share < 0.8 else share


def _classes_per_shape(problem: Problem, tolerance: int | None, most: int) -> tuple[float, float]:
    """The mean numbers of classes and of paces over a few shapes; infinite above `most` classes."""
    groups = problem.topology.orbit if tolerance is None else node_groups(problem, tolerance)
    if len({groups[pool] for pool in range(problem.topology.pool_count)}) > min(most, 500):
        return inf, inf
    shapes = problem.shapes[:: max(1, len(problem.shapes) // _SAMPLED_SHAPES)][:_SAMPLED_SHAPES]
    if tolerance is not None:
        problem = round_with_jobs(problem, Rounding(tolerance), [shape.job for shape in shapes], relax=True)
        shapes = problem.shapes
    classes = paces = 0
    for shape in shapes:
        found = list(islice(placements_of(problem).classes(shape), most + 1))
        if len(found) > most:
            return inf, inf
        classes = classes + len(found)
        paces = paces + len({footprint.pace for footprint in found})
    return classes / max(1, len(shapes)), paces / max(1, len(shapes))
