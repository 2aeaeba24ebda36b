"""What all data centre presets and all workloads are made of: validated parameters and seeded draws."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Context, Decimal
from math import log
from random import Random
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field

from ddcopt.errors import InputError, did_you_mean
from ddcopt.formats.json_document import validate
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Frozen, Time, whole_between
from ddcopt.problem.instance import Job
from ddcopt.problem.limits import MAX_JOBS, MAX_POOLS

_Item = TypeVar("_Item")
_PRECISE = Context(prec=40)

Count = Annotated[int, whole_between(1, MAX_POOLS)]
JobCount = Annotated[int, whole_between(0, MAX_JOBS)]
Seed = Annotated[int, whole_between(0, 2**64)]
# The values to draw from. A single value stands for a list of one.
Choices = Annotated[
    tuple[Time, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple | range) else [value]),
]
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

UNIT = {"cpu": 4, "memory": 4, "storage": 64}  # cores, GB and GB, in both optical papers


def parameter(default: Any, meaning: str) -> Any:
    """A field of a preset or a workload, with the `meaning` that `generate --parameters` prints."""
    return Field(default, description=meaning, validate_default=True)


def known_name(name: object, known: Collection[str], what: str) -> str:
    """The name in lower case. Raises `InputError` unless it is one of those `known` for `what` it names."""
    if not isinstance(name, str) or name.lower() not in known:
        raise InputError(
            f"no {what} {name!r}: choose from {', '.join(known)}" + did_you_mean(str(name), known)
        )
    return name.lower()


def refuse_unknown(place: str, given: Collection[str], known: Collection[str]) -> None:
    """Raise `InputError` for the first parameter that is `given` but not `known`."""
    for name in given:
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            raise InputError(f"{place} has no parameter {name!r}{hint}")


class Recipe(Frozen):
    """The validated parameters from which a data centre, a list of jobs or both are built."""

    @classmethod
    def of(cls, place: str, given: Mapping[str, Any]) -> Self:
        """The recipe with those of the `given` parameters that are its own. Errors name the `place`."""
        recipe = validate(cls, {name: given[name] for name in cls.model_fields if name in given}, place)
        if (pools := recipe.pool_count()) > MAX_POOLS:
            raise InputError(f"{place}: that makes {pools:,} pools, past the limit of {MAX_POOLS:,}")
        return recipe

    def pool_count(self) -> int:
        """The number of pools that the recipe would build."""
        return 0

    def stated(self) -> dict[str, Any]:
        """The parameters that were set, from which `generate` makes the same instance again."""
        return {name: value for name, value in self if name in self.model_fields_set}


class Preset(Recipe):
    """The parameters of a data centre."""

    racks: Count

    @abstractmethod
    def build(self) -> Datacenter:
        """The data centre with these parameters."""

    @abstractmethod
    def totals(self) -> dict[str, Decimal]:
        """Capacity by kind, local memory included, without building."""

    @abstractmethod
    def smallest(self) -> dict[str, int]:
        """The parameters that `load` may shrink, and how far, so that every usual job still fits."""

    def has_hosts_for(self, workers: int) -> bool:
        """False if a gang of so many workers surely lacks hosts."""
        return True


class Workload(Recipe):
    """The parameters of a list of jobs."""

    jobs: JobCount
    seed: Seed = parameter(0, "Seed of all random draws.")

    @abstractmethod
    def build(self, *, all_placeable: bool) -> list[Job]:
        """With `all_placeable`, no job gets a latency limit that its paper's data centre cannot keep."""


class Draws:
    """One stream of a seed. Each quantity has its own, so that changing one leaves the others as they were.

    All is built on `Random.random`, the only method whose sequence Python promises to keep.
    """

    def __init__(self, seed: int, quantity: str) -> None:
        source = Random()
        source.seed(f"{seed} {quantity}", version=2)
        self.uniform = source.random

    def integer(self, least: int, most: int) -> int:
        return least + int(self.uniform() * (most - least + 1))

    def choice(self, items: Sequence[_Item]) -> _Item:
        return items[self.integer(0, len(items) - 1)]

    def shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return sorted(items, key=lambda _: self.uniform())

    def exponential_floor(self, mean: Decimal) -> int:
        tail = 1 - self.uniform()
        value = -log(tail) * float(mean)
        if abs(value - round(value)) > 1e-9 * (1 + value):
            return int(value)
        # C libraries differ in the last bit of a logarithm, which could tip a value this near to a whole one.
        return -int(_PRECISE.multiply(_PRECISE.ln(Decimal(tail)), mean))


def arrivals(seed: int, mean_gap: Decimal) -> Iterator[int]:
    """Poisson arrivals from 0, rounded down to ticks. Rounding each gap would raise the load by 5%."""
    gaps = Draws(seed, "arrivals")
    thousandths = 0
    while True:
        yield thousandths // 1000
        if mean_gap:
            thousandths += gaps.exponential_floor(mean_gap * 1000)
