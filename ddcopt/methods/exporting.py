"""`export`: a MILP as a file for any solver."""

import warnings
from fractions import Fraction
from pathlib import Path

from pyomo.opt import ProblemFormat

from ddcopt.backends.milp_settings import RESOLUTION
from ddcopt.backends.run import Options, Run
from ddcopt.bounds.alone import useful_horizon
from ddcopt.bounds.critical_path import critical_path
from ddcopt.catalog import load
from ddcopt.errors import InputError, did_you_mean
from ddcopt.exact.milp.goals import GoalRows
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.rebuild import rebuild
from ddcopt.exact.milp.solving import FORMULATIONS, choose_formulation
from ddcopt.exact.milp.task import refuse_too_many_placements
from ddcopt.files import PathLike, atomic_path
from ddcopt.methods.bounding import InfeasibleInstance
from ddcopt.methods.deadlines import Deadline, deadline_above, read_deadline
from ddcopt.methods.model_header import ModelHeader, exact_grid
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.objectives.goal import Goal
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.schedule import Schedule, makespan_of
from ddcopt.problem.tables import Problem

_POLICY_SECONDS = 60.0
_FORMATS = {".mps": ProblemFormat.mps, ".lp": ProblemFormat.cpxlp}


def export(
    instance: Instance | PathLike,
    path: PathLike,
    *,
    method: str = "milp",
    objective: str = "makespan",
    finish_by: Deadline = None,
    energy: Energy | None = None,
) -> str:
    """Write the MILP as an .mps or .lp file whose optimum is the objective's least value, in its unit.

    `import_solution` turns a solver's solution of it into a result.

    Args:
        method: "milp-time", "milp-flow", or "milp" for the one that suits the size.
        objective: as for `solve`, and so are `finish_by` and `energy`. But a deadline such as "5%" counts
            from the best policy's makespan, so that the same instance always gives the same file.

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
    minimised = find_objective(objective, energy)
    if minimised.drops_jobs:
        raise InputError(f"the model for {minimised.name} cannot be exported")
    problem = Problem(load(instance))
    deadline = read_deadline(problem.instance, finish_by)
    refuse_too_many_placements(problem, method)
    if reason := explain_infeasibility(problem):
        raise InfeasibleInstance(f"{problem.instance.name} is infeasible, so it has no model: {reason}")
    if isinstance(deadline, Fraction):
        deadline = deadline_above(problem.instance, makespan_of(_best_policy(problem, MAKESPAN)), deadline)
    if deadline is not None and deadline < critical_path(problem):
        raise InfeasibleInstance(
            f"{problem.instance.name} has no model with the deadline {deadline}, "
            f"as its critical path ends at {critical_path(problem)}"
        )
    goal, start = Goal(minimised.cost, deadline), _best_policy(problem, minimised)
    horizon = useful_horizon(problem, goal, start if goal.allows(problem, start) else None)
    grid = exact_grid(problem, horizon, goal)
    milp = choose_formulation(grid, method)(grid)
    rows = GoalRows(milp)
    is_too_fine = goal.cost is not None and goal.value(problem, start) > RESOLUTION * rows.total.unit
    if is_too_fine or not Grid(problem, horizon, 0).exact:
        warnings.warn(
            "the model is exact, but its numbers are too fine for the usual tolerances of a MILP solver, "
            "which may call a wrong answer optimal",
            stacklevel=2,
        )
    milp.model.objective.set_value(rows.true_value(rows.variable))
    milp.constraints("within_horizon").add(milp.model.makespan <= grid.horizon)  # no file without a row
    options = {"symbolic_solver_labels": True} | ({"skip_objective_sense": True} if suffix == ".mps" else {})
    with atomic_path(path) as scratch:
        milp.model.write(str(scratch), format=_FORMATS[suffix], io_options=options)
        ModelHeader.of(grid, milp.name, minimised, horizon).put_on_top(scratch)
    return milp.name


def _best_policy(problem: Problem, objective: Objective) -> Schedule:
    """The best policy's schedule. No timed search is used, so that the same instance gives the same file."""
    run = Run(problem, Options(time_limit=_POLICY_SECONDS), objective=objective)
    offer_policy_schedules(run, _POLICY_SECONDS)
    if run.schedule is None:
        run.offer_schedule(rebuild(problem, problem.release, [None] * len(problem.jobs)))
    return run.best()[0]
