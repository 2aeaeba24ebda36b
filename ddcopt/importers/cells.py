"""Reading the cells of a table. What one cell leaves open (1,234 or 01/02/2024), the others settle."""

import numbers
import re
import reprlib
import unicodedata
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Context, Decimal
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from operator import eq
from typing import Any

from ddcopt.errors import FileFault, InputError
from ddcopt.formats.quantities import (
    BYTES,
    DAY,
    FAR_FROM_1970,
    FRACTION,
    HOUR,
    SECONDS,
    Clock,
    Seconds,
    date_order_shown_by,
    decimal_mark_shown_by,
    natural_order,
    parse_duration,
    parse_timestamp,
    seconds_and_clock,
    seconds_in,
    show_moment,
    split_quantity,
)
from ddcopt.importers.account import Account
from ddcopt.importers.options import check_date_order
from ddcopt.importers.raw_table import (
    MOMENTS,
    UNCOMPUTED,
    Column,
    Percentage,
    RawTable,
    cell_text,
    plain_title,
    plain_titles,
    short_name,
)
from ddcopt.problem.limits import MAX_AMOUNT, MAX_TIME

RowValues = dict[str, Any]  # by field, without the empty cells
_BLANKS = {"na", "n/a", "nan", "nat", "null", "none", "-", "–", "—", "\\n"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_LATEST_IN_SECONDS = 10**11  # the year 5138 as seconds since 1970, but 1973 as milliseconds
_SERIAL_DATES = (36_526, 54_789)  # 2000 to 2050, as spreadsheets count days
_EVENTS = ("release", "start", "end")  # in the order in which they happen
_BARE = re.compile(r"[\d.,]+")
_AS_FLOATS_HOLD = Context(prec=15)  # the decimal digits that survive in a binary float
_CELLS_REMEMBERED = 2**14  # of each column
_TOTALS = {"total", "totals", "total:", "grand total", "subtotal"}


class CellReader:
    """Turns the cells of a table's `columns` into values in ddcopt's units.

    `decimal`, `date_order` and `time_zone` are the options of those names. With `whole_numbers`, an unclear
    mark as in 1,234 groups thousands.
    """

    def __init__(
        self,
        table: RawTable,
        columns: Mapping[str, Column],
        account: Account,
        decimal: str | None = None,
        date_order: str | None = None,
        time_zone: tzinfo | None = None,
        whole_numbers: bool = False,
    ) -> None:
        if decimal not in (None, *_MARKS):
            raise InputError(f"--decimal must be comma or point, not {decimal!r}")
        self.table = table
        self.columns = columns
        self.account = account
        self._second_readings: dict[Decimal, Decimal] = {}  # of the times in an hour that comes twice
        self._time_zone = time_zone
        self._whole_numbers = whole_numbers
        self._titles = plain_titles(table.header)
        # The whole table is searched for a convention only when a cell is unclear.
        self._marks = cache(partial(self._conventions, decimal_mark_shown_by, columns))
        self._date_orders = cache(partial(self._conventions, date_order_shown_by, MOMENTS))
        self._given_mark = _MARKS.get(decimal or "")
        self._given_order = check_date_order(date_order)
        # By field, a time that could be a spreadsheet's date; None once any time could not.
        self._serial_dates: dict[str, Decimal] | None = {}
        self._readers = [(column, self._reader(column)) for column in columns.values()]

    def rows(
        self,
        required: tuple[str, ...] = (),
        on_bad_row: Callable[[RowValues], object] = lambda values: None,
        dispensable: tuple[str, ...] = (),
    ) -> Iterator[tuple[int, RowValues]]:
        """Each good row's number, and its values by field without the empty ones.

        A row with a bad cell is rejected, and `on_bad_row` gets the values of its other cells.
        A bad cell of a `dispensable` field is only counted.
        """
        account = self.account
        delimiter = self.table.delimiter
        titles = self._titles
        for row, cells in self.table.rows():
            if unused := self._why_no_data(cells):
                account.count("unused", unused, f"row {row}")
                continue
            account.rows += 1
            if delimiter and any(cells[len(titles) :]):
                advice = f"a cell with a {delimiter!r} in it needs quotation marks"
                account.reject(f"row {row}: has {len(cells)} cells and the header {len(titles)}; {advice}")
                continue
            if delimiter and len(cells) < len(titles):
                account.count("assumed", "rows that end early, with the rest empty", f"row {row}")
            cells = cells + [""] * (len(titles) - len(cells))
            values, faults = self._read_row(row, cells, required, dispensable)
            if faults:
                account.reject(*faults)
                on_bad_row(values)
            else:
                yield row, values
        self._refuse_serial_dates()

    def ranks(self) -> dict[int, int]:
        """By row, its place from 1 among the rows once they are sorted by their cells."""
        keys = {
            row: natural_order(" ".join(map(cell_text, cells)))
            for row, cells in self.table.rows()
            if not self._why_no_data(cells)
        }
        return {row: rank for rank, row in enumerate(sorted(keys, key=keys.__getitem__), 1)}

    def remove_placeholders(self, values: RowValues) -> list[str]:
        """Remove the times that stand for "never", such as a 0 among dates, and return their fields."""
        fields = [field for field in MOMENTS if field in values and self._is_zero(values[field])]
        if not fields or not self._other_times_are_dates:
            return []
        self.account.assume("a time of 0 among dates stands for an empty cell")
        for field in fields:
            del values[field]
        return fields

    def settle_repeated_hour(self, values: RowValues) -> None:
        """Where clocks go back and an hour comes twice, take the first reading that fits the row."""
        repeated = self._second_readings
        if not repeated or repeated.keys().isdisjoint(map(values.get, _EVENTS)):
            return
        fields = [field for field in _EVENTS if field in values]
        self.account.count("assumed", "rows in an hour that comes twice, read as the first that fits")
        first_readings: list[Decimal] = [values[field] for field in fields]
        readings = [(first, repeated.get(first, first)) for first in first_readings]
        for times in product(*readings):
            settled = dict(zip(fields, times, strict=True))
            if list(times) == sorted(times) and not self.disagreement(values | settled):
                values |= settled
                return

    def disagreement(self, values: RowValues) -> str | None:
        """The fault of a row whose work is not its end less its start."""
        if not ("end" in values and "start" in values and "work" in values):
            return None
        span = values["end"] - values["start"]
        difference = abs(values["work"] - span)
        slack = self._slack(values)
        if difference < slack:
            return None
        work, start, end = (self.columns[field].title for field in ("work", "start", "end"))
        settle = f"--column end= takes {work!r}, and --column work= takes the difference"
        if self.account.clock == "timestamps" and abs(difference - HOUR) < slack:
            settle = f"if the clocks changed, give --time-zone, as in Europe/Berlin; otherwise {settle}"
        return (
            f"the columns disagree: {work!r} is {show_moment(values['work'])}, and {end!r} "
            f"less {start!r} is {show_moment(span)}; {settle}"
        )

    def _slack(self, values: RowValues) -> Decimal:
        """The least difference that the rounding of the three cells, or a brief set-up, cannot explain."""
        work = values["work"]
        unit = self.columns["work"].unit or Decimal(1)
        work_step = unit / 10 if work % unit else unit
        in_minutes = self.account.clock != "numbers" and not (values["start"] % 60 or values["end"] % 60)
        return max(work / 100, work_step, Decimal(60 if in_minutes else 3))

    def _is_zero(self, seconds: Seconds) -> bool:
        # Printed as a local time, 0 falls within a day of 1 January 1970.
        return seconds <= (0 if self.account.clock == "numbers" else DAY)

    @cached_property
    def _other_times_are_dates(self) -> bool:
        """Whether the table has a date, and no time that is neither a date nor 0."""
        readers = [(column.position, read) for column, read in self._readers if column.field in _EVENTS]
        has_date = False
        for _, cells in self.table.rows():
            for position, read in readers:
                with suppress(ValueError, IndexError):  # a bad or missing cell is reported with its row
                    seconds = read(cells[position]) or 0
                    if seconds > FAR_FROM_1970:
                        has_date = True
                    elif not self._is_zero(seconds):
                        return False
        return has_date

    def _why_no_data(self, cells: list[Any]) -> str | None:
        """For a row that holds no data, what such rows are called."""
        titles = self._titles
        could_be_header = self.table.has_header and len(cells) == len(titles)
        if could_be_header and all(map(eq, map(plain_title, map(cell_text, cells)), titles)):
            return "rows that repeat the header"
        if self.table.delimiter and cells[0].startswith("#") and not any(cells[1:]) and titles[1:]:
            return "comment rows"
        return None

    def _read_row(
        self, row: int, cells: list[Any], required: tuple[str, ...], dispensable: tuple[str, ...]
    ) -> tuple[RowValues, list[str]]:
        name = cells[self.columns["name"].position] if "name" in self.columns else ""
        if fault := totals_fault(row, name if name != "" else next(cell for cell in cells if cell != "")):
            return {}, [fault]
        values = {}
        faults = []
        for column, read in self._readers:
            cell = cells[column.position]
            try:
                if cell is UNCOMPUTED:
                    raise ValueError("cannot be read; open the workbook in a spreadsheet program and save it")
                value = None if cell == "" else read(cell)
                if value is not None:
                    values[column.field] = value
                elif column.field in required:
                    raise ValueError("is no value" if cell else "is empty")
            except ValueError as error:
                if column.field in dispensable:
                    self.account.count("unused", f"unreadable cells of {column.title!r}", f"row {row}")
                    continue
                shown = f"{reprlib.repr(cell_text(cell))} " if cell != "" else ""
                cause = str(error).replace("FIELD", short_name(column.field))
                faults.append(f"row {row}, column {column.title!r}: {shown}{cause}")
        return values, faults

    def _refuse_serial_dates(self) -> None:
        """A date that lost its format is a count of days, which would pass for seconds."""
        if not self._serial_dates:
            return
        field, example = next(iter(self._serial_dates.items()))
        doubt = f"times such as {example} in the column {self.columns[field].title!r}"
        in_seconds = " ".join(f"--unit {field}=s" for field in self._serial_dates)
        in_days = " ".join(f"--unit {field}=d" for field in self._serial_dates) + " --rebase"
        if any(days % 1 for days in self._serial_dates.values()):
            raise FileFault(
                f"{doubt} could be a spreadsheet's dates; settle it with {in_days}, "
                f"or with {in_seconds} if they are seconds"
            )
        self.account.assume(f"{doubt} are seconds; for a spreadsheet's dates give {in_days}")

    def _conventions(self, shown_by: Callable[[str], str | None], fields: Container[str]) -> set[str | None]:
        """The conventions, such as decimal marks, that some cell of these fields shows beyond doubt."""
        positions = [c.position for c in self.columns.values() if c.measure and c.field in fields]
        shown: set[str | None] = set()
        for _, cells in self.table.rows():
            texts = (cells[at] for at in positions if at < len(cells) and isinstance(cells[at], str))
            shown.update(map(shown_by, texts))
        return shown - {None}

    def _mark_for(self, text: str) -> str | None:
        """The decimal mark of a number such as 1,234, if anything settles it."""
        mark = self._given_mark or _only(self._marks())
        if mark is None and self._whole_numbers:
            return "." if "," in text else ","
        if mark is None and "." in text and not self._marks() and self.table.delimiter != ";":
            self.account.assume("a point, as in 1.234, is a decimal point; --decimal changes that")
            return "."
        return mark

    def _reader(self, column: Column) -> Callable[[Any], Any]:
        if column.measure is None:
            return _yes_or_no if column.field == "share_hosts" else _text
        remembered = lru_cache(maxsize=_CELLS_REMEMBERED, typed=True)(partial(self._value, column))
        if self.table.delimiter:
            return remembered
        return lambda cell: remembered(cell if cell.__hash__ else str(cell))

    def _value(self, column: Column, cell: Any) -> Decimal | None:
        if isinstance(cell, str) and cell.lower() in _BLANKS:
            self.account.assume(f"{cell!r} stands for an empty cell")
            return None
        if column.field in MOMENTS:
            return self._moment(column, cell)
        value = self._duration(column, cell) if column.measure is SECONDS else self._number(column, cell)
        most = MAX_AMOUNT if "." in column.field or column.field == "weight" else MAX_TIME
        if value < 0:
            raise ValueError("is negative")
        if value > most:
            raise ValueError(f"is above the limit of {most:,}; for a smaller unit, give --unit FIELD=UNIT")
        if column.field == "workers" and value % 1:
            raise ValueError("is not a whole number")
        if column.field == "weight" and value % 1:
            raise ValueError(
                "is not a whole number; --unit weight=100 multiplies all weights by 100, "
                "and --column weight= ignores them"
            )
        return value

    def _number(self, column: Column, cell: Any) -> Decimal:
        assert column.measure is not None
        if isinstance(cell, str):
            number, unit = split_quantity(cell, partial(self._mark_for, cell))
        elif isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool):
            number = Decimal(str(cell if isinstance(cell, int | Decimal) else float(cell)))
            unit = ""
        else:
            raise ValueError("is not a number")
        if not number.is_finite():
            raise ValueError("is not a finite number")
        if len(str(number)) > 15 and (meant := _without_noise(number)) != number:
            # Otherwise 475.00000000000006 s would be rounded up to 476 ticks.
            self.account.state("rounded", "the noise of binary floats, as in 0.30000000000000004, is removed")
            number = meant
        if isinstance(cell, Percentage) and column.measure is FRACTION:
            return number  # the cell's own unit wins over the title's
        factor = column.measure.factor(unit) if unit else column.unit
        if column.measure is BYTES and factor not in (None, 1):
            self.account.assume("sizes go in steps of 1024, and GB and GiB are the same")
        return number if factor is None else column.measure.convert(number, factor)

    def _duration(self, column: Column, cell: Any) -> Decimal:
        if isinstance(cell, time):
            cell = datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min
        if isinstance(cell, timedelta):
            return seconds_in(cell)
        try:
            return self._number(column, cell)
        except ValueError as error:
            is_words = isinstance(cell, str) and "--decimal" not in str(error)
            duration = parse_duration(cell, column.unit) if is_words else None
            if duration is None:
                raise
            return duration

    def _moment(self, column: Column, cell: Any) -> Decimal:
        clock: Clock = "numbers"
        if isinstance(cell, date):
            seconds, clock = self._dated_moment(datetime.fromisoformat(cell.isoformat()))
        else:
            try:
                seconds = self._counted_moment(column, cell)
            except ValueError as error:
                if not isinstance(cell, str) or "settle it" in str(error):
                    raise
                moment = parse_timestamp(cell, lambda: self._given_order or _only(self._date_orders()))
                seconds, clock = self._dated_moment(moment)
        if abs(seconds) > (_LATEST_IN_SECONDS if clock == "numbers" and column.unit is None else MAX_TIME):
            raise ValueError("is too large for seconds; if it is in a smaller unit, give --unit FIELD=ms")
        self.account.note_clock(clock)
        return seconds

    def _dated_moment(self, moment: datetime) -> tuple[Decimal, Clock]:
        seconds, clock = seconds_and_clock(moment, self._time_zone)
        if self._time_zone:
            second_reading, _ = seconds_and_clock(moment.replace(fold=1), self._time_zone)
            if second_reading < seconds:
                raise ValueError(f"is no time in {self._time_zone}, where the clocks went forward over it")
            if second_reading > seconds:
                self._second_readings[seconds] = second_reading
        return seconds, clock

    def _counted_moment(self, column: Column, cell: Any) -> Decimal:
        """A time that is counted from the table's own zero, and not written as a date."""
        seconds = self._duration(column, cell)
        if column.unit == DAY and abs(seconds) <= MAX_TIME and round(seconds, 3) != seconds:
            self.account.state("rounded", "times in days, to the nearest millisecond")
            return round(seconds, 3)
        if column.unit is None and self._serial_dates is not None:
            if not (_BARE.fullmatch(str(cell)) and _SERIAL_DATES[0] <= seconds < _SERIAL_DATES[1]):
                self._serial_dates = None
            elif seconds % 1 or column.field not in self._serial_dates:
                self._serial_dates[column.field] = seconds
        return seconds


