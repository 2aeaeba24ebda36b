"""A job: what it demands, and how its run time depends on where it runs."""

from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, ClassVar, Self

from frozendict import frozendict
from pydantic import Field, ValidationInfo, model_validator

from ddcopt.errors import did_you_mean
from ddcopt.problem.fields import ZERO, Amount, Name, Part, Share, Tick, Time, round_load

_NOTHING: Mapping[str, Any] = frozendict()


@lru_cache(maxsize=4096)
def _shared_loads(given: tuple[tuple[str, Decimal], ...]) -> Mapping[str, Decimal] | None:
    """One object for all jobs with these amounts, which saves time and memory. None if one needs rounding."""
    if any(1000 % amount.as_integer_ratio()[1] for _, amount in given):
        return None
    return frozendict({kind: amount for kind, amount in given if amount})


class Job(Part):
    """One piece of work, which holds one pool of each demanded kind from its start to its end."""

    misplaced: ClassVar = {
        **dict.fromkeys(("cpu", "memory", "storage", "accelerator"), "belongs inside demand"),
        "parts": "is reserved: a job holds one pool of each kind",
    }

    name: Name
    work: Time = Field(description="Ticks at speed 1 without memory stalls.")
    demand: Mapping[Name, Amount] = Field(_NOTHING, description="Amount by kind.")
    sensitivity: Time = Field(ZERO, description="Extra ticks for each ns of effective latency.")
    max_latency: Time | None = Field(None, description="Limit on the effective latency, in ns.")
    bandwidth: Mapping[Name, Amount] = Field(
        _NOTHING, description="Gb/s by demanded kind; for memory, when all accesses are remote."
    )
    requires: Mapping[Name, tuple[Name, ...]] = Field(
        _NOTHING, description="By demanded kind, labels of which its pool must have one."
    )
    hot_share: Share | None = Field(None, description="This fraction of the memory gets hot_access.")
    hot_access: Share | None = Field(None, description="The fraction of accesses that go to hot_share.")
    release: Tick = Field(0, description="Earliest start.")
    after: tuple[Name, ...] = Field((), description="Jobs that must end first.")
    due: Time | None = Field(None, description="Ending later is counted as a QoS violation.")
    estimate: Time | None = Field(None, description="The user's estimate of the run time, in ticks.")
    logged_start: Tick | None = Field(None, description="When the real scheduler started it; never checked.")
    logged_end: Tick | None = Field(None, description="When it ended under the real scheduler.")

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        for field in ("demand", "bandwidth"):
            if getattr(self, field) is _NOTHING:
                continue
            given = tuple(getattr(self, field).items())
            loads = _shared_loads(given)
            if loads is None:
                loads = frozendict(
                    (kind, round_load(amount, f"job {self.name!r}: {field}.{kind}", info))
                    for kind, amount in given
                    if amount
                )
            self._settle(field, loads)
        self._settle("requires", frozendict(self.requires) if self.requires else _NOTHING)
        self._check_kinds()
        self._check_hot_pages()
        return self

    def _check_kinds(self) -> None:
        if "cpu" not in self.demand:
            if "memory" in self.demand:
                raise ValueError("a demand for memory needs a demand for cpu")
            if self.bandwidth:
                raise ValueError("bandwidth needs a demand for cpu")
        if "cpu" in self.bandwidth:
            raise ValueError("bandwidth.cpu has no meaning: give it for the kind at the other end")
        for field, by_kind in (("bandwidth", self.bandwidth), ("requires", self.requires)):
            for kind in by_kind:
                if kind not in self.demand:
                    raise ValueError(
                        f"{field} names {kind!r}, which the job does not demand"
                        + did_you_mean(kind, self.demand)
                    )
        for kind, labels in self.requires.items():
            if not labels:
                raise ValueError(f"requires.{kind} lists no label, so no pool could match; leave it out")

    def _check_hot_pages(self) -> None:
        if self.hot_share is None and self.hot_access is None:
            return
        if self.hot_share is None or self.hot_access is None:
            raise ValueError("hot_share and hot_access go together: give both or neither")
        if not 0 < self.hot_share < 1:
            raise ValueError(f"hot_share must be strictly between 0 and 1, not {self.hot_share}")
        if self.hot_access < self.hot_share:
            raise ValueError(f"hot_access {self.hot_access} must be at least hot_share {self.hot_share}")
