"""The makespan: the moment at which the last job ends."""

from collections.abc import Mapping
from typing import Any

from ddcopt.objectives.objective import Objective
from ddcopt.problem.result import relative_gap
from ddcopt.problem.schedule import makespan_of


def _figures(row: Mapping[str, Any], jobs: int) -> dict[str, Any]:
    if row["value"] is None:
        return {}
    origin = row["first_release"]
    span, best, bound = (max(0, (row[end] or 0) - origin) for end in ("value", "optimum_max", "optimum_min"))
    return {
        "makespan": row["value"],
        "gap_min_from_release": relative_gap(span, best),
        "gap_max_from_release": relative_gap(span, bound),
    }


MAKESPAN = Objective(
    name="makespan",
    value=lambda problem, schedule: makespan_of(schedule),
    gap=lambda value, reference, jobs: relative_gap(value, reference),
    gap_definition="(makespan − optimum) / optimum",
    columns={"makespan": "Int64"},
    figures=_figures,
    later_columns={"mean_wait": "float", "first_release": "Int64"}
    | {"gap_min_from_release": "float", "gap_max_from_release": "float"},
    printed={
        "makespan": "{makespan}",
        "gap": "{gap}",
        "seconds": "{seconds:.2f}",
        "inter-rack": "{inter_rack}",
        "latency ns": "{mean_latency:.0f}",
        "rescued": "{rescued}",
        "uses durations": "{used_durations}",
    },
)
