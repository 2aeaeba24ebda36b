"""Blocking: each job starts at its release or is dropped, and as few as possible are dropped.

Among the schedules that drop equally many, the one with the fewest inter-rack jobs is best.
"""

from collections.abc import Mapping
from typing import Any

from ddcopt.errors import InputError
from ddcopt.objectives.objective import Objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.tables import DROPPED, Problem, Schedule
from ddcopt.problem.topology import NONE

KNOWS_THE_FUTURE = (
    "The optimum knows the future: it sees every request and its length in advance, and may drop a job that "
    "fits to make room for later ones. A policy sees one request at a time, so it may be unable to match it."
)


def inter_rack_jobs(problem: Problem, schedule: Schedule) -> int:
    """The number of jobs whose pools lie in more than one rack."""
    rack = problem.topology.rack
    placements = (booking.footprint.pools for booking in schedule if booking is not DROPPED)
    return sum(len({rack[pool] for pool in pools} - {NONE}) > 1 for pools in placements)


def _figures(row: Mapping[str, Any], jobs: int) -> dict[str, Any]:
    if row["value"] is None:
        return {"offered": jobs}
    admitted = jobs - row["value"]
    shares = {"blocking": row["value"] / max(1, jobs), "inter_rack": row["inter_rack"] / max(1, admitted)}
    gaps = {"excess_min": row["gap_min"], "excess_max": row["gap_max"]}
    return {"offered": jobs, "admitted": admitted} | shares | gaps


def _require_no_predecessors(instance: Instance) -> None:
    for job in instance.jobs:
        if job.after:
            raise InputError(
                f"{instance.name}: job {job.name} has `after`, but for blocking each job starts at its "
                "release or not at all; compare makespans instead"
            )


BLOCKING = Objective(
    name="blocking",
    value=lambda problem, schedule: sum(booking is DROPPED for booking in schedule),
    gap=lambda value, reference, jobs: (value - reference) / max(1, jobs),
    gap_definition="(dropped jobs − those that the optimum drops) / offered jobs",
    columns={"offered": "int64", "admitted": "Int64"}
    | dict.fromkeys(["blocking", "excess_min", "excess_max", "inter_rack", "seconds"], "float")
    | {"reason": "object"},
    figures=_figures,
    printed={
        "offered": "{offered}",
        "admitted": "{admitted}",
        "blocking": "{blocking:.1%}",
        "above optimum": "{gap}",
        "inter-rack": "{inter_rack:.1%}",
        "seconds": "{seconds:.2f}",
    },
    unit=" of {jobs} jobs dropped",
    second_value=inter_rack_jobs,
    drops_jobs=True,
    shows_optimum=True,
    require_valid=_require_no_predecessors,
    remarks=(KNOWS_THE_FUTURE,),
)
