"""The charts of `size`: the objective against the size, or the total memory against its pooled part."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.reports.style import PALETTE, as_text, new_figure, plot_style, save_figure

_MARKERS = "os^Dv<>P"
_MOST_MARKERS = 40


def plot_size(table: pd.DataFrame, path: PathLike | None = None) -> Figure:
    """Draw a table of `ddcopt.size`: the optimum's band, each policy's curve and the requirement.

    The table has points far from the answer only if it was made with `curve=True`. A table of `pooling` is
    drawn as the total memory against the part of it that is pooled.
    """
    if "trials" not in table.attrs:
        raise InputError("plot_size takes the table that ddcopt.size returned")
    with plot_style():
        figure = new_figure(7.5, 4.2)
        axes = figure.subplots()
        if "pooled" in table:
            _draw_pooling(axes, table)
        else:
            _draw_curves(axes, table)
        title = f"{as_text(table.attrs['instance'], 40)}: {as_text(table.attrs['requirement'], 90)}"
        axes.set_title(title, wrap=True)
        axes.grid(axis="y")
        figure.legend(loc="outside right center")
    return save_figure(figure, path)


def _policies(table: pd.DataFrame) -> list[tuple[str, dict[str, Any]]]:
    """Each policy with its style. The first colour is the optimum's."""
    names = table.method[table.untried.notna()].unique()
    colours = PALETTE[1:]
    return [
        (
            name,
            {
                "color": colours[n % len(colours)],
                "marker": _MARKERS[n % len(_MARKERS)],
                "label": as_text(name, 24),
            },
        )
        for n, name in enumerate(names)
    ]


def _draw_curves(axes: Axes, table: pd.DataFrame) -> None:
    facts = table.attrs
    trials = pd.DataFrame(facts["trials"], columns=["method", "capacity", "value", "bound"])
    trials = trials.astype({"capacity": float, "value": float, "bound": float})
    is_blocking = facts["objective"] == "blocking"
    scale = 1 / max(1, facts["jobs"]) if is_blocking else 1
    answers = pd.concat([table.capacity, table.capacity_bound, table.fails_again]).replace(np.inf, np.nan)
    today = table.today.iloc[0] / facts["copies"]
    most = answers.max()
    if table.capacity.notna().any():  # the leaps in search of a first schedule would crowd the rest
        towards_today = np.fmin(today, 3 * most) if most else today
        trials = trials[trials.capacity <= np.fmax(1.5 * most, towards_today) + 3 * facts["step"]]
    optimisers = table[table.untried.isna()]
    if len(optimisers) and len(trials):
        last_refuted = min(optimisers.capacity_bound.max() - facts["step"], trials.capacity.max())
        refutation = pd.DataFrame({"capacity": [last_refuted], "bound": [facts["limit"] + 1.0]})
        is_in_view = last_refuted >= trials.capacity.min()
        _draw_band(axes, pd.concat([trials, refutation]) if is_in_view else trials, scale)
    for name, style in _policies(table):
        runs = trials[trials.method == name].sort_values("capacity")
        size = 3 if len(runs) <= _MOST_MARKERS else 0
        axes.plot(runs.capacity, runs.value * scale, linewidth=1, markersize=size, **style)
        found = table[table.method == name].iloc[0]
        at_least_size = runs[runs.capacity == found.capacity]
        style["label"] = "_"  # the curve is in the legend already
        axes.plot(at_least_size.capacity, at_least_size.value * scale, markersize=8, **style)
    axes.axhline(facts["limit"] * scale, color="black", linestyle="--", linewidth=1, label="requirement")
    if optimisers.capacity.notna().any():
        low = optimisers.capacity_bound.max()
        high = optimisers.capacity.min()
        ends = [low, high]
        height = [facts["limit"] * scale] * 2
        axes.plot(ends, height, "k|-", linewidth=3, markersize=14, markeredgewidth=2, label="least size")
    left, right = axes.get_xlim()
    if left <= today <= right:
        axes.axvline(today, color="grey", linestyle=":", label="today")
    unit = f" ({as_text(facts['unit'])})" if facts["unit"] not in ("", "hosts", "racks") else ""
    axes.set(
        xlabel=as_text(facts["what"]) + unit, ylabel="jobs blocked" if is_blocking else "makespan (ticks)"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=facts["step"] % 1 == 0))
    axes.yaxis.set_major_formatter(PercentFormatter(1) if is_blocking else StrMethodFormatter("{x:,.15g}"))


def _draw_band(axes: Axes, trials: pd.DataFrame, scale: float) -> None:
    """A schedule holds for every larger size, and a bound for every smaller one."""
    by_size = trials.groupby("capacity")
    upper = by_size.value.min().cummin().ffill() * scale
    lower = by_size.bound.max()[::-1].cummax().ffill()[::-1] * scale
    # Between two sizes that were tried, only the smaller one's schedule and the larger one's bound hold.
    sizes = np.repeat(upper.index, 2)[1:-1]
    between = np.repeat(lower.to_numpy()[1:], 2), np.repeat(upper.to_numpy()[:-1], 2)
    axes.fill_between(sizes, *between, color=PALETTE[0], alpha=0.15, linewidth=0, label="optimum lies here")
    axes.plot(
        upper.index, upper, color=PALETTE[0], linewidth=1.5, drawstyle="steps-post", label="best schedule"
    )
    axes.plot(
        lower.index, lower, ":", color=PALETTE[0], linewidth=1.2, drawstyle="steps-pre", label="lower bound"
    )


def _draw_pooling(axes: Axes, table: pd.DataFrame) -> None:
    optimisers = table[table.untried.isna()].replace({"total_bound": {np.inf: np.nan}}).groupby("pooled")
    if len(optimisers):
        upper = optimisers.total.min()
        lower = optimisers.total_bound.max()
        axes.fill_between(upper.index, lower, upper, color=PALETTE[0], alpha=0.2, linewidth=0)
        axes.plot(upper.index, upper, "o-", color=PALETTE[0], markersize=4, label="best schedule")
        axes.plot(lower.index, lower, "_:", color=PALETTE[0], label="lower bound")
    for name, style in _policies(table):
        rows = table[table.method == name]
        axes.plot(rows.pooled, rows.total, linewidth=1, markersize=4, **style)
    axes.set(xlabel="part of the memory that is pooled", ylabel="least total memory (GB)")
    axes.set_xticks(
        table.pooled.unique(), [f"{100 * part:g}%" if part else "no pool" for part in table.pooled.unique()]
    )
