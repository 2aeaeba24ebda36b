"""What the papers share: running experiments on paired seeds, and judging a paper's claims by them."""

import gc
import time
import tomllib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from math import inf, isnan, nan
from typing import Any, NamedTuple, Self

import pandas as pd
import pydantic
from numpy import format_float_positional
from scipy.special import stdtrit

from ddcopt import generators
from ddcopt.comparing.runners import OnProgress, TimeLeft
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.problem.instance import Instance
from ddcopt.simulation import Energy, Simulation, simulate

_FIGURES = tomllib.loads(files("ddcopt.papers").joinpath("figures.toml").read_text("utf-8"))

Row = dict[Any, Any]  # of a table of runs
_Runs = Callable[["PaperSetup", int], Iterator[Row]]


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


PERCENT = Unit(100, "%")
POINTS = Unit(100, " points")
NANOSECONDS = Unit(1, " ns", 0)
TIMES = Unit(1, "×", 2)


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
        least, most = (f"{end * unit.factor:.6g}" for end in self)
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
    by_seed: pd.Series  # empty if the experiment was not run
    unit: Unit = PERCENT
    timed: bool = False  # depends on the machine's speed

    def row(self) -> dict[str, object]:
        """The finding's row of the table, with its verdict."""
        row: dict[str, object] = {"finding": self.text, "paper": self.paper, "ours": ""}
        row["agrees_if"] = self.claim.show(self.unit) if self.claim else ""
        if self.by_seed.empty:
            return row | {"verdict": "not run", "timed": self.timed, "runs": 0}
        estimate = Estimate.of(self.by_seed)
        verdict = self.claim.verdict(estimate) if self.claim else "no claim"
        row |= {"ours": estimate.show(self.unit), "verdict": verdict, "timed": self.timed}
        return row | {"runs": int(self.by_seed.count())} | estimate._asdict()


class Panel(NamedTuple):
    """One measure against the experiment's first key, with a bar or a line for each value of its second."""

    measure: str
    title: str
    factor: float = 100  # multiplies the figures on the axis
    suffix: str = "%"


@pydantic.dataclasses.dataclass(frozen=True, config={"arbitrary_types_allowed": True})
class Experiment:
    """The runs of one experiment, and the panels of its figure.

    `runs` has a row for each seed and each combination of `keys`; its other columns are measures.
    """

    name: str
    title: str
    keys: tuple[str, ...]
    runs: pd.DataFrame
    panels: tuple[Panel, ...]
    lines: bool = False  # the first key is a number
    one_scale: bool = False  # the panels are there to be compared
    reported: Mapping[str, Any] = field(default_factory=dict)  # the paper's figures, by measure and last key

    def by_seed(self, measure: str, value: Hashable = None, policy: str | None = None) -> pd.Series:
        """A measure where the first key has this `value`, under this `policy`.

        It is the mean over whichever of the two is not given. Series pair up by their index, the seed.
        """
        runs = self.runs
        if runs.empty:
            return pd.Series()
        if value is not None:
            runs = runs[runs[self.keys[0]] == value]
        if policy is not None:
            runs = runs[runs["policy"] == policy]
        return runs.groupby("seed")[measure].mean()

    def worst(self, measure: str, *, highest: bool = False) -> tuple[Hashable, pd.Series]:
        """The only key's value at which a measure's mean is lowest, or highest, and the measure there."""
        means = self.runs.groupby(self.keys[0], sort=False)[measure].mean()
        value = means.sort_values(ascending=not highest, kind="stable").index[0]
        return value, self.by_seed(measure, value)

    def summary(self) -> pd.DataFrame:
        """A row for each combination of keys and each measure, with the mean and its 95% interval."""
        measures = [column for column in self.runs if column not in ("seed", *self.keys)]
        return pd.DataFrame(
            dict(zip(self.keys, values, strict=True)) | {"measure": name} | Estimate.of(runs[name])._asdict()
            for values, runs in self.runs.groupby(list(self.keys), sort=False)
            for name in measures
        )


# What the seeds so far show of one paper: its findings, its experiments, and notes for the reader.
Conclusions = tuple[list[Finding], list[Experiment], list[str]]


