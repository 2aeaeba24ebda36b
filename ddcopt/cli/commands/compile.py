"""`ddcopt compile`."""

import typer

from ddcopt.cli.terminal import say


def register(app: typer.Typer) -> None:
    """Add the command to the application."""
    app.command("compile")(compile_search)


def compile_search() -> None:
    """Compile the search now, so that the first solves need not do without it."""
    from ddcopt.search.readiness import wait_for_kernels

    wait_for_kernels()
    say("the search is compiled")
