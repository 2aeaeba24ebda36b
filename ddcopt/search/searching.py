"""The search of one run: cycles on all the workers, each from the best schedule that anyone has found."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.prices import Prices
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.squeeze import squeeze
from ddcopt.search.tangle import most_windows
from ddcopt.search.timeline import Timeline

_FIRST_DRAWS = 50


class Search:
    """The kernels must be ready. One thread at a time may call it."""

    def __init__(self, run: Run, prices: Prices) -> None:
        self.run, self.layout = run, Layout(run.problem, prices)
        self._timelines: list[Timeline] = []
        self._own_best: np.ndarray | None = None

    def for_seconds(self, seconds: float, workers: int, should_stop: Callable[[], bool]) -> None:
        """One cycle. The threads report each schedule at once, so it does not repeat exactly."""
        run, plans = self.run, self._best_plans()
        started, seconds = time.monotonic(), min(seconds, run.time_left)

        def spent(_: int) -> float:
            return 1.0 if should_stop() or not seconds else (time.monotonic() - started) / seconds

        def line(timeline: Timeline, windows: int, threads: ThreadPoolExecutor) -> list[np.ndarray]:
            for better in squeeze(
                timeline, plans, spent=spent, wanted=self._wanted, windows=windows, threads=threads
            ):
                self._offer(better)
            return []

        self._side_by_side(line, plans, workers)

    def for_moves(self, moves: int, workers: int) -> None:
        """One cycle of `moves` for each worker. They report at its end, in order, so it repeats exactly."""
        run, plans = self.run, self._best_plans()
        wanted = self._wanted()

        def line(timeline: Timeline, windows: int, threads: ThreadPoolExecutor) -> list[np.ndarray]:
            def spent(made: int) -> float:
                return 1.0 if run.should_stop() or not moves else made / (moves * windows)

            last: list[np.ndarray] = []
            for better in squeeze(
                timeline, plans, spent=spent, wanted=lambda: wanted, windows=windows, threads=threads
            ):
                last = [better]
            return last

        self._side_by_side(line, plans, workers)

    def _side_by_side(
        self,
        line: Callable[[Timeline, int, ThreadPoolExecutor], list[np.ndarray]],
        plans: np.ndarray,
        workers: int,
    ) -> None:
        """As many workers as can share a schedule do; more than that search schedules of their own."""
        lines = -(-workers // most_windows(self.layout, plans))
        shares = [(workers + number) // lines for number in range(lines)]
        with ThreadPoolExecutor(workers + lines) as threads, self.run.stopping_on_error():
            running = [
                threads.submit(line, self._timeline(n), share, threads) for n, share in enumerate(shares)
            ]
            found = [plans for future in running for plans in future.result()]
        for plans in found:
            self._offer(plans)

    def _wanted(self) -> tuple[int, int]:
        return self.run.lower_bound or 0, self.run.best()[1]

    def _offer(self, plans: np.ndarray) -> None:
        makespan = self.layout.makespan(plans)
        if self._own_best is None or makespan < self.layout.makespan(self._own_best):
            self._own_best = plans
        self.run.offer_schedule(PlannedSchedule(self.layout, plans), makespan)

    def _timeline(self, number: int) -> Timeline:
        while len(self._timelines) <= number:
            rng = np.random.default_rng([self.run.options.seed, len(self._timelines)])
            self._timelines.append(Timeline(self.layout, rng))
        return self._timelines[number]

    def _best_plans(self) -> np.ndarray:
        run = self.run
        if self._own_best is None:
            halfway = run.time_left / 2
            self._offer(
                self._timeline(0).first_plans(
                    _FIRST_DRAWS, lambda: run.interrupted or run.time_left < halfway
                )
            )
        assert self._own_best is not None
        schedule, makespan = run.best()
        if makespan < self.layout.makespan(self._own_best):
            rows = [self.layout.plan(job, booking) for job, booking in enumerate(schedule)]
            if None not in rows:
                self._offer(np.array(rows, np.int64))
        return self._own_best
