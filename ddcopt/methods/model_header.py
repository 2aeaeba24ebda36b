"""The comments at the top of an exported model, from which its variables can be understood again."""

import hashlib
import json
import math
import re
from itertools import islice
from pathlib import Path
from typing import Literal, Self

from ddcopt.errors import InputError
from ddcopt.exact.milp.grid import Grid
from ddcopt.files import PathLike
from ddcopt.formats.json_document import require_format, validate
from ddcopt.formats.reading import read_lines
from ddcopt.objectives import Objective, find_objective
from ddcopt.objectives.goal import Goal
from ddcopt.problem.fields import Frozen
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import Ticks
from ddcopt.problem.tables import Problem

_COMMENT_MARKS = {".mps": "*", ".lp": "\\"}
_FIELD = re.compile(r"[*\\] ddcopt (\w+): (.*)")
_LINES_SEARCHED = 100


class ModelHeader(Frozen):
    """What `export` built. `numbering` is a fingerprint of what the variables' indices stand for."""

    format: Literal["ddcopt-model/1"] = "ddcopt-model/1"
    digest: str
    formulation: Literal["milp-time", "milp-flow"]
    objective: str
    energy: dict[str, float] | None
    finish_by: Ticks | None
    horizon: Ticks
    numbering: str

    @classmethod
    def of(cls, grid: Grid, formulation: str, objective: Objective, horizon: int) -> Self:
        """The header of a formulation on a grid that `exact_grid` made."""
        return cls.model_validate(
            {
                "digest": grid.problem.instance.digest,
                "formulation": formulation,
                "objective": objective.name,
                "energy": objective.parameters.get("energy"),
                "finish_by": grid.goal.finish_by,
                "horizon": horizon,
                "numbering": _numbering(grid),
            }
        )

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """The header of a model file."""
        matches = filter(None, map(_FIELD.match, islice(read_lines(path), _LINES_SEARCHED)))
        try:
            fields = {match[1]: json.loads(match[2]) for match in matches}
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: the comments at its top are damaged: {error}") from None
        if not fields:
            raise InputError(
                f"{path}: it lacks the comments that `ddcopt export` writes at the top of a model; "
                "give the file as it was exported, or export it again"
            )
        require_format(fields, cls.model_fields["format"].default, path)
        return validate(cls, fields, path)

    def put_on_top(self, path: Path) -> None:
        """Add the header to an .mps or .lp file. Its lines are short, as some solvers require."""
        mark = _COMMENT_MARKS[path.suffix.lower()]
        lines = [f"{mark} ddcopt {name}: {json.dumps(value)}\n" for name, value in self.model_dump().items()]
        path.write_bytes("".join(lines).encode() + path.read_bytes())

    def rebuilt(self, problem: Problem, path: PathLike) -> tuple[Grid, Objective]:
        """The grid and the objective of the model in the file `path`."""
        if self.digest != problem.instance.digest:
            raise InputError(f"{path}: it was exported from another instance than {problem.instance.name}")
        try:
            objective = find_objective(self.objective, Energy(**self.energy) if self.energy else None)
            grid = exact_grid(problem, self.horizon, Goal(objective.cost, self.finish_by))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: the comments at its top are damaged: {error}") from None
        if _numbering(grid) != self.numbering:
            raise InputError(
                f"{path}: this release numbers the variables differently; export the model again"
            )
        return grid, objective


def exact_grid(problem: Problem, horizon: int, goal: Goal) -> Grid:
    """The grid of an exported model, in which nothing is rounded."""
    return Grid(problem, horizon, 0, math.inf, goal)


def _numbering(grid: Grid) -> str:
    steps = [[(str(s.arc.split.share), s.arc.pools, s.duration) for s in of_job] for of_job in grid.steps]
    return hashlib.sha256(json.dumps([grid.tick, steps]).encode()).hexdigest()[:16]
