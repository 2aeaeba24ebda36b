"""`auto`: the bounds, the search and CP-SAT share the time, the workers and each other's progress."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.packing import pack_long_jobs
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.methods.branching import LazyBranching
from ddcopt.methods.long_jobs import schedule_alone
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.search import LazySearch, cycle_lengths, search_is_loaded
from ddcopt.methods.warm_start import offer_lp_bounds, start_at_once


def run_auto(run: Run) -> None:
    """Try for a proof where the instance is small, and else narrow the gap from both sides."""
    run = start_at_once(run)
    if run.should_stop():
        return
    jobs = len(run.problem.jobs)
    plain = jobs <= PARAMETERS.most_plain_jobs_to_prove and count_placements(run.problem) <= 4 * jobs
    small = (plain or jobs <= PARAMETERS.most_jobs_to_try) and not why_too_large(run.problem, run.best()[1])
    policies_first = small or run.time_left < PARAMETERS.fewest_seconds_for_search
    if policies_first:
        offer_policy_schedules(run, run.time_left * PARAMETERS.policy_share)
    bounds = BoundSequence(run)
    offer_lp_bounds(bounds)
    if not bounds.prepare():
        return
    if small:
        _prove(bounds, likely=plain or jobs <= PARAMETERS.most_jobs_to_prove)
    else:
        _narrow(bounds, with_policies=not policies_first)


def _prove(bounds: BoundSequence, likely: bool) -> None:
    """CP-SAT tries to close the gap. Beside it, the search and the lesser proofs take turns.

    Unless a proof is `likely`, CP-SAT hands its workers to the search after a while.
    """
    run = bounds.run
    search = LazySearch(bounds)
    workers = bounds.run.options.workers
    prover = Prover(bounds, search.suggest)
    provers = run.details["cpsat_workers"] = max(1, workers - max(1, workers // 4))
    run.announce("CP-SAT")
    if not search_is_loaded():
        prover.close_gap(PARAMETERS.first_proof_seconds, 1)

    climbs_beside = prover.long_jobs_decide and not likely

    def proofs() -> None:
        if climbs_beside:
            prover.close_gap(run.time_left / 20, provers)
            pack_long_jobs(bounds, run.time_left * PARAMETERS.moment_share, search.suggest)
            prover.climb(run.time_left * PARAMETERS.long_job_share)
        else:
            prover.close_gap(PARAMETERS.first_proof_seconds * likely, provers)
            prover.on_dearest_nodes(run.time_left * PARAMETERS.dearest_nodes_share, provers)
        prover.close_gap(run.time_left * (1 if likely else PARAMETERS.unlikely_proof_share), provers)

    bounds.moments(run.time_left * PARAMETERS.moment_share / 4)
    bound_share = 0.4
    branching = LazyBranching(run, prover.prices)
    with _beside(run, proofs if workers > 1 else None) as busy:
        for seconds in cycle_lengths(run):
            if branching.for_seconds(seconds * PARAMETERS.branching_share):
                seconds *= 1 - PARAMETERS.branching_share
            proof_share = 0 if busy() else 0.5 if likely else 0.05
            search.for_seconds(seconds * (1 - proof_share) * (1 - bound_share), workers - provers * busy())
            prover.close_gap(seconds * proof_share, workers)
            if climbs_beside and busy():
                continue
            gained = prover.raise_bound(seconds * (1 - proof_share) * bound_share)
            bound_share = 0.4 if gained or likely or seconds < 2 else 0.1


def _narrow(bounds: BoundSequence, with_policies: bool) -> None:
    """A proof is hardly in reach, so the search soon gets every worker."""
    run = bounds.run
    search = LazySearch(bounds)
    workers = bounds.run.options.workers
    prover = Prover(bounds, search.suggest)
    # Python code in two threads at once runs far slower than in turn, so this comes first.
    if search.load() is not None and prover.long_jobs_decide:
        seconds = run.time_left * PARAMETERS.long_jobs_alone_share
        search.suggest(schedule_alone(run, prover.long_jobs, seconds, workers))

    def policies_and_proofs() -> None:
        bounds.resume_patterns(run.time_left * PARAMETERS.resumed_pattern_share)
        bounds.moments(run.time_left * PARAMETERS.moment_share)
        pack_long_jobs(bounds, run.time_left * PARAMETERS.moment_share, search.suggest)
        if with_policies:
            offer_policy_schedules(run, run.time_left * PARAMETERS.policy_share)
        prover.bound_by_largest_jobs(run.time_left / 20)
        if not run.should_stop() and prover.is_quick_to_build():  # a large instance can still be easy
            prover.close_gap(run.time_left / 20, 1)
        if not run.should_stop() and prover.long_jobs_decide:
            prover.climb(run.time_left * PARAMETERS.long_job_share / (2 if workers == 1 else 1))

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
