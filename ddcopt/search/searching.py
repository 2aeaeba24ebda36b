"""What the compiled searches share: the timeline that makes plans exact, and the driver.

The driver runs cycles on all the workers, each from the best schedule so far.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.problem.tables import Booking, Schedule
from ddcopt.search.drawing_kernel import START, USE_COUNT
from ddcopt.search.layout import Layout, PlannedSchedule
from ddcopt.search.timeline_kernel import FREE, TIME, Timelines, place_in_order

_FIRST_ROOM = 8  # steps for each resource, before its span has to double
_MOST_ROUNDS = 8  # of forward-backward improvement

Progress = Callable[[int], float]  # from the moves made to the part of the cycle that is over
Suggestion = Mapping[int, Booking]
Memory = TypeVar("Memory")  # what one worker keeps for itself


class Timeline:
    """Each resource's free amount over time, in exact ticks. It is not for two threads at once.

    Neither booking all jobs nor one move of a search takes more than one *filling* of new steps. `most_steps`
    is enough for the first filling, and `spare_fillings` leaves room for more.
    """

    def __init__(self, layout: Layout, spare_fillings: int = 0) -> None:
        self.layout = layout
        resources = len(layout.resources)
        uses = len(layout.durations) * int(layout.catalogue.classes[:, USE_COUNT].max())
        # A span that doubles leaves as much behind as it holds, and holds at most twice what it needs.
        filling = 4 * (2 * uses + 3 * resources)
        self.most_steps = _FIRST_ROOM * (resources + 1) + filling
        steps = np.zeros((self.most_steps + spare_fillings * filling, 2), np.int64)
        self.lines = Timelines(np.zeros((resources + 1, 3), np.int64), steps)
        self._rank = np.argsort(layout.problem.topological_order)

    def clear(self) -> None:
        """Make every resource free at all times."""
        spans, steps = self.lines
        spans[:] = 0, 1, _FIRST_ROOM
        spans[:, 0] = np.arange(len(spans)) * _FIRST_ROOM
        steps[spans[:-1, 0], TIME] = 0
        steps[spans[:-1, 0], FREE] = self.layout.capacity

    def repair(self, plans: np.ndarray, should_stop: Callable[[], bool]) -> np.ndarray:
        """Delay whatever overlaps, and then apply forward-backward improvement for as long as that gains."""
        layout = self.layout
        plans = plans.copy()
        self._place(plans, plans[:, START], backward=False)
        for _ in range(_MOST_ROUNDS):
            if should_stop():
                break
            trial = plans.copy()
            for backward in (True, False):
                self._place(trial, -trial[:, START] - layout.lengths(trial), backward)
            if layout.makespan(trial) >= layout.makespan(plans):
                break
            plans = trial
        return plans

    def _place(self, plans: np.ndarray, key: np.ndarray, backward: bool) -> None:
        """Schedule the jobs by rising key, as far as precedence allows."""
        layout = self.layout
        self.clear()
        order = self.in_order(key, backward)
        ready = layout.heads * (not backward)
        place_in_order(layout.catalogue, self.lines, layout.durations, ready, plans, order, backward)

    def in_order(self, key: np.ndarray, backward: bool = False) -> np.ndarray:
        """The jobs by rising key, as far as precedence allows."""
        problem = self.layout.problem
        if len(self.layout.catalogue.related):
            keys = key.tolist()
            before = problem.successors if backward else problem.predecessors
            for job in problem.topological_order[:: -1 if backward else 1]:
                for other in before[job]:
                    keys[job] = max(keys[job], keys[other])
            key = np.array(keys)
        return np.lexsort((-self._rank if backward else self._rank, key))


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

        def search(worker: tuple[Memory, np.random.Generator], start: np.ndarray) -> np.ndarray | None:
            found = None
            with self.run.stopping_on_error():
                for found in self._improve(*worker, start, progress_unless_stopped):
                    if reports_at_once:
                        self._keep(found)
            return found

        workers = [self._worker(number) for number in range(len(starts))]
        with ThreadPoolExecutor(len(starts)) as threads, self.run.stopping_on_error():
            for found in list(threads.map(search, workers, starts)):
                if found is not None:
                    self._keep(found, is_last=True)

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
    ) -> Iterator[np.ndarray]:
        """One worker's ever better plans, until the progress reaches 1."""

    @abstractmethod
    def _keep(self, plans: np.ndarray, is_last: bool = False) -> None:
        """Take note of plans, and offer them to the run. Those that are not a worker's last may wait."""
