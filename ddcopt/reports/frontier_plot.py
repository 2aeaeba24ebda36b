"""The trade-off between the makespan and another objective, with what is still open."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ddcopt.comparing.statistics import marked
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.objectives import find_objective
from ddcopt.reports.series import Labels, Order, Series, method_series
from ddcopt.reports.style import COLUMN, FIRST_COLOUR, Size, add_legend, as_text, drawing, tint
from ddcopt.reports.units import objective_axis, time_axis


def plot_frontier(
    table: pd.DataFrame,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Draw a table from `ddcopt.frontier`, and save it if there is a `path`.

    The true frontier lies in the band between the line of the best schedules and that of the bounds.
    docs/figures.md explains the other parameters.
    """
    if table.empty or "objective" not in table.attrs:
        raise InputError("there is nothing to draw: give a table from ddcopt.frontier that has a point")
    objective = find_objective(table.attrs["objective"])
    _, scale = objective.readable_unit
    tick = table.attrs["tick"]
    methods = method_series((policy["method"] for policy in table.attrs["policies"]), labels, order, first=1)
    with drawing(COLUMN, 2.1, path, ax=ax, size=size) as (_, [axes]):
        _draw_frontier(axes, table, scale)
        _draw_policies(axes, table, scale, methods)
        axes.set_title(as_text(table.attrs["instance"]))
        time_axis(axes.xaxis, tick, "makespan", table.attrs["first_release"])
        objective_axis(axes.yaxis, objective, tick)
        axes.grid()
        add_legend(axes)
    return axes


def _draw_frontier(axes: Axes, table: pd.DataFrame, scale: float) -> None:
    """A schedule holds from its makespan on, and a bound up to its deadline."""
    schedules = [*zip(table["makespan"], table["value"], strict=True)]
    bounds = [*zip(table["finish_by"], table["value_bound"], strict=True)]
    for policy in table.attrs["policies"]:
        schedules.append((policy["makespan"], policy["value"]))
        bounds.append((policy["makespan"], policy["optimum_min"]))
    ticks = sorted({tick for tick, _ in (*schedules, *bounds)})
    best = np.array([min(value for end, value in schedules if end <= tick) for tick in ticks]) / scale
    least = np.array([max([0, *(bound for by, bound in bounds if by >= tick)]) for tick in ticks]) / scale
    # Between two ticks, the best value is that of the earlier one, and the bound that of the later one.
    across = np.repeat(ticks, 2)
    upper = np.repeat([best[0], *best], 2)[1:-1]
    lower = np.repeat([*least, least[-1]], 2)[1:-1]
    axes.plot(across, upper, color=FIRST_COLOUR, label="best schedule")
    if (lower < upper).any():
        axes.plot(across, lower, ":", color=FIRST_COLOUR, label="lower bound")
        band = tint(FIRST_COLOUR, 0.18)
        axes.fill_between(across, lower, upper, color=band, linewidth=0, zorder=0, label="optimum lies here")
    for is_proven, own in table.groupby(table["status"] == "optimal"):
        label, face = ("proven optimal", FIRST_COLOUR) if is_proven else ("open: not proven", "white")
        axes.plot(own["finish_by"], own["value"] / scale, "o", color=FIRST_COLOUR, mfc=face, label=label)
        axes.vlines(own["finish_by"], own["value_bound"] / scale, own["value"] / scale, FIRST_COLOUR, lw=0.6)
    earliest = table.attrs["makespan_bound"]
    if earliest is not None and earliest < ticks[0]:
        axes.axvspan(earliest, ticks[0], fc="white", ec="#bbb", hatch="////", lw=0, label="may be reachable")


def _draw_policies(axes: Axes, table: pd.DataFrame, scale: float, methods: Mapping[str, Series]) -> None:
    """Policies that coincide share a mark."""
    policies = {policy["method"]: policy for policy in table.attrs["policies"]}
    at_point = defaultdict(list)
    for name, series in methods.items():
        policy = policies[name]
        labelled = series._replace(label=marked(series.label, policy["rescued"]))
        at_point[policy["makespan"], policy["value"] / scale].append(labelled)
    for point, own in at_point.items():
        label = textwrap.fill(", ".join(series.label for series in own), 40)
        axes.plot(*point, **own[0].line_with(linestyle="", markersize=4.5, label=label))
