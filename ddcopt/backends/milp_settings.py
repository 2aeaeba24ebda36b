"""What the caller of a MILP solver needs. Pyomo takes a second to import, and only the child needs it."""

import io
import logging
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ddcopt.backends.child import ChildDied, run_in_child
from ddcopt.backends.run import Run
from ddcopt.backends.solver_table import CPSAT, SOLVERS, solver_of
from ddcopt.errors import InputError, did_you_mean

# Solvers take 0.999999 for 1, so one part in a million is noise. This keeps a factor of ten clear of it.
RESOLUTION = 100_000
Ending = Literal["optimal", "infeasible", "stopped"]
HANDOVER_SECONDS_PER_VARIABLE = 2e-4  # for Pyomo to pass a model to a solver and to read the solution
_OVERRUN_SECONDS = 0.5
_GRACE_SECONDS = 1.0
_PARTING_SECONDS = 0.2


@dataclass(frozen=True)
class Settings:
    """How a MILP solver is to run. `options` are a user's own, and `log` is the file for its output."""

    solver: str
    deadline: float  # by `time.time`, which processes share
    workers: int
    seed: int
    options: Mapping[str, str] = field(default_factory=dict)
    log: str | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        """The settings for the rest of a run."""
        asked = run.options
        solver = installed_solver(run.options.solver)
        return cls(
            solver, time.time() + run.time_left, asked.workers, asked.seed, asked.solver_options, asked.log
        )

    @property
    def time_left(self) -> float:
        """Seconds until the deadline."""
        return max(0.01, self.deadline - time.time())


def solve_in_child(
    run: Run,
    settings: Settings,
    function: str,
    task: object,
    on_message: Callable[[Any], None],
    is_done: Callable[[], bool] = lambda: False,
) -> None:
    """Call a function that runs a MILP solver, as `run_in_child` does, until it ends or is not needed.

    HiGHS reports as it goes. The other solvers hand in their schedule and their bound only when they end, so
    they may overrun their time limit a little, and have a moment to answer a stop.
    """
    is_highs = settings.solver == "highs"

    def should_stop() -> bool:
        is_late = time.time() > settings.deadline + _OVERRUN_SECONDS
        return is_late or is_done() or run.interrupted or run.is_answered or (is_highs and run.should_stop())

    def grace() -> float:
        if run.is_answered or is_done():  # a child that ends its task by itself can be used again
            return min(_PARTING_SECONDS, run.time_left)
        return 0.0 if is_highs else _GRACE_SECONDS

    try:
        run_in_child(function, task, on_message=on_message, should_stop=should_stop, grace=grace)
    except ChildDied as death:
        run.notes.append(
            f"the solver's process {death}, perhaps for lack of memory; this is the best schedule until then"
        )


def seconds_held_back(run: Run) -> float:
    """How long before the run's deadline its MILP solver may reach its own time limit."""
    if "variables" not in run.details or solver_of(run.options.solver) == "highs":
        return 0.0
    return 1 + HANDOVER_SECONDS_PER_VARIABLE * run.details["variables"]  # GLPK takes whole seconds


def installed_solver(name: str) -> str:
    """The Pyomo interface to use for the solver that a user names.

    Each solver of the table is reached through an interface that is known to pass on its options and its
    bound, whichever of its names was given.
    """
    name = name.strip().lower()
    if solver_of(name) == "highs":  # Pyomo's own interfaces to it step into traps that ours avoids
        return "highs"
    import pyomo.environ as pyo

    usual = [solver for solver in SOLVERS if solver != CPSAT]
    if solver_of(name) not in usual and (name not in pyo.SolverFactory or name.startswith("_")):
        raise InputError(
            f"unknown MILP solver {name!r}: Pyomo knows {', '.join(usual)} and others"
            + did_you_mean(name, usual)
        )
    interfaces = SOLVERS[solver_of(name)].interfaces if solver_of(name) in usual else (name,)
    for interface in sorted(interfaces, key=lambda interface: interface != name):
        if _is_available(interface):
            return interface
    raise InputError(f"the MILP solver {name!r} is not installed, or not on the PATH; 'highs' always is")


def _is_available(interface: str) -> bool:
    import pyomo.environ as pyo
    from pyomo.common.log import LoggingIntercept

    silence = LoggingIntercept(module="pyomo", level=logging.CRITICAL)
    with silence, warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        try:
            return bool(pyo.SolverFactory(interface).available(exception_flag=False))
        except Exception:  # each interface fails in its own way
            return False
