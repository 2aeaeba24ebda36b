"""The tables and figures of a paper's experiments, as files."""

from math import ceil
from pathlib import Path

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddcopt.files import PathLike, write_csv, write_text
from ddcopt.papers.experiment import Experiment, Panel, Reproduction
from ddcopt.reports.study_tables import as_markdown
from ddcopt.reports.style import PALETTE, drawing, save_figure

_TIMED = "Rows marked ‡ depend on the machine's speed."
_MARKERS = "osD^v"


def write_reproduction(reproduction: Reproduction, folder: PathLike, *, figures: bool = True) -> None:
    """Save findings.md and findings.csv, and for each experiment its runs, its summary and its figure.

    The figures take some seconds and come last. Without `figures` they are left out.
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
        figure = experiment_figure(experiment)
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


def experiment_figure(experiment: Experiment) -> Figure:
    """An experiment's panels, with the paper's own figures marked."""
    summary = experiment.summary()
    panels = experiment.panels
    columns = min(3, len(panels))
    rows = ceil(len(panels) / columns)
    with drawing(
        max(8, 3.4 * columns), 0.7 + 2.5 * rows, None, len(panels), columns, sharey=experiment.one_scale
    ) as (figure, grid):
        keys: dict[str, Artist] = {}
        for axes, panel in zip(grid, panels, strict=False):
            _draw(axes, experiment, panel, summary[summary["measure"] == panel.measure])
            handles, labels = axes.get_legend_handles_labels()
            keys |= dict(zip(labels, handles, strict=True))
        has_intervals = (summary["low"] < summary["high"]).any()
        figure.suptitle(experiment.title + " (95% intervals)" * bool(has_intervals), x=0.01, ha="left")
        if keys:
            figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys))
    return figure


def _draw(axes: Axes, experiment: Experiment, panel: Panel, summary: pd.DataFrame) -> None:
    across, *by = experiment.keys
    values = list(summary[across].unique())
    series = list(summary.groupby(by[0], sort=False)) if by else [(None, summary)]
    reported_by_key = experiment.reported.get(panel.measure, {})
    width = 0.8 / len(series)
    for number, (label, rows) in enumerate(series):
        mean = rows["mean"] * panel.factor
        margin = (rows["high"] - rows["mean"]) * panel.factor
        style = {"color": PALETTE[number], "label": label, "yerr": margin.fillna(0)}
        if experiment.lines:
            at = list(rows[across])
            axes.errorbar(at, mean, marker=_MARKERS[number], markersize=4, linewidth=1.2, **style)
        else:
            at = [values.index(value) + (number + 0.5) * width - 0.4 for value in rows[across]]
            bars = axes.bar(at, mean, width * 0.9, error_kw={"linewidth": 1}, **style)
            axes.bar_label(bars, ["0" if value == 0 else "" for value in mean], fontsize=8)
        for position, value in zip(at, rows[across], strict=True):
            if (reported := reported_by_key.get(label or value)) is not None:
                axes.plot(position, reported * panel.factor, "D", mfc="white", mec="black", label="the paper")
    if not experiment.lines:
        axes.set_xticks(range(len(values)), map(str, values))
        axes.set_xlim(-0.7, len(values) - 0.3)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.yaxis.set_major_formatter(lambda value, _: f"{round(value, 9):g}{panel.suffix}")
    axes.grid(axis="y")
    axes.set(title=panel.title, xlabel=across)
