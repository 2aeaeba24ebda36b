"""The search for a sum over the jobs: cycles on all the workers, each from the best schedule so far."""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock

import numpy as np

from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.classes import OutOfTime
from ddcopt.search.cheap_packing import packed_plans
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.layout import PlannedSchedule
from ddcopt.search.reinsertion import Reinsertion
from ddcopt.search.searching import Found, Progress, Search, Suggestion

_MOVES_PER_CALL = 500
_FIRST_DRAWS = 60
_HOTTEST = 0.03
_COLDEST = 0.001  # as parts of a job's payment
_HEAT_FOR_FEW_JOBS = 0.5
_THRIFT = 0.3
_GUIDED_SHARE = 0.7
_SHARE_FOR_OFFERS = 0.03


class CostSearch(Search[Reinsertion]):
    """It begins with schedules in the orders that the LP suggests, and improves them by ruin and recreate."""

    def __init__(self, bounds: BoundSequence) -> None:
        super().__init__(bounds.run)
        self._question = question = self.run.question
        self._lp = bounds.lp if isinstance(bounds, CostBounds) else None
        self._priced = CostLayout(bounds, self._lp, np.random.default_rng(self.run.options.seed))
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
        hottest = _HOTTEST + _HEAT_FOR_FEW_JOBS / len(plans)
        if self._is_guided:
            worker.load(plans)
            least = worker.best[0]
            begin = _GUIDED_SHARE
            hottest = hottest / 3

            def guided_progress(made: int) -> float:
                nonlocal moves
                moves = made
                return progress(made) / _GUIDED_SHARE

            for packed in packed_plans(self._priced, self._question.finish_by, plans, rng, guided_progress):
                worker.load(packed)
                if worker.best[0] < least:
                    least, plans = worker.best
                    yield worker.best
        worker.load(plans)
        while progress(moves) < 1:
            part = max(0.0, progress(moves) - begin) / (1 - begin)
            temperature = self._priced.payment * hottest * (_COLDEST / hottest) ** part
            worker.anneal(_MOVES_PER_CALL, temperature, _THRIFT * (1 - part))
            moves += _MOVES_PER_CALL
            if worker.costs.per_tick:
                worker.shift_left()
            if worker.best[0] < least:
                least = worker.best[0]
                yield worker.best

    def _construct(self) -> None:
        """Schedule all jobs afresh, in some orders that the LP suggests."""
        worker = self._worker(0)[0]
        costs = self._priced.costs
        starts = costs.heads if self._lp is None else self._lp.starts
        durations = costs.durations.min(axis=1)
        for part, thrift in ((0.5, 1.0), (0.0, 0.7), (1.0, 0.7)):
            worker.load(self._plans, starts + part * durations, _FIRST_DRAWS, thrift, self.run.should_stop)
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
