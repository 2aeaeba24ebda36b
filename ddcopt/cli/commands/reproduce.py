"""`ddcopt reproduce`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ddcopt.cli.commands.generate import parse_settings
from ddcopt.cli.options import Workers
from ddcopt.cli.outputs import require_writable
from ddcopt.cli.stopping import checkpoint_to, is_terminated, save_finally
from ddcopt.cli.terminal import say, show_table


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command()(reproduce)


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="dredbox, risa or cxl.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the tables and figures go.")],
    quick: Annotated[bool, typer.Option("--quick", help="3 seeds and short solves: under a minute.")] = False,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Paired seeds; by default 30.")] = None,
    azure: Annotated[
        Path | None,
        typer.Option(metavar="FILE|DIR", help="risa: Azure's vmtable.csv, or an imported instance."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Change an assumption: a parameter of generate, or energy.NAME.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="cxl: wall seconds for each solve; by default 3.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Run a paper's experiments again, and set each of its findings beside ours."""
    from ddcopt import papers
    from ddcopt.cli.live import study_progress
    from ddcopt.reports.reproduction import findings_cells, remarks, write_reproduction

    require_writable(out / "findings.md")
    with study_progress() as progress:
        reproduction = papers.reproduce(
            paper,
            quick=quick,
            seeds=seeds,
            parameters=parse_settings(settings or []),
            azure=azure,
            time_limit=time_limit,
            workers=workers,
            checkpoint=checkpoint_to(out, partial(write_reproduction, figures=False)),
            progress=progress,
        )
    save_finally(reproduction, out, partial(write_reproduction, figures=not is_terminated()))
    cells = findings_cells(reproduction)
    show_table(list(cells.columns), cells.itertuples(index=False), text_columns=5)
    for line in ("", *remarks(reproduction)):
        say(line)
    say(f"wrote {out / 'findings.md'}, with the other files beside it")
