"""CP-SAT with a deadline, a working Ctrl-C, and an outcome that is never read from garbage."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ortools.sat.python import cp_model

from ddcopt.backends.run import Options
from ddcopt.backends.solver_table import CPSAT, why_not_trusted
from ddcopt.errors import InputError, UnsoundResult, did_you_mean

Values = Callable[[Any], int]
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Outcome:
    """What CP-SAT proved. `bound` is its bound on the objective, and None where it gave none."""

    optimal: bool
    infeasible: bool
    bound: float | None
    stats: Mapping[str, float] = field(default_factory=dict)  # for `Run.add_stats`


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
    options: Options | None = None,
) -> Outcome:
    """Solve, handing each improving solution to `on_solution`.

    `parameters` is in CP-SAT's text format. `options` has the user's own parameters and the file for the log.
    """
    options = options or Options()
    trusted = why_not_trusted(CPSAT, options.solver_options) is None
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
    _set_parameters(solver, options.solver_options)
    if options.log is not None:
        solver.parameters.log_search_progress = True
        solver.parameters.log_to_stdout = False
        solver.log_callback = partial(_append_line, options.log)
    listener = _Listener(on_solution)
    bounds = deque[float](maxlen=1)
    solver.best_bound_callback = bounds.append
    with ThreadPoolExecutor(1) as helper:
        solving = helper.submit(solver.solve, model, listener)
        try:
            while not wait([solving], _POLL_SECONDS).done and not should_stop():
                if bounds and trusted and on_bound is not None:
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
    stats = {
        "variables": len(model.proto.variables),
        "constraints": len(model.proto.constraints),
        "solve_seconds": solver.wall_time,
        "nodes": solver.num_branches,
        "conflicts": solver.num_conflicts,
    }
    if not trusted:
        return Outcome(False, False, None, stats)
    # After UNKNOWN the response's numbers may never have been set.
    solved = status in (cp_model.OPTIMAL, cp_model.FEASIBLE) and model.has_objective()
    bound = solver.best_objective_bound if solved and math.isfinite(solver.best_objective_bound) else None
    # With a user's gap, the status is OPTIMAL although the bound does not reach the solution.
    optimal = status == cp_model.OPTIMAL and bound in (None, solver.objective_value)
    return Outcome(optimal, status == cp_model.INFEASIBLE, bound, stats)


def check_parameters(given: Mapping[str, str]) -> None:
    """Raise InputError unless CP-SAT takes all of a user's parameters."""
    solver = cp_model.CpSolver()
    _set_parameters(solver, given)
    solver.parameters.catch_sigint_signal = solver.parameters.log_search_progress = False
    if solver.solve(cp_model.CpModel()) == cp_model.MODEL_INVALID:
        raise InputError(f"CP-SAT rejects its options: {solver.solution_info()}")


def _set_parameters(solver: cp_model.CpSolver, given: Mapping[str, str]) -> None:
    if "num_search_workers" in given:  # the older name, which may not stand beside the newer
        solver.parameters.num_workers = 0
    for key, value in given.items():
        if not hasattr(solver.parameters, key):
            raise InputError(f"CP-SAT has no option {key}{did_you_mean(key, dir(solver.parameters))}")
        if not solver.parameters.merge_text_format(f"{key}: {value}"):
            raise InputError(f"the option {key} of CP-SAT cannot take the value {value!r}")


def _append_line(path: str, line: str) -> None:
    # An exception that crossed the solver's threads would end the process, and a log is not worth that.
    with suppress(OSError), open(path, "a", encoding="utf-8") as log:
        log.write(line + "\n")
