"""A user's options for CP-SAT or a MILP solver, and the file for its log."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from ddcopt.backends.run import Options
from ddcopt.errors import InputError
from ddcopt.files import PathLike, is_device, write_text
from ddcopt.methods.method import Method


def with_solver_options(
    options: Options, method: Method, given: Mapping[str, object], log: PathLike | None
) -> Options:
    """`options` with those for the solver, as text. This also starts an empty log."""
    if not given and log is None:
        return options
    if not {"ortools", "pyomo"} & set(method.packages):
        raise InputError(f"{method.name} uses no solver, so it takes no solver option and writes no log")
    as_text = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()
    }
    for key, value in as_text.items():
        # Several solvers read their options from a script, where a line break would start another one.
        if not re.fullmatch(r"\w[\w./-]*", key) or not value.isprintable():
            raise InputError(f"the solver option {key!r} needs a plain name and a value on one line")
    options = replace(options, solver_options=as_text, log=None if log is None else os.path.abspath(log))
    if log is not None and not is_device(log):
        write_text(log, "")
    return options


def notes_on_solver_options(options: Options, method: Method) -> list[str]:
    """A note for the result, if the options rule out the solver's own bounds."""
    return []
