"""The papers' workloads: the VM requests of Zervas and Kabir, and Vedula's analytics jobs."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from math import ceil
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ddcopt.generators.recipe import ANY_CASE, UNIT, Choices, Draws, JobCount, Workload, arrivals, parameter
from ddcopt.problem.fields import Amount, Positive, Share, Tick, Time
from ddcopt.problem.instance import Job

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
_Request = Annotated[Literal["a", "b", "c", "d", "d-bc", "e", "f"], ANY_CASE]
_BANDWIDTH_PER_ACCELERATOR = 32  # Gb/s


class _JobProfile(NamedTuple):
    """One type of job: the sizes to draw from, and how it uses its memory."""

    sizes: list[tuple[int, ...]]  # of cores, of GB of memory and of accelerators
    stall: Decimal  # the share of the work that each ns of latency adds
    hot_share: Decimal
    hot_access: Decimal


_PROFILES = {
    "ai": _JobProfile([(16, 24, 32), (128, 192, 256), (2, 4, 8)], *map(Decimal, ("0.002", "0.3", "0.7"))),
    "big-data": _JobProfile([(24, 32, 48), (192, 320, 448), (0,)], *map(Decimal, ("0.003", "0.2", "0.8"))),
    "graph": _JobProfile([(8, 16, 24), (128, 256, 384), (0,)], *map(Decimal, ("0.006", "0.5", "0.6"))),
}


class VmRequests(Workload):
    """The VM requests of Zervas's Table 1."""

    jobs: JobCount = parameter(1000, "Requests.")
    request: _Request = parameter("a", "Request type, a to f; d mixes a and b, and d-bc mixes b and c.")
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
        jobs = []
        for number, release in zip(range(self.jobs), arrivals(self.seed, self.mean_gap), strict=False):
            cores, memory = (sizes.integer(*ends) for ends in _RANGES[sizes.choice(types)])
            work = (
                self.lifetime
                + self.lifetime_growth * (number // 100)
                + works.integer(0, self.lifetime_spread)
            )
            job = Job(
                name=f"j{number}",
                work=work,
                **self.needs({"cpu": cores, "memory": memory}),
                sensitivity=work * stalls.choice(self.sensitivities),
                max_latency=limits.choice(limit_choices) if limit_choices else None,
                release=release,
            )
            jobs.append(job)
        return jobs

    def needs(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """The `demand` and the `bandwidth` of a request that has `asked` for cores and memory."""
        demand = {**asked, "storage": self.storage}
        units = {kind: ceil(demand[kind] / UNIT[kind]) for kind in UNIT}
        if self.round_to_units:
            demand |= {kind: units[kind] * UNIT[kind] for kind in UNIT}
        flows = {
            "memory": self.memory_bandwidth * units["memory"],
            "storage": self.storage_bandwidth * units["storage"],
        }
        return {"demand": demand, "bandwidth": flows}


class RisaRequests(VmRequests):
    """Zervas's requests, as Kabir reuses them."""

    jobs: JobCount = parameter(2500, "Requests.")
    round_to_units: bool = parameter(False, "Round requests up to whole units.")
    latency_limits: Choices | None = parameter((), "Limits in ns to draw from; by default there is none.")


class AnalyticsJobs(Workload):
    """AI training, big data and graph jobs. Vedula names these workloads; every number is an assumption."""

    jobs: JobCount = parameter(100, "Jobs.")
    workload: Annotated[Literal["ai", "big-data", "graph", "mixed"], ANY_CASE] = parameter(
        "mixed", "ai, big-data, graph or mixed."
    )
    ai_share: Share | None = parameter(None, "Share of AI training in the mix; by default a third.")
    mean_gap: Amount = parameter(0, "Mean of the exponential gaps between arrivals, in ticks.")
    lifetime: Tick = parameter(20, "The least work.")
    lifetime_spread: Tick = parameter(80, "A uniform draw from 0 to this is added to the work.")
    memory_bandwidths: Annotated[Choices, Field(min_length=1)] = parameter(
        (120, 200, 320), "Gb/s to draw from, for a job whose accesses are all remote."
    )
    latency_limits: Choices = parameter((160, 250, 500), "Limits in ns to draw from.")
    sensitivity_scale: Time = parameter(1, "Multiplies every job's sensitivity.")
    hot_share: Share | None = parameter(None, "With hot_access, replaces each workload's own.")
    hot_access: Share | None = parameter(None, "With hot_share, replaces each workload's own.")
    due_factor: Positive | None = parameter(None, "A job is due this many times its work after its release.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ai_share is not None and self.workload != "mixed":
            raise ValueError(f"ai_share belongs to the mixed workload, not to {self.workload!r}")
        if (self.hot_share is None) != (self.hot_access is None):
            raise ValueError("hot_share and hot_access go together: give both or neither")
        return self

    def build(self, *, all_placeable: bool) -> list[Job]:
        mix, sizes, works, limits, rates = (
            Draws(self.seed, each) for each in ("profile", "size", "work", "limit", "bandwidth")
        )
        jobs = []
        for number, release in zip(range(self.jobs), arrivals(self.seed, self.mean_gap), strict=False):
            profile = self._profile(mix)
            cores, memory, accelerators = map(sizes.choice, profile.sizes)
            work = self.lifetime + works.integer(0, self.lifetime_spread)
            pages: Any = profile if self.hot_share is None else self
            job = Job(
                name=f"j{number}",
                work=work,
                demand={"cpu": cores, "memory": memory, "accelerator": accelerators},
                bandwidth={
                    "memory": rates.choice(self.memory_bandwidths),
                    "accelerator": accelerators * _BANDWIDTH_PER_ACCELERATOR,
                },
                sensitivity=work * profile.stall * self.sensitivity_scale,
                max_latency=limits.choice(self.latency_limits) if self.latency_limits else None,
                hot_share=pages.hot_share,
                hot_access=pages.hot_access,
                release=release,
                due=None if self.due_factor is None else release + work * self.due_factor,
            )
            jobs.append(job)
        return jobs

    def _profile(self, mix: Draws) -> _JobProfile:
        if self.workload != "mixed":
            return _PROFILES[self.workload]
        trains = mix.uniform() < (1 / 3 if self.ai_share is None else float(self.ai_share))
        other = mix.choice(("big-data", "graph"))
        return _PROFILES["ai" if trains else other]
