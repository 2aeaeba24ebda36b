"""Minimise a Pyomo model whose objective is a whole number, with HiGHS or with another solver.

Call `minimise` in a child process (see `child`): only that gives a hard deadline and a working Ctrl-C.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import pyomo.environ as pyo
from pyomo.common.tee import redirect_fd
from pyomo.core.expr import LinearExpression, MonomialTermExpression

from ddcopt.backends.highs import solve_with_highs as _with_highs
from ddcopt.backends.milp_settings import Ending, Settings
from ddcopt.backends.pyomo_solvers import solve_through_pyomo
from ddcopt.backends.solver_table import why_not_trusted

_ROUNDING_MARGIN = 0.05  # 300 comes back as 299.999999 or as 300.000001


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
    on_stats: Callable[[Mapping[str, float]], None] = lambda stats: None,
) -> Ending:
    """Solve the model, and say how that ended. A solver that is not trusted gives solutions alone.

    Args:
        warm: whether all variables hold a solution to start from.
        on_solution: called with the variables set, within tolerances.
        on_bound: called with each better lower bound on the objective.
        on_stats: called with the `nodes` since the last call, or with a better `root_bound` (HiGHS only).
    """
    best = -math.inf
    trusted = why_not_trusted(settings.solver, settings.options) is None

    def report(bound: float | None) -> None:
        nonlocal best
        if (
            trusted
            and bound is not None
            and math.isfinite(bound)
            and math.ceil(bound - _ROUNDING_MARGIN) > best
        ):
            best = math.ceil(bound - _ROUNDING_MARGIN)
            on_bound(best)

    solve = partial(_with_highs, on_stats=on_stats) if settings.solver == "highs" else solve_through_pyomo
    with _output_into(settings.log or os.devnull):
        ending = solve(model, settings, warm, on_solution, report)
    # With a user's gap, a solver says "optimal" of a solution that its bound does not reach.
    left_a_gap = ending == "optimal" and best < pyo.value(model.objective) - 0.5
    return ending if trusted and not left_a_gap else "stopped"


@contextmanager
def _output_into(path: str) -> Iterator[None]:
    """Solvers print from Python, from C and from programs of their own."""
    with (
        open(path, "a", buffering=1, encoding="utf-8") as log,
        redirect_fd(1, log.fileno(), synchronize=False),
        redirect_stdout(log),
    ):
        yield
