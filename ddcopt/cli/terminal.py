"""The one place that prints. Users' text stays text: no markup, no control character, no line of its own."""

import errno
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

# Control characters, line separators, the marks that reorder text on the screen, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTINUATION = "  | "
_NEVER_WRAP = 10**9


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader is gone, but the command must still save its files."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def plain(value: object) -> Text:
    """The value as one line of text, with each control character spelled out, as in \\n."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value)))


def say(*lines: object) -> None:
    """Print exactly one line for each argument, or an empty line if there is none."""
    for line in lines or [""]:
        _print(plain(line))


def say_lines(message: object, *, stderr: bool = False) -> None:
    """Print a message of several lines. Each further line is marked, as a name may have begun it."""
    first, *others = str(message).split("\n")
    for line in (first, *(_CONTINUATION + other for other in others)):
        _print(plain(line), stderr)


def complain(message: object) -> None:
    """Print an error or a warning on stderr."""
    say_lines(message, stderr=True)


def say_each(prefix: str, lines: Iterable[object]) -> None:
    """Print each line after the same prefix."""
    for line in lines:
        say(f"{prefix}{line}")


def show_figures(figures: dict[str, object], width: int) -> None:
    """Print each figure that is not None beside its name, which is padded to `width`."""
    say_each("  ", (f"{name:<{width}} {value}" for name, value in figures.items() if value is not None))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` are aligned left. No cell is ever cut short."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, title in enumerate(header):
        table.add_column(plain(title), justify="left" if position < text_columns else "right")
    for row in rows:
        table.add_row(*map(plain, row))
    _print(table)


def show_frame(frame: Any, text_columns: int = 1, formats: dict[str, str] | None = None) -> None:
    """Print a data frame as a table.

    `formats` gives the title and the format specification of each column, in the frame's order. Without it,
    the columns keep their names and the cells are printed as they are.
    """
    rows = frame.itertuples(index=False)
    if formats:
        rows = [list(map(format, row, formats.values())) for row in rows]
    show_table(list(formats or frame), rows, text_columns)


def _print(content: RenderableType, stderr: bool = False) -> None:
    console = _Console(stderr=stderr, width=_NEVER_WRAP)
    try:
        console.print(content, soft_wrap=isinstance(content, Text))
    except OSError as error:
        if error.errno not in (errno.EIO, errno.EPIPE):  # EIO: the terminal has hung up
            raise
        console.on_broken_pipe()
