"""HiGHS through highspy, and in it a linear programme that grows by columns, for its dual prices."""

from collections.abc import Mapping, Sequence

import highspy
import numpy as np
from scipy import sparse

from ddcopt.errors import InputError

INFINITY = highspy.kHighsInf


def configured_highs(options: Mapping[str, object]) -> highspy.Highs:
    """A silent HiGHS with these options. One that it rejects raises InputError."""
    highs = highspy.Highs()
    for key, value in {"output_flag": False, **options}.items():
        if highs.setOptionValue(key, value) != highspy.HighsStatus.kOk:
            raise InputError(f"HiGHS has no option {key} that takes the value {value!r}")
    return highs


class LinearProgramme:
    """Minimise over non-negative columns. Nothing it returns is trusted: prices are re-checked exactly."""

    def __init__(self, lower: Sequence[float] | np.ndarray, upper: Sequence[float] | np.ndarray) -> None:
        self._highs = configured_highs({})
        self.row_count = len(lower)
        self._highs.addRows(self.row_count, lower, upper, 0, np.zeros(self.row_count), [], [])

    def add_columns(self, matrix: sparse.csc_array, costs: Sequence[float] | None = None) -> None:
        """Add the matrix's columns, which by default cost nothing."""
        count = matrix.shape[1]
        zeros = np.zeros(count)
        self._highs.addCols(
            count,
            zeros if costs is None else costs,
            zeros,
            np.full(count, INFINITY),
            matrix.nnz,
            matrix.indptr[:-1],
            matrix.indices,
            matrix.data,
        )

    def set_upper_limits(self, upper: np.ndarray) -> None:
        """Change the right side of all the rows, which must be `<=` rows."""
        for row, limit in enumerate(upper.tolist()):
            self._highs.changeRowBounds(row, -INFINITY, limit)
        self._highs.setOptionValue("simplex_strategy", 1)  # dual: new limits keep the prices feasible

    def solve(self, seconds: float) -> bool:
        """Whether an optimum was reached. A later call goes on from this one's basis."""
        # HiGHS counts the limit over all the solves of one object.
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + max(seconds, 0.01))
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._highs.setOptionValue(
                "presolve", "off"
            )  # with it, a solve that is cut short leaves no basis
            return False
        self._highs.setOptionValue("simplex_strategy", 4)  # primal: new columns keep the basis feasible
        return True

    @property
    def column_count(self) -> int:
        return int(self._highs.getNumCol())

    @property
    def objective(self) -> float:
        return float(self._highs.getObjectiveValue())

    @property
    def prices(self) -> np.ndarray:
        """What one more unit on the right of each `<=` row would save."""
        return np.maximum(0.0, -np.array(self._highs.getSolution().row_dual))

    @property
    def values(self) -> np.ndarray:
        return np.array(self._highs.getSolution().col_value)


def columns(entries: Sequence[dict[int, float]], row_count: int) -> sparse.csc_array:
    """A matrix from one {row: value} for each column."""
    starts = np.cumsum([0, *map(len, entries)])
    rows = np.fromiter((row for column in entries for row in column), np.int32)
    values = np.fromiter((value for column in entries for value in column.values()), float)
    return sparse.csc_array((values, rows, starts), shape=(row_count, len(entries)))
