"""The VM requests of Zervas's Table 1, which Kabir reuses."""

from collections.abc import Sequence
from math import ceil
from typing import Annotated, Any, Literal

from pydantic import Field

from ddcopt.generators.draws import Draws, arrivals
from ddcopt.generators.recipe import ANY_CASE, ONE_IS_A_LIST, UNIT, JobCount, Workload, parameter
from ddcopt.problem.fields import Amount, Tick, Time
from ddcopt.problem.job import Job

_RANGES = {  # of cores, and of GB of memory
    "a": ((1, 32), (1, 32)),
    "b": ((1, 8), (24, 32)),
    "c": ((24, 32), (1, 8)),
    "e": ((1, 16), (17, 32)),
    "f": ((17, 32), (1, 16)),
}
# Table 1 defines "half and half" by a and b, but the text's "highest diversity" fits b and c.
_HALF_AND_HALF = {"d": "ab", "d-bc": "bc"}
_ACROSS_RACKS = 315  # ns in dReDBox, the least that racks of type 1 can offer
Request = Annotated[Literal["a", "b", "c", "d", "d-bc", "e", "f"], ANY_CASE]
Choices = Annotated[tuple[Time, ...], ONE_IS_A_LIST]


class VmRequests(Workload):
    """Zervas's set-up."""

    jobs: JobCount = parameter(1000, "Requests.")
    request: Request = parameter("a", "Request type, a to f; d mixes a and b, and d-bc mixes b and c.")
    storage: Amount = parameter(128, "GB of storage in each request.")
    round_to_units: bool = parameter(True, "Round requests up to whole units.")
    memory_bandwidth: Amount = parameter(5, "Gb/s for each started unit of memory.")
    storage_bandwidth: Amount = parameter(1, "Gb/s for each started unit of storage.")
    mean_gap: Amount = parameter(10, "Mean of the exponential gaps between arrivals, in ticks.")
    lifetime: Tick = parameter(6300, "Work of the first requests.")
    lifetime_growth: Tick = parameter(360, "Added to the work after every 100 requests.")
    lifetime_spread: Tick = parameter(0, "A uniform draw from 0 to this is added to the work.")
    latency_limits: Choices | None = parameter(None, "Limits in ns to draw from; by default 300 to 600.")
    sensitivities: Annotated[Choices, Field(min_length=1)] = parameter(
        (0,), "Sensitivities to draw from, as shares of the work for each ns."
    )

    def build(self, *, all_placeable: bool) -> list[Job]:
        sizes, works, limits, stalls = (Draws(self.seed, each) for each in ("size", "work", "limit", "stall"))
        usual_limits = range(_ACROSS_RACKS if all_placeable else 300, 601)
        limit_choices: Sequence[object] = usual_limits if self.latency_limits is None else self.latency_limits
        types = _HALF_AND_HALF.get(self.request, self.request)
        storage_units = ceil(self.storage / UNIT["storage"])
        jobs = []
        for number, release in zip(range(self.jobs), arrivals(self.seed, self.mean_gap), strict=False):
            cores, memory = (sizes.integer(*ends) for ends in _RANGES[sizes.choice(types)])
            demand: dict[str, Any] = {"cpu": cores, "memory": memory, "storage": self.storage}
            if self.round_to_units:
                demand = {kind: ceil(amount / UNIT[kind]) * UNIT[kind] for kind, amount in demand.items()}
            work = (
                self.lifetime
                + self.lifetime_growth * (number // 100)
                + works.integer(0, self.lifetime_spread)
            )
            job = Job(
                name=f"j{number}",
                work=work,
                demand=demand,
                bandwidth={
                    "memory": self.memory_bandwidth * ceil(memory / UNIT["memory"]),
                    "storage": self.storage_bandwidth * storage_units,
                },
                sensitivity=work * stalls.choice(self.sensitivities),
                max_latency=limits.choice(limit_choices) if limit_choices else None,
                release=release,
            )
            jobs.append(job)
        return jobs


class RisaRequests(VmRequests):
    """Kabir's set-up."""

    jobs: JobCount = parameter(2500, "Requests.")
    round_to_units: bool = parameter(False, "Round requests up to whole units.")
    latency_limits: Choices | None = parameter((), "Limits in ns to draw from; by default there is none.")
