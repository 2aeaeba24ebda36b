"""Tables as CSV that a spreadsheet opens without running any of it."""

from typing import TYPE_CHECKING

from ddcopt.files import PathLike, write_text

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Save atomically, without the index. Text that would be a formula gets a leading apostrophe."""
    safe = table.astype(object).map(_as_text).rename(columns=_as_text)
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n"))


def _as_text(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
