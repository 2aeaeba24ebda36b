"""`auto`: the bounds, the search and CP-SAT share the time, the workers and each other's progress."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.bounds.ladder import Ladder
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.search import cycle_lengths, search_is_ready, start_search, why_not_searchable
from ddcopt.methods.warm_start import start_at_once, warm_start

if TYPE_CHECKING:
    from ddcopt.search.searching import Search

_MOST_JOBS_TO_PROVE, _MOST_JOBS_TO_TRY = 25, 45
_MOST_PLAIN_JOBS_TO_PROVE = 150  # where a job has hardly a choice of placement
_FEWEST_SECONDS_FOR_SEARCH = 3.0  # with less, make sure of the policies' schedules first
_FIRST_PROOF_SECONDS = 0.5  # about what it takes to load the search


def run_auto(run: Run) -> None:
    jobs = len(run.problem.jobs)
    plain = jobs <= _MOST_PLAIN_JOBS_TO_PROVE and count_placements(run.problem) <= 4 * jobs
    if (jobs > _MOST_JOBS_TO_TRY and not plain) or why_too_large(run.problem):
        _narrow(run, start_at_once(run))
        return
    ladder = warm_start(run)
    if run.should_stop():
        return
    if why_too_large(run.problem, run.best()[1]):
        _narrow(run, ladder)
    else:
        _prove(run, ladder, likely=plain or jobs <= _MOST_JOBS_TO_PROVE)


def _prove(run: Run, ladder: Ladder, likely: bool) -> None:
    """CP-SAT tries to close the gap. Beside it, the search and the lesser proofs take turns.

    Unless a proof is `likely`, CP-SAT hands its workers to the search after a while.
    """
    prover, search, workers = Prover(run, ladder.prices), _LazySearch(run, ladder), run.options.workers
    provers = run.details["cpsat_workers"] = max(1, workers - max(1, workers // 4))
    run.announce("CP-SAT")
    if "ddcopt.search.readiness" not in sys.modules:
        prover.close_gap(_FIRST_PROOF_SECONDS, 1)
    proof_seconds, bound_share = run.time_left * (1 if likely else 0.2), 0.4
    with _beside(run, (lambda: prover.close_gap(proof_seconds, provers)) if workers > 1 else None) as busy:
        for seconds in cycle_lengths(run):
            proof_share = 0 if busy() else 0.5 if likely else 0.05
            search.for_seconds(seconds * (1 - proof_share) * (1 - bound_share), workers - provers * busy())
            prover.close_gap(seconds * proof_share, workers)
            gained = prover.raise_bound(seconds * (1 - proof_share) * bound_share)
            bound_share = 0.4 if gained or likely or seconds < 2 else 0.1


def _narrow(run: Run, ladder: Ladder) -> None:
    """A proof is hardly in reach, so the search soon gets every worker."""
    workers, hurried = run.options.workers, run.time_left < _FEWEST_SECONDS_FOR_SEARCH
    if hurried:
        offer_policy_schedules(run, run.time_left / 4)
    if not run.should_stop():
        ladder.area(run.time_left / 4)
    if not run.should_stop():
        ladder.patterns(run.time_left / 4)
    prover, search = Prover(run, ladder.prices), _LazySearch(run, ladder)
    # Python code in two threads at once runs far slower than in turn, so the search is built first.
    loaded = search.load()

    def policies_and_proofs() -> None:
        if not hurried:
            offer_policy_schedules(run, run.time_left / 5, need_one=not loaded)
        prover.bound_by_largest_jobs(run.time_left / 20)
        if prover.is_quick_to_build():  # a large instance can still be easy
            prover.close_gap(run.time_left / 20, 1)

    if workers == 1:
        policies_and_proofs()
    with _beside(run, policies_and_proofs if workers > 1 else None) as busy:
        for seconds in cycle_lengths(run):
            search.for_seconds(seconds, workers - busy())


@contextmanager
def _beside(run: Run, work: Callable[[], None] | None) -> Iterator[Callable[[], bool]]:
    """Do the work in another thread; gives a function that says whether that is still busy."""

    def guarded() -> None:
        with run.stopping_on_error():
            if work is not None:
                work()

    with ThreadPoolExecutor(1) as thread, run.stopping_on_error():
        future: Future[None] = thread.submit(guarded)
        yield lambda: work is not None and not future.done()
        future.result()


class _LazySearch:
    """Loads the search when it is first needed, and waits where that cannot work yet or at all."""

    def __init__(self, run: Run, ladder: Ladder) -> None:
        self._run, self._ladder = run, ladder
        self._search: Search | None = None

    def load(self) -> bool:
        run = self._run
        wanted = self._search is None and not run.should_stop()
        if wanted and not why_not_searchable(run.problem) and search_is_ready(run):
            self._search = start_search(run, self._ladder)
        return self._search is not None

    def for_seconds(self, seconds: float, workers: int) -> None:
        run, deadline = self._run, self._run.seconds + seconds
        while not self.load() and not run.should_stop() and run.seconds < deadline:
            time.sleep(0.05)
        if self._search is not None and not run.should_stop():
            self._search.for_seconds(seconds, workers)
