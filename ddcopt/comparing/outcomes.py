"""What came of one run, a failure included, and the gap table that such outcomes make."""

from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, get_args

from ddcopt.comparing.gaps import Reference
from ddcopt.errors import InputError, MethodRefused
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, Status
from ddcopt.problem.schedule import booking_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE

if TYPE_CHECKING:
    import pandas as pd

Failure = Literal["refused", "error", "timeout", "crashed"]
FAILURES = get_args(Failure)
COLUMNS = [
    *("instance", "method", "makespan", "gap_min", "gap_max", "seconds", "status"),
    *("inter_rack", "mean_latency", "rescued", "lower_bound"),
    *("optimum_min", "optimum_max", "bound_from", "best_from", "reason"),
]
_WHOLE = ["makespan", "inter_rack", "rescued", "lower_bound", "optimum_min", "optimum_max"]
_FRACTIONAL = ["gap_min", "gap_max", "seconds", "mean_latency"]


class Outcome(Frozen):
    """A run without its schedule."""

    status: Status | Failure
    seconds: float
    reason: str | None = None
    makespan: int | None = None
    lower_bound: int | None = None
    inter_rack: int | None = None
    mean_latency: float | None = None
    rescued: int | None = None
    notes: tuple[str, ...] = ()


def outcome_of(instance: Instance, result: Result) -> Outcome:
    outcome = Outcome(status=result.status, seconds=result.seconds, reason=result.reason, notes=result.notes)
    if result.makespan is None:
        return outcome
    return outcome.replace(
        makespan=result.makespan,
        lower_bound=result.lower_bound,
        rescued=result.rescued,
        **_placement_figures(instance, result),
    )


def _placement_figures(instance: Instance, result: Result) -> dict[str, Any]:
    problem = Problem(instance)
    footprints = [booking_of(problem, row).footprint for row in result.schedule]
    racks = ({problem.topology.rack[pool] for pool in each.pools} - {NONE} for each in footprints)
    return {
        "inter_rack": sum(len(held) > 1 for held in racks),
        "mean_latency": fmean([float(each.pace.latency) for each in footprints] or [0]),
    }


def failure_of(error: InputError, seconds: float) -> Outcome:
    status: Failure = "refused" if isinstance(error, MethodRefused) else "error"
    return Outcome(status=status, seconds=round(seconds, 4), reason=str(error))


def gap_row(instance: str, method: str, outcome: Outcome, reference: Reference) -> dict[str, Any]:
    gap_min, gap_max = reference.gaps(outcome.makespan)
    return outcome.model_dump(exclude={"notes"}) | {
        "instance": instance,
        "method": method,
        "gap_min": gap_min,
        "gap_max": gap_max,
        "optimum_min": reference.lower_bound,
        "optimum_max": reference.best_known,
        "bound_from": reference.bound_from,
        "best_from": reference.best_from,
    }


def gap_table(rows: list[dict[str, Any]], more_columns: Iterable[str] = ()) -> "pd.DataFrame":
    import pandas as pd  # a run's own process has no use for it

    table = pd.DataFrame(rows, columns=[*COLUMNS, *more_columns])
    return table.astype(dict.fromkeys(_WHOLE, "Int64") | dict.fromkeys(_FRACTIONAL, "float"))
