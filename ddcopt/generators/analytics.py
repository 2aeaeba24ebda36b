"""AI training, big data and graph jobs. Vedula names these workloads; every number here is an assumption."""

from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ddcopt.generators.draws import Draws, arrivals
from ddcopt.generators.recipe import ANY_CASE, JobCount, Workload, parameter
from ddcopt.generators.vm_requests import Choices
from ddcopt.problem.fields import Amount, Positive, Share, Tick, Time
from ddcopt.problem.job import Job


class JobProfile(NamedTuple):
    """One type of job: the sizes to draw from, and how it uses its memory."""

    cores: tuple[int, ...]
    memory: tuple[int, ...]
    accelerators: tuple[int, ...]
    stall: Decimal  # the share of the work that each ns of latency adds
    hot_share: Decimal
    hot_access: Decimal


PROFILES = {
    "ai": JobProfile((16, 24, 32), (128, 192, 256), (2, 4, 8), *map(Decimal, ("0.002", "0.3", "0.7"))),
    "big-data": JobProfile((24, 32, 48), (192, 320, 448), (0,), *map(Decimal, ("0.003", "0.2", "0.8"))),
    "graph": JobProfile((8, 16, 24), (128, 256, 384), (0,), *map(Decimal, ("0.006", "0.5", "0.6"))),
}
_BANDWIDTH_PER_ACCELERATOR = 32


class AnalyticsJobs(Workload):
    """The jobs of the `cxl` family, each drawn from one of the `PROFILES`."""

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
        quantities = "profile", "size", "work", "limit", "bandwidth"
        mix, sizes, works, limits, rates = (Draws(self.seed, quantity) for quantity in quantities)
        jobs = []
        for number, release in zip(range(self.jobs), arrivals(self.seed, self.mean_gap), strict=False):
            profile = self._profile(mix)
            cores = sizes.choice(profile.cores)
            memory = sizes.choice(profile.memory)
            accelerators = sizes.choice(profile.accelerators)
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

    def _profile(self, mix: Draws) -> JobProfile:
        if self.workload != "mixed":
            return PROFILES[self.workload]
        trains = mix.uniform() < (1 / 3 if self.ai_share is None else float(self.ai_share))
        other = mix.choice(("big-data", "graph"))
        return PROFILES["ai" if trains else other]
