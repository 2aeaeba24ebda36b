"""What the caller of a MILP solver needs. Pyomo takes a second to import, and only the child needs it."""

import logging
import time
from dataclasses import dataclass

from ddcopt.errors import InputError, did_you_mean

# Solvers take 0.999999 for 1, so one part in a million is noise. This keeps a factor of ten clear of it.
RESOLUTION = 100_000
_USUAL_SOLVERS = ("highs", "cbc", "glpk", "scip", "gurobi", "cplex", "xpress")
_HIGHS_ALIASES = ("highs", "appsi_highs")  # Pyomo's own interfaces to it step into traps that ours avoids


@dataclass(frozen=True)
class Settings:
    """How a MILP solver is to run."""

    solver: str
    deadline: float  # by `time.time`, which processes share
    workers: int
    seed: int

    @property
    def time_left(self) -> float:
        return max(0.01, self.deadline - time.time())


def installed_solver(name: str) -> str:
    """The solver's name as Pyomo spells it."""
    if (name := name.strip().lower()) in _HIGHS_ALIASES:
        return "highs"
    import pyomo.environ as pyo
    from pyomo.common.errors import ApplicationError
    from pyomo.common.log import LoggingIntercept

    if name not in pyo.SolverFactory or name.startswith("_"):
        raise InputError(
            f"unknown MILP solver {name!r}: Pyomo knows {', '.join(_USUAL_SOLVERS)} and others"
            + did_you_mean(name, _USUAL_SOLVERS)
        )
    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        try:
            installed = pyo.SolverFactory(name).available(exception_flag=False)
        except (ApplicationError, AttributeError, ImportError, RuntimeError, TypeError):
            installed = False
    if not installed:
        raise InputError(f"the MILP solver {name!r} is not installed, or not on the PATH; 'highs' always is")
    return name
