"""The optimisers for a goal other than the plain makespan."""

from typing import TYPE_CHECKING

import numpy as np

from ddcopt.backends.milp_settings import installed_solver
from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.alone import cost_of_earliest_ends
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.cost_certificate import earliest_ends_certificate
from ddcopt.bounds.prices import Prices
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.proving import Prover
from ddcopt.exact.milp.task import refuse_too_many_placements
from ddcopt.methods.auto import _beside
from ddcopt.methods.exact_goals import GoalProver
from ddcopt.methods.milp import improve_goal_by_milp
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.search import LazySearch, cycle_lengths, search_is_loaded, why_not_searchable
from ddcopt.methods.stage import Stage
from ddcopt.objectives.goal import Goal
from ddcopt.objectives.goal_clock import GoalClock
from ddcopt.objectives.job_cost import due_ticks
from ddcopt.search.list_scheduling import ListScheduler

if TYPE_CHECKING:
    from ddcopt.search.cost_searching import CostSearch

_UNHURRIED_SECONDS = 0.3
_LP_SHARE = 0.25
_LP_SHARE_BEFORE_A_SOLVER = 0.05
_ROUNDS_BEFORE_A_SOLVER = 8
_REPEATABLE_ROUNDS = 20
_SEARCH_SECONDS_PER_JOB = 0.02  # before a proof; on so few jobs that usually finds the optimum
_LIKELY_PROOF_SHARES = (0.7, 1.0)
_UNLIKELY_PROOF_SHARES = (0.2, 0.2)
_SEARCH_SHARE_BETWEEN_PROOFS = 0.5


def minimise_goal(stage: Stage, method: str) -> None:
    """Improve the stage's schedule, and bound its value, by the optimiser of this name."""
    start_goal(stage)
    if stage.should_stop():
        return
    bounds = CostBounds(stage)
    jobs = len(stage.problem.jobs)
    if method == "search" and stage.options.iterations is not None:
        _search_repeatably(stage, bounds)
    elif method == "search":
        _narrow(stage, bounds, may_prove=False)
    elif method != "auto":
        _solve_by_model(stage, bounds, method)
    elif jobs <= PARAMETERS.most_jobs_to_try and GoalProver(stage).why_too_large() is None:
        _prove(stage, bounds, likely=jobs <= PARAMETERS.most_jobs_to_prove)
    else:
        _narrow(stage, bounds, may_prove=True)


def start_goal(run: Run) -> None:
    """The bound that needs no LP, and a list schedule in the order that suits the objective."""
    problem = run.problem
    cost = run.objective.cost
    bound = 0 if cost is None else cost_of_earliest_ends(problem, cost)
    run.offer_bound(bound, "earliest ends", earliest_ends_certificate(bound) if bound else None)
    if cost is None or not cost.depends_on_time or run.should_stop():
        return
    keys = due_ticks(problem) if cost.if_late else [float(job.work) for job in problem.jobs]
    share = 1 if run.options.iterations is not None else PARAMETERS.list_schedule_share
    seconds = max(_UNHURRIED_SECONDS, run.time_left * share)
    order = np.argsort(keys, kind="stable").tolist()
    schedule = ListScheduler(problem, order, seconds).run(run.should_stop, lambda: run.interrupted)
    if schedule is not None:
        run.offer_schedule(schedule, source="list scheduling")


def _solve_by_model(stage: Stage, bounds: CostBounds, method: str) -> None:
    prover = GoalProver(stage)
    if method == "cpsat" and (reason := prover.why_too_large()):
        raise MethodRefused(f"cpsat cannot hold {stage.problem.instance.name}: {reason}; use the method auto")
    if method != "cpsat":
        installed_solver(stage.options.solver)
        refuse_too_many_placements(stage.problem, method)
    if not _warm_start(stage, bounds):
        return
    if method == "cpsat":
        prover.solve(_prices(bounds), stage.time_left, stage.options.workers, with_hint=True)
    else:
        improve_goal_by_milp(stage, method, GoalClock(stage.problem, stage.goal))


def _warm_start(stage: Stage, bounds: CostBounds) -> bool:
    """The policies and a first LP bound. Says whether there is more to do."""
    offer_policy_schedules(stage, stage.time_left * 2 * PARAMETERS.policy_share)
    if bounds.prepare():
        bounds.improve(stage.time_left * _LP_SHARE_BEFORE_A_SOLVER, _ROUNDS_BEFORE_A_SOLVER)
    return bounds.prepare()


