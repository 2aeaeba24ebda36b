"""Exact schedules from an order of the jobs: the first one, and the repair of what the grid suggests."""

from collections.abc import Callable

import numpy as np

from ddcopt.search.drawing_kernel import CLASS, START, USE_COUNT
from ddcopt.search.layout import Layout
from ddcopt.search.timeline_kernel import FREE, TIME, Timelines, place_in_order

_FIRST_ROOM = 8
_JOBS_PER_CALL = 500
_THRIFT = 2.0  # ticks of delay that a tick of a mean job's priced area is worth


class Timeline:
    """Not for use from two threads at once."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.layout, self.rng = layout, rng
        count, jobs = len(layout.resources), len(layout.durations)
        # A span that doubles leaves as much behind as it holds, and holds at most twice what it needs.
        steps = 8 * jobs * int(layout.catalogue.classes[:, USE_COUNT].max()) + 2 * _FIRST_ROOM * count + 1
        self._lines = Timelines(np.zeros((count + 1, 3), np.int64), np.zeros((steps, 2), np.int64))
        self._scratch = np.zeros((1, layout.plan_width), np.int64)
        self._state = rng.integers(2**62, size=1)
        self._rank = np.argsort(layout.problem.topological_order)
        self._no_draws = np.zeros(jobs, np.int64)

    def first_plans(self, draws: int, hurry: Callable[[], bool]) -> np.ndarray:
        """Long chains and large jobs first, each in the best of some drawn placements."""
        layout, catalogue = self.layout, self.layout.catalogue
        chances = np.diff(catalogue.odds, prepend=0) % 1
        likeliest = [
            a + int(chances[a:b].argmax()) for a, b in zip(layout.firsts, layout.firsts[1:], strict=False)
        ]
        plans = layout.plans_in(np.array(likeliest)[layout.shape_of])
        lengths = layout.lengths(plans)
        size = lengths * catalogue.price[plans[:, CLASS]] ** 0.5
        key = layout.heads - layout.tails - size * self.rng.uniform(0.9, 1.1, len(size))
        self.place(plans, key, self._no_draws + draws, hurry=hurry)
        return plans

    def place(
        self,
        plans: np.ndarray,
        key: np.ndarray,
        draws: np.ndarray | None = None,
        *,
        backward: bool = False,
        hurry: Callable[[], bool] = lambda: False,
    ) -> None:
        """Schedule the jobs by rising key, as far as precedence allows. In a hurry, they draw less."""
        layout, (spans, steps) = self.layout, self._lines
        spans[:] = 0, 1, _FIRST_ROOM
        spans[:, 0] = np.arange(len(spans)) * _FIRST_ROOM
        steps[spans[:-1, 0], TIME], steps[spans[:-1, 0], FREE] = 0, layout.capacity
        order = self._in_order(key, backward)
        ready = self._no_draws if backward else layout.heads
        draws = self._no_draws if draws is None else draws
        for first in range(0, len(order), _JOBS_PER_CALL):
            draws = np.minimum(draws, 2) if hurry() else draws
            place_in_order(
                layout.catalogue,
                self._lines,
                layout.durations,
                ready,
                plans,
                order[first : first + _JOBS_PER_CALL],
                draws,
                _THRIFT,
                backward,
                self._scratch,
                self._state,
            )

    def tighten(self, plans: np.ndarray) -> np.ndarray:
        """Push all jobs right, then left, for as long as that shortens the schedule."""
        layout = self.layout
        while True:
            trial = plans.copy()
            for backward in (True, False):
                self.place(trial, -trial[:, START] - layout.lengths(trial), backward=backward)
            if layout.makespan(trial) >= layout.makespan(plans):
                return plans
            plans = trial

    def _in_order(self, key: np.ndarray, backward: bool) -> np.ndarray:
        problem = self.layout.problem
        if len(self.layout.catalogue.related):
            keys, before = key.tolist(), problem.successors if backward else problem.predecessors
            for job in problem.topological_order[:: -1 if backward else 1]:
                for other in before[job]:
                    keys[job] = max(keys[job], keys[other])
            key = np.array(keys)
        return np.lexsort((-self._rank if backward else self._rank, key))
