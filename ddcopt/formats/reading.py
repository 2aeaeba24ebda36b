"""Reading a file's bytes or lines, gzipped or not, up to a limit."""

import gc
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.problem.limits import MAX_LINE_LENGTH, MAX_TRACE_BYTES

_GZIP_START = b"\x1f\x8b"


@contextmanager
def input_errors(source: object) -> Iterator[None]:
    """Turn any failure to read, unpack, decode or hold `source` into an `InputError` that names it."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source}: the gzip data is damaged or cut short: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: cannot read: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None
    except MemoryError:
        raise InputError(f"{source}: too large for the memory that this process may use") from None


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Run Python's cycle collector rarely, since it would search the growing list of jobs again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def opened(path: PathLike) -> Iterator[io.BufferedReader]:
    """Open a file for reading its bytes, which are unpacked if the file is gzipped."""
    with input_errors(path), open(path, "rb") as file:
        is_packed = file.peek(2).startswith(_GZIP_START)
        yield cast(io.BufferedReader, gzip.GzipFile(fileobj=file)) if is_packed else file


def read_bytes(path: PathLike, limit: int) -> bytearray:
    """The whole content of a file, which is refused if it unpacks to more than `limit` bytes."""
    with opened(path) as file:
        # Seeking measures a file, even a gzipped one, without holding it. A pipe cannot be measured.
        if os.path.isfile(path):
            file.seek(limit)
            _require_within(limit + len(file.read(1)), limit, path)
            file.seek(0)
        content = bytearray()
        while chunk := file.read(2**20):
            content += chunk
            _require_within(len(content), limit, path)
    return content


def read_lines(path: PathLike) -> Iterator[str]:
    """The lines of a trace, one at a time. A byte that is not Unicode is shown as an escape."""
    with opened(path) as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "backslashreplace")
        _require_within(os.path.getsize(path), MAX_TRACE_BYTES, path)
        size = 0
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{path}: a line has over {MAX_LINE_LENGTH:,} characters, past the limit")
            size += len(line)
            _require_within(size, MAX_TRACE_BYTES, path)
            yield line


def _require_within(size: int, limit: int, path: PathLike) -> None:
    if size > limit:
        raise InputError(f"{path}: the content is larger than the limit of {limit:,} bytes")


def name_after(path: PathLike) -> str:
    """The name of an instance that has none: its file's, which under some locales is not valid Unicode."""
    return os.fsencode(Path(os.fspath(path).removesuffix(".gz")).stem).decode(errors="replace") or "instance"
