"""The figures of a study that are drawn from its stored runs: the jobs' waits, and the solves' histories.

Each takes a study's folder, or rows of the table of `bench` or `read_study`, and draws each method's first
seed. The table of `compare` will not do, since it keeps no schedules.
"""

from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ddcopt.comparing.choices import is_optimiser, labelled
from ddcopt.comparing.folder import StudyFolder
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_instance, read_result
from ddcopt.problem.result import Result
from ddcopt.reports.history_plot import plot_history
from ddcopt.reports.series import Labels, Order, method_series
from ddcopt.reports.study_figures import StudyTable, marked_series, runs_of
from ddcopt.reports.style import COLUMN, Size, add_legend, columns_that_fit, drawing
from ddcopt.reports.units import number_text, percent_axis

_MOST_HISTORIES = 4
_LEAST_PANEL_INCHES = 2.5
_TIME_MARKS = {0: "0", 0.001: "1 ms", 0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s", 60: "1 min"}
_TIME_MARKS |= {600: "10 min", 3600: "1 h", 36_000: "10 h", 360_000: "100 h", 3_600_000: "1,000 h"}


def plot_waits(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    instance: str | None = None,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """The distribution of the waits on one instance, and the mean wait by the jobs' cores.

    By default the `instance` is the one with the longest waits.
    """
    table = labelled(runs_of(table))
    folder = _folder_of(table)
    methods = marked_series(table, labels, order)
    names = by_longest_waits(table)
    if not names:
        raise InputError("the table has no waits, since its jobs are dropped and not queued")
    if instance not in (None, *names):
        raise InputError(f"no run on {instance!r} has a schedule" + did_you_mean(str(instance), names))
    name = instance or names[0]
    plan = folder.read_plan(table.attrs["objective"])
    case = read_instance(folder.instance_file({**plan.earlier_instances, **plan.instances}[name]))
    jobs = case.jobs
    files = _first_seeds(table[table["instance"] == name]).set_index("method")["file"]
    # A class of sizes reaches up to a power of 2.
    job_cores = (float(job.workers * job.demand.get("cpu", 0)) for job in jobs)
    sizes = np.array([2 ** ceil(np.log2(max(1.0, cores))) for cores in job_cores])
    columns = columns_that_fit(2, _LEAST_PANEL_INCHES, size, ax)
    with drawing(COLUMN, 2.2 if columns == 2 else 3.7, path, 2, columns, ax=ax, size=size) as (_, panels):
        spread, by_size = panels
        longest = float(case.tick)
        for method in filter(files.__contains__, methods):
            starts = {row.job: row.start for row in read_result(folder.path / files[method]).schedule}
            waits = pd.Series([starts[job.name] - job.release for job in jobs]) * float(case.tick)
            longest = max(longest, waits.max())
            spread.ecdf(waits, markevery=(0.1, 0.25), **methods[method].line)
            by_size.plot(waits.groupby(sizes).mean(), clip_on=False, **methods[method].line)
        linear_part = max(longest / 1e4, float(case.tick))  # of the time axes, so that they can show 0
        spread.set_xscale("symlog", linthresh=linear_part, linscale=0.6)
        by_size.set_yscale("symlog", linthresh=linear_part, linscale=0.6)
        marks = {seconds: text for seconds, text in _TIME_MARKS.items() if not 0 < seconds < linear_part}
        for axis in (spread.xaxis, by_size.yaxis):
            axis.set_ticks(list(marks), list(marks.values()))
            axis.set_ticks([], minor=True)
            axis.axes.grid()
        spread.set(xlim=(-0.1 * linear_part, 1.2 * longest), xlabel="wait")
        spread.set(ylim=(0, 1.03), ylabel="jobs that wait at most this long")
        percent_axis(spread.yaxis)
        by_size.set(
            xlabel="cores of a job, up to (number of jobs)", ylabel="mean wait", ylim=(0, 1.2 * longest)
        )
        by_size.set_xscale("log", base=2)
        by_size.xaxis.set_major_formatter(lambda cores, _: f"{number_text(cores)}\n({sum(sizes == cores):,})")
        add_legend(by_size)
    return spread


def plot_histories(
    table: StudyTable,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """The optimisers' best schedules and bounds over time, on the four instances that took them longest."""
    table = labelled(runs_of(table))
    if not (results := slowest_histories(table)):
        raise InputError("no run of the table has a history, which only an optimiser such as auto records")
    drawn = {result.method for result in results}
    methods = [method for method in method_series(table["method"], labels, order) if method in drawn]
    labels = {method: label for method, label in (labels or {}).items() if method in drawn}
    tick = table["tick"].iloc[0] if table["tick"].nunique() == 1 else None
    return plot_history(results, path, tick=tick, ax=ax, size=size, labels=labels, order=methods)


def slowest_histories(table: pd.DataFrame) -> list[Result]:
    """The optimisers' results that have a history, each with the title of its panel as its instance."""
    folder = _folder_of(table)
    runs = _first_seeds(table[table["method"].map(is_optimiser)])
    slowest = runs.groupby("instance")["seconds"].sum().nlargest(_MOST_HISTORIES).index
    results = []
    for run in runs[runs["instance"].isin(slowest)].itertuples():
        result = read_result(folder.path / run.file)
        if result.history:
            # Without its options, a cold run has the name that the table gives it.
            results.append(result.replace(instance=run.instance + by_deadline(run), options={}))
    return results


def by_longest_waits(table: pd.DataFrame) -> list[str]:
    """The instances on which some run has waits. The one with the longest comes first."""
    waits = (table.get("mean_wait", np.nan) * table["tick"]).where(table["value"].notna())
    return list(waits.groupby(table["instance"]).mean().dropna().sort_values(ascending=False).index)


def by_deadline(row: Any) -> str:
    """The words that follow a name in a title, if the run had a deadline."""
    return f" by {row.finish_by}" if pd.notna(getattr(row, "finish_by", None)) else ""


def _first_seeds(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(subset="value").drop_duplicates(["instance", "method"])


def _folder_of(table: pd.DataFrame) -> StudyFolder:
    if "folder" not in table.attrs or "file" not in table:
        raise InputError(
            "this plot reads stored runs: pass a study's folder, or the table of bench or read_study"
        )
    return StudyFolder(Path(table.attrs["folder"]))
