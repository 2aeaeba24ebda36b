"""`export`: a MILP as a file for any solver."""

import math
import warnings
from pathlib import Path

from pyomo.opt import ProblemFormat

from ddcopt.backends.run import Options, Run
from ddcopt.catalog import load
from ddcopt.errors import InputError, did_you_mean
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.rebuild import rebuild
from ddcopt.exact.milp.solving import FORMULATIONS, choose_formulation
from ddcopt.exact.milp.task import refuse_too_many_placements
from ddcopt.files import PathLike, atomic_path
from ddcopt.methods.bounding import InfeasibleInstance
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.tables import Problem

_POLICY_SECONDS = 60.0
_FORMATS = {".mps": ProblemFormat.mps, ".lp": ProblemFormat.cpxlp}


def export(instance: Instance | PathLike, path: PathLike, *, method: str = "milp") -> str:
    """Write the MILP as an .mps or .lp file whose optimum is the least makespan, in ticks.

    Args:
        method: "milp-time", "milp-flow", or "milp" for the one that suits the size.

    Returns:
        The name of the formulation that was written.
    """
    method, suffix = method.strip().lower(), Path(path).suffix.lower()
    known = [*FORMULATIONS, "milp"]
    if method not in known:
        raise InputError(
            f"cannot export {method!r}: choose from {', '.join(known)}{did_you_mean(method, known)}"
        )
    if suffix not in _FORMATS:
        raise InputError(f"{path}: the name of a model file must end in .mps or .lp")
    problem = Problem(load(instance))
    refuse_too_many_placements(problem, method)
    if reason := explain_infeasibility(problem):
        raise InfeasibleInstance(f"{problem.instance.name} is infeasible, so it has no model: {reason}")
    horizon = _horizon(problem)
    grid = Grid(problem, horizon, 0, resolution=math.inf)
    milp = choose_formulation(grid, method)(grid)
    if not Grid(problem, horizon, 0).exact:
        warnings.warn(
            "the model is exact, but its numbers are too fine for the usual tolerances of a MILP solver, "
            "which may call a wrong answer optimal",
            stacklevel=2,
        )
    milp.model.objective.set_value(grid.tick * milp.model.makespan)
    milp.constraints("within_horizon").add(milp.model.makespan <= grid.horizon)  # no file without a row
    options = {"symbolic_solver_labels": True} | ({"skip_objective_sense": True} if suffix == ".mps" else {})
    with atomic_path(path) as scratch:
        milp.model.write(str(scratch), format=_FORMATS[suffix], io_options=options)
    return milp.name


def _horizon(problem: Problem) -> int:
    """The best policy's makespan. No timed search is used, so that the same instance gives the same file."""
    run = Run(problem, Options(time_limit=_POLICY_SECONDS))
    offer_policy_schedules(run, _POLICY_SECONDS)
    if run.schedule is None:
        run.offer_schedule(rebuild(problem, problem.release, [None] * len(problem.jobs)))
    return run.makespan or 0