def totals_fault(row: int, label: Any) -> str | None:
    """The fault of a row whose label is a word such as "Total"; None for any other row."""
    if isinstance(label, str) and label.lower() in _TOTALS:
        return f"row {row}: {label!r} looks like a row of totals; remove or rename it"
    return None


def split_list(cell: str | tuple[str, ...], known: Mapping[str, Any] | set[str]) -> tuple[str, ...]:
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
        is_one_item = piece in known or not any(word in known for word in piece.split())
        words += [piece] if piece and is_one_item else piece.split()
    return tuple(dict.fromkeys(words))


def _only(conventions: set[str | None]) -> str | None:
    return next(iter(conventions)) if len(conventions) == 1 else None


def _without_noise(number: Decimal) -> Decimal:
    """A fraction that is short once cut to the 15 digits that a float holds; any other number as it is."""
    rounded = number.normalize(_AS_FLOATS_HOLD)
    is_noise = number != number.to_integral_value() and len(rounded.as_tuple().digits) <= 12
    return rounded if is_noise else number


def _yes_or_no(cell: Any) -> bool:
    word = cell_text(cell).lower()
    if word not in ("yes", "true", "1", "no", "false", "0", *_BLANKS):
        raise ValueError("is neither yes nor no")
    return word in ("yes", "true", "1")


def _text(cell: Any) -> Any:
    # macOS may store an accent apart from its letter, and a name must match wherever it was typed.
    return cell if isinstance(cell, tuple) else unicodedata.normalize("NFC", cell_text(cell))
