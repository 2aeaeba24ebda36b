"""The JSON files of instances and results. An error names the file, the place and the cause."""

import json
import os
import reprlib
import shutil
import warnings
from collections import Counter
from decimal import Decimal
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ddcopt.errors import FileFault, InputError, RoundingWarning
from ddcopt.files import PathLike, atomic_path, unused_path
from ddcopt.formats.reading import encoding_of, input_errors, name_after, read_bytes
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import as_input_error
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.instance import FORMAT, Instance, plain_json
from ddcopt.problem.limits import MAX_FILE_BYTES, MAX_JOBS, MAX_JSON_NESTING, MAX_JSON_VALUES, MAX_POOLS
from ddcopt.problem.result import Result

_OTHER_FILES = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), "`ddcopt import table` makes one from a table of jobs"),
    **dict.fromkeys((".sm", ".rcp"), "`ddcopt import psplib` makes one from this file"),
    ".swf": "`ddcopt import swf` makes one from this log",
    ".toml": "`ddcopt import table JOBS.csv --datacenter FILE` puts jobs on a data centre",
}

Model = TypeVar("Model", bound=BaseModel)


def read_instance(path: PathLike) -> Instance:
    """Load an instance file. One without a `name` is named after the file."""
    try:
        document = read_json(path)
    except InputError:
        if advice := _OTHER_FILES.get(Path(str(path).lower().removesuffix(".gz")).suffix):
            raise InputError(f"{path}: is not an instance in JSON; {advice}") from None
        raise
    require_format(document, FORMAT, path)
    return validate(Instance, {"name": name_after(path)} | document, path)


def read_datacenter_json(path: PathLike) -> Datacenter:
    """The data centre of an instance file, or a file that holds only that object."""
    document = read_json(path)
    require_format(document, FORMAT, path)
    if "datacenter" not in document:
        return validate(Datacenter, document, path)
    return validate(Instance, {"datacenter": document["datacenter"]}, path).datacenter


def read_result(path: PathLike) -> Result:
    """Load a result file, without judging its schedule: `ddcopt.check` does that."""
    document = read_json(path)
    require_format(document, Result.model_fields["format"].default, path)
    return validate(Result, document, path)


def read_json(path: PathLike) -> Any:
    """The file's JSON, with fractions as exact decimals."""
    with input_errors(path):
        content = read_bytes(path, MAX_FILE_BYTES)
        _refuse_too_many(content)
        return _parse(content.decode(encoding_of(content)))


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


def instance_schema() -> dict[str, Any]:
    """The JSON Schema of an instance file. Rules that join several fields are checked on loading only."""
    return {"$schema": _Schema.schema_dialect} | Instance.model_json_schema(schema_generator=_Schema)


class ResultWriter:
    """Writes the results of one command or solve, each of which supersedes those that it wrote before.

    Any other result of the same instance is first copied to kept-NAME, if it is better in some respect than
    its replacement. A warning gives that name.
    """

    def __init__(self) -> None:
        self._written: dict[Path, tuple[int, ...]] = {}

    def write(self, result: Result, path: Path) -> None:
        """Save the result at `path`."""
        self._replace(self._earlier_result(path), result, path)

    def checkpoint(self, result: Result, path: Path) -> None:
        """Save an unfinished result, unless the file already holds one that is as good in every respect."""
        earlier = self._earlier_result(path)
        if earlier is None or earlier.digest != result.digest or _has_an_advantage(result, earlier):
            self._replace(earlier, result, path)

    def _earlier_result(self, path: Path) -> Result | None:
        if not os.path.isfile(path) or self._written.get(path) == _fingerprint(path):
            return None
        try:
            return read_result(path)
        except InputError:
            return None

    def _replace(self, earlier: Result | None, result: Result, path: Path) -> None:
        kept = None
        if earlier is not None and _must_survive(earlier, result):
            kept = unused_path(path.with_name(f"kept-{path.name}"))
            with atomic_path(kept) as scratch:
                shutil.copyfile(path, scratch)
        result.write(path)
        self._written[path] = _fingerprint(path)
        if kept is not None:
            warnings.warn(
                f"the result in {path} was in some respect better than the new one; it is kept as {kept}",
                stacklevel=1,
            )


class _Schema(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return plain_json(dft)  # pydantic would show a decimal as text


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


def _fingerprint(path: Path) -> tuple[int, ...]:
    """This changes when another process replaces the file."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _must_survive(earlier: Result, replacement: Result) -> bool:
    is_of_another_instance = earlier.digest not in (None, replacement.digest)  # some tools give no digest
    if is_of_another_instance and replacement.status != "unknown":
        return False
    return _has_an_advantage(earlier, replacement)


def _has_an_advantage(result: Result, other: Result) -> bool:
    """Whether `result` has a better schedule or bound than `other`, or any answer to another question."""
    if _question(result) != _question(other):
        other = Result(status="unknown")
    return any(ours < theirs for ours, theirs in zip(_merits(result), _merits(other), strict=True))


def _question(result: Result) -> tuple[object, ...]:
    deadline = None if result.objective == "makespan" else result.finish_by  # it changes no least makespan
    return result.objective, result.then, deadline, result.options.get("energy"), result.constrained


def _merits(result: Result) -> list[Any]:
    """The schedule's values and each bound, in a form in which less is better."""
    value = inf if result.value is None else result.value
    certified = (result.certificate or {}).get("bound")
    bounds = [result.value_bound, result.lower_bound, certified]
    return [
        (value, result.second_value or 0, -(result.second_bound or 0)),
        *(-bound if isinstance(bound, int) else 0 for bound in bounds),
    ]
