"""`build_model` and `export`: a model to which users add their own constraints, in Python or in a file."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import Any

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.critical_path import critical_path, useful_horizon
from ddcopt.catalog import load
from ddcopt.checking.schedules import check_result
from ddcopt.errors import InputError, UnsoundResult, did_you_mean
from ddcopt.exact.extensible import Extensible, Restriction, Scale
from ddcopt.exact.milp.grid import rebuild
from ddcopt.exact.milp.model_file import COMMENT_MARKS, ModelHeader
from ddcopt.exact.milp.placement_graphs import refuse_too_many_placements
from ddcopt.files import PathLike, atomic_path
from ddcopt.methods.bounding import InfeasibleInstance
from ddcopt.methods.deadlines import Deadline, deadline_above, read_deadline
from ddcopt.methods.lookup import OPTIMISERS, offer_policy_schedules
from ddcopt.methods.solver_options import notes_on_solver_options, with_solver_options
from ddcopt.methods.solving import (
    DEFAULT_TIME_LIMIT,
    available_cores,
    check_objectives,
    check_options,
    result_of,
    solve,
)
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.fields import whole_number
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import notes_on_missing_load
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import CUSTOM, Result
from ddcopt.problem.tables import Problem, Schedule, schedule_of

_MILPS = ("milp-time", "milp-flow", "milp")
_CPSAT_SUFFIXES = (".pb", ".txt")
_LATEST_HORIZON = 10**15 - 1  # it becomes a coefficient, and HiGHS takes no larger one
# Of a solve's time limit, ddcopt's own schedule and bound take this share, and at most so many seconds.
_HEAD_START_SHARE = 0.1
_HEAD_START_SECONDS = 3.0
_POLICY_SECONDS = 60.0  # long enough for every policy to finish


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
        method: "cpsat", "milp-time", "milp-flow", or "milp" for the MILP that suits the size.
        horizon: the last tick at which a job may end. By default it is `finish_by`, or else late enough to
            run all jobs one after another, each in its slowest placement, from the last release on.
        objective: as for `solve`, but not "blocking". So are `energy`, and `finish_by` as a tick or a time.

    Raises:
        InputError: if the instance is infeasible, or too large for the formulation.
    """
    began = time.monotonic()
    method = _known_method(method, ("cpsat", *_MILPS), "build")
    problem = Problem(load(instance))
    minimised = find_objective(objective, energy)
    if minimised.drops_jobs:
        raise InputError(f"the model for {minimised.name} cannot be extended or exported")
    minimised.require_valid(problem.instance)
    check_objectives(minimised, None, False, energy)
    deadline = read_deadline(problem.instance, finish_by)
    if isinstance(deadline, Fraction):
        raise InputError(
            "the best makespan under your constraints is unknown: give the deadline as a tick or a time"
        )
    _require_feasible(problem)
    question = Question(minimised)
    limits = [limit for limit in (_checked_horizon(horizon), deadline) if limit is not None]
    horizon = min(*limits, _LATEST_HORIZON) if limits else useful_horizon(problem, question, None)
    # Every job needs a window, also in a model that the horizon makes infeasible.
    formulation = _formulation(method, problem, max(horizon, critical_path(problem)), question)
    formulation.add(formulation.makespan <= horizon)
    seconds = time.monotonic() - began
    return UserModel(problem, formulation, minimised, energy, horizon, deadline, bool(limits), seconds)


def export(
    instance: Instance | PathLike,
    path: PathLike,
    *,
    method: str = "milp",
    objective: str = "makespan",
    finish_by: Deadline = None,
    energy: Energy | None = None,
    horizon: int | None = None,
) -> str:
    """Write the MILP as an .mps or .lp file whose optimum is the objective's least value, in its unit.

    It is the model of `build_model`, so rows that you add to the file find every schedule in it.
    `import_solution` turns a solver's solution of it into a result.

    Args:
        method: "milp-time", "milp-flow", or "milp" for the one that suits the size.
        objective: as for `solve`, and so are `finish_by` and `energy`. But a deadline such as "5%" counts
            from the best policy's makespan, so that the same instance always gives the same file.
        horizon: as for `build_model`. A shorter one gives a smaller file, and less room for added rows.

    Returns:
        The name of the formulation that was written.
    """
    method = _known_method(method, _MILPS, "export")
    _require_suffix(path, method)
    problem = Problem(load(instance))
    deadline = read_deadline(problem.instance, finish_by)
    if isinstance(deadline, Fraction):
        refuse_too_many_placements(problem, method)
        _require_feasible(problem)
        deadline = deadline_above(problem.instance, _best_policy_makespan(problem), deadline)
    model = build_model(
        problem.instance, method, horizon=horizon, objective=objective, finish_by=deadline, energy=energy
    )
    if model.horizon < critical_path(problem):
        limit = "deadline" if model.horizon == deadline else "horizon"
        raise InfeasibleInstance(
            f"{problem.instance.name} has no model with the {limit} {model.horizon}, "
            f"as its critical path ends at {critical_path(problem)}"
        )
    model.export(path)
    return model.method


