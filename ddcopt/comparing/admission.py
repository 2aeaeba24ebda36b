"""`best_admission`: the optimum for blocking, in terms of admitted jobs."""

from typing import Literal

import pandas as pd

from ddcopt.catalog import Source, load
from ddcopt.comparing.choices import is_optimiser
from ddcopt.errors import InputError
from ddcopt.files import PathLike, write_json
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, solve
from ddcopt.objectives.blocking import inter_rack_jobs
from ddcopt.problem.fields import Frozen
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.tables import Problem, schedule_of


class AdmissionResult(Frozen):
    """The best selection of jobs that was found, and what is proven about any other."""

    format: Literal["ddcopt-admission/1"] = "ddcopt-admission/1"
    instance: str
    digest: str
    method: str
    status: Literal["optimal", "feasible"]  # optimal when both counts meet their bounds
    offered: int
    admitted: int
    admitted_bound: int  # no selection admits more
    inter_rack_jobs: int
    inter_rack_bound: int  # no selection that admits as many has fewer
    bound_source: str
    seconds: float
    interrupted: bool
    notes: tuple[str, ...]
    schedule: tuple[ScheduledJob, ...]
    dropped: tuple[str, ...]

    @property
    def blocking(self) -> float:
        """The share of the offered jobs that is dropped."""
        return (self.offered - self.admitted) / max(1, self.offered)

    @property
    def blocking_bound(self) -> float:
        """No policy, whatever it knows, drops a smaller share."""
        return (self.offered - self.admitted_bound) / max(1, self.offered)

    @property
    def inter_rack(self) -> float:
        """The share of the admitted jobs whose pools lie in more than one rack."""
        return self.inter_rack_jobs / max(1, self.admitted)

    def write(self, path: PathLike) -> None:
        """Save as JSON, atomically."""
        write_json(path, self.model_dump())

    def to_frame(self) -> pd.DataFrame:
        """One row for each admitted job."""
        return Result(status="feasible", schedule=self.schedule).to_frame()

    def __repr__(self) -> str:
        return (
            f"<Admission by {self.method!r} on {self.instance!r}: {self.status}, {self.admitted} of "
            f"{self.offered} admitted, bound {self.admitted_bound}, {self.inter_rack_jobs} inter-rack>"
        )

    __str__ = __repr__


def best_admission(
    instance: Source,
    method: str = "auto",
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
) -> AdmissionResult:
    """The most jobs that can start at their releases, and then the fewest inter-rack placements.

    Ctrl-C returns the best so far.

    Args:
        method: "cpsat" or "milp" for small instances; "auto" gives a bound and a selection at any size.
    """
    instance = load(instance)
    if not is_optimiser(method.strip().lower()):
        raise InputError(f"the optimum for blocking is found by auto, cpsat or milp, not by {method!r}")
    result = solve(
        instance,
        method,
        time_limit=time_limit,
        workers=workers,
        seed=seed,
        solver=solver,
        objective="blocking",
    )
    problem = Problem(instance)
    inter_rack = inter_rack_jobs(problem, schedule_of(problem, result.schedule))
    is_proven = result.status == "optimal" and inter_rack == (result.second_bound or 0)
    copied = ("instance", "digest", "method", "bound_source", "seconds", "notes", "schedule", "dropped")
    return AdmissionResult(
        **{field: getattr(result, field) for field in copied},
        status="optimal" if is_proven else "feasible",
        offered=len(instance.jobs),
        admitted=len(result.schedule),
        admitted_bound=len(instance.jobs) - (result.value_bound or 0),
        inter_rack_jobs=inter_rack,
        inter_rack_bound=result.second_bound or 0,
        interrupted=result.stop_reason == "interrupted",
    )
