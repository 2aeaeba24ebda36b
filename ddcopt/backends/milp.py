"""The driver of the MILP solvers, as its callers see it.

A solver runs in a child process, since only that gives a hard deadline and a working Ctrl-C. The child's side
is `milp_solvers`. Pyomo takes a second to import, so this side does without it where it can.
"""

import io
import logging
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ddcopt.backends.child import ChildDied, run_in_child
from ddcopt.backends.run import Run
from ddcopt.backends.solver_table import CPSAT, SOLVERS, solver_of
from ddcopt.errors import InputError, did_you_mean

# Solvers take 0.999999 for 1, so one part in a million is noise. This keeps a factor of ten clear of it.
RESOLUTION = 100_000
Ending = Literal["optimal", "infeasible", "stopped"]
Handlers = Mapping[str, Callable[[Any], object]]
HANDOVER_SECONDS_PER_VARIABLE = 2e-4  # for Pyomo to pass a model to a solver and to read the solution
SOLVE_MATRIX = "ddcopt.backends.milp_solvers:solve_matrix"
_OVERRUN_SECONDS = 0.5  # by which a solver may pass its time limit before it is interrupted
_GRACE_SECONDS = 1.0  # for an interrupted solver to hand in what it has
_PARTING_SECONDS = 0.2  # for a child whose work is not needed to end its task, so that it can be used again


class Matrix(NamedTuple):
    """A MILP that can be pickled: minimise `costs` times the columns, plus `offset`.

    The sparse matrix `rows` times the columns lies between `lower` and `upper`. `start` is a solution.
    """

    rows: Any
    lower: Any
    upper: Any
    column_bounds: list[tuple[float | None, float | None]]
    is_integer: list[bool]
    costs: list[float]
    offset: float = 0
    start: Sequence[float] | None = None


@dataclass(frozen=True)
class Settings:
    """How a MILP solver is to run. `options` are a user's own, and `log` is the file for its output."""

    solver: str
    deadline: float  # by `time.time`, which processes share
    workers: int
    seed: int
    options: Mapping[str, str] = field(default_factory=dict)
    log: str | None = None

    @property
    def time_left(self) -> float:
        """Seconds until the deadline."""
        return max(0.01, self.deadline - time.time())


def solve_milp(
    run: Run,
    function: str,
    task: object,
    handlers: Handlers,
    is_done: Callable[[], bool] = lambda: False,
    settings: Settings | None = None,
) -> Ending:
    """Solve a MILP for a run, which gives the solver and its settings and counts the work.

    HiGHS reports as it goes. The other solvers hand in their solution and their bound only when they end, so
    they may overrun their time limit a little, and have a moment to answer a stop.

    Args:
        function: "module:name" of the child's function, which gets (task, settings) and sends pairs of a
            kind and a content. `SOLVE_MATRIX` takes a `Matrix`, and its solutions are lists of values.
        handlers: what to do with the content of each kind of message: "solution", "bound" (a whole number),
            "root_bound", or any other that the function sends. A kind without a handler is passed over.
        is_done: a reason to stop beside the run's own.
        settings: these serve in place of the run's.
    """
    asked = run.options
    settings = settings or Settings(
        installed_solver(asked.solver),
        time.time() + run.time_left,
        asked.workers,
        asked.seed,
        asked.solver_options,
        asked.log,
    )
    is_highs = settings.solver == "highs"
    ending: Ending = "stopped"
    phase = "build_seconds"
    phase_began = run.seconds

    def receive(message: tuple[str, Any]) -> None:
        nonlocal ending, phase, phase_began
        match message:
            case ("built", stats):
                run.add_stats(stats)
                phase = "solve_seconds"
                phase_began = run.seconds
            case ("stats", stats):
                run.add_stats(stats)
            case ("ended", how):
                ending = how
            case (kind, content) if kind in handlers:
                handlers[kind](content)

    def should_stop() -> bool:
        is_late = time.time() > settings.deadline + _OVERRUN_SECONDS
        return is_late or is_done() or run.interrupted or run.is_answered or (is_highs and run.should_stop())

    def grace() -> float:
        if run.is_answered or is_done():
            return min(_PARTING_SECONDS, run.time_left)
        return 0.0 if is_highs else _GRACE_SECONDS

    try:
        run_in_child(function, (task, settings), on_message=receive, should_stop=should_stop, grace=grace)
    except ChildDied as death:
        run.notes.append(
            f"the solver's process {death}, perhaps for lack of memory; this is the best schedule until then"
        )
    run.add_stats({phase: run.seconds - phase_began})
    return ending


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
    known = SOLVERS.get(solver_of(name))
    if known is SOLVERS["highs"]:  # Pyomo's own interfaces to it step into traps that ours avoids
        return "highs"
    import pyomo.environ as pyo

    if known is None and (name not in pyo.SolverFactory or name.startswith("_")):
        usual = [solver for solver in SOLVERS if solver != CPSAT]
        raise InputError(
            f"unknown MILP solver {name!r}: Pyomo knows {', '.join(usual)} and others"
            + did_you_mean(name, usual)
        )
    interfaces = known.interfaces if known else (name,)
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
