"""Minimise a Pyomo model whose objective is a whole number, with HiGHS or with another solver.

Call `minimise` in a child process (see `child`): only that gives a hard deadline and a working Ctrl-C.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import highspy
import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.solver.common.base import LegacySolverWrapper
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

from ddcopt.backends.milp_settings import Settings
from ddcopt.errors import InputError

Ending = Literal["optimal", "infeasible", "stopped"]
_ROUNDING_MARGIN = 0.05  # 300 comes back as 299.999999 or as 300.000001
# The default gaps stop early and say "optimal". A solver that is not listed is trusted for its bound only.
_NO_GAP: dict[str, dict[str, float]] = {
    "cbc": {"ratioGap": 0},
    "glpk": {"mipgap": 0},
    "scip": {"limits/gap": 0},
    "gurobi": {"MIPGap": 0},
    "cplex": {"mip_tolerances_mipgap": 0},
}


def weighted_sum(terms: Iterable[tuple[float, Any]]) -> Any:
    """The sum of coefficient times variable, built several times faster than by `sum`."""
    return LinearExpression([MonomialTermExpression(term) for term in terms if term[0]])


def minimise(
    model: pyo.ConcreteModel,
    settings: Settings,
    *,
    warm: bool,
    on_solution: Callable[[], None],
    on_bound: Callable[[int], None],
) -> Ending:
    """`on_solution` is called with the variables set, within tolerances. If `warm`, all are set already."""
    best = -math.inf

    def report(bound: float | None) -> None:
        nonlocal best
        if bound is not None and math.isfinite(bound) and math.ceil(bound - _ROUNDING_MARGIN) > best:
            best = math.ceil(bound - _ROUNDING_MARGIN)
            on_bound(best)

    solve = _with_highs if settings.solver == "highs" else _with_another
    return solve(model, settings, warm, on_solution, report)


def _with_highs(
    model: pyo.ConcreteModel,
    settings: Settings,
    warm: bool,
    on_solution: Callable[[], None],
    on_bound: Callable[[float | None], None],
) -> Ending:
    # Pyomo's own interface to HiGHS has no callbacks and passes only the integers of a start, which loses it.
    highspy.Highs.resetGlobalScheduler(True)  # or a new thread count silently gives no solution
    highs = highspy.Highs()
    options = {"output_flag": False, "mip_rel_gap": 0.0, "threads": settings.workers}
    for option, value in (options | {"random_seed": settings.seed}).items():
        highs.setOptionValue(option, value)
    columns = _pass_model(highs, model)
    if warm:
        start = highspy.HighsSolution()
        start.col_value = [column.value for column in columns]
        highs.setSolution(start)

    def take(values: Sequence[float]) -> None:
        for column, value in zip(columns, values, strict=True):
            column.set_value(float(value), skip_validation=True)
        on_solution()

    highs.cbMipImprovingSolution.subscribe(lambda event: take(event.data_out.mip_solution))
    highs.cbMipInterrupt.subscribe(lambda event: on_bound(event.data_out.mip_dual_bound))
    highs.setOptionValue("time_limit", settings.time_left)
    highs.run()
    if highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
        take(highs.getSolution().col_value)
    status, known = highs.getModelStatus(), highspy.HighsModelStatus
    if status in (known.kOptimal, known.kTimeLimit):
        on_bound(highs.getInfo().mip_dual_bound)
    return (
        "optimal" if status == known.kOptimal else "infeasible" if status == known.kInfeasible else "stopped"
    )


def _pass_model(highs: highspy.Highs, model: pyo.ConcreteModel) -> list[Any]:
    """Returns the variables in the order of HiGHS's columns."""
    form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    side, right = np.array([int(row.bound_type) for row in form.rows]), np.array(form.rhs, float)
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = form.A.shape
    lp.col_cost_, lp.offset_ = form.c.toarray()[0].astype(float), float(form.c_offset[0])
    lp.col_lower_ = [-math.inf if column.lb is None else column.lb for column in form.columns]
    lp.col_upper_ = [math.inf if column.ub is None else column.ub for column in form.columns]
    lp.row_lower_, lp.row_upper_ = np.where(side <= 0, right, -math.inf), np.where(side >= 0, right, math.inf)
    lp.a_matrix_.start_, lp.a_matrix_.index_ = form.A.indptr, form.A.indices
    lp.a_matrix_.value_ = form.A.data.astype(float)
    kinds = (highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger)
    lp.integrality_ = [kinds[column.is_integer()] for column in form.columns]
    if highs.passModel(lp) == highspy.HighsStatus.kError:
        raise ValueError("HiGHS rejected the model")
    return form.columns


def _with_another(
    model: pyo.ConcreteModel,
    settings: Settings,
    warm: bool,
    on_solution: Callable[[], None],
    on_bound: Callable[[float | None], None],
) -> Ending:
    solver = pyo.SolverFactory(settings.solver)
    # It hands in its schedule only when it ends, so it must end before the deadline.
    seconds = max(1, int(settings.time_left * 0.9 - 0.5))
    started = time.monotonic()
    options: dict[str, Any] = dict(_NO_GAP.get(settings.solver, {}))
    keywords: dict[str, Any] = {"timelimit": seconds}
    if settings.solver in ("glpk", "cbc"):  # given `timelimit`, Pyomo kills these a second after it
        keywords = {}
        options |= (
            {"tmlim": seconds} if settings.solver == "glpk" else {"sec": seconds, "timeMode": "elapsed"}
        )
    if warm and not isinstance(solver, LegacySolverWrapper) and solver.warm_start_capable():
        keywords["warmstart"] = True
    try:
        results = solver.solve(model, load_solutions=False, options=options, **keywords)
    except Exception as error:  # each of Pyomo's interfaces fails in its own way
        raise InputError(f"the solver {settings.solver!r} failed on this MILP: {error}") from None
    condition = results.solver.termination_condition
    if len(results.solution):
        results.solver.status = pyo.SolverStatus.ok
        model.solutions.load_from(results, default_variable_value=0)
        on_solution()
    if condition == pyo.TerminationCondition.optimal and len(results.solution):
        exact = settings.solver in _NO_GAP
        on_bound(pyo.value(model.objective) if exact else results.problem.lower_bound)
        return "optimal"
    in_time = time.monotonic() - started < seconds  # one that is cut short in presolve may say "infeasible"
    return "infeasible" if condition == pyo.TerminationCondition.infeasible and in_time else "stopped"
