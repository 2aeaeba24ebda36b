"""For long jobs, keep only the schedules in which no job waits for nothing.

CP-SAT explains a conflict by one tick, so among millions it can refute one start after another for ever.
Tying each start to an event leaves it a number of choices that does not grow with the durations.
"""

from collections.abc import Sequence

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.exact.cpsat.symmetry import Choice
from ddcopt.exact.cpsat.variables import Model

_LONG_TICKS = 5_000  # at 1,000 the rule gains nothing, and at 100 it slows a proof
_MOST_JOBS = 60  # the rule takes a literal for each pair


def start_at_events(model: Model) -> None:
    """A job starts as early as its release and predecessors could ever allow, or when another job ends."""
    longest = max((min(mode.duration for mode in job.modes) for job in model.jobs.values()), default=0)
    if longest < _LONG_TICKS or len(model.jobs) > _MOST_JOBS:
        return
    for number, job in model.jobs.items():
        # Its own number stands for the job's earliest start.
        at_event = model.starts_at[number] = {other: model.cp.new_bool_var("") for other in model.jobs}
        for other, literal in at_event.items():
            event = job.earliest if other == number else model.jobs[other].end
            model.cp.add(job.start == event).only_enforce_if(literal)
        model.cp.add_bool_or(at_event.values())


def shifted_left(model: Model, choices: Sequence[Choice]) -> list[Choice]:
    """Each job as early as the jobs that ended before it allow. No two overlap that did not before."""
    shifted = list(choices)
    earliest = earliest_starts(model.problem)
    moved: list[tuple[int, int]] = []  # old end, new end
    for job in sorted(model.problem.topological_order, key=lambda j: (choices[j][0], choices[j][1].duration)):
        old_start, mode = choices[job]
        start = max([earliest[job], *(new_end for old_end, new_end in moved if old_end <= old_start)])
        shifted[job] = start, mode
        moved.append((old_start + mode.duration, start + mode.duration))
    return shifted


def hint_events(model: Model, choices: Sequence[Choice]) -> None:
    """Hint at which event each job starts."""
    for job, at_event in model.starts_at.items():
        for other, literal in at_event.items():
            start, mode = choices[other]
            event = earliest_starts(model.problem)[job] if other == job else start + mode.duration
            model.cp.add_hint(literal, choices[job][0] == event)
