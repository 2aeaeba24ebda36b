"""The picture of a frontier: the best values, the band down to the bounds, and the policies."""

from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ddcopt.comparing.caveats import marked
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.objectives import find_objective
from ddcopt.reports.style import PALETTE, as_text, new_figure, plot_style, save_figure

_MARKERS = "s^DvP<X>*h"
_POLICY_COLOURS = [colour for colour in PALETTE[1:] if colour != "#F0E442"]  # yellow vanishes on white


def plot_frontier(table: pd.DataFrame, path: PathLike | None = None) -> Figure:
    """Draw a table from `ddcopt.frontier`, and save it if there is a `path` (.png, .pdf or .svg).

    The true frontier lies in the band between the line of the best schedules and that of the bounds.
    """
    if table.empty or "objective" not in table.attrs:
        raise InputError("there is nothing to draw: give a table from ddcopt.frontier that has a point")
    objective = find_objective(table.attrs["objective"])
    unit, scale = objective.readable_unit
    with plot_style():
        figure = new_figure(7.5, 4)
        axes = figure.subplots()
        _draw_band(axes, table, scale)
        _draw_policies(axes, table, scale)
        axes.set(xlabel="makespan (ticks)", ylabel=f"{objective.name} ({unit})")
        axes.set_title(as_text(table.attrs["instance"]))
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
        if objective.counts_jobs:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
        figure.legend(loc="outside right upper")
    return save_figure(figure, path)


def _draw_band(axes: Axes, table: pd.DataFrame, scale: float) -> None:
    """A schedule holds from its makespan on, and a bound up to its deadline."""
    policies = [(policy["makespan"], policy["value"]) for policy in table.attrs["policies"]]
    schedules = [*zip(table["makespan"], table["value"], strict=True), *policies]
    bounds = [*zip(table["finish_by"], table["value_bound"], strict=True)]
    bounds += [(policy["makespan"], policy["optimum_min"]) for policy in table.attrs["policies"]]
    ticks = sorted({tick for tick, _ in (*schedules, *bounds)})
    best = np.array([min(value for end, value in schedules if end <= tick) for tick in ticks]) / scale
    least = np.array([max([0, *(bound for by, bound in bounds if by >= tick)]) for tick in ticks]) / scale
    # Between two ticks, the best value is that of the earlier one, and the bound that of the later one.
    across = np.repeat(ticks, 2)
    upper = np.repeat([best[0], *best], 2)[1:-1]
    lower = np.repeat([*least, least[-1]], 2)[1:-1]
    axes.fill_between(across, lower, upper, color=PALETTE[0], alpha=0.18, linewidth=0, label="in doubt")
    axes.plot(across, lower, color=PALETTE[0], linewidth=0.8, linestyle="--", label="bound")
    axes.plot(across, upper, color=PALETTE[0], linewidth=1.6, label="best schedule")
    for is_proven, own in table.groupby(table["status"] == "optimal"):
        label, face = ("proven point", PALETTE[0]) if is_proven else ("open point", "white")
        axes.plot(own["finish_by"], own["value"] / scale, "o", color=PALETTE[0], mfc=face, ms=5, label=label)
    earliest = table.attrs["makespan_bound"]
    if earliest is not None and earliest < ticks[0]:
        axes.axvspan(earliest, ticks[0], color="#888888", alpha=0.15, linewidth=0, label="may be reachable")


def _draw_policies(axes: Axes, table: pd.DataFrame, scale: float) -> None:
    """Policies that coincide share a dot."""
    names = defaultdict(list)
    for policy in table.attrs["policies"]:
        names[policy["makespan"], policy["value"]].append(marked(policy["method"], policy["rescued"]))
    for number, ((makespan, value), own) in enumerate(names.items()):
        colour = _POLICY_COLOURS[number % len(_POLICY_COLOURS)]
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(makespan, value / scale, marker, color=colour, ms=6, label=as_text(", ".join(own), 36))
