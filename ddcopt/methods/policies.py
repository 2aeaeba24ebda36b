"""Policies as methods."""

from typing import Any

from ddcopt.backends.run import Run
from ddcopt.methods.method import Method

POLICY_NAMES = ("ff", "bf", "nulb", "nalb", "risa", "risa-bf", "score")


def policy_method(choice: Any) -> Method:
    raise NotImplementedError


def offer_policy_schedules(run: Run, seconds: float) -> None:
    """Offer the schedule of each built-in policy that finishes within `seconds` in all."""
