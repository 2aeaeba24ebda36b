"""A user's options for CP-SAT or a MILP solver, and the file for its log."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from ddcopt.backends.milp import installed_solver
from ddcopt.backends.run import Options
from ddcopt.backends.solver_table import CPSAT, SOLVERS, solver_of, why_not_trusted
from ddcopt.errors import InputError
from ddcopt.files import PathLike, is_device, write_text
from ddcopt.methods.lookup import Method


def with_solver_options(
    options: Options, method: Method, given: Mapping[str, object], log: PathLike | None
) -> Options:
    """`options` with those for the solver, as text. This also starts an empty log."""
    if not given and log is None:
        return options
    solver = _solver(options, method)
    if solver is None:
        raise InputError(f"{method.name} uses no solver, so it takes no solver option and writes no log")
    as_text = {key: _as_text(value) for key, value in given.items()}
    for key, value in as_text.items():
        # Several solvers read their options from a script, where a line break would start another one.
        if not re.fullmatch(r"\w[\w./-]*", key) or not value.isprintable():
            raise InputError(f"the solver option {key!r} needs a plain name and a value on one line")
    _check_names(solver, as_text)
    if log is not None and not is_device(log):
        write_text(log, "")
    return replace(options, solver_options=as_text, log=None if log is None else _path_for_a_child(log))


def notes_on_solver_options(options: Options, method: Method) -> list[str]:
    """A note for the result, if the solver's own bounds cannot be used."""
    solver = _solver(options, method)
    reason = solver and why_not_trusted(solver, options.solver_options)
    return [f"{reason}, so its schedules were used but not its bounds"] if reason else []


def _as_text(value: object) -> str:
    """An option without a value, which Pyomo's users write as None, is a flag that is switched on."""
    if value is None:
        return "true"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _solver(options: Options, method: Method) -> str | None:
    if "pyomo" in method.packages:
        return installed_solver(options.solver)
    return CPSAT if "ortools" in method.packages else None


def _check_names(solver: str, given: Mapping[str, str]) -> None:
    """CP-SAT and HiGHS can tell at once. The other solvers tell when they start."""
    known = SOLVERS.get(solver_of(solver))
    if known and known.time_limit.lower() in map(str.lower, given):
        raise InputError(f"give the time limit as such, not as the solver option {known.time_limit}")
    if solver == CPSAT:
        from ddcopt.backends.cpsat import check_parameters

        check_parameters(given)
    elif solver == "highs":
        from ddcopt.backends.linear import configured_highs

        configured_highs(given)


def _path_for_a_child(log: PathLike) -> str:
    """A child process has another /dev/stdout than this one."""
    path = os.path.realpath(log)
    if not os.path.exists(path):
        raise InputError(f"{log}: the log needs a file or a terminal, not a pipe")
    return path
