"""The tables and figures of a paper's experiments, as files."""

import textwrap
from collections.abc import Mapping
from math import ceil
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddcopt.files import PathLike, write_csv, write_text
from ddcopt.heuristics.lookup import BUILT_IN
from ddcopt.papers.experiment import Experiment, Panel, Reproduction
from ddcopt.reports.series import Labels, Order, Series, method_series, nth_series
from ddcopt.reports.study_tables import as_markdown
from ddcopt.reports.style import COLUMN, SMALL_TEXT, Size, add_legend, columns_that_fit, drawing, save_figure
from ddcopt.reports.units import number_text

_TIMED = "Rows marked ‡ depend on the machine's speed."
_LEAST_PANEL_INCHES = 2.3
_TITLE_LETTERS_PER_INCH = 14


def write_reproduction(
    reproduction: Reproduction,
    folder: PathLike,
    *,
    figures: bool = True,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> None:
    """Save findings.md and findings.csv, and for each experiment its runs, its summary and its figure.

    The figures take some seconds and come last. Without `figures` they are left out. docs/figures.md
    explains the other parameters.
    """
    out = Path(folder)
    write_csv(reproduction.findings, out / "findings.csv")
    for name, experiment in reproduction.experiments.items():
        write_csv(experiment.runs, out / f"{name}-runs.csv")
        write_csv(experiment.summary(), out / f"{name}.csv")
    drawn = reproduction.experiments if figures else {}
    pictures = "".join(f"\n![{experiment.title}]({name}.png)\n" for name, experiment in drawn.items())
    findings = as_markdown(findings_cells(reproduction), text_columns=5)
    notes = as_markdown(pd.DataFrame({"how these were measured": remarks(reproduction)}))
    write_text(out / "findings.md", f"# {reproduction.paper}\n\n{findings}\n{notes}{pictures}")
    for name, experiment in drawn.items():
        figure = experiment_figure(experiment, size, labels, order)
        for suffix in ("png", "pdf"):
            save_figure(figure, out / f"{name}.{suffix}")


def findings_cells(reproduction: Reproduction) -> pd.DataFrame:
    """The findings as a table of text."""
    findings = reproduction.findings
    cells = findings[["finding", "paper", "agrees_if", "ours", "verdict"]]
    marked = findings["finding"] + findings["timed"].map({True: " ‡", False: ""})
    return cells.assign(finding=marked).rename(columns={"agrees_if": "agrees if"})


def remarks(reproduction: Reproduction) -> list[str]:
    """The lines that go under the findings."""
    return [*reproduction.notes, *([_TIMED] if reproduction.findings["timed"].any() else [])]


def experiment_figure(
    experiment: Experiment, size: Size = None, labels: Labels = None, order: Order = None
) -> Figure:
    """An experiment's panels, with the paper's own figures marked."""
    summary = experiment.summary()
    # Any published policy may be named, so that the same labels serve every experiment.
    policies = method_series([*summary.get("policy", ()), *BUILT_IN], labels, order)
    panels = experiment.panels
    columns = columns_that_fit(len(panels), _LEAST_PANEL_INCHES, size)
    height = 0.6 + (1.2 if columns == 1 else 1.5) * ceil(len(panels) / columns)
    with drawing(COLUMN, height, None, len(panels), columns, size=size) as (figure, grid):
        for axes, panel in zip(grid, panels, strict=True):
            if experiment.one_scale and axes is not grid[0]:
                axes.sharey(grid[0])
            _draw(axes, experiment, panel, summary[summary["measure"] == panel.measure], policies)
        for axes in grid[-columns:]:
            axes.set_xlabel(experiment.keys[0])
        has_intervals = (summary["low"] < summary["high"]).any()
        title = experiment.title + " (95%\N{NO-BREAK SPACE}intervals)" * bool(has_intervals)
        figure.suptitle(
            textwrap.fill(title, int(figure.get_figwidth() * _TITLE_LETTERS_PER_INCH)), weight="bold"
        )
        add_legend(grid[-1], [key for axes in grid for key in axes.get_legend_handles_labels()[0]])
    return figure


def _draw(
    axes: Axes, experiment: Experiment, panel: Panel, summary: pd.DataFrame, policies: Mapping[str, Series]
) -> None:
    across, *by = experiment.keys
    own = {name: series for name, series in policies.items() if name in set(summary.get("policy", ()))}
    names = {value: str(value) for value in summary[across]}
    if across == "policy":
        names = {name: series.label for name, series in own.items()}
    values = list(names)
    groups = own if by else {"": nth_series(0)}
    reported_by_key = experiment.reported.get(panel.measure, {})
    width = 0.8 / len(groups)
    for number, (policy, series) in enumerate(groups.items()):
        rows = summary[summary["policy"] == policy] if by else summary
        mean = rows["mean"] * panel.factor
        margin = ((rows["high"] - rows["mean"]) * panel.factor).fillna(0)
        if experiment.lines:
            at = list(rows[across])
            axes.plot(at, mean, **series.line)
        else:
            at = [values.index(value) + (number + 0.5) * width - 0.4 for value in rows[across]]
            bars = axes.bar(at, mean, width * 0.9, **series.bar)
            axes.bar_label(bars, ["0" if value == 0 else "" for value in mean], fontsize=SMALL_TEXT)
        axes.errorbar(
            at, mean, margin, fmt="none", lw=0.7, color=series.colour if experiment.lines else "black"
        )
        for position, value in zip(at, rows[across], strict=True):
            if (reported := reported_by_key.get(policy or value)) is not None:
                axes.plot(position, reported * panel.factor, "D", mfc="white", mec="black", label="the paper")
    if not experiment.lines:
        axes.set_xticks(range(len(values)), list(names.values()))
        axes.set_xlim(-0.6, len(values) - 0.4)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.yaxis.set_major_formatter(lambda value, _: number_text(value) + panel.suffix)
    axes.grid(axis="y")
    axes.set_title(panel.title)
