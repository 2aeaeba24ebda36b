"""What releases and precedence alone force, if no job ever waits for a resource.

That gives the critical path, a bound on a sum over the jobs, and a horizon for the models.
"""

from collections.abc import Sequence
from decimal import Decimal
from heapq import nlargest

from ddcopt.backends.run import Run
from ddcopt.objectives.objective import JobCost
from ddcopt.objectives.question import Question
from ddcopt.problem.classes import ClassTable
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, Schedule, makespan_of, shared_by_methods

MOST_JOBS_TO_TIME = 3000  # beyond it, finding every job's fastest placement takes too long
_LONGEST_JOBS = 200  # of more jobs than that, only so many get their fastest placement found


def padded(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Rows of equal length, for a table by pace. A short row repeats its first entry, so its least stays."""
    width = max(map(len, rows))
    return [[*row, *[row[0]] * (width - len(row))] for row in rows]


@shared_by_methods
def least_durations(problem: Problem) -> list[int]:
    """By job, the duration of its fastest allowed placement. For a gang it may be less."""
    table = problem.derived.get(ClassTable)
    return fastest_durations(problem) if table is None else list(map(min, table.durations))


def heads_for(problem: Problem, durations: Sequence[int]) -> list[int]:
    """By job, its head: the earliest start that its release and its predecessors allow."""
    heads = list(problem.release)
    for job in problem.topological_order:
        for earlier in problem.predecessors[job]:
            heads[job] = max(heads[job], heads[earlier] + durations[earlier])
    return heads


def tails_for(problem: Problem, durations: Sequence[int]) -> list[int]:
    """By job, its tail: the least time that its successors need after its end."""
    after_end = [0] * len(problem.jobs)
    for job in reversed(problem.topological_order):
        for later in problem.successors[job]:
            after_end[job] = max(after_end[job], durations[later] + after_end[later])
    return after_end


@shared_by_methods
def earliest_starts(problem: Problem) -> list[int]:
    """The heads, with every job at its least duration."""
    return heads_for(problem, least_durations(problem))


@shared_by_methods
def tails(problem: Problem) -> list[int]:
    """The tails, with every job at its least duration."""
    return tails_for(problem, least_durations(problem))


def critical_path(problem: Problem) -> int:
    """The makespan if no job ever had to wait for a resource."""
    return max(_ends_for(problem, least_durations(problem)), default=0)


def _ends_for(problem: Problem, durations: Sequence[int]) -> list[int]:
    return [head + duration for head, duration in zip(heads_for(problem, durations), durations, strict=True)]


@shared_by_methods
def _durations_at_top_speed(problem: Problem) -> list[int]:
    top_speed = max([Decimal(1), *(pool.speed for pool in problem.topology.pools)])
    return [int(job.work / top_speed) for job in problem.jobs]


def quick_critical_path(problem: Problem) -> int:
    """At most `critical_path`. Of very many jobs, it finds the fastest placements of a few only."""
    if len(problem.jobs) <= MOST_JOBS_TO_TIME:
        return critical_path(problem)
    durations = list(_durations_at_top_speed(problem))
    heads = heads_for(problem, durations)
    for job in nlargest(
        _LONGEST_JOBS, range(len(heads)), key=lambda job: heads[job] + problem.jobs[job].work
    ):
        durations[job] = placements_of(problem).least_duration(job)
    return max(_ends_for(problem, durations))


def quick_durations(problem: Problem) -> list[int]:
    """By job, no more than its least duration, and exactly that unless the jobs are very many."""
    is_small = len(problem.jobs) <= MOST_JOBS_TO_TIME
    return least_durations(problem) if is_small else _durations_at_top_speed(problem)


def _earliest_ends(problem: Problem) -> list[int]:
    """By job, a tick before which it cannot end."""
    return _ends_for(problem, quick_durations(problem))


def cost_of_earliest_ends(problem: Problem, cost: JobCost) -> int:
    """A lower bound on the sum of the cost, which ignores what placements cost."""
    if not cost.depends_on_time:
        return 0
    return sum(cost.of_end(problem, job, end) for job, end in enumerate(_earliest_ends(problem)))


def horizon_for(run: Run, most: int) -> int:
    """A tick by which an optimal schedule ends, if the optimum is at most `most`."""
    return useful_horizon(run.problem, run.question, run.schedule) if run.question.costs else most


def useful_horizon(problem: Problem, question: Question, known: Schedule | None) -> int:
    """A tick by which an optimal schedule ends, and so does the `known` one, which must count."""
    paced = placements_of(problem).paced
    slowest = (
        max(problem.duration(job, footprint.pace, shape.stretch) for footprint in paced(shape))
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
        if cost is not None and all(each.weight and each.slope for each in cost.end_costs(problem)):
            # No job can cost more than its own least and all that the jobs together have to spare.
            spare = most - cost_of_earliest_ends(problem, cost)
            ends = zip(cost.end_costs(problem), _earliest_ends(problem), strict=True)
            latest = (each.origin + (each.at(end) + spare) // each.weight // each.slope for each, end in ends)
            horizons.append(max(latest, default=0))
    return max(makespan_of(known), min(horizons))
