"""A CSV file, a workbook's sheet or a DataFrame as rows of cells: its header, and each job field's column."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.errors import FileFault, InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.quantities import (
    FRACTION,
    NANOSECONDS,
    PLAIN,
    RATE,
    SECONDS,
    Measure,
    measure_of_kind,
    quantity,
)
from ddcopt.formats.reading import encoding_of, read_bytes
from ddcopt.importers.account import Account
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS, MAX_TIME

_PLAIN_KINDS = ("cpu", "memory", "storage", "accelerator")
MOMENTS = ("release", "start", "end", "due")
_MEASURES: dict[str, Measure | None] = {
    **dict.fromkeys(("name", "after", "share_hosts")),
    **dict.fromkeys(("work", "estimate", *MOMENTS), SECONDS),
    **dict.fromkeys(("hot_share", "hot_access", "cross_rack_slowdown"), FRACTION),
    "traffic": RATE,
    "max_latency": NANOSECONDS,
    **dict.fromkeys(("sensitivity", "weight", "workers"), PLAIN),
}
_OTHER_TITLES = {
    "name": "job jobname jobid id task",
    "work": "duration runtime elapsed",
    "demand.cpu": "cpus cores cpucores vcpu vcpus ncpus numcpu numcpus cpunum numcores",
    "demand.memory": "mem ram",
    "demand.storage": "disk",
    "demand.accelerator": "accelerators gpu gpus ngpu ngpus numgpu numgpus gpunum",
    "release": "releasetime arrival arrivaltime submit submittime submitted",
    "start": "starttime started",
    "end": "endtime ended finish finished",
    "due": "duedate duetime deadline",
    "after": "dependson dependencies predecessors",
    "weight": "jobweight",
    "workers": "nworkers numworkers workernum workercount nodes nnodes numnodes nodenum nodecount allocnodes",
}
# The words by which a title says that its amounts are those of each worker, or of all together.
SCOPE = re.compile(r"(?P<each>(?:per|each|/)[\s_-]*(?:worker|node|host))|(?P<total>total|in[\s_]all)", re.I)
# A priority of 1 is the highest in some tables and the lowest in others, and 2 is rarely twice 1.
_RANK = re.compile(r"prio|nice|qos|urgency|importance")
_IN_BRACKETS = re.compile(r"(.+?)\s*[(\[]\s*(?:in )?(.*?)\s*[)\]]", re.DOTALL)
_LAST_WORD = re.compile(r"(.+?)[\s_-]+(?:in[\s_])?([^\s_-]+)", re.DOTALL)

_NO_LETTER_OR_DIGIT = re.compile(r"[\W_]")
_NUMBERED = re.compile(r"#[1-9]\d{0,4}")
# A number with perhaps a short unit, a duration or a timestamp; not a title such as "95th percentile".
_VALUE = re.compile(r"(?:[-+.,]|PT?)?\d[\d\s.,:/+-]*(?:[^\W\d]{1,3}[\d\s.,:/+-]+){0,4}(?:[^\W\d]{1,7}|%)?")

NumberedRows = Iterator[tuple[int, list[Any]]]
# How many cells of a row are titles that the reader knows; None for a row that is surely data.
_TitleCounter = Callable[[list[str]], int | None]
_NOT_A_TABLE = "is not a table in text or an .xlsx workbook; for text, name its --encoding"
UNCOMPUTED = "a formula without a stored value"
HEADER_AMONG = 100  # the rows at the top of a file that are searched for its header and delimiter
_RATED_LENGTH = 100_000  # of a line when its delimiter is sought; the csv module refuses longer cells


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
        return dropwhile(lambda numbered: numbered[0] <= self.header_row, self.every_row())

    def find_header(self, count_titles: _TitleCounter, given_row: int | None) -> None:
        """Take `given_row` as the header, or else the first row with the most known titles, or the widest.

        The header stands above the first row that is surely data. Row 0 means that there is no header.
        """
        top: dict[int, list[str]] = {}
        with suppress(InputError):  # a fault further down; `rows` raises it again
            for row, cells in islice(self.every_row(), max(HEADER_AMONG, given_row or 0)):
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


class Column(NamedTuple):
    """Where a field stands in a table, and how its cells are read."""

    field: str
    position: int
    title: str
    measure: Measure | None = None  # None for text
    unit: Decimal | None = None  # the factor for a bare number


class Percentage(float):
    """A number that a workbook shows as a percentage: 0.2 for 20%."""


def read_table(
    source: Any,
    count_titles: _TitleCounter,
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
        raise FileFault("is an old or encrypted Excel file; save it as .xlsx or .csv")
    if content.startswith(b"PK\x03\x04"):
        sheets = {title: RawTable(rows.__iter__) for title, rows in _sheets(source, bytes(content)).items()}
        for table in sheets.values():
            table.find_header(count_titles, header_row)
        table = _chosen_sheet(sheets, sheet, account)
    elif sheet is not None:
        raise FileFault("--sheet applies to a workbook, and this is a text file")
    else:
        _refuse_too_many_rows(max(content.count(b"\n"), content.count(b"\r")))
        table = _text_table(_as_utf8(content, encoding, account), delimiter, count_titles)
        table.find_header(count_titles, header_row)
    for row, cells in table.every_row():
        if row > table.header_row or (row == table.header_row and table.has_header):
            break
        account.count("unused", "rows above the header", " ".join(map(cell_text, filter(None, cells)))[:60])
    if not table.has_header:
        account.assume("the table has no header; --header-row names one")
    if not table.header:
        raise FileFault(f"row {header_row} is empty" if header_row else "the table is empty")
    return table


class ColumnFinder:
    """Finds the job fields in a header, for a data centre with these `kinds`.

    `mapped` and `units` are the options `--column` and `--unit`. `names` gives the field for each of its own
    titles, and `synonyms` for the titles of other tools.
    """

    def __init__(self, kinds: Iterable[str], mapped: Mapping[str, str], units: Mapping[str, Any]) -> None:
        self.names: dict[str, str] = {}
        for kind in (*sorted(kinds), *_PLAIN_KINDS):
            self.names[plain_title(kind)] = f"demand.{kind}"
            for group in ("demand", "bandwidth", "requires"):
                for title in (group + kind, kind + group):
                    self.names[plain_title(title)] = f"{group}.{kind}"
        self.names |= {plain_title(field): field for field in _MEASURES}
        self.names.pop("", None)
        self.synonyms = {title: field for field, titles in _OTHER_TITLES.items() for title in titles.split()}
        self.mapped = {self._option_field("--column", field): title or "" for field, title in mapped.items()}
        self.units = {self._option_field("--unit", field): unit for field, unit in units.items()}

    def count_titles(self, cells: list[str]) -> int | None:
        """How many of a row's cells are titles of job fields; None for a row that is surely data.

        Only a table whose work is given by position, as in `--column 'work=#3'`, can do without a header.
        """
        numbered = {
            field: int(title[1:]) - 1 for field, title in self.mapped.items() if _NUMBERED.fullmatch(title)
        }
        mapped = {
            plain_title(title) for field, title in self.mapped.items() if title and field not in numbered
        }
        count = sum(1 for cell in set(cells) if plain_title(cell) in mapped or self._any_field(cell))
        # pandas gives columns without titles their numbers as a header.
        numbers_the_columns = len(cells) > 1 and cells == [str(at) for at in range(len(cells))]
        if numbered.keys().isdisjoint(("work", "end")) or numbers_the_columns:
            return count
        filled = {
            field: cells[at] for field, at in numbered.items() if at < len(cells) and _measure_of(field)
        }
        with_values = {field for field, cell in filled.items() if _VALUE.fullmatch(cell[:200])}
        return None if with_values & {"work", "end"} or (with_values and not count) else count

    def find(self, header: Sequence[str], account: Account) -> dict[str, Column]:
        """Each field's column. An option wins over a field's name, and its name over a synonym."""
        positions = {field: _position(title, header) for field, title in self.mapped.items() if title}
        taken = set(positions.values())
        for titles in (self.names, self.synonyms):
            claims: dict[str, list[int]] = {}
            for position, title in enumerate(header):
                field = self._field(title, titles)
                if field and position not in taken and field not in positions and field not in self.mapped:
                    claims.setdefault(field, []).append(position)
            for field, claimants in claims.items():
                if len(claimants) > 1:
                    named = " and ".join(f"{header[p]!r} (#{p + 1})" for p in claimants[:5])
                    raise FileFault(
                        f"the columns {named} could each be {short_name(field)}; "
                        f"settle it with --column '{short_name(field)}=#{claimants[0] + 1}'"
                    )
                positions[field] = claimants[0]
                taken.add(claimants[0])
                if titles is self.synonyms:
                    account.assume(f"the column {header[claimants[0]]!r} is {short_name(field)}")
        for position, title in enumerate(header if "workers" in positions else ()):
            field = self._any_field(_without_scope(title)) or ""
            if "." in field and position not in taken and field not in positions and field not in self.mapped:
                positions[field] = position
        for field in self.units.keys() - positions.keys():
            raise FileFault(f"--unit {short_name(field)}: no column holds that field")
        return {field: self._column(field, at, header[at], account) for field, at in positions.items()}

    def hint_for(self, title: str, found: Mapping[str, Column]) -> str:
        """For an unused column that looks like a field which has none."""
        if "weight" not in found and _RANK.search(plain_title(title)):
            return " (a rank is no weight; if twice the number counts twice, give --column weight=...)"
        words = [plain_title(title), *map(plain_title, re.split(r"[\W_]+", title[:200])[:1])]
        lacking = (short_name(field) for field in self.names.values() if field not in found)
        free = [name for name in lacking if "." not in name]
        for word in words:
            field = short_name(self.names.get(word) or self.synonyms.get(word) or "")
            if field in free:
                return f" (--column {field}=... would use it)"
        near = get_close_matches(words[0], free, n=1, cutoff=0.75)
        return f" (did you mean {near[0]!r}?)" if near else ""

    def _any_field(self, title: str) -> str | None:
        return self._field(title, self.names) or self._field(title, self.synonyms)

    def _field(self, title: str, titles: Mapping[str, str]) -> str | None:
        if len(title) > 200:
            return None
        if plain_title(title) in titles:
            return titles[plain_title(title)]
        if bracketed := _IN_BRACKETS.fullmatch(title):
            return titles.get(plain_title(bracketed[1]))
        worded = _LAST_WORD.fullmatch(title)
        if worded and plain_title(worded[1]) in titles:
            field = titles[plain_title(worded[1])]
            measure = _measure_of(field)
            return field if measure and worded[2].lower() in measure.factors else None
        dotted = re.fullmatch(r"(demand|bandwidth|requires)\.(\S+)", title, re.I)
        return f"{dotted[1].lower()}.{dotted[2]}" if dotted and titles is self.names else None

    def _option_field(self, option: str, word: str) -> str:
        field = self._any_field(word)
        if field is None:
            known = {short_name(field) for field in self.names.values()}
            raise InputError(f"{option}: {word!r} is not a job field" + did_you_mean(word, sorted(known)))
        return field

    def _column(self, field: str, position: int, title: str, account: Account) -> Column:
        name = short_name(field)
        measure = _measure_of(field)
        unit = self.units.get(field)
        if measure is None:
            if unit is not None:
                raise InputError(f"--unit {name}: that field is text and has no unit")
            return Column(field, position, title)
        if unit is None:
            unit = _unit_in(_without_scope(title) if "." in field else title, measure)
            if field in MOMENTS and unit and unit.upper() in ("UTC", "GMT", "LOCAL"):
                unit = None
        try:
            factor = _factor(str(unit), measure, field in self.units) if unit is not None else None
        except ValueError as error:
            if field in self.units:
                raise InputError(f"--unit {name}={unit} {error}") from None
            raise FileFault(
                f"the column {title!r} {error}; settle it with --unit {name}=UNIT, or --unit {name}= for none"
            ) from None
        if factor not in (None, 1) and field not in self.units:
            account.assume(f"the column {title!r} is in {unit}; --unit changes that")
        return Column(field, position, title, measure, factor)


def find_delimiter(lines: Sequence[str], rate: Callable[[list[str]], Any]) -> str:
    """The delimiter that gives the best row, and among equals the best further rows.

    `rate` says how much a row's cells look like what the reader expects. `csv.Sniffer` is of no use here,
    since it fails on a title or a prompt above the header.
    """

    def ratings(delimiter: str) -> list[Any]:
        # Each line is split alone, so that a stray quotation mark cannot swallow the others.
        rows = (
            next(csv.reader([line[:_RATED_LENGTH]], delimiter=delimiter, skipinitialspace=True))
            for line in lines
        )
        return sorted((rate(list(map(str.strip, cells))) for cells in rows), reverse=True)

    return max(",;\t|", key=ratings)


def split_lines(lines: Iterable[str], delimiter: str) -> NumberedRows:
    """The rows of CSV text that are not blank, numbered from 1."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row = 0
    try:
        for row, cells in enumerate(reader, 1):
            if any(map(str.strip, cells)):
                yield row, cells
    except csv.Error as error:
        cause = f"a quotation mark is out of place or never closed, or a cell is too long ({error})"
        raise FileFault(f"row {row + 1}: {cause}") from None


