"""Live progress on a terminal. In a pipe it prints nothing."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from math import isfinite
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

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
def _live(fields: Callable[..., dict[str, Any]], *columns: Any) -> Iterator[Callable[..., None] | None]:
    """A `progress` callback for the library, or None without a terminal.

    The line shows the `columns`, the time and a description. `fields` turns the callback's arguments into the
    fields of rich's task. The callback only notes them, from any thread: the display's own thread draws.
    """
    if not sys.stderr.isatty():
        yield None
        return
    screen = _Screen(sys.stderr.fileno(), "w", closefd=False)
    console = Console(file=io.TextIOWrapper(screen, sys.stderr.encoding, errors="replace"))
    columns += TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
        task = line.add_task("starting", total=None)
        yield lambda *arguments: line.update(task, **fields(*arguments))


def solve_progress() -> Any:
    """A context with a callback for `solve`, which shows the best value and the bound."""
    return _live(lambda moment: {"description": plain(describe_progress(moment)).plain}, SpinnerColumn())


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


def study_progress() -> Any:
    """A context with a callback for `bench`, which shows a bar of the finished runs and the time left."""
    return _live(_study_fields, BarColumn(), MofNCompleteColumn())


def _study_fields(done: int, total: int, seconds_left: float | None) -> dict[str, Any]:
    left = "?" if seconds_left is None else timedelta(seconds=round(seconds_left))
    return {"completed": done, "total": total, "description": f"about {left} left"}
