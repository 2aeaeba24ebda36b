"""What a sum over the jobs comes to if no job ever waits for another, and the horizon that follows."""

from decimal import Decimal

from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import heads_for, least_durations
from ddcopt.objectives.job_cost import JobCost
from ddcopt.objectives.question import Question
from ddcopt.problem.placements import placements_of
from ddcopt.problem.schedule import Schedule, makespan_of
from ddcopt.problem.tables import Problem

_MOST_JOBS_TO_TIME = 3000  # beyond it, finding every job's fastest placement takes too long


def earliest_ends(problem: Problem) -> list[int]:
    """By job, a tick before which it cannot end."""
    if len(problem.jobs) <= _MOST_JOBS_TO_TIME:
        durations = least_durations(problem)
    else:
        top_speed = max([Decimal(1), *(pool.speed for pool in problem.topology.pools)])
        durations = [int(job.work / top_speed) for job in problem.jobs]
    return [head + duration for head, duration in zip(heads_for(problem, durations), durations, strict=True)]


def cost_of_earliest_ends(problem: Problem, cost: JobCost) -> int:
    """A lower bound on the sum of the cost, which ignores what placements cost."""
    if not cost.depends_on_time:
        return 0
    return sum(cost.of_end(problem, job, end) for job, end in enumerate(earliest_ends(problem)))


def horizon_for(run: Run, most: int) -> int:
    """A tick by which an optimal schedule ends, if the optimum is at most `most`."""
    return useful_horizon(run.problem, run.question, run.schedule) if run.question.costs else most


def useful_horizon(problem: Problem, question: Question, known: Schedule | None) -> int:
    """A tick by which an optimal schedule ends, and so does the `known` one, which must count."""
    paced = placements_of(problem).paced
    slowest = (
        max(problem.duration(job, footprint.pace) for footprint in paced(shape))
        for job, shape in enumerate(problem.shape_of)
    )
    # Once shifted left, a schedule is never idle after the last release.
    horizons = [max(problem.release, default=0) + sum(slowest)]
    if question.finish_by is not None:
        horizons.append(question.finish_by)
    if known is None:
        return min(horizons)
    value = question.objective.value(problem, known)
    if question.cost is None:
        horizons.append(value)
    for cost, most in ((question.cost, value), (question.limited, question.limit)):
        if cost is not None and cost.per_tick:
            all_delays = (most - cost_of_earliest_ends(problem, cost)) // cost.per_tick
            horizons.append(max(earliest_ends(problem), default=0) + all_delays)
    return max(makespan_of(known), min(horizons))
