"""The options that all importers share."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, TypedDict

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.quantities import FRACTION, NANOSECONDS, RATE, SECONDS, Measure, quantity
from ddcopt.importers.times import Clock, on_its_clock, spelled_duration, timestamp
from ddcopt.problem.fields import exact_number, whole_number
from ddcopt.problem.limits import MAX_AMOUNT

Quantity = float | Decimal | str  # text may carry a unit


class ImportOptions(TypedDict, total=False):
    """The keywords of every importer; docs/importing.md describes them."""

    name: str | None
    window: str | tuple[Quantity | datetime | None, Quantity | datetime | None] | None
    jobs: int | None
    sample: int | None
    seed: int
    max_duration: Quantity | None
    clip: bool
    batch: bool
    rebase: bool | None
    tick: Quantity | None
    slowdown: Quantity | tuple[Quantity, Quantity] | None
    max_latency: Quantity | None
    bandwidth: Mapping[str, Quantity] | None
    keep_unfit: bool
    skip_bad_rows: bool


class Settings:
    """The options, checked and in ddcopt's units."""

    def __init__(self, options: ImportOptions) -> None:
        for key in options.keys() - ImportOptions.__annotations__.keys():
            raise InputError(f"unknown option {key!r}" + did_you_mean(key, ImportOptions.__annotations__))
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self.name: str | None = given.get("name")
        self.clip, self.batch = bool(given.get("clip")), bool(given.get("batch"))
        self.keep_unfit, self.skip_bad_rows = bool(given.get("keep_unfit")), bool(given.get("skip_bad_rows"))
        self.rebase: bool | None = given.get("rebase")
        self.seed = _count("seed", given.get("seed", 0), 0)
        self.jobs = _count("jobs", given["jobs"]) if "jobs" in given else None
        self.sample = _count("sample", given["sample"]) if "sample" in given else None
        self.tick = _number("tick", given.get("tick", 1), SECONDS)
        self.max_duration, self.max_latency = (
            _number(key, given[key], measure) if key in given else None
            for key, measure in (("max_duration", SECONDS), ("max_latency", NANOSECONDS))
        )
        self.bandwidth = {
            kind: _number("bandwidth", rate, RATE) for kind, rate in given.get("bandwidth", {}).items()
        }
        self.slowdown = _slowdown(given["slowdown"]) if "slowdown" in given else None
        self.window_clocks: set[Clock] = set()
        self.window = self._window(given["window"]) if "window" in given else None
        self._check_together()
        self.record = {key: _as_json(value) for key, value in given.items() if value or key == "rebase"}

    def _check_together(self) -> None:
        if self.jobs is not None and self.sample is not None:
            raise InputError("--jobs takes the first N jobs and --sample a random N; give one of them")
        if self.clip and self.max_duration is None:
            raise InputError("--clip needs --max-duration")
        if not Decimal("1e-9") <= self.tick <= MAX_AMOUNT:
            raise InputError(f"--tick must be from 1e-9 to {MAX_AMOUNT:,} seconds, not {self.tick}")
        if "cpu" in self.bandwidth:
            raise InputError("--bandwidth cpu has no meaning: give it for the kind at the other end")

    def _window(self, window: Any) -> tuple[Decimal, Decimal]:
        ends = window.split("..") if isinstance(window, str) else window
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise InputError(f"--window must be FROM..UNTIL, such as 3600..7200 or 2d..3d, not {window!r}")
        first, last = (
            Decimal(open_end) if end is None or end == "" else self._moment(end)
            for end, open_end in zip(ends, ("-inf", "inf"), strict=True)
        )
        if first >= last:
            raise InputError(f"--window must end after it starts: {window!r}")
        return first, last

    def _moment(self, value: Any) -> Decimal:
        try:
            if not isinstance(value, datetime):
                seconds = _number("window", value, SECONDS)
                self.window_clocks.add("numbers")
                return seconds
        except InputError:
            try:
                value = timestamp(str(value).strip(), lambda: None)
            except ValueError:
                raise InputError(
                    f"--window: {value!r} is not a time; write 7200, 2h or 2024-03-01T08:00"
                ) from None
        seconds, clock = on_its_clock(value)
        self.window_clocks.add(clock)
        return seconds


def _slowdown(value: Any) -> tuple[Decimal, Decimal]:
    ends = (
        value.split("..") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    )
    numbers = [_number("slowdown", end, FRACTION) for end in ends]
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise InputError(f"--slowdown must be a fraction or LOW..HIGH, such as 0.05..0.3, not {value!r}")
    return numbers[0], numbers[-1]


def _number(option: str, value: Any, measure: Measure) -> Decimal:
    try:
        if not isinstance(value, str):
            return exact_number(value)
        spelled = spelled_duration(value.strip()) if measure is SECONDS else None
        return exact_number(quantity(value, measure) if spelled is None else spelled)
    except ValueError as error:
        cause = str(error).partition("; settle")[0]
        raise InputError(f"--{option.replace('_', '-')}: {value!r} {cause}") from None


def _count(option: str, value: Any, least: int = 1) -> int:
    try:
        return whole_number(value, least)
    except ValueError as error:
        raise InputError(f"--{option} {error}") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
