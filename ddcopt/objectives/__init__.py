"""What is minimised, with one objective in each file."""

from ddcopt.errors import InputError
from ddcopt.objectives.blocking import BLOCKING
from ddcopt.objectives.makespan import MAKESPAN
from ddcopt.objectives.objective import Objective

OBJECTIVES = {objective.name: objective for objective in (MAKESPAN, BLOCKING)}


def find_objective(name: str) -> Objective:
    """The objective that users call `name`."""
    if name not in OBJECTIVES:
        raise InputError(f"the objective must be {' or '.join(OBJECTIVES)}, not {name!r}")
    return OBJECTIVES[name]
