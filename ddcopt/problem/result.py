"""What a method returns: a schedule, a bound, and how they came about."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from math import isfinite
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

import ddcopt
from ddcopt.files import PathLike, write_json
from ddcopt.problem.fields import ZERO, Frozen, Name, Share
from ddcopt.problem.instance import plain_json
from ddcopt.problem.waits import MEANS, Waits, mean_name, mean_text, time_text

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "feasible", "infeasible", "unknown"]
Ticks = Annotated[StrictInt, Field(ge=0)]
_COUNTS_OF_JOBS = ("late", "inter-rack", "blocking")
CUSTOM = "custom"  # the name of the objective that a user gives to a model


def _finite_number(value: Any) -> int | float:
    if type(value) is int:
        return value
    if isinstance(value, float | Decimal) and isfinite(value):
        return float(value)
    raise ValueError("must be a finite number")


# A whole number from 0 up, except that a custom objective can be negative or have a fraction.
Value = Annotated[Any, PlainValidator(_finite_number, json_schema_input_type=float)]


class Worker(Frozen):
    """Where one worker of a gang runs."""

    pools: Mapping[Name, Name]
    remote_share: Share = ZERO


class ScheduledJob(Frozen):
    """One row of a schedule: the job holds `pools` (by kind) over [start, end).

    A gang's row has `workers` in place of `pools` and `remote_share`.
    """

    job: Name
    start: Ticks
    end: Ticks
    pools: Mapping[Name, Name] = {}
    remote_share: Share = ZERO
    workers: tuple[Worker, ...] = Field((), description="A gang's, in place of pools and remote_share.")

    @field_validator("workers")
    @classmethod
    def _check_one_form(cls, workers: tuple[Worker, ...], info: ValidationInfo) -> tuple[Worker, ...]:
        if workers and (info.data.get("pools") or info.data.get("remote_share")):
            raise ValueError("takes the place of the row's pools and remote_share: give those in each worker")
        return workers

    @property
    def placements(self) -> "tuple[Worker | ScheduledJob, ...]":
        """The `pools` and the `remote_share` of each worker. A plain job is its own only worker."""
        return self.workers or (self,)

    @model_serializer(mode="wrap")
    def _leave_out_the_other_form(self, as_usual: Callable[[Self], dict[str, Any]]):  # type: ignore[no-untyped-def]
        """With a return type, pydantic would describe the row by that in the schema."""
        unused = ("pools", "remote_share") if self.workers else ("workers",)
        return {field: value for field, value in as_usual(self).items() if field not in unused}


class Milestone(Frozen):
    """The best value and the best bound that a solve had after so many seconds, and where each came from."""

    model_config = ConfigDict(extra="ignore")

    seconds: FiniteFloat
    value: Value | None = None
    bound: Value | None = None
    schedule_source: str | None = None
    bound_source: str | None = None


class Result(Frozen):
    """The outcome of one method on one instance."""

    model_config = ConfigDict(extra="ignore")

    format: Literal["ddcopt-result/1"] = "ddcopt-result/1"
    instance: str = ""
    method: str = ""
    status: Status
    makespan: Ticks | None = None
    lower_bound: Ticks | None = None
    first_release: Ticks | None = Field(None, description="The tick from which a makespan's gap counts.")
    seconds: FiniteFloat = 0.0
    reason: str | None = Field(None, description="Why there is no schedule.")
    stop_reason: str | None = Field(None, description="proved, gap, time limit, interrupted or finished.")
    bound_source: str | None = None
    schedule_source: str | None = Field(None, description="What found the schedule.")
    stats: Mapping[str, Any] = Field({}, description="The size of the solver's model, and the solver's work.")
    history: tuple[Milestone, ...] = Field((), description="How the value and the bound improved over time.")
    constrained: bool = Field(
        False,
        description="The status and the bounds hold for a model that a user changed, not for the instance.",
    )
    rescued: int = Field(0, description="Jobs that a blind policy refused on an idle data centre.")
    notes: tuple[str, ...] = ()
    digest: str | None = None
    options: Mapping[str, Any] = {}
    versions: Mapping[str, str] = {}
    schedule: tuple[ScheduledJob, ...] = ()
    certificate: Mapping[str, Any] | None = Field(None, description="Prices that prove a lower bound.")
    objective: str = Field("makespan", description="What was minimised.")
    value: Value | None = Field(None, description="The objective's value, in its whole unit.")
    value_bound: Value | None = Field(None, description="No schedule in time has a lower value.")
    finish_by: Ticks | None = Field(None, description="The deadline by which every job had to end.")
    then: str | None = Field(None, description="What was minimised among the schedules of equal value.")
    second_value: Ticks | None = Field(None, description="The value under the objective `then`.")
    second_bound: Ticks | None = Field(
        None,
        description="No schedule of this value or a lower one has a lower second value. "
        "For blocking, that is the number of inter-rack jobs.",
    )
    dropped: tuple[Name, ...] = Field((), description="For blocking: the jobs that never run.")
    waits: Waits | None = Field(None, description="If jobs arrive over time, or the objective is on waiting.")

    @model_validator(mode="after")
    def _makespan_is_its_own_value(self) -> Self:
        if self.objective == "makespan":
            self._settle("value", self.makespan)
            self._settle("value_bound", self.lower_bound)
        for name, figure in (("value", self.value), ("value_bound", self.value_bound)):
            if self.objective != CUSTOM and figure is not None and (type(figure) is not int or figure < 0):
                raise ValueError(f"{name} must be a whole number from 0 up, not {figure}")
        return self

    _check_json = field_validator("options", "stats", "certificate")(plain_json)

    @property
    def gap(self) -> float | None:
        """(value - value_bound) / value_bound: the most that the schedule can be above the optimum.

        A makespan and its bound count from the first release. If the result does not state that, its earliest
        start stands in, which can only make the gap larger.

        It is None where the value is a number of jobs. There the difference says more than a ratio.
        It is None for a custom objective too, whose zero may lie anywhere.
        """
        if self.value is None or self.value_bound is None or self.objective in (*_COUNTS_OF_JOBS, CUSTOM):
            return None
        origin = self.first_release if self.objective == "makespan" else 0
        if origin is None:
            origin = min((row.start for row in self.schedule), default=0)
        return relative_gap(self.value - origin, self.value_bound - origin)

    @property
    def least_mean(self) -> tuple[float, float] | None:
        """From where to where the least possible mean lies, if the result has a bound on one.

        That is the delay in ticks for "flow", the tardiness in ticks, or the bounded slowdown.
        """
        if self.waits is None or self.value is None or self.value_bound is None:
            return None
        if self.objective not in MEANS:
            return None
        return self.waits.mean_of(self.objective, self.value_bound), self.waits.mean_of(
            self.objective, self.value
        )

    def describe_waits(self) -> list[str]:
        """The `waits` in words, with times in seconds, minutes or hours."""
        waits = self.waits
        if waits is None or self.value is None:
            return []
        means = {"flow": waits.mean_delay}
        if self.objective in MEANS:
            means[self.objective] = waits.mean_of(self.objective, self.value)
        lines = [
            f"{mean_name(objective, waits.weighted)} {mean_text(objective, mean, mean, waits.tick)}"
            for objective, mean in means.items()
        ]
        if self.least_mean is not None:
            scope = " under the side constraints" * self.constrained
            scope += " under the deadline" * (self.finish_by is not None)
            least = mean_text(self.objective, *self.least_mean, waits.tick)
            lines[-1] += f"; the least possible{scope} is {least}"
        spread = {
            "median wait": waits.median_wait,
            "95th percentile": waits.p95_wait,
            "longest": waits.max_wait,
        }
        return [
            *lines,
            ", ".join(f"{name} {time_text(ticks * waits.tick)}" for name, ticks in spread.items()),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The JSON document."""
        return self.model_dump()

    def write(self, path: PathLike) -> None:
        """Save as JSON, atomically."""
        write_json(path, self.to_dict())

    def to_frame(self) -> "pd.DataFrame":
        """The schedule: one row for each worker, and one column for the pool of each kind.

        If there are gangs, the column `worker` numbers each job's workers from 0.
        """
        import pandas as pd

        has_gangs = any(row.workers for row in self.schedule)
        fixed = ["job", "start", "end", "remote_share"] + ["worker"] * has_gangs
        rows = [
            dict(zip(fixed, (row.job, row.start, row.end, float(worker.remote_share), number), strict=False))
            | {f"{kind}_pool" if kind in fixed else kind: pool for kind, pool in worker.pools.items()}
            for row in self.schedule
            for number, worker in enumerate(row.placements)
        ]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=fixed)

    def __repr__(self) -> str:
        what = "makespan" if self.objective == "makespan" else f"{self.objective} value"
        scope = " under side constraints" if self.constrained else ""
        mean = "".join(f"; {line}" for line in self.describe_waits()[:-1])
        return (
            f"<Result of {self.method!r} on {self.instance!r}{scope}: {self.status}, "
            f"{what} {self.value}, lower bound {self.value_bound}{mean}>"
        )

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """The display in Jupyter. `ddcopt.reports` loads at this call, and not with this module."""
        return ddcopt.reports.as_html("result.html", result=self)


def relative_gap(value: float, reference: float) -> float:
    """(value - reference) / reference. It is 0 if the two are equal, and else needs a reference above 0."""
    if value == reference:
        return 0.0
    return (value - reference) / reference if reference > 0 else float("inf")
