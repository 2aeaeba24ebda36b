"""`ddcopt bound`."""

import typer

import ddcopt
from ddcopt.cli.options import InstanceArgument, TimeLimit
from ddcopt.cli.terminal import say, say_lines, show_table


def register(app: typer.Typer) -> None:
    app.command()(bound)


def bound(instance: InstanceArgument, time_limit: TimeLimit = 60.0) -> None:
    """Show each lower bound on the makespan."""
    from ddcopt.methods.bounding import InfeasibleInstance

    try:
        bounds = ddcopt.bound(instance, time_limit=time_limit)
    except InfeasibleInstance as infeasible:
        say_lines(infeasible)
        raise typer.Exit(1) from None
    rows = [(row.bound, row.value, f"{row.seconds:.2f}") for row in bounds.itertuples()]
    show_table(["bound", "value", "seconds"], rows, text_columns=1)
    say(f"No schedule is shorter than {bounds['value'].max()}.")
