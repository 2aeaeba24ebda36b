"""The output of `sacct -P` or `sacct -p` as the values of one allocation after another.

sacct neither quotes nor escapes, so a `|` in a job's name or comment splits that cell in two,
and a line break splits the row.
"""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal
from itertools import chain, combinations_with_replacement, islice
from typing import Any

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.reading import read_lines
from ddcopt.importers import slurm_values
from ddcopt.importers.account import Account
from ddcopt.importers.columns import plain_title
from ddcopt.importers.raw_table import NumberedRows, split_lines
from ddcopt.importers.sacct_layout import find_layout, has_an_id, is_header
from ddcopt.importers.slurm_values import JOB_ID, STEP_ID
from ddcopt.importers.times import Clock, date_order_shown_by, parse_timestamp, seconds_and_clock
from ddcopt.problem.limits import MAX_LINE_LENGTH

# By field, as `plain_title` spells it. An empty cell gives no value, and a word of _NO_VALUE gives None.
Allocation = dict[str, Any]

_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("jobid", "jobidraw"), slurm_values.parse_job_id),
    **dict.fromkeys(("elapsed", "suspended"), slurm_values.parse_elapsed),
    **dict.fromkeys(("ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes"), slurm_values.parse_count),
    **dict.fromkeys(("elapsedraw", "timelimitraw"), slurm_values.parse_count),
    **dict.fromkeys(("alloctres", "reqtres"), slurm_values.parse_resources),
    "timelimit": slurm_values.parse_time_limit,
    "reqmem": slurm_values.parse_memory_request,
    "allocgres": slurm_values.parse_generic_resources,
    "nodelist": slurm_values.parse_node_list,
    "state": slurm_values.parse_state,
    "cluster": str,
}
DAY = 86_400
_MOMENTS = ("submit", "eligible", "start", "end")
_NO_VALUE = {"none", "unknown", "unlimited", "partition_limit", "invalid", "n/a"}
_FREE_TEXT = re.compile(r"(job)?name|\w*comment|constraints|submitline|workdir|extra|std\w+|wckey|container")
_EPOCH = datetime(1970, 1, 1)
_REAL_DATE = re.compile(r"\b1\d{9}\b|\b20\d\d-\d\d-\d\d")
_ID_AS_DECIMAL = re.compile(r"\d+\.0+")
_HEADER_AMONG = 100
_MOST_READINGS = 200


