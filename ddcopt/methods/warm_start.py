"""What every optimiser starts from: a schedule to beat and a bound to reach."""

from dataclasses import replace

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.certificate import path_certificate
from ddcopt.bounds.critical_path import critical_path, quick_critical_path
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.methods.own_clock import clock_of, on_own_clock
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.search.list_scheduling import MOST_JOBS_TO_TIME, ListScheduler, list_orders

_UNHURRIED_SECONDS = 0.3  # even the shortest time limit allows this much for the first schedule


def start_at_once(run: Run) -> Run:
    """List schedules and the critical path, however short the time limit. Gives the run to go on with."""
    problem = run.problem
    run.announce("list scheduling")
    bound = critical_path(problem) if len(problem.jobs) <= MOST_JOBS_TO_TIME else quick_critical_path(problem)
    run.offer_bound(bound, "critical path", path_certificate(bound))
    for order in list_orders(problem):
        share = 1 if run.options.iterations is not None else PARAMETERS.list_schedule_share
        seconds = max(_UNHURRIED_SECONDS, run.time_left * share)
        began = run.seconds
        schedule = ListScheduler(problem, order, seconds).run(
            give_up=lambda: run.schedule is not None and run.should_stop(), must_hurry=lambda: run.interrupted
        )
        if schedule is not None:
            run.offer_schedule(schedule)
        if run.should_stop() or run.seconds - began > max(seconds, run.time_left / 4):
            break
    return run if run.should_stop() else on_own_clock(run)


def warm_start(run: Run) -> BoundSequence:
    """`start_at_once`, the policies' schedules and the LP bounds. Go on with the `run` of the answer."""
    run = start_at_once(run)
    offer_policy_schedules(run, run.time_left * PARAMETERS.policy_share)
    bounds = BoundSequence(run)
    offer_lp_bounds(bounds)
    return bounds


def cold_start(run: Run) -> tuple[Run, int]:
    """The run to go on with, which has no schedule and no bound, and a horizon on that run's clock.

    The horizon is the best makespan of the list schedules and the policies.
    """
    run.announce("finding a horizon")
    aside = Run(run.problem, replace(run.options, time_limit=run.time_left))
    with aside.catching_ctrl_c():
        offer_policy_schedules(start_at_once(aside), run.time_left * PARAMETERS.policy_share)
    horizon = run.details["horizon"] = aside.best()[1]
    if aside.interrupted:
        run.interrupt()
    if not run.problem.jobs:
        run.offer_schedule([], source="no jobs")
        run.offer_bound(0, "no jobs")
    run = on_own_clock(run)
    clock = clock_of(run)
    return run, (horizon - clock.origin) // clock.unit


def offer_lp_bounds(bounds: BoundSequence) -> None:
    """The area LP and the pattern LP, whose prices the search and CP-SAT need."""
    run = bounds.run
    bounds.area(run.time_left * PARAMETERS.area_share)
    bounds.patterns(run.time_left * PARAMETERS.pattern_share)
