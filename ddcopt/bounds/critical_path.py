"""What releases and precedence alone force, with every job in its fastest placement."""

from collections.abc import Sequence
from decimal import Decimal
from heapq import nlargest

from ddcopt.problem.classes import ClassTable
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, shared_by_methods

_LONGEST_JOBS = 200


@shared_by_methods
def least_durations(problem: Problem) -> list[int]:
    """By job, the duration of its fastest allowed placement."""
    table = problem.derived.get(ClassTable)
    return placements_of(problem).least_durations if table is None else list(map(min, table.durations))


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
    return max(map(sum, zip(earliest_starts(problem), least_durations(problem), strict=True)), default=0)


def quick_critical_path(problem: Problem) -> int:
    """At most `critical_path`, for very many jobs: it finds the fastest placements of a few only."""
    top_speed = max([Decimal(1), *(pool.speed for pool in problem.topology.pools)])
    durations = [int(job.work / top_speed) for job in problem.jobs]
    heads = heads_for(problem, durations)
    for job in nlargest(
        _LONGEST_JOBS, range(len(heads)), key=lambda job: heads[job] + problem.jobs[job].work
    ):
        fastest = placements_of(problem).fastest(job)
        assert fastest is not None
        durations[job] = problem.duration(job, fastest.pace)
    return max(map(sum, zip(heads_for(problem, durations), durations, strict=True)), default=0)
