"""CP-SAT's linear expressions, with fractions allowed as they are in a MILP.

Each is a numerator in integers over a denominator, and a comparison is multiplied out exactly. They are also
CP-SAT's own expressions, so that its other constraints take those that are whole.
"""

import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from math import lcm
from numbers import Real
from typing import Any

from ortools.sat.python.cp_model import FlatFloatExpr, FlatIntExpr, IntVar, LinearExpr

from ddcopt.errors import InputError
from ddcopt.exact.extensible import as_fraction

_LARGEST_COEFFICIENT = 2**60


def _comparison(compare: Callable[[Any, int], Any]) -> Callable[[Any, Any], Any]:
    def compared(self: Any, other: Any) -> Any:
        return compare(as_quotient(self - other)[0], 0) if is_linear(other) else NotImplemented

    return compared


class _Arithmetic:
    """The operators, which take precedence over CP-SAT's."""

    def __add__(self, other: Any) -> Any:
        return weighted([(1, self), (1, other)]) if is_linear(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return weighted([(1, self), (-1, other)]) if is_linear(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return weighted([(-1, self), (1, other)]) if is_linear(other) else NotImplemented

    def __neg__(self) -> Any:
        return weighted([(-1, self)])

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, LinearExpr):
            raise InputError("a product of two variables is not linear")
        return weighted([(factor, self)]) if is_linear(factor) else NotImplemented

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


class Variable(_Arithmetic, IntVar):
    """A second handle on a variable of the model, made from the model's proto and the variable's index."""


class _Whole(_Arithmetic, FlatIntExpr):
    pass


class _Fractional(_Arithmetic, FlatFloatExpr):
    def __init__(self, numerator: FlatIntExpr, denominator: int) -> None:
        FlatFloatExpr.__init__(self, numerator * (1 / denominator))
        self.quotient = numerator, denominator


def is_linear(value: Any) -> bool:
    """Whether the value is a number or a linear expression."""
    return isinstance(value, LinearExpr | Real | Decimal)


def as_quotient(value: Any) -> tuple[Any, int]:
    """A number or an expression as a numerator, which is CP-SAT's own and whole, and a denominator."""
    if isinstance(value, _Fractional):
        return value.quotient
    if not isinstance(value, LinearExpr):
        return as_fraction(value).as_integer_ratio()
    if value.is_integer():
        return FlatIntExpr(value), 1
    flat = FlatFloatExpr(value)
    return as_quotient(weighted([*zip(flat.coeffs, flat.vars, strict=True), (flat.offset, 1)]))


def weighted(terms: list[tuple[Any, Any]]) -> Any:
    """The exact sum of factor times expression."""
    numerators = []
    factors = list[Fraction]()
    for factor, value in terms:
        numerator, denominator = as_quotient(value)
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
