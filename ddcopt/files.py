"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import simplejson

from ddcopt.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch file with the same suffix, which replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    scratch = target.parent / f".{secrets.token_hex(6)}.tmp{target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists() and not target.is_file():
            # Renaming would replace a device such as /dev/null; a folder fails here, as it should.
            target.write_bytes(scratch.read_bytes())
        else:
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: PathLike, document: Any) -> None:
    """Write exact decimals, with one line for each job, pool or schedule row."""
    write_text(path, _lay_out(document, "") + "\n")


_encode = simplejson.JSONEncoder(ensure_ascii=False).encode


def _lay_out(value: Any, indent: str) -> str:
    inner = indent + " "
    if isinstance(value, dict) and value and len(indent) < 2:
        lines = (f"{inner}{_encode(str(key))}: {_lay_out(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _encode(item) for item in value) + f"\n{indent}]"
    return _encode(value)
