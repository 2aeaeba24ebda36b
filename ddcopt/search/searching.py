"""The driver of the compiled searches: cycles on all the workers, each from the best schedule so far."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking
from ddcopt.search.layout import PlannedSchedule

Progress = Callable[[int], float]  # from the moves made to the part of the cycle that is over
Suggestion = Mapping[int, Booking]
Memory = TypeVar("Memory")  # what one worker keeps for itself
Found = tuple[float, np.ndarray]  # what the search minimises, and the plans that have that value


class Search(ABC, Generic[Memory]):
    """The kernels and the bounds must be ready, and the run must have a schedule.

    Building a search raises `OutOfTime` if the run stops first. One thread at a time may call it.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._workers: list[tuple[Memory, np.random.Generator]] = []
        self._taken_over: Schedule | None = None

    def for_seconds(self, seconds: float, workers: int, suggested: Suggestion | None = None) -> None:
        """One cycle. The threads report each schedule at once, so it does not repeat exactly.

        With `suggested` bookings, one worker begins with those jobs first, on their pools and in their order.
        """
        began = self.run.seconds
        self._cycle(self._starts(workers, suggested), lambda _: (self.run.seconds - began) / seconds, True)

    def for_moves(self, moves: int, workers: int) -> None:
        """One cycle of `moves` for each worker. They report at its end, in order, so it repeats exactly."""
        self._cycle(self._starts(workers, None), lambda made: made / moves if moves else 1, False)

    def _cycle(self, starts: list[np.ndarray], progress: Progress, reports_at_once: bool) -> None:
        def progress_unless_stopped(moves: int) -> float:
            return 1 if self.run.should_stop() else progress(moves)

        def search(worker: tuple[Memory, np.random.Generator], start: np.ndarray) -> Found | None:
            found = None
            with self.run.stopping_on_error():
                for found in self._improve(*worker, start, progress_unless_stopped):
                    if reports_at_once:
                        self._keep(*found)
            return found

        workers = [self._worker(number) for number in range(len(starts))]
        with ThreadPoolExecutor(len(starts)) as threads, self.run.stopping_on_error():
            for found in filter(None, list(threads.map(search, workers, starts))):
                self._keep(*found, is_last=True)

    def _worker(self, number: int) -> tuple[Memory, np.random.Generator]:
        while len(self._workers) <= number:
            rng = np.random.default_rng([self.run.options.seed, len(self._workers)])
            self._workers.append((self._new_memory(rng), rng))
        return self._workers[number]

    def _schedule_from_elsewhere(self) -> Schedule | None:
        """The run's best schedule, once, if someone else has found it."""
        schedule = self.run.best()[0]
        if schedule is self._taken_over or isinstance(schedule, PlannedSchedule):
            return None
        self._taken_over = schedule
        return schedule

    @abstractmethod
    def _new_memory(self, rng: np.random.Generator) -> Memory:
        """The working memory of one more worker."""

    @abstractmethod
    def _starts(self, workers: int, suggested: Suggestion | None) -> list[np.ndarray]:
        """The plans from which each worker begins the next cycle."""

    @abstractmethod
    def _improve(
        self, memory: Memory, rng: np.random.Generator, plans: np.ndarray, progress: Progress
    ) -> Iterator[Found]:
        """One worker's ever better plans, until the progress reaches 1."""

    @abstractmethod
    def _keep(self, value: float, plans: np.ndarray, is_last: bool = False) -> None:
        """Take note of plans, and offer them to the run. Those that are not a worker's last may wait."""
