"""The proof of a bound on a sum over the jobs as JSON, and its verification. See docs/objectives.md."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from ddcopt.bounds.alone import cost_of_earliest_ends
from ddcopt.bounds.certificate import Whole, _Entry, _Flaw, _PriceList, _read, _Rounding, _written
from ddcopt.bounds.time_prices import LARGEST, SHARE_BITS, JobOptions, Supplies, TimePrices
from ddcopt.objectives.job_cost import JobCost
from ddcopt.problem.rounding import Rounding, rounded_problem
from ddcopt.problem.tables import Problem

_MOST_CELLS = 50_000_000


class _Certificate(_Entry):
    kind: Literal["earliest ends", "area LP", "time-indexed LP"]
    bound: Annotated[int, Field(ge=0, strict=True)]
    rounding: _Rounding = _Rounding()
    supplies: tuple[_PriceList, ...] = ()
    times: Annotated[tuple[Annotated[Whole, Field(le=LARGEST)], ...], Field(min_length=1)] = (0,)
    bits: Annotated[Whole, Field(le=SHARE_BITS)] = 0
    divisor: Annotated[Whole, Field(ge=1, le=LARGEST)] = 1
    prices: tuple[list[Whole], ...] = ()  # by supply and period


def earliest_ends_certificate(bound: int) -> dict[str, Any]:
    """This bound needs no proof beyond the instance itself."""
    return {"kind": "earliest ends", "bound": bound}


def time_price_certificate(kind: str, prices: TimePrices, rounding: Rounding, bound: int) -> dict[str, Any]:
    """For prices that belong to the relaxation with this rounding."""
    priced = np.flatnonzero(prices.prices.any(axis=0)).tolist()
    return {
        "kind": kind,
        "bound": bound,
        **({} if rounding == Rounding() else {"rounding": rounding._asdict()}),
        "supplies": [_written(prices.options.supplies.lists[number]) for number in priced],
        "times": prices.times.tolist(),
        "bits": prices.bits,
        "divisor": prices.divisor,
        "prices": prices.prices.T[priced].tolist(),
    }


def verify_cost_certificate(
    problem: Problem, cost: JobCost, finish_by: int | None, certificate: Mapping[str, Any]
) -> list[str]:
    """Why the certificate does not prove its bound for this problem and deadline; empty if it does."""
    try:
        claim = _Certificate.model_validate(certificate)
        proven = _proven(problem, cost, finish_by, claim)
    except ValidationError as error:
        return [f"certificate.{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}" for flaw in error.errors()]
    except (_Flaw, OverflowError) as flaw:
        return [f"certificate: {flaw}"]
    if proven < claim.bound:
        return [f"certificate: it claims the bound {claim.bound}, but proves only {proven}"]
    return []


def _proven(problem: Problem, cost: JobCost, finish_by: int | None, claim: _Certificate) -> int:
    if claim.kind == "earliest ends" or not problem.jobs:
        return cost_of_earliest_ends(problem, cost)
    times = np.array(claim.times, np.int64)
    periods = len(claim.times) - 1
    if (np.diff(times) <= 0).any():
        raise _Flaw("the times must rise")
    if [len(row) for row in claim.prices] != [periods] * len(claim.supplies):
        raise _Flaw("the prices need a row for each supply, with an entry for each period")
    problem = rounded_problem(problem, Rounding(claim.rounding.nodes, claim.rounding.jobs), relax=True)
    options = JobOptions(
        problem, cost, finish_by, Supplies([_read(problem, each) for each in claim.supplies])
    )
    if len(options.shares) * len(times) > _MOST_CELLS:
        raise _Flaw(
            f"its periods and the classes of placement make a table of more than {_MOST_CELLS:,} cells"
        )
    prices = np.array(claim.prices, np.int64).reshape(len(claim.supplies), periods).T
    return TimePrices(options, times, prices, claim.bits, claim.divisor).bound()
