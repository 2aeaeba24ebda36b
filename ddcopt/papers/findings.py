"""A paper's claim beside our estimate, and the verdict that follows from the two."""

from math import inf, isnan, nan
from typing import NamedTuple, Self

import pandas as pd
from numpy import format_float_positional
from scipy.special import stdtrit


class Unit(NamedTuple):
    """How a figure is printed: multiplied by `factor`, to `places` decimals, with `suffix` after it."""

    factor: float
    suffix: str
    places: int = 1

    def number(self, value: float) -> str:
        """A value too small for the usual places keeps one digit, since a claim may hang on it."""
        scaled = round(value * self.factor, 6) + 0.0  # turns -0 into 0
        if scaled and not round(scaled, self.places):
            return format_float_positional(scaled, precision=1, fractional=False)
        return f"{scaled:,.{self.places}f}"

    def show(self, value: float) -> str:
        return self.number(value) + self.suffix

    def exact(self, value: float) -> str:
        return f"{value * self.factor:.6g}"


PERCENT = Unit(100, "%")
POINTS = Unit(100, " points")
NANOSECONDS = Unit(1, " ns", 0)
TIMES = Unit(1, "×", 2)
PLAIN = Unit(1, "", 0)


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval. One run, as on a trace, is its own interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, by_seed: pd.Series) -> Self:
        """Seeds on which the measure is undefined are left out."""
        mean = by_seed.mean()
        margin = stdtrit(by_seed.count() - 1, 0.975) * by_seed.sem() if len(by_seed) > 1 else 0.0
        return cls(mean, mean - margin, mean + margin)

    def show(self, unit: Unit) -> str:
        if isnan(self.mean):
            return "undefined"
        if not self.low < self.high:
            return unit.show(self.mean)
        return f"{unit.number(self.mean)} ± {unit.show(self.high - self.mean)}"


def pooled_share(part: pd.Series, whole: pd.Series) -> pd.Series:
    """Values by seed whose mean is sum(part) / sum(whole), and whose interval is the delta method's.

    A mean of each seed's own share would weigh a seed with one blocked request like one with hundreds.
    """
    if not whole.any():
        return whole * nan
    share = part.sum() / whole.sum()
    return share + (part - share * whole) / whole.mean()


class Claim(NamedTuple):
    """The values that would agree with the paper. Where one end is infinite, the other is left out."""

    least: float = -inf
    most: float = inf

    @classmethod
    def near(cls, value: float, tolerance: float) -> Self:
        return cls(value - tolerance, value + tolerance)

    def side(self, value: float) -> int:
        """-1 below the claim, 0 within it, 1 above it."""
        one_sided = self.least == -inf or self.most == inf
        if value < self.least or (one_sided and value == self.least):
            return -1
        return int(value > self.most or (one_sided and value == self.most))

    def verdict(self, estimate: Estimate) -> str:
        if isnan(estimate.low) or self.side(estimate.low) != self.side(estimate.high):
            return "inconclusive"
        return "not reproduced" if self.side(estimate.low) else "reproduced"

    def show(self, unit: Unit) -> str:
        least = unit.exact(self.least)
        most = unit.exact(self.most)
        if self.most == inf:
            return f"over {least}{unit.suffix}"
        if self.least == -inf:
            return f"under {most}{unit.suffix}"
        return f"{least}{unit.suffix}" if least == most else f"{least} to {most}{unit.suffix}"


POSITIVE = Claim(least=0)


class Finding(NamedTuple):
    """A statement of a paper (`text`, and its own figure `paper`) with our measurements of it, by seed."""

    text: str
    paper: str
    claim: Claim | None  # None where the paper makes none
    by_seed: pd.Series | None  # None if the experiment was not run
    unit: Unit = PERCENT
    timed: bool = False  # depends on the machine's speed

    def row(self) -> dict[str, object]:
        """The finding's row of the table, with its verdict."""
        row: dict[str, object] = {"finding": self.text, "paper": self.paper, "ours": ""}
        row["agrees_if"] = self.claim.show(self.unit) if self.claim else ""
        if self.by_seed is None:
            return row | {"verdict": "not run", "timed": self.timed, "runs": 0}
        estimate = Estimate.of(self.by_seed)
        verdict = self.claim.verdict(estimate) if self.claim else "no claim"
        row |= {"ours": estimate.show(self.unit), "verdict": verdict, "timed": self.timed}
        return row | {"runs": int(self.by_seed.count())} | estimate._asdict()
