"""Where the search looks. The LP's prices say which placements waste least of what is scarce, and its
solution, the time that it spends in each class, says which of those go together.
"""

from collections import Counter
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from ddcopt.bounds.prices import Prices
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem

_PLAIN_SHARE = 0.03  # of a class's price, from plain amounts rather than the LP's prices
# A class whose priced area is this much above the least is drawn e times less often. Among few jobs the
# LP's prices say less about what a good schedule does.
_TOLERANCE, _TOLERANCE_TIMES_JOBS = 0.05, 5
_MIX_SHARES = 1.0, 0.7  # of the draws that follow the LP's solution, in the dispatcher and in the moves
_WILD_DRAWS = 0.03  # the share of draws that ignore the price
_NEIGHBOURS = 64


def class_prices(problem: Problem, prices: Prices) -> np.ndarray:
    """In units of the mean job. A little of every resource counts, since the LP leaves many at 0."""
    topology, table = problem.topology, class_table(problem)
    sorts = [(pool.kind, part) for part in range(2) for pool in topology.pools]
    for node, above in enumerate(topology.lineage):  # uplinks are alike at one depth
        sorts.append((topology.pools[node].kind if node < topology.pool_count else "", len(above) + 2))
    offered = Counter[tuple[str, int]]()
    for sort, capacity, binds in zip(sorts, problem.capacity, table.binding, strict=True):
        offered[sort] += capacity * binds
    plain = [
        sum(amount / offered[sorts[r]] for r, amount in footprint.uses.items() if table.binding[r])
        for shape in table.classes
        for footprint in shape
    ]
    scarce = [price for shape in prices.by_class for price in shape]
    jobs, firsts = np.bincount(_shape_numbers(problem)), _first_classes(problem)[:-1]

    def scaled(price: np.ndarray) -> np.ndarray:
        return price / (np.minimum.reduceat(price, firsts) @ jobs / jobs.sum() or 1)

    mixed = _PLAIN_SHARE * scaled(np.array(plain, float)) + (1 - _PLAIN_SHARE) * scaled(
        np.array(scarce, float)
    )
    return mixed + 1e-3


def class_odds(
    problem: Problem, price: np.ndarray, paces: np.ndarray, durations: np.ndarray, mix: np.ndarray | None
) -> list[np.ndarray]:
    """For the dispatcher and for the moves: the chance of each class or an earlier one of its shape."""
    total = np.ones((len(problem.shapes), durations.shape[1]))
    np.add.at(total, _shape_numbers(problem), durations)
    odds, tolerance = np.empty((2, len(price))), _TOLERANCE + _TOLERANCE_TIMES_JOBS / len(problem.jobs)
    for shape, (first, last) in enumerate(pairwise(_first_classes(problem))):
        area = price[first:last] * total[shape, paces[first:last]]
        cheap = np.exp((1 - area / area.min()) / tolerance)
        cheap = cheap / cheap.sum() + _WILD_DRAWS / len(cheap)
        planned = cheap if mix is None or mix[first:last].max() <= 0 else np.maximum(0, mix[first:last])
        for row, share in zip(odds, _MIX_SHARES, strict=True):
            row[first:last] = np.cumsum((1 - share) * cheap / cheap.sum() + share * planned / planned.sum())
    return list(odds)


def similar_jobs(problem: Problem) -> np.ndarray:
    """For each job, the jobs nearest to it in demand and duration: those worth a swap."""
    kinds = list(problem.topology.pools_of_kind)
    demand = np.array([[float(shape.job.demand.get(kind, 0)) for kind in kinds] for shape in problem.shapes])
    shortest = [min(durations) for durations in class_table(problem).durations]
    features = np.column_stack([demand[_shape_numbers(problem)], shortest]).astype(float)
    features /= np.maximum(features.mean(axis=0), features.max(axis=0) / 2) + 1e-9
    features += np.random.default_rng(0).random(features.shape) * 1e-3  # equal jobs differ in neighbours
    count = min(len(features), _NEIGHBOURS)
    return KDTree(features).query(features, range(1, count + 1))[1].astype(np.int64)


def _shape_numbers(problem: Problem) -> list[int]:
    return [shape.number for shape in problem.shape_of]


def _first_classes(problem: Problem) -> np.ndarray:
    return np.cumsum([0, *map(len, class_table(problem).classes)])