def cell_text(cell: Any) -> str:
    """A cell as the text that its writer meant."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # one empty cell turns a column of job numbers into floats
    return str(cell)


def plain_title(title: str) -> str:
    """A title without its case, spaces and punctuation."""
    return _NO_LETTER_OR_DIGIT.sub("", title[:200].casefold())


def plain_titles(titles: Iterable[str]) -> list[str]:
    """Each title as `plain_title` spells it."""
    return list(map(plain_title, titles))


def list_titles(header: Sequence[str]) -> str:
    """The titles of a header, for an error message."""
    return "its columns are: " + ", ".join(repr(title[:40]) for title in header[:40])


def short_name(field: str) -> str:
    """A field as users name it."""
    return field.removeprefix("demand.")


def _text_table(text: bytes, given_delimiter: str | None, count_titles: _TitleCounter) -> RawTable:
    def lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", newline="")

    def every_row() -> NumberedRows:
        for row, cells in split_lines(lines(), delimiter):
            yield row, _within_width(row, list(map(str.strip, cells)))

    if given_delimiter is None:
        top = list(islice(filter(str.strip, lines()), HEADER_AMONG))
        delimiter = find_delimiter(top, lambda cells: (count_titles(cells) or 0, len(cells)))
    else:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(given_delimiter, given_delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be one character, or tab, not {delimiter!r}")
    return RawTable(every_row, delimiter)


def _as_utf8(content: bytearray, given_encoding: str | None, account: Account) -> bytes:
    """The table's text as UTF-8, which takes as little as a quarter of the memory of an `io.StringIO`."""
    try:
        encoding = given_encoding or encoding_of(content)
        text = content.decode(encoding)
    except (LookupError, ValueError) as error:
        raise FileFault(f"{_NOT_A_TABLE} ({error})") from None
    if "\0" in text and not given_encoding:
        raise FileFault(_NOT_A_TABLE)
    if encoding == "cp1252" and not given_encoding:
        account.assume("the text is Windows-1252; --encoding names another")
    return text.encode(errors="replace")


