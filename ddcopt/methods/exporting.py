"""`export`: a MILP as a file for any solver."""

from fractions import Fraction

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.critical_path import critical_path
from ddcopt.catalog import load
from ddcopt.exact.milp.choices import refuse_too_many_placements
from ddcopt.exact.milp.grid import rebuild
from ddcopt.files import PathLike
from ddcopt.methods.bounding import InfeasibleInstance
from ddcopt.methods.deadlines import Deadline, deadline_above, read_deadline
from ddcopt.methods.policies import offer_policy_schedules
from ddcopt.methods.user_models import MILPS, build_model, known_method, require_feasible, require_suffix
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.tables import Problem

_POLICY_SECONDS = 60.0  # long enough for every policy to finish


def export(
    instance: Instance | PathLike,
    path: PathLike,
    *,
    method: str = "milp",
    objective: str = "makespan",
    finish_by: Deadline = None,
    energy: Energy | None = None,
    horizon: int | None = None,
) -> str:
    """Write the MILP as an .mps or .lp file whose optimum is the objective's least value, in its unit.

    It is the model of `build_model`, so rows that you add to the file find every schedule in it.
    `import_solution` turns a solver's solution of it into a result.

    Args:
        method: "milp-time", "milp-flow", or "milp" for the one that suits the size.
        objective: as for `solve`, and so are `finish_by` and `energy`. But a deadline such as "5%" counts
            from the best policy's makespan, so that the same instance always gives the same file.
        horizon: as for `build_model`. A shorter one gives a smaller file, and less room for added rows.

    Returns:
        The name of the formulation that was written.
    """
    method = known_method(method, MILPS, "export")
    require_suffix(path, method)
    problem = Problem(load(instance))
    deadline = read_deadline(problem.instance, finish_by)
    if isinstance(deadline, Fraction):
        refuse_too_many_placements(problem, method)
        require_feasible(problem)
        deadline = deadline_above(problem.instance, _best_policy_makespan(problem), deadline)
    model = build_model(
        problem.instance, method, horizon=horizon, objective=objective, finish_by=deadline, energy=energy
    )
    if model.horizon < critical_path(problem):
        limit = "deadline" if model.horizon == deadline else "horizon"
        raise InfeasibleInstance(
            f"{problem.instance.name} has no model with the {limit} {model.horizon}, "
            f"as its critical path ends at {critical_path(problem)}"
        )
    model.export(path)
    return model.method


def _best_policy_makespan(problem: Problem) -> int:
    """No timed search is used, so that the same instance gives the same file."""
    run = Run(problem, Options(_POLICY_SECONDS, iterations=0))
    offer_policy_schedules(run)
    if run.schedule is None:
        run.offer_schedule(rebuild(problem, problem.release, [None] * len(problem.jobs)))
    return run.best()[1]
