"""The CP-SAT model, opened to a user's constraints, and the linear expressions in which they are written."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import lcm
from numbers import Real
from pathlib import Path
from typing import Any

from ortools.sat.python.cp_model import (
    BoundedLinearExpression,
    CpModel,
    FlatFloatExpr,
    FlatIntExpr,
    IntVar,
    LinearExpr,
)

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.backends.run import Options, Run
from ddcopt.errors import InputError, MethodRefused, UnsoundResult
from ddcopt.exact.cpsat.solving import Relaxation, build_model, why_costs_overflow, why_too_large
from ddcopt.exact.extensible import (
    OBJECTIVE_CHANGED,
    OTHER_MODEL,
    Extensible,
    Restriction,
    Scale,
    as_fraction,
    forbid_truth_value,
)
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import Problem

_LARGEST_COEFFICIENT = 2**60  # which leaves room for a few to be added in 64 bits
# Probing delays the first schedule by seconds. The LP stays, since a user's rows and objective are linear.
_PARAMETERS = "cp_model_probing_level: 0 symmetry_level: 0"
_USERS_MODELS = forbid_truth_value(
    BoundedLinearExpression, lambda comparison: (variable.model_proto for variable in comparison.vars)
)


class ExtensibleCpSat(Extensible):
    """One mode for each allowed placement of a job or a worker. `native` is the `CpModel`."""

    name = "cpsat"

    def __init__(self, problem: Problem, horizon: int, question: Question) -> None:
        if reason := why_too_large(problem, horizon) or why_costs_overflow(problem, horizon, question):
            raise MethodRefused(f"cpsat cannot hold {problem.instance.name}: {reason}")
        scope = Relaxation(problem, range(len(problem.jobs)))
        self._model = model = build_model(scope, 0, horizon, [], lambda: False, question, every_schedule=True)
        self.native = model.cp
        # Python's handle on the proto stays the same object only while something holds it.
        self.native.held_proto = self.native.proto
        _USERS_MODELS.add(self.native.held_proto)
        for job, variables in model.jobs.items():
            variables.start.with_name(f"start({problem.jobs[job].name})")
            variables.end.with_name(f"end({problem.jobs[job].name})")
        # A user's objective or constraint need not press the makespan down.
        self.native.add_max_equality(model.makespan, [0, *(job.end for job in model.jobs.values())])
        self.makespan = self._handle(model.makespan)
        self._users_objective: Any = None
        self._scale = Scale()
        self._objective_as_set = self._objective_text()

    def start(self, job: int) -> Any:
        return self._handle(self._model.jobs[job].start)

    def end(self, job: int) -> Any:
        return self._handle(self._model.jobs[job].end)

    def uses(self, job: int, pool: int) -> Any:
        variables = self._model.jobs[job]
        numbers = variables.modes_by(lambda mode: mode.footprint.pools).get(pool, ())
        problem = self._model.problem
        name = f"uses({problem.jobs[job].name},{problem.topology.pools[pool].name})"
        return self._handle(variables.any_of(numbers).with_name(name))

    def remote_share(self, job: int) -> Any:
        variables = self._model.jobs[job]
        by_share = variables.modes_by(lambda mode: [mode.footprint.split.share])
        return _weighted(
            [
                (Fraction(share) / variables.workers, variables.count(numbers))
                for share, numbers in by_share.items()
            ]
        )

    def new_binary(self) -> Any:
        return self._handle(self.native.new_bool_var(""))

    def add(self, constraint: Any) -> Any:
        if not isinstance(constraint, BoundedLinearExpression | bool):
            raise InputError(f"a constraint compares this model's expressions, unlike {constraint!r:.80}")
        self._require_own(getattr(constraint, "vars", ()))
        return self.native.add(constraint)

    def minimise(self, expression: Any) -> Scale:
        if not _is_linear(expression):
            raise InputError(f"an objective is made of this model's expressions, unlike {expression!r:.80}")
        numerator, denominator = _as_quotient(_weighted([(1, expression), (0, self.makespan)]))
        self._require_own(numerator.vars)
        self._users_objective = numerator - numerator.offset
        self.native.minimize(self._users_objective)
        self._objective_as_set = self._objective_text()
        self._scale = Scale(denominator, Fraction(numerator.offset, denominator))
        return self._scale

    def solve(self, run: Run, restrictions: Sequence[Restriction], bound: int | None) -> bool:
        whole = self._checked_copy()
        if bound is not None:
            whole.add(self._model.value >= bound)
        for restriction in restrictions:
            if run.schedule is None and not run.should_stop():
                self._hint_from(restriction, whole, run)
        if self._users_objective is None:
            run.offer_bound(0, "CP-SAT")
        if run.should_stop():
            return False
        outcome = solve_cpsat(
            whole,
            run,
            _PARAMETERS,
            partial(self._offer_solution, run),
            lambda bound: run.offer_bound(bound, "CP-SAT"),
        )
        if outcome.infeasible and run.schedule is not None:
            raise UnsoundResult("CP-SAT found no schedule in a model that holds one")
        return outcome.infeasible

    def write(self, path: Path) -> None:
        copy = self._checked_copy()
        copy.proto.objective.offset += float(self._scale.offset * self._scale.denominator)
        copy.proto.objective.scaling_factor = 1 / self._scale.denominator
        if not copy.export_to_file(str(path)):
            raise OSError("CP-SAT could not write the file")

    def _checked_copy(self) -> CpModel:
        """A copy to change for one solve. Its variables have the same indices, so `native`'s serve for it."""
        if self._objective_text() != self._objective_as_set:
            raise InputError(OBJECTIVE_CHANGED)
        if fault := self.native.validate():
            raise InputError(f"CP-SAT rejects the extended model: {fault[:300]}")
        return self.native.clone()

    def _hint_from(self, restriction: Restriction, whole: CpModel, run: Run) -> None:
        """Solve the restriction, and hint its solution to the whole model unless the user gave a hint.

        The known schedule is no hint by itself: it may break the user's constraints, and lacks the values of
        the user's variables. CP-SAT makes little of such a hint, and aborts on one under `repair_hint`.
        """
        part = whole.clone()
        part.clear_hints()
        for job in restriction.jobs:
            variables = self._model.jobs[job]
            booking = restriction.schedule[job]
            footprints = [mode.footprint for mode in variables.modes]
            for number, count in Counter(map(footprints.index, booking.footprint.placements)).items():
                part.add(variables.counts[number] == count)
            if restriction.keeps_times:
                part.add(variables.start == booking.start)

        def offer_and_hint(value: Values) -> None:
            self._offer_solution(run, value)
            if not self.native.proto.has_solution_hint():
                whole.clear_hints()
                for index in range(len(whole.proto.variables)):
                    variable = whole.get_int_var_from_proto_index(index)
                    whole.add_hint(variable, value(variable))

        plain = Options(workers=run.options.workers, seed=run.options.seed)
        solve_cpsat(
            part, run, _PARAMETERS, offer_and_hint, seconds=restriction.share * run.time_left, options=plain
        )

    def _offer_solution(self, run: Run, value: Values) -> None:
        users_value = None if self._users_objective is None else value(self._users_objective)
        run.offer_schedule(self._model.schedule(value), users_value, "CP-SAT")

    def _require_own(self, variables: Iterable[IntVar]) -> None:
        """CP-SAT knows a variable by its index alone, and would silently take another in its place."""
        if any(variable.model_proto is not self.native.proto for variable in variables):
            raise InputError(OTHER_MODEL)

    def _handle(self, variable: IntVar) -> IntVar:
        return _Variable(self.native.proto, variable.index)

    def _objective_text(self) -> str:
        proto = self.native.proto
        return str(proto.objective) if proto.has_objective() else ""