def _frame_table(frame: Any, count_titles: _TitleCounter) -> RawTable:
    _refuse_too_many_rows(len(frame))
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    # NumPy's own text for a float32 is its shortest; as a Python float, 0.1 would grow digits.
    narrow = {title: str for title, dtype in frame.dtypes.items() if str(dtype).lower() == "float32"}
    cells = frame.astype(narrow).astype(object).where(frame.notna(), "")

    def every_row() -> NumberedRows:
        return _filled(list(map(_frame_cell, row)) for row in cells.to_numpy())

    header = [str(title).strip() for title in frame.columns]
    return RawTable(every_row, header=header, known_titles=count_titles(header) or 0)


def _frame_cell(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set) or getattr(cell, "ndim", 0) > 0:
        return tuple(map(cell_text, sorted(cell) if isinstance(cell, set) else cell)) or ""
    return cell.strip() if isinstance(cell, str) else cell


def _sheets(path: PathLike, content: bytes) -> dict[str, list[tuple[int, list[Any]]]]:
    import openpyxl  # here, since it is slow to load and only workbooks need it

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise FileFault(f"unpacks to more than the limit of {MAX_FILE_BYTES:,} bytes")
            values = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            pairs = zip(values.worksheets, formulas.worksheets, strict=True)
            return {pair[0].title: list(_filled(_sheet_rows(*pair))) for pair in pairs}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        if Path(path).suffix == ".ods":
            raise FileFault("is an .ods file; save it as .xlsx or .csv") from None
        raise FileFault(f"is not a readable .xlsx workbook ({error})") from None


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


