"""A Pyomo model as a matrix, for a child process to solve. A model that a user has changed may not pickle."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler, StandardFormFormat

from ddcopt.backends.child import Send
from ddcopt.backends.milp import minimise, weighted_sum
from ddcopt.backends.milp_settings import Settings

_ROW_TOLERANCE = 1e-4


class Matrix(NamedTuple):
    """Minimise `costs` times the columns, while `rows` times the columns lie within `row_bounds`."""

    rows: Any  # a sparse matrix
    row_bounds: tuple[np.ndarray, np.ndarray]
    column_bounds: list[tuple[float | None, float | None]]
    is_integer: np.ndarray
    costs: np.ndarray

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """A solver's values, with those of the integer columns made whole."""
        return np.where(self.is_integer, np.round(values), values)

    def allows(self, values: np.ndarray) -> bool:
        """Whether the values keep every row. Rounding can break one that has a large coefficient."""
        totals = self.rows @ values
        (lower, upper) = self.row_bounds
        return bool(np.all(totals >= lower - _ROW_TOLERANCE) and np.all(totals <= upper + _ROW_TOLERANCE))


def matrix_of(model: pyo.ConcreteModel) -> tuple[Matrix, list[Any]]:
    """The matrix of a model whose objective has no constant, and the variable of each column."""
    form = LinearStandardFormCompiler().write(model, format=StandardFormFormat.MIXED_STANDARD_FORM)
    side = np.array([int(row.bound_type) for row in form.rows])
    right = np.array(form.rhs, float)
    matrix = Matrix(
        form.A.tocsr().astype(float),
        (np.where(side <= 0, right, -math.inf), np.where(side >= 0, right, math.inf)),
        [column.bounds for column in form.columns],
        np.array([column.is_integer() for column in form.columns]),
        form.c.toarray()[0].astype(float),
    )
    return matrix, form.columns


def solve_matrix(task: tuple[Matrix, list[float] | None, Settings], send: Send) -> None:
    """In a child process: solve the matrix, from the values of a start if the task has one.

    It sends ("values", array), ("bound", number), ("stats", stats) and ("ended", how).
    """
    matrix, start, settings = task
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(len(matrix.costs)))
    model.rows = pyo.ConstraintList()
    columns = list(model.x.values())
    for column, bounds, is_integer in zip(columns, matrix.column_bounds, matrix.is_integer, strict=True):
        column.bounds = bounds
        column.domain = pyo.Integers if is_integer else pyo.Reals
    for column, value in zip(columns, start or (), strict=False):
        column.set_value(value, skip_validation=True)
    model.objective = pyo.Objective(expr=weighted_sum(zip(matrix.costs.tolist(), columns, strict=True)))
    starts = matrix.rows.indptr
    numbers = matrix.rows.indices.tolist()
    factors = matrix.rows.data.tolist()
    for row, (lower, upper) in enumerate(np.column_stack(matrix.row_bounds).tolist()):
        total = weighted_sum(
            (factors[at], columns[numbers[at]]) for at in range(starts[row], starts[row + 1])
        )
        model.rows.add(total == lower if lower == upper else (lower, total, upper))
    ending = minimise(
        model,
        settings,
        warm=start is not None,
        on_solution=lambda: send(("values", np.array([column.value or 0.0 for column in columns]))),
        on_bound=lambda bound: send(("bound", bound)),
        on_stats=lambda stats: send(("stats", stats)),
    )
    send(("ended", ending))
