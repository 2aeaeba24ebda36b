"""Live progress on a terminal. In a pipe it prints nothing."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.spinner import Spinner

from ddcopt.cli.terminal import plain

if TYPE_CHECKING:
    from ddcopt.backends import run


class _Screen(io.FileIO):
    """A terminal that may hang up at any time, which must not keep a command from saving its work."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError:
            return len(content)


@contextmanager
def _terminal() -> Iterator[Console | None]:
    if not sys.stderr.isatty():
        yield None
        return
    screen = _Screen(sys.stderr.fileno(), "w", closefd=False)
    yield Console(file=io.TextIOWrapper(screen, sys.stderr.encoding, errors="replace"))


@contextmanager
def solve_progress() -> Iterator[Callable[["run.Progress"], None] | None]:
    """A callback for `solve`, from any thread. It only notes the moment: the display's own thread draws."""
    started = time.monotonic()
    spinner = Spinner("dots")
    latest = "starting"

    def note(moment: "run.Progress") -> None:
        nonlocal latest
        latest = describe_progress(moment)

    def draw() -> Spinner:
        spinner.update(text=plain(f"{time.monotonic() - started:.0f} s  {latest}"))
        return spinner

    with _terminal() as console:
        if console is None:
            yield None
            return
        with Live(console=console, get_renderable=draw, transient=True, redirect_stdout=False):
            yield note


def describe_progress(moment: "run.Progress") -> str:
    """One line with the best value, the bound, the gap and what the solve is doing."""
    parts = []
    if moment.value is not None:
        parts.append(f"best {moment.value}")
    if moment.value_bound is not None:
        parts.append(f"bound {moment.value_bound}")
    if moment.gap is not None and isfinite(moment.gap):
        parts.append(f"gap {moment.gap:.2%}")
    return "  ".join([*parts, moment.activity])


@contextmanager
def study_progress() -> Iterator[Callable[[int, int, float | None], None] | None]:
    """A callback for `bench`: a bar of the runs that are done, with the time left."""
    with _terminal() as console:
        if console is None:
            yield None
            return
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("preparing", total=None)

            def note(done: int, total: int, seconds_left: float | None) -> None:
                minutes, seconds = divmod(round(seconds_left or 0), 60)
                clock = "?" if seconds_left is None else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
                bar.update(task, completed=done, total=total, description=f"about {clock} left")

            yield note
