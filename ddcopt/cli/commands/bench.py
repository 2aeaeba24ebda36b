"""`ddcopt bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

import ddcopt
from ddcopt.cli.commands.compare import (
    COLD_OPTION,
    OBJECTIVE_HELP,
    ORDERS_OPTION,
    MethodsOption,
    RecordsOption,
    ThenOption,
    show_logged,
)
from ddcopt.cli.options import DatacentersOption, Durations, FinishBy, Order, Queue
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, say_lines, show_table

if TYPE_CHECKING:
    import pandas as pd

AllRunsOption = Annotated[bool, typer.Option("--all", help="Also show the runs of earlier bench commands.")]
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
    datacenter: DatacentersOption = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Runs of each method; by default 1.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="Wall seconds for each run; by default 60.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Threads a run; by default 1.")] = None,
    solver: Annotated[str | None, typer.Option(metavar="NAME", help="The MILP solver, as for solve.")] = None,
    objective: Annotated[str | None, typer.Option(metavar="NAME", help=OBJECTIVE_HELP)] = None,
    finish_by: FinishBy = None,
    then: ThenOption = None,
    order: Annotated[str | None, get_args(Order)[1]] = None,
    queue: Annotated[str | None, get_args(Queue)[1]] = None,
    durations: Annotated[str | None, get_args(Durations)[1]] = None,
    orders: Annotated[int | None, ORDERS_OPTION] = None,
    cold: Annotated[bool, COLD_OPTION] = False,
    parallel: Annotated[
        int | None, typer.Option(metavar="N", help="Runs at a time; by default as many as the cores hold.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    cluster_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The cluster's TLS key and certificate, as PEM.")
    ] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Allow a cluster without TLS.")] = False,
    records: RecordsOption = True,
    retry: Annotated[bool, typer.Option("--retry", help="Also repeat the runs that failed.")] = False,
    all_runs: AllRunsOption = False,
) -> None:
    """Run each method on each instance, each in its own process. The same command resumes."""
    from ddcopt.cli.live import study_progress
    from ddcopt.comparing.outcomes import MISSED

    require_writable(out / "results.csv")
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
            finish_by=finish_by,
            then=then,
            order=order,
            queue=queue,
            durations=durations,
            orders=orders,
            cold=cold or None,
            parallel=parallel,
            cluster=cluster,
            cluster_key=cluster_key,
            insecure=insecure,
            records=records,
            retry=retry,
            all_runs=all_runs,
            progress=progress,
            datacenter=datacenter,
        )
    _show(table)
    say(f"{table.attrs['ran']} runs made, {table.attrs['reused']} reused; wrote {out / 'results.csv'}")
    if table.attrs["interrupted"]:
        say(f"interrupted with {table.attrs['pending']} runs to go; the same command resumes")
    if (table["value"].isna() & (table["status"] != MISSED)).all():
        raise typer.Exit(1)


def _show(table: "pd.DataFrame") -> None:
    from ddcopt.comparing.caveats import marked, yes_or_no
    from ddcopt.comparing.gaps import gap_text
    from ddcopt.comparing.rule_sets import labelled
    from ddcopt.comparing.statistics import gap_summary
    from ddcopt.objectives import MAKESPAN, find_objective
    from ddcopt.reports.study_tables import is_of_a_sum, values_table

    summary = gap_summary(table)
    rows = []
    for row in summary.itertuples():
        cells = {"method": marked(row.method, row.rescued), "instances": row.instances}
        cells["mean gap"] = gap_text(row.gap_min, row.gap_max)
        if "best_order" in table:
            cells["= order"] = gap_text(row.order_gap_min, row.order_gap_max)
            cells["+ placement, at most"] = gap_text(row.placement_gap_min, row.placement_gap_max)
        cells["median gap"] = gap_text(row.median_gap_min, row.median_gap_max)
        cells["worst gap"] = gap_text(row.worst_gap_min, row.worst_gap_max)
        cells |= {"optimal": row.optimal, "failed runs": row.failed_runs}
        rows.append(cells | {"uses durations": yes_or_no(row.used_durations)})
    if rows:
        show_table(list(rows[0]), [list(cells.values()) for cells in rows])
    say()
    objective = find_objective(table.attrs["objective"])
    if is_of_a_sum(table):
        values = values_table(summary).cells
        show_table([values.columns[0], objective.title, *values.columns[2:]], values.to_numpy())
        say()
    show_logged(table)
    if objective is not MAKESPAN:
        say(f"A gap is {objective.gap_definition}.")
    failed = labelled(table)[table["value"].isna()].itertuples()
    failures = list(dict.fromkeys(f"{r.instance}, {r.method}: {r.status}: {r.reason}" for r in failed))
    for lines, rest in ((failures, "results.csv"), (table.attrs["notes"], "the report")):
        for line in lines[:_MOST_LINES]:
            say_lines(line)
        if len(lines) > _MOST_LINES:
            say(f"and {len(lines) - _MOST_LINES} more in {rest}")
