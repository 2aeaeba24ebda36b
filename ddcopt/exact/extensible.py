"""What a formulation offers to a user who extends it. Jobs and pools go by their numbers here."""

from abc import ABC, abstractmethod
from decimal import Decimal
from fractions import Fraction
from math import isclose, isfinite
from numbers import Rational
from typing import Any, NamedTuple

from ddcopt.backends.run import Run
from ddcopt.errors import InputError

_FINEST_DENOMINATOR = 10**6
OBJECTIVE_CHANGED = "the objective of `model.native` was changed; set an objective with `model.minimise`"
OTHER_MODEL = "the expression has a variable of another model; take it from this one"


class Scale(NamedTuple):
    """A solver minimises a whole number, which stands for `offset + number / denominator`."""

    denominator: int = 1
    offset: Fraction = Fraction(0)

    def true_value(self, number: float) -> int | float:
        """The value that a solver's number stands for, as an integer if it is one."""
        value = self.offset + Fraction(number) / self.denominator
        return int(value) if value.denominator == 1 else float(value)


class Extensible(ABC):
    """A model of all the schedules within a horizon: none is left out for symmetry or dominance.

    Its expressions are the solver's own, on the instance's clock.
    """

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
    def solve(self, run: Run) -> bool:
        """Offer schedules and bounds to the run, and say whether the model was proved infeasible."""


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
