"""The `ddcopt` command: its subcommands, and the one place where errors become messages and exit codes."""

import io
import signal
import sys
import warnings
from functools import cache
from importlib.metadata import version

import typer

from ddcopt.backends.signals import stop_signals
from ddcopt.cli import comparing, experiments, importing, instances, planning, simulating, solving
from ddcopt.cli.options import Command, flag
from ddcopt.cli.terminal import complain
from ddcopt.errors import InputError

# The commands, under their headings in `--help`. Each is called after its function.
COMMANDS: dict[str, list[Command]] = {
    "Get an instance": [instances.instances, instances.generate, instances.describe],
    "Solve and verify": [solving.solve, solving.bound, solving.check, solving.confirm, solving.export],
    "Measure policies": [
        comparing.compare,
        comparing.bench,
        comparing.report,
        simulating.simulate,
        experiments.worst_case,
        experiments.reproduce,
    ],
    "Plan hardware": [planning.explain, planning.size, planning.frontier],
    "Set up and maintain": [solving.compile, instances.schema, instances.record],
}


def build_app() -> typer.Typer:
    """The application with all its commands."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_root)
    for heading, commands in COMMANDS.items():
        for command in commands:
            app.command(rich_help_panel=heading)(command)
    app.add_typer(importing.app, name="import", rich_help_panel="Get an instance")
    return app


def _root(show_version: bool = flag("--version", "Show the version.")) -> None:
    """How far from optimal is a placement heuristic on a disaggregated data centre?"""
    if show_version:
        print(f"ddcopt {version('ddcopt')}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command. This always ends in SystemExit.

    The status is 0 when done; 1 for infeasible, no schedule or a failed check; 2 for bad input; and 128 plus
    the signal's number after Ctrl-C (130), SIGTERM (143) or SIGHUP (129).
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), stop_signals() as stop:
        once = cache(complain)
        warnings.showwarning = lambda message, *_, **__: once(f"warning: {message}")
        status = _exit_status(arguments)
        if received := stop.termination or stop.signal:
            status = 128 + received
        stop.termination = None  # the exit status answers it
    sys.exit(status)


def _exit_status(arguments: list[str] | None) -> int | str | None:
    try:
        build_app()(args=arguments, prog_name="ddcopt")
    except SystemExit as ending:
        return ending.code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except InputError as error:
        complain(f"error: {error}")
        return 2
    return 0
