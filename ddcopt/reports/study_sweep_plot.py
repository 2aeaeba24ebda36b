"""A sweep's figure: any column of a study against any parameter, with intervals over instances."""

import re
from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from ddcopt.comparing.sweep_means import (
    CONFIDENCE,
    OBJECTIVES_MEANS,
    OF_THE_OBJECTIVE,
    is_number,
    sweep_means,
    value_text,
)
from ddcopt.files import PathLike
from ddcopt.problem.waits import MEANS
from ddcopt.reports.series import Labels, Order, Series
from ddcopt.reports.study_figures import (
    OBJECTIVE_WORDS,
    OPEN_PART,
    StudyTable,
    gap_name,
    marked_series,
    panel_grid,
    runs_of,
)
from ddcopt.reports.style import SMALL_TEXT, Size, add_legend, as_text, drawing, lay_out, tint
from ddcopt.reports.units import ENERGY, TIME, log_axis, number_text, percent_axis, unit_axis

_WORDS = {  # for the columns and parameters whose names are not their words
    "seconds": "wall time",
    "inter_rack": "inter-rack jobs",
    "rescued": "rescued jobs",
    "admitted": "admitted jobs",
    "offered": "offered jobs",
    "blocking": "dropped jobs",
    "mean_flow": "mean flow time",
    "p95_wait": "95th percentile of the waits",
    "max_wait": "longest wait",
    "best_order": "makespan under the best order",
    "shuffled_mean": "makespan under random orders",
    "build_seconds": "time to build the model",
    "solve_seconds": "time to solve",
    "value": "{}",
    "excess": "{} above the optimum",
    "optimum": "optimal {}",
    "lower_bound": "lower bound on {}",
    "root_bound": "root bound on {}",
    "mean_value": "{}",
    "least_mean": "least possible {}",
    "generate.mean_gap": "mean time between arrivals",
    "datacenter.source": "data centre",
}
_UNITS_OF_PARAMETERS = {  # of generators and data centres, by how the name ends
    r"latency(_limits)?": "ns",
    r"bandwidths?|traffic|\.background": "Gb/s",
    r"(memory|storage)(\.capacity)?": "GB",
    r"(cpu|host)\.capacity": "cores",
    r"mean_gap|horizon|lifetime\w*": "ticks",
}
_MOST_VALUES_NAMED = 4  # of a parameter that is averaged over
_MOST_TICKS_AT_VALUES = 7
_SHIFT = 3 / 72  # inches between the methods at one value, so that no interval hides another


