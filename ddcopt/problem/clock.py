"""A problem on a clock of its own, which starts at a release and counts in the unit that all times share."""

from collections.abc import Mapping
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from math import ceil, floor, gcd
from typing import Any, NamedTuple

from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import changed_job, with_parts
from ddcopt.problem.tables import Problem, Schedule, shared_by_methods

# A duration is rounded up to whole ticks, and is a whole number of units. An error far below a tick, and
# downwards, therefore never changes it.
_DOWNWARDS = Context(prec=40, rounding=ROUND_FLOOR)
_EXACT = Context(prec=100)
_MOST_PAIRS_TO_TRY = 100_000  # of unlike pools, over all shapes


class Clock(NamedTuple):
    """Its tick 0 is the instance's tick `origin`, and each of its ticks lasts `unit` of the instance's."""

    origin: int = 0
    unit: int = 1

    def to_instance(self, tick: int) -> int:
        """One of this clock's ticks on the instance's clock."""
        return self.origin + tick * self.unit

    def from_instance(self, tick: int) -> int:
        """One of the instance's ticks on this clock, rounded down."""
        return (tick - self.origin) // self.unit

    def bound_from_instance(self, bound: int) -> int:
        """A lower bound of the instance's clock on this one."""
        return max(0, self.from_instance(bound + self.unit - 1))

    def certificate_on_instance(self, certificate: Mapping[str, Any]) -> dict[str, Any]:
        """The certificate of a makespan on this clock, as one for the instance."""
        moved = {"bound": self.to_instance(certificate["bound"])}
        return {**certificate, **moved, **(self._asdict() if "prices" in certificate else {})}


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
    timings = {}
    for number, (job, shape) in enumerate(zip(problem.jobs, problem.shape_of, strict=True)):
        timings[job.work, job.sensitivity, shape] = number
    at_speed_one = all(pool.speed == 1 for pool in problem.topology.pools)
    too_many_paces = len(problem.shapes) * len(set(problem.topology.orbit)) ** 2 > _MOST_PAIRS_TO_TRY
    for (work, sensitivity, shape), number in timings.items():
        if unit == 1:
            break
        if at_speed_one and not sensitivity:
            unit = gcd(unit, ceil(work), ceil(Fraction(work) * shape.stretch))
        elif too_many_paces:
            return 1
        else:
            for footprint in placements_of(problem).paced(shape):
                stretched = problem.duration(number, footprint.pace, shape.stretch)
                unit = gcd(unit, problem.duration(number, footprint.pace), stretched)
    return unit or 1


def jobs_on_clock(problem: Problem, clock: Clock) -> list[int]:
    """The jobs that are released at the clock's origin or later."""
    return [job for job, release in enumerate(problem.release) if release >= clock.origin]


@shared_by_methods
def on_clock(problem: Problem, clock: Clock) -> Problem:
    """The problem of `jobs_on_clock`, in the clock's ticks. The unit must divide their `time_unit`."""
    if clock == Clock():
        return problem

    def in_units(ticks: Decimal) -> Decimal:
        return ticks if clock.unit == 1 else _DOWNWARDS.divide(ticks, clock.unit)

    kept = [problem.jobs[job] for job in jobs_on_clock(problem, clock)]
    names = {job.name for job in kept}
    jobs = [
        changed_job(
            job,
            release=clock.from_instance(job.release),
            work=in_units(job.work),
            sensitivity=in_units(job.sensitivity),
            after=tuple(name for name in job.after if name in names),
            due=None if job.due is None else Decimal(clock.from_instance(floor(job.due))),
        )
        for job in kept
    ]
    # A longer tick keeps the energy as it is.
    tick = _EXACT.multiply(problem.instance.tick, clock.unit)
    return Problem(with_parts(problem.instance, jobs).replace(tick=tick))
