"""The options that the `import` commands share, declared once."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any

import typer

from ddcopt.errors import InputError


def panel_option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    """An option that `--help` shows under the heading `panel`."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


_which = partial(panel_option, "Which jobs")
_time = partial(panel_option, "Time")
_lacking = partial(panel_option, "What traces lack")


def _shared(
    name: Annotated[str | None, typer.Option(help="The instance's name; by default the file's.")] = None,
    window: Annotated[str | None, _which("FROM..UNTIL", "Jobs that arrive in a span, as in 2d..3d.")] = None,
    jobs: Annotated[int | None, _which("N", "The first N jobs to arrive.")] = None,
    sample: Annotated[int | None, _which("N", "N jobs drawn at random.")] = None,
    seed: Annotated[int, _which("N", "Seed of --sample and --slowdown.")] = 0,
    max_duration: Annotated[str | None, _which("S", "Leave out jobs that run longer.")] = None,
    clip: Annotated[bool, _which(None, "Cut those jobs short instead.", "--clip")] = False,
    keep_unfit: Annotated[bool, _which(None, "Keep jobs that fit nowhere.", "--keep-unfit")] = False,
    skip_bad_rows: Annotated[bool, _which(None, "Count and drop bad rows.", "--skip-bad-rows")] = False,
    flat: Annotated[bool, _which(None, "Merge all hosts, to keep jobs that span several.", "--flat")] = False,
    ignore: Annotated[str | None, _which("KIND,...", "Leave out the demands for these, as in gpu.")] = None,
    share_gpus: Annotated[bool, _lacking(None, "Keep fractions of a GPU.", "--share-gpus")] = False,
    batch: Annotated[bool, _time(None, "Release all jobs at 0.", "--batch")] = False,
    rebase: Annotated[bool | None, _time(None, "Make the first arrival time 0, as for traces.")] = None,
    tick: Annotated[str | None, _time("S", "The length of a tick; 1 s by default.")] = None,
    time_zone: Annotated[str | None, _time("ZONE", "Of timestamps without one, as in Europe/Berlin.")] = None,
    slowdown: Annotated[str | None, _lacking("F|LOW..HIGH", "Extra run time per 100 ns.")] = None,
    max_latency: Annotated[str | None, _lacking("NS", "Each job's latency limit.")] = None,
    bandwidth: Annotated[list[str] | None, _lacking("KIND=RATE", "Gb/s a unit, as in memory=1.25.")] = None,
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


def pairs(option: str, items: list[str] | None, spelling: Callable[[str], str] = str) -> dict[str, str]:
    """The values of a repeated option of the form NAME=VALUE, by their names in one `spelling`."""
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not key:
            raise InputError(f"{option} {item}: must be NAME=VALUE")
        if found.setdefault(spelling(key), value) != value:
            raise InputError(f"{option} {key}: it is given twice")
    return found
