"""Numbers and units as people write them: `512MiB`, `500m`, `1,5`, `2 TB`."""

import re
import reprlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import NamedTuple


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
CORES = _measure(
    "cores, or m for thousandths",
    {"core cores cpu cpus vcpu vcpus count": 1, "m milli millicore millicores millicpu": "0.001"},
)
COUNT = _measure("m for thousandths", {"gpu gpus unit units count": 1, "m milli": "0.001"})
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
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    },
)
FRACTION = _measure("%", {"% percent pct": "0.01"})
PLAIN = _measure("none", {})

_QUANTITY = re.compile(r"([-+−]?)([.,]?\d+(?:[.,'’\s]\d+)*\.?)([eE][-+]?\d{1,3})?\s*((?:[^\W\d_]|[%/])*)")
_DIGITS = re.compile(r"\d+")
_UNCLEAR_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,'’\s]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.'’\s]\d{3})+)(?:,\d+)?"),
}


def measure_of_kind(kind: str) -> Measure:
    """What the capacity of a pool of this kind measures: cores, bytes, or else a count."""
    return {"cpu": CORES, "memory": BYTES, "storage": BYTES}.get(kind, COUNT)


def split_quantity(text: str, mark_if_unclear: Callable[[], str | None] = lambda: ".") -> tuple[Decimal, str]:
    """The number and its unit. `mark_if_unclear` gives the decimal mark for the likes of 1,234."""
    if text.isascii() and text.isdigit():
        return Decimal(text), ""
    match = len(text) <= 500 and _QUANTITY.fullmatch(text)
    if not match:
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
    match = len(text) <= 500 and _QUANTITY.fullmatch(text)
    if not match:
        return None
    marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(match[2])]
    return marks[0] if len(marks) == 1 else None


def quantity(text: str, measure: Measure) -> Decimal:
    """A number with a decimal point and perhaps a unit, in ddcopt's own unit."""
    number, unit = split_quantity(text.strip(), lambda: None if "," in text else ".")
    return measure.convert(number, measure.factor(unit)) if unit else number


def natural_order(text: str) -> str:
    """A key that sorts the whole numbers in a text by their size, so that job9 comes before job10."""
    return _DIGITS.sub(lambda digits: f"{len(digits[0]):03}{digits[0]}", text)
