"""A CSV file, a workbook's sheet or a DataFrame as numbered rows of cells, and the header among them."""

import csv
import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import read_bytes
from ddcopt.importers.account import Account
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS

NumberedRows = Iterator[tuple[int, Sequence[Any]]]
Recognise = Callable[[list[str]], int]  # how many of these titles a reader knows
UNCOMPUTED = "a formula without a stored value"
_HEADER_AMONG = 100
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a short file fits dozens of others by chance


@dataclass
class Grid:
    """An empty cell is "". Others are stripped text, or the numbers and dates of a workbook or DataFrame."""

    every_row: Callable[[], NumberedRows]
    delimiter: str | None = None
    header_row: int = 0
    header: Sequence[str] = ()
    above: Sequence[str] = ()
    known_titles: int = 0

    def rows(self) -> NumberedRows:
        return ((number, cells) for number, cells in self.every_row() if number > self.header_row)

    def find_header(self, recognise: Recognise, at: int | None) -> "Grid":
        """The row with the most known titles, unless `at` names it."""
        top: list[tuple[int, list[str]]] = []
        try:
            for number, cells in islice(self.every_row(), max(_HEADER_AMONG, at or 0)):
                top.append((number, [text_of(cell) for cell in cells]))
        except InputError:
            pass  # a fault further down, or a wrong delimiter: reading the rows reports it if it matters
        candidates = [
            (recognise(cells), len(cells), -number) for number, cells in top if at in (None, number)
        ]
        if candidates:
            known, _, row = max(candidates, key=lambda candidate: (candidate[0], candidate[2]))
            if not known:
                _, _, row = max(candidates)
            self.known_titles, self.header_row, self.header = known, -row, dict(top)[-row]
            self.above = [" ".join(filter(None, cells)) for number, cells in top if number < -row]
        return self


