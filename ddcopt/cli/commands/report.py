"""`ddcopt report`."""

from pathlib import Path
from typing import Annotated

import typer

import ddcopt
from ddcopt.cli.commands.bench import AllRunsOption
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.terminal import say
from ddcopt.files import unused_path


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(report)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a study, from bench.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page; by default a new report.html.")
    ] = None,
    figures: Annotated[
        str, typer.Option(metavar="pdf|svg|png", help="Format of the figures' files.")
    ] = "pdf",
    all_runs: AllRunsOption = False,
    objective: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Which of the folder's objectives; by default the last."),
    ] = None,
) -> None:
    """Write one self-contained page on a study and, in a folder beside it, its tables and figures."""
    out = out or unused_path("report.html", "-files")
    require_writable(out)
    files = ddcopt.reports.report(folder, out, figures=figures, all_runs=all_runs, objective=objective)
    say(f"wrote {out}, and its tables (CSV, Markdown, LaTeX) and figures in {files}")
