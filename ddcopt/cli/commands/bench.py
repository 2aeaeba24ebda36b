"""`ddcopt bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.commands.compare import INTERRUPTED, OBJECTIVE_HELP, MethodsOption, RecordsOption
from ddcopt.cli.terminal import say, show_table

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES = 10


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(bench)


def bench(
    instances: Annotated[
        list[str],
        typer.Argument(metavar="SUITE|FILES...", help="Suites, bundled names, instance files or SWEEP.toml."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")],
    methods: MethodsOption = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Runs of each method; by default 1.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="Wall seconds for each run; by default 60.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Threads a run; by default 1.")] = None,
    solver: Annotated[str | None, typer.Option(metavar="NAME", help="The MILP solver, as for solve.")] = None,
    objective: Annotated[str | None, typer.Option(metavar="NAME", help=OBJECTIVE_HELP)] = None,
    parallel: Annotated[
        int | None, typer.Option(metavar="N", help="Runs at a time; by default as many as the cores hold.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    records: RecordsOption = True,
    retry: Annotated[bool, typer.Option("--retry", help="Also repeat the runs that failed.")] = False,
) -> None:
    """Run each method on each instance, each in its own process. The same command resumes."""
    from ddcopt.cli.live import study_progress

    with study_progress() as progress:
        table = ddcopt.bench(
            instances,
            methods,
            out=out,
            seeds=seeds,
            time_limit=time_limit,
            workers=workers,
            solver=solver,
            objective=objective,
            parallel=parallel,
            cluster=cluster,
            records=records,
            retry=retry,
            progress=progress,
        )
    _show(table)
    say(f"{table.attrs['ran']} runs made, {table.attrs['reused']} reused; wrote {out / 'results.csv'}")
    if table.attrs["interrupted"]:
        say(f"interrupted with {table.attrs['pending']} runs to go; the same command resumes")
        raise typer.Exit(INTERRUPTED)
    if table["value"].isna().all():
        raise typer.Exit(1)


def _show(table: "pd.DataFrame") -> None:
    from ddcopt.comparing.gaps import gap_text
    from ddcopt.comparing.statistics import gap_summary

    rows = [
        (
            *(row.method, row.instances, gap_text(row.gap_min, row.gap_max)),
            *(gap_text(row.worst_gap_min, row.worst_gap_max), row.optimal, row.failed_runs),
        )
        for row in gap_summary(table).itertuples()
    ]
    show_table(["method", "instances", "mean gap", "worst gap", "optimal", "failed runs"], rows)
    say()
    failed = table[table["value"].isna()].itertuples()
    failures = list(dict.fromkeys(f"{r.instance}, {r.method}: {r.status}: {r.reason}" for r in failed))
    for lines, rest in ((failures, "results.csv"), (table.attrs["notes"], "the report")):
        for line in lines[:_MOST_LINES]:
            say(line)
        if len(lines) > _MOST_LINES:
            say(f"and {len(lines) - _MOST_LINES} more in {rest}")
