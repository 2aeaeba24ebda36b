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
from ddcopt.search.reinsertion_kernel import ABSENT, MOST_REMOVED, Draft, insert_in_order, ruin_and_recreate
from ddcopt.search.searching import Found, Progress, Search, Suggestion, Timeline

_DRAWS_PER_CALL = 20_000  # a kernel cannot be interrupted, so each call must be short
_DRAWS = 16  # placements that a move tries for each job that returns

_FIRST_DRAWS = 60  # placements tried for each job of a first schedule
_FIRST_TEMPERATURE = 0.03  # of the annealing, as a part of the mean job's payment
_LAST_TEMPERATURE = 0.001  # likewise; the temperature falls geometrically
_TEMPERATURE_TIMES_JOBS = 0.5  # divided by the number of jobs, it adds to the first temperature
_PRICE_WEIGHT = 0.3  # of the LP's prices in judging a move; it falls to 0 during a cycle
_GUIDED_SHARE = 0.7  # of a cycle, for the guided local search before the annealing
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
        plans, best = np.zeros((2, jobs, width), np.int64)
        starts, ends, nearby = np.zeros((3, jobs), np.int64)
        self._draft = Draft(
            lines=self._timeline.lines,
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

    @property
    def best(self) -> tuple[float, np.ndarray]:
        """The least cost since the last `load`, and its plans."""
        return float(self._draft.totals[1]), self._draft.best.copy()

    def load(
        self,
        plans: np.ndarray,
        key: np.ndarray | None = None,
        draws: int = 0,
        price_weight: float = 1.0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Schedule the jobs by rising key, each as early as it fits in its plan's placement or a drawn one.

        By default this shifts valid plans left, which raises no cost.
        """
        self._book_all(plans, plans[:, START] if key is None else key, draws, price_weight, should_stop)
        self._keep_as_best()

    def anneal(self, moves: int, temperature: float, price_weight: float) -> None:
        """Make about so many moves. `price_weight` is the weight of the prices in judging a move."""
        made = ruin_and_recreate(
            self.layout.catalogue,
            self.costs,
            self._draft,
            moves,
            _DRAWS,
            temperature,
            price_weight,
            self._timeline.most_steps,
        )
        if made < moves:
            self.shift_left()

    def shift_left(self) -> None:
        """Start every job as early as the jobs before it allow, which also tidies the timelines."""
        draft = self._draft
        self._book_all(draft.plans, draft.plans[:, START], 0, 0.0, lambda: False)
        if draft.totals[0] < draft.totals[1]:
            self._keep_as_best()

    def _keep_as_best(self) -> None:
        draft = self._draft
        draft.totals[1] = draft.totals[0]
        draft.best[:] = draft.plans

    def _book_all(
        self,
        plans: np.ndarray,
        key: np.ndarray,
        draws: int,
        price_weight: float,
        should_stop: Callable[[], bool],
    ) -> None:
        draft = self._draft
        order = self._timeline.in_order(key)
        self._timeline.clear()
        draft.plans[:] = plans
        draft.starts[:] = ABSENT
        draft.ends[:] = ABSENT
        for some in np.array_split(order, 1 + len(order) * draws // _DRAWS_PER_CALL):
            if should_stop():
                raise OutOfTime
            insert_in_order(self.layout.catalogue, self.costs, draft, some, draws, price_weight)
        draft.totals[0] = draft.paid.sum()


class CostSearch(Search[Reinsertion]):
    """It begins with schedules in the orders that the LP suggests, and improves them by ruin and recreate."""

    def __init__(self, bounds: BoundSequence) -> None:
        super().__init__(bounds.run)
        self._question = question = self.run.question
        lp = bounds.lp if isinstance(bounds, CostBounds) else None
        self._priced = CostLayout(bounds, lp, np.random.default_rng(self.run.options.seed))
        self._cost = np.inf
        self._plans = self._offered = self._priced.first_plans
        self._lock = Lock()
        self._next_offer = 0.0
        self._is_guided = question.cost is not None and (
            question.cost.depends_on_time or question.finish_by is not None
        )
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
    ) -> Iterator[Found]:
        """Ever cheaper plans: by the guided search where jobs compete for time, and then by annealing."""
        moves = 0
        least = np.inf
        begin = 0.0
        first_temperature = _FIRST_TEMPERATURE + _TEMPERATURE_TIMES_JOBS / len(plans)
        if self._is_guided:
            worker.load(plans)
            least = worker.best[0]
            begin = _GUIDED_SHARE
            first_temperature = first_temperature / 3

            def guided_progress(made: int) -> float:
                nonlocal moves
                moves = made
                return progress(made) / _GUIDED_SHARE

            for packed in _packed_plans(self._priced, self._question.finish_by, plans, rng, guided_progress):
                worker.load(packed)
                if worker.best[0] < least:
                    least, plans = worker.best
                    yield worker.best
        worker.load(plans)
        while progress(moves) < 1:
            part = max(0.0, progress(moves) - begin) / (1 - begin)
            temperature = (
                self._priced.payment * first_temperature * (_LAST_TEMPERATURE / first_temperature) ** part
            )
            worker.anneal(MOVES_PER_CALL, temperature, _PRICE_WEIGHT * (1 - part))
            moves += MOVES_PER_CALL
            if worker.costs.per_tick:
                worker.shift_left()
            if worker.best[0] < least:
                least = worker.best[0]
                yield worker.best

    def _construct(self) -> None:
        """Schedule all jobs afresh, in the order of their middles, their starts and their ends in the LP."""
        worker = self._worker(0)[0]
        durations = self._priced.costs.durations.min(axis=1)
        for part, price_weight in ((0.5, 1.0), (0.0, 0.7), (1.0, 0.7)):
            worker.load(
                self._plans,
                self._priced.starts + part * durations,
                _FIRST_DRAWS,
                price_weight,
                self.run.should_stop,
            )
            self._keep(*worker.best)

    def _take_over(self) -> None:
        """Go on from a better schedule that someone else has found."""
        value = self.run.best()[1]
        worker = self._worker(0)[0]
        if self._question.cost is None:  # the makespan must come below the best
            for each, _ in self._workers:
                each.costs = each.costs._replace(latest_ends=value - 1 - self._priced.layout.tails)
            worker.load(self._plans)
            self._cost = worker.best[0]
        if schedule := self._schedule_from_elsewhere():
            plans = self._priced.plans_near(schedule)
            if plans is not None:
                worker.load(plans)
                self._keep(*worker.best)

    def _keep(self, value: float, plans: np.ndarray, is_last: bool = False) -> None:
        with self._lock:
            if value < self._cost:
                self._cost = value
                self._plans = plans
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
        if costs.per_tick:
            latest = (
                np.maximum(plans[:, START], self._wanted_starts) + lengths + int(_FLOW_SLACK * lengths.mean())
            )
            layout.tails = np.maximum(layout.tails, horizon - latest)
        if costs.per_tick or layout.heads.any():
            layout.swap_partners = similar_jobs(layout, self._wanted_starts / max(1, lengths.mean()))
        self._grid = grid = TargetGrid(layout, plans, makespan - makespan // _GRID_GAP, rng)
        self._target = horizon // grid.cell
        self._dues = grid.arrays.window[:, 2] = (costs.dues - self._origin) // grid.cell
        payment = costs.of_class + _PACKING_PRICE_WEIGHT * costs.price + costs.per_tick * priced.lengths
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
        costs = self._priced.costs
        grid.layout.catalogue.price[:] = self._price * cost_weight
        scale = cost_weight * self._mean_cells / self._priced.payment
        grid.change_settings(
            delay_cost=float(scale * costs.per_tick * grid.cell), late_cost=float(scale * costs.if_late)
        )
        return grid.resolve()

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
        grid.set_target(self._target)

    def plans_in_ticks(self) -> np.ndarray:
        """A copy of the plans on the problem's clock."""
        plans = self._grid.plans.copy()
        plans[:, START] = self._origin + plans[:, START] * self._grid.cell
        return plans
