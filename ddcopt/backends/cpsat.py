"""CP-SAT with a deadline, a working Ctrl-C, and an outcome that is never read from garbage."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from ortools.sat.python import cp_model

from ddcopt.errors import UnsoundResult

Values = Callable[[Any], int]
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Outcome:
    """`bound` is the solver's bound on the objective, and None where it gave none."""

    optimal: bool
    infeasible: bool
    bound: float | None


class _Listener(cp_model.CpSolverSolutionCallback):
    def __init__(self, on_solution: Callable[[Values], object]) -> None:
        super().__init__()
        self._on_solution = on_solution
        self.error: Exception | None = None

    def on_solution_callback(self) -> None:
        try:
            self._on_solution(self.value)
        except Exception as error:  # one that crossed the solver's threads would end the process
            self.error = error
            self.stop_search()


def solve_cpsat(
    model: cp_model.CpModel,
    *,
    seconds: float,
    workers: int,
    seed: int,
    on_solution: Callable[[Values], object],
    should_stop: Callable[[], bool],
    parameters: str = "",
    on_bound: Callable[[float], None] | None = None,
) -> Outcome:
    """Solve, handing each improving solution to `on_solution`. `parameters` is in CP-SAT's text format."""
    solver = cp_model.CpSolver()
    solver.parameters.merge_text_format(parameters)
    solver.parameters.max_time_in_seconds = max(seconds, 0.001)
    solver.parameters.num_workers = workers
    solver.parameters.random_seed = seed
    # One of these presolve rules sums coefficients in 32 bits, and then cuts off the optimum
    # (google/or-tools#5293 and #5294).
    solver.parameters.presolve_inclusion_work_limit = 0
    # CP-SAT's own handler outlives the solve, and a later Ctrl-C would then kill the process.
    solver.parameters.catch_sigint_signal = False
    listener, bounds = _Listener(on_solution), deque[float](maxlen=1)
    solver.best_bound_callback = bounds.append
    with ThreadPoolExecutor(1) as helper:
        solving = helper.submit(solver.solve, model, listener)
        try:
            while not wait([solving], _POLL_SECONDS).done and not should_stop():
                if bounds and on_bound is not None:
                    on_bound(bounds.pop())
        finally:
            while not solving.done():  # a stop that comes before the solve has begun is lost
                solver.stop_search()
                wait([solving], _POLL_SECONDS)
    status = solving.result()
    if listener.error is not None:
        raise listener.error
    if status == cp_model.MODEL_INVALID:
        raise UnsoundResult(f"CP-SAT rejected the model: {model.validate()}")
    # After UNKNOWN the response's numbers may never have been set.
    solved = status in (cp_model.OPTIMAL, cp_model.FEASIBLE) and model.has_objective()
    bound = solver.best_objective_bound if solved and math.isfinite(solver.best_objective_bound) else None
    return Outcome(status == cp_model.OPTIMAL, status == cp_model.INFEASIBLE, bound)
