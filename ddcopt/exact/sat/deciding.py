"""Asking the SAT solver "is there a schedule within T?", in a way that can be stopped."""

from collections.abc import Callable
from typing import NamedTuple

from ddcopt.backends.child import run_in_child
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob

SOURCE = "SAT (CaDiCaL)"  # as the source of a bound, this tells `confirm` to take another route


class SatAnswer(NamedTuple):
    """Whether the question was decided and, if the answer is yes, a schedule that shows it."""

    decided: bool
    schedule: list[ScheduledJob] | None = None

    @property
    def refuted(self) -> bool:
        """Whether it was proved that no such schedule exists."""
        return self.decided and self.schedule is None


def decide_by_sat(instance: Instance, deadline: int, should_stop: Callable[[], bool]) -> SatAnswer:
    """Whether all jobs can end by `deadline`. CaDiCaL cannot be interrupted, so it runs in a child process.

    Raises:
        MethodRefused: if the instance is too large for the encoding.
        ChildDied: if the solver's process ran out of memory.
    """
    answers: list[list[ScheduledJob] | None] = []
    run_in_child(
        "ddcopt.exact.sat.refuting:answer_task",
        (instance, deadline),
        on_message=answers.append,
        should_stop=should_stop,
    )
    return SatAnswer(True, answers[0]) if answers else SatAnswer(False)
