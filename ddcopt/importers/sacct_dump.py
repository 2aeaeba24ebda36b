"""The output of `sacct -P` or `sacct -p` as the values of one allocation after another.

sacct neither quotes nor escapes, so a `|` in a job's name or comment splits that cell in two,
and a line break splits the row. Each `_parse_` function takes the text of one cell, and raises
`ValueError` with a cause that does not repeat the text.
"""

import re
import reprlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import chain, combinations_with_replacement, islice
from typing import Any

from ddcopt.errors import FileFault
from ddcopt.files import PathLike
from ddcopt.formats.quantities import (
    DAY,
    HOUR,
    Clock,
    date_order_shown_by,
    parse_timestamp,
    seconds_and_clock,
)
from ddcopt.formats.reading import read_lines
from ddcopt.importers.account import Account
from ddcopt.importers.raw_table import (
    HEADER_AMONG,
    NumberedRows,
    find_delimiter,
    plain_title,
    plain_titles,
    split_lines,
)
from ddcopt.problem.limits import MAX_LINE_LENGTH

# An array task is 71_3, pending tasks are 71_[4-9%2], and a part of a heterogeneous job is 71+1.
_JOB_ID = re.compile(r"\d+(?:_\d+|_\[[\d,:%.\]-]*|\+\d+)?")
STEP_ID = re.compile(r"\d+(?:[_+]\d+)?\.[\w+]+")
_DURATION = re.compile(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d\d?))?(?::(\d\d?))?(\.\d{1,6})?")
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)(?:([KMGTP])i?B?)?", re.IGNORECASE)
_ENERGY = re.compile(r",energy=\d+")  # differs for every job, and so would spoil the cache
_PREFIXES = "KMGTP"  # each is 1024 times the one before
_FEWEST_BYTES = 2**20  # sacct gives a gres no unit, and one this large is a size, such as scratch space

SACCT_COMMAND = (
    "TZ=UTC SLURM_TIME_FORMAT=%s sacct -aXDP --noconvert -S FROM -E UNTIL "
    "-o JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES,Partition"
)

# By field, as `plain_title` spells it. An empty cell gives no value, and a word of _NO_VALUE gives None.
Allocation = dict[str, Any]
_MOMENTS = ("submit", "eligible", "start", "end")
_NO_VALUE = {"none", "unknown", "unlimited", "partition_limit", "invalid", "n/a"}
_FREE_TEXT = re.compile(r"(job)?name|\w*comment|constraints|submitline|workdir|extra|std\w+|wckey|container")
_NAIVE_EPOCH = datetime(1970, 1, 1)
_REAL_DATE = re.compile(r"\b1\d{9}\b|\b20\d\d-\d\d-\d\d")
_ID_AS_DECIMAL = re.compile(r"\d+\.0+")
_MOST_READINGS = 200  # of a row with surplus cells; one with more ways to join them is refused


