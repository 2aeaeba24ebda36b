"""The figures that sum up a study over its instances: gaps, their two parts, the profile, and the proofs.

Each takes the table of `compare`, `bench` or `read_study`, or a study's folder. With a `path` the figure is
saved too. `ax`, `size`, `labels` and `order` are as for every plot. Seeds are averaged within each instance.
"""

import textwrap
from collections.abc import Iterable
from math import ceil
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ddcopt.comparing.choices import is_optimiser, labelled
from ddcopt.comparing.gaps import mean_gap_text
from ddcopt.comparing.results import read_study
from ddcopt.comparing.statistics import by_instance, gap_summary, gaps_by, marked, proof_shares
from ddcopt.comparing.sweep_means import find_parameter, value_text
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.reports.series import Labels, Order, Series, method_series
from ddcopt.reports.style import (
    COLUMN,
    FIRST_COLOUR,
    PAGE,
    PALETTE,
    SMALL_TEXT,
    Size,
    add_legend,
    as_text,
    drawing,
    figure_size,
    lay_out,
    tint,
)
from ddcopt.reports.units import count_axis, log_axis, percent_axis

StudyTable: TypeAlias = pd.DataFrame | PathLike
MOST_PANELS = 12
_PANEL_WIDTH = 2.2  # inches, at least
_LETTERS_IN_A_NAME = 25  # on one line beside a bar
_CERTAIN: dict[str, Any] = {"facecolor": FIRST_COLOUR, "edgecolor": FIRST_COLOUR, "linewidth": 0.6}
_POSSIBLE: dict[str, Any] = _CERTAIN | {"facecolor": "white", "hatch": "//////"}
OPEN_PART = "possible: the optimum is open"
OBJECTIVE_WORDS = {"flow": "total flow time", "tardiness": "total tardiness", "latency": "total latency"}
OBJECTIVE_WORDS |= {"slowdown": "total slowdown", "blocking": "dropped jobs", "late": "late jobs"}
OBJECTIVE_WORDS |= {"inter-rack": "inter-rack jobs"}


