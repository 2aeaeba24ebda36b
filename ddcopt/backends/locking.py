"""A lock between processes that does not outlast its holder, on any file system."""

import errno
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_HEARTBEAT_SECONDS = 0.5
_SILENCE_SECONDS = 10.0  # after which the holder of a lease is taken to be dead


def locked(path: Path, wait: bool) -> AbstractContextManager[object]:
    """Use this in a `with` statement. Without `wait`, a lock that another process holds raises `Timeout`.

    filelock's own stand-ins for `flock` cannot take over from a holder that died on another node of a cluster
    unless the file system can swap two names, which NFS cannot.
    """
    try:
        return FileLock(path, fallback_to_soft=False).acquire(blocking=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    return _lease(path.with_suffix(".lease"), wait)


@contextmanager
def _lease(path: Path, wait: bool) -> Iterator[None]:
    """A file that its holder keeps rewriting. No clocks or process ids are compared across machines."""
    while True:
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
        with suppress(FileNotFoundError):  # the holder has just let go
            if not _has_heartbeat(path):
                path.unlink()
            elif not wait:
                raise Timeout(str(path))
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=[path, released], daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        path.unlink(missing_ok=True)


def _beat(path: Path, released: threading.Event) -> None:
    while not released.wait(_HEARTBEAT_SECONDS):
        with suppress(OSError):
            path.write_text(secrets.token_hex())


def _has_heartbeat(path: Path) -> bool:
    first_seen = path.read_bytes()
    deadline = time.monotonic() + _SILENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_HEARTBEAT_SECONDS)
        if path.read_bytes() != first_seen:
            return True
    return False
