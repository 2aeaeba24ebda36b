"""The exact model for blocking, in CP-SAT or in a MILP solver."""

from contextlib import suppress
from typing import Any

from ddcopt.backends.milp_settings import Settings, solve_in_child
from ddcopt.backends.run import Run
from ddcopt.exact.admission.goals import AdmissionGoal
from ddcopt.problem.schedule import rows_of, schedule_of


def solve_exactly(run: Run, method: str) -> None:
    """Minimise each goal in turn with the 0-1 model, by the MILP solver if `method` is "milp"."""
    from ddcopt.exact.admission.cpsat import minimise_by_cpsat

    minimise = _minimise_by_milp if method == "milp" else minimise_by_cpsat
    with suppress(TimeoutError):
        for goal in AdmissionGoal:
            if not goal.is_proven(run) and not run.should_stop():
                minimise(run, goal)


def _minimise_by_milp(run: Run, goal: AdmissionGoal) -> None:
    problem = run.problem
    settings = Settings.of(run)

    def receive(message: tuple[str, Any]) -> None:
        kind, content = message
        if kind == "bound":
            goal.offer_bound(run, content, "milp")
        else:
            run.offer_schedule(schedule_of(problem, content), source="milp")

    task = (problem.instance, rows_of(problem, run.best()[0]), goal, settings)
    function = "ddcopt.exact.admission.milp:solve_task"
    solve_in_child(run, settings, function, task, receive, is_done=lambda: goal.is_proven(run))
