"""What the objectives that are sums over the jobs have in common."""

from collections.abc import Mapping
from typing import Any

from ddcopt.objectives.job_cost import JobCost
from ddcopt.objectives.objective import Objective
from ddcopt.problem.result import relative_gap
from ddcopt.problem.tables import Problem


def sum_objective(cost: JobCost, unit: str, *, counts_jobs: bool = False, **fields: Any) -> Objective:
    """The objective that adds up this cost. `fields` are further attributes of it."""

    def gap(value: int, reference: int, jobs: int) -> float:
        return (value - reference) / max(1, jobs) if counts_jobs else relative_gap(value, reference)

    usual: dict[str, Any] = {
        "gap_definition": f"({cost.name} − optimum) / {'jobs' if counts_jobs else 'optimum'}",
        "columns": dict.fromkeys(["value", "excess_min", "excess_max"], "Int64"),
        "readable_unit": ("jobs" if counts_jobs else "ticks", 1),
        "figures": _excess,
        "printed": {cost.name: "{value}", "gap": "{gap}", "seconds": "{seconds:.2f}"},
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


def _excess(row: Mapping[str, Any], jobs: int) -> dict[str, Any]:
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
