"""`ddcopt bound`."""

import typer

import ddcopt
from ddcopt.cli.options import FinishBy, InstanceArgument, ObjectiveName, TimeLimit
from ddcopt.cli.terminal import say, say_lines, show_table


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(bound)


def bound(
    instance: InstanceArgument,
    time_limit: TimeLimit = 60.0,
    objective: ObjectiveName = "makespan",
    finish_by: FinishBy = None,
) -> None:
    """Show each lower bound on the makespan, or on another objective."""
    from ddcopt.methods.bounding import InfeasibleInstance
    from ddcopt.objectives import find_objective

    try:
        bounds = ddcopt.bound(instance, time_limit=time_limit, objective=objective, finish_by=finish_by)
    except InfeasibleInstance as infeasible:
        say_lines(infeasible)
        raise typer.Exit(1) from None
    rows = [(row.bound, row.value, f"{row.seconds:.2f}") for row in bounds.itertuples()]
    show_table(["bound", "value", "seconds"], rows, text_columns=1)
    minimised = find_objective(objective)
    best = bounds["value"].max()
    deadline = bounds.attrs["finish_by"]
    if minimised.cost is None:
        say(f"No schedule is shorter than {best}.")
        return
    schedule = "schedule" if deadline is None else f"schedule that ends by {deadline}"
    if minimised.counts_jobs:
        say(f"No {schedule} has fewer than {best} {minimised.name} jobs.")
    else:
        say(f"No {schedule} has less {minimised.name} than {best}{minimised.unit}.")
