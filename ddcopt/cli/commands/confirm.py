"""`ddcopt confirm`."""

from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.commands.solve import show_schedule
from ddcopt.cli.options import InstanceArgument, TimeLimit
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import save_finally
from ddcopt.cli.terminal import say

_EXIT_STATUS = {"confirmed": 0, "contradicted": 1, "not confirmed in time": 3}


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(confirm)


def confirm(
    instance: InstanceArgument,
    result: Annotated[Path, typer.Argument(metavar="RESULT.json", help="A result, from any tool.")],
    time_limit: TimeLimit = 60.0,
    out: Annotated[
        Path | None, typer.Option(metavar="SHORTER.json", help="Save the shorter schedule, if there is one.")
    ] = None,
) -> None:
    """Prove an optimum again, by another solver and model. Exits 1 if contradicted, 3 if undecided."""
    from ddcopt.formats.result_json import ResultWriter

    require_writable(out, inputs=[instance, result])
    answer = ddcopt.confirm(instance, result, time_limit=time_limit)
    try:
        if answer.shorter is not None and out is not None:
            save_finally(answer.shorter, out, ResultWriter().write)
    finally:  # a full disk must not cost the answer too
        if answer.shorter is not None:
            show_schedule(answer.shorter)
        say(f"{answer} ({answer.seconds:.2f} s)")
    if answer.shorter is not None and out is not None:
        say(f"wrote {out}")
    raise typer.Exit(_EXIT_STATUS[answer.status])
