"""The tables of a study's report, each as exact figures and as text for reading."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from ddcopt.comparing.gaps import gap_text, mean_gap_text
from ddcopt.comparing.statistics import gaps_by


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


def gaps_table(summary: pd.DataFrame) -> Table:
    """Each method's gaps, from the rows of `gap_summary`."""
    header = ["method", "instances", "mean gap", "worst gap", "mean where proven", "mean where open"]
    rows = (
        (
            *(row.method, row.instances, gap_text(row.gap_min, row.gap_max)),
            gap_text(row.worst_gap_min, row.worst_gap_max),
            f"{gap_text(row.proven_gap, row.proven_gap)} ({row.proven_instances})",
            f"{gap_text(row.open_gap_min, row.open_gap_max)} ({row.open_instances})",
            *(row.optimal, row.failed_runs),
        )
        for row in summary.itertuples()
    )
    return Table("gaps", summary, _cells([*header, "optimal", "failed runs"], rows))


def placements_table(summary: pd.DataFrame) -> Table:
    """Each method's mean inter-rack jobs, latency, rescues and seconds."""
    figures = summary[["method", "inter_rack", "mean_latency", "rescued", "seconds"]]
    rows = (
        (method, *map(_number, means, (".2f", ".0f", ".1f", ".2f")))
        for method, *means in figures.itertuples(index=False)
    )
    header = ["method", "inter-rack", "latency (ns)", "rescued jobs", "seconds"]
    return Table("placements", figures, _cells(header, rows))


def grouped_table(name: str, solved: pd.DataFrame, column: str) -> Table:
    """A row for each value of the column, such as each family, and a column for each method."""
    figures, methods = gaps_by(solved, column), list(solved["method"].unique())
    counts = solved.groupby(column, sort=False)["instance"].nunique()
    texts = {
        (value, method): mean_gap_text(low, high, count, counts.loc[value])
        for value, method, count, low, high in figures.to_numpy()
    }
    rows = (
        (value, count, *(texts.get((value, method), "-") for method in methods))
        for value, count in counts.items()
    )
    return Table(name, figures, _cells([column, "instances", *methods], rows))


def pairs_table(pairs: pd.DataFrame) -> Table:
    """The rows of `paired`, each with its verdict."""

    def verdict(first: str, second: str, low: float, high: float) -> str:
        return first if high < 0 else second if low > 0 else "undecided"

    rows = (
        (
            *(pair.first, pair.second, pair.instances, _number(pair.difference, "+.1%")),
            "-" if pd.isna(pair.low) else f"[{pair.low:+.1%}, {pair.high:+.1%}]",
            *(pair.wins, pair.ties, pair.losses, verdict(pair.first, pair.second, pair.low, pair.high)),
        )
        for pair in pairs.itertuples()
    )
    header = [
        "first",
        "second",
        "instances",
        "difference",
        "95% interval",
        "wins",
        "ties",
        "losses",
        "better",
    ]
    return Table("pairs", pairs, _cells(header, rows), text_columns=2)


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
    figures = table.drop_duplicates("instance")[columns]
    rows = (
        (*row[:5], row[5] if row[5] == row[6] else f"{row[5]} to {row[6]}")
        for row in figures.astype(object).fillna("-").to_numpy()
    )
    header = ["instance", "family", "bound from", "best schedule from", "jobs", "optimum"]
    return Table("instances", figures, _cells(header, rows), text_columns=4)


def failures_table(table: pd.DataFrame) -> Table:
    """Every run without a schedule, and why."""
    figures = table.loc[table["value"].isna(), ["instance", "method", "seed", "status", "reason"]]
    return Table("failures", figures, _cells(figures.columns, figures.to_numpy()), text_columns=5)
