"""`ddcopt import`."""

from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say

Out = Annotated[Path, typer.Option(metavar="INSTANCE.json", help="Where to save the instance.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Make an instance from a job table or a public trace.")
    group.command()(psplib)
    app.add_typer(group, name="import")


def psplib(file: Annotated[Path, typer.Argument(metavar="FILE.sm")], out: Out) -> None:
    """A single-mode project scheduling instance from PSPLIB."""
    require_writable(out, inputs=[file])
    instance = ddcopt.formats.read_psplib(file)
    instance.write(out)
    say(f"wrote {out}: {len(instance.jobs)} jobs on {len(instance.datacenter.pools)} pools")
