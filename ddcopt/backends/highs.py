"""A Pyomo model in HiGHS, through highspy.

Pyomo's own interface has no callbacks, and it passes only the integers of a start, which loses the start.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import highspy
import numpy as np

from ddcopt.backends.milp_settings import Ending, Settings
from ddcopt.backends.solver_table import SOLVERS
from ddcopt.errors import InputError


def configured_highs(options: Mapping[str, object]) -> highspy.Highs:
    """A silent HiGHS with these options. One that it rejects raises InputError."""
    highs = highspy.Highs()
    for key, value in {"output_flag": False, **options}.items():
        if highs.setOptionValue(key, value) != highspy.HighsStatus.kOk:
            raise InputError(f"HiGHS has no option {key} that takes the value {value!r}")
    return highs


def solve_with_highs(
    model: Any,
    settings: Settings,
    warm: bool,
    on_solution: Callable[[], None],
    on_bound: Callable[[float | None], None],
    on_stats: Callable[[Mapping[str, float]], None],
) -> Ending:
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
        on_solution()

    counted_nodes = 0
    root_bound = -math.inf

    def report(progress: Any, at_root: bool) -> None:
        nonlocal counted_nodes, root_bound
        if at_root and root_bound < progress.mip_dual_bound < math.inf:
            root_bound = progress.mip_dual_bound
            on_stats({"root_bound": root_bound})
        if progress.mip_node_count > counted_nodes:
            on_stats({"nodes": progress.mip_node_count - counted_nodes})
            counted_nodes = progress.mip_node_count
        on_bound(progress.mip_dual_bound)

    on_stats({"nodes": 0})
    highs.cbMipImprovingSolution.subscribe(lambda event: take(event.data_out.mip_solution))
    highs.cbMipInterrupt.subscribe(lambda event: report(event.data_out, not event.data_out.mip_node_count))
    highs.setOptionValue("time_limit", settings.time_left)
    highs.run()
    if highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
        take(highs.getSolution().col_value)
    status = highs.getModelStatus()
    known = highspy.HighsModelStatus
    if status in (known.kOptimal, known.kTimeLimit):
        report(highs.getInfo(), highs.getInfo().mip_node_count <= 1)
    endings: dict[Any, Ending] = {known.kOptimal: "optimal", known.kInfeasible: "infeasible"}
    return endings.get(status, "stopped")


def _pass_model(highs: highspy.Highs, model: Any) -> list[Any]:
    """Hand the model to HiGHS, and return the variables in the order of its columns."""
    from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

    form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    side = np.array([int(row.bound_type) for row in form.rows])
    right = np.array(form.rhs, float)
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = form.A.shape
    lp.col_cost_ = form.c.toarray()[0].astype(float)
    lp.offset_ = float(form.c_offset[0])
    lp.col_lower_ = [-math.inf if column.lb is None else column.lb for column in form.columns]
    lp.col_upper_ = [math.inf if column.ub is None else column.ub for column in form.columns]
    lp.row_lower_ = np.where(side <= 0, right, -math.inf)
    lp.row_upper_ = np.where(side >= 0, right, math.inf)
    lp.a_matrix_.start_ = form.A.indptr
    lp.a_matrix_.index_ = form.A.indices
    lp.a_matrix_.value_ = form.A.data.astype(float)
    kinds = (highspy.HighsVarType.kContinuous, highspy.HighsVarType.kInteger)
    lp.integrality_ = [kinds[column.is_integer()] for column in form.columns]
    if highs.passModel(lp) == highspy.HighsStatus.kError:
        raise ValueError("HiGHS rejected the model")
    return form.columns
