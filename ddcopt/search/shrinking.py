"""The guided local search at a fixed deadline. What it lowers is the capacity, and not the makespan."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.search.dispatching import dispatched_plans
from ddcopt.search.drawing_kernel import START
from ddcopt.search.layout import Layout
from ddcopt.search.overload_grid import OverloadGrid
from ddcopt.search.timeline import Timeline

_MOVES_PER_CALL = 500
_MOST_FAILURES = 4  # in a row: before any size is met, or at the size just below the best


class CapacitySearch:
    """`plans` end by the deadline at the size `best`, once there is one.

    The layout belongs to the first of the `sizes`, and must have been built for a capacity that varies.
    `capacity_at` gives the capacities of each size. Building raises `OutOfTime` if `should_stop` says so.
    """

    def __init__(
        self,
        layout: Layout,
        deadline: int,
        capacity_at: Callable[[int], Sequence[int]],
        sizes: range,
        rng: np.random.Generator,
        should_stop: Callable[[], bool],
    ) -> None:
        self._layout = layout
        self._deadline = deadline
        self._capacity_at = capacity_at
        self._sizes = sizes
        self.best: int | None = None
        self.size = sizes[min(len(sizes) - 1, ceil(sizes.start * PARAMETERS.first_step))]
        self._step = PARAMETERS.first_step
        self._moves = 0
        self._failures = 0
        self._timeline = Timeline(layout)
        layout.set_capacity(capacity_at(self.size))
        self.plans = dispatched_plans(layout, deadline, rng, lambda: PARAMETERS.dispatch_draws, should_stop)
        stretched = (
            self.plans.copy()
        )  # the grid's length follows its first plans, and must reach the deadline
        stretched[:, START] += max(0, deadline - layout.makespan(stretched))
        self._grid = OverloadGrid(layout, stretched, deadline, rng)
        self._aim(self.size)

    def run(self, low: int, should_stop: Callable[[], bool]) -> bool:
        """Go on until told to stop, and seek no size below `low`. Says whether more time could help."""
        while self._failures < _MOST_FAILURES and (self.best is None or self.best > low):
            if should_stop():
                return True
            made, conflicts = self._grid.resolve(_MOVES_PER_CALL)
            self._moves += max(1, made)
            if not conflicts or self._moves > PARAMETERS.patience * len(self.plans) * 2**self._failures:
                self._aim(self._next_size(low, has_met=self._keep(should_stop)))
        return False

    def _keep(self, should_stop: Callable[[], bool]) -> bool:
        """The grid rounds, so only the exact repair of its plans says whether they end in time."""
        plans = self._timeline.repair(self._grid.plans, should_stop)
        if self._layout.makespan(plans) > self._deadline:
            return False
        self.best = self.size
        self.plans = plans
        return True

    def _next_size(self, low: int, has_met: bool) -> int:
        if self.best is None:
            self._failures += 1
            return min(self._sizes[-1], 2 * self.size - self._sizes.start + 1)
        if has_met:
            self._failures = 0
        elif self.size == self.best - 1:
            self._failures += 1
        else:
            self._step /= 2
        return max(self._sizes.start, self.best - max(1, round((self.best - low) * self._step)))

    def _aim(self, size: int) -> None:
        self.size = size
        self._moves = 0
        self._layout.set_capacity(self._capacity_at(size))
        self._grid.aim(self._deadline // self._grid.cell)
