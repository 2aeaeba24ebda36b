"""Reading a file's bytes, text or lines, gzipped or not, up to a limit."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import charset_normalizer

from ddcopt.errors import FileFault, InputError
from ddcopt.files import PathLike
from ddcopt.problem.limits import MAX_LINE_LENGTH, MAX_TRACE_BYTES

_GZIP_START = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a short file fits dozens of others by chance


@contextmanager
def input_errors(source: object) -> Iterator[None]:
    """Turn any failure to read, unpack, decode or hold `source` into an `InputError` that names it."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source}: the gzip data is damaged or cut short: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: cannot read: {error.strerror or error}") from None
    except FileFault as error:
        raise InputError(f"{source}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: byte {error.start} is not text; save the file as UTF-8") from None
    except MemoryError:
        raise InputError(f"{source}: too large for the memory that this process may use") from None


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
            _require_within(limit + len(file.read(1)), limit)
            file.seek(0)
        content = bytearray()
        while chunk := file.read(2**20):
            content += chunk
            _require_within(len(content), limit)
    return content


def encoding_of(content: bytes | bytearray) -> str:
    """The codec for these bytes: the one that a byte-order mark names, or UTF-8, or Windows-1252."""
    # With no sample to judge the letters by, the library cannot prefer Windows-1252 to valid UTF-8.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise FileFault("is not text in UTF-8, UTF-16 or Windows-1252")
    return match.encoding.replace("utf_8", "utf_8_sig")


def read_text(path: PathLike, limit: int) -> str:
    """The whole text of a file of at most `limit` bytes. Call this within `input_errors`."""
    content = read_bytes(path, limit)
    return content.decode(encoding_of(content))


def read_lines(path: PathLike) -> Iterator[str]:
    """The lines of a trace, one at a time. A byte that is not Unicode is shown as an escape."""
    with opened(path) as file:
        # A stream is judged by the place of its byte-order mark, less any letter that is cut in two there.
        start = file.peek(4)[:4].rstrip(bytes(range(128, 256)))
        text = io.TextIOWrapper(file, encoding_of(start), "backslashreplace")
        _require_within(os.path.getsize(path), MAX_TRACE_BYTES)
        size = 0
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise FileFault(f"a line has over {MAX_LINE_LENGTH:,} characters, past the limit")
            size += len(line)
            _require_within(size, MAX_TRACE_BYTES)
            yield line


def name_after(path: PathLike) -> str:
    """The name of an instance that has none: its file's, which under some locales is not valid Unicode."""
    return os.fsencode(Path(os.fspath(path).removesuffix(".gz")).stem).decode(errors="replace") or "instance"


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        raise FileFault(f"the content is larger than the limit of {limit:,} bytes")