class SacctDump:
    """A dump that is read once, line by line, so that it may be a pipe or larger than memory.

    `titles` names the columns of a dump without a header. `kept_titles` are columns to pass on as text.
    `zone` is that of the times which name none. With `reads_labels`, partitions and constraints are read.
    `positions` gives the column of each field.
    """

    def __init__(
        self,
        path: PathLike,
        titles: list[str],
        kept_titles: list[str],
        date_order: str | None,
        zone: tzinfo | None,
        account: Account,
        reads_labels: bool,
    ) -> None:
        self.account = account
        self.date_order = date_order
        self.zone = zone
        self._lines = read_lines(path)
        self._top = list(islice(self._lines, HEADER_AMONG))
        # Among equals, sacct's own delimiter wins.
        self.delimiter = find_delimiter(
            self._top, lambda cells: (_is_row_of_sacct(cells, len(titles)), "|" not in "".join(cells))
        )
        self._find_header(titles)
        self._has_real_dates = any(map(_REAL_DATE.search, self._top))  # else 0 is a time like any other
        self.fields = plain_titles(self.titles)
        self.positions = {field: self.fields.index(field) for field in self.fields}
        self.id_field = "jobid" if "jobid" in self.positions else "jobidraw"
        for title in kept_titles:
            if plain_title(title) not in self.positions:
                raise FileFault(f"--keep-fields: the dump has no column {title!r}")
        self._kept = {title: self.positions[plain_title(title)] for title in kept_titles}
        parsers = _PARSERS | dict.fromkeys(_MOMENTS, self._moment)
        if reads_labels:
            parsers |= dict.fromkeys(("partition", "constraints"), str)
        self._parsers = [
            (field, position, parsers[field])
            for field, position in self.positions.items()
            if field in parsers
        ]
        used = {*parsers, *plain_titles(kept_titles), ""}
        unused = [repr(title[:60]) for title in self.titles if plain_title(title) not in used]
        account.state_unused_columns(unused)
        self._splittable = [at for at, field in enumerate(self.fields) if self._may_hold_delimiter(field)]

    def _find_header(self, given_titles: list[str]) -> None:
        """Take the titles from the header or else from `--fields`, and see how the lines are written."""
        self.is_quoted = self.delimiter != "|"  # sacct itself never quotes, but a spreadsheet does
        rows = [line.split(self.delimiter) for line in self._top]
        for row, cells in enumerate(rows, 1):
            titles = [cell.strip().strip('"') for cell in cells]
            if _is_header(titles):
                self.header_row = row
                self.is_quoted |= '"' in self._top[row - 1]
                self.ends_with_delimiter = titles[-1] == ""  # as the lines of `sacct -p` do
                self.titles = titles[:-1] if self.ends_with_delimiter else titles
                if given_titles and plain_titles(given_titles) != plain_titles(self.titles):
                    raise FileFault(f"its header in row {row} differs from --fields; leave that out")
                return
        if not _is_header(given_titles):
            raise FileFault(_why_no_header(self._top, given_titles))
        width = len(given_titles)
        full_rows = [cells for cells in rows if _is_row_of_sacct(cells, width)]
        self.header_row = 0
        self.ends_with_delimiter = all(len(cells) > width and not cells[-1].strip() for cells in full_rows)
        self.titles = given_titles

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
            if self.ends_with_delimiter and not cells[-1].strip():
                cells.pop()
            job_id = cells[id_position].strip() if id_position < len(cells) else ""
            if (id_never_shifts or len(cells) == width) and "." in job_id and STEP_ID.fullmatch(job_id):
                steps += 1
                if not decimal_id and _ID_AS_DECIMAL.fullmatch(job_id):
                    decimal_id = f"row {row}: the id {reprlib.repr(job_id)}"
                continue
            if not _JOB_ID.fullmatch(job_id) and self._is_stray(row, cells):
                continue
            if len(cells) != width:
                readings = self._rejoined(cells)
                ids = [reading[id_position].strip() for reading in readings]
                if any(map(STEP_ID.fullmatch, ids)) and not any(map(_JOB_ID.fullmatch, ids)):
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
            raise FileFault(
                f"{decimal_id} is that of a job step, and the dump lacks its job. "
                "If a spreadsheet saved the ids with decimals, import sacct's own file or save them as text"
            )
        if steps:
            account.count("unused", "job steps, which run inside their job's allocation", times=steps)

    def _rows(self) -> NumberedRows:
        header_row = self.header_row
        for row, line in enumerate(self._top, 1):
            if row < header_row and line.strip():
                # The line is not quoted in the account, since a prompt names its user.
                self.account.count("unused", "rows above the header", f"row {row}")
        lines = chain(["\n"] * header_row, self._top[header_row:], self._lines)  # rows keep their numbers
        if self.is_quoted:
            rows = split_lines(lines, self.delimiter)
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
        width = len(self.fields) + self.ends_with_delimiter
        if not self._splittable or len(cells) <= self._splittable[0] or len(cells[-1]) > MAX_LINE_LENGTH:
            return False
        if len(cells) >= width:
            return self._splittable[-1] == width - 1 and len(next_cells) == 1
        is_row = len(next_cells) >= width and _has_an_id([next_cells[self.positions[self.id_field]]])
        return not is_row and not (len(next_cells) > 1 and _is_header(next_cells))

    def _is_stray(self, row: int, cells: list[str]) -> bool:
        """Whether a row without a job id is a header again, a prompt or a message. If so, it is counted."""
        if _is_header(cells) and len(cells) > 1:
            if plain_titles(cells) != self.fields:
                raise FileFault(f"row {row} begins a dump with other columns")
            self.account.count("unused", "rows that repeat the header", f"row {row}")
            return True
        if _has_an_id(cells) or (len(cells) >= len(self.fields) and self.account.rows):
            return False
        self.account.count("unused", "lines that are no rows of sacct, such as a prompt", f"row {row}")
        return True

    def _rejoined(self, cells: list[str]) -> list[list[str]]:
        """All ways to join a row's surplus cells to its columns of free text; none if there are too many."""
        surplus = len(cells) - len(self.fields)
        if surplus < 0 or not self._splittable:
            return []
        joinings = list(islice(combinations_with_replacement(self._splittable, surplus), _MOST_READINGS))
        readings = []
        for joining in joinings if len(joinings) < _MOST_READINGS else ():
            pieces = iter(cells)
            extra = Counter(joining)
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
            seconds = (datetime.fromisoformat(text) - _NAIVE_EPOCH).total_seconds()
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
        self.account.note_clock(clock)
        return int(seconds)


