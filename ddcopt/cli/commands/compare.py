"""`ddcopt compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.options import Seed, TimeLimit, Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import INTERRUPTED, checkpoint_to, save_finally
from ddcopt.cli.terminal import say, say_lines, show_table

if TYPE_CHECKING:
    import pandas as pd

MethodsOption = Annotated[
    str | None,
    typer.Option(
        "--methods",
        metavar="a,b",
        help="Methods as for solve, such as risa,my_policy.py:place. By default all policies and auto.",
    ),
]
RecordsOption = Annotated[bool, typer.Option(help="Use the library's best known schedules and bounds.")]
OBJECTIVE_HELP = "makespan, or blocking: each job is offered once, and dropped if it does not fit."


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(compare)


def compare(
    instances: Annotated[
        list[str], typer.Argument(metavar="INSTANCE...", help="Instance files, bundled names or suites.")
    ],
    methods: MethodsOption = None,
    time_limit: TimeLimit = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="The MILP solver, by its Pyomo name.")
    ] = "highs",
    objective: Annotated[str, typer.Option(metavar="NAME", help=OBJECTIVE_HELP)] = "makespan",
    records: RecordsOption = True,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the table.")] = None,
) -> None:
    """Show how far from optimal each method is. The time limit holds for each method on each instance."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.formats.safe_csv import write_csv

    require_writable(csv, inputs=instances)
    with solve_progress() as progress:
        table = ddcopt.compare(
            instances,
            methods,
            time_limit=time_limit,
            workers=workers,
            seed=seed,
            solver=solver,
            objective=objective,
            records=records,
            isolate=True,
            checkpoint=checkpoint_to(csv, write_csv),
            progress=progress,
        )
    try:
        if csv is not None:
            save_finally(table, csv, write_csv)
    finally:
        _show(table, objective)
    if csv is not None:
        say(f"wrote {csv}")
    if table.attrs.get("interrupted"):
        say("interrupted: the table holds the runs so far")
        raise typer.Exit(INTERRUPTED)
    if table["value"].isna().any():
        raise typer.Exit(1)


def _show(table: "pd.DataFrame", objective: str) -> None:
    from ddcopt.comparing.caveats import marked, starts_late
    from ddcopt.comparing.gaps import gap_text
    from ddcopt.objectives import find_objective

    formats, rows = dict(find_objective(objective).printed), []
    if starts_late(table).any():
        formats["gap from first release"] = "{gap_from_release}"
    for run in table.to_dict("records"):
        if run["value"] is None:
            cells = dict.fromkeys(formats, "-") | {"seconds": f"{run['seconds']:.2f}"}
            cells[next(iter(formats))] = run["status"]
        else:
            lows = [column for column in run if "gap_min" in column]
            gaps = {
                low.replace("_min", ""): gap_text(run[low], run[low.replace("_min", "_max")]) for low in lows
            }
            cells = {title: text.format(**run, **gaps) for title, text in formats.items()}
        rows.append([run["instance"], marked(run["method"], run["rescued"]), *cells.values()])
    show_table(["instance", "method", *formats], rows, text_columns=2)
    say()
    for (instance, reason), runs in table.groupby(["instance", "reason"], sort=False):
        say_lines(f"{instance}, {', '.join(runs['method'])}: {reason}")
    for note in table.attrs["notes"]:
        say(note)
