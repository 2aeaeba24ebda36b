"""An instance: a data centre and the jobs to run on it."""

import hashlib
import numbers
import reprlib
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, Final, Literal, Self

import simplejson
from frozendict import frozendict
from pydantic import BaseModel, Field, StrictBool, ValidationInfo, field_validator, model_validator

import ddcopt
from ddcopt.errors import did_you_mean
from ddcopt.files import PathLike, write_json
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import (
    ZERO,
    Amount,
    Name,
    Part,
    Positive,
    Share,
    Tick,
    Time,
    Weight,
    Workers,
    at_most,
    round_load,
    share_field_names,
)
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.limits import MAX_ALL_WORKERS, MAX_JOBS, MAX_JSON_NESTING

FORMAT: Final = "ddcopt/1"
_NOTHING: Mapping[str, Any] = frozendict()


class Job(Part):
    """One piece of work, which holds one pool of each demanded kind from its start to its end.

    A job with several `workers` is a *gang*, and each worker holds such pools.
    """

    misplaced: ClassVar = {
        **dict.fromkeys(("cpu", "memory", "storage", "accelerator"), "belongs inside demand"),
        "parts": "is reserved: a job holds one pool of each kind, and `workers` spreads it over hosts",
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
    weight: Weight = Field(1, description="It multiplies the job's term in the objectives on waiting.")
    workers: Workers = Field(
        1, description="Identical workers that run together. The needs are those of one."
    )
    share_hosts: StrictBool = Field(False, description="Whether several workers may run on one host.")
    traffic: Amount = Field(
        ZERO, description="Gb/s on each uplink that has some workers below it, but not all."
    )
    cross_rack_slowdown: Amount = Field(ZERO, description="The work grows by this fraction on several racks.")
    estimate: Time | None = Field(None, description="The user's estimate of the run time, in ticks.")
    logged_start: Tick | None = Field(None, description="When the real scheduler started it; never checked.")
    logged_end: Tick | None = Field(None, description="When it ended under the real scheduler.")

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        values = self.__dict__
        for field in ("demand", "bandwidth"):
            if values[field] is _NOTHING:
                continue
            given = tuple(values[field].items())
            loads = _shared_loads(given)
            if loads is None:
                loads = frozendict(
                    (kind, round_load(amount, f"job {self.name!r}: {field}.{kind}", info))
                    for kind, amount in given
                    if amount
                )
            self._settle(field, loads)
        if self.requires is not _NOTHING:
            self._settle("requires", frozendict(self.requires) if self.requires else _NOTHING)
        if self.traffic:
            self._settle("traffic", round_load(self.traffic, f"job {self.name!r}: traffic", info))
        self._check_kinds()
        self._check_hot_pages()
        share_field_names(self)
        return self

    def _check_kinds(self) -> None:
        if "cpu" not in self.demand:
            if "memory" in self.demand:
                raise ValueError("a demand for memory needs a demand for cpu")
            if self.workers > 1:
                raise ValueError("several workers need a demand for cpu")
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


class Instance(Part):
    """A data centre and its jobs. The default objective is to end the last job as early as possible."""

    format: Literal["ddcopt/1"] = FORMAT
    name: Name = "instance"
    tick: Positive = Field(Decimal(1), description="Seconds in a tick; no duration in ticks depends on it.")
    meta: Any = Field(None, description="Free JSON, kept and never interpreted.")
    datacenter: Datacenter
    jobs: Annotated[tuple[Job, ...], at_most(MAX_JOBS, "jobs")] = ()

    @field_validator("meta")
    @classmethod
    def _check_meta(cls, meta: Any) -> Any:
        return plain_json(meta)

    @model_validator(mode="after")
    def _check_jobs(self) -> Self:
        names = Counter(job.name for job in self.jobs)
        if len(names) < len(self.jobs):
            raise ValueError(f"the job name {names.most_common(1)[0][0]!r} is used twice")
        if (workers := sum(job.workers for job in self.jobs)) > MAX_ALL_WORKERS:
            raise ValueError(f"has {workers:,} workers, past the limit of {MAX_ALL_WORKERS:,}")
        predecessors = {job.name: job.after for job in self.jobs if job.after}
        for name, earlier in predecessors.items():
            for other in earlier:
                if other not in names:
                    hint = did_you_mean(other, names)
                    raise ValueError(f"job {name!r}: after names the unknown job {other!r}{hint}")
        try:
            TopologicalSorter(predecessors).prepare()
        except CycleError as error:
            raise ValueError("after has a cycle: " + " -> ".join(map(repr, error.args[1][:20]))) from None
        return self

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the content. The instance's name, `meta` and the file's layout do not count."""
        content = {
            "tick": self.tick,
            "datacenter": _document_of(self.datacenter),
            "jobs": [_document_of(job) for job in self.jobs],
        }
        return "sha256:" + hashlib.sha256(simplejson.dumps(content, sort_keys=True).encode()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """The JSON document, with numbers as `Decimal` and defaults left out."""
        document = {"format": self.format, "name": self.name} | _document_of(self)
        document.setdefault("jobs", [])
        return document

    @rare_garbage_collection()
    def write(self, path: PathLike) -> None:
        """Save as JSON, atomically and without loss."""
        write_json(path, self.to_dict())

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Instance {self.name!r}: {len(self.jobs)} jobs, {len(self.datacenter.pools)} pools>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """The display in Jupyter. `ddcopt.reports` loads at this call, and not with this module."""
        return ddcopt.reports.as_html("instance.html", instance=self)


def plain_json(value: Any, depth: int = 0) -> Any:
    """A copy of free JSON, with floats wherever a float holds the number exactly as it was written."""
    if depth > MAX_JSON_NESTING:
        raise ValueError(f"is nested more than {MAX_JSON_NESTING} deep, past the limit")
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item, depth + 1) for item in value]
    if isinstance(value, Decimal | float):
        number = value if isinstance(value, Decimal) else Decimal(repr(float(value)))
        if number.is_finite():
            return float(number) if Decimal(repr(float(number))) == number else number
    elif isinstance(value, numbers.Integral) and not isinstance(value, int):
        return int(value)  # NumPy's
    elif value is None or isinstance(value, str | int):
        return value
    raise ValueError(f"holds {reprlib.repr(value)}, which is not JSON")


def _document_of(model: BaseModel) -> dict[str, Any]:
    """The fields that differ from their defaults, as plain containers."""
    document = {}
    values = model.__dict__
    for name, default in _defaults_of(type(model)):
        value = values[name]
        if value is default or value == default:
            continue
        if isinstance(value, dict):
            value = dict(value)
        elif isinstance(value, tuple):
            value = [_document_of(item) if isinstance(item, BaseModel) else item for item in value]
        elif isinstance(value, Datacenter):
            value = _document_of(value)
        document[name] = value
    return document


@cache
def _defaults_of(model: type[BaseModel]) -> list[tuple[str, Any]]:
    return [(name, field.default) for name, field in model.model_fields.items()]


@lru_cache(maxsize=4096)
def _shared_loads(given: tuple[tuple[str, Decimal], ...]) -> Mapping[str, Decimal] | None:
    """One object for all jobs with these amounts, which saves time and memory. None if one needs rounding."""
    if any(1000 % amount.as_integer_ratio()[1] for _, amount in given):
        return None
    return frozendict({kind: amount for kind, amount in given if amount})
