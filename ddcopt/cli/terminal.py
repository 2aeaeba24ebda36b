"""Printing, such that users' text stays text: no markup and no control characters."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(value: object) -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value)))


def say(message: object = "") -> None:
    Console().print(plain(message), soft_wrap=True)


def complain(message: object) -> None:
    Console(stderr=True).print(plain(message), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` are aligned left. No cell is ever cut short."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, title in enumerate(header):
        table.add_column(plain(title), justify="left" if position < text_columns else "right")
    for row in rows:
        table.add_row(*map(plain, row))
    Console(width=10_000).print(table)
