"""The search for a sum over the jobs: guided local search where jobs compete, and then ruin and recreate."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from math import exp
from threading import Lock

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.classes import OutOfTime
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.guided_search import MOVES_PER_CALL, TargetGrid
from ddcopt.search.layout import PlannedSchedule, similar_jobs
from ddcopt.search.reinsertion_kernel import (
    ABSENT,
    FROM,
    MOST_REMOVED,
    UNTIL,
    Draft,
    insert_in_order,
    price_plans,
    ruin_and_recreate,
)
from ddcopt.search.searching import Progress, Search, Suggestion, Timeline

_DRAWS_PER_CALL = 20_000  # a kernel cannot be interrupted, so each call must be short
_DRAWS = 16  # placements that a move tries for each job that returns

_FIRST_DRAWS = 60  # placements tried for each job of a first schedule
_FIRST_TEMPERATURE = 0.03  # of the annealing, as a part of the mean job's payment
_LAST_TEMPERATURE = 0.001  # likewise; the temperature falls geometrically
_TEMPERATURE_TIMES_JOBS = 0.5  # divided by the number of jobs, it adds to the first temperature
_WAITING_TEMPERATURES = (0.4, 0.02)  # the first and the last where waiting costs, times the mean job's delay
_COOLER_AFTER_GUIDED = 4  # it divides the first temperature, so that the guided search's packing survives
# The part of the moves in which a job jumps the queue, and the most waiting jobs that it then removes.
# Each of them tries other placements where there are any, which makes long moves slow.
_JUMPS_WITHOUT_CHOICE = (0.8, 50)
_JUMPS_WITH_CHOICE = (0.4, 12)
_FEWEST_IN_FOCUS = 300  # jobs that may move at one time. Few move quickly, and many can move far
_MOST_IN_FOCUS = 3000
_PRICE_WEIGHT = 0.3  # of the LP's prices in judging a move; it falls to 0 during a cycle
_GUIDED_SHARE = 0.7  # of a cycle, for the guided local search before the annealing
_NEGLIGIBLE_GAIN = 1e-6  # below it, a difference of costs may be the noise of floats
_SHARE_FOR_OFFERS = 0.03  # of the time, for handing schedules to the run

# The guided local search for a sum. It weighs what the jobs pay by `cost_weight`, beside the overloads.
_MOST_COST_WEIGHT = 3
_COST_WEIGHT_RATE = 20  # over the whole time, the cost_weight can change by a factor of e to this power
_FIRST_CONFLICTS = 0.5  # the part of the jobs that may be in conflict at first
_RESOLVED_BY = 0.85  # the part of the time after which no conflict is tolerated
_PACKING_PRICE_WEIGHT = 0.6  # the weight of the LP's prices beside a class's own cost
_SHARE_SENT_BACK = 0.05  # of the jobs that pay too much, each time that all fits
_NEGLIGIBLE_EXCESS = 1e-2  # of the mean payment; a job that pays no more above its least stays where it is
_GRID_GAP = 20  # the cells are as fine as for a makespan that is one part in this many above its bound
_FLOW_SLACK = 2  # mean lengths by which a job may end later than before


class Reinsertion:
    """One worker's schedule for ruin and recreate. `costs` may be replaced between two calls of `load`."""

    def __init__(self, priced: CostLayout, rng: np.random.Generator) -> None:
        self.layout = priced.layout
        self.costs = priced.costs
        jobs = len(self.layout.durations)
        width = self.layout.plan_width
        self._timeline = Timeline(self.layout, spare_fillings=3)
        starts, ends, nearby = np.zeros((3, jobs), np.int64)
        self.draft = Draft(
            lines=self._timeline.lines,
            plans=np.zeros((jobs, width), np.int64),
            starts=starts,
            ends=ends,
            paid=np.zeros(jobs),
            movable=np.arange(jobs),
            span=np.array([0, ABSENT]),
            removed=np.zeros(MOST_REMOVED, np.int64),
            saved=np.zeros((MOST_REMOVED, width), np.int64),
            trial=np.zeros(width, np.int64),
            keys=np.zeros(MOST_REMOVED),
            nearby=nearby,
            rng=rng.integers(2**62, size=1),
        )
        has_choice = priced.has_choice
        self._jumps = (
            (_JUMPS_WITH_CHOICE if has_choice else _JUMPS_WITHOUT_CHOICE) if priced.mean_slope else (0.0, 0)
        )

    def load(
        self,
        plans: np.ndarray,
        key: np.ndarray | None = None,
        draws: int = 0,
        price_weight: float = 1.0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> np.ndarray:
        """Schedule the jobs by rising key, each as early as it fits in its plan's placement or a drawn one.

        By default this shifts valid plans left, which raises no cost. Gives a copy of the new plans.
        """
        self.draft.plans[:] = plans
        self.draft.span[:] = 0, ABSENT
        order = self._timeline.in_order(plans[:, START] if key is None else key)
        self._book(order[:0], order, draws, price_weight, should_stop)
        return self.draft.plans.copy()

    def draw_stretch(self, rng: np.random.Generator) -> tuple[int, int]:
        """The first job and the number of jobs for `focus`. Long waits are drawn more often."""
        draft = self.draft
        jobs = len(draft.starts)
        count = min(jobs, int(_FEWEST_IN_FOCUS * (_MOST_IN_FOCUS / _FEWEST_IN_FOCUS) ** rng.random()))
        odds = np.cumsum(np.cbrt((draft.paid - self.costs.least).clip(0))[np.argsort(draft.starts)])
        middle = np.searchsorted(odds, rng.random() * odds[-1])
        return int(np.clip(middle - count // 2, 0, jobs - count)), count

    def focus(self, first: int, count: int) -> None:
        """Shift left some jobs that follow one another by their starts, and let only those move from now on.

        The timelines then hold only the time around them, which makes a move quick in a long log.
        """
        draft = self.draft
        order = self._timeline.in_order(draft.starts)
        movable = order[first : first + count]
        draft.span[FROM] = draft.starts[order[first - count]] if first > count else 0
        beyond = order[first + 2 * count :][:1]
        draft.span[UNTIL] = max(draft.ends[movable].max(), draft.starts[beyond[0]]) if len(beyond) else ABSENT
        is_fixed = (draft.starts < draft.span[UNTIL]) & (draft.ends > draft.span[FROM])
        is_fixed[movable] = False
        self._book(order[is_fixed[order]], movable, 0, 0.0, lambda: False)

    def anneal(self, moves: int, temperature: float, price_weight: float) -> None:
        """Make at most so many moves. `price_weight` is the weight of the prices in judging a move."""
        ruin_and_recreate(
            self.layout.catalogue,
            self.costs,
            self.draft,
            moves,
            _DRAWS,
            temperature,
            price_weight,
            self._timeline.most_steps,
            *self._jumps,
        )

    def _book(
        self,
        fixed: np.ndarray,
        order: np.ndarray,
        draws: int,
        price_weight: float,
        should_stop: Callable[[], bool],
    ) -> None:
        self.draft = draft = self.draft._replace(movable=order)
        self._timeline.clear()
        draft.starts[order] = draft.ends[order] = ABSENT
        for some in np.array_split(order, 1 + len(order) * draws // _DRAWS_PER_CALL):
            if should_stop():
                raise OutOfTime
            insert_in_order(self.layout.catalogue, self.costs, draft, fixed, some, draws, price_weight)
            fixed = fixed[:0]

    def better_parts(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Partition crossover: in each stretch of time where two schedules differ, the cheaper plans.

        A stretch ends at a tick that no job with two different plans crosses, in either or between them. So
        the stretches cannot disturb one another. If `other` is nowhere cheaper, this gives `one` itself.
        """
        both = np.stack([one, other])
        ends = np.zeros(both.shape[:2], np.int64)
        paid = np.zeros(both.shape[:2])
        for side in range(2):
            price_plans(self.layout.catalogue, self.costs, both[side], ends[side], paid[side])
        starts = both[:, :, START].min(axis=0)
        jobs = np.flatnonzero((one != other).any(axis=1))
        jobs = jobs[np.argsort(starts[jobs])]
        reached = np.maximum.accumulate(ends.max(axis=0)[jobs])
        stretch = np.cumsum(starts[jobs] > np.append(-1, reached[:-1]))
        gains = np.bincount(stretch, (paid[0] - paid[1])[jobs]) > _NEGLIGIBLE_GAIN
        taken = jobs[gains[stretch]]
        both[0, taken] = other[taken]
        return both[0] if len(taken) else one


class CostSearch(Search[Reinsertion]):
    """It begins with schedules in the orders that the LP suggests, and improves them by ruin and recreate."""

    def __init__(self, bounds: BoundSequence) -> None:
        super().__init__(bounds.run)
        self._question = question = self.run.question
        lp = bounds.lp if isinstance(bounds, CostBounds) else None
        self._priced = CostLayout(bounds, lp, np.random.default_rng(self.run.options.seed))
        self._offered = self._priced.first_plans
        self._plans = self._worker(0)[0].load(self._offered)
        self._lock = Lock()
        self._next_offer = 0.0
        self._is_guided = question.cost is not None and self._priced.suits_grid()
        self._take_over()
        with suppress(OutOfTime):
            self._construct()
        self._offer()

    def _new_memory(self, rng: np.random.Generator) -> Reinsertion:
        worker = Reinsertion(self._priced, rng)
        if self._workers:
            worker.costs = self._workers[0][0].costs
        return worker

    def _starts(self, workers: int, suggested: Suggestion | None) -> list[np.ndarray]:
        self._take_over()
        return [self._plans] * workers

    def _improve(
        self, worker: Reinsertion, rng: np.random.Generator, plans: np.ndarray, progress: Progress
    ) -> Iterator[np.ndarray]:
        """Ever cheaper plans: by the guided search where jobs compete for places, and then by annealing."""
        priced = self._priced
        moves = 0
        begin = 0.0
        best = worker.load(plans)
        if self._is_guided:
            begin = _GUIDED_SHARE

            def guided_progress(made: int) -> float:
                nonlocal moves
                moves = made
                return progress(made) / begin

            for packed in _packed_plans(priced, self._question.finish_by, plans, rng, guided_progress):
                best = worker.better_parts(best, worker.load(packed))
                yield best
            worker.load(best)
        temperatures = priced.payment * np.array([_FIRST_TEMPERATURE, _LAST_TEMPERATURE])
        if priced.mean_slope:
            excess = max(_NEGLIGIBLE_GAIN, (worker.draft.paid - worker.costs.least).mean())
            temperatures = excess * np.array(_WAITING_TEMPERATURES)
        temperatures[0] += priced.payment * _TEMPERATURE_TIMES_JOBS / len(plans)
        if begin:
            temperatures[0] /= _COOLER_AFTER_GUIDED
        while (part := max(0.0, progress(moves) - begin) / (1 - begin)) < 1:
            worker.focus(*(worker.draw_stretch(rng) if priced.mean_slope else (0, len(plans))))
            temperature = temperatures[0] * (temperatures[1] / temperatures[0]) ** part
            worker.anneal(MOVES_PER_CALL, temperature, _PRICE_WEIGHT * (1 - part))
            moves += MOVES_PER_CALL
            better = worker.better_parts(best, worker.draft.plans)
            if better is not best:
                best = better
                yield best

    def _construct(self) -> None:
        """Schedule all jobs afresh, in the order of their middles, their starts and their ends in the LP."""
        worker = self._worker(0)[0]
        durations = self._priced.costs.durations.min(axis=1)
        for part, price_weight in ((0.5, 1.0), (0.0, 0.7), (1.0, 0.7)):
            plans = worker.load(
                self._plans,
                self._priced.starts + part * durations,
                _FIRST_DRAWS,
                price_weight,
                self.run.should_stop,
            )
            self._keep(plans)

    def _take_over(self) -> None:
        """Go on from a better schedule that someone else has found."""
        value = self.run.best()[1]
        worker = self._worker(0)[0]
        if self._question.cost is None:  # the makespan must come below the best
            for each, _ in self._workers:
                each.costs = each.costs._replace(latest_ends=value - 1 - self._priced.layout.tails)
        if schedule := self._schedule_from_elsewhere():
            plans = self._priced.plans_near(schedule)
            if plans is not None:
                self._keep(worker.load(plans))

    def _keep(self, plans: np.ndarray, is_last: bool = False) -> None:
        with self._lock:
            self._plans = self._worker(0)[0].better_parts(self._plans, plans)
        if is_last or time.monotonic() >= self._next_offer or self.run.options.iterations is not None:
            self._offer()

    def _offer(self) -> None:
        """The run values a schedule anew, which takes long for many jobs."""
        with self._lock:
            if self._plans is not self._offered:
                began = time.monotonic()
                self._offered = self._plans
                self.run.offer_schedule(PlannedSchedule(self._priced.layout, self._plans), source="search")
                self._next_offer = began + (time.monotonic() - began) / _SHARE_FOR_OFFERS


def _packed_plans(
    priced: CostLayout, finish_by: int | None, plans: np.ndarray, rng: np.random.Generator, progress: Progress
) -> Iterator[np.ndarray]:
    """Plans that fit the grid of time before any deadline. They are not always cheaper than those before.

    Jobs are put where they would cost least, whether they fit or not, and the guided local search resolves
    the overloads. The weight of the costs falls while too many jobs are in conflict, and rises otherwise. The
    number that is tolerated dwindles as the time runs out.
    """
    packing = _Packing(priced, finish_by, plans, rng)
    moves = 0
    cost_weight = 1.0
    part_before = 0.0
    conflicts = 0
    packing.send_to_cheapest(1)
    while (part := progress(moves)) < 1:
        tolerated = _FIRST_CONFLICTS * len(plans) * max(0, 1 - part / _RESOLVED_BY) ** 1.5
        change = _COST_WEIGHT_RATE * (part - part_before) * (-1 if conflicts > tolerated else 1)
        cost_weight = min(_MOST_COST_WEIGHT, cost_weight * exp(change))
        part_before = part
        made, conflicts = packing.resolve(cost_weight)
        moves += max(made, MOVES_PER_CALL // 10)
        if not conflicts:
            yield packing.plans_in_ticks()
            if not packing.overpaying().any():
                return
            packing.send_to_cheapest(_SHARE_SENT_BACK)


class _Packing:
    """Plans on a grid that starts at the first release. A class's *excess* is its payment above the least."""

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
        if priced.mean_slope:
            latest = (
                np.maximum(plans[:, START], self._wanted_starts) + lengths + int(_FLOW_SLACK * lengths.mean())
            )
            layout.tails = np.maximum(layout.tails, horizon - latest)
        if priced.mean_slope or layout.heads.any():
            layout.swap_partners = similar_jobs(layout, self._wanted_starts / max(1, lengths.mean()))
        self._grid = grid = TargetGrid(layout, plans, makespan - makespan // _GRID_GAP, rng)
        self._target = horizon // grid.cell
        self._dues = grid.arrays.window[:, 2] = (costs.dues - self._origin) // grid.cell
        payment = (
            costs.of_class
            + _PACKING_PRICE_WEIGHT * costs.price
            + costs.per_tick[priced.owner] * priced.lengths
        )
        self._excess = (payment - np.minimum.reduceat(payment, firsts)[priced.owner]) / priced.payment
        self._cheapest = np.lexsort((payment, priced.owner))[firsts]
        self._cells = np.maximum(1, -(-priced.lengths // grid.cell))
        self._mean_cells = self._cells[plans[:, CLASS]].mean()
        # The moves charge a class's price for each of its cells, so this makes them charge its excess.
        self._price = self._excess * self._mean_cells / self._cells / PARAMETERS.area_cost
        layout.catalogue = layout.catalogue._replace(price=self._price.copy())

    def resolve(self, cost_weight: float) -> tuple[int, int]:
        """Gives the moves made, and the jobs still in conflict."""
        grid = self._grid
        grid.layout.catalogue.price[:] = self._price * cost_weight
        scale = cost_weight * self._mean_cells / self._priced.payment
        grid.change_settings(
            delay_cost=float(scale * self._priced.mean_slope * grid.cell),
            late_cost=float(scale * self._priced.mean_step),
        )
        return grid.resolve()

    def overpaying(self) -> np.ndarray:
        """By job, whether another class or an earlier start would cost it less."""
        grid = self._grid
        costs = self._priced.costs
        starts = grid.plans[:, START]
        classes = grid.plans[:, CLASS]
        waiting = costs.per_tick * (starts * grid.cell - self._wanted_starts).clip(0)
        lateness = self._priced.mean_step * (starts + self._cells[classes] > self._dues)
        return self._excess[classes] + (waiting + lateness) / self._priced.payment > _NEGLIGIBLE_EXCESS

    def send_to_cheapest(self, share: float) -> None:
        """Move this share of the overpaying jobs, with no regard to overloads."""
        grid = self._grid
        priced = self._priced
        rng = self._rng
        for job in np.flatnonzero(self.overpaying() & (rng.random(len(grid.plans)) < share)).tolist():
            grid.plans[job] = priced.plan_in_class(self._cheapest[job], grid.plans[job], rng)
            if priced.mean_slope or priced.mean_step:
                grid.plans[job, START] = self._wanted_starts[job] // grid.cell
        grid.set_target(self._target)

    def plans_in_ticks(self) -> np.ndarray:
        """A copy of the plans on the problem's clock."""
        plans = self._grid.plans.copy()
        plans[:, START] = self._origin + plans[:, START] * self._grid.cell
        return plans