@dataclass(eq=False)
class Reproduction:
    """What came of running a paper's experiments again. It is `unfinished` if some seeds are lacking."""

    paper: str
    findings: pd.DataFrame
    experiments: dict[str, Experiment]
    notes: list[str]
    unfinished: bool

    def __repr__(self) -> str:
        counts = self.findings["verdict"].value_counts().items()
        return f"<Reproduction of {self.paper}: {', '.join(f'{n} {verdict}' for verdict, n in counts)}>"


@dataclass
class PaperSetup:
    """The options of `reproduce`, and the notes that the experiments add for the reader."""

    family: str
    seeds: int
    quick: bool
    parameters: Mapping[str, Any]
    energy: Energy
    azure: PathLike | None
    time_limit: float
    workers: int | None
    progress: OnProgress | None
    notes: list[str] = field(default_factory=list)
    seeds_done: int = 0

    @property
    def fewer_seeds(self) -> int:
        """For the experiments that are slow and vary little from seed to seed."""
        return max(min(self.seeds, 3), self.seeds // 3)

    def sweep(self, values: Sequence[int]) -> Sequence[int]:
        """The values of a sweep: all of them, or the two ends if `quick`."""
        return (values[0], values[-1]) if self.quick else values

    def instance(
        self, seed: int, site: str | None = None, usual: Row | None = None, **varied: Any
    ) -> Instance:
        """The user's parameters replace the `usual` ones, and the `varied` ones replace both.

        On another `site`, those that belong to the family's own data centre are left out.
        """
        chosen = {**(usual or {}), **self.parameters, **varied}
        own, known = (
            {parameter.name for parameter in generators.parameters(self.family, each)}
            for each in (None, site)
        )
        kept = {name: value for name, value in chosen.items() if name not in own - known}
        instance = generators.generate(self.family, datacenter=site, seed=seed, **kept)
        if not any(job.work for job in instance.jobs):
            raise InputError(f"{self.family}: the experiments need at least one job with some work")
        return instance

    def run(self, *plans: _Runs | tuple[_Runs, int]) -> Iterator[list[pd.DataFrame]]:
        """A table for each plan, over all seeds or as many as it names. A plan gives the rows of one seed.

        The tables so far come after each seed from the second on, since one seed gives no interval.
        Seeds go outermost, so that a bad parameter shows at once and the time left is known early.
        """
        counted = [plan if isinstance(plan, tuple) else (plan, self.seeds) for plan in plans]
        steps = [(seed, runs) for seed in range(self.seeds) for runs, count in counted if seed < count]
        rows: dict[_Runs, list[Row]] = {runs: [] for runs, _ in counted}
        time_left = TimeLeft([repr(runs) for _, runs in steps], {})
        for done, (seed, runs) in enumerate(steps, 1):
            started = time.monotonic()
            rows[runs] += ({"seed": seed} | row for row in runs(self, seed))
            if self.progress:
                self.progress(done, len(steps), time_left.after(repr(runs), time.monotonic() - started))
            if seed >= 1 and (done == len(steps) or steps[done][0] > seed):
                self.seeds_done = seed + 1
                yield [pd.DataFrame(table) for table in rows.values()]


def experiment(name: str, runs: pd.DataFrame, **reported: Mapping[str, float]) -> Experiment:
    """The experiment that figures.toml describes under this name."""
    return Experiment(name, runs=runs, reported=reported, **_FIGURES[name])


def pooled_share(part: pd.Series, whole: pd.Series) -> pd.Series:
    """Values by seed whose mean is sum(part) / sum(whole), and whose interval is the delta method's.

    A mean of each seed's own share would weigh a seed with one blocked request like one with hundreds.
    """
    if not whole.any():
        return whole * nan
    share = part.sum() / whole.sum()
    return share + (part - share * whole) / whole.mean()


def admit_or_drop(instance: Instance, policy: str, energy: Energy | None = None) -> Simulation:
    """Simulate admit-or-drop without garbage collection, whose pauses would count as decision time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return simulate(instance, policy, energy=energy)
    finally:
        if collecting:
            gc.enable()