def _is_header(cells: list[str]) -> bool:
    """Whether a cell is the title of the job id. The first must be a title too, unlike a prompt's command."""
    names_an_id = any(plain_title(cell) in ("jobid", "jobidraw") for cell in cells)
    return names_an_id and bool(re.fullmatch(r"[\w ]*", cells[0].strip()))


def _has_an_id(cells: list[str]) -> bool:
    """Whether any cell could be the id of a job or of a step."""
    return any(_JOB_ID.fullmatch(cell.strip()) or STEP_ID.fullmatch(cell.strip()) for cell in cells)


def _is_row_of_sacct(cells: list[str], width: int) -> bool:
    """Whether the cells are a header, or at least `width` values among which is an id."""
    return len(cells) > 1 and (_is_header(cells) or (len(cells) >= width and _has_an_id(cells)))


def _why_no_header(top: list[str], given_titles: list[str]) -> str:
    if given_titles:
        return "--fields must name JobID or JobIDRaw"
    if any(re.match(r"-{3,} -{3,}", line) for line in top):
        cause = "is sacct's table for the screen, which cuts long values short;"
    else:
        cause = "has no header with JobID. Name the columns, as in --fields JobID,NCPUS,Elapsed, or"
    return f"{cause} make a dump with\n  {SACCT_COMMAND}"


def _parse_job_id(text: str) -> str:
    """The id of a job, as it stands."""
    if not _JOB_ID.fullmatch(text):
        raise ValueError("is not a job id such as 71, 71_3 or 71+1")
    return text


