"""The search for a short schedule: set a target below the best makespan, resolve the overloads, and go on.

`dispatched_plans` builds the first schedule. `CapacitySearch` lowers the capacity in the same way.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import ceil

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.classes import OutOfTime
from ddcopt.search.dispatch_kernel import STARTED, JobColumns, Offers, Queues, dispatch
from ddcopt.search.drawing_kernel import FIRST_AFTER, FIRST_BEFORE, START
from ddcopt.search.guided_search import TargetGrid
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.searching import Progress, Search, Suggestion, Timeline

_MOST_OFFERS = 300  # placements that fit, among which the dispatcher picks a set
_STEPS_PER_CALL = 100  # of the dispatcher; a kernel cannot be interrupted, so each call must be short

_MOST_FAILURES = 4  # in a row: before any size is met, or at the size just below the best


class MakespanSearch(Search[Timeline]):
    """It begins with the dispatcher's schedule, and shortens it by guided local search."""

    def __init__(self, bounds: BoundSequence) -> None:
        super().__init__(run := bounds.run)
        self.layout = Layout(bounds, run.should_stop)
        self._prefers_dispatcher = run.options.iterations is None
        areas = np.sort(self.layout.least_areas)
        largest_areas = areas[-PARAMETERS.most_jobs_to_try :]
        self._few_jobs_decide = largest_areas.sum() >= PARAMETERS.deciding_area * areas.sum()
        halfway = run.time_left / 2

        def draws() -> int:
            return PARAMETERS.hurried_dispatch_draws if run.time_left < halfway else PARAMETERS.dispatch_draws

        self._own_best = self._dispatched(draws)
        self._last_start: int | None = None  # the best makespan when the last cycle began
        self._keep(self._own_best)
        if not run.should_stop():
            self._repair(self._own_best)

    def _dispatched(self, draws: Callable[[], int]) -> np.ndarray:
        run = self.run
        return dispatched_plans(self.layout, run.lower_bound or 0, self._worker(0)[1], draws, run.should_stop)

    def _new_memory(self, rng: np.random.Generator) -> Timeline:
        return Timeline(self.layout)

    def _starts(self, workers: int, suggested: Suggestion | None) -> list[np.ndarray]:
        """The best plans, except that the first cycle prefers the dispatcher's to slightly shorter ones.

        Where few jobs decide, a cycle that follows a fruitless one begins from a new schedule.
        """
        longest_kept = self.run.best()[1] * (1 + PARAMETERS.dispatch_allowance)
        keeps_its_own = self._prefers_dispatcher and self.layout.makespan(self._own_best) <= longest_kept
        self._prefers_dispatcher = False
        if not keeps_its_own and (schedule := self._schedule_from_elsewhere()):
            self._repair(self.layout.plans_near(schedule))
        starts = [self._own_best] * workers
        if self._few_jobs_decide and self._last_start == self.run.value:
            with suppress(OutOfTime):
                starts = [self._dispatched(lambda: PARAMETERS.hurried_dispatch_draws) for _ in starts]
        self._last_start = self.run.value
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
        self._keep(repaired)
        return repaired

    def _improve(
        self, memory: Timeline, rng: np.random.Generator, plans: np.ndarray, progress: Progress
    ) -> Iterator[np.ndarray]:
        """Lower the target makespan whenever all jobs fit, and raise it again when they do not for long."""
        layout = self.layout
        run = self.run
        best = layout.makespan(plans)
        grid = TargetGrid(layout, plans, run.lower_bound or 0, rng)
        if self._few_jobs_decide:  # their best schedule may need placements that waste area
            grid.change_settings(area_cost=PARAMETERS.area_cost * rng.random())
        last_met = grid.most + 1
        step = PARAMETERS.first_step
        moves = moves_at_target = conflicts = 0
        while True:
            is_over = progress(moves) >= 1
            if moves and (is_over or not conflicts):
                plans = memory.repair(grid.plans, lambda: progress(0) >= 1)
                last_met = grid.target
                if layout.makespan(plans) < best:
                    best = layout.makespan(plans)
                    yield plans
            bound = run.lower_bound or 0
            to_beat = -(-min(best, run.best()[1]) // grid.cell)
            lowest = max(grid.least, bound // grid.cell)
            if is_over or best <= bound or last_met <= lowest:
                return
            # Rounding up to long cells can leave no room at all below the best makespan.
            highest = (to_beat if grid.cell == 1 else last_met) - 1
            target = grid.target
            if not conflicts:
                target = min(target, to_beat)
                target -= 1 + int((target - lowest) * step)
            elif moves_at_target > PARAMETERS.moves_per_target * len(plans):
                step /= 2
                target += 1 + min(highest - target - 1, int((target - lowest) * step))
            target = max(lowest, min(target, highest))
            if target != grid.target or not moves:
                grid.set_target(target)
                moves_at_target = 0
            made, conflicts = grid.resolve()
            moves += max(1, made)
            moves_at_target += made

    def _keep(self, plans: np.ndarray, is_last: bool = False) -> None:
        if self.layout.makespan(plans) < self.layout.makespan(self._own_best):
            self._own_best = plans
        schedule = PlannedSchedule(self.layout, plans)
        self.run.offer_schedule(schedule, self.layout.true_makespan(plans), "search")


def dispatched_plans(
    layout: Layout,
    bound: int,
    rng: np.random.Generator,
    draws: Callable[[], int],
    should_stop: Callable[[], bool],
) -> np.ndarray:
    """A whole schedule, or `OutOfTime`. `draws` says how many placements to draw for each free place."""
    jobs = len(layout.durations)
    area = layout.least_areas
    by_release = np.argsort(layout.heads, kind="stable")
    work = JobColumns(
        layout.durations,
        layout.heads,
        layout.tails,
        layout.menu_of,
        area,
        by_release,
        PARAMETERS.lag_weight,
        PARAMETERS.length_weight,
    )
    area_left = np.append(np.bincount(layout.menu_of, area), area.sum())
    ready, place_in_ready, running, ends, ended = np.zeros((5, jobs), np.int64)
    queues = Queues(
        counts=np.zeros(STARTED + 1, np.int64),
        free=layout.capacity.copy(),
        blockers=1 + layout.catalogue.jobs[:, FIRST_AFTER] - layout.catalogue.jobs[:, FIRST_BEFORE],
        ready=ready,
        place_in_ready=place_in_ready,
        running=running,
        ends=ends,
        ended=ended,
        area_left=np.array([area_left, area_left]),
        plans=np.zeros((jobs, layout.plan_width), np.int64),
    )
    offers = Offers(
        plans=np.zeros((_MOST_OFFERS, layout.plan_width), np.int64),
        jobs=np.zeros(_MOST_OFFERS, np.int64),
        values=np.zeros(_MOST_OFFERS),
        lists=np.zeros((3, _MOST_OFFERS), np.int64),
        rng=rng.integers(2**62, size=1),
        sets_tried=PARAMETERS.sets_tried,
    )
    catalogue = layout.catalogue._replace(odds=layout.dispatch_odds)
    while not dispatch(catalogue, work, queues, offers, float(bound), draws(), _STEPS_PER_CALL):
        if should_stop():
            raise OutOfTime
    return queues.plans


class CapacitySearch:
    """The same search at a fixed deadline, where it lowers the capacity and not the makespan.

    `plans` end by the deadline at the size `best`, once there is one.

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
        # The grid's length follows its first plans, and must reach the deadline.
        stretched = self.plans.copy()
        stretched[:, START] += max(0, deadline - layout.makespan(stretched))
        self._grid = TargetGrid(layout, stretched, deadline, rng)
        self._try_size(self.size)

    def run(self, low: int, should_stop: Callable[[], bool]) -> bool:
        """Go on until told to stop, and seek no size below `low`. Says whether more time could help."""
        while self._failures < _MOST_FAILURES and (self.best is None or self.best > low):
            if should_stop():
                return True
            made, conflicts = self._grid.resolve()
            self._moves += max(1, made)
            if (
                not conflicts
                or self._moves > PARAMETERS.moves_per_target * len(self.plans) * 2**self._failures
            ):
                self._try_size(self._next_size(low, has_met=self._keep(should_stop)))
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

    def _try_size(self, size: int) -> None:
        self.size = size
        self._moves = 0
        self._layout.set_capacity(self._capacity_at(size))
        self._grid.set_target(self._deadline // self._grid.cell)
