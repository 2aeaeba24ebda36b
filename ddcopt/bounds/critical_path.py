"""What releases and precedence alone force, with every job in its fastest placement."""

from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, shared_by_methods


@shared_by_methods
def earliest_starts(problem: Problem) -> list[int]:
    least, heads = placements_of(problem).least_durations, list(problem.release)
    for job in problem.topological_order:
        for earlier in problem.predecessors[job]:
            heads[job] = max(heads[job], heads[earlier] + least[earlier])
    return heads


@shared_by_methods
def tails(problem: Problem) -> list[int]:
    """By job, the least time from its end to the makespan."""
    least, after_end = placements_of(problem).least_durations, [0] * len(problem.jobs)
    for job in reversed(problem.topological_order):
        for later in problem.successors[job]:
            after_end[job] = max(after_end[job], least[later] + after_end[later])
    return after_end


def critical_path(problem: Problem) -> int:
    least = placements_of(problem).least_durations
    return max(map(sum, zip(earliest_starts(problem), least, strict=True)), default=0)
