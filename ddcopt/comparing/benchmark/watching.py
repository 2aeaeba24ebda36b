"""In a run's process: noticing the files that a user's policy reads, imports, lists or looks for."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

PACKAGE = Path(__file__).parents[2]
_NOT_DATA = (f"{PACKAGE}{os.sep}", "/dev/", "/proc/", "/sys/")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_PATH_MODULES = ("os", "genericpath", "posixpath", "ntpath", "pathlib", "glob")
_IMPORT_MODULES = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
_stat = os.stat


class FileUse(NamedTuple):
    """A file or a folder that a run has used. If it was not read, only its existence counts."""

    path: str
    stamp: tuple[int, ...] | None  # as it was at that moment
    was_read: bool


def stamp_of(path: str) -> tuple[int, ...] | None:
    """Numbers that change whenever a file does, or None if there is no such file."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class FileWatcher:
    """Reports each use of a file at once, so that it is known even if the process then crashes."""

    def __init__(self, report: Callable[[FileUse], None]) -> None:
        self._report = report
        self._seen: set[tuple[str, bool]] = set()

    def start(self) -> None:
        """Watch for the rest of this process's life."""
        sys.addaudithook(self._audit)
        # Python has no audit event for `os.path.exists`, nor for an import that fails.
        os.stat = self._stat
        sys.meta_path.append(self)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._note(arguments[0], was_read=True)
        elif event == "import":
            self._note(arguments[1], was_read=True)  # the file of a compiled module
        elif event in ("sqlite3.connect", "ctypes.dlopen"):
            self._note(arguments[0], was_read=True)
        elif event in ("os.listdir", "os.scandir") and _user_asks(_PATH_MODULES):
            self._note(arguments[0] or os.curdir, was_read=True)

    def _stat(self, path: Any, **options: Any) -> os.stat_result:
        if _user_asks(_PATH_MODULES):
            self._note(path, was_read=False)
        return _stat(path, **options)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Python asks here last, so the module is in none of the places where it could be."""
        if _user_asks(_IMPORT_MODULES):
            module = name.rpartition(".")[2]
            for folder in path or sys.path:
                self._note(Path(folder, module), was_read=False)
                self._note(Path(folder, f"{module}.py"), was_read=False)

    def _note(self, file: object, was_read: bool) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return  # a descriptor, whose opening has been seen
        path = str(Path(os.fsdecode(file)).absolute())
        with suppress(ValueError):
            path = importlib.util.source_from_cache(path)
        is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
        if is_standard or path.startswith(_NOT_DATA):
            return
        if path in sys.path and stamp_of(path) is None:
            return  # Python tries each such entry as a zip file
        if (path, was_read) not in self._seen:
            self._seen.add((path, was_read))
            self._report(FileUse(path, stamp_of(path), was_read))


def _user_asks(helpers: tuple[str, ...]) -> bool:
    """Whether the code that calls through these modules is neither ddcopt's nor Python's own."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in helpers:
            return package != "ddcopt" and package not in sys.stdlib_module_names
        frame = frame.f_back
    return False