class UserModel:
    """A formulation from `build_model`. Its expressions are linear, in the instance's own ticks and names.

    Attributes:
        start: by job, the tick at which it starts.
        end: by job, the tick at which it ends.
        uses: by job and pool, 1 if the job's placement has the pool (for a gang, any worker's), and else 0.
        remote_share: by job, the fraction of its memory that is remote; for a gang, the workers' mean.
        makespan: the end of the last job.
        native: the `CpModel` or the Pyomo model, whose own constraints take these expressions too.
        horizon: the last tick at which a job may end.
    """

    def __init__(
        self,
        problem: Problem,
        formulation: Extensible,
        objective: Objective,
        energy: Energy | None,
        horizon: int,
        finish_by: int | None,
        is_limited: bool,
        build_seconds: float,
    ) -> None:
        self.instance = problem.instance
        self.method = formulation.name
        self.horizon = horizon
        self._first_objective = objective  # it stays when the user replaces `_objective`
        self._energy = energy
        self._unconstrained: Result | None = None
        self._placed_by_user: set[int] = set()  # the jobs whose placements the user's rows can speak of
        self._problem = problem
        self._formulation = formulation
        self._build_seconds = build_seconds
        self._objective = objective
        self._scale = Scale()
        self._finish_by = finish_by
        self._is_limited = is_limited  # whether the user chose the horizon, or a deadline
        jobs = {"job": problem.job_index}
        pools = {"pool": {pool.name: number for number, pool in enumerate(problem.topology.pools)}}
        self.start: Mapping[str, Any] = _Expressions(formulation.start, jobs, set())
        self.end: Mapping[str, Any] = _Expressions(formulation.end, jobs, set())
        self.remote_share: Mapping[str, Any] = _Expressions(
            formulation.remote_share, jobs, self._placed_by_user
        )
        self.uses: Mapping[tuple[str, str], Any] = _Expressions(
            formulation.uses, jobs | pools, self._placed_by_user
        )
        self.makespan = formulation.makespan
        self.native = formulation.native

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

    def export(self, path: PathLike) -> None:
        """Write the model, with your constraints and objective, as a file for another solver.

        A MILP is written as .mps or .lp, and `import_solution` reads a solver's answer to it. A CP-SAT model
        is written in that solver's own format: binary as .pb, and text as .txt.
        """
        _require_suffix(path, self.method)
        with atomic_path(path) as scratch:
            self._formulation.write(scratch)
            if self.method != "cpsat":
                header = ModelHeader.model_validate(
                    {
                        "digest": self.instance.digest,
                        "formulation": self.method,
                        "objective": self._objective.name,
                        "energy": self._objective.parameters.get("energy"),
                        "finish_by": self._finish_by,
                        "horizon": self.horizon,
                    }
                )
                header.put_on_top(scratch, self.instance)

    def solve(
        self,
        *,
        time_limit: float = DEFAULT_TIME_LIMIT,
        workers: int | None = None,
        seed: int = 0,
        solver: str = "highs",
        solver_options: Mapping[str, object] | None = None,
        log: PathLike | None = None,
        cold: bool = False,
    ) -> Result:
        """The solver's schedule as it stands, once checked, in a result that is marked as `constrained`.

        The solver starts from ddcopt's own schedule, repaired if your constraints forbid it, and knows
        ddcopt's lower bound. With `cold` it gets neither. The other arguments and Ctrl-C are as for
        `ddcopt.solve`. You may add to the model and solve it again.
        """
        method = OPTIMISERS[self.method]
        options = Options(
            time_limit, available_cores() if workers is None else workers, seed, solver=solver, cold=cold
        )
        check_options(options)
        options = with_solver_options(options, method, solver_options or {}, log)
        run = Run(self._problem, options, Question(self._objective, self._finish_by))
        run.details |= {"horizon": self.horizon, **self._objective.parameters}
        run.notes += notes_on_missing_load(self.instance) + notes_on_solver_options(options, method)
        run.add_stats({"build_seconds": self._build_seconds})
        with run.catching_ctrl_c():
            is_infeasible = (
                self._formulation.solve(run, [], None) if cold else self._solve_with_head_start(run)
            )
        result = self._result(run, is_infeasible)
        if violations := check_result(self.instance, result):
            raise UnsoundResult(f"{self.method} on {self.instance.name}: " + "; ".join(violations[:5]))
        return result

    def _solve_with_head_start(self, run: Run) -> bool:
        """Constraints only remove schedules, so a bound without them holds with them too."""
        with run.catching_ctrl_c() as stop:
            own = self._solve_unconstrained(run)
        if stop.signal is not None:  # it reached the inner solve alone
            run.interrupt()
        if own.status == "infeasible":
            return True
        bound = None if own.value_bound is None else int(own.value_bound)
        if bound is not None and self._objective.name != CUSTOM:
            run.offer_bound(bound, f"{own.bound_source}, without the added constraints")
        restrictions = self._restrictions(schedule_of(self._problem, own.schedule)) if own.schedule else []
        return self._formulation.solve(run, restrictions, bound)

    def _solve_unconstrained(self, run: Run) -> Result:
        """ddcopt's own result within the horizon. One that is proven serves the later solves too."""
        if self._unconstrained is None or self._unconstrained.stop_reason != "proved":
            self._unconstrained = solve(
                self.instance,
                time_limit=min(_HEAD_START_SHARE * run.options.time_limit, _HEAD_START_SECONDS),
                workers=run.options.workers,
                seed=run.options.seed,
                objective=self._first_objective.name,
                finish_by=self.horizon,
                energy=self._energy,
            )
        return self._unconstrained

    def _restrictions(self, schedule: Schedule) -> list[Restriction]:
        """The schedule itself, then its placements at any times, and then those that no row speaks of."""
        jobs = range(len(schedule))
        restrictions = [Restriction(schedule, jobs, True, 1 / 2), Restriction(schedule, jobs, False, 1 / 4)]
        others = [job for job in jobs if job not in self._placed_by_user]
        if 0 < len(others) < len(jobs):
            restrictions.append(Restriction(schedule, others, False, 1 / 4))
        return restrictions

    def _result(self, run: Run, is_infeasible: bool) -> Result:
        is_deadline = self.horizon == self._finish_by
        reason = None
        if is_infeasible:
            run.lower_bound = run.bound_source = None
            run.history = []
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
        result = result_of(run, OPTIMISERS[self.method], reason)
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
    """Expressions by the name of a job, or by those of a job and a pool.

    Each is made at its first use, which adds its job to `jobs_used`.
    """

    def __init__(
        self,
        make: Callable[..., Any],
        numbers: Mapping[str, Mapping[str, int]],
        jobs_used: set[int],
    ) -> None:
        self._make = make
        self._numbers = numbers
        self._jobs_used = jobs_used
        self._made: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self._made:
            job, *pool = self._numbers_of(key)
            self._jobs_used.add(job)
            self._made[key] = self._make(job, *pool)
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


