"""Checking the numbers that a simulation's options hold."""

from typing import Any

from ddcopt.errors import InputError
from ddcopt.problem.fields import exact_number
from ddcopt.problem.limits import MAX_AMOUNT


def require_number(name: str, value: Any, most: int = MAX_AMOUNT, positive: bool = False) -> float:
    """The value as a float from 0 to `most`; else an `InputError` that names it."""
    try:
        return float(exact_number(value, most, positive=positive))
    except ValueError as error:
        raise InputError(f"{name} {error}") from None


def check_number_field(options: object, name: str, most: int = MAX_AMOUNT, positive: bool = False) -> None:
    """Check a field of a frozen dataclass, and keep it as a plain float."""
    place = f"{type(options).__name__.lower()}: {name}"
    object.__setattr__(options, name, require_number(place, getattr(options, name), most, positive))
