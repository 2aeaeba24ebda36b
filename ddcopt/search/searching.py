"""The search of one run: cycles on all the workers, each from the best schedule that anyone has found."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.ladder import Ladder
from ddcopt.search.dispatching import dispatched_plans
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.squeeze import squeeze
from ddcopt.search.timeline import Timeline

_DRAWS, _HURRIED_DRAWS = 1500, 30


class _Line(NamedTuple):
    """What one thread searches with."""

    timeline: Timeline
    rng: np.random.Generator


class Search:
    """The kernels must be ready. One thread at a time may call it."""

    def __init__(self, run: Run, ladder: Ladder) -> None:
        self.run, self.layout = run, Layout(run.problem, ladder.prices, ladder.mix)
        self._lines: list[_Line] = []
        (timeline, rng), halfway = self._line(0), run.time_left / 2

        def draws() -> int:
            return _HURRIED_DRAWS if run.interrupted or run.time_left < halfway else _DRAWS

        self._own_best = dispatched_plans(self.layout, run.lower_bound or 0, rng, draws)
        self._offer(self._own_best)
        self._offer(timeline.repair(self._own_best, run.should_stop))

    def for_seconds(self, seconds: float, workers: int) -> None:
        """One cycle. The threads report each schedule at once, so it does not repeat exactly."""
        run, deadline = self.run, self.run.seconds + seconds
        self._cycle(
            workers, lambda _: run.should_stop() or run.seconds >= deadline, self._wanted, self._offer
        )

    def for_moves(self, moves: int, workers: int) -> None:
        """One cycle of `moves` for each worker. They report at its end, in order, so it repeats exactly."""
        wanted = self._wanted()

        def is_over(made: float) -> bool:
            return self.run.should_stop() or made >= moves

        for plans in self._cycle(workers, is_over, lambda: wanted, lambda _: None):
            self._offer(plans)

    def _cycle(
        self,
        workers: int,
        is_over: Callable[[float], bool],
        wanted: Callable[[], tuple[int, int]],
        report: Callable[[np.ndarray], None],
    ) -> list[np.ndarray]:
        """Each worker searches its own copy of the best schedule. Gives each copy's best."""
        start = self._best_plans()

        def search(line: _Line) -> np.ndarray:
            plans = start
            with self.run.stopping_on_error():
                for plans in squeeze(line.timeline, start, line.rng, is_over=is_over, wanted=wanted):
                    report(plans)
            return plans

        with ThreadPoolExecutor(workers) as threads, self.run.stopping_on_error():
            return list(threads.map(search, [self._line(number) for number in range(workers)]))

    def _wanted(self) -> tuple[int, int]:
        return self.run.lower_bound or 0, self.run.best()[1]

    def _offer(self, plans: np.ndarray) -> None:
        makespan = self.layout.makespan(plans)
        if makespan < self.layout.makespan(self._own_best):
            self._own_best = plans
        self.run.offer_schedule(PlannedSchedule(self.layout, plans), makespan)

    def _line(self, number: int) -> _Line:
        while len(self._lines) <= number:
            rng = np.random.default_rng([self.run.options.seed, len(self._lines)])
            self._lines.append(_Line(Timeline(self.layout), rng))
        return self._lines[number]

    def _best_plans(self) -> np.ndarray:
        schedule, makespan = self.run.best()
        if makespan < self.layout.makespan(self._own_best):
            rows = [self.layout.plan(job, booking) for job, booking in enumerate(schedule)]
            if None not in rows:
                self._offer(np.array(rows, np.int64))
        return self._own_best
