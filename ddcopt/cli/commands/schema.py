"""`ddcopt schema`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.files import write_text


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(schema)


def schema(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save it instead of printing it.")] = None,
) -> None:
    """Print the JSON Schema of an instance file, for editors and other tools."""
    text = json.dumps(ddcopt.formats.instance_schema(), indent=2)
    if out is None:
        print(text)
    else:
        write_text(out, text + "\n")
