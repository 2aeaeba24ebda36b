"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import simplejson

from ddcopt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


PathLike = str | os.PathLike[str]
_FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet runs a cell that begins so
_LONGEST_NAME = 255  # bytes
_RESCUE_MARK = secrets.token_hex(4)  # one for each process, whose later saves replace its earlier ones
_encode = simplejson.JSONEncoder(ensure_ascii=False).encode


def is_readable_file(path: PathLike) -> bool:
    """Whether the path is a file, a pipe or a device, and so neither a folder nor missing."""
    return os.path.exists(path) and not os.path.isdir(path)


def is_device(path: PathLike) -> bool:
    """Whether the path is a pipe or a device such as /dev/null, which can be written but not replaced."""
    return is_readable_file(path) and not os.path.isfile(path)


def require_writable(path: PathLike) -> None:
    """Raise InputError unless a file can be written at `path`. This leaves nothing behind."""
    if is_device(path):
        return
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise InputError(f"{path}: cannot write: it is a folder")
    folder = next(parent for parent in target.parents if os.path.exists(parent))
    if not folder.is_dir():
        raise InputError(f"{path}: cannot write: {folder} is not a folder")
    if max(len(os.fsencode(part)) for part in target.parts) > _LONGEST_NAME:
        raise InputError(f"{path}: cannot write: the file name is too long")
    try:  # the permissions do not tell of a full disk, a quota or a file system such as /proc
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        cause = "no permission" if isinstance(error, PermissionError) else error.strerror
        raise InputError(f"{path}: cannot write: {cause} in {folder}") from None


def unused_path(path: PathLike, *endings: str) -> Path:
    """For a name that the user did not type: the first of NAME.png, NAME-2.png and so on that is not taken.

    Its stem followed by each of the `endings` is not taken either.
    """
    wanted = Path(path)
    candidate = wanted
    number = 1
    while any(
        os.path.lexists(candidate.with_name(candidate.stem + end)) for end in (wanted.suffix, *endings)
    ):
        number += 1
        candidate = wanted.with_stem(f"{wanted.stem}-{number}")
    return candidate


def write_or_rescue(path: PathLike, write: Callable[[Path], object]) -> None:
    """Call `write` with `path`. If that fails, save the work elsewhere and raise InputError to say where.

    The places tried are the working folder, the home folder and the temporary folder.
    """
    try:
        write(Path(path))
    except InputError as error:
        name = f"ddcopt-rescued-{_RESCUE_MARK}-{Path(path).name[-40:]}"
        for folder in (os.getcwd, Path.home, tempfile.gettempdir):
            try:
                write(Path(folder(), name))
            except (InputError, OSError, RuntimeError):
                continue
            raise InputError(f"{error}; saved as {Path(folder(), name)} instead") from None
        raise


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch file with the same suffix, which replaces `path` once the block has succeeded."""
    target = Path(os.path.realpath(path))
    folder = Path(tempfile.gettempdir()) if is_device(path) else target.parent
    scratch = folder / f".{secrets.token_hex(6)}.tmp{target.suffix}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield scratch
        if is_device(path):
            Path(path).write_bytes(scratch.read_bytes())
        else:
            with scratch.open("r+b") as file:
                os.fsync(file)  # or a crash of the machine could leave an empty file in place of the old one
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Save a table as CSV atomically, without the index. Text like a formula gets an apostrophe first."""
    safe = table.astype(object).map(_as_text).rename(columns=_as_text)
    write_text(path, safe.to_csv(index=False, lineterminator="\r\n"))


def write_json(path: PathLike, document: Any) -> None:
    """Write exact decimals, with one line for each job, pool or schedule row."""
    write_text(path, _lay_out(document, "") + "\n")


def _as_text(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _lay_out(value: Any, indent: str) -> str:
    inner = indent + " "
    if isinstance(value, dict) and value and len(indent) < 2:
        lines = (f"{inner}{_encode(str(key))}: {_lay_out(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _encode(item) for item in value) + f"\n{indent}]"
    return _encode(value)
