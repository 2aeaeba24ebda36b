"""A problem on a clock of its own, which starts at a release and counts in the unit that all times share."""

from decimal import ROUND_FLOOR, Context
from math import gcd
from typing import NamedTuple

from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Problem

# A duration is rounded up to whole ticks, and is a whole number of units. An error far below a tick, and
# downwards, therefore never changes it.
_DOWNWARDS = Context(prec=40, rounding=ROUND_FLOOR)
_MOST_PAIRS_TO_TRY = 100_000  # of unlike pools, over all shapes


class Clock(NamedTuple):
    """Its tick 0 is the instance's tick `origin`, and each of its ticks lasts `unit` of the instance's."""

    origin: int = 0
    unit: int = 1

    def to_instance(self, tick: int) -> int:
        """One of this clock's ticks on the instance's clock."""
        return self.origin + tick * self.unit


def last_idle_release(problem: Problem, schedule: Schedule) -> int:
    """The latest release by which the schedule has finished every job that is released earlier.

    Those jobs can stay as they are: the least makespan is that of the later jobs alone.
    """
    found = 0
    busy_until = 0
    previous = None
    for job in sorted(range(len(schedule)), key=problem.release.__getitem__):
        release = problem.release[job]
        booking = schedule[job]
        if release != previous and busy_until <= release:
            found = release
        # A job of no duration at that very tick could have a predecessor among the later jobs.
        busy_until = max(busy_until, booking.end, booking.start + 1)
        previous = release
    return found


def time_unit(problem: Problem) -> int:
    """A number that divides every release and every possible duration, and so the least makespan too.

    It is the greatest such number, unless finding that would take long.
    """
    unit = gcd(*problem.release)
    pools = problem.topology.pools
    timings = {}
    for number, (job, shape) in enumerate(zip(problem.jobs, problem.shape_of, strict=True)):
        timings[job.work, job.sensitivity, shape] = number
    at_speed_one = all(pool.speed == 1 for pool in pools)
    too_many_paces = len(problem.shapes) * len(set(problem.topology.orbit)) ** 2 > _MOST_PAIRS_TO_TRY
    for (work, sensitivity, shape), number in timings.items():
        if unit == 1:
            break
        if at_speed_one and not sensitivity:
            unit = gcd(unit, int(work.to_integral_value("ROUND_CEILING")))
        elif too_many_paces:
            return 1
        else:
            for option in placements_of(problem).paced(shape):
                unit = gcd(unit, problem.duration(number, option.pace))
    return unit or 1


def jobs_on_clock(problem: Problem, clock: Clock) -> list[int]:
    """The jobs that are released at the clock's origin or later."""
    return [job for job, release in enumerate(problem.release) if release >= clock.origin]


def on_clock(problem: Problem, clock: Clock) -> Problem:
    """The problem of `jobs_on_clock`, in the clock's ticks. The unit must divide their `time_unit`."""
    if clock == Clock():
        return problem
    kept = [problem.jobs[job] for job in jobs_on_clock(problem, clock)]
    names = {job.name for job in kept}
    jobs = [
        changed_job(
            job,
            release=(job.release - clock.origin) // clock.unit,
            work=job.work if clock.unit == 1 else _DOWNWARDS.divide(job.work, clock.unit),
            sensitivity=job.sensitivity
            if clock.unit == 1
            else _DOWNWARDS.divide(job.sensitivity, clock.unit),
            after=tuple(name for name in job.after if name in names),
            due=None,
        )
        for job in kept
    ]
    return Problem(with_parts(problem.instance, jobs))
