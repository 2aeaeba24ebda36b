"""What all data centre presets and all workloads share: validated parameters, and a way to build."""

from abc import abstractmethod
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Frozen, whole_between
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_JOBS, MAX_POOLS

Count = Annotated[int, whole_between(1, MAX_POOLS)]
JobCount = Annotated[int, whole_between(0, MAX_JOBS)]
Seed = Annotated[int, whole_between(0, 2**64)]
ONE_IS_A_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple | range) else [value])
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

UNIT = {"cpu": 4, "memory": 4, "storage": 64}  # cores, GB and GB, in both optical papers


def parameter(default: Any, meaning: str) -> Any:
    """A field of a preset or a workload, with the `meaning` that `generate --parameters` prints."""
    return Field(default, description=meaning, validate_default=True)


def scaled(given: Decimal | None, usual: int, size: Fraction) -> Decimal:
    """A bandwidth as given, or else the preset's own in proportion to what lies below the link."""
    return given if given is not None else Decimal(int(usual * size * 1000)).scaleb(-3)


class Preset(Frozen):
    """The parameters of a data centre."""

    racks: Count

    @abstractmethod
    def build(self) -> Datacenter:
        """The data centre with these parameters."""

    @abstractmethod
    def pool_count(self) -> int:
        """The number of pools, without building."""

    @abstractmethod
    def totals(self) -> dict[str, Decimal]:
        """Capacity by kind, local memory included, without building."""

    @abstractmethod
    def smallest(self) -> dict[str, int]:
        """The parameters that `load` may shrink, and how far, so that every usual job still fits."""


class Workload(Frozen):
    """The parameters of a list of jobs."""

    jobs: JobCount
    seed: Seed = parameter(0, "Seed of all random draws.")

    @abstractmethod
    def build(self, *, all_placeable: bool) -> list[Job]:
        """With `all_placeable`, no job gets a latency limit that its paper's data centre cannot keep."""
