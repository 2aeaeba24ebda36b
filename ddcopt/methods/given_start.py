"""What a solve takes from a user's starting result: its schedule and its certificate, both verified again."""

from ddcopt.backends.run import Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.cost_certificate import verify_cost_certificate
from ddcopt.checking.blocking import check_admission
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import Schedule, schedule_of


def starting_schedule(run: Run, start: Result) -> Schedule:
    """The start's schedule. Raises InputError unless it is valid for the run's instance."""
    if (start.objective == "blocking") != run.objective.drops_jobs:
        raise InputError(f"the starting schedule is for {start.objective}, not for {run.objective.name}")
    if start.status in ("infeasible", "unknown"):
        raise InputError(f"the starting result has no schedule: its status is {start.status}")
    if run.objective.drops_jobs:
        violations = check_admission(run.problem.instance, start)
    else:
        violations = check_schedule(run.problem.instance, start.schedule)
    if violations:
        raise InputError(f"the starting schedule is not valid for this instance: {violations[0]}")
    return schedule_of(run.problem, start.schedule)


def offer_certified_bound(run: Run, start: Result) -> None:
    """Give the run the bound of the start's certificate, if that holds for its instance and its deadline."""
    certificate = start.certificate
    if certificate is None:
        return
    # A bound on the makespan can also refute a deadline that the start misses.
    if start.objective == MAKESPAN.name and (run.objective is MAKESPAN or run.too_late is not None):
        faults = verify_certificate(run.problem, certificate)
        bounded = run if run.objective is MAKESPAN else Run(run.problem, run.options)
    elif start.objective == run.objective.name and run.objective.cost is not None:
        faults = verify_cost_certificate(run.problem, run.objective.cost, run.question.finish_by, certificate)
        bounded = run
    else:
        return
    if faults:
        if start.finish_by == run.question.finish_by:  # under another deadline, that is to be expected
            run.notes.append(f"the bound of the starting result was not used: {faults[0]}")
        return
    bounded.offer_bound(certificate["bound"], certificate["kind"], certificate)
    if (
        bounded.objective is MAKESPAN
        and run.question.finish_by is not None
        and certificate["bound"] > run.question.finish_by
    ):
        run.refutation = bounded
