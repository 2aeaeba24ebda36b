"""Numbers, units, durations and timestamps as people write them: `512MiB`, `1,5`, `1h30m`, `01.03.2024`."""

import re
import reprlib
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from typing import Literal, NamedTuple

Seconds = Decimal | int
# How a file writes its times. All times of one file must be on the same clock.
Clock = Literal["numbers", "timestamps", "timestamps with a time zone"]
HOUR = 3600
DAY = 86_400
FAR_FROM_1970 = 20 * 365 * DAY  # no trace lasts this many seconds, so a larger time is a date
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = re.compile(r"(?:(\d+)(?:-|\s*days?,?\s+))?(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
_ISO_DURATION = re.compile(r"P(\d+D)?(?:T((?:[\d.]+[HMS]){1,3}))?")
_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")

_QUANTITY = re.compile(r"([-+−]?)([.,]?\d+(?:[.,'’\s]\d+)*\.?)([eE][-+]?\d{1,3})?\s*((?:[^\W\d_]|[%/])*)")
# Most cells are such digits, with no point or with one that cannot group thousands.
_PLAIN_NUMBER = re.compile(r"\d+|0\.\d{3}|\d{1,99}\.(?:\d\d?|\d{4,99})", re.ASCII)
_LONGEST_NUMBER = 500  # characters
_DIGITS = re.compile(r"\d+")
_UNCLEAR_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,\d+)?"),
}


class Measure(NamedTuple):
    """What a number counts, and the factor that takes each of its units (in lower case) to ddcopt's."""

    examples: str
    factors: Mapping[str, Decimal]

    def factor(self, unit: str) -> Decimal:
        """The factor from `unit` to ddcopt's own. An unknown unit raises `ValueError`."""
        if self is RATE and re.search("B(/s|ps)$", unit) and not unit.endswith("BPS"):
            return 8 * self.factor(unit.lower())
        if self is BYTES and unit == "m":
            return _MILLIBYTE
        if unit.lower() not in self.factors:
            raise ValueError(f"has the unknown unit {reprlib.repr(unit)}; known here: {self.examples}")
        return self.factors[unit.lower()]

    def convert(self, number: Decimal, factor: Decimal) -> Decimal:
        """`number` times a factor of this measure. It refuses 512m of memory, surely meant as MB."""
        if self is BYTES and factor == _MILLIBYTE and 0 < number < 10**6:
            raise ValueError("is under a kilobyte, as m is a thousandth of a byte; write M for megabytes")
        return number * factor


def _measure(examples: str, factors: Mapping[str, int | str | Decimal]) -> Measure:
    units = {unit: Decimal(factor) for spellings, factor in factors.items() for unit in spellings.split()}
    return Measure(examples, units)


# Memory is built in powers of 1024 whatever its label says, so GB and GiB are one unit here.
BYTES = _measure(
    "B, KB, MB, GB, TB, PB, or KiB to PiB",
    {"b byte bytes": Decimal(1024) ** -3}
    | {f"{p} {p}b {p}i {p}ib": Decimal(1024) ** power for power, p in enumerate("kmgtp", -2)},
)
_MILLIBYTE = BYTES.factors["b"] / 1000  # Kubernetes writes 0.8 GiB as 858993459200m
_CORES = _measure(
    "cores, or m for thousandths",
    {"core cores cpu cpus vcpu vcpus count": 1, "m milli millicore millicores millicpu": "0.001"},
)
_COUNT = _measure("m for thousandths", {"gpu gpus unit units count": 1, "m milli": "0.001"})
RATE = _measure(
    "Mb/s, Gb/s, Tb/s, GB/s",
    {f"{p}b/s {p}bps {p}bit/s {p}bit": Decimal(1000) ** power for power, p in enumerate("kmgt", -2)},
)
NANOSECONDS = _measure("ns, us, ms", {"ns": 1, "us µs μs": 1000, "ms": 10**6})
SECONDS = _measure(
    "ms, s, min, h, d",
    {
        "ns": "1e-9",
        "us µs μs": "1e-6",
        "ms millis milliseconds": "0.001",
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w week weeks": 604800,
    },
)
FRACTION = _measure("%", {"% percent pct": "0.01"})
PLAIN = _measure("none", {})


def measure_of_kind(kind: str) -> Measure:
    """What the capacity of a pool of this kind measures: cores, bytes, or else a count."""
    return {"cpu": _CORES, "memory": BYTES, "storage": BYTES}.get(kind, _COUNT)


def quantity(text: str, measure: Measure) -> Decimal:
    """A number with a decimal point and perhaps a unit, in ddcopt's own unit."""
    number, unit = split_quantity(text.strip(), lambda: None if "," in text else ".")
    return measure.convert(number, measure.factor(unit)) if unit else number


def split_quantity(text: str, mark_if_unclear: Callable[[], str | None] = lambda: ".") -> tuple[Decimal, str]:
    """The number and its unit. `mark_if_unclear` gives the decimal mark for the likes of 1,234."""
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text), ""
    if len(text) > _LONGEST_NUMBER or not (match := _QUANTITY.fullmatch(text)):
        raise ValueError("is not a number")
    sign, digits, exponent, unit = match.groups("")
    if _UNCLEAR_MARK.fullmatch(digits) and not exponent:
        if (mark := mark_if_unclear()) is None:
            raise ValueError(
                f"could be {digits.replace(',', '.')} or {re.sub('[.,]', '', digits)}; "
                "settle it with --decimal comma or --decimal point"
            )
    elif exponent:
        mark = "," if "," in digits else "."
    else:
        mark = next((mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)), None)
    if mark is None or not _SPELLINGS[mark].fullmatch(digits):
        raise ValueError("is not a number")
    number = Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + exponent)
    return (-number if sign in ("-", "−") else number), unit


