"""Refusing a bad output path before the work is done, not after."""

import os
from collections.abc import Iterable
from pathlib import Path

from ddcopt import files
from ddcopt.errors import InputError


def require_writable(*paths: Path | None, inputs: Iterable[files.PathLike] = ()) -> None:
    """Refuse each given path that cannot be written, or that is also an input or another output."""
    taken = {os.path.realpath(source): "an input" for source in inputs if os.path.isfile(source)}
    for path in filter(None, paths):
        target = os.path.realpath(path)
        if target in taken:
            raise InputError(f"{path}: cannot write: it is also {taken[target]} of this command")
        files.require_writable(path)
        if not files.is_device(path):
            taken[target] = "another output"
