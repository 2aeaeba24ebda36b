"""Where the search looks.

The LP's prices say which placements waste least of what is scarce. Its solution, the time that it spends in
each class, says which of those go together.
"""

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.classes import class_table

if TYPE_CHECKING:
    from ddcopt.search.layout import Layout


def class_prices(layout: "Layout", bounds: BoundSequence) -> tuple[np.ndarray, np.ndarray]:
    """By class, its price in units of the mean job, and the time that the LP's solution spends in it."""
    scarce, lp_time = _from_the_lp(layout, bounds)
    jobs = np.bincount(layout.menu_of)

    def scaled(price: np.ndarray) -> np.ndarray:
        return price / (np.minimum.reduceat(price, layout.firsts[:-1]) @ jobs / jobs.sum() or 1)

    weight = PARAMETERS.plain_price_weight
    return weight * scaled(_plain_prices(layout)) + (1 - weight) * scaled(scarce) + 1e-3, lp_time


def _from_the_lp(layout: "Layout", bounds: BoundSequence) -> tuple[np.ndarray, np.ndarray]:
    """The LP knows the classes of the relaxed problem, which has the same first pools."""
    relaxed = bounds.problem
    known = {}
    classes = [footprint for shape in class_table(relaxed).classes for footprint in shape]
    prices = [price for shape in bounds.prices.by_class for price in shape]
    times = np.zeros(len(classes)) if bounds.mix is None else bounds.mix
    for footprint, price, time in zip(classes, prices, times.tolist(), strict=True):
        known[footprint.split, footprint.pools] = price, time
    found = []
    first_jobs = np.unique(layout.menu_of, return_index=True)[1]
    for job, (first, last) in zip(first_jobs, pairwise(layout.firsts), strict=True):
        for footprint in layout.footprints[first:last]:
            key = relaxed.shape_of[job].split(footprint.split.share), footprint.pools
            found.append(known.get(key) or (bounds.prices.of(relaxed.uses(*key)), 0))
    scarce, lp_time = np.array(found, float).T
    return scarce, lp_time


def _plain_prices(layout: "Layout") -> np.ndarray:
    """Each class's loads, as parts of all resources of their sort. Uplinks are of one sort at one depth."""
    topology = layout.topology
    sorts = [(pool.kind, part) for part in range(2) for pool in topology.pools]
    for node, above in enumerate(topology.lineage):
        sorts.append((topology.pools[node].kind if node < topology.pool_count else "", len(above) + 2))
    offered = Counter[tuple[str, int]]()
    for resource in layout.resources:
        offered[sorts[resource]] += layout.problem.capacity[resource]
    weight = [1 / offered[sort] if binds else 0 for sort, binds in zip(sorts, layout.binding, strict=True)]
    loads = (footprint.uses.items() for footprint in layout.footprints)
    return np.array([sum([amount * weight[resource] for resource, amount in uses]) for uses in loads], float)


def class_odds(layout: "Layout", price: np.ndarray, paces: np.ndarray, lp_time: np.ndarray) -> np.ndarray:
    """For the dispatcher and for the moves: the chance of each class or an earlier one of its menu."""
    total = np.ones((len(layout.firsts) - 1, layout.durations.shape[1]))
    np.add.at(total, layout.menu_of, layout.durations)
    tolerance = PARAMETERS.area_tolerance + PARAMETERS.area_tolerance_times_jobs / len(layout.menu_of)
    odds = np.empty((2, len(price)))
    for menu, (first, last) in enumerate(pairwise(layout.firsts)):
        area = price[first:last] * total[menu, paces[first:last]]
        cheap = np.exp((1 - area / area.min()) / tolerance)
        cheap = cheap / cheap.sum() + PARAMETERS.blind_draws / len(cheap)
        planned = np.maximum(0, lp_time[first:last]) if lp_time[first:last].max() > 0 else cheap
        for row, share in zip(odds, PARAMETERS.lp_draws, strict=True):
            row[first:last] = np.cumsum((1 - share) * cheap / cheap.sum() + share * planned / planned.sum())
    return odds


def similar_jobs(layout: "Layout", moments: np.ndarray | None = None) -> np.ndarray:
    """For each job, the jobs worth a swap: the nearest in demand and duration, and in `moments` if given."""
    problem = layout.rounded
    kinds = list(layout.topology.pools_of_kind)
    demand = np.array([[float(shape.job.demand.get(kind, 0)) for kind in kinds] for shape in problem.shapes])
    by_job = demand[[shape.number for shape in problem.shape_of]]
    features = np.column_stack([by_job, layout.durations.min(axis=1)]).astype(float)
    features /= np.maximum(features.mean(axis=0), features.max(axis=0) / 2) + 1e-9
    if moments is not None:
        features = np.column_stack([features, moments])
    features += np.random.default_rng(0).random(features.shape) * 1e-3  # equal jobs differ in neighbours
    count = min(len(features), PARAMETERS.swap_neighbours)
    return KDTree(features).query(features, range(1, count + 1))[1].astype(np.int64)