def text_of(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # one empty cell turns a column of job numbers into floats
    return str(cell)


def read_grid(
    source: Any,
    recognise: Recognise,
    account: Account,
    *,
    sheet: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> Grid:
    if hasattr(source, "itertuples"):
        return _of_frame(source, recognise)
    content = read_bytes(source, MAX_FILE_BYTES)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source}: is an old or encrypted Excel file; save it as .xlsx or .csv")
    if content.startswith(b"PK\x03\x04"):
        grid = _of_workbook(source, bytes(content), recognise, account, sheet, header_row)
    elif sheet is not None:
        raise InputError(f"{source}: --sheet applies to a workbook, and this is a text file")
    else:
        grid = _of_text(source, content, recognise, account, delimiter, header_row, encoding)
    if not grid.header:
        next(grid.every_row(), None)
        raise InputError(
            f"{source}: " + (f"row {header_row} is empty" if header_row else "the table is empty")
        )
    for line in grid.above:
        account.count("unused", "rows above the header", line[:60])
    return grid


def _filled(source: object, rows: Iterable[tuple[int, Sequence[Any]]]) -> NumberedRows:
    for number, cells in rows:
        if len(cells) > MAX_TABLE_COLUMNS:
            raise InputError(
                f"{source}: row {number} has more than {MAX_TABLE_COLUMNS:,} cells, past the limit"
            )
        if cells.count("") < len(cells):
            yield number, cells


def _too_many_rows(source: object) -> InputError:
    return InputError(f"{source}: has more than {MAX_TABLE_ROWS:,} rows, past the limit")


def _of_frame(frame: Any, recognise: Recognise) -> Grid:
    if len(frame) > MAX_TABLE_ROWS:
        raise _too_many_rows("DataFrame")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    # NumPy's own text for a float32 is its shortest; as a Python float, 0.1 would grow digits.
    narrow = {title: str for title, dtype in frame.dtypes.items() if str(dtype).lower() == "float32"}
    cells = frame.astype(narrow).astype(object).where(frame.notna(), "")

    def every_row() -> NumberedRows:
        rows = cells.itertuples(index=False, name=None)
        return _filled("DataFrame", enumerate(([_frame_cell(cell) for cell in row] for row in rows), 1))

    header = [str(title).strip() for title in frame.columns]
    return Grid(every_row, header=header, known_titles=recognise(header))


def _frame_cell(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set) or getattr(cell, "ndim", 0) > 0:
        return tuple(map(text_of, sorted(cell) if isinstance(cell, set) else cell)) or ""
    return cell.strip() if isinstance(cell, str) else cell


def _of_text(
    path: PathLike,
    content: bytearray,
    recognise: Recognise,
    account: Account,
    delimiter: str | None,
    header_row: int | None,
    encoding: str | None,
) -> Grid:
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_TABLE_ROWS:
        raise _too_many_rows(path)
    text = _decode(path, content, encoding, account).encode(errors="replace")
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter must be one character, or tab, not {delimiter!r}")

    def split_at(mark: str) -> Grid:
        def records() -> NumberedRows:
            lines = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", newline="")
            reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
            number = 0
            try:
                for number, cells in enumerate(reader, 1):
                    yield number, [cell.strip() for cell in cells]
            except csv.Error as error:
                raise InputError(
                    f"{path}: row {number + 1}: a quotation mark is out of place or never closed, "
                    f"or a cell is too long ({error})"
                ) from None

        return Grid(lambda: _filled(path, records()), mark).find_header(recognise, header_row)

    grids = [split_at(mark) for mark in delimiter or _DELIMITERS]
    return max(grids, key=lambda grid: (grid.known_titles, len(grid.header)))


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
        raise InputError(
            f"{path}: is not a table in text or an .xlsx workbook; if it is text, give --encoding"
        )
    if match.encoding == "cp1252":
        account.state("assumed", "the text is Windows-1252; --encoding names another")
    return str(match)


def _of_workbook(
    path: PathLike, content: bytes, recognise: Recognise, account: Account, sheet: str | None, at: int | None
) -> Grid:
    grids = {
        title: Grid(rows.__iter__).find_header(recognise, at)
        for title, rows in _sheets(path, content).items()
    }
    if sheet is not None:
        title = next((title for title in grids if title.casefold() == sheet.casefold()), None)
        if title is None:
            raise InputError(f"{path}: has no sheet {sheet!r}" + did_you_mean(sheet, grids))
        return grids[title]
    if not grids:
        raise InputError(f"{path}: the workbook has no sheet")
    best = max(grids, key=lambda title: (grids[title].known_titles, bool(grids[title].header)))
    rivals = [title for title, grid in grids.items() if grid.known_titles >= min(2, grids[best].known_titles)]
    if grids[best].known_titles and len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, rivals))} all look like it; pick with --sheet"
        )
    for title in grids:
        if title != best and grids[title].header:
            account.state("unused", f"the sheet {title!r}")
    return grids[best]


def _sheets(path: PathLike, content: bytes) -> dict[str, list[tuple[int, Sequence[Any]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            return {
                sheet.title: list(_filled(path, _sheet_rows(path, sheet, formulas[sheet.title])))
                for sheet in values.worksheets
            }
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        kind = "an .ods file; save it as .xlsx or .csv" if Path(path).suffix == ".ods" else None
        raise InputError(f"{path}: is {kind or f'not a readable .xlsx workbook ({error})'}") from None


def _sheet_rows(path: PathLike, values: Any, formulas: Any) -> NumberedRows:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    for number, (cells, sources) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        if number > MAX_TABLE_ROWS:
            raise _too_many_rows(path)
        yield number, [_sheet_cell(cell, source) for cell, source in zip(cells, sources, strict=True)]


def _sheet_cell(cell: Any, source: Any) -> Any:
    value = cell.value
    if value is None:
        return UNCOMPUTED if source.data_type == "f" and cell.data_type != "str" else ""
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.15g}")  # what Excel shows: the digits beyond are noise of its arithmetic
    return value.strip() if isinstance(value, str) else value
