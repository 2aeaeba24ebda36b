"""What a run has found, as a `Result`: its status, why it stopped, and where its figures come from."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from math import ceil
from statistics import median

from ddcopt.backends.milp import seconds_held_back
from ddcopt.backends.run import Options, Run
from ddcopt.methods.lookup import Method
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.blocking import BLOCKING
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import Result, ScheduledJob, Status
from ddcopt.problem.tables import DROPPED, Problem, makespan_of, rows_of
from ddcopt.problem.waits import MEANS, Waits

_NO_MODEL = {"variables": 0, "constraints": 0, "build_seconds": 0.0, "solve_seconds": 0.0}


def result_of(run: Run, method: Method, infeasibility: str | None) -> Result:
    """What the run has found, as a result that is not yet checked."""
    status: Status
    reason = infeasibility
    stop_reason = _stop_reason(run, method)
    if infeasibility is not None:
        status = "infeasible"
        stop_reason = "proved"
    elif run.refutation is not None:
        status = "infeasible"
        stop_reason = "proved"
        reason = (
            f"no schedule ends by the deadline {run.question.finish_by}: none is shorter than "
            f"{run.refutation.lower_bound} ({run.refutation.bound_source})"
        )
    elif run.schedule is None:
        status = "unknown"
        reason = _why_no_schedule(run, method, stop_reason)
    else:
        second_is_proven = run.question.then is None or run.second_value == run.second_bound
        status = "optimal" if run.value == run.lower_bound and second_is_proven else "feasible"
    proof = run.refutation or run
    has_second = run.question.then is not None and run.schedule is not None
    rows = rows_of(run.problem, run.schedule or ())
    return Result(
        instance=run.problem.instance.name,
        method=method.name,
        status=status,
        makespan=None if run.schedule is None else makespan_of(run.schedule),
        lower_bound=proof.lower_bound if proof.objective is MAKESPAN else None,
        first_release=first_release(run.problem.instance),
        objective=run.objective.name,
        value=run.value,
        value_bound=run.lower_bound,
        finish_by=run.question.finish_by,
        then=None if run.question.then is None else run.question.then.name,
        second_value=run.second_value if has_second else None,
        second_bound=run.second_bound if has_second and not method.is_policy else run.second_bound or None,
        dropped=[
            run.problem.jobs[job].name for job, each in enumerate(run.schedule or ()) if each is DROPPED
        ],
        reason=reason,
        stop_reason=stop_reason,
        bound_source=proof.bound_source,
        schedule_source=run.schedule_source,
        stats={} if method.is_policy else _NO_MODEL | {name: round(x, 4) for name, x in run.stats.items()},
        history=run.history,
        rescued=run.rescued,
        notes=[*run.notes, *_long_job_note(run), *_blocking_note(run, method)],
        digest=run.problem.instance.digest,
        options=_recorded(run.options) | run.details,
        versions={package: version(package) for package in ("ddcopt", *method.packages)},
        schedule=rows,
        waits=waits_of(run.problem, rows, run.objective.name),
        certificate=proof.certificate,
    )


def waits_of(problem: Problem, rows: Sequence[ScheduledJob], objective: str) -> Waits | None:
    """The waiting in a schedule of all jobs, if they arrive over time or the objective is on waiting."""
    is_of_interest = objective in MEANS or (len(set(problem.release)) > 1 and objective != BLOCKING.name)
    if not rows or not is_of_interest:
        return None
    by_name = {row.job: row for row in rows}
    jobs = problem.jobs
    shortest = list(zip(jobs, fastest_durations(problem), strict=True))
    waits = sorted(by_name[job.name].start - job.release for job in jobs)
    flow = sum(job.weight * (by_name[job.name].end - job.release) for job in jobs)
    undelayed_flow = sum(job.weight * duration for job, duration in shortest)
    total_weight = sum(job.weight for job in jobs)
    return Waits(
        tick=float(problem.instance.tick),
        mean_delay=(flow - undelayed_flow) / max(1, total_weight),
        median_wait=median(waits),
        p95_wait=waits[ceil(95 * len(waits) / 100) - 1],
        max_wait=waits[-1],
        weighted=len({job.weight for job in jobs}) > 1,
        total_weight=total_weight,
        undelayed_flow=undelayed_flow,
        undelayed_makespan=max(job.release + duration for job, duration in shortest),
    )


def _why_no_schedule(run: Run, method: Method, stop_reason: str) -> str:
    if run.too_late is None:
        return f"stopped before a schedule was found ({stop_reason})"
    end = makespan_of(run.too_late)
    if method.is_policy:
        return f"{method.name} misses the deadline {run.question.finish_by}: its last job ends at {end}"
    return (
        f"the deadline {run.question.finish_by} was neither met nor refuted ({stop_reason}); "
        f"the best schedule ends at {end}"
    )


def _recorded(options: Options) -> dict[str, object]:
    recorded = asdict(options)
    del recorded["log"]  # a path of this machine, which has no bearing on the result
    if not options.solver_options:
        del recorded["solver_options"]
    if not options.cold:
        del recorded["cold"]
    return recorded


def _stop_reason(run: Run, method: Method) -> str:
    if run.interrupted:
        return "interrupted"
    if run.is_answered:
        return "proved" if run.value == run.lower_bound else "gap"
    if method.is_policy and (run.schedule is not None or run.too_late is not None):
        return "finished"
    # Solvers give up a moment before their limit.
    margin = 0.05 * run.options.time_limit + seconds_held_back(run)
    return "time limit" if run.time_left <= margin else "finished"


def _blocking_note(run: Run, method: Method) -> list[str]:
    if not run.objective.drops_jobs or method.is_policy or run.value is None:
        return []
    if run.value != run.lower_bound:
        return ["the optimum may have far fewer inter-rack jobs than the best known schedule"]
    count = f"from {run.second_bound} to {run.second_value}"
    if run.second_bound == run.second_value:
        count = str(run.second_value)
    return [f"the optimum admits {len(run.problem.jobs) - run.value} jobs, {count} of them inter-rack"]


def _long_job_note(run: Run) -> list[str]:
    problem = run.problem
    if run.schedule is None or len(problem.jobs) < 2 or run.objective is not MAKESPAN:
        return []
    for job, booking in enumerate(run.schedule):
        if booking.end == run.value and booking.start == problem.release[job] < booking.end:
            fastest = placements_of(problem).fastest(job)
            if fastest is not None and problem.book(job, booking.start, fastest).end == booking.end:
                return [
                    f"job {problem.jobs[job].name} alone sets the makespan (release {booking.start}, "
                    f"at least {booking.end - booking.start} ticks), "
                    "so a gap here shows mostly how a method treats that one job"
                ]
    return []
