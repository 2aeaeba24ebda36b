"""A Pyomo model in any solver but HiGHS, which hands in its solution and its bound only when it ends."""

import re
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyomo.environ as pyo
from pyomo.contrib.solver.common.base import LegacySolverWrapper
from pyomo.opt.solver import SystemCallSolver

from ddcopt.backends.milp_settings import HANDOVER_SECONDS_PER_VARIABLE, Ending, Settings
from ddcopt.backends.signals import stop_signals
from ddcopt.backends.solver_table import SOLVERS, solver_of
from ddcopt.errors import InputError

_LARGEST_SEED = 2 * 10**9  # Gurobi's
_INTEGER_TOLERANCE = 1e-3
_INFINITY = 1e19  # solvers write 1e20 or more


def solve_through_pyomo(
    model: pyo.ConcreteModel,
    settings: Settings,
    warm: bool,
    on_solution: Callable[[], None],
    on_bound: Callable[[float | None], None],
) -> Ending:
    """Solve the model, and report the last solution and the bound, however the solver came to stop."""
    solver = pyo.SolverFactory(settings.solver)
    known = SOLVERS.get(solver_of(settings.solver))
    variables = list(model.component_data_objects(pyo.Var))
    seconds = max(0.1, round(settings.time_left - HANDOVER_SECONDS_PER_VARIABLE * len(variables), 2))
    if settings.solver == "glpk":
        seconds = max(1, int(seconds))
    # CBC takes the seed 0 for the time of day.
    options = known.options(seconds, settings.workers, settings.seed % _LARGEST_SEED + 1) if known else {}
    options |= {key: _typed(value) for key, value in settings.options.items()}
    if settings.solver == "glpk":
        options = _with_bare_flags(options)
    keywords: dict[str, Any] = {"options": options, "load_solutions": False, "tee": settings.log is not None}
    if known is None:  # several interfaces ignore this, and others kill the solver a second after it
        keywords["timelimit"] = seconds
    if isinstance(solver, LegacySolverWrapper):
        keywords["raise_exception_on_nonoptimal_result"] = False
    elif warm and known is not None and solver.warm_start_capable():
        keywords["warmstart"] = True
    started = time.monotonic()
    with stop_signals(lambda: _interrupt_xpress(solver, settings)) as stop:
        results, bound = _solve(solver, model, keywords, settings)
    condition = results.solver.termination_condition
    has_solution = _load_solution(model, results, variables)
    if has_solution:
        on_solution()
    if condition == pyo.TerminationCondition.infeasible:
        # A solver that is cut short in presolve, or before its first solution, may say "infeasible".
        in_time = time.monotonic() - started < 0.9 * seconds
        return "infeasible" if in_time and stop.signal is None else "stopped"
    optimal = condition == pyo.TerminationCondition.optimal and has_solution
    # Some solvers report no bound beside an optimum. After a stop at a user's gap, only their bound counts.
    has_gap = any("gap" in key.lower() or "stop" in key.lower() for key in settings.options)
    on_bound(pyo.value(model.objective) if optimal and not has_gap and stop.signal is None else bound)
    return "optimal" if optimal else "stopped"


def _with_bare_flags(options: dict[str, object]) -> dict[str, object]:
    """Most of GLPK's options take no value. Such a flag is passed if it is true, and left out if false."""
    wanted = {key: value for key, value in options.items() if str(value).lower() != "false"}
    return {key: None if str(value).lower() == "true" else value for key, value in wanted.items()}


def _interrupt_xpress(solver: Any, settings: Settings) -> None:
    """The other solvers catch Ctrl-C themselves. Xpress leaves it to Python's handler."""
    if solver_of(settings.solver) == "xpress" and solver._solver_model is not None:
        solver._solver_model.interrupt()


def _solve(solver: Any, model: Any, keywords: dict[str, Any], settings: Settings) -> tuple[Any, float | None]:
    """Pyomo's results, and the solver's bound."""
    known = SOLVERS.get(solver_of(settings.solver))
    pattern = known.bound_in_log if known and isinstance(solver, SystemCallSolver) else None
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "solver.log")
        try:
            results = solver.solve(model, **keywords, **({"logfile": str(log)} if pattern else {}))
        except Exception as error:  # each of Pyomo's interfaces fails in its own way
            raise _failure(solver, settings.solver, error) from None
        if pattern is None:
            bounds = [results.problem.lower_bound]
        else:
            bounds = re.findall(pattern, log.read_text(errors="replace"), re.MULTILINE)
    with suppress(IndexError, TypeError, ValueError):
        if float(bounds[-1]) < _INFINITY:
            return results, float(bounds[-1])
    return results, None


def _failure(solver: Any, name: str, error: Exception) -> BaseException:
    """A refusal is bad input. A crash ends this child process, so that the parent keeps its best schedule."""
    status = getattr(solver, "_rc", None) or 0
    output = getattr(solver, "_log", None) or ""
    if status < 0:  # CBC can crash when its time runs out in presolve
        return SystemExit(f"{name} was killed by signal {-status}")
    # Of a program that failed, Pyomo says only that it "did not exit normally".
    last_lines = "; ".join(output.strip().splitlines()[-2:]) if status else ""
    return InputError(f"the solver {name!r} failed on this MILP: {last_lines or error}")


def _load_solution(model: Any, results: Any, variables: list[Any]) -> bool:
    """Set the variables, and say whether they hold a solution in whole numbers rather than a relaxed one."""
    if (
        not len(results.solution)
        or results.solver.termination_condition == pyo.TerminationCondition.infeasible
    ):
        return False
    results.solver.status = pyo.SolverStatus.ok
    model.solutions.load_from(results, default_variable_value=0)
    values = (variable.value or 0 for variable in variables if variable.is_integer())
    return all(abs(value - round(value)) <= _INTEGER_TOLERANCE for value in values)


def _typed(text: str) -> int | float | str:
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text
