"""`auto`: the bounds, the search and the provers share the time, the workers and each other's progress.

It serves every question. What it does first, and for how long, follows from the objective and from the
`Outlook` for a proof. The main shares of the time are fields of `AutoParameters`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import Enum, auto
from functools import cache, partial
from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.backends.solver_table import CPSAT
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.certificate import PRESENCE
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.errors import MethodRefused
from ddcopt.exact.admission import solve_exactly
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.proving import Prover, model_fits, pack_long_jobs
from ddcopt.exact.ladder import Ladder
from ddcopt.exact.sat.refuting import SOURCE as SAT
from ddcopt.methods.blocking import offer_pooled_bounds, search_for_target
from ddcopt.methods.contest import Contestant, Work, hold_contest
from ddcopt.methods.long_jobs import schedule_alone
from ddcopt.methods.lookup import offer_policy_schedules
from ddcopt.methods.sat_prover import SatProver
from ddcopt.methods.search import (
    LazySearch,
    cycle_lengths,
    kernels_ready_within,
    price_search_for,
    search_is_loaded,
)
from ddcopt.methods.warm_start import bounds_of, start_at_once

if TYPE_CHECKING:
    from ddcopt.search.price_search import PriceSearch

_PLAIN_PLACEMENTS = 4  # for each job; with no more, a job has hardly a choice
_COST_BOUNDS = ("area LP", "time-indexed LP", PRESENCE)
_UNUSED_PART = 0.9  # of a turn


class Outlook(Enum):
    """The chance that a prover closes the gap."""

    LIKELY = auto()
    POSSIBLE = auto()
    REMOTE = auto()


def run_auto(run: Run, with_sat: bool = True) -> None:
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
    if not bounds.prepare():
        return
    portfolio = _Portfolio(bounds, outlook, policies_first)
    if outlook is Outlook.REMOTE:
        portfolio.search_beside_bounds()
    else:
        portfolio.search_and_prove(with_sat)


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
    """The search and the provers of one run. Some provers serve only the makespan."""

    def __init__(self, bounds: BoundSequence, outlook: Outlook, has_policies: bool) -> None:
        self._bounds = bounds
        self._run = run = bounds.run
        self._outlook = outlook
        self._has_policies = has_policies
        self._search = LazySearch(bounds)
        self._prover = Prover(bounds, self._search.suggest)
        self._is_makespan = run.question.is_makespan_alone
        self._long_jobs_decide = (
            self._is_makespan and outlook is not Outlook.LIKELY and self._prover.long_jobs_decide
        )
        self._price_search: PriceSearch | None = None
        self._workers = run.options.workers

    def search_beside_bounds(self) -> None:
        """Where no proof is in sight: one worker tries the bounds, and then joins the search."""
        run = self._run

        def try_bounds() -> None:
            with run.stopping_on_error():
                self._try_bounds()

        # Python code in two threads at once runs far slower than in turn, so this comes first.
        if self._search.load() is not None and self._long_jobs_decide:
            seconds = run.time_left * PARAMETERS.long_jobs_alone_share
            self._search.suggest(schedule_alone(run, self._prover.long_jobs, seconds))
        with ThreadPoolExecutor(1) as thread, run.stopping_on_error():
            bounding = thread.submit(try_bounds)
            if self._workers == 1:
                bounding.result()
            longest = run.options.time_limit * (
                PARAMETERS.long_job_cycle_share if self._long_jobs_decide else 1
            )
            for seconds in cycle_lengths(run):
                self._search.for_seconds(min(seconds, longest), self._workers - (not bounding.done()))
            bounding.result()

    def _try_bounds(self) -> None:
        """The attempts at a bound or a proof, the quickest first."""
        run = self._run
        prover = self._prover
        self._price_presence(run.time_left)
        self._bounds.improve(run.time_left * PARAMETERS.resumed_lp_share)
        if self._is_makespan:
            self._pack_long_jobs()
        if not self._has_policies:
            offer_policy_schedules(run)
        if self._is_makespan:
            prover.bound_by_largest_jobs(run.time_left * PARAMETERS.brief_share)
        if prover.is_quick_to_build():  # it may be easy after all
            prover.close_gap(run.time_left * PARAMETERS.brief_share, 1)
        if self._long_jobs_decide:
            prover.ladder.climb(run.time_left * PARAMETERS.long_job_share / (1 + (self._workers == 1)))
        if self._workers > 1:  # the kernels may not have been compiled before
            self._price_presence(run.time_left, compiling_seconds=run.time_left)

    def search_and_prove(self, with_sat: bool) -> None:
        """Where a proof is in sight: the search and the provers compete for the workers."""
        run = self._run
        run.announce("CP-SAT")
        if not search_is_loaded():
            self._prover.close_gap(PARAMETERS.first_proof_seconds, 1)
        if self._is_makespan:
            self._bounds.moments(run.time_left * PARAMETERS.moment_share / 4)
        if self._long_jobs_decide:
            self._pack_long_jobs()
        with closing(SatProver(run)) as sat:
            threads = min(self._workers, max(2, self._workers // 2), 6 if self._is_makespan else 2)
            contestants = self._contestants(self._workers - threads)
            if with_sat and self._is_makespan:
                ladder = Ladder(run, sat.refute, PARAMETERS.long_patience, parts=2)
                contestants.append(Contestant(SAT, ladder.climb, PARAMETERS.sat_turns))
            hold_contest(run, contestants, threads)

    def _contestants(self, spare_workers: int) -> list[Contestant]:
        """A quarter of the spare workers goes to the search, and the rest to CP-SAT."""
        run = self._run
        prover = self._prover
        is_likely = self._outlook is Outlook.LIKELY
        cpsat_workers = run.details["cpsat_workers"] = 1 + spare_workers - spare_workers // 4
        close_gap = partial(prover.close_gap, workers=cpsat_workers)
        search = partial(self._search.for_seconds, workers=1 + spare_workers // 4)
        cpsat_turns = PARAMETERS.cpsat_turns[not is_likely]
        if is_likely and not self._is_makespan and self._workers > 1:  # there it is the only prover
            cpsat_turns = cpsat_turns._replace(first=run.time_left)
        contestants = [
            Contestant("search", search, PARAMETERS.search_turns[not is_likely]),
            Contestant(CPSAT, close_gap, cpsat_turns),
        ]
        if not self._is_makespan:
            return [
                *contestants,
                Contestant(_COST_BOUNDS, self._raise_cost_bound, PARAMETERS.cost_bound_turns),
            ]
        from_below_turns = PARAMETERS.from_below_turns
        if self._long_jobs_decide:
            from_below_turns = PARAMETERS.long_job_turns
        elif prover.priced_nodes is not None:
            from_below_turns = PARAMETERS.priced_node_turns
        return [
            *contestants,
            Contestant(f"{CPSAT} on", prover.ladder.climb, from_below_turns),
            Contestant(
                "branch and bound", self._when_ready("branching", self._branching), PARAMETERS.branching_turns
            ),
            Contestant(
                "price tree", self._when_ready("prices", self._price_tree), PARAMETERS.price_tree_turns
            ),
        ]

    def _when_ready(self, kernels: str, build: Callable[[], Work | None]) -> Work:
        """A method that is built once its kernels are compiled, unless it does not suit the instance."""
        built = cache(build)

        def work(seconds: float) -> object:
            if not kernels_ready_within(self._run, kernels, seconds):
                return True
            method = built()
            return method is not None and method(seconds)

        return work

    def _branching(self) -> Work | None:
        from ddcopt.exact.branching.tree import branch_and_bound_for

        tree = branch_and_bound_for(self._run, self._bounds.true_prices)
        return None if tree is None else tree.go_on

    def _price_tree(self) -> Work | None:
        from ddcopt.exact.branching.price_tree import price_tree_for

        tree = price_tree_for(self._bounds)
        return None if tree is None else Ladder(self._run, tree.refute, PARAMETERS.patience).climb

    def _pack_long_jobs(self) -> None:
        pack_long_jobs(self._bounds, self._run.time_left * PARAMETERS.moment_share, self._search.suggest)

    def _raise_cost_bound(self, seconds: float) -> bool:
        """Go on with the LP and the prices on presence. If they leave time unused, they are finished."""
        run = self._run
        end = run.seconds + seconds
        self._bounds.improve(seconds / 2)
        self._price_presence(end - run.seconds, compiling_seconds=end - run.seconds)
        return end - run.seconds < seconds * _UNUSED_PART

    def _price_presence(self, seconds: float, compiling_seconds: float = 0) -> None:
        """Go on with the prices on presence, for as long as they gain."""
        self._price_search = self._price_search or price_search_for(self._bounds, compiling_seconds)
        if self._price_search is not None:
            self._price_search.improve(seconds / (1 + (self._workers == 1)))
