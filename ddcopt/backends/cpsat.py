"""The driver of CP-SAT: a deadline, a working Ctrl-C, and an outcome that is never read from garbage."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ortools.sat.python import cp_model

from ddcopt.backends.run import Options, Run
from ddcopt.backends.solver_table import CPSAT, why_not_trusted
from ddcopt.errors import InputError, UnsoundResult, did_you_mean

Values = Callable[[Any], int]
_POLL_SECONDS = 0.01
_LARGEST_EXACT_FLOAT = 2**48  # CP-SAT reports its bound as a float, and a larger one may have been rounded up
_ROUNDING_MARGIN = 0.5  # by which that float may lie above the whole number that it stands for


@dataclass(frozen=True)
class Outcome:
    """What CP-SAT proved."""

    optimal: bool = False
    infeasible: bool = False


def solve_cpsat(
    model: cp_model.CpModel,
    run: Run,
    parameters: str,
    on_solution: Callable[[Values], object],
    on_bound: Callable[[int], None] = lambda bound: None,
    *,
    seconds: float = math.inf,
    workers: int | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    options: Options | None = None,
) -> Outcome:
    """Solve a model for a run, which gives the seed, the user's options and the log, and counts the work.

    Args:
        parameters: in CP-SAT's text format. The user's options override them.
        on_solution: gets each improving solution, as a function from a variable to its value.
        on_bound: gets each better lower bound on the objective, rounded up to a whole number.
        seconds: a limit beside the run's own deadline.
        workers: the number of threads, if not the run's.
        should_stop: a reason to stop beside the run's own.
        options: these serve in place of the run's.
    """
    options = options or run.options
    trusted = why_not_trusted(CPSAT, options.solver_options) is None
    solver = cp_model.CpSolver()
    solver.parameters.merge_text_format(parameters)
    solver.parameters.max_time_in_seconds = max(min(seconds, run.time_left), 0.001)
    solver.parameters.num_workers = workers or options.workers
    solver.parameters.random_seed = options.seed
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

    def report(bound: float) -> None:
        if trusted and abs(bound) < _LARGEST_EXACT_FLOAT:
            on_bound(math.ceil(bound - _ROUNDING_MARGIN))

    listener = _Listener(on_solution)
    bounds = deque[float](maxlen=1)
    solver.best_bound_callback = bounds.append
    with ThreadPoolExecutor(1) as helper:
        solving = helper.submit(solver.solve, model, listener)
        try:
            while not wait([solving], _POLL_SECONDS).done and not run.should_stop() and not should_stop():
                if bounds:
                    report(bounds.pop())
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
    run.add_stats(stats)
    optimal = status == cp_model.OPTIMAL
    # After UNKNOWN the response's numbers may never have been set.
    if status in (cp_model.OPTIMAL, cp_model.FEASIBLE) and model.has_objective():
        report(solver.best_objective_bound)
        # With a user's gap, the status is OPTIMAL although the bound does not reach the solution.
        optimal &= solver.best_objective_bound == solver.objective_value
    return Outcome(optimal, status == cp_model.INFEASIBLE) if trusted else Outcome()


def check_parameters(given: Mapping[str, str]) -> None:
    """Raise InputError unless CP-SAT takes all of a user's parameters."""
    solver = cp_model.CpSolver()
    _set_parameters(solver, given)
    solver.parameters.catch_sigint_signal = False
    solver.parameters.log_search_progress = False
    if solver.solve(cp_model.CpModel()) == cp_model.MODEL_INVALID:
        raise InputError(f"CP-SAT rejects its options: {solver.solution_info()}")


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
