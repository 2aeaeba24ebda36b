"""Solutions of the files in the format ddcopt-model/1, whose variables go by numbers."""

import hashlib
import json
import math
import re

from ddcopt.errors import InputError
from ddcopt.exact.milp.choices import SOURCE, Arc, footprint_of
from ddcopt.exact.milp.grid import Grid
from ddcopt.files import PathLike
from ddcopt.formats.solution_file import SolutionValue
from ddcopt.methods.model_header import ModelHeader
from ddcopt.objectives.question import Question
from ddcopt.problem.tables import Footprint, Problem

NUMBERED_VARIABLES = r"(?:x|start)\([\d_]{1,60}\)"


def grid_of(problem: Problem, header: ModelHeader, path: PathLike) -> Grid:
    """The grid on which the model was built, if its fingerprint shows that the numbers mean the same."""
    try:
        grid = Grid(problem, header.horizon, 0, math.inf, Question(header.minimised(), header.finish_by))
    except ValueError as error:
        raise InputError(f"{path}: the comments at its top are damaged: {error}") from None
    steps = [[(str(s.arc.split.share), s.arc.pools, s.duration) for s in of_job] for of_job in grid.steps]
    if hashlib.sha256(json.dumps([grid.tick, steps]).encode()).hexdigest()[:16] != header.numbering:
        raise InputError(f"{path}: this release numbers the variables differently; export the model again")
    return grid


def numbered_decisions(
    entries: dict[str, SolutionValue], grid: Grid, formulation: str
) -> list[tuple[float, Footprint | None]]:
    """By job, its start in the grid's ticks, and its placement if it has exactly one."""
    starts: list[float] = [0] * len(grid.jobs)
    taken: list[list[Arc]] = [[] for _ in grid.jobs]
    for name, entry in entries.items():
        job, *indices = map(int, re.findall(r"\d+", name) or ["-1"])
        if not _is_in_model(name, job, indices, grid, formulation):
            raise entry.unknown_variable()
        if name.startswith("start"):
            starts[job] = entry.value
        elif entry.as_binary():
            taken[job].append(grid.steps[job][indices[0]].arc)
            if formulation == "milp-time" and taken[job][-1].tail == SOURCE:
                starts[job] = indices[1]
    footprints = [
        footprint_of(grid.problem, arcs) if sum(arc.tail == SOURCE for arc in arcs) == 1 else None
        for arcs in taken
    ]
    return list(zip(starts, footprints, strict=True))


def _is_in_model(name: str, job: int, indices: list[int], grid: Grid, formulation: str) -> bool:
    """The variables are start(job) and x(job_step) in `milp-flow`, and x(job_step_tick) in `milp-time`."""
    if job not in grid.jobs:
        return False
    if name.startswith("start"):
        return formulation == "milp-flow" and not indices
    if len(indices) != (1 if formulation == "milp-flow" else 2) or indices[0] >= len(grid.steps[job]):
        return False
    return formulation == "milp-flow" or indices[1] in grid.starts(job, grid.steps[job][indices[0]])
