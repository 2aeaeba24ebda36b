"""What every optimiser starts from: a schedule to beat and a bound to reach."""

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.alone import cost_of_earliest_ends
from ddcopt.bounds.certificate import path_certificate
from ddcopt.bounds.cost_certificate import earliest_ends_certificate
from ddcopt.bounds.critical_path import critical_path, quick_critical_path
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.methods.policies import offer_policy_schedule, offer_policy_schedules
from ddcopt.objectives.question import LEAST_MAKESPAN, Transformation
from ddcopt.problem.schedule import DROPPED
from ddcopt.search.list_scheduling import MOST_JOBS_TO_TIME, ListScheduler, list_orders

_UNHURRIED_SECONDS = 0.3  # even the shortest time limit allows this much for the first schedule


def start_at_once(run: Run) -> Run:
    """Offer a first schedule and a first bound, however short the time limit. Gives the run to go on with."""
    problem = run.problem
    if run.objective.drops_jobs:
        run.offer_schedule([DROPPED] * len(problem.jobs), source="dropping every job")
        run.offer_bound(0, "the number of jobs")
        offer_policy_schedule(run, "risa-bf", run.should_stop)
        return run
    run.announce("list scheduling")
    if run.question.cost is None:
        is_small = len(problem.jobs) <= MOST_JOBS_TO_TIME
        bound = critical_path(problem) if is_small else quick_critical_path(problem)
        run.offer_bound(bound, "critical path", path_certificate(bound))
    else:
        bound = cost_of_earliest_ends(problem, run.question.cost)
        run.offer_bound(bound, "earliest ends", earliest_ends_certificate(bound) if bound else None)
    _offer_list_schedules(run)
    return run.on_own_clock() if run.question.is_makespan_alone and not run.should_stop() else run


def _offer_list_schedules(run: Run) -> None:
    problem = run.problem

    def give_up() -> bool:
        return run.known_schedule is not None and run.should_stop()

    for order in list_orders(problem, run.question.cost):
        seconds = max(_UNHURRIED_SECONDS, run.seconds_for(PARAMETERS.list_schedule_share))
        began = run.seconds
        key = (ListScheduler, tuple(order))  # each stage of a solve begins here
        if problem.derived.get(key) is None:
            problem.derived[key] = ListScheduler(problem, order, seconds).run(
                give_up, lambda: run.interrupted
            )
        if problem.derived[key] is not None:
            run.offer_schedule(problem.derived[key])
        if run.should_stop() or run.seconds - began > max(seconds, run.time_left / 4):
            return


def bounds_of(run: Run) -> BoundSequence:
    """The LP bounds for the run's objective, none of which is solved yet."""
    if run.question.cost is None:
        return BoundSequence(run)
    from ddcopt.bounds.cost_bounds import CostBounds  # SciPy's optimisers are slow to import

    return CostBounds(run)


def warm_start(run: Run) -> Run:
    """`start_at_once`, and then the policies' schedules."""
    run = start_at_once(run)
    offer_policy_schedules(run)
    return run


def cold_start(run: Run) -> tuple[Run, int]:
    """The run to go on with, which has no schedule and no bound, and a horizon on that run's clock.

    The horizon is the best makespan of the list schedules and the policies.
    """
    run.announce("finding a horizon")
    aside = run.inner(Transformation(run.problem, LEAST_MAKESPAN))
    warm_start(aside)
    horizon = run.details["horizon"] = aside.best()[1]
    if not run.problem.jobs:
        run.offer_schedule([], source="no jobs")
        run.offer_bound(0, "no jobs")
    run = run.on_own_clock()
    return run, run.transformation.clock.from_instance(horizon)