def _best_policy_makespan(problem: Problem) -> int:
    """No timed search is used, so that the same instance gives the same file."""
    run = Run(problem, Options(_POLICY_SECONDS, iterations=0))
    offer_policy_schedules(run)
    if run.schedule is None:
        run.offer_schedule(rebuild(problem, problem.release, [None] * len(problem.jobs)))
    return run.best()[1]


def _known_method(name: str, known: Collection[str], purpose: str) -> str:
    """The name as it is spelt among the known ones. `purpose` is the verb for the error."""
    name = str(name).strip().lower()
    if name not in known:
        raise InputError(
            f"cannot {purpose} {name!r}: choose from {', '.join(known)}{did_you_mean(name, known)}"
        )
    return name


def _require_feasible(problem: Problem) -> None:
    """Raise InfeasibleInstance if some job has no allowed placement."""
    if reason := explain_infeasibility(problem):
        raise InfeasibleInstance(f"{problem.instance.name} is infeasible, so it has no model: {reason}")


def _require_suffix(path: PathLike, method: str) -> None:
    """Raise InputError unless a model of this method can be written in the format that the path names."""
    if method == "cpsat" and Path(path).suffix not in _CPSAT_SUFFIXES:
        raise InputError(
            f"{path}: the name of a CP-SAT model must end in .pb or .txt; for .mps or .lp, build the model "
            'with the method "milp-flow" or "milp-time", which takes the same constraints'
        )
    if method != "cpsat" and Path(path).suffix.lower() not in COMMENT_MARKS:
        raise InputError(f"{path}: the name of a model file must end in .mps or .lp")


def _checked_horizon(horizon: int | None) -> int | None:
    try:
        return None if horizon is None else whole_number(horizon, 0, _LATEST_HORIZON)
    except ValueError as error:
        raise InputError(f"the horizon {error}") from None


def _formulation(method: str, problem: Problem, horizon: int, question: Question) -> Extensible:
    if method == "cpsat":
        from ddcopt.exact.cpsat.extending import ExtensibleCpSat

        return ExtensibleCpSat(problem, horizon, question)
    from ddcopt.exact.milp.extending import ExtensibleMilp

    return ExtensibleMilp(problem, horizon, question, method)
