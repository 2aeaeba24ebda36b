"""Exact schedules from placements and an order of the jobs: the repair of what the grid suggests."""

from collections.abc import Callable

import numpy as np

from ddcopt.search.drawing_kernel import START, USE_COUNT
from ddcopt.search.layout import Layout
from ddcopt.search.timeline_kernel import FREE, TIME, Timelines, place_in_order

_FIRST_ROOM = 8
_MOST_ROUNDS = 8


class Timeline:
    """Each resource's free amount over time, in exact ticks. It is not for two threads at once."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        count = len(layout.resources)
        jobs = len(layout.durations)
        # A span that doubles leaves as much behind as it holds, and holds at most twice what it needs.
        steps = 8 * jobs * int(layout.catalogue.classes[:, USE_COUNT].max()) + 2 * _FIRST_ROOM * count + 1
        self._lines = Timelines(np.zeros((count + 1, 3), np.int64), np.zeros((steps, 2), np.int64))
        self._rank = np.argsort(layout.problem.topological_order)

    def repair(self, plans: np.ndarray, should_stop: Callable[[], bool]) -> np.ndarray:
        """Delay whatever overlaps; then push all jobs right, and left, for as long as that gains."""
        layout = self.layout
        plans = plans.copy()
        self._place(plans, plans[:, START], backward=False)
        for _ in range(_MOST_ROUNDS):
            if should_stop():
                break
            trial = plans.copy()
            for backward in (True, False):
                self._place(trial, -trial[:, START] - layout.lengths(trial), backward)
            if layout.makespan(trial) >= layout.makespan(plans):
                break
            plans = trial
        return plans

    def _place(self, plans: np.ndarray, key: np.ndarray, backward: bool) -> None:
        """Schedule the jobs by rising key, as far as precedence allows."""
        layout = self.layout
        (spans, steps) = self._lines
        spans[:] = 0, 1, _FIRST_ROOM
        spans[:, 0] = np.arange(len(spans)) * _FIRST_ROOM
        steps[spans[:-1, 0], TIME] = 0
        steps[spans[:-1, 0], FREE] = layout.capacity
        order = self._in_order(key, backward)
        ready = layout.heads * (not backward)
        place_in_order(layout.catalogue, self._lines, layout.durations, ready, plans, order, backward)

    def _in_order(self, key: np.ndarray, backward: bool) -> np.ndarray:
        problem = self.layout.problem
        if len(self.layout.catalogue.related):
            keys = key.tolist()
            before = problem.successors if backward else problem.predecessors
            for job in problem.topological_order[:: -1 if backward else 1]:
                for other in before[job]:
                    keys[job] = max(keys[job], keys[other])
            key = np.array(keys)
        return np.lexsort((-self._rank if backward else self._rank, key))
