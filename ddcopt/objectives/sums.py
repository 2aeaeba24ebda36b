"""What the objectives that are sums over the jobs have in common."""

from collections.abc import Mapping
from typing import Any

from ddcopt.objectives.job_cost import JobCost
from ddcopt.objectives.objective import Objective
from ddcopt.problem.result import relative_gap
from ddcopt.problem.tables import Problem

_SHARE_OF_JOBS = (
    "The value is a number of jobs, so it is compared by its difference from the optimum (excess_min, "
    "excess_max). A gap is that difference as a share of all jobs, and not a ratio to the optimum."
)


def sum_objective(
    cost: JobCost,
    unit: str,
    *,
    counts_jobs: bool = False,
    also_printed: Mapping[str, str] = {},
    **fields: Any,
) -> Objective:
    """The objective that adds up this cost.

    `also_printed` adds to the usual columns on a terminal, and `fields` are further attributes.
    """

    def gap(value: int, reference: int, jobs: int) -> float:
        return (value - reference) / max(1, jobs) if counts_jobs else relative_gap(value, reference)

    printed = {f"{cost.name} ({'jobs' if counts_jobs else unit.strip()})": "{value}"} | {
        "makespan": "{makespan}",
        "optimum": "{optimum}",
        "above it": "{excess}",
    }
    printed |= {} if counts_jobs else {"gap": "{gap}"}
    usual: dict[str, Any] = {
        "gap_definition": f"({cost.name} − optimum) / {'jobs' if counts_jobs else 'optimum'}",
        "columns": dict.fromkeys(["value", "makespan", "excess_min", "excess_max"], "Int64"),
        "later_columns": dict.fromkeys(["mean_flow", "mean_wait", "mean_bounded_slowdown"], "float"),
        "readable_unit": ("jobs" if counts_jobs else "ticks", 1),
        "figures": _figures,
        "printed": printed
        | dict(also_printed)
        | {"seconds": "{seconds:.2f}", "uses durations": "{used_durations}"},
        "remarks": (_SHARE_OF_JOBS,) if counts_jobs else (),
    }
    return Objective(
        name=cost.name,
        value=cost.total,
        gap=gap,
        unit=unit,
        cost=cost,
        counts_jobs=counts_jobs,
        **usual | fields,
    )


def _figures(row: Mapping[str, Any], jobs: int) -> dict[str, Any]:
    if row["value"] is None or row["optimum_max"] is None:
        return {}
    return {
        "excess_min": row["value"] - row["optimum_max"],
        "excess_max": row["value"] - (row["optimum_min"] or 0),
    }


def trivial_without_deadline(problem: Problem, has_deadline: bool) -> list[str]:
    """The note for an objective that depends on the placements alone."""
    if has_deadline:
        return []
    return [
        "without a deadline this objective is trivial, as the jobs can run one at a time, each in its "
        "cheapest placement; give one with finish_by (--finish-by)"
    ]
