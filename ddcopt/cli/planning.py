"""The commands that help to plan hardware: explain, size and frontier."""

# ruff: noqa: B008 (Typer reads an option from the default of its parameter)

from functools import partial
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ddcopt
from ddcopt.cli.live import solve_progress
from ddcopt.cli.options import (
    CSV,
    DATACENTER,
    EFFORT,
    FIGURE_SIZE,
    FINISH_BY,
    INSTANCE,
    LABEL,
    METHOD_ORDER,
    METHODS,
    OBJECTIVE,
    QUEUE,
    SOLVER,
    argument,
    figure_options,
    flag,
    integer,
    option,
    output,
    panel,
    passes_on,
)
from ddcopt.cli.outputs import Outputs, is_terminated, require_writable, save
from ddcopt.cli.terminal import say, say_each, say_lines, show_frame, show_table
from ddcopt.errors import InputError
from ddcopt.files import unused_path

if TYPE_CHECKING:
    from pandas import DataFrame

    from ddcopt.formats.json_document import ResultWriter

_EFFORT = EFFORT | {"time_limit": option("S", "Wall seconds for all solves together.", 60.0)}
_METHOD = option("M", "The method of every solve.", "auto")
_RESOURCES_SHOWN = 8
_FRONTIER_PLOT = "frontier.png"


@passes_on(
    more=option("F", "The fraction that an upgrade adds.", 0.1),
    objective=OBJECTIVE,
    finish_by=FINISH_BY,
    method=_METHOD,
    datacenter=DATACENTER,
    **_EFFORT,
)
def explain(instance: str = INSTANCE, **options: Any) -> None:
    """Say what holds an objective back, and what more of each kind would gain.

    Example:
    ddcopt explain cxl-small --time-limit 10
    """
    with solve_progress() as progress:
        found = ddcopt.explain(instance, progress=progress, **options)
    if len(found.binding):
        say(f"What binds in the best schedule found, of makespan {found.result.makespan:,}")
        show_frame(
            found.binding.head(_RESOURCES_SHOWN),
            formats={
                "resource": "",
                "capacity": ",.15g",
                "mean use": ".0%",
                "peak use": ".0%",
                "jobs held up": "",
            },
        )
        say()
    if len(found.gains):
        say("What an upgrade does to the optimum, proven")
        show_frame(found.gains_as_text())
        say()
    say_lines(found.summary)
    if found.result.makespan is None:
        raise SystemExit(1)


@passes_on(
    **panel(
        "The requirement: one of the first four, or the waits, which also go with the first two",
        finish_by=option("T", "The last job ends by this tick or time (1h)."),
        within=option("F", "At most this much (5%) above today's makespan and mean flow time."),
        no_wait=flag("--no-wait", "Every job starts at its release."),
        blocking=option("F", "Jobs never wait, and at most this share (1%) is dropped."),
        mean_wait=option("T", "The jobs wait at most this long on average (10min)."),
        max_wait=option("T", "No job waits longer than this (2h)."),
    ),
    equal_hosts=flag("--equal-hosts", "For --pooling: the hosts' memory keeps today's proportions."),
    step=option("AMOUNT", "Sizes are multiples of this, such as 32GB; by default 1."),
    methods=METHODS,
    datacenter=DATACENTER,
    solver=SOLVER,
    **_EFFORT,
    **QUEUE,
)
def size(
    instance: str = INSTANCE,
    what: str = argument(
        "WHAT",
        "A kind of pool (memory, cpu, ...), local_memory, hosts (in each rack), racks, bandwidth, or "
        "bandwidth:X for the uplinks of a kind, a level or a node.",
        "memory",
    ),
    pooling: bool = flag("--pooling", "Size the total memory, with and without a pool."),
    pooled: str | None = option(
        "a,b", "For --pooling: parts of the memory in pools; by default 10%,25%,50%."
    ),
    csv: Path | None = CSV,
    plot: Path | None = output("Save a chart (.png, .pdf or .svg)."),
    figure_size: str | None = FIGURE_SIZE,
    label: list[str] | None = LABEL,
    method_order: str | None = METHOD_ORDER,
    out: Path | None = option("SIZED.json", "Save the instance on the least hardware found."),
    schedule: Path | None = option("RESULT.json", "Save the schedule on that hardware."),
    **options: Any,
) -> None:
    """Find how little hardware would do: for any scheduler, with a proof, and for each policy.

    Example:
    ddcopt size cxl-small memory --within 5% --step 64GB --time-limit 10
    """
    from ddcopt.comparing.choices import name_methods
    from ddcopt.datacenters import datacenter_file
    from ddcopt.formats.json_document import ResultWriter

    require_writable(
        csv, out, schedule, figures=[plot], inputs=[instance, datacenter_file(options["datacenter"])]
    )
    looks = figure_options(figure_size, label, method_order, name_methods(options["methods"]))
    if pooled is not None and not pooling:
        raise InputError("--pooled goes with --pooling")
    outputs = Outputs(
        (csv, _write_csv),
        (out, partial(_write_least, "sized_instance", ddcopt.Instance.write)),
        (schedule, partial(_write_least, "result", ResultWriter().write)),
    )
    with solve_progress() as progress:
        table = ddcopt.size(
            instance,
            what,
            pooling=pooling if pooled is None else pooled.split(","),
            curve=bool(plot),
            isolate=True,
            checkpoint=outputs.checkpoint,
            progress=progress,
            **options,
        )
    if table.total.notna().any():
        outputs.finish(table, _show_sizes)
    else:
        Outputs((csv, _write_csv)).finish(table, _show_sizes)
        for path in filter(None, (out, schedule)):
            say(f"no size was found, so {path} was not written")
    if plot and not is_terminated():
        save(ddcopt.reports.plot_size, table, plot, **looks)
    if table.attrs["interrupted"]:
        say("interrupted: the table holds the intervals so far")
    if table.capacity.isna().all():
        raise SystemExit(1)


