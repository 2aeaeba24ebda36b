"""`search`: the LP bounds, and then the compiled search on every worker."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.errors import MethodRefused
from ddcopt.methods.warm_start import bounds_of, warm_start
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.tables import Booking, Problem

if TYPE_CHECKING:
    from ddcopt.search.price_search import PriceSearch
    from ddcopt.search.searching import Search

_COMPILING = "compiling the search, which happens once"
_COMPILING_NOTE = (
    "the search had to be compiled, which happens once; it could not work until that was done; "
    "ddcopt compile does it ahead of time"
)
_LARGEST_TIME = 2**52  # a float holds it exactly
_SECONDS_PER_JOB = 2e-4  # of the shortest cycle, which is about five moves for each job
_SECONDS_TO_LOAD = 0.4  # importing numba cannot be interrupted, so it is not begun with less time left


def run_search(run: Run) -> None:
    """With `iterations`, nothing in it depends on the clock unless the whole run is out of time."""
    bounds = bounds_of(warm_start(run))
    run = bounds.run
    if bounds.prepare() and (reason := why_not_searchable(bounds.problem)):
        raise MethodRefused(f"search cannot hold {run.problem.instance.name}: {reason}; use the method auto")
    search_from_start(bounds)


def search_from_start(bounds: BoundSequence) -> None:
    """Solve the first LPs, whose prices steer the search, and then search with every worker."""
    run = bounds.run
    bounds.start()
    if not bounds.prepare():
        return
    search = LazySearch(bounds)
    if run.options.iterations is None:
        for seconds in cycle_lengths(run):
            search.for_seconds(seconds, run.options.workers)
    elif loaded := search.wait(run.time_left):
        loaded.for_moves(run.options.iterations, run.options.workers)


def why_not_searchable(problem: Problem) -> str | None:
    """None if the search's numbers can hold the problem."""
    if max(problem.release, default=0) + sum(map(max, class_table(problem).durations)) > _LARGEST_TIME:
        return f"its jobs could take more than {_LARGEST_TIME:,} ticks, one after another"
    return None


def search_is_loaded() -> bool:
    """Whether this process has already paid for importing the search."""
    return "ddcopt.search.readiness" in sys.modules


class LazySearch:
    """Loads the search when it is first needed, and waits where that cannot work yet or at all."""

    def __init__(self, bounds: BoundSequence) -> None:
        self._run = bounds.run
        self._bounds = bounds
        self._search: Search | None = None
        self._suggested: Mapping[int, Booking] | None = None

    def suggest(self, bookings: Mapping[int, Booking]) -> None:
        """Keep bookings of the long jobs for the search's next cycle. Any thread may call it."""
        self._suggested = bookings

    def load(self) -> "Search | None":
        """The search, if it can work by now."""
        run = self._run
        if self._search is not None or run.should_stop() or why_not_searchable(self._bounds.problem):
            return self._search
        if not _can_load(run):
            return None
        from ddcopt.search.readiness import kernels_ready

        if all(map(kernels_ready, ("costs", "makespan") if run.question.costs else ("makespan",))):
            run.announce("search")
            with suppress(OutOfTime):
                self._search = self._new_search()
        elif _COMPILING_NOTE not in run.notes:
            run.notes.append(_COMPILING_NOTE)
            run.announce(_COMPILING)
        return self._search

    def _new_search(self) -> "Search":
        from ddcopt.search.cost_search import CostSearch
        from ddcopt.search.makespan_search import MakespanSearch

        return CostSearch(self._bounds) if self._run.question.costs else MakespanSearch(self._bounds)

    def wait(self, seconds: float) -> "Search | None":
        """As `load`, but it tries for some seconds."""
        should_stop = self._run.stop_after(seconds)
        while self.load() is None and not should_stop():
            time.sleep(0.05)
        return None if self._run.should_stop() else self._search

    def for_seconds(self, seconds: float, workers: int) -> None:
        """One cycle of the search, or as long a wait for it."""
        search = self.wait(seconds)
        if search is not None:
            suggested = self._suggested
            self._suggested = None
            search.for_seconds(seconds, workers, suggested)


def cycle_lengths(run: Run) -> Iterator[float]:
    """Growing lengths, the last of which ends at the deadline. A long cycle does better than many short."""
    least = 0.02 + _SECONDS_PER_JOB * len(run.problem.jobs)
    growth = PARAMETERS.cycle_growth
    while not run.should_stop():
        # Of the time left, the first of k growing cycles gets one part in this many.
        parts = 1
        while run.time_left / (1 + growth * parts) >= least:
            parts = 1 + growth * parts
        seconds = run.time_left / parts
        yield seconds
        least = max(least, seconds * growth / 2)


def price_search_for(bounds: BoundSequence, seconds: float = 0) -> "PriceSearch | None":
    """The search for presence prices, if it matters when jobs run and it can work within these seconds."""
    if (
        not isinstance(bounds, CostBounds)
        or bounds.lp is None
        or not bounds.lp.modes.job_cost.depends_on_time
    ):
        return None
    if not kernels_ready_within(bounds.run, "costs", seconds):
        return None
    from ddcopt.search.price_search import PriceSearch

    with suppress(OutOfTime):
        return PriceSearch(bounds)
    return None


def kernels_ready_within(run: Run, group: str, seconds: float) -> bool:
    """Whether a group of kernels is ready to work within these seconds."""
    should_stop = run.stop_after(seconds)
    while not (_can_load(run) and import_module("ddcopt.search.readiness").kernels_ready(group)):
        if should_stop():
            return False
        time.sleep(0.05)
    return True


def _can_load(run: Run) -> bool:
    return run.time_left >= _SECONDS_TO_LOAD or search_is_loaded()
