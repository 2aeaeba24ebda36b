"""What is sent to the child process, and the refusal that needs no model. Nothing here imports Pyomo."""

from dataclasses import dataclass

from ddcopt.backends.milp_settings import Settings
from ddcopt.errors import MethodRefused
from ddcopt.exact.milp.choices import estimate_arcs
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.tables import Problem

MAX_ARCS = 200_000


@dataclass(frozen=True)
class Task:
    """An instance for a MILP solver, with the schedule to start from and the bound that is known.

    Without a `start`, `makespan` is only a horizon, by which some schedule ends. The same holds if the
    `question` is a sum over the jobs, and `lower_bound` is then on that sum.
    """

    instance: Instance
    method: str
    start: tuple[ScheduledJob, ...] | None
    makespan: int
    lower_bound: int
    settings: Settings
    question: Question = LEAST_MAKESPAN


def refuse_too_many_placements(problem: Problem, method: str) -> None:
    """Raise MethodRefused if the placements alone would make the model too large."""
    refuse_too_many_arcs(problem, method, estimate_arcs(problem))


def refuse_too_many_arcs(problem: Problem, method: str, arcs: int) -> None:
    """The same, given the number of arcs."""
    if arcs > MAX_ARCS:
        raise MethodRefused(
            f"{method} would need about {arcs:,} variables only to place the jobs of "
            f"{problem.instance.name}, and its limit is {MAX_ARCS:,}; use the method auto or search"
        )