def _chosen_sheet(sheets: dict[str, RawTable], name: str | None, account: Account) -> RawTable:
    """The sheet of that name, or else the only one whose header looks right."""
    if name is not None:
        for title, table in sheets.items():
            if title.casefold() == name.casefold():
                return table
        raise FileFault(f"has no sheet {name!r}" + did_you_mean(name, sheets))
    if not sheets:
        raise FileFault("the workbook has no sheet")
    best = max(sheets.values(), key=lambda table: (table.known_titles, bool(table.header)))
    rivals = [repr(title) for title in sheets if sheets[title].known_titles >= min(2, best.known_titles)]
    if best.known_titles and len(rivals) > 1:
        raise FileFault(f"the sheets {', '.join(rivals)} all look like it; pick with --sheet")
    for title, table in sheets.items():
        if table is not best and table.header:
            account.state("unused", f"the sheet {title!r}")
    return best


def _filled(rows: Iterable[Sequence[Any]]) -> NumberedRows:
    """The rows of a workbook or a DataFrame that are not empty, numbered from 1."""
    for row, cells in enumerate(rows, 1):
        _refuse_too_many_rows(row)
        if cells.count("") < len(cells):
            yield row, _within_width(row, list(cells))


def _within_width(row: int, cells: list[Any]) -> list[Any]:
    if len(cells) > MAX_TABLE_COLUMNS:
        raise FileFault(f"row {row} has more than {MAX_TABLE_COLUMNS:,} cells, past the limit")
    return cells


