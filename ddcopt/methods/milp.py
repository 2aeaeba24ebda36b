"""`milp`, `milp-time` and `milp-flow`: a warm start, and then a MILP solver in a child process."""

from collections.abc import Callable
from typing import Any

from ddcopt.backends.milp_settings import RESOLUTION, Settings, installed_solver, solve_in_child
from ddcopt.backends.run import Run
from ddcopt.bounds.alone import useful_horizon
from ddcopt.exact.milp.task import Task, refuse_too_many_placements
from ddcopt.methods.warm_start import cold_start, warm_start
from ddcopt.objectives.goal_clock import GoalClock
from ddcopt.problem.schedule import Schedule, rows_of, schedule_of


def run_milp(run: Run, method: str = "milp") -> None:
    """Solve from the best policy's schedule with the formulation `method`; "milp" chooses by size."""
    installed_solver(run.options.solver)
    refuse_too_many_placements(run.problem, method)
    run, horizon = cold_start(run) if run.options.cold else (warm_start(run).run, None)
    if not run.should_stop():
        improve_by_milp(run, method, horizon)


def run_milp_time(run: Run) -> None:
    """Solve with the time-indexed MILP."""
    run_milp(run, "milp-time")


def run_milp_flow(run: Run) -> None:
    """Solve with the continuous-time MILP."""
    run_milp(run, "milp-flow")


def improve_by_milp(run: Run, method: str, horizon: int | None = None) -> None:
    """Let the MILP solver improve the run's schedule and bound. A run without a schedule needs a horizon."""
    problem = run.problem
    settings = Settings.of(run)
    start = None if run.schedule is None else rows_of(problem, run.schedule)
    horizon = run.best()[1] if horizon is None else horizon
    task = Task(problem.instance, method, start, horizon, run.lower_bound or 0, settings)
    _solve_in_child(run, task, lambda rows: schedule_of(problem, rows), lambda bound: bound)


def improve_goal_by_milp(run: Run, method: str, clock: GoalClock) -> None:
    """The same for the goal of a clock. The run must have a schedule that the goal allows."""
    problem = clock.problem
    goal = clock.goal
    known = clock.own_schedule(run.best()[0])
    horizon = useful_horizon(problem, goal, known)
    bound = clock.own_bound(run.lower_bound or 0)
    task = Task(problem.instance, method, rows_of(problem, known), horizon, bound, Settings.of(run), goal)
    _solve_in_child(run, task, lambda rows: clock.true_schedule(schedule_of(problem, rows)), clock.true_value)


def _solve_in_child(
    run: Run, task: Task, true_schedule: Callable[[Any], Schedule], true_bound: Callable[[int], int]
) -> None:
    settings = task.settings
    exact = True
    phase = "build_seconds"
    phase_began = run.seconds

    def receive(message: tuple[Any, ...]) -> None:
        nonlocal exact, phase, phase_began
        match message:
            case ("model", name, variables, exact):
                run.details |= {"formulation": name, "variables": variables}
                run.announce(f"{name} with {settings.solver}")
            case ("built", stats):
                run.add_stats(stats)
                phase = "solve_seconds"
                phase_began = run.seconds
            case ("stats", stats):
                run.add_stats(stats)
            case ("schedule", rows):
                run.offer_schedule(true_schedule(rows), source=run.details["formulation"])
            case ("bound", bound):
                run.offer_bound(true_bound(bound), run.details["formulation"])

    run.announce("building the MILP")
    solve_in_child(run, settings, "ddcopt.exact.milp.solving:solve_task", task, receive)
    run.add_stats({phase: run.seconds - phase_began})
    if not exact and not run.gap_closed:
        run.notes.append(
            f"times or amounts are finer than the 1 part in {RESOLUTION:,} that a MILP solver can tell "
            "apart, so the model was rounded down and its proof is slow; the method cpsat works in integers"
        )
