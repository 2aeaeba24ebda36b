"""`ddcopt solve`."""

from math import isfinite
from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.options import (
    DatacenterOption,
    Durations,
    FinishBy,
    InstanceArgument,
    ObjectiveName,
    Order,
    Queue,
    Seed,
    TimeLimit,
    Workers,
)
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say, say_lines, show_table
from ddcopt.errors import InputError

_MOST_ROWS_SHOWN = 40


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(solve)


def solve(
    instance: InstanceArgument,
    method: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="auto, search, cpsat, milp, milp-time, milp-flow, a policy, or FILE.py:FUNCTION.",
        ),
    ] = "auto",
    time_limit: TimeLimit = 60.0,
    workers: Workers = None,
    seed: Seed = 0,
    datacenter: DatacenterOption = None,
    gap: Annotated[
        float, typer.Option(metavar="F", help="Stop within this fraction of the bound (0.02 for 2%).")
    ] = 0.0,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="Moves for each worker of search, to repeat it exactly.")
    ] = None,
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="The MILP solver, as Pyomo names it.")
    ] = "highs",
    start: Annotated[
        Path | None,
        typer.Option(metavar="RESULT.json", help="Improve on this result's schedule and certified bound."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RESULT.json", help="Save the result, also while solving.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a Gantt chart (.png, .pdf or .svg).")
    ] = None,
    plot_history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save a chart of the schedule and the bound over time."),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold", help="Run cpsat or a MILP alone: no first schedule, no outside bound.")
    ] = False,
    solver_options: Annotated[
        list[str] | None,
        typer.Option(
            "--solver-option", metavar="KEY=VALUE", help="For CP-SAT or the MILP solver; repeatable."
        ),
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the log of CP-SAT or the MILP solver.")
    ] = None,
    order: Order = "own",
    queue: Queue = "greedy",
    durations: Durations = "exact",
    objective: ObjectiveName = "makespan",
    finish_by: FinishBy = None,
    then: Annotated[
        str | None, typer.Option(metavar="NAME", help="A second objective, among the optima of the first.")
    ] = None,
) -> None:
    """Schedule an instance. Ctrl-C or SIGTERM stops early and keeps the best schedule."""
    from ddcopt.cli.live import solve_progress
    from ddcopt.datacenters import datacenter_file, load_on
    from ddcopt.methods.solving import ResultNotSaved

    inputs = [instance, datacenter_file(datacenter), method.rpartition(":")[0]]
    require_writable(out, plot, plot_history, log, inputs=inputs)
    # Only --out may replace the file that --start names.
    require_writable(plot, plot_history, log, inputs=[start or ""])
    for figure in filter(None, (plot, plot_history)):
        from ddcopt.reports.style import figure_format

        figure_format(figure)
    loaded = load_on(instance, datacenter)
    earlier = None if start is None else ddcopt.read_result(start)
    try:
        with solve_progress() as progress:
            result = ddcopt.solve(
                loaded,
                method,
                time_limit=time_limit,
                workers=workers,
                seed=seed,
                gap=gap,
                iterations=iterations,
                solver=solver,
                start=earlier,
                progress=progress,
                order=order,
                queue=queue,
                durations=durations,
                out=out,
                solver_options=_by_key(solver_options or []),
                log=log,
                objective=objective,
                finish_by=finish_by,
                then=then,
                cold=cold,
            )
    except ResultNotSaved as error:  # a full disk must not cost the answer too
        show_result(error.result, saved=True)
        raise
    show_result(result, saved=out is not None)
    if out is not None:
        say(f"wrote {out}")
    if plot_history is not None and result.history:
        ddcopt.reports.plot_history(result, plot_history)
        say(f"wrote {plot_history}")
    if result.makespan is None:
        raise typer.Exit(1)
    if plot is not None:
        ddcopt.plot(loaded, result, plot)
        say(f"wrote {plot}")


def _by_key(settings: list[str]) -> dict[str, str]:
    options = {}
    for setting in settings:
        key, has_value, value = setting.partition("=")
        if not has_value or not key.strip():
            raise InputError(f"--solver-option takes KEY=VALUE, not {setting!r}")
        options[key.strip()] = value.strip()
    return options


def show_result(result: "ddcopt.Result", saved: bool) -> None:
    """Print a result's schedule and figures. `saved` says whether a file has the whole schedule."""
    from ddcopt.comparing.gaps import gap_text

    would_be_lost = result.stop_reason == "interrupted" and not saved
    if 0 < len(result.schedule) <= _MOST_ROWS_SHOWN or (result.schedule and would_be_lost):
        show_schedule(result)
    elif result.schedule and not saved:
        say(f"The schedule has {len(result.schedule)} rows; --out saves it.")
    say(f"{result.instance}, {result.method}: {result.status}")
    if result.makespan is not None:
        say(f"  makespan     {result.makespan}")
    if result.schedule_source not in (None, result.method):
        say(f"  found by     {result.schedule_source}")
    if result.lower_bound is not None:
        say(f"  lower bound  {result.lower_bound} ({result.bound_source})")
    if result.finish_by is not None:
        say(f"  deadline     {result.finish_by}")
    if result.value is not None and result.objective != "makespan":
        say(f"  {result.objective:<13}{_with_unit(result, result.objective, result.value)}")
        if result.value_bound is not None:
            say(f"  its bound    {result.value_bound} ({result.bound_source})")
    if result.gap is not None and isfinite(result.gap):
        say(f"  gap          {gap_text(0, result.gap)}")
    elif result.value is not None and result.value_bound is not None and result.status != "optimal":
        say(f"  gap          at most {result.value - result.value_bound}")
    if result.then is not None and result.second_value is not None:
        bound = "" if result.second_bound is None else f", bound {result.second_bound}"
        say(f"  then         {result.then} {_with_unit(result, result.then, result.second_value)}{bound}")
    if result.rescued:
        say(f"  rescued      {result.rescued} of {len(result.schedule)} jobs")
    if result.options.get("cold"):
        for name, figure in result.stats.items():
            say(f"  {name.replace('_seconds', ' time').replace('_', ' '):<12} {round(figure, 2):,}")
    say(f"  seconds      {result.seconds:.2f} ({result.stop_reason})")
    if result.reason:
        say_lines(result.reason)
    for note in result.notes:
        say(f"note: {note}")


def _with_unit(result: "ddcopt.Result", objective: str, value: int) -> str:
    from ddcopt.objectives import find_objective

    return f"{value}{find_objective(objective).unit.format(jobs=len(result.schedule) + len(result.dropped))}"


def show_schedule(result: "ddcopt.Result") -> None:
    """Print every row of the schedule, in the order of the starts."""
    rows = sorted(result.schedule, key=lambda row: (row.start, row.end))
    show_table(
        ["job", "pools", "start", "end", "remote share"],
        [(row.job, ", ".join(row.pools.values()), row.start, row.end, row.remote_share) for row in rows],
        text_columns=2,
    )
    say()
