"""The figures of a study's report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from ddcopt.comparing.gaps import mean_gap_text
from ddcopt.comparing.statistics import gaps_by, marked
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.reports.style import FIRST_COLOUR, LINE_COLOURS, PALETTE, as_text, drawing

_MOST_PANELS = 12  # with this many families or more, the gaps are drawn for all together only
_CERTAIN: dict[str, Any] = {"facecolor": FIRST_COLOUR, "edgecolor": FIRST_COLOUR, "linewidth": 0.6}
_POSSIBLE: dict[str, Any] = _CERTAIN | {"facecolor": "white", "hatch": "////"}
_DASHES = ("-", "--", "-.", ":")  # beside colours, so that lines differ in grey print and where they overlap
_TIME_MARKS = {0: "0", 1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 36_000: "10 h"}
_TIME_MARKS |= {360_000: "100 h", 3_600_000: "1,000 h"}


def gaps_figure(solved: pd.DataFrame, objective: str = "makespan") -> Figure:
    """Mean gap by method: over all instances, and for each family."""
    methods = list(solved.groupby("method", sort=False)["gap_min"].mean().sort_values(kind="stable").index)
    rescued = solved.groupby("method")["rescued"].sum()
    families = list(solved.groupby("family", sort=False))
    panels = [("all", solved), *(families if 1 < len(families) < _MOST_PANELS else ())]
    columns = 2 if len(panels) in (2, 4) else min(3, len(panels))
    rows = ceil(len(panels) / columns)
    height = 0.7 + rows * (0.65 + 0.23 * len(methods))
    with drawing(9 if columns > 1 else 6.5, height, None, len(panels), columns, sharey=True) as (
        figure,
        grid,
    ):
        widest = 0.01
        for axes, (family, own) in zip(grid, panels, strict=False):
            count = own["instance"].nunique()
            proven = own[own["proven"]]["instance"].nunique()
            gaps = gaps_by(own.assign(family=family), "family").set_index("method").reindex(methods)
            widest = max(widest, _gap_bars(axes, gaps, count))
            axes.set_title(f"{as_text(family, 20)}: {proven} of {count} optima proven", fontsize=9)
        for axes in grid:
            axes.set_xlim(0, widest * (1.6 if columns > 2 else 1.35))
        grid[0].set_yticks(
            range(len(methods)), [as_text(marked(method, rescued[method]), 36) for method in methods]
        )
        grid[0].invert_yaxis()
        figure.supxlabel(f"mean {objective} above the optimum", fontsize=9)
        keys = [
            Patch(**_CERTAIN, label="proven: at least this"),
            Patch(**_POSSIBLE, label="open: up to the bound"),
        ]
        figure.legend(handles=keys, loc="outside upper right", ncols=2)
    return figure


def order_figure(summary: pd.DataFrame) -> Figure:
    """Each policy's mean gap as a bar in two parts, placement and order, from the rows of `gap_summary`."""
    policies = summary.dropna(subset="order_gap_min").sort_values("gap_min", kind="stable")
    places = np.arange(len(policies))
    placement = policies["placement_gap_min"]
    whole = policies["gap_min"]
    open_part = (policies["gap_max"] - whole).replace(np.inf, 0)
    with drawing(7.5, 1.4 + 0.3 * len(policies)) as (figure, [axes]):
        axes.barh(places, placement, 0.7, color=FIRST_COLOUR, label="placement, at most")
        axes.barh(places, whole - placement, 0.7, placement, color=PALETTE[1], label="order")
        if open_part.any():
            axes.barh(places, open_part, 0.7, whole, label="open: up to the bound", **_POSSIBLE)
        shuffled = policies["shuffled_gap_min"]
        axes.plot(shuffled, places, "D", mfc="white", mec="black", ms=5, label="mean of random orders")
        names = []
        for row in policies.itertuples():
            left_out = f" (runs left out: {row.failed_runs})" if row.failed_runs else ""
            names.append(as_text(marked(row.method, row.rescued), 36) + left_out)
        axes.set_yticks(places, names)
        axes.invert_yaxis()
        axes.set_xlim(0, max(0.01, axes.get_xlim()[1]))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel("mean makespan above the best known")
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        figure.legend(loc="outside upper right", ncols=4)
    return figure


