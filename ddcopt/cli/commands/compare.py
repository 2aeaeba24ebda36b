"""`ddcopt compare`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.options import Seed, TimeLimit, Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, show_table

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
INTERRUPTED = 130  # as a shell reports Ctrl-C


class Objective(StrEnum):
    makespan = "makespan"
    blocking = "blocking"


def register(app: typer.Typer) -> None:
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
    objective: Annotated[
        Objective, typer.Option(help="blocking: each job is offered once, and dropped if it does not fit.")
    ] = Objective.makespan,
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
            objective=objective.value,
            records=records,
            progress=progress,
        )
    (_show_blocking if objective is Objective.blocking else _show_gaps)(table)
    for note in table.attrs.get("notes", ()):
        say(note)
    if csv is not None:
        write_csv(table, csv)
        say(f"wrote {csv}")
    if table.attrs.get("interrupted"):
        say("interrupted: the table holds the runs so far")
        raise typer.Exit(INTERRUPTED)
    if table["makespan" if objective is Objective.makespan else "blocking"].isna().any():
        raise typer.Exit(1)


def _show_gaps(table: "pd.DataFrame") -> None:
    from ddcopt.comparing.gaps import gap_text

    rows = []
    for run in table.fillna({"makespan": -1}).itertuples():
        if run.makespan < 0:
            figures = [run.status, "-", f"{run.seconds:.2f}", "-", "-", "-"]
        else:
            figures = [run.makespan, gap_text(run.gap_min, run.gap_max), f"{run.seconds:.2f}"]
            figures += [run.inter_rack, f"{run.mean_latency:.0f}", run.rescued]
        rows.append([run.instance, run.method, *figures])
    header = ["instance", "method", "makespan", "gap", "seconds", "inter-rack", "latency ns", "rescued"]
    show_table(header, rows, text_columns=2)
    say()
    for (instance, reason), runs in table.groupby(["instance", "reason"], sort=False):
        say(f"{instance}, {', '.join(runs['method'])}: {reason}")


def _show_blocking(table: "pd.DataFrame") -> None:
    from ddcopt.comparing.gaps import gap_text

    rows = []
    for run in table.fillna({"admitted": -1}).itertuples():
        figures = ["-"] * 4
        if run.admitted >= 0:
            figures = [run.admitted, gap_text(run.blocking, run.blocking)]
            figures += [gap_text(run.excess_min, run.excess_max), gap_text(run.inter_rack, run.inter_rack)]
        rows.append([run.instance, run.method, run.offered, *figures, f"{run.seconds:.2f}"])
    header = ["instance", "method", "offered", "admitted", "blocking", "above optimum", "inter-rack"]
    show_table([*header, "seconds"], rows, text_columns=2)
    say()
