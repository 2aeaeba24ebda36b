"""Cheap placements within a deadline, by the guided local search that the makespan uses.

Jobs are put into their cheapest placements whether they fit or not, and the search resolves the overloads. At
first it would rather move many jobs than let one pay more. That reluctance fades until no overload is left.
"""

from collections.abc import Callable, Iterator
from copy import copy

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.overload_grid import OverloadGrid

Progress = Callable[[int], float]  # how much of the work is over, from 0 to 1, given the moves made
_MOVES_PER_CALL = 500
_MOST_RELUCTANCE, _LEAST_RELUCTANCE = 3, 0.03
_THRIFT = 0.6  # the weight of the LP's prices beside a class's own cost
_SHARE_SENT_BACK = 0.05  # of the jobs that pay too much, each time that all fits
_NEGLIGIBLE_EXCESS = 1e-2
_GAP_FOR_THE_GRID = (
    20  # the cells are as fine as for a makespan that is one part in this many above its bound
)


def packed_plans(
    priced: CostLayout, finish_by: int, plans: np.ndarray, rng: np.random.Generator, progress: Progress
) -> Iterator[np.ndarray]:
    """Plans that fit the grid of time before the deadline. They are not always cheaper than those before."""
    layout, costs, origin = copy(priced.layout), priced.costs, int(priced.layout.heads.min())
    layout.heads, plans, firsts = layout.heads - origin, plans.copy(), layout.firsts[:-1]
    plans[:, START] -= origin
    makespan = layout.makespan(plans)
    grid = OverloadGrid(layout, plans, makespan - makespan // _GAP_FOR_THE_GRID, rng)
    target = (finish_by - origin) // grid.cell
    payment = costs.of_class + _THRIFT * costs.price
    excess = (payment - np.minimum.reduceat(payment, firsts)[priced.owner]) / priced.payment
    cheapest = np.lexsort((payment, priced.owner))[firsts]
    # The moves charge a class's price for each of its cells, so this makes them charge its excess.
    cells = np.maximum(1, -(-priced.lengths // grid.cell))
    price = excess * cells[plans[:, CLASS]].mean() / cells / PARAMETERS.area_cost
    layout.catalogue = layout.catalogue._replace(price=price.copy())

    def send_to_cheapest(share: float) -> None:
        chosen = (excess[grid.plans[:, CLASS]] > _NEGLIGIBLE_EXCESS) & (rng.random(len(plans)) < share)
        for job in np.flatnonzero(chosen).tolist():
            grid.plans[job] = priced.plan_in_class(cheapest[job], grid.plans[job], rng)
        grid.aim(target)

    send_to_cheapest(1)
    moves = 0
    while (part := progress(moves)) < 1:
        layout.catalogue.price[:] = price * _MOST_RELUCTANCE * (_LEAST_RELUCTANCE / _MOST_RELUCTANCE) ** part
        made, conflicts = grid.resolve(_MOVES_PER_CALL)
        moves += max(made, _MOVES_PER_CALL // 10)
        if not conflicts:
            found = grid.plans.copy()
            found[:, START] = origin + found[:, START] * grid.cell
            yield found
            if (excess[found[:, CLASS]] <= _NEGLIGIBLE_EXCESS).all():
                return
            send_to_cheapest(_SHARE_SENT_BACK)
