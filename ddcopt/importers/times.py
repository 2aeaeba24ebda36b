"""Durations and timestamps as people write them, in exact seconds."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from typing import Literal

import dateutil.parser

from ddcopt.errors import InputError
from ddcopt.formats.quantities import SECONDS

Clock = Literal["numbers", "timestamps", "timestamps with a time zone"]
DATE_ORDERS = ("dmy", "mdy", "ymd")
FAR_FROM_1970 = 20 * 365 * 86_400  # no trace lasts this many seconds, so a larger time is a date
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = re.compile(r"(?:(\d+)(?:-|\s*days?,?\s+))?(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
_ISO_DURATION = re.compile(r"P(\d+D)?(?:T((?:[\d.]+[HMS]){1,3}))?")
_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")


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
            if unit != 3600:
                raise ValueError(
                    "could be hours:minutes or minutes:seconds; settle it with --unit FIELD=h or FIELD=min"
                )
        return int(days or 0) * 86400 + int(first) * 3600 + int(second) * 60 + int(third or 0) + rest
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(iso.groups(""))
    parts = _PART.findall(text.lower())
    if parts and not _PART.sub("", text.lower()) and all(word in SECONDS.factors for _, word in parts):
        return sum((Decimal(number) * SECONDS.factors[word] for number, word in parts), Decimal(0))
    return None


def check_date_order(order: str | None) -> str | None:
    """The option `--date-order`, which must be one of `DATE_ORDERS` if it is given."""
    if order not in (None, *DATE_ORDERS):
        raise InputError(f"--date-order must be one of {', '.join(DATE_ORDERS)}, not {order!r}")
    return order


def date_order_shown_by(text: str) -> str | None:
    """The order that a date such as 13/02/2024 can only have been written in."""
    date = _SHORT_DATE.search(text)
    if not date:
        return None
    first = int(date[1])
    second = int(date[3])
    if second > 12 and len(date[4]) == 4:
        return "mdy"
    if date[2] == "." or (first > 12 and (len(date[4]) == 4 or date[2] == "/")):
        return "dmy"
    return "mdy" if second > 12 and date[2] == "/" else None


def parse_timestamp(text: str, order_of_file: Callable[[], str | None]) -> datetime:
    """The moment that `text` names. `order_of_file` is asked for one of `DATE_ORDERS` if a date needs it."""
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


def _parse_in_full(text: str, order: str) -> datetime:
    """dateutil fills in what is missing, so a date is whole only if two different fillings agree."""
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


def seconds_in(span: timedelta) -> Decimal:
    """The exact seconds of a time span."""
    return Decimal(span // timedelta(microseconds=1)) / 10**6


def seconds_and_clock(moment: datetime, zone: tzinfo | None = None) -> tuple[Decimal, Clock]:
    """The seconds since 1970, and the kind of clock. A timestamp without a zone is in `zone`, or in UTC."""
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if moment.tzinfo is None:
        return seconds_in(moment.replace(tzinfo=UTC) - _EPOCH), "timestamps"
    return seconds_in(moment - _EPOCH), "timestamps with a time zone"


def show_moment(seconds: Decimal, clock: Clock) -> str:
    """A time of the file, for a message."""
    if clock == "numbers":
        return f"{Decimal(seconds).normalize():f} s"
    with suppress(OverflowError):
        moment = _EPOCH + timedelta(seconds=float(seconds))
        return str(moment.replace(tzinfo=None) if clock == "timestamps" else moment)
    return f"{seconds} s after 1970"
