"""The tables of a study's report, each as exact figures and as text for the page, Markdown and LaTeX."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import repeat
from math import inf, isfinite, isnan
from typing import Any, NamedTuple

import pandas as pd

from ddcopt.comparing.gaps import gap_text, mean_gap_text, span_text
from ddcopt.comparing.outcomes import ORDER_GAPS
from ddcopt.comparing.statistics import (
    SUM_FIGURES,
    beside_the_log,
    gaps_by,
    marked,
    paired,
    proof_shares,
    wait_summary,
    yes_or_no,
)
from ddcopt.comparing.sweep_means import value_text
from ddcopt.problem.waits import mean_name, mean_text, range_text, time_text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {letter: "{" + letter + "}" for letter in "[]*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Table(NamedTuple):
    """A table of the report."""

    name: str  # of its files
    figures: pd.DataFrame  # for CSV
    cells: pd.DataFrame  # for the page, Markdown and LaTeX
    text_columns: int = 1


def as_markdown(cells: pd.DataFrame, text_columns: int = 1) -> str:
    """A Markdown table, whose first `text_columns` are aligned left."""
    header, *rows = [
        [_MARKDOWN.sub(r"\\\g<0>", cell).translate(_ENTITIES) for cell in row] for row in _lines(cells)
    ]
    rule = ["---" if position < text_columns else "---:" for position in range(len(header))]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(cells: pd.DataFrame, text_columns: int = 1) -> str:
    """A table for LaTeX's booktabs, whose first `text_columns` are aligned left."""
    header, *rows = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in _lines(cells)]
    columns = "l" * text_columns + "r" * (len(cells.columns) - text_columns)
    top = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    return "\n".join([*top, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def gaps_table(summary: pd.DataFrame) -> Table:
    """Each method's gaps, from the rows of `gap_summary`."""
    proven = map(gap_text, summary.proven_gap, summary.proven_gap)
    columns = {
        "method": _methods(summary),
        "instances": summary.instances,
        "mean gap": _gaps(summary, "gap"),
        "median gap": _gaps(summary, "median_gap"),
        "worst gap": _gaps(summary, "worst_gap"),
        "mean where proven": map("{} ({})".format, proven, summary.proven_instances),
        "mean where open": map("{} ({})".format, _gaps(summary, "open_gap"), summary.open_instances),
        "optimal": summary.optimal,
        "failed runs": summary.failed_runs,
        "uses durations": map(yes_or_no, summary.used_durations),
    }
    return _table("gaps", summary, columns)


def order_table(summary: pd.DataFrame) -> Table:
    """Each policy's mean gap in its two parts, and under random orders, from the rows of `gap_summary`."""
    policies = summary.dropna(subset="order_gap_min")
    figures = policies[["method", "instances", "gap_min", "gap_max", *ORDER_GAPS, "failed_runs"]]
    columns = {
        "method": _methods(policies),
        "instances": policies.instances,
        "mean gap": _gaps(policies, "gap"),
        "order": _gaps(policies, "order_gap"),
        "placement, at most": _gaps(policies, "placement_gap"),
        "gap when shuffled": _gaps(policies, "shuffled_gap"),
        "failed runs": policies.failed_runs,
    }
    return _table("order-and-placement", figures, columns)


def is_of_a_sum(table: pd.DataFrame) -> bool:
    """Whether a table of runs is for one of the objectives that add up over the jobs, and has a value."""
    return "mean_flow" in table and bool(table["value"].notna().any())


def values_table(summary: pd.DataFrame) -> Table:
    """Each method's mean value, its difference from the optimum, and its times, from `gap_summary`."""
    figures = summary[["method", "value", "makespan", *SUM_FIGURES, "failed_runs"]]
    columns = {
        "method": _methods(summary),
        "mean value": _numbers(summary.value, ".1f"),
        "above the optimum": map(span_text, summary.excess_min, summary.excess_max, repeat(".1f")),
        "makespan": _numbers(summary.makespan, ".1f"),
        "mean flow": _numbers(summary.mean_flow, ".1f"),
        "mean wait": _numbers(summary.mean_wait, ".1f"),
        "mean bounded slowdown": _numbers(summary.mean_bounded_slowdown, ".2f"),
        "failed runs": summary.failed_runs,
    }
    return _table("values", figures, columns)


def waits_table(table: pd.DataFrame, objective: str, by: list[str]) -> Table:
    """The rows of `wait_summary`. The least possible is shown only for the mean that the objective bounds."""
    summary = wait_summary(table, objective, by)
    weighted = bool(summary.weighted.any())
    columns: dict[str, Any] = dict(summary[by]) | {"method": _methods(summary)}
    if "instance" not in by:
        columns["instances"] = summary.instances
    columns[mean_name("flow", weighted)] = map(time_text, summary.mean_delay)
    if "mean_value" in summary:
        text = partial(mean_text, objective)
        columns[mean_name(objective, weighted)] = map(text, summary.mean_value, summary.mean_value)
        columns["least possible"] = map(text, summary.least_mean_min, summary.least_mean_max)
        columns["times the least"] = map(range_text, summary.times_least_min, summary.times_least_max)
    columns["median wait"] = map(time_text, summary.median_wait)
    columns["95th percentile"] = map(time_text, summary.p95_wait)
    columns["longest"] = map(time_text, summary.max_wait)
    return _table(f"waits-by-{by[0]}", summary, columns, len(by))


def logged_table(table: pd.DataFrame) -> Table:
    """The real scheduler's makespan and mean wait beside each method's."""
    figures = beside_the_log(table)
    return _formatted(
        "logged", figures, {"instance": "", "method": "", "makespan": ".0f", "mean wait": ".1f"}, 2
    )


def placements_table(summary: pd.DataFrame) -> Table:
    """Each method's mean inter-rack jobs, latency, rescues and seconds."""
    figures = summary[["method", "inter_rack", "mean_latency", "rescued", "seconds", "failed_runs"]]
    styles = {
        "method": "",
        "inter-rack": ".2f",
        "latency (ns)": ".0f",
        "rescued jobs": ".1f",
        "seconds": ".2f",
        "failed runs": "",
    }
    return _formatted("placements", figures, styles)


def grouped_table(name: str, means: pd.DataFrame, column: str) -> Table:
    """Mean and median gaps, with rows for each value of a column, such as a family, and a column a method."""
    figures = gaps_by(means, column)
    rescued = means.groupby("method", sort=False)["rescued"].sum()
    counts = means.groupby(column, sort=False)["instance"].nunique()
    rows = []
    for value, own in figures.groupby(column, sort=False):
        count = counts.loc[value]
        mean_cells = dict.fromkeys(rescued.index, "-")
        median_cells = mean_cells.copy()
        for row in own.itertuples():
            mean_cells[row.method] = mean_gap_text(
                row.gap_min, row.gap_max, row.instances, count, row.failed_runs
            )
            median_cells[row.method] = gap_text(row.median_gap_min, row.median_gap_max)
        rows += [
            (value, "mean", count, *mean_cells.values()),
            (value, "median", count, *median_cells.values()),
        ]
    header = [column, "gap", "instances", *map(marked, rescued.index, rescued)]
    return Table(
        name, figures, pd.DataFrame([list(map(str, row)) for row in rows], columns=header), text_columns=2
    )


def pairs_table(table: pd.DataFrame, by: str | None = None) -> Table:
    """The rows of `paired` for a table of runs whose methods are labelled."""
    pairs = paired(table, by)
    rescued = table.groupby("method")["rescued"].sum()
    names = {by: pairs[by]} if by else {}
    names |= {side: map(marked, pairs[side], rescued[pairs[side]]) for side in ("first", "second")}
    columns = names | {
        "instances": pairs["instances"],
        "mean difference": _differences(pairs["difference"]),
        "median": _differences(pairs["median"]),
        "typical": _differences(pairs["typical"]),
        "its interval": map(_interval, pairs["low"], pairs["high"]),
        **pairs[["wins", "ties", "losses"]],
        "p (Holm)": _numbers(pairs["p_holm"], ".2g"),
        "better": pairs["verdict"],
    }
    return _table(f"pairs-by-{by}" if by else "pairs", pairs, columns, text_columns=len(names))


def sweep_table(name: str, means: pd.DataFrame, heading: str) -> Table:
    """The rows of `sweep_means`, whose mean has this `heading`."""
    unit = means.attrs["unit"]
    text = gap_text if unit == "share" else time_text if unit == "s" else range_text
    heading += "" if unit in ("share", "s", "") else f" ({unit})"
    keys = means.attrs["keys"]
    columns: dict[str, Any] = {key: map(value_text, means[key]) for key in keys}
    columns |= {"method": _methods(means), "instances": means.instances}
    for title, low, high in ((heading, "mean_min", "mean_max"), ("95% interval", "low", "high")):
        ends = zip(means[low], means[high].fillna(inf), strict=True)
        columns[title] = ["-" if isnan(least) else text(least, most) for least, most in ends]
    columns["failed runs"] = means.failed_runs
    # The CSV file names what was averaged, as in gap_min and median_gap_min.
    quantity = means.attrs["quantity"]
    names = {f"mean_{end}": f"{quantity}_{end}" for end in ("min", "max")}
    names |= {f"median_{end}": f"median_{quantity}_{end}" for end in ("min", "max")}
    return _table(name, means.rename(columns=names), columns, len(keys) + 1)


def proofs_table(runs: pd.DataFrame) -> Table:
    """How many instances each optimiser proved optimal, and how fast. Each seed counts by its share."""
    is_proof = runs["status"] == "optimal"
    ends = {"proved": is_proof, "unproved": runs["status"] == "feasible", "failed": runs["value"].isna()}
    counts = pd.DataFrame({"instances": 1, **ends}).mul(proof_shares(runs), axis="index")
    figures = counts.groupby(runs["method"], sort=False).sum().round(2)
    seconds = runs[is_proof].groupby(["method", "instance"])["seconds"].mean()
    figures["median_seconds"] = seconds.groupby("method").median()
    styles = {"method": ""} | dict.fromkeys(["instances", "proved", "not proved", "no schedule"], "g")
    return _formatted("proofs", figures.reset_index(), styles | {"median seconds to a proof": ".2f"})


def instances_table(table: pd.DataFrame) -> Table:
    """What is known of each instance's optimum, and from whom."""
    headings = {"bound_from": "bound from", "best_from": "best schedule from", "finish_by": "deadline"}
    known = ["instance", "family", "bound_from", "best_from", "jobs", "finish_by"]
    figures = table.filter([*known, "optimum_min", "optimum_max"]).drop_duplicates()
    columns = dict(figures.astype(object).fillna("-").rename(columns=headings))
    ends = zip(columns.pop("optimum_min"), columns.pop("optimum_max"), strict=True)
    columns["optimum"] = [low if low == high else f"{low} to {high}" for low, high in ends]
    return _table("instances", figures, columns, text_columns=4)


def failures_table(table: pd.DataFrame) -> Table:
    """Every run without a schedule, and why."""
    figures = table.loc[table["value"].isna(), ["instance", "method", "seed", "status", "reason"]]
    return _table("failures", figures, dict(figures), text_columns=5)


def _lines(cells: pd.DataFrame) -> list[list[str]]:
    rows = (cells.columns, *cells.itertuples(index=False, name=None))
    return [[_CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]


def _table(name: str, figures: pd.DataFrame, columns: dict[str, Any], text_columns: int = 1) -> Table:
    """A table whose cells are these columns, by heading."""
    cells = pd.DataFrame({heading: map(str, column) for heading, column in columns.items()})
    return Table(name, figures, cells, text_columns)


def _numbers(values: pd.Series, style: str) -> list[str]:
    return ["-" if pd.isna(value) else format(value, style) for value in values]


def _formatted(name: str, figures: pd.DataFrame, styles: dict[str, str], text_columns: int = 1) -> Table:
    """A table that shows each column of `figures` in turn, under a heading and in that heading's format."""
    columns = {
        heading: _numbers(figures[column], styles[heading])
        for heading, column in zip(styles, figures, strict=True)
    }
    return _table(name, figures, columns, text_columns)


def _differences(of_gaps: pd.Series) -> pd.Series:
    return pd.Series(_numbers(of_gaps, "+.1%")).replace(["+inf%", "-inf%"], "no ratio")


def _methods(summary: pd.DataFrame) -> Iterable[str]:
    return map(marked, summary.method, summary.rescued)


def _gaps(summary: pd.DataFrame, name: str) -> Iterable[str]:
    """The gaps that lie between the columns NAME_min and NAME_max, as text."""
    return map(gap_text, summary[f"{name}_min"], summary[f"{name}_max"])


def _interval(low: float, high: float) -> str:
    return f"[{low:+.1%}, {high:+.1%}]" if isfinite(low) or isfinite(high) else "-"
