"""Result files, format `ddcopt-result/1`: reading them, and writing them without losing a better result."""

import os
import shutil
import warnings
from math import inf
from pathlib import Path
from typing import Any

from ddcopt.errors import InputError
from ddcopt.files import PathLike, atomic_path, unused_path
from ddcopt.formats.json_document import read_json, require_format, validate
from ddcopt.problem.result import Result


def read_result(path: PathLike) -> Result:
    """Load a result file, without judging its schedule: `ddcopt.check` does that."""
    document = read_json(path)
    require_format(document, Result.model_fields["format"].default, path)
    return validate(Result, document, path)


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
            message = (
                f"the result in {path} was in some respect better than the new one; it is kept as {kept}"
            )
            warnings.warn(message, stacklevel=1)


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
