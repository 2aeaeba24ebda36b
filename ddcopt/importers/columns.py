"""Which column holds which field, and in what unit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple

from ddcopt.errors import InputError, did_you_mean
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
from ddcopt.importers.account import Account
from ddcopt.problem.limits import MAX_TIME

PLAIN_KINDS = ("cpu", "memory", "storage", "accelerator")
MOMENTS = ("release", "start", "end", "due")
_MEASURES: dict[str, Measure | None] = {
    **dict.fromkeys(("name", "after")),
    **dict.fromkeys(("work", "estimate", *MOMENTS), SECONDS),
    **dict.fromkeys(("hot_share", "hot_access"), FRACTION),
    "max_latency": NANOSECONDS,
    "sensitivity": PLAIN,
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
}
_IN_BRACKETS = re.compile(r"(.+?)\s*[(\[]\s*(?:in )?(.*?)\s*[)\]]", re.DOTALL)
_LAST_WORD = re.compile(r"(.+?)[\s_-]+(?:in[\s_])?([^\s_-]+)", re.DOTALL)

_NUMBERED = re.compile(r"#[1-9]\d{0,4}")
# A number with perhaps a short unit, a duration or a timestamp; not a title such as "95th percentile".
_VALUE = re.compile(r"(?:[-+.,]|PT?)?\d[\d\s.,:/+-]*(?:[^\W\d]{1,3}[\d\s.,:/+-]+){0,4}(?:[^\W\d]{1,7}|%)?")


class Column(NamedTuple):
    """Where a field stands in a table, and how its cells are read."""

    field: str
    position: int
    title: str
    measure: Measure | None = None  # None for text
    unit: Decimal | None = None  # the factor for a bare number


def plain_title(title: str) -> str:
    """A title without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", title[:200].casefold())


def measure_of(field: str) -> Measure | None:
    """What a job field such as `work` or `demand.cpu` measures; None if it is text."""
    group, _, kind = field.partition(".")
    if not kind:
        return _MEASURES[field]
    return {"demand": measure_of_kind(kind), "bandwidth": RATE, "requires": None}[group]


class ColumnFinder:
    """Finds the job fields in a header, for a data centre with these `kinds`.

    `mapped` and `units` are the options `--column` and `--unit`. `names` gives the field for each of its own
    titles, and `synonyms` for the titles of other tools.
    """

    def __init__(self, kinds: Iterable[str], mapped: Mapping[str, str], units: Mapping[str, Any]) -> None:
        self.names: dict[str, str] = {}
        for kind in (*sorted(kinds), *PLAIN_KINDS):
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
        numbers_the_columns = len(cells) > 1 and cells == [
            str(at) for at in range(len(cells))
        ]  # as pandas does
        if numbered.keys().isdisjoint(("work", "end")) or numbers_the_columns:
            return count
        filled = {field: cells[at] for field, at in numbered.items() if at < len(cells) and measure_of(field)}
        with_values = {field for field, cell in filled.items() if _VALUE.fullmatch(cell[:200])}
        return None if with_values & {"work", "end"} or (with_values and not count) else count

    def find(self, header: Sequence[str], account: Account) -> dict[str, Column]:
        """Each field's column. An option wins over a field's name, and its name over a synonym."""
        positions = {
            field: _position(title, header, account.source) for field, title in self.mapped.items() if title
        }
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
                    raise InputError(
                        f"{account.source}: the columns {named} could each be {short_name(field)}; "
                        f"settle it with --column '{short_name(field)}=#{claimants[0] + 1}'"
                    )
                positions[field] = claimants[0]
                taken.add(claimants[0])
                if titles is self.synonyms:
                    account.state("assumed", f"the column {header[claimants[0]]!r} is {short_name(field)}")
        for field in self.units.keys() - positions.keys():
            raise InputError(f"{account.source}: --unit {short_name(field)}: no column holds that field")
        return {field: self._column(field, at, header[at], account) for field, at in positions.items()}

    def hint_for(self, title: str, found: Mapping[str, Column]) -> str:
        """For an unused column that looks like a field which has none."""
        words = [plain_title(title), *map(plain_title, re.split(r"[\W_]+", title[:200])[:1])]
        free = [
            short_name(f)
            for f in dict.fromkeys(self.names.values())
            if f not in found and "." not in short_name(f)
        ]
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
            measure = measure_of(field)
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
        measure = measure_of(field)
        unit = self.units.get(field)
        if measure is None:
            if unit is not None:
                raise InputError(f"--unit {short_name(field)}: that field is text and has no unit")
            return Column(field, position, title)
        if unit is None:
            unit = _unit_in(title, measure)
            if field in MOMENTS and unit and unit.upper() in ("UTC", "GMT", "LOCAL"):
                unit = None
        try:
            factor = _factor(str(unit), measure, field in self.units) if unit is not None else None
        except ValueError as error:
            if field in self.units:
                raise InputError(f"--unit {short_name(field)}={unit} {error}") from None
            raise InputError(
                f"{account.source}: the column {title!r} {error}; "
                f"settle it with --unit {short_name(field)}=UNIT, or --unit {short_name(field)}= for none"
            ) from None
        if factor not in (None, 1) and field not in self.units:
            account.state("assumed", f"the column {title!r} is in {unit}; --unit changes that")
        return Column(field, position, title, measure, factor)


def short_name(field: str) -> str:
    """A field as users name it."""
    return field.removeprefix("demand.")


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


def _unit_in(title: str, measure: Measure) -> str | None:
    if bracketed := _IN_BRACKETS.fullmatch(title[:200]):
        return bracketed[2]
    worded = _LAST_WORD.fullmatch(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title[:200]))
    return worded[2] if worded and worded[2].lower() in measure.factors else None


def _position(title: str, header: Sequence[str], source: str) -> int:
    """The column with this title, or with this number after a #."""
    matches = [at for at, other in enumerate(header) if other == title] or [
        at for at, other in enumerate(header) if other and plain_title(other) == plain_title(title)
    ]
    if _NUMBERED.fullmatch(title) and int(title[1:]) <= len(header) and title not in header:
        return int(title[1:]) - 1
    if not matches:
        raise InputError(
            f"{source}: has no column {title!r}{did_you_mean(title, header)}\n{list_titles(header)}"
        )
    if len(matches) > 1:
        raise InputError(
            f"{source}: several columns are named {title!r}; name one by number: #{matches[0] + 1}"
        )
    return matches[0]


def list_titles(header: Sequence[str]) -> str:
    """The titles of a header, for an error message."""
    return "its columns are: " + ", ".join(repr(title[:40]) for title in header[:40])
