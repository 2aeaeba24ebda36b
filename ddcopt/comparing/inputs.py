"""What decides a run besides its instance and its options: the software, and the files that a policy used.

A `FileWatcher` in the run's process notices the files. A study stores them as `RunInputs`, and reuses the run
for as long as they hold.
"""

import hashlib
import importlib.util
import os
import platform
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from ddcopt.backends.milp import installed_solver
from ddcopt.problem.fields import Frozen

PACKAGE = Path(__file__).parents[1]
_NOT_DATA = (f"{PACKAGE}{os.sep}", "/dev/", "/proc/", "/sys/")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_PATH_MODULES = ("os", "genericpath", "posixpath", "ntpath", "pathlib", "glob")
_IMPORT_MODULES = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
_stat = os.stat  # Python's own, which a `FileWatcher` replaces

_SOLVING_PACKAGES = ("highspy", "numba", "numpy", "ortools", "pyomo", "python-sat", "scipy")
_ONLY_PRESENTING = ("cli", "reports")  # packages whose source decides no run
_SITE_PACKAGES = sysconfig.get_path("purelib") + os.sep
_INSTALLED = "<site-packages>/"  # in a file's name, so that it holds on every machine of a cluster
PRESENT = "present"
_MISSING = "missing"


class FileUse(NamedTuple):
    """A file or a folder that a run has used. If it was not read, only its existence counts."""

    path: str
    stamp: tuple[int, ...] | None  # as it was at that moment
    was_read: bool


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
        if path in sys.path and _stamp_of(path) is None:
            return  # Python tries each such entry as a zip file
        if (path, was_read) not in self._seen:
            self._seen.add((path, was_read))
            self._report(FileUse(path, _stamp_of(path), was_read))


class RunInputs(Frozen):
    """What a run rested on, as its own process saw it.

    Attributes:
        software: as `installed_software` gave it there.
        files: the digest of each file or folder that was read, and "present" or "missing" for the others.
        place: a digest of where the command ran, if elsewhere the policy might have found other files.
    """

    software: Mapping[str, str] = {}
    files: Mapping[str, str] = {}
    place: str | None = None

    def in_study(self, own_code: Iterable[Path]) -> "RunInputs":
        """With the names that the study keeps. A policy that used only `own_code` may move with its study."""
        files = {short_name(name): state for name, state in self.files.items()}
        others = set(files) - set(map(short_name, own_code))
        can_move = all(name.startswith(_INSTALLED) for name in others)
        return self.replace(files=files, place=None if can_move else _place())

    def still_hold(self, software: Mapping[str, str]) -> bool:
        """Whether a run that starts here and now, with this software, would find the same."""
        if self.software != software or self.place not in (None, _place()):
            return False
        return all(
            state == _state_now(name.replace(_INSTALLED, _SITE_PACKAGES), was_read=state != PRESENT)
            for name, state in self.files.items()
        )


def installed_software(solver: str = "highs") -> dict[str, str]:
    """A digest of ddcopt's source, and the versions of Python, of the solvers and of this MILP solver."""
    source = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.relative_to(PACKAGE).parts[0] not in _ONLY_PRESENTING:
            source.update(_state_now(str(path), was_read=True).encode())
    software = {"ddcopt": source.hexdigest(), "python": ".".join(platform.python_version_tuple()[:2])}
    software |= {package: version(package) for package in _SOLVING_PACKAGES}
    with suppress(Exception):  # the run itself reports a solver that cannot be used
        if (interface := installed_solver(solver)) != "highs":
            from pyomo.environ import SolverFactory

            software[interface] = str(SolverFactory(interface).version())
    return software


def installed_name(path: Path | str) -> str:
    """An absolute path, with a mark in place of this machine's folder of installed packages."""
    return str(path).replace(_SITE_PACKAGES, _INSTALLED)


def short_name(path: Path | str) -> str:
    """An absolute path, less the folder of the installed packages or the working folder."""
    return installed_name(path).removeprefix(os.getcwd() + os.sep)


def state_of(use: FileUse) -> str:
    """What a run found in a file. One that has been rewritten since gets a state that nothing matches."""
    if use.stamp is None:
        return _MISSING
    if not use.was_read:
        return PRESENT
    digest = _digest(use.path, use.stamp)
    return digest if _stamp_of(use.path) == use.stamp else "changed during the run"


def _stamp_of(path: str) -> tuple[int, ...] | None:
    """Numbers that change whenever a file does, or None if there is no such file."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _user_asks(helpers: tuple[str, ...]) -> bool:
    """Whether the code that calls through these modules is neither ddcopt's nor Python's own."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in helpers:
            return package != "ddcopt" and package not in sys.stdlib_module_names
        frame = frame.f_back
    return False


def _state_now(path: str, was_read: bool) -> str:
    return state_of(FileUse(path, _stamp_of(path), was_read))


@lru_cache(maxsize=100_000)
def _digest(path: str, stamp: tuple[int, ...]) -> str:
    """With the stamp among the arguments, a large file is read once for all the runs that use it."""
    with suppress(OSError):
        if os.path.isdir(path):
            return hashlib.sha256(repr(sorted(os.listdir(path))).encode()).hexdigest()
        if os.path.isfile(path):  # to read a pipe would take the policy's data away
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"


def _place() -> str:
    return hashlib.sha256(repr((os.getcwd(), sys.prefix, os.getenv("PYTHONPATH"))).encode()).hexdigest()
