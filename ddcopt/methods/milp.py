"""`milp`, `milp-time` and `milp-flow`: a warm start, and then a MILP solver in a child process."""

from typing import Any

from ddcopt.backends.child import ChildDied, run_in_child
from ddcopt.backends.milp_settings import RESOLUTION, Settings, installed_solver
from ddcopt.backends.run import Run
from ddcopt.exact.milp.task import Task, refuse_too_many_placements
from ddcopt.methods.warm_start import warm_start
from ddcopt.problem.schedule import rows_of, schedule_of


def run_milp(run: Run, method: str = "milp") -> None:
    """Solve from the best policy's schedule with the formulation `method`; "milp" chooses by size."""
    installed_solver(run.options.solver)
    refuse_too_many_placements(run.problem, method)
    run = warm_start(run).run
    if not run.should_stop():
        improve_by_milp(run, method)


def run_milp_time(run: Run) -> None:
    """Solve with the time-indexed MILP."""
    run_milp(run, "milp-time")


def run_milp_flow(run: Run) -> None:
    """Solve with the continuous-time MILP."""
    run_milp(run, "milp-flow")


def improve_by_milp(run: Run, method: str) -> None:
    """Let the MILP solver improve the run's schedule and bound."""
    assert run.schedule is not None and run.makespan is not None
    problem, settings = run.problem, Settings.of(run)
    start = rows_of(problem, run.schedule)
    task = Task(problem.instance, method, start, run.makespan, run.lower_bound or 0, settings)
    exact = True

    def receive(message: tuple[Any, ...]) -> None:
        nonlocal exact
        match message:
            case ("model", name, variables, exact):
                run.details |= {"formulation": name, "variables": variables}
                run.announce(f"{name} with {settings.solver}")
            case ("schedule", rows):
                run.offer_schedule(schedule_of(problem, rows))
            case ("bound", ticks):
                run.offer_bound(ticks, run.details["formulation"])

    run.announce("building the MILP")
    try:
        run_in_child(
            "ddcopt.exact.milp.solving:solve_task",
            task,
            on_message=receive,
            should_stop=lambda: settings.should_stop(run),
            grace=lambda: settings.grace(run),
        )
    except ChildDied as death:
        run.notes.append(
            f"the solver's process {death}, perhaps for lack of memory; this is the best schedule until then"
        )
    if not exact and not run.gap_closed:
        run.notes.append(
            f"times or amounts are finer than the 1 part in {RESOLUTION:,} that a MILP solver can tell "
            "apart, so the model was rounded down and its proof is slow; the method cpsat works in integers"
        )
