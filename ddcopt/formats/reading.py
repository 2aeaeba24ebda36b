"""Reading a file's bytes, up to a limit."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ddcopt.errors import InputError
from ddcopt.files import PathLike

_GZIP_START = b"\x1f\x8b"


@contextmanager
def opened(path: PathLike) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped. A failure to read them becomes an InputError."""
    try:
        with open(path, "rb") as file:
            packed = file.peek(2).startswith(_GZIP_START)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from None


def read_bytes(path: PathLike, limit: int) -> bytearray:
    too_large = InputError(f"{path}: the content is larger than the limit of {limit:,} bytes")
    with opened(path) as file:
        if os.path.getsize(path) > limit:
            raise too_large
        if isinstance(file, gzip.GzipFile) and os.path.isfile(path):
            # Measured first, so that the refusal takes no memory.
            if file.seek(limit + 1) > limit:
                raise too_large
            file.seek(0)
        content = bytearray()
        while chunk := file.read(2**20):  # a pipe has no size to ask for
            content += chunk
            if len(content) > limit:
                raise too_large
    return content


def name_after(path: PathLike) -> str:
    """The name of an instance that has none: its file's, which under some locales is not valid Unicode."""
    return os.fsencode(Path(os.fspath(path).removesuffix(".gz")).stem).decode(errors="replace") or "instance"


@contextmanager
def within_memory(path: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that this process may use") from None
