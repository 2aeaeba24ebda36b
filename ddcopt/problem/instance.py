"""An instance: a data centre and the jobs to run on it."""

import hashlib
import numbers
import reprlib
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Final, Literal, Self

import simplejson
from pydantic import BaseModel, Field, field_validator, model_validator

import ddcopt
from ddcopt.errors import did_you_mean
from ddcopt.files import PathLike, write_json
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import Name, Part, Positive, at_most
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_JOBS, MAX_JSON_NESTING

FORMAT: Final = "ddcopt/1"


class Instance(Part):
    """A data centre and its jobs. The aim is to end the last job as early as possible."""

    format: Literal["ddcopt/1"] = FORMAT
    name: Name = "instance"
    tick: Positive = Field(Decimal(1), description="Seconds in a tick; for axes and energy only.")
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
            "datacenter": document_of(self.datacenter),
            "jobs": [document_of(job) for job in self.jobs],
        }
        return "sha256:" + hashlib.sha256(simplejson.dumps(content, sort_keys=True).encode()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """The JSON document, with numbers as `Decimal` and defaults left out."""
        document = {"format": self.format, "name": self.name} | document_of(self)
        document.setdefault("jobs", [])
        return document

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


def document_of(model: BaseModel) -> dict[str, Any]:
    """The fields that differ from their defaults, as plain containers."""
    document = {}
    for name, field in type(model).__pydantic_fields__.items():
        value = model.__dict__[name]
        if value == field.default:
            continue
        if isinstance(value, BaseModel):
            value = document_of(value)
        elif isinstance(value, tuple):
            value = [document_of(item) if isinstance(item, BaseModel) else item for item in value]
        elif isinstance(value, dict):
            value = dict(value)
        document[name] = value
    return document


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