def profile_figure(table: pd.DataFrame) -> Figure:
    """Dolan and Moré's performance profile. A run without a schedule never counts as within reach."""
    runs = table[table["optimum_max"].notna()]
    reach = 1.05 * max(0.01, runs["gap_min"].replace(np.inf, np.nan).max())
    with _line_chart(
        "gap to the best known schedule", "share of runs within this gap", _marked_methods(runs)
    ) as (figure, axes):
        for _, own in runs.groupby("method", sort=False):
            gaps = np.sort(own["gap_min"].replace(np.inf, np.nan).dropna().to_numpy())
            shares = np.arange(len(gaps) + 1) / len(own)
            axes.step([0, *gaps, reach], [*shares, shares[-1]], where="post")
        axes.set(xlim=(-reach / 100, reach), ylim=(0, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def proofs_figure(runs: pd.DataFrame, time_limit: float) -> Figure:
    """Instances proved optimal by each moment, averaged over seeds and deadlines."""
    seconds = runs["seconds"].clip(lower=0.001)
    first = min(seconds.min(), time_limit) / 2
    last = max(time_limit, seconds.max()) * 1.05
    total = runs["instance"].nunique()
    with _line_chart(
        "wall seconds, model building included", f"instances proved, of {total}", runs["method"].unique()
    ) as (figure, axes):
        for _, own in runs.groupby("method", sort=False):
            times = seconds[own.index[own["status"] == "optimal"]].sort_values()
            shares = 1 / own.groupby("instance")["seed"].transform("size")  # of its instance, for each run
            counts = np.cumsum([0, *shares[times.index]])
            axes.step([first, *times, last], [*counts, counts[-1]], where="post")
        axes.set(xscale="log", xlim=(first, last), ylim=(-0.02 * total, 1.04 * total))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def sweep_figure(solved: pd.DataFrame, parameter: str) -> Figure:
    """Mean gap against a numeric parameter: a line at the proven gap, and a band up to the bound."""
    gaps = gaps_by(solved, parameter).sort_values(parameter, kind="stable")
    with _line_chart(as_text(parameter), "mean gap (band: up to the bound)", _marked_methods(solved)) as (
        figure,
        axes,
    ):
        for method in solved["method"].unique():
            own = gaps[gaps["method"] == method]
            [line] = axes.plot(own[parameter], own["gap_min"], marker="o", markersize=4)
            axes.fill_between(
                own[parameter],
                own["gap_min"],
                own["gap_max"],
                color=line.get_color(),
                alpha=0.15,
                linewidth=0,
            )
        axes.set_ylim(0, 1.08 * max(0.01, axes.get_ylim()[1]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def waits_figure(instance: Instance, results: Mapping[str, Result]) -> Figure:
    """For each method, the distribution of the waits, and the mean wait by the jobs' cores."""
    # A class of sizes reaches up to a power of 2.
    job_cores = (float(job.workers * job.demand.get("cpu", 0)) for job in instance.jobs)
    sizes = [2 ** ceil(np.log2(max(1.0, cores))) for cores in job_cores]
    with drawing(9, 3.8 + 0.2 * ceil(len(results) / 3), panels=2, columns=2) as (figure, [spread, by_size]):
        for axes in (spread, by_size):
            axes.grid()
            axes.set_prop_cycle(color=LINE_COLOURS * len(_DASHES), linestyle=_DASHES * len(LINE_COLOURS))
        longest = 1.0
        for result in results.values():
            starts = {row.job: row.start for row in result.schedule}
            waits = pd.Series([starts[job.name] - job.release for job in instance.jobs]) * float(
                instance.tick
            )
            longest = max(longest, waits.max())
            spread.ecdf(waits)
            by_size.plot(waits.groupby(np.array(sizes)).mean(), marker="o", markersize=3, clip_on=False)
        linear_part = max(longest / 1e4, min(1, longest / 100))  # of the time axes, so that they can show 0
        spread.set_xscale("symlog", linthresh=linear_part, linscale=0.5)
        by_size.set_yscale("symlog", linthresh=linear_part, linscale=0.5)
        marks = {seconds: text for seconds, text in _TIME_MARKS.items() if not 0 < seconds < linear_part}
        for axis in (spread.xaxis, by_size.yaxis):
            axis.set_ticks(list(marks), list(marks.values()))
            axis.set_ticks([], minor=True)
        spread.set(xlabel="wait", ylabel="jobs that wait at most this long")
        spread.set(xlim=(0, 1.2 * longest), ylim=(0, 1.02))
        spread.yaxis.set_major_formatter(PercentFormatter(1))
        by_size.set(xlabel="cores of a job, rounded up to a power of 2 (jobs)", ylabel="mean wait")
        by_size.set_ylim(0, 1.2 * longest)
        by_size.set_xscale("log", base=2)
        by_size.xaxis.set_major_formatter(lambda cores, _: f"{cores:,g}\n({sizes.count(cores):,})")
        names = [as_text(method, 50) for method in results]
        figure.legend(spread.lines, names, loc="outside lower center", ncols=3)
    return figure


def _gap_bars(axes: Axes, gaps: pd.DataFrame, count: int) -> float:
    """Draw, and return the end of the longest bar."""
    ends = [0.0]
    columns = ["instances", "failed_runs", "gap_min", "gap_max"]
    for position, (solved, failed, low, high) in enumerate(gaps[columns].to_numpy()):
        if not np.isfinite(low):
            axes.text(
                0, position, " no schedule" if np.isnan(low) else " no ratio", va="center", fontsize=7.5
            )
        else:
            end = high if np.isfinite(high) else low
            ends.append(end)
            axes.barh(position, low, 0.7, **_CERTAIN)
            if end > low:
                axes.barh(position, end - low, 0.7, left=low, **_POSSIBLE)
            label = mean_gap_text(low, high, solved, count, failed)
            axes.text(end, position, " " + label, va="center", fontsize=7.5)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.tick_params(axis="y", length=0)
    return max(ends)


def _marked_methods(runs: pd.DataFrame) -> list[str]:
    return [marked(*each) for each in runs.groupby("method", sort=False)["rescued"].sum().items()]


@contextmanager
def _line_chart(across: str, up: str, methods: Sequence[str]) -> Iterator[tuple[Figure, Axes]]:
    """A chart with these labels on its axes. The block draws one line for each method."""
    with drawing(7.5, 3.8) as (figure, [axes]):
        axes.set(xlabel=across, ylabel=up)
        axes.grid()
        axes.set_prop_cycle(color=LINE_COLOURS * len(_DASHES), linestyle=_DASHES * len(LINE_COLOURS))
        yield figure, axes
        figure.legend(axes.lines, [as_text(method, 36) for method in methods], loc="outside right upper")
