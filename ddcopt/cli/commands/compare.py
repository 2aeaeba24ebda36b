"""`ddcopt compare`."""

from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddcopt
from ddcopt.cli.options import DatacentersOption, Durations, FinishBy, Order, Queue, Seed, TimeLimit, Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import checkpoint_to, save_finally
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
ORDERS_OPTION = typer.Option(
    metavar="N",
    help="Split each policy's gap into order and placement, by N random orders and a search.",
    rich_help_panel="A policy's queue",
)
COLD_OPTION = typer.Option(
    "--cold", help="Run cpsat and the MILPs alone: no first schedule, no outside bound."
)
OBJECTIVE_HELP = (
    "makespan, flow, late, inter-rack, latency, energy, or blocking (jobs are dropped, not queued)."
)
ThenOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A second objective, among the optima of the first.")
]
_EVEN_IF_MISSED = {"makespan": "makespan", "deadline": "finish_by"}  # columns by their titles
_GAP_IN_TWO_PARTS = {
    "makespan": "{makespan}",
    "shuffled mean": "{shuffled_mean:.1f}",
    "best order": "{best_order}",
    "gap": "{gap}",
    "= order": "{order_gap}",
    "+ placement, at most": "{placement_gap}",
}


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(compare)


def compare(
    instances: Annotated[
        list[str], typer.Argument(metavar="INSTANCE...", help="Instance files, bundled names or suites.")
    ],
    methods: MethodsOption = None,
    datacenter: DatacentersOption = None,
    time_limit: TimeLimit = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="The MILP solver, by its Pyomo name.")
    ] = "highs",
    objective: Annotated[str, typer.Option(metavar="NAME", help=OBJECTIVE_HELP)] = "makespan",
    finish_by: FinishBy = None,
    then: ThenOption = None,
    order: Order = "own",
    queue: Queue = "greedy",
    durations: Durations = "exact",
    orders: Annotated[int, ORDERS_OPTION] = 0,
    cold: Annotated[bool, COLD_OPTION] = False,
    records: RecordsOption = True,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the table.")] = None,
) -> None:
    """Show how far from optimal each method is. The time limit holds for each method on each instance."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.comparing.outcomes import MISSED
    from ddcopt.datacenters import datacenter_file
    from ddcopt.formats.safe_csv import write_csv

    require_writable(csv, inputs=[*instances, *map(datacenter_file, datacenter or ())])
    with solve_progress() as progress:
        table = ddcopt.compare(
            instances,
            methods,
            time_limit=time_limit,
            workers=workers,
            seed=seed,
            solver=solver,
            objective=objective,
            finish_by=finish_by,
            then=then,
            order=order,
            queue=queue,
            durations=durations,
            orders=orders,
            cold=cold,
            records=records,
            isolate=True,
            checkpoint=checkpoint_to(csv, write_csv),
            progress=progress,
            datacenter=datacenter,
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
    if (table["value"].isna() & (table["status"] != MISSED)).any():
        raise typer.Exit(1)


def _show(table: "pd.DataFrame", objective: str) -> None:
    from ddcopt.comparing.rule_sets import labelled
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
    show_logged(table)
    for (instance, reason), runs in table.groupby(["instance", "reason"], sort=False):
        say_lines(f"{instance}, {', '.join(runs['method'])}: {reason}")
    for note in notes:
        say(note)


def show_logged(table: "pd.DataFrame") -> None:
    """Print the real scheduler beside the methods, for the instances that come from a log."""
    from ddcopt.reports.study_tables import logged_table

    if "logged_makespan" in table:
        cells = logged_table(table).cells
        show_table(list(cells.columns), cells.to_numpy(), text_columns=2)
        say()


def _show_rows(table: "pd.DataFrame", formats: dict[str, str]) -> None:
    """In `formats`, each pair of columns such as gap_min and gap_max has one name, such as gap."""
    from ddcopt.comparing.caveats import marked, yes_or_no
    from ddcopt.comparing.gaps import gap_text, span_text

    rows = []
    lows = [column for column in table if "gap_min" in column]
    for run in table.to_dict("records"):
        if run["value"] is None:
            cells = dict.fromkeys(formats, "-") | {"seconds": f"{run['seconds']:.2f}"}
            cells |= {
                title: str(run[column])
                for title, column in _EVEN_IF_MISSED.items()
                if title in cells and run.get(column) is not None
            }
            cells[next(iter(formats))] = run["status"]
        else:
            texts = {
                low.replace("_min", ""): gap_text(run[low], run[low.replace("_min", "_max")]) for low in lows
            }
            texts["used_durations"] = yes_or_no(run["used_durations"])
            texts["optimum"] = span_text(run["optimum_min"] or 0, run["optimum_max"])
            texts["excess"] = span_text(run.get("excess_min", nan), run.get("excess_max", nan))
            cells = {title: text.format_map(run | texts) for title, text in formats.items()}
        rows.append(
            [run["instance"], marked(run["method"], run["rescued"]), *(cells[title] for title in formats)]
        )
    show_table(["instance", "method", *formats], rows, text_columns=2)
    say()
