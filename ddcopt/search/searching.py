"""The search of one run: cycles on all the workers, each from the best schedule that anyone has found."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking
from ddcopt.search.dispatching import dispatched_plans
from ddcopt.search.drawing_kernel import START
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.tightening import shorter_plans
from ddcopt.search.timeline import Timeline


class _Worker(NamedTuple):
    timeline: Timeline
    rng: np.random.Generator


class Search:
    """The kernels and the bounds must be ready, and the run must have a schedule.

    Building it raises `OutOfTime` if the run stops first. One thread at a time may call it.
    """

    def __init__(self, bounds: BoundSequence) -> None:
        self.run = run = bounds.run
        self.layout = Layout(bounds, run.should_stop)
        self._workers: list[_Worker] = []
        self._known: Schedule | None = None  # the run's schedule that was last offered or taken over
        self._has_cycled = False
        (timeline, rng) = self._worker(0)
        halfway = run.time_left / 2

        def draws() -> int:
            return PARAMETERS.hurried_dispatch_draws if run.time_left < halfway else PARAMETERS.dispatch_draws

        self._own_best = dispatched_plans(self.layout, run.lower_bound or 0, rng, draws, run.should_stop)
        self._offer(self._own_best)
        if not run.should_stop():
            self._offer(timeline.repair(self._own_best, run.should_stop))

    def for_seconds(
        self, seconds: float, workers: int, suggested: Mapping[int, Booking] | None = None
    ) -> None:
        """One cycle. The threads report each schedule at once, so it does not repeat exactly.

        With `suggested` bookings, one worker begins with those jobs first, on their pools and in their order.
        """
        run = self.run
        deadline = self.run.seconds + seconds
        starts = [self._next_start()] * workers
        if suggested:
            starts[0] = self._around(suggested)
            self._offer(starts[0])
        self._cycle(starts, lambda _: run.should_stop() or run.seconds >= deadline, self._wanted, self._offer)

    def for_moves(self, moves: int, workers: int) -> None:
        """One cycle of `moves` for each worker. They report at its end, in order, so it repeats exactly."""
        wanted = self._wanted()

        def is_over(made: float) -> bool:
            return self.run.should_stop() or made >= moves

        for plans in self._cycle([self._best_plans()] * workers, is_over, lambda: wanted, lambda _: None):
            self._offer(plans)

    def _cycle(
        self,
        starts: list[np.ndarray],
        is_over: Callable[[float], bool],
        wanted: Callable[[], tuple[int, int]],
        report: Callable[[np.ndarray], None],
    ) -> list[np.ndarray]:
        """Each worker searches from its own start. Gives each one's best."""

        def search(worker: _Worker, start: np.ndarray) -> np.ndarray:
            plans = start
            with self.run.stopping_on_error():
                for plans in shorter_plans(
                    worker.timeline, start, worker.rng, is_over=is_over, wanted=wanted
                ):
                    report(plans)
            return plans

        with ThreadPoolExecutor(len(starts)) as threads, self.run.stopping_on_error():
            return list(threads.map(search, [self._worker(number) for number in range(len(starts))], starts))

    def _wanted(self) -> tuple[int, int]:
        return self.run.lower_bound or 0, self.run.best()[1]

    def _offer(self, plans: np.ndarray) -> None:
        if self.layout.makespan(plans) < self.layout.makespan(self._own_best):
            self._own_best = plans
        self.run.offer_schedule(
            PlannedSchedule(self.layout, plans), self.layout.true_makespan(plans), "search"
        )

    def _worker(self, number: int) -> _Worker:
        while len(self._workers) <= number:
            rng = np.random.default_rng([self.run.options.seed, len(self._workers)])
            self._workers.append(_Worker(Timeline(self.layout), rng))
        return self._workers[number]

    def _next_start(self) -> np.ndarray:
        """The best plans, except that the first cycle prefers the dispatcher's to slightly shorter ones."""
        is_first = not self._has_cycled
        self._has_cycled = True
        longest_kept = self.run.best()[1] * (1 + PARAMETERS.dispatch_allowance)
        if is_first and self.layout.makespan(self._own_best) <= longest_kept:
            return self._own_best
        return self._best_plans()

    def _best_plans(self) -> np.ndarray:
        """The search's own best plans, after it has taken over a better schedule from elsewhere."""
        schedule, _ = self.run.best()
        if schedule is not self._known and not isinstance(schedule, PlannedSchedule):
            self._known = schedule
            self._offer(
                self._worker(0).timeline.repair(self.layout.plans_near(schedule), self.run.should_stop)
            )
        return self._own_best

    def _around(self, bookings: Mapping[int, Booking]) -> np.ndarray:
        plans = self._own_best.copy()
        plans[:, START] += self.layout.makespan(plans)  # the repair takes the jobs by rising start
        for job, booking in bookings.items():
            plan = self.layout.plan(job, booking.start, booking.footprint)
            if plan is not None:
                plans[job] = plan
        return self._worker(0).timeline.repair(plans, self.run.should_stop)
