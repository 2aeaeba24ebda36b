"""Reading a JSON file into a validated class, with errors that name the file, the place and the cause."""

import json
import warnings
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ddcopt.errors import InputError, RoundingWarning, did_you_mean
from ddcopt.files import PathLike
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_JSON_NESTING

Model = TypeVar("Model", bound=BaseModel)
_ERRORS_SHOWN = 10


def read_json(path: PathLike) -> Any:
    """The file's JSON, with fractions as exact decimals."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        return json.loads(
            Path(path).read_bytes(), parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_unique
        )
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: line {error.lineno}, column {error.colno}: not JSON: {error.msg}"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_JSON_NESTING} deep, past the limit") from None
    except ArithmeticError:
        raise InputError(f"{path}: a number has an exponent that is out of range") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        place = f"the object named {members['name']!r}" if "name" in members else "one object"
        raise InputError(f"the key {key!r} is repeated in {place}")
    return members


def require_format(document: Any, expected: str, source: PathLike) -> None:
    family = expected.partition("/")[0]
    if not isinstance(document, dict):
        raise InputError(f"{source}: must be a JSON object in the format {expected!r}")
    found = document.get("format", expected)
    if found == expected:
        return
    if isinstance(found, str) and found.startswith(family + "/"):
        raise InputError(
            f"{source}: format: this ddcopt reads {expected!r}; for a newer one such as {found!r}, upgrade it"
        )
    raise InputError(f"{source}: format: must be {expected!r}, not {found!r}")


def validate(model: type[Model], document: Any, source: PathLike) -> Model:
    """Build `model`, with one error that lists the faults and one warning for all that was rounded."""
    rounded: list[str] = []
    try:
        built = model.model_validate(document, context=rounded)
    except ValidationError as error:
        faults = error.errors(include_url=False)
        lines = [f"{source}: {_describe(model, document, fault)}" for fault in faults[:_ERRORS_SHOWN]]
        if len(faults) > _ERRORS_SHOWN:
            lines.append(f"and {len(faults) - _ERRORS_SHOWN} more")
        raise InputError("\n".join(lines)) from None
    if rounded:
        more = f", and {len(rounded) - 1} more amounts likewise" if len(rounded) > 1 else ""
        message = f"{source}: amounts are counted in thousandths: {rounded[0]}{more}"
        warnings.warn(message, RoundingWarning, stacklevel=3)
    return built


def _describe(model: type[BaseModel], document: Any, fault: ErrorDetails) -> str:
    place, value, owner = "", document, model
    for step in fault["loc"]:
        if isinstance(step, int) and isinstance(value, list | tuple):
            value = value[step]
            name = value.get("name", value.get("job")) if isinstance(value, dict) else None
            place += f"[{step}]" + (f" ({name!r})" if isinstance(name, str) else "")
        else:
            value = value.get(step) if isinstance(value, dict) else None
            place += f".{step}" if place else str(step)
            if step in owner.model_fields:
                owner = _class_in(owner.model_fields[str(step)].annotation) or owner
    causes = {
        "missing": "is required",
        "tuple_type": "must be a list",
        "dict_type": "must be an object",
        "model_type": "must be an object",
        "string_type": "must be text",
        "string_too_short": "must not be empty",
    }
    cause = causes.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "extra_forbidden":
        cause = "unknown field" + did_you_mean(str(fault["loc"][-1]), owner.model_fields)
    return f"{place}: {cause}" if place else cause


def _class_in(annotation: Any) -> type[BaseModel] | None:
    options = (annotation, *get_args(annotation))
    return next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), None)
