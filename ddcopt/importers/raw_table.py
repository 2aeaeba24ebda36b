"""A CSV file, a workbook's sheet or a DataFrame as numbered rows of cells, and the header among them."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import read_bytes
from ddcopt.importers.account import Account
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS

NumberedRows = Iterator[tuple[int, list[Any]]]
# How many cells of a row are titles that the reader knows; None for a row that is surely data.
TitleCounter = Callable[[list[str]], int | None]
UNCOMPUTED = "a formula without a stored value"
_HEADER_AMONG = 100
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a short file fits dozens of others by chance


@dataclass
class RawTable:
    """The rows of a table that are not empty, with their numbers, before any cell is interpreted.

    An empty cell is "". Others are stripped text, or the numbers and dates of a workbook or DataFrame.
    """

    every_row: Callable[[], NumberedRows]
    delimiter: str | None = None  # None unless the table is text
    header_row: int = 0
    header: Sequence[str] = ()
    known_titles: int = 0
    has_header: bool = True  # if not, `header` numbers the columns: #1, #2, ...

    def rows(self) -> NumberedRows:
        """The rows below the header."""
        return ((row, cells) for row, cells in self.every_row() if row > self.header_row)

    def find_header(self, count_titles: TitleCounter, given_row: int | None) -> None:
        """Take `given_row` as the header, or else the first row with the most known titles, or the widest.

        The header stands above the first row that is surely data. Row 0 means that there is no header.
        """
        top: dict[int, list[str]] = {}
        with suppress(InputError):  # a fault further down, or a wrong delimiter; `rows` raises it again
            for row, cells in islice(self.every_row(), max(_HEADER_AMONG, given_row or 0)):
                top[row] = [cell_text(cell) for cell in cells]
        known: dict[int, int] = {}  # by row that could be the header
        first_data_row = 1 if given_row == 0 else None
        for row, cells in top.items():
            count = count_titles(cells) if given_row in (None, row) else 0
            if count is None and given_row is None:
                first_data_row = row
                # A lone cell above wider data is a title line.
                known = {above: n for above, n in known.items() if len(top[above]) >= min(2, len(cells))}
                break
            if given_row in (None, row):
                known[row] = count or 0
        if known:
            has_titles = any(known.values())
            self.header_row = max(known, key=lambda row: known[row] if has_titles else len(top[row]))
            self.header = top[self.header_row]
            self.known_titles = known[self.header_row]
        elif first_data_row and top:
            self.header_row = first_data_row - 1
            self.has_header = False
            self.header = [f"#{number + 1}" for number in range(max(map(len, top.values())))]


class Percentage(float):
    """A number that a workbook shows as a percentage: 0.2 for 20%."""


def cell_text(cell: Any) -> str:
    """A cell as the text that its writer meant."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # one empty cell turns a column of job numbers into floats
    return str(cell)


def read_table(
    source: Any,
    count_titles: TitleCounter,
    account: Account,
    sheet: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> RawTable:
    """Read a file or a DataFrame, and find its header. The options settle what a file leaves open."""
    if hasattr(source, "itertuples"):
        return _frame_table(source, count_titles)
    content = read_bytes(source, MAX_FILE_BYTES)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source}: is an old or encrypted Excel file; save it as .xlsx or .csv")
    if content.startswith(b"PK\x03\x04"):
        sheets = {title: RawTable(rows.__iter__) for title, rows in _sheets(source, bytes(content)).items()}
        for table in sheets.values():
            table.find_header(count_titles, header_row)
        table = _chosen_sheet(source, sheets, sheet, account)
    elif sheet is not None:
        raise InputError(f"{source}: --sheet applies to a workbook, and this is a text file")
    else:
        if max(content.count(b"\n"), content.count(b"\r")) > MAX_TABLE_ROWS:
            raise _too_many_rows(source)
        text = _decode(source, content, encoding, account).encode(errors="replace")
        readings = [
            RawTable(partial(_text_rows, source, text, mark), mark) for mark in _delimiters(delimiter)
        ]
        for table in readings:
            table.find_header(count_titles, header_row)
        table = max(readings, key=lambda table: (table.known_titles, len(table.header)))
    for row, cells in table.every_row():
        if row > table.header_row or (row == table.header_row and table.has_header):
            break
        account.count("unused", "rows above the header", " ".join(map(cell_text, filter(None, cells)))[:60])
    if not table.has_header:
        account.state("assumed", "the table has no header; --header-row names one")
    if not table.header:
        what = f"row {header_row}" if header_row else "the table"
        raise InputError(f"{source}: {what} is empty")
    return table


