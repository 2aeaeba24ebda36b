"""What the schedules of a table are judged by: an objective, a second one, and a deadline."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from ddcopt.methods.deadlines import Deadline, deadline_above, read_deadline
from ddcopt.methods.solving import check_objectives
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy

OWN_MAKESPANS = (
    "Each policy is set against the best schedule that ends no later than its own (finish_by), so the gaps "
    "of two policies have different optima. Give finish_by (--finish-by) to set one deadline for all."
)


@dataclass(frozen=True)
class Target:
    """The arguments `objective`, `then`, `finish_by` and `energy` of `solve`, for all the runs of a table."""

    name: str = "makespan"
    then: str | None = None
    finish_by: Deadline = None
    energy: Energy | None = None

    @cached_property
    def objective(self) -> Objective:
        """What is minimised first."""
        return find_objective(self.name, self.energy)

    @property
    def is_plain_makespan(self) -> bool:
        """Whether the makespan is all that counts."""
        return self.objective is MAKESPAN and self.then is None and self.finish_by is None

    @property
    def by_own_makespans(self) -> bool:
        """Whether each policy's makespan is its deadline. Without one, placement objectives are trivial."""
        return self.objective.is_of_placements and self.finish_by is None

    @property
    def remarks(self) -> list[str]:
        """What a reader of any such table must know."""
        return [*self.objective.remarks, *([OWN_MAKESPANS] if self.by_own_makespans else [])]

    @property
    def keywords(self) -> dict[str, Any]:
        """Those for `solve` that are not at their default, but for the deadline, which varies by run."""
        chosen = {"objective": self.objective.name, "energy": self.energy}
        chosen["then"] = self.then and find_objective(self.then).name
        return {
            key: value
            for key, value in chosen.items()
            if value is not None and (key, value) != ("objective", MAKESPAN.name)
        }

    def require_valid(self, instance: Instance) -> None:
        """Raise `InputError` for what `solve` would refuse on this instance."""
        second = None if self.then is None else find_objective(self.then)
        check_objectives(self.objective, second, self.finish_by is not None, self.energy)
        for objective in filter(None, (self.objective, second)):
            objective.require_valid(instance)
        read_deadline(instance, self.finish_by)

    def needs_best_makespan(self, instance: Instance) -> bool:
        """Whether the deadline is a share above the best makespan, which a solve must then find first."""
        return isinstance(read_deadline(instance, self.finish_by), Fraction)

    def deadline(self, instance: Instance, best_makespan: int | None) -> int | None:
        """The deadline as a tick. It is None if there is none, or if it rests on a makespan that is None."""
        given = read_deadline(instance, self.finish_by)
        if not isinstance(given, Fraction):
            return given
        return None if best_makespan is None else deadline_above(instance, best_makespan, given)
