"""`ddcopt export`"""

from pathlib import Path
from typing import Annotated

import typer

from ddcopt.cli.options import FinishBy, InstanceArgument, ObjectiveName
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import complain, say


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command("export")(export_model)


def export_model(
    instance: InstanceArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL.mps|.lp", help="The file to write.")],
    method: Annotated[str, typer.Option(metavar="M", help="milp-time, milp-flow, or milp by size.")] = "milp",
    objective: ObjectiveName = "makespan",
    finish_by: FinishBy = None,
    horizon: Annotated[
        int | None,
        typer.Option(metavar="TICK", help="The last end of a job; by default all can run one by one."),
    ] = None,
) -> None:
    """Write the MILP of an instance as a file for any solver."""
    from ddcopt.methods.bounding import InfeasibleInstance
    from ddcopt.methods.exporting import export
    from ddcopt.methods.model_header import objective_with_unit
    from ddcopt.objectives import find_objective

    require_writable(out, inputs=[instance])
    try:
        written = export(
            instance, out, method=method, objective=objective, finish_by=finish_by, horizon=horizon
        )
    except InfeasibleInstance as error:
        complain(error)
        raise typer.Exit(1) from None
    minimised = objective_with_unit(find_objective(objective))
    say(f"wrote the {written} model to {out}; its objective is {minimised}")
