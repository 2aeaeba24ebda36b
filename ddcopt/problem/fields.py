"""How input is validated: exact numbers, the immutable base classes, and the wording of their faults."""

import numbers
import re
import reprlib
import warnings
from collections.abc import Callable, Mapping, Sized
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Annotated, Any, Self, cast, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from ddcopt.errors import InputError, RoundingWarning, did_you_mean
from ddcopt.problem.limits import MAX_AMOUNT, MAX_DECIMAL_PLACES, MAX_TIME, MAX_WORKERS

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)

ZERO = Decimal(0)
THOUSANDTH = Decimal("0.001")
_EXACT = Context(prec=2 * MAX_DECIMAL_PLACES)
_IN_NORMAL_FORM = re.compile(r"\d+(?:\.\d{0,14}[1-9])?").fullmatch
_one_set: Callable[[frozenset[str]], set[str]] = lru_cache(maxsize=1024)(set)
_FAULTS_SHOWN = 10
_CAUSES = {
    "missing": "is required",
    "bool_type": "must be true or false",
    "tuple_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "string_unicode": "is not valid Unicode",
    "int_type": "must be a whole number, without a point or quotes",
}


def exact_number(value: Any, most: int = MAX_TIME, *, positive: bool = False) -> Decimal:
    """`value` as a decimal without trailing zeros. A float means its shortest repr."""
    if type(value) is int and 0 < value <= most:
        return Decimal(value)
    if isinstance(value, Decimal):
        if _IN_NORMAL_FORM(str(value)) and value <= most and (value or not positive):
            return value
        number = value
    elif isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"must be a number, not {reprlib.repr(value)}")
    elif isinstance(value, numbers.Integral):
        number = Decimal(int(value))
    else:
        number = Decimal(repr(float(value)))
    if not number.is_finite() or number < 0:
        raise ValueError(f"must be a finite number of at least 0, not {number:.15g}")
    if number > most:
        raise ValueError(f"must be at most {most:,}, not {number:.15g}")
    if positive and not number:
        raise ValueError("must be above 0")
    if number == int(number):
        return Decimal(int(number))
    if -int(number.as_tuple().exponent) > MAX_DECIMAL_PLACES:
        raise ValueError(f"has more than {MAX_DECIMAL_PLACES} decimal places")
    return number.normalize(_EXACT)


def whole_number(value: Any, least: int = 0, most: int = MAX_TIME) -> int:
    """`value` as an integer from `least` to `most`; anything else raises `ValueError`."""
    if type(value) is int and least <= value <= most:
        return value
    number = exact_number(value, most)
    if number != int(number):
        raise ValueError(f"must be a whole number, not {number}")
    if number < least:
        raise ValueError(f"must be at least {least}, not {number}")
    return int(number)


def require_number(name: str, value: Any, most: int = MAX_AMOUNT, positive: bool = False) -> Decimal:
    """As `exact_number`, for a user's option. A bad value raises an `InputError` that names the option."""
    try:
        return exact_number(value, most, positive=positive)
    except ValueError as error:
        raise InputError(f"{name} {error}") from None


def check_number_field(options: object, name: str, most: int = MAX_AMOUNT, positive: bool = False) -> None:
    """Check a field of a frozen dataclass, and keep it as a plain float."""
    place = f"{type(options).__name__.lower()}: {name}"
    object.__setattr__(options, name, float(require_number(place, getattr(options, name), most, positive)))


def whole_between(least: int, most: int = MAX_TIME) -> PlainValidator:
    """The validator of a field that holds a whole number from `least` to `most`."""
    return PlainValidator(lambda value: whole_number(value, least, most))


def _number(most: int, *, positive: bool = False) -> PlainValidator:
    return PlainValidator(lambda value: exact_number(value, most, positive=positive))


def _schema(most: int, kind: str = "number", **lower: int) -> WithJsonSchema:
    return WithJsonSchema({"type": kind, **(lower or {"minimum": 0}), "maximum": most})


_AS_FLOAT = PlainSerializer(float, when_used="json")
Time = Annotated[Decimal, PlainValidator(exact_number), _schema(MAX_TIME), _AS_FLOAT]
Amount = Annotated[Decimal, _number(MAX_AMOUNT), _schema(MAX_AMOUNT), _AS_FLOAT]
Positive = Annotated[
    Decimal, _number(MAX_AMOUNT, positive=True), _schema(MAX_AMOUNT, exclusiveMinimum=0), _AS_FLOAT
]
Share = Annotated[Decimal, _number(1), _schema(1), _AS_FLOAT]
Tick = Annotated[int, PlainValidator(whole_number), _schema(MAX_TIME, "integer")]
Weight = Annotated[int, whole_between(0, MAX_AMOUNT), _schema(MAX_AMOUNT, "integer")]
Workers = Annotated[int, whole_between(1, MAX_WORKERS), _schema(MAX_WORKERS, "integer", minimum=1)]
Radix = Annotated[int, whole_between(2, MAX_AMOUNT), _schema(MAX_AMOUNT, "integer", minimum=2)]
Name = Annotated[str, StringConstraints(min_length=1, strict=True)]


