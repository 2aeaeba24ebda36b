"""`finish_by` as users give it: a tick, a time such as 90min, or a share above the best makespan."""

import numbers
from decimal import Decimal
from fractions import Fraction
from math import floor

from ddcopt.errors import InputError
from ddcopt.formats.quantities import FRACTION, SECONDS, split_quantity
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.fields import exact_number
from ddcopt.problem.instance import Instance

Deadline = int | float | Decimal | str | None
_LATEST = 10**18


def read_deadline(instance: Instance, finish_by: Deadline) -> int | Fraction | None:
    """The last tick at which a job may end, or for "5%" the `Fraction` to give to `deadline_above`.

    A bare number is a tick of the instance's clock, and a time with a unit counts from the first release.
    """
    if finish_by is None:
        return None
    try:
        if isinstance(finish_by, numbers.Integral) and not isinstance(finish_by, bool):
            finish_by = int(finish_by)
        if not isinstance(finish_by, str):
            return floor(exact_number(finish_by, _LATEST))
        number, unit = split_quantity(finish_by.strip(), lambda: None if "," in finish_by else ".")
        amount = Fraction(exact_number(number, _LATEST))
        if unit.lower() in FRACTION.factors:
            return amount * Fraction(FRACTION.factor(unit))
        if not unit:
            return floor(amount)
        seconds = amount * Fraction(SECONDS.factor(unit))
        return first_release(instance) + floor(seconds / Fraction(instance.tick))
    except ValueError as error:
        raise InputError(
            f"the deadline {finish_by!r} {str(error).partition('; settle')[0]}; "
            "give a tick (300), a time from the first release (90min), "
            "or a share above the best makespan (5%)"
        ) from None


def deadline_above(instance: Instance, makespan: int, share: Fraction) -> int:
    """The tick that lies this share above a makespan. The share is of the time since the first release."""
    return makespan + floor(share * (makespan - first_release(instance)))
