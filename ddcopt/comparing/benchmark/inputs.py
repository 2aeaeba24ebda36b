"""What decides a run besides its instance and its options: the software, and the files that a policy used."""

import hashlib
import os
import platform
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

from ddcopt.backends.milp_settings import installed_solver
from ddcopt.comparing.benchmark.watching import PACKAGE, FileUse, stamp_of
from ddcopt.problem.fields import Frozen

_SOLVING_PACKAGES = ("highspy", "numba", "numpy", "ortools", "pyomo", "python-sat", "scipy")
_ONLY_PRESENTING = ("cli", "reports")
_SITE_PACKAGES = sysconfig.get_path("purelib") + os.sep
_INSTALLED = "<site-packages>/"  # in a file's name, so that it holds on every machine of a cluster
PRESENT = "present"
_MISSING = "missing"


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
        for name, state in self.files.items():
            path = name.replace(_INSTALLED, _SITE_PACKAGES)
            if state != state_of(FileUse(path, stamp_of(path), was_read=state != PRESENT)):
                return False
        return True


def installed_software(solver: str = "highs") -> dict[str, str]:
    """A digest of ddcopt's source, and the versions of Python, of the solvers and of this MILP solver."""
    source = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.relative_to(PACKAGE).parts[0] not in _ONLY_PRESENTING:
            source.update(state_of(FileUse(str(path), stamp_of(str(path)), was_read=True)).encode())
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
    return digest if stamp_of(use.path) == use.stamp else "changed during the run"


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
