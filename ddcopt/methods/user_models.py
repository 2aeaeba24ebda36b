"""`build_model`: a formulation to which users add their own constraints and their own objective."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import Any

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.alone import useful_horizon
from ddcopt.bounds.critical_path import critical_path
from ddcopt.catalog import load
from ddcopt.checking.results import broken_rules
from ddcopt.errors import InputError, UnsoundResult, did_you_mean
from ddcopt.exact.extensible import Extensible, Scale
from ddcopt.files import PathLike
from ddcopt.methods.bounding import InfeasibleInstance
from ddcopt.methods.deadlines import Deadline, read_deadline
from ddcopt.methods.method import Method
from ddcopt.methods.solver_options import notes_on_solver_options, with_solver_options
from ddcopt.methods.solving import (
    DEFAULT_TIME_LIMIT,
    available_cores,
    check_objectives,
    check_options,
    result_of,
)
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.objectives.goal import Goal
from ddcopt.problem.fields import whole_number
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import notes_on_missing_load
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import CUSTOM, Result
from ddcopt.problem.tables import Problem

_PACKAGES = {"cpsat": ("ortools",), "milp-time": ("pyomo", "highspy"), "milp-flow": ("pyomo", "highspy")}
_LATEST_HORIZON = 10**15


def build_model(
    instance: Instance | PathLike,
    method: str = "cpsat",
    *,
    horizon: int | None = None,
    objective: str = "makespan",
    finish_by: Deadline = None,
    energy: Energy | None = None,
) -> "UserModel":
    """A model of all the instance's schedules that end by the horizon, to add constraints to and solve.

    Args:
        method: "cpsat", "milp-time" or "milp-flow".
        horizon: the last tick at which a job may end. By default it is `finish_by`, or else late enough to
            run all jobs one after another, each in its slowest placement, from the last release on.
        objective: as for `solve`, but not "blocking". So are `energy`, and `finish_by` as a tick or a time.

    Raises:
        InputError: if the instance is infeasible, or too large for the formulation.
    """
    began, method = time.monotonic(), str(method).strip().lower()
    if method not in _PACKAGES:
        known = ", ".join(_PACKAGES)
        raise InputError(f"cannot build {method!r}: choose from {known}{did_you_mean(method, _PACKAGES)}")
    problem, minimised = Problem(load(instance)), find_objective(objective, energy)
    if minimised.drops_jobs:
        raise InputError(f"the model for {minimised.name} cannot be extended")
    minimised.require_valid(problem.instance)
    check_objectives(minimised, None, False, energy)
    deadline = read_deadline(problem.instance, finish_by)
    if isinstance(deadline, Fraction):
        raise InputError(
            "the best makespan under your constraints is unknown: give the deadline as a tick or a time"
        )
    if reason := explain_infeasibility(problem):
        raise InfeasibleInstance(f"{problem.instance.name} is infeasible, so it has no model: {reason}")
    goal = Goal(minimised.cost)
    limits = [limit for limit in (_checked_horizon(horizon), deadline) if limit is not None]
    horizon = min(limits) if limits else useful_horizon(problem, goal, None)
    # Every job needs a window, also in a model that the horizon makes infeasible.
    formulation = _formulation(method, problem, max(horizon, critical_path(problem)), goal)
    formulation.add(formulation.makespan <= horizon)
    seconds = time.monotonic() - began
    return UserModel(problem, method, formulation, minimised, horizon, deadline, bool(limits), seconds)


def _checked_horizon(horizon: int | None) -> int | None:
    try:
        return None if horizon is None else whole_number(horizon, 0, _LATEST_HORIZON)
    except ValueError as error:
        raise InputError(f"the horizon {error}") from None


def _formulation(method: str, problem: Problem, horizon: int, goal: Goal) -> Extensible:
    if method == "cpsat":
        from ddcopt.exact.cpsat.extending import ExtensibleCpSat

        return ExtensibleCpSat(problem, horizon, goal)
    from ddcopt.exact.milp.extending import ExtensibleMilp

    return ExtensibleMilp(problem, horizon, goal, method)


class UserModel:
    """A formulation from `build_model`. Its expressions are linear, in the instance's own ticks and names.

    Attributes:
        start: by job, the tick at which it starts.
        end: by job, the tick at which it ends.
        uses: by job and pool, 1 if the job's placement has the pool, and else 0.
        remote_share: by job, the fraction of its memory that is remote.
        makespan: the end of the last job.
        native: the `CpModel` or the Pyomo model, whose own constraints take these expressions too.
        horizon: the last tick at which a job may end.
    """

    def __init__(
        self,
        problem: Problem,
        method: str,
        formulation: Extensible,
        objective: Objective,
        horizon: int,
        finish_by: int | None,
        is_limited: bool,
        build_seconds: float,
    ) -> None:
        self.instance, self.method, self.horizon = problem.instance, method, horizon
        self._problem, self._formulation, self._build_seconds = problem, formulation, build_seconds
        self._objective, self._scale, self._finish_by = objective, Scale(), finish_by
        self._is_limited = is_limited  # whether the user chose the horizon, or a deadline
        jobs = {"job": problem.job_index}
        pools = {"pool": {pool.name: number for number, pool in enumerate(problem.topology.pools)}}
        self.start: Mapping[str, Any] = _Expressions(formulation.start, jobs)
        self.end: Mapping[str, Any] = _Expressions(formulation.end, jobs)
        self.remote_share: Mapping[str, Any] = _Expressions(formulation.remote_share, jobs)
        self.uses: Mapping[tuple[str, str], Any] = _Expressions(formulation.uses, jobs | pools)
        self.makespan, self.native = formulation.makespan, formulation.native

    def __repr__(self) -> str:
        return f"<UserModel {self.method} of {self.instance.name!r}, with the horizon {self.horizon}>"

    def new_binary(self) -> Any:
        """A new variable that is 0 or 1, as for a choice between two constraints."""
        return self._formulation.new_binary()

    def add(self, constraint: Any) -> Any:
        """Add a comparison of linear expressions by <=, >= or ==, and return the solver's own constraint."""
        return self._formulation.add(constraint)

    def minimise(self, expression: Any) -> None:
        """Replace the objective. The result's objective is then "custom", and `value` is the expression's."""
        self._scale = self._formulation.minimise(expression)
        self._objective = replace(MAKESPAN, name=CUSTOM)

    def solve(
        self,
        *,
        time_limit: float = DEFAULT_TIME_LIMIT,
        workers: int | None = None,
        seed: int = 0,
        solver: str = "highs",
        solver_options: Mapping[str, object] | None = None,
        log: PathLike | None = None,
    ) -> Result:
        """The solver's schedule as it stands, once checked, in a result that is marked as `constrained`.

        The arguments and Ctrl-C are as for `ddcopt.solve`. You may add to the model and solve it again.
        """
        method = Method(self.method, lambda run: None, _PACKAGES[self.method])
        options = Options(time_limit, available_cores() if workers is None else workers, seed, solver=solver)
        check_options(options)
        options = with_solver_options(options, method, solver_options or {}, log)
        run = Run(self._problem, options, objective=self._objective)
        run.finish_by = self._finish_by
        run.details |= {"horizon": self.horizon, **self._objective.parameters}
        run.notes += notes_on_missing_load(self.instance) + notes_on_solver_options(options, method)
        run.add_stats({"build_seconds": self._build_seconds})
        with run.catching_ctrl_c():
            is_infeasible = self._formulation.solve(run)
        result = self._result(run, method, is_infeasible)
        if violations := broken_rules(self.instance, result):
            raise UnsoundResult(f"{self.method} on {self.instance.name}: " + "; ".join(violations[:5]))
        return result

    def _result(self, run: Run, method: Method, is_infeasible: bool) -> Result:
        is_deadline, reason = self.horizon == self._finish_by, None
        if is_infeasible:
            run.lower_bound, run.bound_source, run.history = None, None, []
            reason = f"no schedule keeps the model's constraints and ends by the deadline {self.horizon}"
            if not is_deadline:
                reason = (
                    f"no schedule keeps the model's constraints within the horizon {self.horizon}; "
                    "one may exist with a larger horizon"
                )
        elif self._objective is not MAKESPAN and not is_deadline:
            run.notes.append(f"the bound holds for the schedules that end within the horizon {self.horizon}")
        if self._objective.name != CUSTOM and not is_infeasible:
            run.notes += self._objective.notes(self._problem, self._is_limited)
        if "root_bound" in run.stats:
            run.stats["root_bound"] = self._scale.true_value(run.stats["root_bound"])
        result = result_of(run, method, reason)
        history = [
            step.replace(value=self._true(step.value), bound=self._true(step.bound))
            for step in result.history
        ]
        return result.replace(
            constrained=True,
            value=self._true(result.value),
            value_bound=self._true(result.value_bound),
            history=history,
            seconds=round(self._build_seconds + run.seconds, 4),
        )

    def _true(self, number: int | None) -> float | None:
        return None if number is None else self._scale.true_value(number)


class _UnknownName(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would put its message in quotes


class _Expressions(Mapping[Any, Any]):
    """Expressions by the name of a job, or by those of a job and a pool. Each is made at its first use."""

    def __init__(self, make: Callable[..., Any], numbers: Mapping[str, Mapping[str, int]]) -> None:
        self._make, self._numbers = make, numbers
        self._made: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self._made:
            self._made[key] = self._make(*self._numbers_of(key))
        return self._made[key]

    def _numbers_of(self, key: Any) -> Iterator[int]:
        names = key if isinstance(key, tuple) else (key,)
        if len(names) != len(self._numbers):
            raise _UnknownName(
                f"the key must be the name of a {' and of a '.join(self._numbers)}, not {key!r}"
            )
        for name, (what, known) in zip(names, self._numbers.items(), strict=True):
            if name not in known:
                raise _UnknownName(f"the instance has no {what} {name!r}{did_you_mean(str(name), known)}")
            yield known[name]

    def __iter__(self) -> Iterator[Any]:
        keys = product(*self._numbers.values())
        return keys if len(self._numbers) > 1 else (name for (name,) in keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)
