"""An experiment's runs, and how they are summed up and drawn."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ddcopt.papers.findings import PERCENT, Estimate, Finding, Unit


class Panel(NamedTuple):
    """One measure against the experiment's first key, with a bar or a line for each value of its second."""

    measure: str
    title: str
    unit: Unit = PERCENT
    paper: Mapping[Any, float] = {}  # by the first key's value, or by the pair of both keys' values


@dataclass(frozen=True)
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

    def by_seed(self, measure: str, *values: Hashable) -> pd.Series:
        """A measure where the keys have these values. Series pair up by their index, the seed."""
        runs = self.runs
        for key, value in zip(self.keys, values, strict=True):
            runs = runs[runs[key] == value]
        return runs.set_index("seed")[measure]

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


class Conclusions(NamedTuple):
    """What the seeds so far show of one paper."""

    findings: list[Finding]
    experiments: list[Experiment]
    notes: list[str]


class Reproduction:
    """What came of running a paper's experiments again. It is `unfinished` if some seeds are lacking."""

    def __init__(
        self,
        paper: str,
        findings: list[Finding],
        experiments: list[Experiment],
        notes: list[str],
        unfinished: bool = False,
    ) -> None:
        self.paper = paper
        self.notes = notes
        self.unfinished = unfinished
        self.findings = pd.DataFrame(finding.row() for finding in findings)
        self.experiments = {experiment.name: experiment for experiment in experiments}

    def __repr__(self) -> str:
        counts = self.findings["verdict"].value_counts().items()
        return f"<Reproduction of {self.paper}: {', '.join(f'{n} {verdict}' for verdict, n in counts)}>"
