"""A table of sizes: the requirement's measure against the size, or the least memory against its pooled part.

A filled mark is a settled least size. One that the search left open is hollow, or an interval.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.reports.series import Labels, Order, Series, method_series, nth_series
from ddcopt.reports.style import COLUMN, Size, add_legend, as_text, drawing, tint
from ddcopt.reports.units import BYTES, count_axis, percent_axis, time_axis, unit_axis

_MOST_MARKERS = 15  # on one curve; more would hide it
_TIMES = {"makespan": "makespan", "flow": "mean wait", "tardiness": "waiting beyond the limit"}
_KEY: dict[str, Any] = {"color": "#444", "linestyle": ""}  # explains a kind of mark, whatever its method
# What a search may have come to, with the mark that stands for it in the legend.
_PROVEN = {"marker": "o", "markersize": 4.5, "label": "proven"}
_OPEN = _PROVEN | {"mfc": "white", "label": "open: best found, down to the bound"}
_IMPOSSIBLE = {"marker": "x", "label": "no amount would do"}
_NOT_FOUND = {"marker": "$?$", "mew": 0.2, "markersize": 6, "label": "open: no size found"}


def plot_size(
    table: pd.DataFrame,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """Draw a table of `ddcopt.size`: the optimum's band, each policy's curve and the requirement.

    The table has points far from the answer only if it was made with `curve=True`. A table of `pooling` is
    drawn as the total memory against the part of it that is pooled. With a `path` the figure is saved too.
    docs/figures.md explains the other parameters.
    """
    if "trials" not in table.attrs:
        raise InputError("plot_size takes the table that ddcopt.size returned")
    optimisers = list(table.method[table.untried.isna()])
    if "pooled" not in table:
        labels = {**dict.fromkeys(optimisers, "best schedule"), **(labels or {})}
    methods = method_series([*optimisers, *table.method], labels, order, first=0 if optimisers else 1)
    with drawing(COLUMN, 2.3, path, ax=ax, size=size) as (_, [axes]):
        if "pooled" in table:
            _draw_pooling(axes, table, methods)
        else:
            _draw_curves(axes, table, methods)
        requirement = table.attrs["requirement"].replace("ends by", "ends by tick")  # the axis is in time
        axes.set_title(f"{as_text(table.attrs['instance'], 40)}: {as_text(requirement, 160)}")
        axes.grid(axis="y")
        add_legend(axes)
    return axes


def _draw_curves(axes: Axes, table: pd.DataFrame, methods: Mapping[str, Series]) -> None:
    facts = table.attrs
    trials = pd.DataFrame(facts["trials"], columns=["method", "capacity", "value", "bound"])
    trials = trials.astype({"capacity": float, "value": float, "bound": float})
    scale = 1 / max(1, facts["jobs"]) if facts["objective"] in ("blocking", "flow") else 1
    origin = facts["flow_without_waits"] if facts["objective"] == "flow" else 0
    trials[["value", "bound"]] -= origin
    answers = pd.concat([table.capacity, table.capacity_bound, table.fails_again]).replace(np.inf, np.nan)
    today = table.today.iloc[0] / facts["copies"]
    most = answers.max()
    if table.capacity.notna().any():  # the leaps in search of a first schedule would crowd the rest
        towards_today = np.fmin(today, 3 * most) if most else today
        trials = trials[trials.capacity <= np.fmax(1.5 * most, towards_today) + 3 * facts["step"]]
    optimisers = table[table.untried.isna()]
    best = next((name for name in methods if name in optimisers.method.values), None)
    for name, series in methods.items():
        if name == best and len(trials):
            last_refuted = min(optimisers.capacity_bound.max() - facts["step"], trials.capacity.max())
            refutation = pd.DataFrame({"capacity": [last_refuted], "bound": [facts["limit"] - origin + 1.0]})
            is_in_view = last_refuted >= trials.capacity.min()
            _draw_band(axes, pd.concat([trials, refutation]) if is_in_view else trials, scale, series)
        elif name not in optimisers.method.values:
            _draw_policy(
                axes, trials[trials.method == name], table[table.method == name].iloc[0], scale, series
            )
    is_settled = table.untried[table.capacity.notna()].dropna() == 0
    if is_settled.any():
        axes.plot([], [], "s", markersize=6, label="a policy's least size", **_KEY)
    if not is_settled.all():
        axes.plot([], [], "s", markersize=6, mfc="white", label="open: smaller sizes untried", **_KEY)
    limit = (facts["limit"] - origin) * scale
    axes.axhline(limit, color="black", linestyle="--", linewidth=0.7, label="requirement")
    _draw_least_size(axes, optimisers.capacity_bound.max(), optimisers.capacity.min(), limit)
    left, right = axes.get_xlim()
    if left <= today <= right:
        axes.axvline(today, color="grey", linewidth=0.7, label="today")
    _label_curves(axes, table)


def _label_curves(axes: Axes, table: pd.DataFrame) -> None:
    facts = table.attrs
    if facts["unit"] == "GB":
        unit_axis(axes.xaxis, as_text(facts["what"]), BYTES)
    else:
        unit = f" ({as_text(facts['unit'])})" if facts["unit"] not in ("", "hosts", "racks") else ""
        axes.set_xlabel(as_text(facts["what"]) + unit)
        if facts["step"] % 1 == 0:
            count_axis(axes.xaxis)
    if facts["objective"] == "blocking":
        axes.set_ylabel("jobs blocked")
        percent_axis(axes.yaxis)
    else:
        results = table.get("result", ()) if facts["objective"] == "makespan" else ()
        start = max((result.first_release or 0 for result in results if result), default=0)
        time_axis(axes.yaxis, facts["tick"], _TIMES[facts["objective"]], start)


def _draw_policy(axes: Axes, runs: pd.DataFrame, found: pd.Series, scale: float, series: Series) -> None:
    runs = runs.sort_values("capacity")
    spacing = None if len(runs) <= _MOST_MARKERS else 0.12
    axes.plot(runs.capacity, runs.value * scale, lw=0.8, ms=2.5, markevery=spacing, **series.line)
    least = runs[runs.capacity == found.capacity]
    face = "white" if found.untried else series.colour
    axes.plot(
        least.capacity, least.value * scale, series.marker, color=series.colour, mfc=face, ms=6, zorder=4
    )


def _draw_least_size(axes: Axes, low: float, high: float, limit: float) -> None:
    """The optimum on the requirement's line. `high` is NaN if no size was found."""
    if low == high:
        axes.plot(low, limit, "k*", markersize=8, zorder=5, label="least size, proven")
    elif np.isfinite(high):
        axes.plot(
            [low, high], [limit, limit], "k|-", lw=2, ms=8, zorder=3, label="open: least size lies here"
        )
    elif np.isfinite(low):
        axes.plot(low, limit, "k>", mfc="white", markersize=6, label="open: at least this size")


