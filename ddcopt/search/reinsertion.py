"""One worker's schedule for ruin and recreate, and the calls of its kernels."""

from collections.abc import Callable

import numpy as np

from ddcopt.problem.classes import OutOfTime
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.drawing_kernel import START, USE_COUNT
from ddcopt.search.reinsertion_kernel import ABSENT, MOST_REMOVED, Draft, insert_in_order, ruin_and_recreate
from ddcopt.search.timeline_kernel import FREE, TIME, Timelines

_FIRST_ROOM = 8
_DRAWS_PER_CALL = 20_000
DRAWS = 16


class Reinsertion:
    """It is not for two threads at once. `costs` may be replaced between two calls of `load`."""

    def __init__(self, priced: CostLayout, rng: np.random.Generator) -> None:
        self.layout = priced.layout
        self.costs = priced.costs
        jobs = len(self.layout.durations)
        width = self.layout.plan_width
        resources = len(self.layout.resources)
        # A span that doubles leaves as much behind as it holds, and holds at most twice what it needs. So
        # neither booking all jobs nor one move takes more than this many new steps.
        one_filling = 4 * (2 * jobs * int(self.layout.catalogue.classes[:, USE_COUNT].max()) + 3 * resources)
        self._most_steps = _FIRST_ROOM * (resources + 1) + one_filling
        steps = np.zeros((self._most_steps + 3 * one_filling, 2), np.int64)
        plans, best = np.zeros((2, jobs, width), np.int64)
        starts, ends, nearby = np.zeros((3, jobs), np.int64)
        self._draft = Draft(
            lines=Timelines(np.zeros((resources + 1, 3), np.int64), steps),
            plans=plans,
            starts=starts,
            ends=ends,
            paid=np.zeros(jobs),
            best=best,
            totals=np.zeros(2),
            removed=np.zeros(MOST_REMOVED, np.int64),
            saved=np.zeros((MOST_REMOVED, width), np.int64),
            trial=np.zeros(width, np.int64),
            nearby=nearby,
            rng=rng.integers(2**62, size=1),
        )
        self._rank = np.argsort(self.layout.problem.topological_order)

    @property
    def best(self) -> tuple[float, np.ndarray]:
        """The least cost since the last `load`, and its plans."""
        return float(self._draft.totals[1]), self._draft.best.copy()

    def load(
        self,
        plans: np.ndarray,
        key: np.ndarray | None = None,
        draws: int = 0,
        thrift: float = 1.0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Schedule the jobs by rising key, each as early as it fits in its plan's placement or a drawn one.

        By default this shifts valid plans left, which raises no cost.
        """
        self._book_all(plans, plans[:, START] if key is None else key, draws, thrift, should_stop)
        self._draft.totals[1], self._draft.best[:] = self._draft.totals[0], self._draft.plans

    def anneal(self, moves: int, temperature: float, thrift: float) -> None:
        """Make about so many moves. `thrift` is the weight of the prices in judging a move."""
        draft = self._draft
        catalogue = self.layout.catalogue
        made = ruin_and_recreate(
            catalogue, self.costs, draft, moves, DRAWS, temperature, thrift, self._most_steps
        )
        if made < moves:
            self.shift_left()

    def shift_left(self) -> None:
        """Start every job as early as the jobs before it allow, which also tidies the timelines."""
        draft = self._draft
        self._book_all(draft.plans, draft.plans[:, START], 0, 0.0, lambda: False)
        if draft.totals[0] < draft.totals[1]:
            draft.totals[1], draft.best[:] = draft.totals[0], draft.plans

    def _book_all(
        self, plans: np.ndarray, key: np.ndarray, draws: int, thrift: float, should_stop: Callable[[], bool]
    ) -> None:
        draft = self._draft
        order = self._in_order(key)
        spans, steps = draft.lines
        spans[:] = 0, 1, _FIRST_ROOM
        spans[:, 0] = np.arange(len(spans)) * _FIRST_ROOM
        steps[spans[:-1, 0], TIME] = 0
        steps[spans[:-1, 0], FREE] = self.layout.capacity
        draft.plans[:] = plans
        draft.starts[:] = ABSENT
        draft.ends[:] = ABSENT
        for some in np.array_split(order, 1 + len(order) * draws // _DRAWS_PER_CALL):
            if should_stop():
                raise OutOfTime
            insert_in_order(self.layout.catalogue, self.costs, draft, some, draws, thrift)
        draft.totals[0] = draft.paid.sum()

    def _in_order(self, key: np.ndarray) -> np.ndarray:
        problem = self.layout.problem
        if len(self.layout.catalogue.related):
            keys = key.tolist()
            for job in problem.topological_order:
                keys[job] = max([keys[job], *(keys[other] for other in problem.predecessors[job])])
            key = np.array(keys)
        return np.lexsort((self._rank, key))
