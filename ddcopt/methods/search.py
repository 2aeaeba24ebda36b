"""`search`: the LP bounds, and then the compiled search on every worker."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.bounds.ladder import Ladder
from ddcopt.errors import MethodRefused
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.warm_start import start_at_once, warm_start
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    from ddcopt.search.searching import Search

_COMPILING = "compiling the search, which happens once"
_LARGEST_TIME = 2**52  # a float holds it exactly
_GROWTH = 4
_SECONDS_PER_JOB = 2e-4  # about five moves each
_REPEATABLE_LP_ROUNDS = 60


def run_search(run: Run) -> None:
    if reason := why_not_searchable(run.problem):
        raise MethodRefused(f"search cannot hold {run.problem.instance.name}: {reason}; use the method auto")
    moves, workers = run.options.iterations, run.options.workers
    ladder = warm_start(run) if moves is None else _repeatable_start(run)
    while not run.should_stop() and not search_is_ready(run):
        time.sleep(0.05)
    if run.should_stop():
        return
    search = start_search(run, ladder)
    if moves is not None:
        search.for_moves(moves, workers)
        return
    for seconds in cycle_lengths(run):
        search.for_seconds(seconds, workers)


def why_not_searchable(problem: Problem) -> str | None:
    if max(problem.release, default=0) + sum(map(max, class_table(problem).durations)) > _LARGEST_TIME:
        return f"its jobs could take more than {_LARGEST_TIME:,} ticks, one after another"
    return None


def search_is_ready(run: Run) -> bool:
    from ddcopt.search.readiness import kernels_ready

    ready = kernels_ready()
    note = "the search had to be compiled, which happens once; it could not work until that was done"
    if not ready:
        run.announce(_COMPILING)
        if note not in run.notes:
            run.notes.append(note)
    return ready


def start_search(run: Run, ladder: Ladder) -> "Search":
    from ddcopt.search.searching import Search

    run.announce("search")
    return Search(run, ladder)


def cycle_lengths(run: Run) -> Iterator[float]:
    """Growing lengths, the last of which ends at the deadline. A long cycle does better than many short."""
    least = 0.02 + _SECONDS_PER_JOB * len(run.problem.jobs)
    while not run.should_stop():
        # Of the time left, the first of k cycles that grow by _GROWTH gets one part in this many.
        parts = 1
        while run.time_left / (1 + _GROWTH * parts) >= least:
            parts = 1 + _GROWTH * parts
        seconds = run.time_left / parts
        yield seconds
        least = max(least, seconds * _GROWTH / 2)


def _repeatable_start(run: Run) -> Ladder:
    """Like `warm_start`, but nothing in it depends on the clock unless the whole run is out of time."""
    ladder = start_at_once(run)
    offer_policy_schedules(run, run.time_left)
    ladder.area(run.time_left)
    ladder.patterns(run.time_left, _REPEATABLE_LP_ROUNDS)
    return ladder
