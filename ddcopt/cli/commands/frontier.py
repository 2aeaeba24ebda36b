"""`ddcopt frontier`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.options import InstanceArgument, Seed, Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import checkpoint_to, is_terminated, save_finally
from ddcopt.cli.terminal import say, say_lines, show_table
from ddcopt.files import unused_path

if TYPE_CHECKING:
    import pandas as pd

    from ddcopt.formats.result_json import ResultWriter

_DEFAULT_PLOT = "frontier.png"


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(frontier)


def frontier(
    instance: InstanceArgument,
    objective: Annotated[
        str, typer.Option(metavar="NAME", help="energy, latency, inter-rack, flow or late.")
    ] = "energy",
    points: Annotated[int, typer.Option(metavar="N", help="The most deadlines to solve for.")] = 8,
    finish_by: Annotated[
        str | None,
        typer.Option(metavar="T", help="The last deadline: a tick, a time, or 50% above the best makespan."),
    ] = None,
    policies: Annotated[
        str | None, typer.Option(metavar="a,b", help="The policies to show; by default the published ones.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="M", help="The optimiser of every solve.")] = "auto",
    time_limit: Annotated[float, typer.Option(metavar="S", help="Wall seconds for all solves.")] = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    solver: Annotated[str, typer.Option(metavar="NAME", help="The MILP solver, as for solve.")] = "highs",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the points.")] = None,
    schedules: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each point's schedule, as by-DEADLINE.json.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The figure (.png, .pdf or .svg); by default a new frontier.png."),
    ] = None,
) -> None:
    """Trace the trade-off between the makespan and another objective. Ctrl-C keeps what was found."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.formats.result_json import ResultWriter
    from ddcopt.reports.style import figure_format

    require_writable(
        csv, plot or unused_path(_DEFAULT_PLOT), schedules and schedules / "by-0.json", inputs=[instance]
    )
    figure_format(plot or _DEFAULT_PLOT)
    writers = (
        (csv, _write_points),
        (schedules, partial(_write_schedules, writer=ResultWriter(), written=set())),
    )
    outputs = [(path, write) for path, write in writers if path]
    savers = [checkpoint_to(path, write) for path, write in outputs]

    def save_so_far(so_far: "pd.DataFrame") -> None:
        for save in filter(None, savers):
            save(so_far)

    with solve_progress() as progress:
        table = ddcopt.frontier(
            instance,
            objective,
            points=points,
            finish_by=finish_by,
            policies=policies,
            method=method,
            time_limit=time_limit,
            workers=workers,
            seed=seed,
            solver=solver,
            isolate=True,
            checkpoint=save_so_far,
            progress=progress,
        )
    try:
        for path, write in outputs:
            save_finally(table, path, write)
    finally:
        _show(table)
    for path, _ in outputs:
        say(f"wrote {path}")
    if len(table) and not is_terminated():
        plot = plot or unused_path(_DEFAULT_PLOT)
        ddcopt.reports.plot_frontier(table, plot)
        say(f"wrote {plot}")
    if table.attrs["interrupted"]:
        say("interrupted: the frontier holds what was found so far")
    if table.empty:
        raise typer.Exit(1)


def _write_points(table: "pd.DataFrame", path: Path) -> None:
    from ddcopt.formats.safe_csv import write_csv

    write_csv(table.drop(columns="result"), path)


def _write_schedules(table: "pd.DataFrame", folder: Path, writer: "ResultWriter", written: set[Path]) -> None:
    """`written` collects this command's files, so that those of points which have since moved can go."""
    files = [folder / f"by-{deadline}.json" for deadline in table["finish_by"]]
    for file, result in zip(files, table["result"], strict=True):
        writer.write(result, file)
        written.add(file)
    for file in written.difference(files):
        file.unlink(missing_ok=True)


def _show(table: "pd.DataFrame") -> None:
    from ddcopt.comparing.caveats import marked
    from ddcopt.comparing.gaps import span_text
    from ddcopt.objectives import find_objective

    title = find_objective(table.attrs["objective"]).title
    if len(table):
        points = table[["finish_by", "makespan", "value", "value_bound", "status"]]
        show_table(["deadline", "makespan", title, "bound", "status"], points.to_numpy(), text_columns=0)
        say()
    rows = []
    for policy in table.attrs["policies"]:
        name = marked(policy["method"], policy["rescued"])
        optimum = span_text(policy["optimum_min"], policy["optimum_max"])
        rows.append((name, policy["makespan"], policy["value"], optimum))
    if rows:
        show_table(["policy", "makespan", title, "the least by then"], rows)
        say()
    if len(table) and table.attrs["makespan_bound"] is not None:
        low = table.attrs["makespan_bound"]
        high = table["makespan"].min()
        say(f"the least makespan {'is' if low == high else 'lies from'} {span_text(low, high)}")
    for note in table.attrs["notes"]:
        say_lines(note)
