"""The child process's side of the MILP driver: minimise a Pyomo model whose objective is a whole number.

HiGHS is reached through highspy: Pyomo's own interface has no callbacks, and it passes only the integers of a
start, which loses the start. Every other solver is reached through Pyomo.
"""

import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import highspy
import numpy as np
import pyomo.environ as pyo
from pyomo.common.tee import redirect_fd
from pyomo.contrib.solver.common.base import LegacySolverWrapper
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt.solver import SystemCallSolver
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

from ddcopt.backends.child import Send
from ddcopt.backends.linear import configured_highs
from ddcopt.backends.milp import HANDOVER_SECONDS_PER_VARIABLE, Ending, Matrix, Settings
from ddcopt.backends.signals import stop_signals
from ddcopt.backends.solver_table import SOLVERS, solver_of, why_not_trusted
from ddcopt.errors import InputError

Report = Callable[[str, Any], None]  # the kind of a piece of news, and its content

_ROUNDING_MARGIN = 0.05  # 300 comes back as 299.999999 or as 300.000001
_LARGEST_SEED = 2 * 10**9  # Gurobi's
_INTEGER_TOLERANCE = 1e-3  # values further than this from a whole number are those of a relaxation
_INFINITY = 1e19  # solvers write 1e20 or more


def weighted_sum(terms: Iterable[tuple[float, Any]]) -> Any:
    """The sum of coefficient times variable, built several times faster than by `sum`."""
    return LinearExpression([MonomialTermExpression(term) for term in terms if term[0]])


def matrix_of(model: pyo.ConcreteModel) -> tuple[Matrix, list[Any]]:
    """The matrix of a model, and the variable of each column."""
    form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    side = np.array([int(row.bound_type) for row in form.rows])
    right = np.array(form.rhs, float)
    matrix = Matrix(
        form.A.tocsr().astype(float),
        np.where(side <= 0, right, -math.inf),
        np.where(side >= 0, right, math.inf),
        [column.bounds for column in form.columns],
        [column.is_integer() for column in form.columns],
        form.c.toarray()[0].astype(float).tolist(),
        float(form.c_offset[0]),
    )
    return matrix, form.columns


def solve_matrix(task: tuple[Matrix, Settings], send: Send) -> None:
    """The function for `solve_milp` that solves a matrix. Its solutions are the values of the columns."""
    matrix, settings = task
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(matrix.costs)))
    model.rows = pyo.ConstraintList()
    columns = list(model.x.values())
    for column, bounds, is_integer in zip(columns, matrix.column_bounds, matrix.is_integer, strict=True):
        column.bounds = bounds
        column.domain = pyo.Integers if is_integer else pyo.Reals
    model.x.set_values(dict(enumerate(matrix.start or ())), skip_validation=True)
    model.objective = pyo.Objective(
        expr=weighted_sum(zip(matrix.costs, columns, strict=True)) + matrix.offset
    )
    by_row = matrix.rows.tolil()
    for factors, numbers, lower, upper in zip(
        by_row.data, by_row.rows, matrix.lower, matrix.upper, strict=True
    ):
        total = weighted_sum(zip(factors, map(columns.__getitem__, numbers), strict=True))
        model.rows.add(total == lower if lower == upper else (lower, total, upper))

    def report(kind: str, content: Any) -> None:
        send((kind, [column.value or 0.0 for column in columns] if kind == "solution" else content))

    report("built", {"variables": len(columns), "constraints": len(model.rows)})
    report("ended", minimise(model, settings, matrix.start is not None, report))


def minimise(model: pyo.ConcreteModel, settings: Settings, warm: bool, report: Report) -> Ending:
    """Solve the model, and say how that ended. A solver that is not trusted gives solutions alone.

    Args:
        warm: whether all variables hold a solution to start from.
        report: gets ("solution", None) when the variables hold one, within tolerances, and ("bound", number)
            for each better lower bound. From HiGHS it also gets "root_bound", and "stats" with the new nodes.
    """
    best = -math.inf
    trusted = why_not_trusted(settings.solver, settings.options) is None

    def report_whole_bounds(kind: str, content: Any) -> None:
        nonlocal best
        if kind != "bound":
            report(kind, content)
        elif trusted and math.isfinite(content) and content - _ROUNDING_MARGIN > best:
            best = math.ceil(content - _ROUNDING_MARGIN)
            report(kind, best)

    solve = _solve_with_highs if settings.solver == "highs" else _solve_through_pyomo
    # Solvers print from Python, from C and from programs of their own.
    with (
        open(settings.log or os.devnull, "a", buffering=1, encoding="utf-8") as log,
        redirect_fd(1, log.fileno(), synchronize=False),
        redirect_stdout(log),
    ):
        ending = solve(model, settings, warm, report_whole_bounds)
    # With a user's gap, a solver says "optimal" of a solution that its bound does not reach.
    left_a_gap = ending == "optimal" and best < pyo.value(model.objective) - 0.5
    return ending if trusted and not left_a_gap else "stopped"