def plot_gaps(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    by: str | None = None,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Each method's mean gap as a bar, by default the least first. Hatching reaches up to the bound.

    `by`, such as "family" or a swept parameter, adds a panel for each of its values.
    """
    table = runs_of(table)
    means = by_instance(table)
    ranked = means.groupby("method", sort=False)["gap_min"].mean().sort_values(kind="stable").index
    methods = marked_series(means, labels, order, ranked)
    groups = [] if by is None else list(means.groupby(find_parameter(means, by), sort=False))
    panels = [("all", means), *groups]
    width, columns = panel_grid(len(panels), ax, size)
    height = 0.25 + ceil(len(panels) / columns) * (0.35 + _height_of_bars(methods.values()))
    with drawing(width, height, path, len(panels), columns, ax=ax, size=size, sharex=True, sharey=True) as (
        _,
        grid,
    ):
        for axes, (value, own) in zip(grid, panels, strict=True):
            count = own["instance"].nunique()
            _gap_bars(axes, gaps_by(own.assign(all=0), "all").set_index("method").reindex(methods), count)
            proven = own[own["value"].notna()].groupby("instance")["proven"].all().sum()
            name = f"{as_text(value_text(value), 20)}: " if groups else ""
            axes.set_title(f"{name}{proven} of {count} optima proven", fontsize=SMALL_TEXT)
        for axes in grid[-columns:]:
            axes.set_xlabel(f"mean {gap_name(table.attrs.get('objective'))}")
        _name_bars(grid[0], methods.values())
        if (means["gap_max"] > means["gap_min"]).any():
            add_legend(grid[-1], [Patch(**_CERTAIN, label="certain"), Patch(**_POSSIBLE, label=OPEN_PART)])
        _make_room_for_figures(grid)
    return grid[0]


def plot_order_and_placement(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Each policy's mean gap as a bar in two parts, for a table that was made with `orders`."""
    summary = gap_summary(runs_of(table)).sort_values("gap_min", kind="stable")
    if "order_gap_min" not in summary:
        raise InputError("the table does not split its gaps; make it with --orders N (orders=N)")
    methods = marked_series(summary, labels, order)
    policies = summary.set_index("method").reindex(methods).dropna(subset="order_gap_min")
    named = []
    for method, failed in policies["failed_runs"].items():
        left_out = f" (runs left out: {failed})" if failed else ""
        named.append(methods[method]._replace(label=methods[method].label + left_out))
    places = np.arange(len(policies))
    placement = policies["placement_gap_min"]
    whole = policies["gap_min"]
    open_part = (policies["gap_max"] - whole).replace(np.inf, 0)
    with drawing(COLUMN, 0.5 + _height_of_bars(named), path, ax=ax, size=size) as (_, [axes]):
        axes.barh(places, placement, 0.7, label="placement, at most", **_CERTAIN)
        light: dict[str, Any] = _CERTAIN | {"facecolor": tint(PALETTE[1], 0.5)}
        axes.barh(places, whole - placement, 0.7, placement, label="order", **light)
        if open_part.any():
            axes.barh(places, open_part, 0.7, whole, label=OPEN_PART, **_POSSIBLE)
        shuffled = policies["shuffled_gap_min"]
        axes.plot(shuffled, places, "D", mfc="white", mec="black", label="mean of random orders")
        _name_bars(axes, named)
        axes.set(xlim=(0, max(0.01, axes.get_xlim()[1])), xlabel=f"mean {gap_name('makespan')}")
        percent_axis(axes.xaxis)
        axes.grid(axis="x")
        add_legend(axes)
    return axes


def plot_profile(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Dolan and Moré's performance profile: the share of the instances that are within each gap.

    A run without a schedule is within no gap, so an instance counts by the share of its seeds that have one.
    """
    means = by_instance(runs_of(table))
    methods = marked_series(means, labels, order)
    means = means[means["optimum_max"].notna()].sort_values("gap_min")
    reach = 1.05 * max(0.01, means["gap_min"].replace(np.inf, np.nan).max())
    with drawing(COLUMN, 2.0, path, ax=ax, size=size) as (_, [axes]):
        for method, series in methods.items():
            own = means[means["method"] == method]
            within = own[own["gap_min"] < np.inf]
            shares = (1 - within["failed_runs"] / within["runs"]) / len(own)
            _draw_steps(axes, [0, *within["gap_min"], reach], shares, series)
        axes.set(xlim=(-reach / 50, reach), xlabel="gap to the best known schedule")
        axes.set(ylim=(0, 1.03), ylabel="instances within this gap")
        percent_axis(axes.xaxis)
        percent_axis(axes.yaxis)
        add_legend(axes)
    return axes


def plot_proofs(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """The instances that each optimiser has proved by each moment, averaged over seeds and deadlines."""
    table = labelled(runs_of(table))
    methods = marked_series(table, labels, order)
    runs = table[table["method"].map(is_optimiser)].sort_values("seconds", ignore_index=True)
    if runs.empty:
        raise InputError("the table has no optimiser, such as auto or cpsat, so it has no proofs")
    seconds = runs["seconds"].clip(lower=0.001)
    first = seconds.min() / 2
    last = seconds.max() * 1.2
    total = runs["instance"].nunique()
    shares = proof_shares(runs)
    with drawing(COLUMN, 2.0, path, ax=ax, size=size) as (_, [axes]):
        for method in filter(is_optimiser, methods):
            is_proof = (runs["method"] == method) & (runs["status"] == "optimal")
            _draw_steps(axes, [first, *seconds[is_proof], last], shares[is_proof], methods[method])
        axes.set(xscale="log", xlim=(first, last), xlabel="wall time, model building included (s)")
        axes.set(ylim=(-0.03 * total, 1.04 * total), ylabel=f"instances proved, of {total}")
        log_axis(axes.xaxis)
        count_axis(axes.yaxis)
        add_legend(axes)
    return axes


def runs_of(table: StudyTable) -> pd.DataFrame:
    """The runs that a user passes to a plot. Raises `InputError` unless some of them have a schedule."""
    runs = table if isinstance(table, pd.DataFrame) else read_study(table)
    if missing := {"instance", "method", "value", "gap_min", "status", "rescued"} - set(runs):
        raise InputError(f"the table lacks the column {min(missing)}; pass whole rows of compare or bench")
    if runs["value"].isna().all():
        raise InputError("the table has no run with a schedule, so there is nothing to plot")
    return runs.reset_index(drop=True)


def marked_series(
    runs: pd.DataFrame, labels: Labels, order: Order, methods: Iterable[str] | None = None
) -> dict[str, Series]:
    """The looks of the methods of these rows, with a mark on those whose jobs were rescued."""
    rescued = runs.groupby("method", sort=False)["rescued"].sum()
    looks = method_series(rescued.index if methods is None else methods, labels, order)
    return {method: own._replace(label=marked(own.label, rescued[method])) for method, own in looks.items()}


def panel_grid(panels: int, ax: Axes | None, size: Size) -> tuple[float, int]:
    """A figure's width, which is by default that of a page if it has several panels, and its columns."""
    if panels > MOST_PANELS:
        raise InputError(f"that makes {panels} panels, past the limit of {MOST_PANELS}; plot fewer rows")
    width, _ = figure_size(size, ax, PAGE if panels > 1 else COLUMN)
    most_columns = max(1, int(width / _PANEL_WIDTH))
    return width, ceil(panels / ceil(panels / most_columns))


def gap_name(objective: str | None) -> str:
    """What an axis calls the gaps of an objective. A table that was read from CSV does not know its own."""
    words = OBJECTIVE_WORDS.get(objective or "", objective or "value")
    return (
        f"excess of {words} (share of all jobs)" if words.endswith("jobs") else f"gap to the optimal {words}"
    )


def _gap_bars(axes: Axes, gaps: pd.DataFrame, count: int) -> None:
    """A bar for each row of `gaps_by`, with its figure at the end."""
    for place, row in enumerate(gaps.itertuples()):
        end = 0
        text = "no schedule" if np.isnan(row.gap_min) else "no ratio"
        if np.isnan(row.instances):
            text = "not run"
        elif np.isfinite(row.gap_min):
            end = row.gap_max if np.isfinite(row.gap_max) else row.gap_min
            axes.barh(place, row.gap_min, 0.7, **_CERTAIN)
            if end > row.gap_min:
                axes.barh(place, end - row.gap_min, 0.7, left=row.gap_min, **_POSSIBLE)
            text = mean_gap_text(row.gap_min, row.gap_max, row.instances, count, row.failed_runs)
        axes.text(end, place, " " + text, va="center", fontsize=SMALL_TEXT, in_layout=False)
    percent_axis(axes.xaxis)
    axes.tick_params(axis="y", length=0)


def _make_room_for_figures(panels: list[Axes]) -> None:
    """Lengthen the shared axis until the text at the end of each bar lies within its panel."""
    lay_out(panels[0])
    ends = [0.01]
    for axes in panels:
        for text in axes.texts:
            share_for_the_bar = max(0.1, 0.96 - text.get_window_extent().width / axes.bbox.width)
            ends.append(text.get_position()[0] / share_for_the_bar)
    panels[0].set_xlim(0, max(ends))


def _wrapped(methods: Iterable[Series]) -> list[str]:
    return [textwrap.fill(series.label, _LETTERS_IN_A_NAME) for series in methods]


def _height_of_bars(methods: Iterable[Series]) -> float:
    """In inches, with room for the name of the most lines beside each bar."""
    lines = [name.count("\n") + 1 for name in _wrapped(methods)]
    return max(0.6, len(lines) * (0.06 + 0.115 * max(lines, default=1)))


def _name_bars(axes: Axes, methods: Iterable[Series]) -> None:
    names = _wrapped(methods)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def _draw_steps(axes: Axes, places: list[float], rises: pd.Series, series: Series) -> None:
    """A line from 0 that rises at each of the places but the first and the last."""
    heights = np.cumsum([0, *rises, 0])
    axes.step(places, heights, where="post", markevery=(0.1, 0.25), **series.line)
    axes.grid(True)
