"""The tables of a study's report, each as exact figures and as text for reading."""

from collections.abc import Iterable, Sequence
from math import isfinite, isinf
from typing import NamedTuple

import pandas as pd

from ddcopt.comparing.caveats import beside_the_log, marked, yes_or_no
from ddcopt.comparing.gaps import gap_text, mean_gap_text, span_text
from ddcopt.comparing.outcomes import ORDER_GAPS
from ddcopt.comparing.statistics import SUM_FIGURES, gaps_by, paired


class Table(NamedTuple):
    """A table of the report."""

    name: str  # of its files
    figures: pd.DataFrame  # for CSV
    cells: pd.DataFrame  # for the page, Markdown and LaTeX
    text_columns: int = 1


def _cells(header: Sequence[str], rows: Iterable[Sequence[object]]) -> pd.DataFrame:
    return pd.DataFrame([list(map(str, row)) for row in rows], columns=list(header))


def _number(value: float, style: str) -> str:
    return "-" if pd.isna(value) else format(value, style)


def _difference(of_gaps: float) -> str:
    return "no ratio" if isinf(of_gaps) else _number(of_gaps, "+.1%")


def gaps_table(summary: pd.DataFrame) -> Table:
    """Each method's gaps, from the rows of `gap_summary`."""
    header = ["method", "instances", "mean gap", "median gap", "worst gap", "mean where proven"]
    rows = (
        (
            *(marked(row.method, row.rescued), row.instances, gap_text(row.gap_min, row.gap_max)),
            gap_text(row.median_gap_min, row.median_gap_max),
            gap_text(row.worst_gap_min, row.worst_gap_max),
            f"{gap_text(row.proven_gap, row.proven_gap)} ({row.proven_instances})",
            f"{gap_text(row.open_gap_min, row.open_gap_max)} ({row.open_instances})",
            *(row.optimal, row.failed_runs, yes_or_no(row.used_durations)),
        )
        for row in summary.itertuples()
    )
    header += ["mean where open", "optimal", "failed runs", "uses durations"]
    return Table("gaps", summary, _cells(header, rows))


def order_table(summary: pd.DataFrame) -> Table:
    """Each policy's mean gap in its two parts, and under random orders, from the rows of `gap_summary`."""
    policies = summary.dropna(subset="order_gap_min")
    figures = policies[["method", "instances", "gap_min", "gap_max", *ORDER_GAPS, "failed_runs"]]
    rows = (
        (
            *(marked(row.method, row.rescued), row.instances, gap_text(row.gap_min, row.gap_max)),
            gap_text(row.order_gap_min, row.order_gap_max),
            gap_text(row.placement_gap_min, row.placement_gap_max),
            *(gap_text(row.shuffled_gap_min, row.shuffled_gap_max), row.failed_runs),
        )
        for row in policies.itertuples()
    )
    header = ["method", "instances", "mean gap", "order", "placement, at most", "gap when shuffled"]
    return Table("order-and-placement", figures, _cells([*header, "failed runs"], rows))


def is_of_a_sum(table: pd.DataFrame) -> bool:
    """Whether a table of runs is for one of the objectives that add up over the jobs, and has a value."""
    return "mean_flow" in table and bool(table["value"].notna().any())


def values_table(summary: pd.DataFrame) -> Table:
    """Each method's mean value, its difference from the optimum, and its times, from `gap_summary`."""
    figures = summary[["method", "value", "makespan", *SUM_FIGURES, "failed_runs"]]
    rows = (
        (
            *(marked(row.method, row.rescued), _number(row.value, ".1f")),
            span_text(row.excess_min, row.excess_max, ".1f"),
            *(_number(time, ".1f") for time in (row.makespan, row.mean_flow, row.mean_wait)),
            *(_number(row.mean_bounded_slowdown, ".2f"), row.failed_runs),
        )
        for row in summary.itertuples()
    )
    header = ["method", "mean value", "above the optimum", "makespan", "mean flow", "mean wait"]
    return Table("values", figures, _cells([*header, "mean bounded slowdown", "failed runs"], rows))


def logged_table(table: pd.DataFrame) -> Table:
    """The real scheduler's makespan and mean wait beside each method's."""
    figures = beside_the_log(table)
    rows = ((*names, f"{makespan:.0f}", f"{wait:.1f}") for *names, makespan, wait in figures.to_numpy())
    return Table("logged", figures, _cells(["instance", "method", "makespan", "mean wait"], rows), 2)