def _comparison(compare: Callable[[Any, int], Any]) -> Callable[[Any, Any], Any]:
    def compared(self: Any, other: Any) -> Any:
        return compare(_as_quotient(self - other)[0], 0) if _is_linear(other) else NotImplemented

    return compared


class _Arithmetic:
    """Operators that allow fractions, as a MILP does, and take precedence over CP-SAT's.

    An expression is a numerator in integers over a denominator, and a comparison is multiplied out exactly.
    It is also one of CP-SAT's own, so that its other constraints take those that are whole.
    """

    def __add__(self, other: Any) -> Any:
        return _weighted([(1, self), (1, other)]) if _is_linear(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return _weighted([(1, self), (-1, other)]) if _is_linear(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return _weighted([(-1, self), (1, other)]) if _is_linear(other) else NotImplemented

    def __neg__(self) -> Any:
        return _weighted([(-1, self)])

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, LinearExpr):
            raise InputError("a product of two variables is not linear")
        return _weighted([(factor, self)]) if _is_linear(factor) else NotImplemented

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / as_fraction(divisor))

    __radd__ = __add__
    __rmul__ = __mul__
    __le__ = _comparison(operator.le)
    __lt__ = _comparison(operator.lt)
    __ge__ = _comparison(operator.ge)
    __gt__ = _comparison(operator.gt)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __hash__ = object.__hash__


class _Variable(_Arithmetic, IntVar):
    """A second handle on a variable of the model, made from the model's proto and the variable's index."""


class _Whole(_Arithmetic, FlatIntExpr):
    """An expression whose coefficients are whole."""


class _Fractional(_Arithmetic, FlatFloatExpr):
    """An expression with fractions, which keeps its exact `quotient` beside CP-SAT's floats."""

    def __init__(self, numerator: FlatIntExpr, denominator: int) -> None:
        FlatFloatExpr.__init__(self, numerator * (1 / denominator))
        self.quotient = numerator, denominator


def _is_linear(value: Any) -> bool:
    """Whether the value is a number or a linear expression."""
    return isinstance(value, LinearExpr | Real | Decimal)


def _as_quotient(value: Any) -> tuple[Any, int]:
    """A number or an expression as a numerator, which is CP-SAT's own and whole, and a denominator."""
    if isinstance(value, _Fractional):
        return value.quotient
    if not isinstance(value, LinearExpr):
        return as_fraction(value).as_integer_ratio()
    if value.is_integer():
        return FlatIntExpr(value), 1
    flat = FlatFloatExpr(value)
    return _as_quotient(_weighted([*zip(flat.coeffs, flat.vars, strict=True), (flat.offset, 1)]))


def _weighted(terms: list[tuple[Any, Any]]) -> Any:
    """The exact sum of factor times expression."""
    numerators = []
    factors = list[Fraction]()
    for factor, value in terms:
        numerator, denominator = _as_quotient(value)
        numerators.append(numerator)
        factors.append(as_fraction(factor) / denominator)
    common = lcm(*(factor.denominator for factor in factors))
    coefficients = [int(factor * common) for factor in factors]
    whole_numbers = [common, *coefficients, *(each for each in numerators if isinstance(each, int))]
    if max(map(abs, whole_numbers)) > _LARGEST_COEFFICIENT:
        raise InputError(
            "the numbers in an expression are too large or too fine for CP-SAT's 64-bit integers"
        )
    total = LinearExpr.weighted_sum(numerators, coefficients)
    return _Whole(total) if common == 1 else _Fractional(FlatIntExpr(total), common)
