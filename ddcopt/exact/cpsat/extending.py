"""The CP-SAT model, opened to a user's constraints."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from ortools.sat.python.cp_model import BoundedLinearExpression, IntVar

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.errors import InputError, MethodRefused
from ddcopt.exact.cpsat.building import Relaxation, build_model, why_too_large
from ddcopt.exact.cpsat.expressions import Variable, as_quotient, is_linear, weighted
from ddcopt.exact.extensible import OBJECTIVE_CHANGED, OTHER_MODEL, Extensible, Scale
from ddcopt.objectives.goal import Goal
from ddcopt.problem.tables import Problem

# Probing delays the first schedule by seconds. The LP stays, since a user's rows and objective are linear.
_PARAMETERS = "cp_model_probing_level: 0 symmetry_level: 0"


class ExtensibleCpSat(Extensible):
    """One mode for each allowed placement. `native` is the `CpModel`."""

    def __init__(self, problem: Problem, horizon: int, goal: Goal) -> None:
        if reason := why_too_large(problem, horizon):
            raise MethodRefused(f"cpsat cannot hold {problem.instance.name}: {reason}")
        scope = Relaxation(problem, range(len(problem.jobs)))
        self._model = model = build_model(scope, 0, horizon, [], lambda: False, goal, every_schedule=True)
        self.native = model.cp
        # A user's objective or constraint need not press the makespan down.
        self.native.add_max_equality(model.makespan, [0, *(job.end for job in model.jobs.values())])
        self.makespan = self._handle(model.makespan)
        self._users_objective: Any = None
        self._objective_as_set = self._objective_text()

    def start(self, job: int) -> Any:
        return self._handle(self._model.jobs[job].start)

    def end(self, job: int) -> Any:
        return self._handle(self._model.jobs[job].end)

    def uses(self, job: int, pool: int) -> Any:
        variables = self._model.jobs[job]
        numbers = variables.modes_by(lambda mode: mode.footprint.pools).get(pool, ())
        return self._handle(variables.any_of(numbers))

    def remote_share(self, job: int) -> Any:
        variables = self._model.jobs[job]
        by_share = variables.modes_by(lambda mode: [mode.footprint.split.share])
        return weighted([(share, variables.any_of(numbers)) for share, numbers in by_share.items()])

    def new_binary(self) -> Any:
        return self._handle(self.native.new_bool_var(""))

    def add(self, constraint: Any) -> Any:
        if not isinstance(constraint, BoundedLinearExpression | bool):
            raise InputError(f"a constraint compares this model's expressions, unlike {constraint!r:.80}")
        self._require_own(getattr(constraint, "vars", ()))
        return self.native.add(constraint)

    def minimise(self, expression: Any) -> Scale:
        if not is_linear(expression):
            raise InputError(f"an objective is made of this model's expressions, unlike {expression!r:.80}")
        numerator, denominator = as_quotient(weighted([(1, expression), (0, self.makespan)]))
        self._require_own(numerator.vars)
        self._users_objective = numerator - numerator.offset
        self.native.minimize(self._users_objective)
        self._objective_as_set = self._objective_text()
        return Scale(denominator, Fraction(numerator.offset, denominator))

    def solve(self, run: Run) -> bool:
        if self._objective_text() != self._objective_as_set:
            raise InputError(OBJECTIVE_CHANGED)
        if fault := self.native.validate():
            raise InputError(f"CP-SAT rejects the extended model: {fault[:300]}")

        def offer_schedule(value: Values) -> None:
            users_value = None if self._users_objective is None else value(self._users_objective)
            run.offer_schedule(self._model.schedule(value), users_value, "CP-SAT")

        def offer_bound(bound: float) -> None:
            if abs(bound) < 2**53:  # a larger float may have been rounded up
                run.offer_bound(math.ceil(bound - 1e-6), "CP-SAT")

        if self._users_objective is None:
            run.offer_bound(0, "CP-SAT")
        outcome = solve_cpsat(
            self.native,
            seconds=run.time_left,
            workers=run.options.workers,
            seed=run.options.seed,
            options=run.options,
            on_solution=offer_schedule,
            on_bound=offer_bound,
            should_stop=run.should_stop,
            parameters=_PARAMETERS,
        )
        run.add_stats(outcome.stats)
        if outcome.bound is not None:
            offer_bound(outcome.bound)
        return outcome.infeasible

    def _require_own(self, variables: Iterable[IntVar]) -> None:
        """CP-SAT knows a variable by its index alone, and would silently take another in its place."""
        if any(variable.model_proto is not self.native.proto for variable in variables):
            raise InputError(OTHER_MODEL)

    def _handle(self, variable: IntVar) -> Variable:
        return Variable(self.native.proto, variable.index)

    def _objective_text(self) -> str:
        proto = self.native.proto
        return str(proto.objective) if proto.has_objective() else ""