def plot_sweep(
    table: StudyTable,
    parameter: str,
    column: str = "gap",
    path: PathLike | None = None,
    *,
    where: Mapping[str, object] | None = None,
    by: str | None = None,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Each method's mean of a column against a parameter, with 95% confidence intervals over instances.

    `parameter`, `column` and `where` are as for `ddcopt.studies.sweep_means`, which returns the points.
    `by` draws a panel for each value of another parameter. The title names any that are averaged over.
    A thick bar shows how far an open optimum may move a mean, and a hollow marker that some runs failed.
    """
    means = sweep_means(runs_of(table), parameter, column, where=where, by=by)
    facts = means.attrs
    *splits, parameter = facts["keys"]
    methods = marked_series(means, labels, order)
    values = list(means[parameter].unique())
    is_scale = is_number(means[parameter])
    is_stopped = (means["unproven_runs"] > 0) & facts["quantity"].endswith("seconds")
    points = means.assign(
        place=means[parameter] if is_scale else means[parameter].map(values.index),
        is_hollow=(means["failed_runs"] > 0) | is_stopped,
    )
    panels = list(points.groupby(splits[0], sort=False)) if splits else [(None, points)]
    width, columns = panel_grid(len(panels), ax, size)
    height = 0.55 + 1.75 * ceil(len(panels) / columns)
    with drawing(width, height, path, len(panels), columns, ax=ax, size=size, sharex=True, sharey=True) as (
        _,
        grid,
    ):
        _set_parameter_axis(grid[0], sorted(values) if is_scale else values, is_scale)
        ends = means[["mean_min", "mean_max", "low", "high"]].replace(np.inf, np.nan)
        top = 1.06 * ends.max().max() if ends.max().max() > 0 else 0.01
        grid[0].set_ylim(min(0, 1.06 * ends.min().min()) - 0.03 * top, top)
        # Together, the methods at one value take at most half the room between two values.
        shift = min(
            _SHIFT if is_scale else 3 * _SHIFT, 0.4 * width / columns / (len(values) + 1) / len(methods)
        )
        for axes, (value, own) in zip(grid, panels, strict=True):
            for number, (method, series) in enumerate(methods.items()):
                series = series if is_scale else series._replace(dashes="none")
                offset = shift * (number - (len(methods) - 1) / 2)
                _draw_method(axes, own[own["method"] == method].sort_values("place"), series, offset)
            title = [_basis(means)] if axes is grid[0] else []
            title += [_setting(splits[0], [value])] if splits else []
            axes.set_title("\n".join(title), fontsize=SMALL_TEXT)
            axes.grid(axis="y")
        for axes in grid[-columns:]:
            axes.set_xlabel(as_text(parameter_name(parameter)))
        for axes in grid[::columns]:
            _label_column(axes, means)
        add_legend(grid[-1], [*grid[0].get_legend_handles_labels()[0], *_keys(means, is_stopped.any())])
        _slant_crowded_ticks(grid)
    return grid[0]


def parameter_name(parameter: str) -> str:
    """A parameter in words, with its unit if it has a known one."""
    words = _WORDS.get(parameter) or re.sub("[._]", " ", parameter.split(".", 1)[-1])
    units = (unit for end, unit in _UNITS_OF_PARAMETERS.items() if re.search(f"({end})$", parameter))
    unit = None if parameter.startswith("policy.") else next(units, None)
    return f"{words} ({unit})" if unit else words


def column_name(means: pd.DataFrame) -> str:
    """What the rows of `sweep_means` are the means of, in words."""
    quantity = means.attrs["quantity"]
    objective = means.attrs["objective"]
    words = gap_name(objective) if quantity == "gap" else _WORDS.get(quantity, quantity.replace("_", " "))
    if quantity in OF_THE_OBJECTIVE:
        words = words.format(OBJECTIVE_WORDS.get(objective, objective or "value"))
    elif quantity in OBJECTIVES_MEANS:
        words = words.format(MEANS.get(objective, "mean value"))
    return words + {"_min": ", at least", "_max": ", at most"}.get(means.attrs["column"][-4:], "")


def _draw_method(axes: Axes, points: pd.DataFrame, series: Series, offset: float) -> None:
    """One method's points, moved to the right by so many inches. A mean that does not exist leaves a gap."""
    shifted = axes.transData + ScaledTranslation(offset, 0, axes.figure.dpi_scale_trans)
    points = points.assign(mean_min=points["mean_min"].replace(np.inf, np.nan))
    drawn = points.dropna(subset="mean_min")
    open_ends = drawn["mean_max"].clip(upper=axes.get_ylim()[1])
    thick: dict[str, Any] = {"color": tint(series.colour, 0.35), "linewidth": 3.5, "zorder": 1}
    axes.vlines(drawn["place"], drawn["mean_min"], open_ends, transform=shifted, **thick)
    thin: dict[str, Any] = {"color": series.colour, "linewidth": 0.6}
    axes.vlines(drawn["place"], drawn["low"], drawn["high"].fillna(open_ends), transform=shifted, **thin)
    axes.plot(points["place"], points["mean_min"], transform=shifted, **series.line)
    hollow = drawn[drawn["is_hollow"]]
    white: dict[str, Any] = {"color": series.colour, "markerfacecolor": "white", "markersize": 4.5}
    axes.plot(hollow["place"], hollow["mean_min"], series.marker, transform=shifted, **white)


def _set_parameter_axis(axes: Axes, values: list, is_scale: bool) -> None:
    if not is_scale:
        axes.set_xticks(range(len(values)), [as_text(value_text(value), 30) for value in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    places = np.array(values, dtype=float)
    is_logarithmic = len(places) > 2 and places[0] > 0 and _evenness(np.log(places)) > 2 * _evenness(places)
    places = np.log(places) if is_logarithmic else places
    margin = (np.ptp(places) or 1) * max(0.06, 0.3 / len(places))
    limits = np.array([places[0] - margin, places[-1] + margin])
    axes.set(xscale="log" if is_logarithmic else "linear", xlim=np.exp(limits) if is_logarithmic else limits)
    if is_logarithmic:
        log_axis(axes.xaxis)
    if len(values) <= _MOST_TICKS_AT_VALUES and (len(values) == 1 or _evenness(places) > 0.1):
        axes.set_xticks(values, [number_text(value) for value in values])
        axes.set_xticks([], minor=True)


def _evenness(places: np.ndarray) -> float:
    """The least distance between two neighbours, as a share of the whole range."""
    return np.diff(places).min() / np.ptp(places)


def _slant_crowded_ticks(panels: list[Axes]) -> None:
    lay_out(panels[0])
    for axes in panels:
        ticks = axes.get_xticklabels()
        if any(tick.get_window_extent().width > 0.9 * axes.bbox.width / len(ticks) for tick in ticks):
            for tick in ticks:
                tick.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")


def _label_column(axes: Axes, means: pd.DataFrame) -> None:
    name = column_name(means)
    unit = means.attrs["unit"]
    axes.set_ylabel(as_text(name if unit in ("", "share", "jobs", "slowdowns") else f"{name} ({unit})"))
    if unit == "share":
        percent_axis(axes.yaxis)
    elif unit in ("s", "J"):
        unit_axis(axes.yaxis, name, TIME if unit == "s" else ENERGY)


def _setting(parameter: str, values: list) -> str:
    few = len(values) <= _MOST_VALUES_NAMED
    listed = ", ".join(map(value_text, values)) if few else f"{len(values)} values"
    return as_text(f"{parameter_name(parameter)}: {listed}", 100)


def _basis(means: pd.DataFrame) -> str:
    """What each point rests on: how many instances, and what became of the other parameters."""
    counts = means["instances"][means["instances"] > 0]
    count = " to ".join(map(str, sorted({counts.min(), counts.max()})))
    lines = [f"Means of {count} instances, with {CONFIDENCE:.0%} intervals"]
    if not counts.max() > 1:
        lines = ["One instance, so no intervals"]
    lines += [f"Averaged over {_setting(name, values)}" for name, values in means.attrs["averaged"].items()]
    lines += [f"At {_setting(name, [value])}" for name, value in means.attrs["fixed"].items()]
    return "\n".join(lines)


def _keys(means: pd.DataFrame, has_stopped_runs: bool) -> list[Artist]:
    """What the legend explains beside the methods."""
    hollow: dict[str, Any] = {
        "marker": "o",
        "linestyle": "none",
        "color": "#333333",
        "markerfacecolor": "white",
    }
    keys: list[Artist] = []
    if (means["mean_max"] > means["mean_min"]).any():
        keys.append(Patch(facecolor="#bbbbbb", label=OPEN_PART))
    causes = ["failed runs left out"] if (means["failed_runs"] * means["instances"]).any() else []
    causes += ["runs stopped without a proof"] if has_stopped_runs else []
    if causes:
        keys.append(Line2D([], [], label=", or\n".join(causes), **hollow))
    if (means["failed_runs"] * (means["instances"] == 0)).any():
        keys.append(Line2D([], [], linestyle="none", label="no point: all runs failed"))
    if np.isinf(means["mean_min"]).any():
        keys.append(Line2D([], [], linestyle="none", label="no point: an optimum is 0"))
    return keys
