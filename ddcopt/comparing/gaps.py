"""Gaps against what is known of the optimum, and the one way in which they are written."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from ddcopt.errors import UnsoundResult
from ddcopt.objectives import MAKESPAN, Objective

REFERENCE_SOLVE = "a reference solve by auto"  # run when no method and no record gives a bound


@dataclass
class Reference:
    """What is known of one instance's optimum: its value lies from `lower_bound` to `best_known`.

    `bound_from` and `best_from` name who found each end, and `jobs` is the instance's number of jobs.
    """

    best_known: int | None = None
    best_from: str | None = None
    lower_bound: int | None = None
    bound_from: str | None = None
    objective: Objective = MAKESPAN
    jobs: int = 0

    def learn(self, value: int | None, lower_bound: int | None, source: str) -> None:
        """Take in the value of a checked schedule, and a proven bound. Either may be None."""
        if value is not None and (self.best_known is None or value < self.best_known):
            self.best_known, self.best_from = value, source
        if lower_bound is not None and (self.lower_bound is None or lower_bound > self.lower_bound):
            self.lower_bound, self.bound_from = lower_bound, source
        if self.best_known is not None and (self.lower_bound or 0) > self.best_known:
            raise UnsoundResult(
                f"the bound {self.lower_bound} from {self.bound_from} exceeds "
                f"the schedule of {self.best_known} from {self.best_from}"
            )

    @property
    def proven(self) -> bool:
        """Whether the best schedule meets the bound."""
        return self.best_known is not None and self.best_known == self.lower_bound

    def describe(self) -> str | None:
        """What is known of the optimum, as a sentence; None if there is no schedule."""
        if self.best_known is None:
            return None
        best = f"{self.best_known}{self.objective.unit.format(jobs=self.jobs)}"
        if self.lower_bound is None:
            return f"no bound is known; the best schedule is {best}, from {self.best_from}"
        sources = f"bound from {self.bound_from}, schedule from {self.best_from}"
        if self.best_from == self.bound_from:
            sources = f"from {self.best_from}"
        if self.proven:
            return f"the optimum is {best}, proven ({sources})"
        return f"the optimum is not proven: it lies from {self.lower_bound} to {best} ({sources})"

    def gaps(self, value: int | None) -> tuple[float, float]:
        """The least and the most that a schedule can be above the optimum."""
        if value is None or self.best_known is None:
            return math.nan, math.nan
        gap = self.objective.gap
        return gap(value, self.best_known, self.jobs), gap(value, self.lower_bound or 0, self.jobs)


def gap_text(low: float, high: float) -> str:
    """A gap as text: one figure if it is proven, else two, rounded outward so that they differ."""
    if math.isnan(low):
        return "-"
    if low == high:
        return "<0.1%" if 0 < low < 0.0005 else f"{low:.1%}"
    if math.isinf(high):
        return f"at least {_percent(low, ROUND_FLOOR)}%"
    return f"{_percent(low, ROUND_FLOOR)} to {_percent(high, ROUND_CEILING)}%"


def mean_gap_text(low: float, high: float, solved: float, instances: int, failed_runs: float = 0) -> str:
    """A mean gap as text, which says if it covers only `solved` of the `instances`, or lacks some seeds."""
    if solved < instances:
        return f"{gap_text(low, high)} ({solved:.0f} of {instances})"
    return gap_text(low, high) + (f" (runs left out: {failed_runs:.0f})" if failed_runs else "")


def _percent(fraction: float, rounding: str) -> Decimal:
    return Decimal(f"{100 * fraction:.12f}").quantize(Decimal("0.1"), rounding)