def _solve_with_highs(model: Any, settings: Settings, warm: bool, report: Report) -> Ending:
    """Solve the model, and report each better solution and bound as it is found."""
    highspy.Highs.resetGlobalScheduler(True)  # or a new thread count silently gives no solution
    usual = SOLVERS["highs"].options(settings.time_left, settings.workers, settings.seed)
    highs = configured_highs({**usual, "output_flag": settings.log is not None, **settings.options})
    columns = _pass_model(highs, model)
    if warm:
        start = highspy.HighsSolution()
        start.col_value = [column.value for column in columns]
        highs.setSolution(start)

    def take(values: Sequence[float]) -> None:
        for column, value in zip(columns, values, strict=True):
            column.set_value(float(value), skip_validation=True)
        report("solution", None)

    counted_nodes = 0
    root_bound = -math.inf

    def report_progress(progress: Any, at_root: bool) -> None:
        nonlocal counted_nodes, root_bound
        if at_root and root_bound < progress.mip_dual_bound < math.inf:
            root_bound = progress.mip_dual_bound
            report("root_bound", root_bound)
        if progress.mip_node_count > counted_nodes:
            report("stats", {"nodes": progress.mip_node_count - counted_nodes})
            counted_nodes = progress.mip_node_count
        report("bound", progress.mip_dual_bound)

    report("stats", {"nodes": 0})
    highs.cbMipImprovingSolution.subscribe(lambda event: take(event.data_out.mip_solution))
    highs.cbMipInterrupt.subscribe(
        lambda event: report_progress(event.data_out, not event.data_out.mip_node_count)
    )
    highs.setOptionValue("time_limit", settings.time_left)
    highs.run()
    if highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
        take(highs.getSolution().col_value)
    status = highs.getModelStatus()
    known = highspy.HighsModelStatus
    if status in (known.kOptimal, known.kTimeLimit):
        report_progress(highs.getInfo(), highs.getInfo().mip_node_count <= 1)
    endings: dict[Any, Ending] = {known.kOptimal: "optimal", known.kInfeasible: "infeasible"}
    return endings.get(status, "stopped")


def _pass_model(highs: highspy.Highs, model: Any) -> list[Any]:
    """Hand the model to HiGHS, and return the variables in the order of its columns."""
    matrix, columns = matrix_of(model)
    by_column = matrix.rows.tocsc()
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = by_column.shape
    lp.col_cost_ = matrix.costs
    lp.offset_ = matrix.offset
    lp.col_lower_ = [-math.inf if least is None else least for least, _ in matrix.column_bounds]
    lp.col_upper_ = [math.inf if most is None else most for _, most in matrix.column_bounds]
    lp.row_lower_ = matrix.lower
    lp.row_upper_ = matrix.upper
    lp.a_matrix_.start_ = by_column.indptr
    lp.a_matrix_.index_ = by_column.indices
    lp.a_matrix_.value_ = by_column.data
    lp.integrality_ = list(map(highspy.HighsVarType, matrix.is_integer))
    if highs.passModel(lp) == highspy.HighsStatus.kError:
        raise ValueError("HiGHS rejected the model")
    return columns


def _solve_through_pyomo(model: Any, settings: Settings, warm: bool, report: Report) -> Ending:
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
    bound_in_log = known.bound_in_log if known and isinstance(solver, SystemCallSolver) else None
    started = time.monotonic()
    with stop_signals(lambda: _interrupt_xpress(solver, settings)) as stop:
        results, bound = _solve(solver, model, keywords, settings.solver, bound_in_log)
    condition = results.solver.termination_condition
    if condition == pyo.TerminationCondition.infeasible:
        # A solver that is cut short in presolve, or before its first solution, may say "infeasible".
        in_time = time.monotonic() - started < 0.9 * seconds
        return "infeasible" if in_time and stop.signal is None else "stopped"
    has_solution = _load_solution(model, results, variables)
    if has_solution:
        report("solution", None)
    optimal = condition == pyo.TerminationCondition.optimal and has_solution
    # Some solvers report no bound beside an optimum. After a stop at a user's gap, only their bound counts.
    has_gap = any("gap" in key.lower() or "stop" in key.lower() for key in settings.options)
    report("bound", pyo.value(model.objective) if optimal and not has_gap and stop.signal is None else bound)
    return "optimal" if optimal else "stopped"


def _with_bare_flags(options: dict[str, object]) -> dict[str, object]:
    """Most of GLPK's options take no value. Such a flag is passed if it is true, and left out if false."""
    wanted = {key: value for key, value in options.items() if str(value).lower() != "false"}
    return {key: None if str(value).lower() == "true" else value for key, value in wanted.items()}


def _interrupt_xpress(solver: Any, settings: Settings) -> None:
    """The other solvers catch Ctrl-C themselves. Xpress leaves it to Python's handler."""
    if solver_of(settings.solver) == "xpress" and solver._solver_model is not None:
        solver._solver_model.interrupt()


def _solve(
    solver: Any, model: Any, keywords: dict[str, Any], name: str, bound_in_log: str | None
) -> tuple[Any, float]:
    """Pyomo's results, and the solver's bound."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "solver.log")
        try:
            results = solver.solve(model, **keywords, **({"logfile": str(log)} if bound_in_log else {}))
        except Exception as error:  # each of Pyomo's interfaces fails in its own way
            raise _failure(solver, name, error) from None
        if bound_in_log is None:
            bounds = [results.problem.lower_bound]
        else:
            bounds = re.findall(bound_in_log, log.read_text(errors="replace"), re.MULTILINE)
    with suppress(IndexError, TypeError, ValueError):
        if float(bounds[-1]) < _INFINITY:
            return results, float(bounds[-1])
    return results, -math.inf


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
    if not len(results.solution):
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
