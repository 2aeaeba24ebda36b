"""The options that the `import` commands share, declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from ddcopt.errors import InputError


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


_WHICH, _TIME, _LACKING = "Which jobs", "Time", "What traces lack"


def _shared(
    name: Annotated[str | None, typer.Option(help="The instance's name; by default the file's.")] = None,
    window: Annotated[
        str | None, _option(_WHICH, "FROM..UNTIL", "Jobs that arrive in this span, such as 2d..3d.")
    ] = None,
    jobs: Annotated[int | None, _option(_WHICH, "N", "The first N jobs to arrive.")] = None,
    sample: Annotated[int | None, _option(_WHICH, "N", "N jobs drawn at random.")] = None,
    seed: Annotated[int, _option(_WHICH, "N", "Seed of --sample and --slowdown.")] = 0,
    max_duration: Annotated[str | None, _option(_WHICH, "S", "Leave out jobs that run longer.")] = None,
    clip: Annotated[bool, _option(_WHICH, None, "Cut those jobs short instead.", "--clip")] = False,
    keep_unfit: Annotated[bool, _option(_WHICH, None, "Keep jobs that fit nowhere.", "--keep-unfit")] = False,
    skip_bad_rows: Annotated[
        bool, _option(_WHICH, None, "Count and drop rows with a bad cell.", "--skip-bad-rows")
    ] = False,
    batch: Annotated[bool, _option(_TIME, None, "Release all jobs at 0.", "--batch")] = False,
    rebase: Annotated[
        bool | None, _option(_TIME, None, "Make the first arrival time 0, as is done for traces.")
    ] = None,
    tick: Annotated[str | None, _option(_TIME, "S", "The length of a tick; 1 s by default.")] = None,
    slowdown: Annotated[
        str | None,
        _option(_LACKING, "F|LOW..HIGH", "Share of its work that a job loses per 100 ns of latency."),
    ] = None,
    max_latency: Annotated[str | None, _option(_LACKING, "NS", "Each job's latency limit.")] = None,
    bandwidth: Annotated[
        list[str] | None, _option(_LACKING, "KIND=RATE", "Gb/s for each unit demanded, such as memory=1.25.")
    ] = None,
) -> None:
    """Only its signature is used."""


def with_import_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared options in place of the command's `**options`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
    parameters = [*own, *inspect.signature(_shared).parameters.values()]

    @wraps(command)
    def run(**arguments: Any) -> None:
        command(**arguments | {"bandwidth": pairs("--bandwidth", arguments["bandwidth"])})

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def pairs(option: str, items: list[str] | None) -> dict[str, str]:
    """A repeated option of the form KEY=VALUE."""
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not key:
            raise InputError(f"{option} takes KEY=VALUE, not {item!r}")
        if found.setdefault(key, value) != value:
            raise InputError(f"{option} is given twice for {key}")
    return found
