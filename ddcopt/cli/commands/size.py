"""`ddcopt size`."""

from functools import partial
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ddcopt
from ddcopt.cli.commands.compare import MethodsOption
from ddcopt.cli.options import DatacenterOption, Durations, InstanceArgument, Order, Queue, Seed, Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import checkpoint_to, is_terminated, save_finally
from ddcopt.cli.terminal import say, say_lines, show_table
from ddcopt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ddcopt.formats.result_json import ResultWriter

_WHAT = (
    "A kind of pool (memory, cpu, ...), local_memory, hosts (in each rack), racks, bandwidth, or "
    "bandwidth:X for the uplinks of a kind, a level or a node."
)


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(size)


def _requirement(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="The requirement: give one")


def _file(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Files")


def size(
    instance: InstanceArgument,
    what: Annotated[str, typer.Argument(metavar="[WHAT]", help=_WHAT)] = "memory",
    finish_by: Annotated[
        str | None, _requirement("The last job ends by this tick or time (1h).", metavar="T")
    ] = None,
    within: Annotated[
        str | None, _requirement("At most this much (5%) slower than on today's hardware.", metavar="F")
    ] = None,
    no_wait: Annotated[bool, _requirement("Every job starts at its release.", "--no-wait")] = False,
    blocking: Annotated[
        str | None, _requirement("Jobs never wait, and at most this share (1%) is dropped.", metavar="F")
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="Sizes are multiples of this, such as 32GB; by default 1."),
    ] = None,
    pooling: Annotated[
        bool, typer.Option("--pooling", help="Size the total memory, with and without a pool.")
    ] = False,
    pooled: Annotated[
        str | None,
        typer.Option(
            metavar="a,b", help="For --pooling: parts of the memory in pools; by default 10%,25%,50%."
        ),
    ] = None,
    methods: MethodsOption = None,
    datacenter: DatacenterOption = None,
    time_limit: Annotated[float, typer.Option(metavar="S", help="Wall seconds for everything.")] = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    solver: Annotated[str, typer.Option(metavar="NAME", help="The MILP solver, as for solve.")] = "highs",
    csv: Annotated[Path | None, _file("Save the table.")] = None,
    plot: Annotated[Path | None, _file("Save a chart (.png, .pdf or .svg).")] = None,
    out: Annotated[Path | None, _file("Save the instance on the least hardware found.", "SIZED.json")] = None,
    schedule: Annotated[Path | None, _file("Save the schedule on that hardware.", "RESULT.json")] = None,
    order: Order = "own",
    queue: Queue = "greedy",
    durations: Durations = "exact",
) -> None:
    """Find how little hardware would do: for any scheduler, with a proof, and for each policy."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.datacenters import datacenter_file
    from ddcopt.formats.result_json import ResultWriter

    require_writable(csv, plot, out, schedule, inputs=[instance, datacenter_file(datacenter)])
    if plot is not None:
        from ddcopt.reports.style import figure_format

        figure_format(plot)
    if pooled is not None and not pooling:
        raise InputError("--pooled goes with --pooling")
    write_schedule = partial(_write_schedule, writer=ResultWriter())
    files = (csv, _write_table), (out, _write_instance), (schedule, write_schedule)
    outputs = [(path, write) for path, write in files if path is not None]
    savers = [checkpoint_to(path, write) for path, write in outputs]

    def save_so_far(so_far: "pd.DataFrame") -> None:
        for save in filter(None, savers):
            save(so_far)

    with solve_progress() as progress:
        table = ddcopt.size(
            instance,
            what,
            finish_by=finish_by,
            within=within,
            no_wait=no_wait,
            blocking=blocking,
            methods=methods,
            step=step,
            pooling=pooling if pooled is None else pooled.split(","),
            datacenter=datacenter,
            curve=plot is not None,
            time_limit=time_limit,
            workers=workers,
            seed=seed,
            solver=solver,
            order=order,
            queue=queue,
            durations=durations,
            isolate=True,
            checkpoint=save_so_far if outputs else None,
            progress=progress,
        )
    try:
        for path, write in outputs:
            save_finally(table, path, write)
    finally:
        _show(table)
    for path, write in outputs:
        is_written = write is _write_table or table.total.notna().any()
        say(f"wrote {path}" if is_written else f"no size was found, so {path} was not written")
    if plot is not None and not is_terminated():
        ddcopt.reports.plot_size(table, plot)
        say(f"wrote {plot}")
    if table.attrs["interrupted"]:
        say("interrupted: the table holds the intervals so far")
    if table.capacity.isna().all():
        raise typer.Exit(1)


def _write_table(table: "pd.DataFrame", path: Path) -> None:
    from ddcopt.formats.safe_csv import write_csv
    from ddcopt.planning.sizing.table import OBJECT_COLUMNS

    write_csv(table.drop(columns=OBJECT_COLUMNS), path)


def _write_instance(table: "pd.DataFrame", path: Path) -> None:
    if table.total.notna().any():
        table.sized_instance[table.total.idxmin()].write(path)


def _write_schedule(table: "pd.DataFrame", path: Path, writer: "ResultWriter") -> None:
    if table.total.notna().any():
        writer.write(table.result[table.total.idxmin()], path)


def _show(table: "pd.DataFrame") -> None:
    facts = table.attrs
    rows = table.to_dict("records")
    unit = f" {facts['unit']}".rstrip()
    say(f"{facts['instance']}: the least {facts['what']} at which {facts['requirement']}")
    today = "no limit" if isnan(rows[0]["today"]) else f"{_amount(rows[0]['today'])}{unit} in all"
    say(f"Sizes are multiples of {_amount(facts['step'])}{unit}. Today: {today}.")
    say()
    cells = [_cells(row, facts) for row in rows]
    titles = [title for title in cells[0] if any(row[title] not in ("", "-") for row in cells)]
    show_table(
        titles, [[row[title] for title in titles] for row in cells], text_columns=2 + ("pooled" in titles)
    )
    say()
    for reason, alike in table.groupby("reason", sort=False):
        say_lines(f"{', '.join(dict.fromkeys(alike.method))}: {reason}")
    for note in facts["notes"]:
        say(note)
    if (table.untried.fillna(0)[table.capacity.notna()] > 0).any():
        say("Untried: smaller sizes at which the policy might do. More time or a larger --step covers them.")


def _cells(row: dict[str, Any], facts: dict[str, Any]) -> dict[str, str]:
    from ddcopt.comparing.gaps import gap_text

    def saving(column: str) -> str:
        low = row[f"{column}_min"]
        high = row[f"{column}_max"]
        return "-" if isnan(low) or isnan(high) else gap_text(low, high)

    unit = facts["unit"]
    is_policy = row["untried"] is not None
    cells = {"pooled": f"{100 * row['pooled']:g}%"} if "pooled" in row else {}
    cells |= {"method": row["method"], "status": row["status"]}
    if facts["copies"] > 1:
        cells[f"{unit} each".strip()] = _span(row["capacity_bound"], row["capacity"])
    cells[f"{unit} in all".strip()] = _span(row["total_bound"], row["total"])
    if "pooled" in row:
        cells["saved by pooling"] = saving("pooling_saving")
    cells["saved against today"] = saving("saving")
    cells[f"{unit} above the least".strip()] = (
        _span(row["excess_min"], row["excess_max"]) if is_policy else ""
    )
    figure = "makespan" if facts["objective"] == "makespan" else "dropped"
    cells[figure] = "-" if row[figure] is None or not facts["limit"] else f"{row[figure]:,}"
    cells["fails again at"] = "" if isnan(row["fails_again"]) else _amount(row["fails_again"])
    cells["untried"] = f"{row['untried']:,}" if row["untried"] and not isnan(row["capacity"]) else ""
    return cells


def _span(low: float, high: float) -> str:
    if isnan(high):
        return "-" if isnan(low) or low == inf else f"at least {_amount(low)}"
    return _amount(high) if isnan(low) or low == high else f"{_amount(low)} to {_amount(high)}"


def _amount(value: float) -> str:
    return f"{round(value, 3):,.15g}"
