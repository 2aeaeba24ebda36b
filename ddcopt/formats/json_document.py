"""Reading JSON into validated classes, with errors that name the file, the place and the cause."""

import json
import reprlib
import warnings
from collections import Counter
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ddcopt.errors import FileFault, InputError, RoundingWarning
from ddcopt.files import PathLike
from ddcopt.formats.reading import encoding_of, input_errors, rare_garbage_collection, read_bytes
from ddcopt.problem.faults import as_input_error
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_JOBS, MAX_JSON_NESTING, MAX_JSON_VALUES, MAX_POOLS

Model = TypeVar("Model", bound=BaseModel)


def read_json(path: PathLike) -> Any:
    """The file's JSON, with fractions as exact decimals."""
    with input_errors(path):
        content = read_bytes(path, MAX_FILE_BYTES)
        _refuse_too_many(content)
        return _parse(content.decode(encoding_of(content)))


def _refuse_too_many(content: bytearray) -> None:
    """Parsed JSON takes ten times the memory of its text or more, so the limits are checked on the text."""
    for what, key, limit in (("jobs", b'"work":', MAX_JOBS), ("pools", b'"capacity":', MAX_POOLS)):
        if (count := content.count(key)) > limit:
            raise FileFault(f"has {count:,} {what}, past the limit of {limit:,}")
    if len(content) > MAX_JSON_VALUES and sum(map(content.count, (b",", b"{", b"["))) > MAX_JSON_VALUES:
        raise FileFault(f"holds more than {MAX_JSON_VALUES:,} values, past the limit")


def _parse(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise FileFault(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise FileFault(f"nested more than {MAX_JSON_NESTING} deep, past the limit") from None
    except ArithmeticError:
        raise FileFault("a number has an exponent that is out of range") from None
    except ValueError as error:
        raise FileFault(str(error)) from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        place = f"the object named {members['name']!r}" if "name" in members else "one object"
        raise InputError(f"the key {key!r} is repeated in {place}")
    return members


def require_format(document: Any, expected: str, source: PathLike) -> None:
    """Refuse a document that states a `format` other than the `expected` one, such as "ddcopt/1"."""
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
    raise InputError(f"{source}: format: must be {expected!r}, not {reprlib.repr(found)}")


def validate(model: type[Model], document: Any, source: PathLike) -> Model:
    """Build `model`, with one error that lists the faults and one warning for all that was rounded."""
    rounded: list[str] = []
    try:
        with input_errors(source), rare_garbage_collection():
            built = model.model_validate(document, context=rounded)
    except ValidationError as error:
        raise as_input_error(error, model, document, source) from None
    if rounded:
        more = f", and {len(rounded) - 1} more amounts likewise" if len(rounded) > 1 else ""
        message = f"{source}: amounts are counted in thousandths: {rounded[0]}{more}"
        warnings.warn(message, RoundingWarning, stacklevel=3)
    return built
