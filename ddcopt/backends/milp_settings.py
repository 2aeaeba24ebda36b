"""What the caller of a MILP solver needs. Pyomo takes a second to import, and only the child needs it."""

import io
import logging
import time
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Literal, Self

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
        asked, solver = run.options, installed_solver(run.options.solver)
        return cls(
            solver, time.time() + run.time_left, asked.workers, asked.seed, asked.solver_options, asked.log
        )

    @property
    def time_left(self) -> float:
        """Seconds until the deadline."""
        return max(0.01, self.deadline - time.time())

    def should_stop(self, run: Run) -> bool:
        """Whether to stop the solver by force.

        HiGHS reports as it goes. The others hand in their schedule and their bound only when they end, so
        they may overrun their time limit a little.
        """
        if self.solver == "highs" or run.interrupted or run.gap_closed:
            return run.should_stop()
        return time.time() > self.deadline + _OVERRUN_SECONDS

    def grace(self, run: Run) -> float:
        """Seconds to wait for the solver after it was sent Ctrl-C."""
        if run.gap_closed:  # a child that ends its task by itself can be used again
            return min(_PARTING_SECONDS, run.time_left)
        return 0.0 if self.solver == "highs" else _GRACE_SECONDS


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
