"""What a formulation offers to a user who extends it. Jobs and pools go by their numbers here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from math import isclose, isfinite
from numbers import Rational
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from ddcopt.backends.run import Run
from ddcopt.errors import InputError
from ddcopt.problem.tables import Schedule

_FINEST_DENOMINATOR = 10**6
OBJECTIVE_CHANGED = "the objective of `model.native` was changed; set an objective with `model.minimise`"
OTHER_MODEL = "the expression has a variable of another model; take it from this one"
_NO_TRUTH_VALUE = (
    "a constraint is neither true nor false until the model is solved, so it cannot be chained or used with "
    "`and`, `or`, `not`, `if`, `in`, `min` or `max`. Add each comparison by itself: for a == b == c, write "
    "model.add(a == b) and model.add(b == c). For a choice between two constraints, use model.new_binary()"
)


class Scale(NamedTuple):
    """A solver minimises a whole number, which stands for `offset + number / denominator`."""

    denominator: int = 1
    offset: Fraction = Fraction(0)

    def true_value(self, number: float) -> int | float:
        """The value that a solver's number stands for, as an integer if it is one."""
        value = self.offset + Fraction(number) / self.denominator
        return int(value) if value.denominator == 1 else float(value)


class Restriction(NamedTuple):
    """A small part of a model: the schedules in which the `jobs` are placed as in a known `schedule`.

    With `keeps_times` they also keep their starts or, in a model that orders the jobs, their order. The
    solver has this `share` of the time that is left to find one that keeps the user's constraints.
    """

    schedule: Schedule
    jobs: Sequence[int]
    keeps_times: bool
    share: float


class Extensible(ABC):
    """A model of all the schedules within a horizon: none is left out for symmetry or dominance.

    Its expressions are the solver's own, on the instance's clock.
    """

    name: str
    native: Any
    makespan: Any

    @abstractmethod
    def start(self, job: int) -> Any:
        """The tick at which the job starts."""

    @abstractmethod
    def end(self, job: int) -> Any:
        """The tick at which the job ends."""

    @abstractmethod
    def uses(self, job: int, pool: int) -> Any:
        """1 if the job's placement has this pool, and else 0."""

    @abstractmethod
    def remote_share(self, job: int) -> Any:
        """The fraction of the job's memory that is remote."""

    @abstractmethod
    def new_binary(self) -> Any:
        """A new variable that is 0 or 1."""

    @abstractmethod
    def add(self, constraint: Any) -> Any:
        """Add a comparison of linear expressions, and return the solver's constraint."""

    @abstractmethod
    def minimise(self, expression: Any) -> Scale:
        """Replace the objective. From then on, a run's values and bounds are in this scale."""

    @abstractmethod
    def solve(self, run: Run, restrictions: Sequence[Restriction], bound: int | None) -> bool:
        """Offer schedules and bounds to the run, and say whether the model was proved infeasible.

        The solver starts from the first of the `restrictions` that has a solution. `bound` holds for the
        objective with which the model was built, whatever is minimised.
        """

    @abstractmethod
    def write(self, path: Path) -> None:
        """Write the model, with nothing rounded, in the format that the suffix names."""


def forbid_truth_value(comparison: Any, models_of: Callable[[Any], Iterable[Any]]) -> WeakSet[Any]:
    """Make a solver's class of comparisons raise when Python asks whether one is true.

    Python reads `a == b == c` as `a == b and b == c`, and CP-SAT answers the first half by comparing the
    variables themselves. The class is changed, and not a subclass, since `native` makes variables and
    expressions too. Only the models that are put into the returned set are affected.
    """
    users_models: WeakSet[Any] = WeakSet()
    usual_truth_value = comparison.__bool__

    def truth_value(self: Any) -> bool:
        if any(model in users_models for model in models_of(self)):
            raise InputError(_NO_TRUTH_VALUE)
        return bool(usual_truth_value(self))

    comparison.__bool__ = truth_value
    return users_models


def as_fraction(number: Any) -> Fraction:
    """A user's coefficient. A float that is a simple fraction but for rounding means that fraction."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if not isfinite(number):
        raise InputError(f"a number in an expression must be finite, not {number}")
    if isinstance(number, Decimal):
        return Fraction(number)
    written = Fraction(repr(float(number)))
    simple = written.limit_denominator(_FINEST_DENOMINATOR)
    return simple if isclose(simple, written, rel_tol=1e-14) else written