def _write_csv(table: "DataFrame", path: Path) -> None:
    """Write a table of sizes or a frontier, without the columns that hold instances and results."""
    from ddcopt.files import write_csv

    write_csv(table.drop(columns=["sized_instance", "result"], errors="ignore"), path)


def _write_least(column: str, write: Any, table: "DataFrame", path: Path) -> None:
    """Write the object that `column` holds for the least hardware, if any size is known to do."""
    if table.total.notna().any():
        write(table[column][table.total.idxmin()], path)


def _show_sizes(table: "DataFrame") -> None:
    facts = table.attrs
    unit = f" {facts['unit']}".rstrip()
    today = table.today.iloc[0]
    capacity = "no limit" if isnan(today) else f"{_amount(today)}{unit} in all"
    say(
        "{instance}: the least {what} at which {requirement}".format_map(facts),
        f"Sizes are multiples of {_amount(facts['step'])}{unit}. Today: {capacity}.",
        "",
    )
    cells = [_cells(row, facts) for row in table.to_dict("records")]
    titles = [title for title in cells[0] if any(row[title] not in ("", "-") for row in cells)]
    show_table(
        titles, [[row[title] for title in titles] for row in cells], text_columns=2 + ("pooled" in titles)
    )
    say()
    for reason, alike in table.groupby("reason", sort=False):
        say_lines(f"{', '.join(dict.fromkeys(alike.method))}: {reason}")
    say_each("", facts["notes"])
    if (table.untried.fillna(0)[table.capacity.notna()] > 0).any():
        say("Untried: smaller sizes at which the policy might do. More time or a larger --step covers them.")


def _cells(row: dict[str, Any], facts: dict[str, Any]) -> dict[str, str]:
    from ddcopt.comparing.gaps import gap_text
    from ddcopt.problem.waits import time_text

    def saving(column: str) -> str:
        high = row[f"{column}_max"]
        return "-" if isnan(high) else gap_text(row[f"{column}_min"], high)

    unit = facts["unit"]
    is_policy = row["untried"] is not None
    cells = {"pooled": f"{100 * row['pooled']:g}%"} if "pooled" in row else {}
    cells |= {"method": row["method"], "status": row["status"]}
    if facts["copies"] > 1:
        cells[f"{unit} each".strip()] = _span(row["capacity_bound"], row["capacity"])
    cells[f"{unit} in all".strip()] = _span(row["total_bound"], row["total"])
    if "pooled" in row:
        cells["saved by pooling"] = saving("pooling_saving")
    if "unwired_total" in row:
        cells["without the wiring"] = saving("unwired_pooling_saving")
    cells["saved against today"] = saving("saving")
    cells[f"{unit} above the least".strip()] = (
        _span(row["excess_min"], row["excess_max"]) if is_policy else ""
    )
    if facts["objective"] == "blocking":
        cells["dropped"] = "-" if row["dropped"] is None or not facts["limit"] else f"{row['dropped']:,}"
    else:
        cells["makespan"] = "-" if row["makespan"] is None else f"{row['makespan']:,}"
        for title, column in (("mean wait", "mean_wait"), ("longest wait", "max_wait")):
            cells[title] = "-" if isnan(row[column]) else time_text(row[column] * facts["tick"])
    cells["fails again at"] = "" if isnan(row["fails_again"]) else _amount(row["fails_again"])
    cells["untried"] = f"{row['untried']:,}" if row["untried"] and not isnan(row["capacity"]) else ""
    return cells


