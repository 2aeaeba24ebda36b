"""The search for the makespan: aim below the best one, resolve the overloads, and aim lower again."""

from collections.abc import Callable, Iterator

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.search.dispatching import dispatched_plans
from ddcopt.search.drawing_kernel import START
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.overload_grid import OverloadGrid
from ddcopt.search.searching import Found, Progress, Search, Suggestion
from ddcopt.search.timeline import Timeline

_MOVES_PER_CALL = 500


class MakespanSearch(Search[Timeline]):
    """It begins with the dispatcher's schedule, and shortens it by guided local search."""

    def __init__(self, bounds: BoundSequence) -> None:
        super().__init__(run := bounds.run)
        self.layout = Layout(bounds, run.should_stop)
        self._prefers_dispatcher = run.options.iterations is None
        halfway = run.time_left / 2

        def draws() -> int:
            return PARAMETERS.hurried_dispatch_draws if run.time_left < halfway else PARAMETERS.dispatch_draws

        rng = self._worker(0)[1]
        self._own_best = dispatched_plans(self.layout, run.lower_bound or 0, rng, draws, run.should_stop)
        self._keep(self.layout.makespan(self._own_best), self._own_best)
        if not run.should_stop():
            self._repair(self._own_best)

    def _new_memory(self, rng: np.random.Generator) -> Timeline:
        return Timeline(self.layout)

    def _starts(self, workers: int, suggested: Suggestion | None) -> list[np.ndarray]:
        """The best plans, except that the first cycle prefers the dispatcher's to slightly shorter ones."""
        longest_kept = self.run.best()[1] * (1 + PARAMETERS.dispatch_allowance)
        keeps_its_own = self._prefers_dispatcher and self.layout.makespan(self._own_best) <= longest_kept
        self._prefers_dispatcher = False
        if not keeps_its_own and (schedule := self._schedule_from_elsewhere()):
            self._repair(self.layout.plans_near(schedule))
        starts = [self._own_best] * workers
        if suggested:
            plans = self._own_best.copy()
            plans[:, START] += self.layout.makespan(plans)  # the repair takes the jobs by rising start
            for job, booking in suggested.items():
                plans[job] = self.layout.plan(job, booking.start, booking.footprint) or plans[job]
            starts[0] = self._repair(plans)
        return starts

    def _repair(self, plans: np.ndarray) -> np.ndarray:
        """Make plans valid, and keep them."""
        repaired = self._worker(0)[0].repair(plans, self.run.should_stop)
        self._keep(self.layout.makespan(repaired), repaired)
        return repaired

    def _improve(
        self, memory: Timeline, rng: np.random.Generator, plans: np.ndarray, progress: Progress
    ) -> Iterator[Found]:
        def wanted() -> tuple[int, int]:
            return self.run.lower_bound or 0, self.run.best()[1]

        for shorter in shorter_plans(
            memory, plans, rng, is_over=lambda moves: progress(moves) >= 1, wanted=wanted
        ):
            yield self.layout.makespan(shorter), shorter

    def _keep(self, value: float, plans: np.ndarray, is_last: bool = False) -> None:
        if value < self.layout.makespan(self._own_best):
            self._own_best = plans
        schedule = PlannedSchedule(self.layout, plans)
        self.run.offer_schedule(schedule, self.layout.true_makespan(plans), "search")


def shorter_plans(
    timeline: Timeline,
    plans: np.ndarray,
    rng: np.random.Generator,
    *,
    is_over: Callable[[int], bool],
    wanted: Callable[[], tuple[int, int]],
) -> Iterator[np.ndarray]:
    """Ever shorter schedules, starting from valid plans.

    Args:
        is_over: whether to stop, given the moves made so far.
        wanted: the lower bound, and the makespan to beat.
    """
    layout = timeline.layout
    best = timeline.layout.makespan(plans)
    grid = OverloadGrid(layout, plans, wanted()[0], rng)
    solved = grid.most + 1
    step = PARAMETERS.first_step  # `solved` is the last target that was met
    moves = moves_at_target = conflicts = 0
    while True:
        over = is_over(moves)
        if moves and (over or not conflicts):
            plans = timeline.repair(grid.plans, lambda: is_over(0))
            solved = grid.target
            if layout.makespan(plans) < best:
                best = layout.makespan(plans)
                yield plans
        bound, to_beat = wanted()
        to_beat = -(-min(best, to_beat) // grid.cell)
        lowest = max(grid.least, bound // grid.cell)
        if over or best <= bound or solved <= lowest:
            return
        # Rounding up to long cells can leave no room at all below the best makespan.
        highest = (to_beat if grid.cell == 1 else solved) - 1
        target = grid.target
        if not conflicts:
            target = min(target, to_beat)
            target -= 1 + int((target - lowest) * step)
        elif moves_at_target > PARAMETERS.patience * len(plans):
            step /= 2
            target += 1 + min(highest - target - 1, int((target - lowest) * step))
        target = max(lowest, min(target, highest))
        if target != grid.target or not moves:
            grid.aim(target)
            moves_at_target = 0
        made, conflicts = grid.resolve(_MOVES_PER_CALL)
        moves = moves + max(1, made)
        moves_at_target = moves_at_target + made