def placements_table(summary: pd.DataFrame) -> Table:
    """Each method's mean inter-rack jobs, latency, rescues and seconds."""
    figures = summary[["method", "inter_rack", "mean_latency", "rescued", "seconds", "failed_runs"]]
    rows = (
        (method, *map(_number, means, (".2f", ".0f", ".1f", ".2f", "d")))
        for method, *means in figures.itertuples(index=False)
    )
    header = ["method", "inter-rack", "latency (ns)", "rescued jobs", "seconds", "failed runs"]
    return Table("placements", figures, _cells(header, rows))


def grouped_table(name: str, means: pd.DataFrame, column: str) -> Table:
    """Mean and median gaps, with rows for each value of a column, such as a family, and a column a method."""
    figures = gaps_by(means, column)
    methods = list(means["method"].unique())
    counts = means.groupby(column, sort=False)["instance"].nunique()
    rows = []
    for value, own in figures.groupby(column, sort=False):
        mean_cells = dict.fromkeys(methods, "-")
        median_cells = dict.fromkeys(methods, "-")
        for row in own.itertuples():
            covered = row.instances, counts.loc[value], row.failed_runs
            mean_cells[row.method] = mean_gap_text(row.gap_min, row.gap_max, *covered)
            median_cells[row.method] = gap_text(row.median_gap_min, row.median_gap_max)
        rows.append((value, "mean", counts.loc[value], *mean_cells.values()))
        rows.append((value, "median", counts.loc[value], *median_cells.values()))
    rescued = means.groupby("method")["rescued"].sum()
    header = [column, "gap", "instances", *(marked(method, rescued[method]) for method in methods)]
    return Table(name, figures, _cells(header, rows), text_columns=2)


def pairs_table(table: pd.DataFrame, by: str | None = None) -> Table:
    """The rows of `paired` for a table of runs whose methods are labelled."""
    pairs = paired(table, by)
    rescued = table.groupby("method")["rescued"].sum()
    names = [*filter(None, [by]), "first", "second"]
    rows = []
    for pair in pairs.to_dict("records"):
        pair |= {side: marked(pair[side], rescued[pair[side]]) for side in ("first", "second")}
        ends = pair["low"], pair["high"]
        interval = "[{:+.1%}, {:+.1%}]".format(*ends) if any(map(isfinite, ends)) else "-"
        rows.append(
            [pair[column] for column in (*names, "instances")]
            + [_difference(pair[column]) for column in ("difference", "median", "typical")]
            + [interval, pair["wins"], pair["ties"], pair["losses"], f"{pair['p_holm']:.2g}", pair["verdict"]]
        )
    header = [*names, "instances", "mean difference", "median", "typical", "its interval"]
    cells = _cells([*header, "wins", "ties", "losses", "p (Holm)", "better"], rows)
    return Table("pairs" if by is None else f"pairs-by-{by}", pairs, cells, text_columns=len(names))


def proofs_table(runs: pd.DataFrame) -> Table:
    """How many of its runs each optimiser proved optimal, and how fast."""
    rows = []
    for method, own in runs.groupby("method", sort=False):
        proved = own[own["status"] == "optimal"]
        counts = len(own), len(proved), (own["status"] == "feasible").sum(), own["value"].isna().sum()
        rows.append((method, *counts, proved["seconds"].median()))
    figures = pd.DataFrame(rows, columns=["method", "runs", "proved", "unproved", "failed", "median_seconds"])
    header = ["method", "runs", "proved", "not proved", "no schedule", "median seconds to a proof"]
    return Table("proofs", figures, _cells(header, ((*row[:-1], _number(row[-1], ".2f")) for row in rows)))


def instances_table(table: pd.DataFrame) -> Table:
    """What is known of each instance's optimum, and from whom."""
    columns = ["instance", "family", "bound_from", "best_from", "jobs", "optimum_min", "optimum_max"]
    header = ["instance", "family", "bound from", "best schedule from", "jobs", "optimum"]
    if "finish_by" in table:
        columns.insert(5, "finish_by")
        header.insert(5, "deadline")
    figures = table[columns].drop_duplicates()
    rows = (
        (*cells, low if low == high else f"{low} to {high}")
        for *cells, low, high in figures.astype(object).fillna("-").to_numpy()
    )
    return Table("instances", figures, _cells(header, rows), text_columns=4)


def failures_table(table: pd.DataFrame) -> Table:
    """Every run without a schedule, and why."""
    figures = table.loc[table["value"].isna(), ["instance", "method", "seed", "status", "reason"]]
    return Table("failures", figures, _cells(figures.columns, figures.to_numpy()), text_columns=5)