def _draw_band(axes: Axes, trials: pd.DataFrame, scale: float, series: Series) -> None:
    """A schedule holds for every larger size, and a bound for every smaller one."""
    by_size = trials.groupby("capacity")
    upper = by_size.value.min().cummin().ffill() * scale
    lower = by_size.bound.max()[::-1].cummax().ffill()[::-1] * scale
    # Between two sizes that were tried, only the smaller one's schedule and the larger one's bound hold.
    sizes = np.repeat(upper.index, 2)[1:-1]
    between = np.repeat(lower.to_numpy()[1:], 2), np.repeat(upper.to_numpy()[:-1], 2)
    axes.step(upper.index, upper, where="post", color=series.colour, linewidth=1.4, label=series.label)
    axes.step(lower.index, lower, ":", where="pre", color=series.colour, label="lower bound")
    axes.fill_between(
        sizes, *between, color=tint(series.colour, 0.18), lw=0, zorder=0, label="optimum lies here"
    )


def _draw_pooling(axes: Axes, table: pd.DataFrame, methods: Mapping[str, Series]) -> None:
    """At each pooled part, every method has its own place. No line joins them, as it would claim a trend."""
    parts = table.pooled.unique()
    groups = []
    for name, series in methods.items():
        rows = table[table.method == name]
        groups.append((series, _least_possible(rows), rows.total))
        if "unwired_total" in table and rows.untried.isna().all():
            unwired = nth_series(len(methods) + len(groups))._replace(
                label=f"{series.label}, without the wiring"
            )
            groups.append((unwired, rows.unwired_total_bound, rows.unwired_total))
    for series, _, _ in groups:
        axes.plot([], [], **series.line_with(linestyle=""))
    known = np.array([[low, high] for _, low, high in groups], dtype=float)
    known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
    span = np.ptp(known) or 0.1 * known.max() or 1
    top = known.max() + 0.2 * span
    for number, (series, lows, highs) in enumerate(groups):
        shift = (number - (len(groups) - 1) / 2) * min(0.2, 0.8 / len(groups))
        for place, (low, high) in enumerate(zip(lows, highs, strict=True)):
            _draw_interval(axes, place + shift, low, high, top, series)
    axes.set_xticks(range(len(parts)), [f"{100 * part:.3g}%" if part else "none" for part in parts])
    axes.set(xlabel="part of the memory that is pooled", xlim=(-0.5, len(parts) - 0.5))
    unit_axis(axes.yaxis, "least total memory", BYTES)


def _least_possible(rows: pd.DataFrame) -> pd.Series:
    """For one method, the totals below which nothing would do. A policy's follow from its proven savings."""
    if rows.untried.isna().all():
        return rows.total_bound
    least = rows.total.iloc[0] * (1 - rows.pooling_saving_max)
    least.iloc[0] = (rows.total / (1 - rows.pooling_saving_min)).max()
    return least.fillna(rows.total - rows.excess_max).mask(rows.status == "infeasible", np.inf)


def _draw_interval(axes: Axes, place: float, low: float, high: float, top: float, series: Series) -> None:
    """One search's answer. Without a size, it is marked at the `top`, above all that were found."""
    is_found = np.isfinite(high)
    outcome: dict[str, Any] = _IMPOSSIBLE if low == np.inf else _NOT_FOUND
    if is_found:
        outcome = _PROVEN if np.isclose(low, high, rtol=1e-9) else _OPEN
    end = high if is_found else top
    if outcome is not _PROVEN and low < end:
        dashes = "-" if is_found else ":"
        axes.plot([place, place], [low, end], color=series.colour, ls=dashes, marker="_", markevery=[0])
    own: dict[str, Any] = {"color": series.colour, "label": None} | (
        {"marker": series.marker} if is_found else {}
    )
    axes.plot(place, end, **outcome | own)
    axes.plot([], [], **_KEY | outcome)
