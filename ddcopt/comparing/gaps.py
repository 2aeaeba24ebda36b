"""Gaps against what is known of the optimum, and the one way in which they are written."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from math import isinf, isnan, nan

from ddcopt.errors import UnsoundResult
from ddcopt.objectives import LATE, MAKESPAN, Objective

REFERENCE_SOLVE = "a reference solve by auto"  # run when no method and no record gives a bound
MAKESPAN_SOLVE = "a solve for the makespan"  # run when a deadline rests on the best makespan


@dataclass
class Reference:
    """What is known of one instance's optimum: its value lies from `lower_bound` to `best_known`.

    `bound_from` and `best_from` name who found each end, and `jobs` is the instance's number of jobs.
    Only the schedules count that end by `finish_by`. The jobs' `total_weight` is by default their number.
    """

    best_known: int | None = None
    best_from: str | None = None
    lower_bound: int | None = None
    bound_from: str | None = None
    objective: Objective = MAKESPAN
    jobs: int = 0
    finish_by: int | None = None
    total_weight: int | None = None

    def learn(self, value: int | None, lower_bound: int | None, source: str) -> None:
        """Take in the value of a checked schedule, and a proven bound. Either may be None."""
        if value is not None and (self.best_known is None or value < self.best_known):
            self.best_known = value
            self.best_from = source
        if lower_bound is not None and (self.lower_bound is None or lower_bound > self.lower_bound):
            self.lower_bound = lower_bound
            self.bound_from = source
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
        under = "" if self.finish_by is None else f"under the deadline {self.finish_by}, "
        best = f"{self.best_known}{self.objective.unit.format(jobs=self.jobs)}"
        if self.lower_bound is None:
            return f"{under}no bound is known; the best schedule is {best}, from {self.best_from}"
        sources = f"bound from {self.bound_from}, schedule from {self.best_from}"
        if self.best_from == self.bound_from:
            sources = f"from {self.best_from}"
        if self.proven:
            return f"{under}the optimum is {best}, proven ({sources})"
        return f"{under}the optimum is not proven: it lies from {self.lower_bound} to {best} ({sources})"

    def gaps(self, value: int | None, first_release: int = 0) -> tuple[float, float]:
        """The least and the most that a schedule can be above the optimum."""
        if value is None or self.best_known is None:
            return nan, nan
        origin = first_release if self.objective is MAKESPAN else 0
        whole = self.total_weight if self.objective is LATE and self.total_weight else self.jobs
        least, most = (
            self.objective.gap(value - origin, optimum - origin, whole)
            for optimum in (self.best_known, self.lower_bound or origin)
        )
        return least, most


class KnownOptima:
    """What is known of one instance's optimum under every deadline.

    A schedule counts under each deadline that it meets. A bound holds under its own deadline and every
    earlier one, since those allow fewer schedules.
    """

    def __init__(self, objective: Objective, jobs: int, total_weight: int | None = None) -> None:
        self.objective = objective
        self.total_weight = total_weight
        self.jobs = jobs
        self.schedules: list[tuple[int, int, str]] = []  # value, makespan, source
        self._bounds: list[tuple[int, int | None, str]] = []  # bound, deadline, source

    def add_schedule(self, value: int | None, makespan: int | None, source: str) -> None:
        """Take in a checked schedule, unless its value is None."""
        if value is not None:
            self.schedules.append((value, makespan or 0, source))

    def add_bound(self, bound: int | None, finish_by: int | None, source: str) -> None:
        """Take in a bound that was proven under a deadline, or under none, unless the bound is None."""
        if bound is not None:
            self._bounds.append((bound, finish_by, source))

    def under(self, finish_by: int | None) -> Reference:
        """What is known under one deadline, or under none."""
        reference = Reference(
            objective=self.objective, jobs=self.jobs, finish_by=finish_by, total_weight=self.total_weight
        )
        schedules = sorted(self.schedules, key=lambda schedule: schedule[1])  # of equal values, the shortest
        for value, makespan, source in self.schedules if self.objective.drops_jobs else schedules:
            if finish_by is None or makespan <= finish_by:
                reference.learn(value, None, source)
        for bound, deadline, source in self._bounds:
            if deadline is None or (finish_by is not None and finish_by <= deadline):
                reference.learn(None, bound, source)
        return reference


def span_text(low: float, high: float, style: str = "") -> str:
    """A figure that is known to lie from `low` to `high`, as text."""
    if isnan(low):
        return "-"
    return format(low, style) if low == high else f"{low:{style}} to {high:{style}}"


def gap_text(low: float, high: float) -> str:
    """A gap as text: one figure if it is proven, else two, rounded outward so that they differ."""
    if isnan(low):
        return "-"
    if isinf(low):
        return "no ratio"  # the optimum is 0
    if low == high:
        return "<0.1%" if 0 < low < 0.0005 else f"{low:.1%}"
    if isinf(high):
        return f"at least {_percent(low, ROUND_FLOOR)}%"
    return f"{_percent(low, ROUND_FLOOR)} to {_percent(high, ROUND_CEILING)}%"


def mean_gap_text(low: float, high: float, solved: float, instances: int, failed_runs: float = 0) -> str:
    """A mean gap as text, which says if it covers only `solved` of the `instances`, or lacks some seeds."""
    if solved < instances:
        return f"{gap_text(low, high)} ({solved:.0f} of {instances})"
    return gap_text(low, high) + (f" (runs left out: {failed_runs:.0f})" if failed_runs else "")


def _percent(fraction: float, rounding: str) -> Decimal:
    return Decimal(f"{100 * fraction:.12f}").quantize(Decimal("0.1"), rounding)
