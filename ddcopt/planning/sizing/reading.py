"""The requirement as users state it."""

from decimal import Decimal
from fractions import Fraction

from ddcopt.errors import InputError
from ddcopt.formats.quantities import FRACTION, quantity
from ddcopt.methods.deadlines import deadline_above
from ddcopt.planning.sizing.requirements import Admission, Deadline
from ddcopt.problem.fields import exact_number
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result


def fraction_of(given: float | str, option: str, most: int) -> Decimal:
    """A fraction such as 0.05 or "5%"."""
    try:
        return exact_number(quantity(given, FRACTION) if isinstance(given, str) else given, most)
    except ValueError as error:
        raise InputError(f"{option} is a fraction such as 0.05 or 5%, and {given!r} {error}") from None


def deadline_within(slowdown: Fraction, today: Result, instance: Instance) -> Deadline:
    """The deadline that lies this much above the makespan on today's hardware."""
    if today.makespan is None:
        raise InputError(
            f"{instance.name}: --within needs a schedule on today's hardware, but: {today.reason}"
        )
    tick = deadline_above(instance, today.makespan, slowdown)
    best = "optimum" if today.status == "optimal" else "best known makespan"
    words = f"within {float(slowdown * 100):g}% of today's {best}, {today.makespan:,}"
    return Deadline(tick, f"the last job ends by {tick:,} ({words})", is_relative=True)


def admission_of(blocking: Decimal, instance: Instance) -> Admission:
    """The most jobs that may be dropped at this blocking rate."""
    jobs = len(instance.jobs)
    most = int(blocking * jobs)
    if not blocking:
        return Admission(0, "no job waits")
    return Admission(most, f"at most {most:,} of {jobs:,} jobs are blocked ({float(blocking * 100):g}%)")
