"""The options that all importers share."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, NamedTuple, Self, TypedDict
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, PlainValidator, ValidationError, ValidationInfo, model_validator

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.quantities import FRACTION, NANOSECONDS, RATE, SECONDS, Measure, quantity
from ddcopt.importers.times import Clock, parse_duration, parse_timestamp, seconds_and_clock
from ddcopt.problem.faults import first_fault
from ddcopt.problem.fields import Tick, exact_number, whole_between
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
    time_zone: str | None
    slowdown: Quantity | tuple[Quantity, Quantity] | None
    max_latency: Quantity | None
    bandwidth: Mapping[str, Quantity] | None
    keep_unfit: bool
    skip_bad_rows: bool
    flat: bool
    share_gpus: bool
    ignore: str | Sequence[str] | None


class ArrivalWindow(NamedTuple):
    """The arrivals to keep, in seconds, and the clocks on which its two ends were given."""

    start: Decimal
    end: Decimal
    clocks: set[Clock | None]


def _number(measure: Measure, value: Any) -> Decimal:
    try:
        if not isinstance(value, str):
            return exact_number(value)
        duration = parse_duration(value.strip()) if measure is SECONDS else None
        return exact_number(quantity(value, measure) if duration is None else duration)
    except ValueError as error:
        raise ValueError(f"{value!r} {str(error).partition('; settle')[0]}") from None


def _time_zone(name: Any) -> ZoneInfo:
    known = available_timezones()
    if str(name) not in known:
        raise ValueError(f"{name!r} is not a zone such as Europe/Berlin" + did_you_mean(str(name), known))
    return ZoneInfo(str(name))


def _window(window: Any, info: ValidationInfo) -> ArrivalWindow:
    ends = window.split("..") if isinstance(window, str) else window
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(f"must be FROM..UNTIL, such as 3600..7200 or 2d..3d, not {window!r}")
    start, start_clock = _window_end(ends[0], "-inf", info.data.get("time_zone"))
    end, end_clock = _window_end(ends[1], "inf", info.data.get("time_zone"))
    if start >= end:
        raise ValueError(f"must end after it starts: {window!r}")
    return ArrivalWindow(start, end, {start_clock, end_clock})


def _window_end(value: Any, if_open: str, zone: ZoneInfo | None) -> tuple[Decimal, Clock | None]:
    if value is None or value == "":
        return Decimal(if_open), None
    with suppress(ValueError):
        return _number(SECONDS, value), "numbers"
    with suppress(ValueError):
        return seconds_and_clock(parse_timestamp(str(value).strip(), lambda: None), zone)
    raise ValueError(f"{value!r} is not a time; write 7200, 2h or 2024-03-01T08:00")


def _slowdown(value: Any) -> tuple[Decimal, Decimal]:
    ends = value.split("..") if isinstance(value, str) else value
    numbers = [_number(FRACTION, end) for end in (ends if isinstance(ends, list | tuple) else [ends])]
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise ValueError(f"must be a fraction or LOW..HIGH, such as 0.05..0.3, not {value!r}")
    return numbers[0], numbers[-1]


def names_in(option: str | Sequence[str] | None) -> list[str]:
    """The names in an option that is a list of them, or text with commas between them."""
    text = option if isinstance(option, str) else ",".join(option or ())
    return [name.strip() for name in re.split("[,|]", text) if name.strip()]


def _ignored_kinds(value: Any) -> frozenset[str]:
    synonyms = {"gpu": "accelerator", "gpus": "accelerator", "mem": "memory"}
    kinds = frozenset(synonyms.get(kind.lower(), kind) for kind in names_in(value))
    if "cpu" in kinds:
        raise ValueError("cannot leave out cpu, which memory and bandwidth need")
    return kinds


class ImportSettings(BaseModel):
    """The `ImportOptions`, checked and in ddcopt's units."""

    name: str | None = None
    time_zone: Annotated[Any, PlainValidator(_time_zone)] = None  # before `window`, which reads it
    window: Annotated[Any, PlainValidator(_window)] = None
    jobs: Annotated[int | None, whole_between(1)] = None
    sample: Annotated[int | None, whole_between(1)] = None
    seed: Tick = 0
    max_duration: Annotated[Decimal | None, PlainValidator(partial(_number, SECONDS))] = None
    clip: bool = False
    batch: bool = False
    rebase: bool | None = None
    tick: Annotated[Decimal, PlainValidator(partial(_number, SECONDS))] = Decimal(1)
    slowdown: Annotated[tuple[Decimal, Decimal] | None, PlainValidator(_slowdown)] = None
    max_latency: Annotated[Decimal | None, PlainValidator(partial(_number, NANOSECONDS))] = None
    bandwidth: dict[str, Annotated[Decimal, PlainValidator(partial(_number, RATE))]] = {}
    keep_unfit: bool = False
    skip_bad_rows: bool = False
    flat: bool = False
    share_gpus: bool = False
    ignore: Annotated[frozenset[str], PlainValidator(_ignored_kinds)] = frozenset()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.jobs and self.sample:
            raise ValueError("jobs takes the first N jobs and --sample a random N; give one of them")
        if self.clip and self.max_duration is None:
            raise ValueError("clip needs --max-duration")
        if not Decimal("1e-9") <= self.tick <= MAX_AMOUNT:
            raise ValueError(f"tick must be from 1e-9 to {MAX_AMOUNT:,} seconds, not {self.tick}")
        if "cpu" in self.bandwidth:
            raise ValueError("bandwidth cpu has no meaning: give it for the kind at the other end")
        return self


def check_options(options: ImportOptions) -> ImportSettings:
    """The settings that the options ask for. An error names the option as the command line spells it."""
    for key in options.keys() - ImportSettings.model_fields.keys():
        raise InputError(f"unknown option {key!r}" + did_you_mean(key, ImportSettings.model_fields))
    try:
        return ImportSettings.model_validate({k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        option, _, cause = first_fault(error).partition(" ")
        raise InputError(f"--{option.replace('_', '-')} {cause}") from None