def _prove(stage: Stage, bounds: CostBounds, likely: bool) -> None:
    """The search and CP-SAT take turns on all the workers. A proof goes much faster from the optimum."""
    if not _warm_start(stage, bounds):
        return
    search = _LazyCostSearch(bounds, stage.goal)
    prover = GoalProver(stage)
    workers = stage.options.workers
    if not search_is_loaded():
        prover.solve(_prices(bounds), min(PARAMETERS.first_proof_seconds, stage.time_left), workers)
    seconds = min(stage.time_left / 10, _SEARCH_SECONDS_PER_JOB * len(stage.problem.jobs))
    for share in _LIKELY_PROOF_SHARES if likely else _UNLIKELY_PROOF_SHARES:
        if search.load() is not None:
            search.for_seconds(seconds, workers)
        prover.solve(_prices(bounds), stage.time_left * share, workers)
        bounds.improve(stage.time_left * _LP_SHARE)
        seconds = stage.time_left * _SEARCH_SHARE_BETWEEN_PROOFS
    for seconds in cycle_lengths(stage):
        if search.load() is None:  # still compiling
            prover.solve(_prices(bounds), seconds, workers)
        search.for_seconds(min(seconds, stage.time_left), workers)


def _narrow(stage: Stage, bounds: CostBounds, may_prove: bool) -> None:
    """The LP comes first, since its prices steer the search. Then it goes on beside the search."""
    search = _LazyCostSearch(bounds, stage.goal)
    workers = stage.options.workers
    policies_first = stage.time_left < PARAMETERS.fewest_seconds_for_search or workers == 1
    if policies_first:
        offer_policy_schedules(stage, stage.time_left * 2 * PARAMETERS.policy_share)
    if not bounds.prepare():
        return
    if not may_prove:
        _refuse_if_not_searchable(bounds)
    bounds.improve(stage.time_left * _LP_SHARE)
    search.load()  # Python code in two threads at once runs far slower than in turn

    def policies_and_proofs() -> None:
        if not policies_first:
            offer_policy_schedules(stage, stage.time_left * 4 * PARAMETERS.policy_share)
        bounds.improve(stage.time_left * _LP_SHARE)
        if may_prove and count_placements(stage.problem) <= PARAMETERS.quick_placements:
            prover = GoalProver(stage)
            if prover.why_too_large() is None:  # a large instance can still be easy
                prover.solve(_prices(bounds), stage.time_left / 20, 1)

    if workers == 1:
        policies_and_proofs()
    with _beside(stage, policies_and_proofs if workers > 1 else None) as busy:
        for seconds in cycle_lengths(stage):
            search.for_seconds(seconds, workers - busy())


def _search_repeatably(stage: Stage, bounds: CostBounds) -> None:
    """Nothing here depends on the clock, unless the whole run is out of time."""
    offer_policy_schedules(stage, stage.time_left)
    if bounds.prepare():
        _refuse_if_not_searchable(bounds)
        bounds.improve(stage.time_left, _REPEATABLE_ROUNDS)
        if search := _LazyCostSearch(bounds, stage.goal).wait(stage.time_left):
            search.for_moves(stage.options.iterations or 0, stage.options.workers)


def _refuse_if_not_searchable(bounds: CostBounds) -> None:
    if reason := why_not_searchable(bounds.makespan.problem):
        name = bounds.run.problem.instance.name
        raise MethodRefused(f"search cannot hold {name}: {reason}; use the method auto")


def _prices(bounds: CostBounds) -> list[Prices]:
    prices = Prover(bounds.makespan).prices
    return [prices] if prices is not None and prices.supply else []


class _LazyCostSearch(LazySearch):
    kernel_groups = ("costs", "makespan")

    def __init__(self, bounds: CostBounds, goal: Goal) -> None:
        super().__init__(bounds.makespan)
        self._run = bounds.run
        self._cost_bounds = bounds
        self._goal = goal

    def _new_search(self) -> "CostSearch":
        from ddcopt.search.cost_searching import CostSearch

        return CostSearch(self._cost_bounds, self._goal)
