"""What is minimised, with one objective in each file."""

import copyreg
from typing import Any

from ddcopt.errors import InputError, did_you_mean
from ddcopt.objectives.blocking import BLOCKING
from ddcopt.objectives.energy import ENERGY, energy_objective
from ddcopt.objectives.flow import FLOW
from ddcopt.objectives.inter_rack import INTER_RACK
from ddcopt.objectives.late import LATE
from ddcopt.objectives.latency import LATENCY
from ddcopt.objectives.makespan import MAKESPAN
from ddcopt.objectives.objective import Objective
from ddcopt.objectives.slowdown import SLOWDOWN
from ddcopt.objectives.tardiness import TARDINESS
from ddcopt.problem.optics import Energy

OBJECTIVES = {
    objective.name: objective
    for objective in (MAKESPAN, FLOW, LATE, TARDINESS, SLOWDOWN, INTER_RACK, LATENCY, ENERGY, BLOCKING)
}


def find_objective(name: str, energy: Energy | None = None) -> Objective:
    """The objective that users call `name`. `energy` has other parameters for the energy than the usual."""
    key = str(name).strip().lower().replace("_", "-")
    if key not in OBJECTIVES:
        raise InputError(
            f"the objective must be one of {', '.join(OBJECTIVES)}, not {name!r}"
            + did_you_mean(key, OBJECTIVES)
        )
    if energy is not None and not isinstance(energy, Energy):
        raise InputError(f"energy must be a ddcopt.simulation.Energy, not {energy!r}")
    return energy_objective(energy) if key == ENERGY.name and energy is not None else OBJECTIVES[key]


def _pickled_by_name(objective: Objective) -> tuple[Any, ...]:
    """A child process looks an objective up again, since the methods tell objectives apart by identity."""
    energy = objective.parameters.get("energy")
    return find_objective, (objective.name, energy and Energy(**energy))


copyreg.pickle(Objective, _pickled_by_name)