def _refuse_too_many_rows(count: int) -> None:
    if count > MAX_TABLE_ROWS:
        raise FileFault(f"has more than {MAX_TABLE_ROWS:,} rows, past the limit")


def _measure_of(field: str) -> Measure | None:
    """What a job field such as `work` or `demand.cpu` measures; None if it is text."""
    group, _, kind = field.partition(".")
    if not kind:
        return _MEASURES[field]
    return {"demand": measure_of_kind(kind), "bandwidth": RATE, "requires": None}[group]


def _factor(unit: str, measure: Measure, is_option: bool) -> Decimal | None:
    """The factor of a unit; None for no unit. An option may also give a plain factor, as in 0.01 or 4KiB."""
    if unit in ("", "-", "s/ns"):
        return None
    if not (is_option and re.match(r"[-+.\d]", unit)):
        return measure.factor(unit)
    factor = quantity(unit, measure)
    if not 0 < factor <= MAX_TIME:
        raise ValueError(f"must be a factor above 0 and at most {MAX_TIME:,}")
    return factor


def _without_scope(title: str) -> str:
    return SCOPE.sub("", title[:200]).strip(" _-")


def _unit_in(title: str, measure: Measure) -> str | None:
    if bracketed := _IN_BRACKETS.fullmatch(title[:200]):
        return bracketed[2]
    worded = _LAST_WORD.fullmatch(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title[:200]))
    return worded[2] if worded and worded[2].lower() in measure.factors else None


def _position(title: str, header: Sequence[str]) -> int:
    """The column with this title, or with this number after a #."""
    matches = [at for at, other in enumerate(header) if other == title] or [
        at for at, other in enumerate(header) if other and plain_title(other) == plain_title(title)
    ]
    if _NUMBERED.fullmatch(title) and int(title[1:]) <= len(header) and title not in header:
        return int(title[1:]) - 1
    if not matches:
        raise FileFault(f"has no column {title!r}{did_you_mean(title, header)}\n{list_titles(header)}")
    if len(matches) > 1:
        raise FileFault(f"several columns are named {title!r}; name one by number: #{matches[0] + 1}")
    return matches[0]
