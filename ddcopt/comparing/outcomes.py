"""What came of one run, a failure included, and the gap table that such outcomes make."""

import time
from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ddcopt.comparing.gaps import Reference
from ddcopt.errors import InputError, MethodRefused
from ddcopt.methods.solving import solve
from ddcopt.methods.table import MethodChoice
from ddcopt.objectives import Objective
from ddcopt.objectives.blocking import inter_rack_jobs
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, Status
from ddcopt.problem.schedule import booking_of
from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    import pandas as pd

Failure = Literal["refused", "error", "timeout", "crashed"]
FAILURES = get_args(Failure)
Loss = Literal["missing", "damaged"]  # of a run's file
LOST = get_args(Loss)
_COMMON_COLUMNS = (
    dict.fromkeys(["gap_min", "gap_max", "seconds"], "float")
    | {"status": None, "inter_rack": "Int64", "mean_latency": "float"}
    | dict.fromkeys(["rescued", "lower_bound", "optimum_min", "optimum_max"], "Int64")
    | dict.fromkeys(["bound_from", "best_from", "reason"])
)


class RunOutcome(Frozen):
    """The figures of one run, without its schedule. `value` and `lower_bound` are the objective's."""

    status: Status | Failure | Loss
    seconds: float
    reason: str | None = None
    value: int | None = None
    lower_bound: int | None = None
    inter_rack: int | None = None
    mean_latency: float | None = None
    rescued: int | None = None
    mean_wait: float | None = None
    first_release: int = 0
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> int | None:
        """The least value of any schedule that the run made."""
        return self.value

    def teach(self, reference: Reference, method: str) -> None:
        """Add this run's schedule and bound to what is known of the optimum."""
        reference.learn(self.value, self.lower_bound, method)


class Attempt(NamedTuple):
    """One run of one method. The result of a run that failed has the status "unknown"."""

    result: Result
    outcome: RunOutcome


def attempt(instance: Instance, method: MethodChoice, **options: Any) -> Attempt:
    """Call `solve`, and make a failed attempt of a refusal or of a policy's fault."""
    started = time.monotonic()
    try:
        result = solve(instance, method, **options)
    except InputError as error:
        status: Failure = "refused" if isinstance(error, MethodRefused) else "error"
        return failed_attempt(status, str(error), time.monotonic() - started)
    return Attempt(result, outcome_of(Problem(instance), result))


def failed_attempt(status: Failure, reason: str, seconds: float) -> Attempt:
    """A run that ended without a result of its own."""
    facts: dict[str, Any] = {"reason": reason, "seconds": round(seconds, 4)}
    return Attempt(Result(status="unknown", **facts), RunOutcome(status=status, **facts))


def outcome_of(problem: Problem, result: Result) -> RunOutcome:
    """The figures of a result that has passed the checker."""
    outcome = RunOutcome(**result.model_dump(include={"status", "seconds", "reason", "notes"}))
    if result.value is None:
        return outcome
    bookings = [booking_of(problem, row) for row in result.schedule]
    return outcome.replace(
        value=result.value,
        lower_bound=result.value_bound,
        rescued=result.rescued,
        inter_rack=inter_rack_jobs(problem, bookings),
        mean_latency=fmean([float(booking.footprint.pace.latency) for booking in bookings] or [0]),
        mean_wait=fmean(
            [row.start - problem.release[problem.job_index[row.job]] for row in result.schedule] or [0]
        ),
        first_release=min(problem.release, default=0),
    )


def gap_row(instance: str, method: str, outcome: RunOutcome, reference: Reference) -> dict[str, Any]:
    """One run's row of a gap table."""
    gap_min, gap_max = reference.gaps(outcome.value)
    row = outcome.model_dump() | {
        "instance": instance,
        "method": method,
        "jobs": reference.jobs,
        "gap_min": gap_min,
        "gap_max": gap_max,
        "optimum_min": reference.lower_bound,
        "optimum_max": reference.best_known,
        "bound_from": reference.bound_from,
        "best_from": reference.best_from,
    }
    return row | reference.objective.figures(row, reference.jobs)


def gap_table(rows: list[dict[str, Any]], objective: Objective, more: Iterable[str] = ()) -> "pd.DataFrame":
    """The rows as a table: the objective's own columns, the common ones, and then `more`."""
    import pandas as pd  # a run's own process has no use for it

    later = {"value": "Int64", "jobs": "int64", **objective.later_columns}
    columns = dict.fromkeys(["instance", "method", *objective.columns, *_COMMON_COLUMNS, *more, *later])
    types = {**_COMMON_COLUMNS, **objective.columns, **later}
    table = pd.DataFrame(rows, columns=list(columns))
    return table.astype({column: kind for column, kind in types.items() if kind})