def _to_thousandths(amount: Decimal, place: str, info: ValidationInfo, rounding: str) -> Decimal:
    rounded = amount.quantize(THOUSANDTH, rounding, _EXACT)
    if rounded == amount:
        return amount
    rounded = exact_number(rounded)
    message = f"{place} {amount} was rounded {'up' if rounded > amount else 'down'} to {rounded}"
    # A reader passes a list, so that a million jobs give one warning.
    if isinstance(info.context, list):
        info.context.append(message)
    else:
        warnings.warn(message, RoundingWarning, stacklevel=6)
    return rounded


round_capacity = partial(_to_thousandths, rounding=ROUND_FLOOR)
round_load = partial(_to_thousandths, rounding=ROUND_CEILING)


def thousandths(amount: Decimal) -> int:
    """An amount as a whole number of thousandths, the unit in which all methods count."""
    numerator, denominator = amount.as_integer_ratio()
    return numerator * 1000 // denominator


def show_amount(amount_in_thousandths: int) -> str:
    """A number of thousandths as the decimal that the user wrote."""
    return f"{Decimal(amount_in_thousandths).scaleb(-3).normalize():f}"


def at_most(limit: int, what: str) -> BeforeValidator:
    """Refuses a list that is too long before any of its items is built."""

    def check(items: Any) -> Any:
        if isinstance(items, Sized) and len(items) > limit:
            raise ValueError(f"has {len(items):,} {what}, past the limit of {limit:,}")
        return items

    return BeforeValidator(check)


class _RaisesInputError(ModelMetaclass):
    """`Job(...)` fails as a file does. An `__init__` would not do: pydantic then drops a reader's context."""

    def __call__(cls, *arguments: Any, **fields: Any) -> Any:
        try:
            return super().__call__(*arguments, **fields)
        except ValidationError as error:
            name = f" {fields['name']!r}" if isinstance(fields.get("name"), str) else ""
            raise as_input_error(error, cast(Any, cls), fields, cls.__name__ + name) from None


class Frozen(BaseModel):
    """An immutable, validated object that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, validated like a new object."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**kept | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # pydantic's own would skip validation and carry a cached digest over to changed content.
        return self.replace(**update) if update else super().model_copy(deep=deep)

    def _settle(self, field: str, value: Any) -> None:
        """Store the normal form of a field during validation."""
        self.__dict__[field] = value


class Part(Frozen, metaclass=_RaisesInputError):
    """A part of an instance. Two are equal when their values are, whichever defaults were spelled out."""

    def __eq__(self, other: object) -> bool:
        fields = type(self).__pydantic_fields__
        return type(other) is type(self) and all(self.__dict__[f] == other.__dict__[f] for f in fields)


def share_field_names(part: BaseModel) -> None:
    """Let all that were given the same fields keep one set of their names. It is a third of a job's size."""
    object.__setattr__(part, "__pydantic_fields_set__", _one_set(frozenset(part.model_fields_set)))


def first_fault(error: ValidationError) -> str:
    """The place and the cause of a validation's first fault, as in "demand.cpu must be a number"."""
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))} {fault['msg'].removeprefix('Value error, ')}".strip()


def as_input_error(
    error: ValidationError, model: type[BaseModel], document: Any, source: object
) -> InputError:
    """One error for the faults that validating `document` as a `model` found. `source` names the file."""
    faults = error.errors()
    lines = [f"{source}: {_describe(model, document, fault)}" for fault in faults[:_FAULTS_SHOWN]]
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"and {len(faults) - _FAULTS_SHOWN:,} more")
    return InputError("\n".join(lines))


def _describe(model: type[BaseModel], document: Any, fault: ErrorDetails) -> str:
    place = ""
    value = document
    owner = model
    for step in fault["loc"]:
        if isinstance(step, int) and isinstance(value, list | tuple):
            value = value[step]
            name = value.get("name", value.get("job")) if isinstance(value, dict) else None
            place += f"[{step}]" + (f" ({name[:100]!r})" if isinstance(name, str) else "")
        else:
            value = value.get(step) if isinstance(value, dict) else None
            place += f".{str(step)[:100]}" if place else str(step)[:100]
            if step in owner.model_fields:
                owner = _class_in(owner.model_fields[str(step)].annotation) or owner
    cause = _CAUSES.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "extra_forbidden":
        field = str(fault["loc"][-1])
        misplaced = getattr(owner, "misplaced", {}).get(field)
        cause = misplaced or "unknown field" + did_you_mean(field, owner.model_fields)
    return f"{place}: {cause}" if place else cause


def _class_in(annotation: Any) -> type[BaseModel] | None:
    options = (annotation, *get_args(annotation))
    return next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), None)