def split_lines(source: object, lines: Iterable[str], delimiter: str) -> NumberedRows:
    """The rows of CSV text that are not blank, numbered from 1."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row = 0
    try:
        for row, cells in enumerate(reader, 1):
            if any(map(str.strip, cells)):
                yield row, cells
    except csv.Error as error:
        cause = f"a quotation mark is out of place or never closed, or a cell is too long ({error})"
        raise InputError(f"{source}: row {row + 1}: {cause}") from None


def _filled(source: object, rows: Iterable[Sequence[Any]]) -> NumberedRows:
    """The rows of a workbook or a DataFrame that are not empty, numbered from 1."""
    for row, cells in enumerate(rows, 1):
        if row > MAX_TABLE_ROWS:
            raise _too_many_rows(source)
        if cells.count("") < len(cells):
            yield row, _within_width(source, row, list(cells))


def _within_width(source: object, row: int, cells: list[Any]) -> list[Any]:
    if len(cells) > MAX_TABLE_COLUMNS:
        raise InputError(f"{source}: row {row} has more than {MAX_TABLE_COLUMNS:,} cells, past the limit")
    return cells


def _too_many_rows(source: object) -> InputError:
    return InputError(f"{source}: has more than {MAX_TABLE_ROWS:,} rows, past the limit")


def _frame_table(frame: Any, count_titles: TitleCounter) -> RawTable:
    if len(frame) > MAX_TABLE_ROWS:
        raise _too_many_rows("DataFrame")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    # NumPy's own text for a float32 is its shortest; as a Python float, 0.1 would grow digits.
    narrow = {title: str for title, dtype in frame.dtypes.items() if str(dtype).lower() == "float32"}
    cells = frame.astype(narrow).astype(object).where(frame.notna(), "")

    def every_row() -> NumberedRows:
        return _filled("DataFrame", (list(map(_frame_cell, row)) for row in cells.to_numpy()))

    header = [str(title).strip() for title in frame.columns]
    return RawTable(every_row, header=header, known_titles=count_titles(header) or 0)


def _frame_cell(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set) or getattr(cell, "ndim", 0) > 0:
        return tuple(map(cell_text, sorted(cell) if isinstance(cell, set) else cell)) or ""
    return cell.strip() if isinstance(cell, str) else cell


def _delimiters(given: str | None) -> str:
    """The delimiters to try."""
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise InputError(f"--delimiter must be one character, or tab, not {given!r}")
    return given or ",;\t|"


def _text_rows(path: PathLike, text: bytes, delimiter: str) -> NumberedRows:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", newline="")
    for row, cells in split_lines(path, lines, delimiter):
        yield row, _within_width(path, row, [cell.strip() for cell in cells])


def _decode(path: PathLike, content: bytearray, encoding: str | None, account: Account) -> str:
    if encoding is not None:
        try:
            return content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{path}: cannot be read with --encoding {encoding}: {error}") from None
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Not best(): ranked by how plausible its letters look, valid UTF-8 can lose to cp1252.
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(f"{path}: is not a table in text or an .xlsx workbook; for text, give --encoding")
    if match.encoding == "cp1252":
        account.state("assumed", "the text is Windows-1252; --encoding names another")
    return str(match)


def _chosen_sheet(
    path: PathLike, sheets: dict[str, RawTable], name: str | None, account: Account
) -> RawTable:
    """The sheet of that name, or else the only one whose header looks right."""
    if name is not None:
        for title, table in sheets.items():
            if title.casefold() == name.casefold():
                return table
        raise InputError(f"{path}: has no sheet {name!r}" + did_you_mean(name, sheets))
    if not sheets:
        raise InputError(f"{path}: the workbook has no sheet")
    best = max(sheets.values(), key=lambda table: (table.known_titles, bool(table.header)))
    rivals = [repr(title) for title in sheets if sheets[title].known_titles >= min(2, best.known_titles)]
    if best.known_titles and len(rivals) > 1:
        raise InputError(f"{path}: the sheets {', '.join(rivals)} all look like it; pick with --sheet")
    for title, table in sheets.items():
        if table is not best and table.header:
            account.state("unused", f"the sheet {title!r}")
    return best


def _sheets(path: PathLike, content: bytes) -> dict[str, list[tuple[int, list[Any]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            values = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            pairs = zip(values.worksheets, formulas.worksheets, strict=True)
            return {pair[0].title: list(_filled(path, _sheet_rows(*pair))) for pair in pairs}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        if Path(path).suffix == ".ods":
            raise InputError(f"{path}: is an .ods file; save it as .xlsx or .csv") from None
        raise InputError(f"{path}: is not a readable .xlsx workbook ({error})") from None


def _sheet_rows(values: Any, formulas: Any) -> Iterator[list[Any]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    for cells, sources in zip(values.rows, formulas.rows, strict=True):
        yield list(map(_sheet_cell, cells, sources))


def _sheet_cell(cell: Any, source: Any) -> Any:
    value = cell.value
    if value is None:
        return UNCOMPUTED if source.data_type == "f" and cell.data_type != "str" else ""
    # A percent sign in quotes or after a backslash is mere text, and does not scale the number.
    if type(value) in (int, float) and "%" in re.sub(r'"[^"]*"|[\\_*].', "", cell.number_format or ""):
        return Percentage(f"{value:.15g}")
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.15g}")  # what Excel shows: the digits beyond are noise of its arithmetic
    return value.strip() if isinstance(value, str) else value
