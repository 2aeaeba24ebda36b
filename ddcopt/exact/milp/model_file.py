"""What makes an exported model readable: the names of jobs and pools in it, and the comments at its top."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Literal, Self

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import require_format, validate
from ddcopt.formats.reading import read_lines
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import CUSTOM, Ticks
from ddcopt.problem.tables import Problem

FIRST_FORMAT = "ddcopt-model/1"
COMMENT_MARKS = {".mps": "*", ".lp": "\\"}
_FIELD = re.compile(r"[*\\] ddcopt (\w+): (.*)")
_LINES_SEARCHED = 100
_LONGEST_NAME = 36  # two of them fit in the 100 characters that CBC allows a variable
_LEGEND = """\
The objective is {objective}. Every job ends by the horizon.
start(JOB), end(JOB), makespan: ticks of {tick} s on the instance's clock
uses(JOB,POOL): 1 if the job's placement has the pool, and else 0
remote_share(JOB): the fraction of the job's memory that is remote
All other times count from the first release, tick {origin}.
Loads are in units of the formulation's own, so write your rows in the above.
In names, _ stands for all but ASCII letters and digits."""
_GANG_LEGEND = """\
For a gang, uses is 1 if any worker has the pool, and remote_share is the mean.
workers_on(JOB,POOL): the number of a gang's workers that have the pool
workers(JOB,PLACEMENT): the number in one placement, for ddcopt to read back"""


class ModelHeader(Frozen):
    """What was exported. Only the first format has `numbering`, a fingerprint of its variables' indices."""

    format: Literal["ddcopt-model/1", "ddcopt-model/2"] = "ddcopt-model/2"
    digest: str
    formulation: Literal["milp-time", "milp-flow"]
    objective: str
    energy: dict[str, float] | None
    finish_by: Ticks | None
    horizon: Ticks
    numbering: str | None = None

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
        if fields.get("format") != FIRST_FORMAT:
            require_format(fields, cls.model_fields["format"].default, path)
        header = validate(cls, fields, path)
        try:
            header.minimised()
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: the comments at its top are damaged: {error}") from None
        return header

    def minimised(self) -> Objective:
        """The objective. The makespan stands in for a user's own, which ddcopt cannot compute."""
        if self.objective == CUSTOM:
            return MAKESPAN
        return find_objective(self.objective, Energy(**self.energy) if self.energy else None)

    def put_on_top(self, path: Path, instance: Instance) -> None:
        """Add the header to an .mps or .lp file. Its lines are short, as some solvers require."""
        fields = self.model_dump(exclude={"numbering"})
        lines = [f"ddcopt {name}: {json.dumps(value)}" for name, value in fields.items()]
        lines += _LEGEND.format(
            objective="your own" if self.objective == CUSTOM else objective_with_unit(self.minimised()),
            tick=instance.tick,
            origin=min((job.release for job in instance.jobs), default=0),
        ).splitlines()
        if any(job.workers > 1 for job in instance.jobs):
            lines += _GANG_LEGEND.splitlines()
        comments = "".join(f"{COMMENT_MARKS[path.suffix.lower()]} {line}\n" for line in lines)
        path.write_bytes(comments.encode() + path.read_bytes())


class Names:
    """The plain names of a problem's `jobs` and `pools`, by their numbers."""

    def __init__(self, problem: Problem) -> None:
        self.jobs = plain_names([job.name for job in problem.jobs])
        self.pools = plain_names([pool.name for pool in problem.topology.pools])
        self._shares = problem.shares
        self._rank = {name: rank for rank, name in enumerate(sorted(self.pools))}

    def worker(self, share: Decimal, pools: Sequence[int]) -> str:
        """A short name for a worker's placement: the ranks of its share and of its pools' plain names."""
        ranks = [bisect_left(self._shares, share), *(self._rank[self.pools[pool]] for pool in pools)]
        return "_".join(map(str, ranks))


def plain_names(names: Sequence[str]) -> list[str]:
    """Names that every solver reads: ASCII letters, digits and _.

    Those that would then differ in case at most get the endings .1, .2 and so on, in their sorted order.
    """
    plain = {name: re.sub(r"[^A-Za-z0-9]", "_", name)[:_LONGEST_NAME] for name in names}
    alike = defaultdict(list)
    for name in sorted(names):
        alike[plain[name].lower()].append(name)
    for group in alike.values():
        for number, name in enumerate(group if len(group) > 1 else (), 1):
            plain[name] += f".{number}"
    return [plain[name] for name in names]


def objective_with_unit(objective: Objective) -> str:
    """Such as "the makespan in ticks"."""
    unit = objective.unit.removeprefix(" of {jobs}").strip() or "ticks"
    return f"{'the makespan' if objective.cost is None else objective.name} in {unit}"
