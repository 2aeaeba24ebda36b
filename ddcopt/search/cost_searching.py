"""The search for a sum over the jobs: cycles on all the workers, each from the best schedule so far."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock

import numpy as np

from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.objectives.goal import Goal
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.schedule import Schedule
from ddcopt.search.cheap_packing import Progress, packed_plans
from ddcopt.search.cost_layout import CostLayout
from ddcopt.search.layout import PlannedSchedule
from ddcopt.search.reinsertion import Reinsertion

_MOVES_PER_CALL = 500
_FIRST_DRAWS = 60
_HOTTEST = 0.03
_COLDEST = 0.001  # as parts of a job's payment
_HEAT_FOR_FEW_JOBS = 0.5
_THRIFT = 0.3
_GUIDED_SHARE = 0.7
_SHARE_FOR_OFFERS = 0.03


class CostSearch:
    """The kernels and the bounds must be ready, and the run must have a schedule that the goal allows.

    Building it raises `OutOfTime` if the run stops first. One thread at a time may call it.
    """

    def __init__(self, bounds: CostBounds, goal: Goal) -> None:
        self.run = bounds.run
        self._goal = goal
        self._lp = bounds.lp
        self._workers: list[tuple[Reinsertion, np.random.Generator]] = []
        self._priced = CostLayout(bounds, goal, np.random.default_rng(self.run.options.seed))
        self._known: Schedule | None = None  # the run's schedule that was last taken over
        self._cost = np.inf
        self._plans = self._priced.first_plans
        self._lock = Lock()
        self._next_offer = 0.0
        self._offered = self._plans
        self._is_guided = goal.cost is not None and (goal.cost.depends_on_time or goal.finish_by is not None)
        self._take_over()
        with suppress(OutOfTime):
            self._construct()
        self._offer()

    def for_seconds(self, seconds: float, workers: int, suggested: None = None) -> None:
        """One cycle. The threads report their schedules as they go, so it does not repeat exactly."""
        began = self.run.seconds
        self._cycle(workers, lambda _: (self.run.seconds - began) / seconds, report=True)

    def for_moves(self, moves: int, workers: int) -> None:
        """One cycle of `moves` for each worker. They report at its end, in order, so it repeats exactly."""
        self._cycle(workers, lambda made: made / moves if moves else 1, report=False)

    def _cycle(self, workers: int, progress: Progress, report: bool) -> None:
        self._take_over()
        start = self._plans

        def search(number: int) -> tuple[float, np.ndarray]:
            best = np.inf, start
            with self.run.stopping_on_error():
                for best in self._improve(*self._workers[number], start, progress):
                    if report:
                        self._keep(*best)
            return best

        self._worker(workers - 1)
        with ThreadPoolExecutor(workers) as threads, self.run.stopping_on_error():
            for found in list(threads.map(search, range(workers))):
                self._keep(*found)
        self._offer()

    def _improve(
        self, worker: Reinsertion, rng: np.random.Generator, plans: np.ndarray, progress: Progress
    ) -> Iterator[tuple[float, np.ndarray]]:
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
                return 1 if self.run.should_stop() else progress(made) / _GUIDED_SHARE

            for packed in packed_plans(self._priced, self._goal.finish_by, plans, rng, guided_progress):
                worker.load(packed)
                if worker.best[0] < least:
                    least, plans = worker.best
                    yield worker.best
        worker.load(plans)
        while progress(moves) < 1 and not self.run.should_stop():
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
        worker = self._worker(0)
        costs = self._priced.costs
        starts = costs.heads if self._lp is None else self._lp.starts
        durations = costs.durations.min(axis=1)
        for part, thrift in ((0.5, 1.0), (0.0, 0.7), (1.0, 0.7)):
            worker.load(self._plans, starts + part * durations, _FIRST_DRAWS, thrift, self.run.should_stop)
            self._keep(*worker.best)

    def _take_over(self) -> None:
        """Go on from a better schedule that someone else has found."""
        schedule, value = self.run.best()
        worker = self._worker(0)
        if self._goal.cost is None:  # the makespan must come below the best
            for each, _ in self._workers:
                each.costs = each.costs._replace(latest_ends=value - 1 - self._priced.layout.tails)
            worker.load(self._plans)
            self._cost = worker.best[0]
        if schedule is not self._known and not isinstance(schedule, PlannedSchedule):
            self._known, plans = schedule, self._priced.plans_near(schedule)
            if plans is not None:
                worker.load(plans)
                self._keep(*worker.best)

    def _keep(self, cost: float, plans: np.ndarray) -> None:
        with self._lock:
            if cost < self._cost:
                self._cost = cost
                self._plans = plans
        if time.monotonic() >= self._next_offer or self.run.options.iterations is not None:
            self._offer()

    def _offer(self) -> None:
        """The run values a schedule anew, which takes long for many jobs."""
        with self._lock:
            if self._plans is not self._offered:
                began = time.monotonic()
                self._offered = self._plans
                self.run.offer_schedule(PlannedSchedule(self._priced.layout, self._plans), source="search")
                self._next_offer = began + (time.monotonic() - began) / _SHARE_FOR_OFFERS

    def _worker(self, number: int) -> Reinsertion:
        while len(self._workers) <= number:
            rng = np.random.default_rng([self.run.options.seed, len(self._workers)])
            self._workers.append((Reinsertion(self._priced, rng), rng))
            self._workers[-1][0].costs = self._workers[0][0].costs
        return self._workers[number][0]