@lru_cache(maxsize=4096)
def _parse_time_limit(text: str) -> int | Decimal:
    """The seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError("is not a Slurm duration such as 4:00, 1:00:00 or 2-12:00:00")
    days, first, second, third, fraction = match.groups("")
    if days or third:
        seconds = int(days or 0) * DAY + int(first) * HOUR + int(second or 0) * 60 + int(third or 0)
    else:
        seconds = int(first) * 60 + int(second or 0)
    return seconds + Decimal(fraction) if fraction else seconds


def _parse_elapsed(text: str) -> int | Decimal:
    """The seconds in a duration that sacct measured, which it never prints as a bare number."""
    if text.replace(".", "").isdecimal():
        raise ValueError("is a bare number; a column of seconds is named ElapsedRaw")
    return _parse_time_limit(text)


@lru_cache(maxsize=4096)
def _parse_count(text: str) -> Decimal:
    """A count of cores, nodes or seconds. sacct shortens a count such as 2048 to 2K."""
    number, prefix = _amount(text)
    return round(number * 1024 ** (_PREFIXES.index(prefix) + 1), 0) if prefix else number


@lru_cache(maxsize=4096)
def _parse_gigabytes(text: str) -> Decimal:
    """The GB in an amount of memory. A bare number is in MB."""
    number, prefix = _amount(text)
    return number * Decimal(1024) ** (_PREFIXES.index(prefix or "M") - _PREFIXES.index("G"))


def _parse_memory_request(text: str) -> tuple[Decimal, str]:
    """The GB in ReqMem, and "c" if they are for each core, "n" if for each node, or "" if for the job."""
    size = text.removesuffix("?")  # some versions print 0? for no request
    if size[-1:].lower() in ("c", "n"):
        return _parse_gigabytes(size[:-1]), size[-1].lower()
    return _parse_gigabytes(size), ""


def _parse_resources(text: str) -> dict[str, Decimal]:
    """The amounts by name in a list such as `cpu=8,gres/gpu:a100=2,mem=32G,node=1`. Sizes are in GB.

    A type such as `:a100` is cut off. Names without a slash, such as `billing`, are left out,
    except `cpu`, `mem` and `node`. Equal lists share one dictionary, which must not be changed.
    """
    return _resources(_ENERGY.sub("", text))


@lru_cache(maxsize=2**14)
def _resources(text: str) -> dict[str, Decimal]:
    amounts: dict[str, Decimal] = {}
    sums_of_types: dict[str, Decimal] = defaultdict(Decimal)
    for item in text.lower().split(","):
        name, equals, amount = item.strip().partition("=")
        if not equals:
            raise ValueError("is not a list of resources such as cpu=8,mem=32G,node=1")
        if name == "mem" or name.startswith("bb/"):
            amounts[name] = _parse_gigabytes(amount)
        elif name in ("cpu", "node"):
            amounts[name] = _parse_count(amount)
        elif name.startswith("gres/") and ":" in name:
            sums_of_types[name.partition(":")[0]] += _count_or_size(amount)
        elif "/" in name:
            amounts[name] = _count_or_size(amount)
    for name, total in sums_of_types.items():
        amounts[name] = max(total, amounts.get(name, total))  # the untyped count includes the types
    return amounts


def _count_or_size(text: str) -> Decimal:
    count = _parse_count(text)
    return count if count < _FEWEST_BYTES else count / 2**30


def _parse_generic_resources(text: str) -> dict[str, Decimal]:
    """As `_parse_resources`, for the AllocGRES of Slurm before 20.11, such as `gpu:a100:2,mic:1`."""
    items = re.findall(r"(?:^|,)(\w+(?::[^,:]+)?)[:=](\d{1,18}[KMGTP]?)\b", text)
    return _parse_resources(",".join(f"gres/{name}={count}" for name, count in items)) if items else {}


@lru_cache(maxsize=4096)
def _parse_node_list(text: str) -> Decimal:
    """The number of nodes in a list such as `n[01-04,07],gpu1`."""
    if text.lower() == "none assigned":
        return Decimal(0)
    nodes = 0
    for name in re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", text):
        in_name = 1
        for ranges in re.findall(r"\[(.*?)\]", name):
            ends = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges)
            in_name *= sum(int(last or first) - int(first) + 1 for first, last in ends)
        nodes += in_name
    return Decimal(nodes)


@lru_cache(maxsize=4096)
def _parse_state(text: str) -> str:
    """A job's state, without who cancelled it."""
    match = re.fullmatch(r"([A-Z_]+)(?:\+| BY \S+)?", text.upper())
    if not match:
        raise ValueError("is not a state such as COMPLETED")
    return match[1]


def _amount(text: str) -> tuple[Decimal, str]:
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError("is not an amount such as 8 or 32G")
    return Decimal(match[1]), (match[2] or "").upper()


# By field, its parser. This stands last, since it names the functions above.
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("jobid", "jobidraw"), _parse_job_id),
    **dict.fromkeys(("elapsed", "suspended"), _parse_elapsed),
    **dict.fromkeys(("ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes"), _parse_count),
    **dict.fromkeys(("elapsedraw", "timelimitraw"), _parse_count),
    **dict.fromkeys(("alloctres", "reqtres"), _parse_resources),
    "timelimit": _parse_time_limit,
    "reqmem": _parse_memory_request,
    "allocgres": _parse_generic_resources,
    "nodelist": _parse_node_list,
    "state": _parse_state,
    "cluster": str,
}
