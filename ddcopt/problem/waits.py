"""How long the jobs of a schedule wait, and how such figures are written for people."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from math import isinf, isnan

from pydantic import ConfigDict, Field, FiniteFloat

from ddcopt.problem.fields import Frozen

# The objectives whose value stands for a mean over the jobs, and the name of that mean.
MEANS = {"flow": "mean delay", "tardiness": "mean tardiness", "slowdown": "mean bounded slowdown"}
_UNITS = {"h": 3600, "min": 60, "s": 1, "ms": 0.001}  # in seconds


class Waits(Frozen):
    """A schedule's waiting, in ticks. A wait is start − release, and counts once whatever the job's weight.

    A delay is end − release − the job's shortest allowed duration, so it includes a slow placement's loss.
    """

    model_config = ConfigDict(extra="ignore")

    tick: FiniteFloat = Field(description="Seconds in a tick.")
    mean_delay: FiniteFloat = Field(description="Weighted by the jobs' weights.")
    median_wait: FiniteFloat
    p95_wait: int = Field(description="The least wait that 95% of the jobs do not exceed.")
    max_wait: int
    weighted: bool = Field(description="Whether the jobs' weights differ.")
    total_weight: int
    undelayed_flow: int = Field(description="The value of `flow` if no job had any delay.")
    undelayed_makespan: int

    def mean_of(self, objective: str, value: int) -> float:
        """The mean that a value or a bound of one of the `MEANS` stands for: ticks, or a slowdown."""
        if objective == "flow":
            value = max(0, value - self.undelayed_flow)
        return value / max(1, self.total_weight) / (1000 if objective == "slowdown" else 1)


def mean_name(objective: str, weighted: bool) -> str:
    """What the mean of one of the `MEANS` is called."""
    return "weighted " * weighted + MEANS[objective]


def mean_text(objective: str, low: float, high: float, tick: float = 1) -> str:
    """A mean of one of the `MEANS` that is known to lie from `low` to `high`."""
    return range_text(low, high) if objective == "slowdown" else time_text(low * tick, high * tick)


def time_text(low: float, high: float | None = None) -> str:
    """So many seconds, or a range of them, in the largest unit of which there are two."""
    high = low if high is None else high
    unit = next((unit for unit, seconds in _UNITS.items() if high >= 2 * seconds), "s")
    if 0.1 <= high < 2:
        unit = "s"
    return f"{range_text(low / _UNITS[unit], high / _UNITS[unit], digits=2)} {unit}"


def range_text(low: float, high: float, digits: int = 3) -> str:
    """A figure to so many significant digits, or a range, which is rounded outward so that it stays true."""
    if isnan(low) or isinf(low):
        return "-"
    if low == high:
        return _rounded(low, digits, ROUND_HALF_UP)
    if isinf(high):
        return f"at least {_rounded(low, digits, ROUND_FLOOR)}"
    return f"{_rounded(low, digits, ROUND_FLOOR)} to {_rounded(high, digits, ROUND_CEILING)}"


def _rounded(figure: float, digits: int, rounding: str) -> str:
    exact = Decimal(f"{figure:.14g}")  # without the noise of binary fractions
    last_place = Decimal(10) ** min(0, exact.adjusted() + 1 - digits)
    return f"{exact.quantize(last_place, rounding).normalize():,f}"
