"""`auto`: the bounds, the search and the provers share the time, the workers and each other's progress.

It serves every question. What it does first, and for how long, follows from the objective and from the
`Outlook` for a proof. The shares of the time are fields of `AutoParameters`.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission import solve_exactly
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.proving import Prover, model_fits, pack_long_jobs
from ddcopt.methods.blocking import offer_pooled_bounds, search_for_target
from ddcopt.methods.lookup import offer_policy_schedules
from ddcopt.methods.search import LazySearch, cycle_lengths, price_search_for, search_is_loaded
from ddcopt.methods.warm_start import bounds_of, start_at_once

if TYPE_CHECKING:
    from ddcopt.exact.branching.tree import BranchAndBound
    from ddcopt.search.price_search import PriceSearch

_PLAIN_PLACEMENTS = 4  # for each job; with no more, a job has hardly a choice
_FEWEST_BRANCHING_SECONDS = 0.2  # CP-SAT proves most easy instances before a turn is this long
_SHORT_CYCLE_SECONDS = 2.0  # that a shorter cycle did not raise the bound says little


class Outlook(Enum):
    """The chance that CP-SAT closes the gap."""

    LIKELY = auto()
    POSSIBLE = auto()
    REMOTE = auto()


def run_auto(run: Run) -> None:
    """Start from quick schedules and bounds, and then narrow the gap from both sides."""
    run = start_at_once(run)
    if run.should_stop():
        return
    if run.objective.drops_jobs:
        search_for_target(run)
        offer_policy_schedules(run)
        offer_pooled_bounds(run, with_schedules=True)
        try:
            solve_exactly(run, "cpsat")
        except MethodRefused:
            run.notes.append("the instance is too large for the exact model")
        return
    outlook = _outlook(run)
    policies_first = outlook is not Outlook.REMOTE or run.time_left < PARAMETERS.fewest_seconds_for_search
    if policies_first:
        offer_policy_schedules(run)
    bounds = bounds_of(run)
    bounds.start(before_a_solver=outlook is not Outlook.REMOTE)
    if bounds.prepare():
        _Portfolio(bounds, outlook, policies_first).work()


def _outlook(run: Run) -> Outlook:
    jobs = len(run.problem.jobs)
    is_plain = (
        run.question.is_makespan_alone
        and jobs <= PARAMETERS.most_plain_jobs_to_prove
        and count_placements(run.problem) <= _PLAIN_PLACEMENTS * jobs
    )
    if not (is_plain or jobs <= PARAMETERS.most_jobs_to_try) or not model_fits(run):
        return Outlook.REMOTE
    return Outlook.LIKELY if is_plain or jobs <= PARAMETERS.most_jobs_to_prove else Outlook.POSSIBLE


class _Portfolio:
    """One thread works on proofs. Meanwhile the search and the lesser proofs take turns on the other workers.

    The relaxations that bound a makespan are left out for the other objectives.
    """

    def __init__(self, bounds: BoundSequence, outlook: Outlook, has_policies: bool) -> None:
        self._bounds = bounds
        self._run = run = bounds.run
        self._outlook = outlook
        self._has_policies = has_policies
        self._search = LazySearch(bounds)
        self._prover = Prover(bounds, self._search.suggest)
        self._has_relaxations = run.question.is_makespan_alone
        self._long_jobs_decide = (
            self._has_relaxations and outlook is not Outlook.LIKELY and self._prover.long_jobs_decide
        )
        self._price_search: PriceSearch | None = None
        self._workers = run.options.workers
        self._proof_workers = 1
        if outlook is not Outlook.REMOTE:  # a quarter of the workers stays with the search
            self._proof_workers = max(1, self._workers - max(1, self._workers // 4))
            run.details["cpsat_workers"] = self._proof_workers

    def work(self) -> None:
        """Go on until the run says stop."""
        run = self._run
        if self._outlook is Outlook.REMOTE:
            # Python code in two threads at once runs far slower than in turn, so this comes first.
            self._search.load()
            if self._workers == 1:
                self._prove()
        else:
            run.announce("CP-SAT")
            if not search_is_loaded():
                self._prover.close_gap(PARAMETERS.first_proof_seconds, 1)
            if self._has_relaxations:
                self._bounds.moments(run.time_left * PARAMETERS.moment_share / 4)
        with _beside(run, self._prove if self._workers > 1 else lambda: None) as is_proving:
            self._take_turns(is_proving)

    def _prove(self) -> None:
        """The attempts at a bound or a proof, the quickest first."""
        run = self._run
        prover = self._prover
        is_remote = self._outlook is Outlook.REMOTE
        is_likely = self._outlook is Outlook.LIKELY
        if is_remote:
            self._price_presence(run.time_left)
            self._bounds.improve(run.time_left * PARAMETERS.resumed_lp_share)
        if self._has_relaxations and (is_remote or self._long_jobs_decide):
            pack_long_jobs(self._bounds, run.time_left * PARAMETERS.moment_share, self._search.suggest)
        if not self._has_policies:
            offer_policy_schedules(run)
        if self._has_relaxations and is_remote:
            prover.bound_by_largest_jobs(run.time_left * PARAMETERS.brief_share)
        if is_likely and self._has_relaxations:
            prover.close_gap(PARAMETERS.first_proof_seconds, self._proof_workers)
        elif (is_remote or self._long_jobs_decide) and prover.is_quick_to_build():  # it may be easy after all
            prover.close_gap(run.time_left * PARAMETERS.brief_share, self._proof_workers)
        if self._long_jobs_decide:
            prover.refute_from_below(run.time_left * PARAMETERS.long_job_share / (1 + (self._workers == 1)))
        elif self._has_relaxations and not is_remote:
            prover.on_priced_nodes(run.time_left * PARAMETERS.priced_nodes_share, self._proof_workers)
        if not is_remote:
            share = 1 if is_likely else PARAMETERS.unlikely_proof_share
            prover.close_gap(run.time_left * share, self._proof_workers)
        if is_remote and self._workers > 1:  # the kernels may not have been compiled before
            self._price_presence(run.time_left, compiling_seconds=run.time_left)

    def _take_turns(self, is_proving: Callable[[], bool]) -> None:
        """Cycles of growing length, in each of which the search and the lesser proofs get a share."""
        is_likely = self._outlook is Outlook.LIKELY
        bound_share = PARAMETERS.bound_turn_shares[0]
        for seconds in cycle_lengths(self._run):
            search_workers = self._workers - self._proof_workers * is_proving()
            if self._outlook is Outlook.REMOTE:
                self._search.for_seconds(seconds, search_workers)
                continue
            if self._branch(seconds * PARAMETERS.branching_share):
                seconds *= 1 - PARAMETERS.branching_share
            proof_seconds = 0 if is_proving() else seconds * PARAMETERS.proof_turn_shares[not is_likely]
            bound_seconds = (seconds - proof_seconds) * bound_share
            self._search.for_seconds(seconds - proof_seconds - bound_seconds, search_workers)
            self._prover.close_gap(proof_seconds, self._workers)
            if self._long_jobs_decide and is_proving():
                continue
            has_gained = self._raise_bound(bound_seconds)
            is_stuck = not (has_gained or is_likely or seconds < _SHORT_CYCLE_SECONDS)
            bound_share = PARAMETERS.bound_turn_shares[is_stuck]

    def _raise_bound(self, seconds: float) -> bool:
        """Work on the bound alone, and say whether it rose."""
        before = self._run.lower_bound
        if self._has_relaxations:
            self._prover.refute_from_below(seconds)
        else:
            end = self._run.seconds + seconds
            self._bounds.improve(seconds / 2)
            self._price_presence(end - self._run.seconds)
        return self._run.lower_bound != before

    def _price_presence(self, seconds: float, compiling_seconds: float = 0) -> None:
        """Go on with the prices on presence, for as long as they gain."""
        self._price_search = self._price_search or price_search_for(self._bounds, compiling_seconds)
        if self._price_search is not None:
            self._price_search.improve(seconds / (1 + (self._workers == 1)))

    def _branch(self, seconds: float) -> bool:
        """Go on with the branch and bound, and say whether that was possible."""
        is_worth_it = self._has_relaxations and seconds >= _FEWEST_BRANCHING_SECONDS and search_is_loaded()
        if not is_worth_it or self._run.should_stop() or self._tree is None:
            return False
        from ddcopt.search.readiness import kernels_ready

        if not kernels_ready("branching"):
            return False
        self._tree.go_on(seconds)
        return True

    @cached_property
    def _tree(self) -> "BranchAndBound | None":
        from ddcopt.exact.branching.tree import branch_and_bound_for

        return branch_and_bound_for(self._run, self._bounds.true_prices)


@contextmanager
def _beside(run: Run, work: Callable[[], None]) -> Iterator[Callable[[], bool]]:
    """Do the work in another thread. Gives a function that says whether that is still busy."""

    def guarded() -> None:
        with run.stopping_on_error():
            work()

    with ThreadPoolExecutor(1) as thread, run.stopping_on_error():
        future = thread.submit(guarded)
        yield lambda: run.options.workers > 1 and not future.done()
        future.result()
