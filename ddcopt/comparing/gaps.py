"""Gaps against what is known of the optimum, and the one way in which they are written."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from ddcopt.errors import UnsoundResult
from ddcopt.problem.result import relative_gap

REFERENCE_SOLVE = "a reference solve by auto"  # run when no method and no record gives a bound


@dataclass
class Reference:
    """The optimum lies from `lower_bound` to `best_known`. Each end remembers who found it."""

    best_known: int | None = None
    best_from: str | None = None
    lower_bound: int | None = None
    bound_from: str | None = None

    def learn(self, makespan: int | None, lower_bound: int | None, source: str) -> None:
        if makespan is not None and (self.best_known is None or makespan < self.best_known):
            self.best_known, self.best_from = makespan, source
        if lower_bound is not None and (self.lower_bound is None or lower_bound > self.lower_bound):
            self.lower_bound, self.bound_from = lower_bound, source
        if self.best_known is not None and (self.lower_bound or 0) > self.best_known:
            raise UnsoundResult(
                f"the bound {self.lower_bound} from {self.bound_from} exceeds "
                f"the schedule of {self.best_known} from {self.best_from}"
            )

    @property
    def proven(self) -> bool:
        return self.best_known is not None and self.best_known == self.lower_bound

    def describe(self) -> str | None:
        if self.best_known is None:
            return None
        if self.lower_bound is None:
            return f"no bound is known; the best schedule is {self.best_known}, from {self.best_from}"
        sources = f"bound from {self.bound_from}, schedule from {self.best_from}"
        if self.best_from == self.bound_from:
            sources = f"from {self.best_from}"
        if self.proven:
            return f"the optimum is {self.best_known}, proven ({sources})"
        return f"the optimum is not proven: it lies from {self.lower_bound} to {self.best_known} ({sources})"

    def gaps(self, makespan: int | None) -> tuple[float, float]:
        """The least and the most that a schedule can be above the optimum."""
        if makespan is None or self.best_known is None:
            return math.nan, math.nan
        return relative_gap(makespan, self.best_known), relative_gap(makespan, self.lower_bound or 0)


def gap_text(low: float, high: float) -> str:
    """One figure if the gap is proven. Otherwise two, rounded outward, so that they never look like one."""
    if math.isnan(low):
        return "-"
    if low == high:
        return "<0.1%" if 0 < low < 0.0005 else f"{low:.1%}"
    if math.isinf(high):
        return f"at least {_percent(low, ROUND_FLOOR)}%"
    return f"{_percent(low, ROUND_FLOOR)} to {_percent(high, ROUND_CEILING)}%"


def mean_gap_text(low: float, high: float, solved: float, instances: int) -> str:
    """A mean that leaves out failed instances says so, since it may be printed apart from the failures."""
    return gap_text(low, high) + (f" ({solved:.0f} of {instances})" if solved < instances else "")


def _percent(fraction: float, rounding: str) -> Decimal:
    return Decimal(f"{100 * fraction:.12f}").quantize(Decimal("0.1"), rounding)
