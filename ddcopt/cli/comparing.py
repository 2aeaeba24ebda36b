"""The commands that set methods side by side: compare, bench and report."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

import shlex
from functools import partial
from inspect import signature
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ddcopt
from ddcopt.cli.live import solve_progress, study_progress
from ddcopt.cli.options import (
    COLD,
    CSV,
    DATACENTERS,
    EFFORT,
    FIGURE_SIZE,
    FINISH_BY,
    LABEL,
    METHOD_ORDER,
    METHODS,
    NO_VALUE,
    QUEUE,
    REQUIRED,
    SOLVER,
    THEN,
    argument,
    figure_options,
    flag,
    given,
    integer,
    option,
    pairs,
    panel,
    passes_on,
    queue_options,
)
from ddcopt.cli.outputs import Outputs, require_writable
from ddcopt.cli.terminal import say, say_each, say_lines, show_frame, show_table
from ddcopt.files import unused_path

if TYPE_CHECKING:
    from pandas import DataFrame

_OBJECTIVES = (
    "makespan, flow, late, tardiness, slowdown, inter-rack, latency, energy, "
    "or blocking (jobs are dropped, not queued)."
)
_ORDERS = "Split each policy's gap into order and placement, by N random orders and a search."
_ALL_RUNS = flag("--all", "Also show the runs of earlier bench commands.")
_SHARED = {
    "methods": METHODS,
    "datacenter": DATACENTERS,
    "finish_by": FINISH_BY,
    "then": THEN,
    "cold": COLD,
    "records": option(NO_VALUE, "Use the library's best known schedules and bounds.", True),
}
_MOST_LINES_SHOWN = 10  # of a study's failures, and of its notes
_SHOWN_WITHOUT_A_VALUE = {"makespan": "makespan", "deadline": "finish_by"}  # columns by their titles

# The columns of the printed tables: each title with a template, which is filled in from `_fields`.
_PARTS_OF_A_GAP = {"= order": "{order_gap}", "+ placement, at most": "{placement_gap}"}
_GAP_IN_TWO_PARTS = {
    "makespan": "{makespan}",
    "shuffled mean": "{shuffled_mean:.1f}",
    "best order": "{best_order}",
    "gap": "{gap}",
    **_PARTS_OF_A_GAP,
}


@passes_on(
    **_SHARED,
    objective=option("NAME", _OBJECTIVES, "makespan"),
    **EFFORT,
    solver=SOLVER,
    **QUEUE,
    orders=integer(_ORDERS, 0),
)
def compare(
    instances: list[str] = argument("INSTANCE", "Instance files, bundled names or suites."),
    csv: Path | None = CSV,
    **options: Any,
) -> None:
    """Show how far from optimal each method is.

    The time limit holds for each method on each instance.

    Example:
    ddcopt compare cxl-small --methods risa,score,auto
    """
    from ddcopt.comparing.statistics import set_by_arrivals
    from ddcopt.datacenters import datacenter_file
    from ddcopt.files import write_csv

    require_writable(csv, inputs=[*instances, *map(datacenter_file, options["datacenter"] or ())])
    outputs = Outputs((csv, write_csv))
    with solve_progress() as progress:
        table = ddcopt.compare(
            instances, isolate=True, checkpoint=outputs.checkpoint, progress=progress, **options
        )
    outputs.finish(table, partial(_show_comparison, objective=options["objective"]))
    if set_by_arrivals(table):
        say(f"To compare the waits with the least possible: {_command_for_flow(instances, options)}")
    if table.attrs.get("interrupted"):
        say("interrupted: the table holds the runs so far")
    if _failed(table).any():
        raise SystemExit(1)


def _command_for_flow(instances: list[str], options: dict[str, Any]) -> str:
    """The same comparison under the objective flow, for a shell."""
    words = ["ddcopt", "compare", *instances, "--objective", "flow"]
    defaults = signature(ddcopt.compare).parameters
    for name in ("methods", *QUEUE, *EFFORT, "solver"):
        if options[name] != defaults[name].default:
            words += ["--" + name.replace("_", "-"), str(options[name])]
    for datacenter in options["datacenter"] or ():
        words += ["--datacenter", datacenter]
    return shlex.join(words)


def _failed(table: "DataFrame") -> Any:
    """Whether each run failed. A policy that only missed the deadline has given an answer."""
    from ddcopt.comparing.outcomes import MISSED

    return table["value"].isna() & (table["status"] != MISSED)


def _show_comparison(table: "DataFrame", objective: str) -> None:
    from ddcopt.comparing.choices import labelled
    from ddcopt.objectives import find_objective

    notes = table.attrs["notes"]
    table = labelled(table)
    formats = dict(find_objective(objective).printed)
    if "finish_by" in table:
        formats["deadline"] = "{finish_by}"
    if "then" in table:
        formats[f"then {find_objective(table['then'].dropna().iloc[0]).title}"] = "{second_value}"
    _show_rows(table, formats)
    if "best_order" in table:
        _show_rows(table.dropna(subset="best_order"), _GAP_IN_TWO_PARTS)
    _show_waits(table, objective=find_objective(objective).name, by=["instance", "method"])
    for (instance, reason), runs in table.groupby(["instance", "reason"], sort=False):
        say_lines(f"{instance}, {', '.join(runs['method'])}: {reason}")
    say_each("", notes)


def _show_waits(table: "DataFrame", objective: str, by: list[str]) -> None:
    """Print the waits where they matter, and the figures of a real scheduler that has no row."""
    from ddcopt.comparing.statistics import with_unchecked_log
    from ddcopt.reports.study_tables import logged_table, waits_table

    if "mean_delay" in table:
        show_frame(waits_table(table, objective, by).cells, text_columns=len(by))
        say()
    if len(with_unchecked_log(table)):
        show_frame(logged_table(table).cells, text_columns=2)
        say()


def _show_rows(table: "DataFrame", formats: dict[str, str]) -> None:
    """Print one row for each run, with a column for each title and template in `formats`."""
    from ddcopt.comparing.gaps import span_text

    rows = []
    for run in map(_fields, table.to_dict("records")):
        if run["value"] is None:
            cells = dict.fromkeys(formats, "-") | {"seconds": f"{run['seconds']:.2f}"}
            for title, column in _SHOWN_WITHOUT_A_VALUE.items():
                if run.get(column) is not None:
                    cells[title] = run[column]
            cells[next(iter(formats))] = run["status"]
        else:
            run["optimum"] = span_text(run["optimum_min"] or 0, run["optimum_max"])
            run["excess"] = span_text(run.get("excess_min", nan), run.get("excess_max", nan))
            cells = {title: template.format_map(run) for title, template in formats.items()}
        rows.append([run["instance"], run["method"], *map(cells.get, formats)])
    show_table(["instance", "method", *formats], rows, text_columns=2)
    say()


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    """A row for printing. Each pair of columns such as gap_min and gap_max gains a text such as gap."""
    from ddcopt.comparing.gaps import gap_text
    from ddcopt.comparing.statistics import marked, yes_or_no

    gaps = [column for column in row if "gap_min" in column]
    texts = {low.replace("_min", ""): gap_text(row[low], row[low.replace("_min", "_max")]) for low in gaps}
    texts["method"] = marked(row["method"], row["rescued"])
    texts["used_durations"] = yes_or_no(row["used_durations"])
    return row | texts


# The settings of the runs default to None here, so that a sweep's file can supply them.
@passes_on(
    **_SHARED,
    objective=option("NAME", _OBJECTIVES),
    seeds=integer("Runs of each method that may be random, averaged within each instance; by default 1."),
    time_limit=option("S", "Wall seconds for each run; by default 60.", kind=float),
    workers=integer("Threads a run; by default 1."),
    solver=option("NAME", "The MILP solver, as for solve."),
    **queue_options(),
    orders=integer(_ORDERS),
    parallel=integer("Runs at a time; by default as many as the cores hold."),
    cluster=option("ADDRESS", "Run on this Dask cluster."),
    cluster_key=option("FILE", "The cluster's TLS key and certificate, as PEM.", kind=Path),
    insecure=flag("--insecure", "Allow a cluster without TLS."),
    retry=flag("--retry", "Also repeat the runs that failed."),
    all_runs=_ALL_RUNS,
)
def bench(
    instances: list[str] = argument("SUITE|FILE", "Suites, bundled names, instance files or SWEEP.toml."),
    out: Path = option("DIR", "The study's folder.", REQUIRED),
    **options: Any,
) -> None:
    """Run each method on each instance, each in its own process.

    The same command resumes the study.

    Example:
    ddcopt bench small --methods risa,score --out study
    """
    from ddcopt.comparing.sweep_means import varied_parameters

    results = out / "results.csv"
    require_writable(results)
    with study_progress() as progress:
        table = ddcopt.bench(
            instances, out=out, progress=progress, cold=options.pop("cold") or None, **options
        )
    _show_study(table)
    say(f"{table.attrs['ran']} runs made, {table.attrs['reused']} reused; wrote {results}")
    if varied_parameters(table):
        say(f"To plot the sweep: {shlex.join(['ddcopt', 'report', str(out)])} --columns gap,seconds")
    if table.attrs["interrupted"]:
        say(f"interrupted with {table.attrs['pending']} runs to go; the same command resumes")
    if _failed(table).all():
        raise SystemExit(1)


def _show_study(table: "DataFrame") -> None:
    from ddcopt.comparing.choices import labelled
    from ddcopt.comparing.statistics import gap_summary
    from ddcopt.objectives import MAKESPAN, find_objective
    from ddcopt.reports.study_tables import is_of_a_sum, values_table

    summary = gap_summary(table)
    formats = {
        "method": "{method}",
        "instances": "{instances}",
        "mean gap": "{gap}",
        **(_PARTS_OF_A_GAP if "best_order" in table else {}),
        "median gap": "{median_gap}",
        "worst gap": "{worst_gap}",
        "optimal": "{optimal}",
        "failed runs": "{failed_runs}",
        "uses durations": "{used_durations}",
    }
    rows = [
        [template.format_map(row) for template in formats.values()]
        for row in map(_fields, summary.to_dict("records"))
    ]
    if rows:
        show_table(list(formats), rows)
    say()
    objective = find_objective(table.attrs["objective"])
    if is_of_a_sum(table):
        values = values_table(summary).cells
        show_table([values.columns[0], objective.title, *values.columns[2:]], values.to_numpy())
        say()
    _show_waits(table, objective.name, by=["method"])
    if objective is not MAKESPAN:
        say(f"A gap is {objective.gap_definition}.")
    failed = labelled(table)[table["value"].isna()].itertuples()
    failures = list(dict.fromkeys(f"{r.instance}, {r.method}: {r.status}: {r.reason}" for r in failed))
    for lines, rest in ((failures, "results.csv"), (table.attrs["notes"], "the report")):
        for line in lines[:_MOST_LINES_SHOWN]:
            say_lines(line)
        if len(lines) > _MOST_LINES_SHOWN:
            say(f"and {len(lines) - _MOST_LINES_SHOWN} more in {rest}")


@passes_on(
    figures=option("pdf|svg|png", "Format of the figures' files.", "pdf"),
    all_runs=_ALL_RUNS,
    objective=option("NAME", "Which of the folder's objectives; by default the last."),
    **panel(
        "Sweeps",
        columns=option("a,b", "What to plot: any numeric columns of results.csv, or gap.", "gap"),
        against=option("a,b", "The parameters to plot against; by default each that varies."),
        where=option("NAME=VALUE", "Fix another parameter; repeatable.", kind=list[str]),
        by=option("NAME", "Draw a panel for each value of another parameter."),
    ),
)
def report(
    folder: Path = argument("DIR", "The folder of a study, from bench."),
    out: Path | None = option("FILE.html", "The page; by default a new report.html."),
    figure_size: str | None = FIGURE_SIZE,
    label: list[str] | None = LABEL,
    method_order: str | None = METHOD_ORDER,
    **options: Any,
) -> None:
    """Write one self-contained page on a study and, in a folder beside it, its tables and figures.

    Example:
    ddcopt report study --out report.html
    """
    out = out or unused_path("report.html", "-files")
    require_writable(out)
    options |= figure_options(figure_size, label, method_order)
    options["where"] = pairs("--where", options["where"])
    files = ddcopt.reports.report(folder, out, **given(options))
    say(f"wrote {out}, and its tables (CSV, Markdown, LaTeX) and figures in {files}")
