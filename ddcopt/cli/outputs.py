"""Refusing a bad output path before the work is done, not after."""

import os
from collections.abc import Iterable
from pathlib import Path

from ddcopt.errors import InputError
from ddcopt.files import PathLike


def require_writable(*paths: Path | None, inputs: Iterable[PathLike] = ()) -> None:
    """Each path that is given can be written, and is neither an input nor another output."""
    taken = {Path(source).resolve(): "an input" for source in inputs if os.path.isfile(source)}
    for path in filter(None, paths):
        target = Path(os.path.realpath(path))
        if os.path.isdir(target):
            raise InputError(f"{path}: cannot write: it is a folder")
        if target in taken:
            raise InputError(f"{path}: cannot write: it is also {taken[target]} of this command")
        if os.path.exists(target) and not os.path.isfile(target):
            continue  # a device, such as /dev/null
        folder = next(parent for parent in target.parents if os.path.exists(parent))
        if not folder.is_dir():
            raise InputError(f"{path}: cannot write: {folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"{path}: cannot write: no permission in {folder}")
        if len(os.fsencode(target.name)) > 255:
            raise InputError(f"{path}: cannot write: the file name is too long")
        taken[target] = "another output"