class SacctDump:
    """A dump that is read once, line by line, so that it may be a pipe or larger than memory.

    `titles` names the columns of a dump without a header. `kept_titles` are columns to pass on as text.
    `zone` is that of the times which name none.
    `positions` gives the column of each field, and `clock` the kind of the times once one has been read.
    """

    def __init__(
        self,
        path: PathLike,
        titles: list[str],
        kept_titles: list[str],
        date_order: str | None,
        zone: tzinfo | None,
        account: Account,
    ) -> None:
        self.account = account
        self.date_order = date_order
        self.zone = zone
        self.clock: Clock | None = None
        self._lines = read_lines(path)
        self._top = list(islice(self._lines, _HEADER_AMONG))
        self.layout = find_layout(self._top, titles, account.source)
        self.titles = self.layout.titles
        self.delimiter = self.layout.delimiter
        self._has_real_dates = any(map(_REAL_DATE.search, self._top))  # else 0 is a time like any other
        self.fields = [plain_title(title) for title in self.titles]
        self.positions = {field: self.fields.index(field) for field in self.fields}
        self.id_field = "jobid" if "jobid" in self.positions else "jobidraw"
        for title in kept_titles:
            if plain_title(title) not in self.positions:
                raise InputError(f"{path}: --keep-fields: the dump has no column {title!r}")
        self._kept = {title: self.positions[plain_title(title)] for title in kept_titles}
        parsers = _PARSERS | dict.fromkeys(_MOMENTS, self._moment)
        self._parsers = [
            (field, position, parsers[field])
            for field, position in self.positions.items()
            if field in parsers
        ]
        used = {*parsers, *map(plain_title, kept_titles), ""}
        unused = [repr(title[:60]) for title in self.titles if plain_title(title) not in used]
        account.state_unused_columns(unused)
        self._splittable = [at for at, field in enumerate(self.fields) if self._may_hold_delimiter(field)]

    def _may_hold_delimiter(self, field: str) -> bool:
        is_list = "tres" in field or field == "nodelist"
        return bool(_FREE_TEXT.fullmatch(field)) or (is_list and self.delimiter == ",")

    def allocations(self) -> Iterator[tuple[int, Allocation]]:
        """Each allocation's row and values. Steps and stray lines are counted, and bad rows rejected."""
        account = self.account
        width = len(self.fields)
        id_position = self.positions[self.id_field]
        id_never_shifts = all(id_position < at for at in self._splittable)
        steps = 0
        has_whole_id = False
        decimal_id = None
        for row, cells in self._rows():
            if self.layout.ends_with_delimiter and not cells[-1].strip():
                cells.pop()
            job_id = cells[id_position].strip() if id_position < len(cells) else ""
            if (id_never_shifts or len(cells) == width) and "." in job_id and STEP_ID.fullmatch(job_id):
                steps += 1
                if not decimal_id and _ID_AS_DECIMAL.fullmatch(job_id):
                    decimal_id = f"row {row}: the id {reprlib.repr(job_id)}"
                continue
            if not JOB_ID.fullmatch(job_id) and self._is_stray(row, cells):
                continue
            if len(cells) != width:
                readings = self._rejoined(cells)
                ids = [reading[id_position].strip() for reading in readings]
                if any(map(STEP_ID.fullmatch, ids)) and not any(map(JOB_ID.fullmatch, ids)):
                    steps += 1
                    continue
            account.rows += 1
            try:
                values = self._values(cells) if len(cells) == width else self._only_valid(readings, cells)
            except ValueError as error:
                account.reject(f"row {row}{error}")
            else:
                has_whole_id = has_whole_id or values[self.id_field].isdecimal()
                yield row, values
        if decimal_id and not has_whole_id:
            account.raise_faults()
            raise InputError(
                f"{account.source}: {decimal_id} is that of a job step, and the dump lacks its job. "
                "If a spreadsheet saved the ids with decimals, import sacct's own file or save them as text"
            )
        if steps:
            account.count("unused", "job steps, which run inside their job's allocation", times=steps)

    def _rows(self) -> NumberedRows:
        header_row = self.layout.header_row
        for row, line in enumerate(self._top, 1):
            if row < header_row and line.strip():
                # The line is not quoted in the account, since a prompt names its user.
                self.account.count("unused", "rows above the header", f"row {row}")
        lines = chain(["\n"] * header_row, self._top[header_row:], self._lines)  # rows keep their numbers
        if self.layout.is_quoted:
            rows = split_lines(self.account.source, lines, self.delimiter)
        else:
            rows = ((row, line.removesuffix("\n").split("|")) for row, line in enumerate(lines, 1))
        return ((row, cells) for row, cells in self._join_broken_rows(rows) if any(map(str.strip, cells)))

    def _join_broken_rows(self, lines: NumberedRows) -> NumberedRows:
        """The rows, each with the further lines of a name or comment that holds a line break."""
        first_row = 0
        cells: list[str] = []
        for row, next_cells in lines:
            if self._continues(cells, next_cells):
                cells[-1] += "\n" + next_cells[0]
                cells += next_cells[1:]
                if any(map(str.strip, next_cells)):
                    self.account.count("assumed", "lines that continue the row above", f"row {row}")
            else:
                yield first_row, cells
                first_row = row
                cells = next_cells
        yield first_row, cells

    def _continues(self, cells: list[str], next_cells: list[str]) -> bool:
        """Whether a line may end within free text, and the next line is no row of its own."""
        width = len(self.fields) + self.layout.ends_with_delimiter
        if not self._splittable or len(cells) <= self._splittable[0] or len(cells[-1]) > MAX_LINE_LENGTH:
            return False
        if len(cells) >= width:
            return self._splittable[-1] == width - 1 and len(next_cells) == 1
        is_row = len(next_cells) >= width and has_an_id([next_cells[self.positions[self.id_field]]])
        return not is_row and not (len(next_cells) > 1 and is_header(next_cells))

    def _is_stray(self, row: int, cells: list[str]) -> bool:
        """Whether a row without a job id is a header again, a prompt or a message. If so, it is counted."""
        if is_header(cells) and len(cells) > 1:
            if list(map(plain_title, cells)) != self.fields:
                raise InputError(f"{self.account.source}: row {row} begins a dump with other columns")
            self.account.count("unused", "rows that repeat the header", f"row {row}")
            return True
        if has_an_id(cells) or (len(cells) >= len(self.fields) and self.account.rows):
            return False
        self.account.count("unused", "lines that are no rows of sacct, such as a prompt", f"row {row}")
        return True

    def _rejoined(self, cells: list[str]) -> list[list[str]]:
        """All ways to join a row's surplus cells to its columns of free text; none if there are too many."""
        surplus = len(cells) - len(self.fields)
        if surplus < 0 or not self._splittable:
            return []
        choices = list(islice(combinations_with_replacement(self._splittable, surplus), _MOST_READINGS))
        readings = []
        for choice in choices if len(choices) < _MOST_READINGS else ():
            pieces = iter(cells)
            extra = Counter(choice)
            parts = (islice(pieces, 1 + extra[position]) for position in range(len(self.fields)))
            readings.append([self.delimiter.join(part) for part in parts])
        return readings

    def _only_valid(self, readings: list[list[str]], cells: list[str]) -> Allocation:
        """The values of a row with too many cells, if all readings that make sense agree on them."""
        valid = []
        for reading in readings:
            with suppress(ValueError):
                valid.append(self._values(reading))
        if valid and all(values == valid[0] for values in valid):
            self.account.count(
                "assumed", f"rows whose surplus {self.delimiter!r} is part of a name or a list"
            )
            return valid[0]
        cause = f": has {len(cells)} cells for {len(self.fields)} columns"
        if len(cells) > len(self.fields):
            cause += f"; if a name or comment holds a {self.delimiter!r}, dump the jobs without those columns"
        raise ValueError(cause)

    def _values(self, cells: list[str]) -> Allocation:
        values: Allocation = {}
        for field, position, parse in self._parsers:
            text = cells[position].strip()
            try:
                if text:
                    values[field] = None if text.lower() in _NO_VALUE else parse(text)
            except ValueError as error:
                # Skipped rows are quoted in the instance, and a shifted cell may hold a user's name.
                shown = "" if self.account.skip_bad_rows else f"{reprlib.repr(text)} "
                raise ValueError(f", column {self.titles[position]!r}: {shown}{error}") from None
        if not values.get(self.id_field):
            raise ValueError(": has no job id")
        if self._kept:
            values["kept"] = {title: cells[position].strip() for title, position in self._kept.items()}
        return values

    def _moment(self, text: str) -> int | None:
        """The seconds since 1970; None for a time that never came."""
        clock: Clock = "numbers"
        if text.isdecimal() and len(text) <= 11:  # SLURM_TIME_FORMAT=%s
            seconds: Decimal | float = int(text)
        elif text[4::3] == "--T::" and len(text) == 19 and not self.zone:  # Slurm's standard format is quick
            seconds = (datetime.fromisoformat(text) - _EPOCH).total_seconds()
            clock = "timestamps"
        else:
            moment = parse_timestamp(text, lambda: self.date_order or date_order_shown_by(text))
            moment = moment.replace(tzinfo=moment.tzinfo or self.zone)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                self.account.count(
                    "assumed", "times in the hour when clocks change, read as before the change"
                )
            seconds, clock = seconds_and_clock(moment)
        # Slurm stores such a time as 0 or as nearly 2**32, which a time zone moves by less than a day.
        if self._has_real_dates and (-DAY < seconds < DAY or abs(int(seconds) - 2**32) < DAY):
            return None
        self.clock = self.clock or clock
        if clock != self.clock:
            raise ValueError(f"does not go with the earlier times, which are {self.clock}")
        return int(seconds)
