"""The names in a model file. Those of jobs and pools are part of the format ddcopt-model/2."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    from ddcopt.exact.milp.formulation import Formulation

_LONGEST_NAME = 36  # two of them fit in the 100 characters that CBC allows a variable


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


class Names:
    """The plain names of a problem's `jobs` and `pools`, by their numbers."""

    def __init__(self, problem: Problem) -> None:
        self.jobs = plain_names([job.name for job in problem.jobs])
        self.pools = plain_names([pool.name for pool in problem.topology.pools])

    def of_variables(self, milp: "Formulation") -> Iterator[tuple[Any, str]]:
        """Each variable of a formulation that is indexed by jobs or resources, with its name."""
        problem = milp.grid.problem
        resources = plain_names([problem.topology.resource_name(r) for r in range(len(problem.capacity))])
        ticks = range(milp.grid.horizon + 1)
        for (job, number, *tick), x in milp.model.x.items():
            pools = [self.pools[pool] for pool in milp.grid.steps[job][number].arc.pools]
            arc = "_".join([str(number), *pools])
            yield x, _indexed("x", [self.jobs[job], arc, *tick])
        meanings: dict[str, list[Sequence[object]]] = {
            "start": [self.jobs],
            "end": [self.jobs],
            "before": [self.jobs, self.jobs],
            "flow": [self.jobs, self.jobs, resources],
            "fresh": [self.jobs, resources],
            "load_on": [resources, ticks],
        }
        for name, meaning in meanings.items():
            prefix = "grid_" if len(meaning) == 1 else ""  # `start` and `end` are the user's
            for index, variable in getattr(milp.model, name, {}).items():
                numbers = index if isinstance(index, tuple) else (index,)
                parts = [names[number] for names, number in zip(meaning, numbers, strict=True)]
                yield variable, _indexed(prefix + name, parts)
        yield milp.model.makespan, "grid_makespan"


def _indexed(name: str, parts: Sequence[object]) -> str:
    return f"{name}({','.join(map(str, parts))})"
