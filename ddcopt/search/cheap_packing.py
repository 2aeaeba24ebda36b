"""Cheap plans by the guided local search that the makespan uses.

Jobs are put where they would cost least, whether they fit or not, and the search resolves the overloads. Its
*reluctance* to let a job pay more is steered so that the jobs in conflict dwindle as the time runs out.
"""

from collections.abc import Callable, Iterator
from copy import copy
from math import exp

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.overload_grid import OverloadGrid
from ddcopt.search.steering import similar_jobs

Progress = Callable[[int], float]  # how much of the work is over, from 0 to 1, given the moves made
_MOVES_PER_CALL = 500
_MOST_RELUCTANCE = 3
_STEERING = 20  # over the whole time, the reluctance can change by a factor of e to this power
_FIRST_CONFLICTS = 0.5
_RESOLVED_BY = 0.85  # as parts of the jobs, and of the time
_THRIFT = 0.6  # the weight of the LP's prices beside a class's own cost
_SHARE_SENT_BACK = 0.05  # of the jobs that pay too much, each time that all fits
_NEGLIGIBLE_EXCESS = 1e-2
_GRID_GAP = 20  # the cells are as fine as for a makespan that is one part in this many above its bound
_FLOW_SLACK = 2  # mean lengths by which a job may end later than before


def packed_plans(
    priced: CostLayout, finish_by: int | None, plans: np.ndarray, rng: np.random.Generator, progress: Progress
) -> Iterator[np.ndarray]:
    """Plans that fit the grid of time before any deadline. They are not always cheaper than those before."""
    packing = _Packing(priced, finish_by, plans, rng)
    moves = 0
    reluctance = 1.0
    part_before = 0.0
    conflicts = 0
    packing.send_to_cheapest(1)
    while (part := progress(moves)) < 1:
        tolerated = _FIRST_CONFLICTS * len(plans) * max(0, 1 - part / _RESOLVED_BY) ** 1.5
        change = _STEERING * (part - part_before) * (-1 if conflicts > tolerated else 1)
        reluctance = min(_MOST_RELUCTANCE, reluctance * exp(change))
        part_before = part
        made, conflicts = packing.resolve(reluctance)
        moves += max(made, _MOVES_PER_CALL // 10)
        if not conflicts:
            yield packing.plans_in_ticks()
            if not packing.overpaying().any():
                return
            packing.send_to_cheapest(_SHARE_SENT_BACK)


class _Packing:
    """Plans on a grid that starts at the first release. A class's *excess* is its pay above the least."""

    def __init__(
        self, priced: CostLayout, finish_by: int | None, plans: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._priced = priced
        self._rng = rng
        self._origin = int(priced.layout.heads.min())
        layout = copy(priced.layout)
        costs = priced.costs
        plans = plans.copy()
        firsts = priced.layout.firsts[:-1]
        layout.heads = layout.heads - self._origin
        plans[:, START] -= self._origin
        makespan = layout.makespan(plans)
        lengths = layout.lengths(plans)
        horizon = makespan + makespan // 5 if finish_by is None else finish_by - self._origin
        self._wanted_starts = np.maximum(layout.heads, priced.starts - self._origin).astype(np.int64)
        if costs.per_tick:
            latest = (
                np.maximum(plans[:, START], self._wanted_starts) + lengths + int(_FLOW_SLACK * lengths.mean())
            )
            layout.tails = np.maximum(layout.tails, horizon - latest)
        if costs.per_tick or layout.heads.any():
            layout.alike = similar_jobs(layout, self._wanted_starts / max(1, lengths.mean()))
        self._grid = grid = OverloadGrid(layout, plans, makespan - makespan // _GRID_GAP, rng)
        self._target = horizon // grid.cell
        self._dues = (costs.dues - self._origin) // grid.cell
        payment = costs.of_class + _THRIFT * costs.price + costs.per_tick * priced.lengths
        self._excess = (payment - np.minimum.reduceat(payment, firsts)[priced.owner]) / priced.payment
        self._cheapest = np.lexsort((payment, priced.owner))[firsts]
        self._cells = np.maximum(1, -(-priced.lengths // grid.cell))
        self._mean_cells = self._cells[plans[:, CLASS]].mean()
        # The moves charge a class's price for each of its cells, so this makes them charge its excess.
        self._price = self._excess * self._mean_cells / self._cells / PARAMETERS.area_cost
        layout.catalogue = layout.catalogue._replace(price=self._price.copy())

    def resolve(self, reluctance: float) -> tuple[int, int]:
        """Gives the moves made, and the jobs still in conflict."""
        grid = self._grid
        costs = self._priced.costs
        grid.layout.catalogue.price[:] = self._price * reluctance
        scale = reluctance * self._mean_cells / self._priced.payment
        grid.charge_for_time(scale * costs.per_tick * grid.cell, scale * costs.if_late, self._dues)
        return grid.resolve(_MOVES_PER_CALL)

    def overpaying(self) -> np.ndarray:
        """By job, whether another class or an earlier start would cost it less."""
        grid = self._grid
        costs = self._priced.costs
        starts = grid.plans[:, START]
        classes = grid.plans[:, CLASS]
        waiting = costs.per_tick * (starts * grid.cell - self._wanted_starts).clip(0)
        lateness = costs.if_late * (starts + self._cells[classes] > self._dues)
        return self._excess[classes] + (waiting + lateness) / self._priced.payment > _NEGLIGIBLE_EXCESS

    def send_to_cheapest(self, share: float) -> None:
        """Move this share of the overpaying jobs, with no regard to overloads."""
        grid = self._grid
        priced = self._priced
        rng = self._rng
        for job in np.flatnonzero(self.overpaying() & (rng.random(len(grid.plans)) < share)).tolist():
            grid.plans[job] = priced.plan_in_class(self._cheapest[job], grid.plans[job], rng)
            if priced.costs.per_tick or priced.costs.if_late:
                grid.plans[job, START] = self._wanted_starts[job] // grid.cell
        grid.aim(self._target)

    def plans_in_ticks(self) -> np.ndarray:
        """A copy of the plans on the problem's clock."""
        plans = self._grid.plans.copy()
        plans[:, START] = self._origin + plans[:, START] * self._grid.cell
        return plans