def _span(low: float, high: float) -> str:
    if isnan(high):
        return "-" if isnan(low) or low == inf else f"at least {_amount(low)}"
    return _amount(high) if isnan(low) or low == high else f"{_amount(low)} to {_amount(high)}"


def _amount(value: float) -> str:
    return f"{round(value, 3):,.15g}"


@passes_on(
    objective=option("NAME", "energy, latency, inter-rack, flow, slowdown, late or tardiness.", "energy"),
    points=integer("The most deadlines to solve for.", 8),
    finish_by=option("T", "The last deadline: a tick, a time, or 50% above the best makespan."),
    policies=option("a,b", "The policies to show; by default the published ones."),
    method=_METHOD,
    solver=SOLVER,
    **_EFFORT,
)
def frontier(
    instance: str = INSTANCE,
    csv: Path | None = CSV,
    schedules: Path | None = option("DIR", "Save each point's schedule, as by-DEADLINE.json."),
    plot: Path | None = output("The figure (.png, .pdf or .svg); by default a new frontier.png."),
    figure_size: str | None = FIGURE_SIZE,
    label: list[str] | None = LABEL,
    method_order: str | None = METHOD_ORDER,
    **options: Any,
) -> None:
    """Trace the trade-off between the makespan and another objective.

    Ctrl-C keeps what was found.

    Example:
    ddcopt frontier cxl-small --time-limit 10
    """
    from ddcopt.comparing.choices import name_methods
    from ddcopt.formats.json_document import ResultWriter
    from ddcopt.heuristics.lookup import BUILT_IN

    looks = figure_options(figure_size, label, method_order, name_methods(options["policies"] or BUILT_IN))
    require_writable(
        csv,
        schedules and schedules / "by-0.json",
        figures=[plot or unused_path(_FRONTIER_PLOT)],
        inputs=[instance],
    )
    outputs = Outputs(
        (csv, _write_csv), (schedules, partial(_write_schedules, writer=ResultWriter(), written=set()))
    )
    with solve_progress() as progress:
        table = ddcopt.frontier(
            instance, isolate=True, checkpoint=outputs.checkpoint, progress=progress, **options
        )
    outputs.finish(table, _show_frontier)
    if len(table) and not is_terminated():
        save(ddcopt.reports.plot_frontier, table, plot or unused_path(_FRONTIER_PLOT), **looks)
    if table.attrs["interrupted"]:
        say("interrupted: the frontier holds what was found so far")
    if table.empty:
        raise SystemExit(1)


def _write_schedules(table: "DataFrame", folder: Path, writer: "ResultWriter", written: set[Path]) -> None:
    """`written` collects this command's files, so that those of points which have since moved can go."""
    files = [folder / f"by-{deadline}.json" for deadline in table["finish_by"]]
    for file, result in zip(files, table["result"], strict=True):
        writer.write(result, file)
        written.add(file)
    for file in written.difference(files):
        file.unlink(missing_ok=True)


def _show_frontier(table: "DataFrame") -> None:
    from ddcopt.comparing.gaps import span_text
    from ddcopt.comparing.statistics import marked
    from ddcopt.objectives import find_objective

    title = find_objective(table.attrs["objective"]).title
    if len(table):
        points = table[["finish_by", "makespan", "value", "value_bound", "status"]]
        show_table(["deadline", "makespan", title, "bound", "status"], points.values, text_columns=0)
        say()
    rows = [
        (
            marked(policy["method"], policy["rescued"]),
            policy["makespan"],
            policy["value"],
            span_text(policy["optimum_min"], policy["optimum_max"]),
        )
        for policy in table.attrs["policies"]
    ]
    if rows:
        show_table(["policy", "makespan", title, "the least by then"], rows)
        say()
    low = table.attrs["makespan_bound"]
    if len(table) and low is not None:
        high = table["makespan"].min()
        say(f"the least makespan {'is' if low == high else 'lies from'} {span_text(low, high)}")
    for note in table.attrs["notes"]:
        say_lines(note)