def decimal_mark_shown_by(text: str) -> str | None:
    """The decimal mark that a number can only have been written with, if there is one."""
    if len(text) > _LONGEST_NUMBER or not (match := _QUANTITY.fullmatch(text)):
        return None
    marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(match[2])]
    return marks[0] if len(marks) == 1 else None


def parse_duration(text: str, unit: Decimal | None = None) -> Decimal | None:
    """Seconds in `1:30:00`, Slurm's `2-01:30:00`, `1h30m` or `PT90M`; None for any other text."""
    if len(text) > 60:
        return None
    if clock := _CLOCK.fullmatch(text):
        days, first, second, third, fraction = clock.groups()
        rest = Decimal("0." + fraction[1:]) if fraction else Decimal(0)
        if third is None and days is None:
            if fraction or unit == 60:
                return int(first) * 60 + int(second) + rest
            if unit != HOUR:
                raise ValueError(
                    "could be hours:minutes or minutes:seconds; settle it with --unit FIELD=h or FIELD=min"
                )
        return int(days or 0) * DAY + int(first) * HOUR + int(second) * 60 + int(third or 0) + rest
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(iso.groups(""))
    parts = _PART.findall(text.lower())
    if parts and not _PART.sub("", text.lower()) and all(word in SECONDS.factors for _, word in parts):
        return sum((Decimal(number) * SECONDS.factors[word] for number, word in parts), Decimal(0))
    return None


def parse_timestamp(text: str, order_of_file: Callable[[], str | None]) -> datetime:
    """The moment that `text` names. `order_of_file` is asked for "dmy", "mdy" or "ymd" if a date needs it."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    order = "ymd"
    if date := _SHORT_DATE.search(text):
        order = order_of_file() or ""
        if not order and (int(date[1]) != int(date[3]) or len(date[4]) == 2):
            raise ValueError("could have the day or the month first; settle it with --date-order dmy or mdy")
    moment = _parse_in_full(text, order)
    if date and order in ("dmy", "mdy") and moment.day != int(date[1 if order == "dmy" else 3]):
        raise ValueError(f"is not a date in the order {order}")  # dateutil would swap them unasked
    return moment


def date_order_shown_by(text: str) -> str | None:
    """The order that a date such as 13/02/2024 can only have been written in."""
    if not (date := _SHORT_DATE.search(text)):
        return None
    first = int(date[1])
    second = int(date[3])
    if second > 12 and len(date[4]) == 4:
        return "mdy"
    if date[2] == "." or (first > 12 and (len(date[4]) == 4 or date[2] == "/")):
        return "dmy"
    return "mdy" if second > 12 and date[2] == "/" else None


def seconds_in(span: timedelta) -> Decimal:
    """The exact seconds of a time span."""
    return Decimal(span // timedelta(microseconds=1)) / 10**6


def seconds_and_clock(moment: datetime, zone: tzinfo | None = None) -> tuple[Decimal, Clock]:
    """The seconds since 1970, and the kind of clock. A timestamp without a zone is in `zone`, or in UTC."""
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if moment.tzinfo is None:
        return seconds_in(moment.replace(tzinfo=UTC) - _EPOCH), "timestamps"
    return seconds_in(moment - _EPOCH), "timestamps with a time zone"


def show_moment(seconds: Seconds, clock: Clock = "numbers") -> str:
    """A time of the file, for a message."""
    if clock == "numbers":
        return f"{Decimal(seconds).normalize():f} s"
    with suppress(OverflowError):
        moment = _EPOCH + timedelta(seconds=float(seconds))
        return str(moment.replace(tzinfo=None) if clock == "timestamps" else moment)
    return f"{seconds} s after 1970"


def natural_order(text: str) -> str:
    """A key that sorts the whole numbers in a text by their size, so that job9 comes before job10."""
    return _DIGITS.sub(lambda digits: f"{len(digits[0]):03}{digits[0]}", text)


def _parse_in_full(text: str, order: str) -> datetime:
    """dateutil fills in what is missing, so a date is whole only if two different fillings agree."""
    import dateutil.parser  # here, since most commands read no date

    text = re.sub(r"\b(?:UTC|GMT)(?=[+-]\d)", "", text)  # it reads UTC+2 as POSIX does, two hours behind

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise LookupError(name)
        return offset

    parse = partial(dateutil.parser.parse, dayfirst=order == "dmy", yearfirst=order == "ymd", tzinfos=zone)
    try:
        with warnings.catch_warnings(action="error"):
            one = parse(text[:100], default=datetime(2000, 1, 1))
            other = parse(text[:100], default=datetime(2004, 3, 3))
        one.utcoffset()
    except (ValueError, ArithmeticError, IndexError, TypeError, Warning):
        raise ValueError("is not a number, a duration or a timestamp") from None
    except LookupError as error:
        raise ValueError(f"has the time zone {error}; write its offset, such as +01:00") from None
    if one != other:
        raise ValueError("is not a number, a duration or a timestamp with year, month and day")
    return one
