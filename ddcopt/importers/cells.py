"""Reading the cells of a table. What one cell leaves open (1,234 or 01/02/2024), the others settle."""

import numbers
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal
from functools import cache, lru_cache, partial
from typing import Any

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.quantities import BYTES, SECONDS, Measure, decimal_mark_shown_by, split_quantity
from ddcopt.importers.account import Account
from ddcopt.importers.columns import MOMENTS, Column, folded, listed, short
from ddcopt.importers.grid import UNCOMPUTED, Grid, read_grid, text_of
from ddcopt.importers.times import (
    DATE_ORDERS,
    Clock,
    date_order_shown_by,
    on_its_clock,
    seconds_in,
    spelled_duration,
    timestamp,
)
from ddcopt.problem.limits import MAX_AMOUNT, MAX_TIME

_BLANKS = {"na", "n/a", "nan", "nat", "null", "none", "-", "–", "—", "\\n"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_LATEST_IN_SECONDS = 10**11  # the year 5138 as seconds since 1970, but 1973 as milliseconds
_SERIAL_DATES = (36_526, 54_789)  # 2000 to 2050, as spreadsheets count days
_DAY = 86_400
_BARE = re.compile(r"[\d.,]+")
_AS_FLOATS_HOLD = Context(prec=15)
_TOTALS = {"total", "totals", "total:", "grand total", "subtotal"}


class Cells:
    """Yields each row's values by field, without the empty ones. Rows with a bad cell go to the account."""

    def __init__(
        self,
        grid: Grid,
        columns: Mapping[str, Column],
        account: Account,
        decimal: str | None = None,
        date_order: str | None = None,
        whole_numbers: bool = False,
    ) -> None:
        if decimal not in (None, *_MARKS):
            raise InputError(f"--decimal must be comma or point, not {decimal!r}")
        if date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order must be one of {', '.join(DATE_ORDERS)}, not {date_order!r}")
        self.grid, self.columns, self.account = grid, columns, account
        self.clock: Clock | None = None
        self._mark = cache(lambda: _MARKS[decimal] if decimal else self._shown(decimal_mark_shown_by, None))
        self._date_order = cache(lambda: date_order or self._shown(date_order_shown_by, MOMENTS))
        self._shows_marks, self._whole_numbers = False, whole_numbers
        self._bare_moments: dict[str, tuple[Decimal, Decimal, bool]] = {}  # least, most, any fraction
        self._readers = [(column, self._reader(column)) for column in columns.values()]

    def rows(self, required: tuple[str, ...] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
        account, header = self.account, self.grid.header
        titles = [folded(title) for title in header]
        for number, cells in self.grid.rows():
            if folded(text_of(cells[0])) == titles[0] and [folded(text_of(c)) for c in cells] == titles:
                account.count("unused", "rows that repeat the header", f"row {number}")
                continue
            if self.grid.delimiter and str(cells[0]).startswith("#") and not any(cells[1:]) and titles[1:]:
                account.count("unused", "comment rows", f"row {number}")
                continue
            account.rows += 1
            if self.grid.delimiter and any(cells[len(header) :]):
                account.reject([self._overlong(number, len(cells))])
                continue
            if fault := totals_fault(number, self._label(cells)):
                account.reject([fault])
                continue
            if len(cells) < len(header):
                if self.grid.delimiter:
                    account.count("assumed", "rows that end early, with the rest empty", f"row {number}")
                cells = [*cells, *[""] * (len(header) - len(cells))]
            values, faults = {}, []
            for column, read in self._readers:
                cell = cells[column.position]
                try:
                    if (value := None if cell == "" else read(cell)) is not None:
                        values[column.field] = value
                    elif column.field in required:
                        raise ValueError("is no value" if cell else "is empty")
                except ValueError as error:
                    shown = f"{reprlib.repr(text_of(cell))} " if cell != "" else ""
                    cause = str(error).replace("FIELD", short(column.field))
                    faults.append(f"row {number}, column {column.title!r}: {shown}{cause}")
            if faults:
                account.reject(faults)
            else:
                yield number, values
        self._refuse_serial_dates()

    def _label(self, cells: Sequence[Any]) -> Any:
        """The row's name, or else its first cell that is not empty."""
        name = self.columns.get("name")
        if name is not None and name.position < len(cells) and cells[name.position] != "":
            return cells[name.position]
        return next(cell for cell in cells if cell != "")

    def _refuse_serial_dates(self) -> None:
        """A date that lost its format is a count of days, which would pass for seconds."""
        seen = self._bare_moments
        if not seen or not all(_SERIAL_DATES[0] <= s[0] and s[1] < _SERIAL_DATES[1] for s in seen.values()):
            return
        field = next(iter(seen))
        in_seconds = " ".join(f"--unit {field}=s" for field in seen)
        doubt = f"times such as {seen[field][0]} in the column {self.columns[field].title!r}"
        in_days = " ".join(f"--unit {field}=d" for field in seen) + " --rebase"
        if any(has_fraction for _, _, has_fraction in seen.values()):
            raise InputError(
                f"{self.account.source}: {doubt} could be a spreadsheet's dates; settle it with {in_days}, "
                f"or with {in_seconds} if they are seconds"
            )
        self.account.state("assumed", f"{doubt} are seconds; for a spreadsheet's dates give {in_days}")

    def _overlong(self, number: int, count: int) -> str:
        return (
            f"row {number}: has {count} cells and the header {len(self.grid.header)}; "
            f"a cell with a {self.grid.delimiter!r} in it needs quotation marks"
        )

    def _shown(self, shown_by: Callable[[str], str | None], fields: tuple[str, ...] | None) -> str | None:
        """The one convention that the cells show; None if they show none, or several."""
        positions = [
            c.position for c in self.columns.values() if c.measure and (fields is None or c.field in fields)
        ]
        shown = {
            shown_by(cells[position])
            for _, cells in self.grid.rows()
            for position in positions
            if position < len(cells) and isinstance(cells[position], str)
        } - {None}
        if fields is None:
            self._shows_marks = bool(shown)
        return shown.pop() if len(shown) == 1 else None

    def _mark_for(self, text: str) -> str | None:
        mark = self._mark()
        if mark is None and self._whole_numbers:
            return "." if "," in text else ","
        if mark is None and "." in text and not self._shows_marks and self.grid.delimiter != ";":
            self.account.state("assumed", "a point, as in 1.234, is a decimal point; --decimal changes that")
            return "."
        return mark

    def _reader(self, column: Column) -> Callable[[Any], Any]:
        if column.measure is None:
            return _text
        remembered = lru_cache(maxsize=4096, typed=True)(partial(self._value, column))
        return lambda cell: remembered(cell if cell.__hash__ else str(cell))

    def _value(self, column: Column, cell: Any) -> Decimal | None:
        if isinstance(cell, str) and cell.lower() in _BLANKS:
            self.account.state("assumed", f"{cell!r} stands for an empty cell")
            return None
        if cell == UNCOMPUTED:
            raise ValueError("cannot be read; open the workbook in a spreadsheet program and save it")
        if column.field in MOMENTS:
            return self._moment(column, cell)
        value = self._duration(column, cell) if column.measure is SECONDS else self._number(column, cell)
        most = MAX_AMOUNT if "." in column.field else MAX_TIME
        if value < 0:
            raise ValueError("is negative")
        if value > most:
            raise ValueError(
                f"is above the limit of {most:,}; if it is in a smaller unit, give --unit FIELD=UNIT"
            )
        return value

    def _number(self, column: Column, cell: Any) -> Decimal:
        assert column.measure is not None
        if isinstance(cell, str):
            number, unit = split_quantity(cell, partial(self._mark_for, cell))
        elif isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool):
            number, unit = Decimal(str(cell if isinstance(cell, int | Decimal) else float(cell))), ""
        else:
            raise ValueError("is not a number")
        if not number.is_finite():
            raise ValueError("is not a finite number")
        if len(number.as_tuple().digits) > 15 and (meant := _without_noise(number)) != number:
            # Otherwise 475.00000000000006 s would be rounded up to 476 ticks.
            self.account.state("rounded", "the noise of binary floats, as in 0.30000000000000004, is removed")
            number = meant
        factor = column.measure.factor(unit) if unit else column.unit
        if column.measure is BYTES and factor not in (None, 1):
            self.account.state("assumed", "sizes go in steps of 1024, and GB and GiB are the same")
        return number if factor is None else number * factor

    def _duration(self, column: Column, cell: Any) -> Decimal:
        if isinstance(cell, time):
            cell = datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min
        if isinstance(cell, timedelta):
            return seconds_in(cell)
        try:
            return self._number(column, cell)
        except ValueError as error:
            unclear = "--decimal" in str(error)
            if (
                not unclear
                and isinstance(cell, str)
                and (span := spelled_duration(cell, column.unit)) is not None
            ):
                return span
            raise

    def _moment(self, column: Column, cell: Any) -> Decimal:
        clock: Clock = "numbers"
        if isinstance(cell, date):
            seconds, clock = on_its_clock(
                cell if isinstance(cell, datetime) else datetime.combine(cell, time())
            )
        else:
            try:
                seconds = self._duration(column, cell)
            except ValueError as error:
                if not isinstance(cell, str) or "settle it" in str(error):
                    raise
                seconds, clock = on_its_clock(timestamp(cell, self._date_order))
            else:
                seconds = self._as_counted(column, cell, seconds)
        if abs(seconds) > (_LATEST_IN_SECONDS if clock == "numbers" and column.unit is None else MAX_TIME):
            raise ValueError("is too large for seconds; if it is in a smaller unit, give --unit FIELD=ms")
        self.clock = self.clock or clock
        if clock != self.clock:
            raise ValueError(f"does not go with the earlier times, which are {self.clock}")
        return seconds

    def _as_counted(self, column: Column, cell: Any, seconds: Decimal) -> Decimal:
        if column.unit == _DAY and abs(seconds) <= MAX_TIME and (rounded := round(seconds, 3)) != seconds:
            self.account.state("rounded", "times in days, to the nearest millisecond")
            return rounded
        if column.unit is None:
            is_bare = not isinstance(cell, str | time | timedelta) or _BARE.fullmatch(str(cell))
            seconds_seen = seconds if is_bare else Decimal(0)
            least, most, fraction = self._bare_moments.get(column.field, (seconds_seen, seconds_seen, False))
            fraction = fraction or seconds != seconds.to_integral_value()
            self._bare_moments[column.field] = min(least, seconds_seen), max(most, seconds_seen), fraction
        return seconds


def _without_noise(number: Decimal) -> Decimal:
    """A fraction that is short once cut to the 15 digits that a float holds; any other number as it is."""
    rounded = number.normalize(_AS_FLOATS_HOLD)
    is_noise = number != number.to_integral_value() and len(rounded.as_tuple().digits) <= 12
    return rounded if is_noise else number


def totals_fault(row: int, label: Any) -> str | None:
    if isinstance(label, str) and label.lower() in _TOTALS:
        return f"row {row}: {label!r} looks like a row of totals; remove or rename it"
    return None


def _text(cell: Any) -> Any:
    if cell == UNCOMPUTED:
        raise ValueError("cannot be read; open the workbook in a spreadsheet program and save it")
    # macOS may store an accent apart from its letter, and a name must match wherever it was typed.
    return cell if isinstance(cell, tuple) else unicodedata.normalize("NFC", text_of(cell))


def words_in(cell: str | tuple[str, ...], known: Mapping[str, Any] | set[str]) -> tuple[str, ...]:
    """The items of a list in one cell. A known item may itself hold a separator or a space."""
    if isinstance(cell, tuple):
        return cell
    if cell in known:
        return (cell,)
    if cell.lower() in _BLANKS:
        return ()
    words: list[str] = []
    for piece in re.split(r"[;,|\n]", cell.strip("[]")):
        piece = piece.strip() if piece.strip() in known else piece.strip(" \t\r'\"")
        if piece not in known and re.fullmatch(r"\d+\.0", piece) and piece[:-2] in known:
            piece = piece[:-2]  # pandas writes a column of job numbers with gaps as floats
        spaced = piece.split()
        words += [piece] if piece and (piece in known or not any(w in known for w in spaced)) else spaced
    return tuple(dict.fromkeys(words))


def fixed_columns(
    path: PathLike,
    layout: Mapping[str, tuple[str, Measure | None]],
    optional: tuple[str, ...],
    what: str,
    account: Account,
) -> Cells:
    """The cells of a trace whose columns are known: by title, the field and what it measures."""
    wanted = {folded(title) for title in layout}
    grid = read_grid(path, lambda titles: len(wanted.intersection(map(folded, titles))), account)
    titles = [folded(title) for title in grid.header]
    if missing := [title for title in layout if folded(title) not in titles and title not in optional]:
        raise InputError(
            f"{path}: is not {what}: it lacks {', '.join(missing)}. `ddcopt import table` reads other "
            f"tables of jobs\n{listed(grid.header)}"
        )
    columns = {}
    for title, (field, measure) in layout.items():
        if titles.count(folded(title)) > 1:
            raise InputError(f"{path}: has the column {title!r} twice")
        if folded(title) in titles:
            columns[field] = Column(field, titles.index(folded(title)), title, measure)
    if unused := [repr(title[:60]) for title in grid.header if title and folded(title) not in wanted]:
        account.state("unused", f"the column{'s' * (len(unused) > 1)} {', '.join(unused)}")
    return Cells(grid, columns, account, whole_numbers=True)
