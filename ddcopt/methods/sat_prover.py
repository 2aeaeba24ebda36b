"""The SAT encoding as one of `auto`'s provers."""

from ddcopt.backends.child import ChildDied, ChildProcess
from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused
from ddcopt.exact.ladder import Verdict
from ddcopt.exact.sat.refuting import SOURCE, TASK
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.tables import schedule_of


class SatProver:
    """CaDiCaL cannot be interrupted, so its process is paused between turns, and keeps what it learnt."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._child: ChildProcess | None = None
        self._working_on: int | None = None
        self._answers: list[list[ScheduledJob] | None] = []

    def refute(self, makespan: int, seconds: float) -> Verdict:
        """Go on deciding whether all jobs can end by the makespan. The run gets the bound or the schedule."""
        run = self._run
        is_out_of_turn = run.stop_after(seconds)

        def should_stop() -> bool:
            return is_out_of_turn() or not (run.lower_bound or 0) <= makespan < run.best()[1]

        if self._working_on not in (None, makespan):
            self.close()
        child = self._child = self._child or ChildProcess()
        try:
            if self._working_on is None:
                self._working_on = makespan
                task = run.problem.instance, makespan
                has_ended = child.call(TASK, task, on_message=self._answers.append, should_stop=should_stop)
            else:
                child.resume()
                has_ended = child.listen(self._answers.append, should_stop)
        except (MethodRefused, ChildDied):  # the instance is too large, by the limits or for the memory
            self.close()
            return Verdict.REFUSED
        if not has_ended:
            child.pause()
            return Verdict.UNKNOWN
        self._working_on = None
        rows = self._answers.pop()
        if rows is None:
            run.offer_bound(makespan + 1, SOURCE)
            return Verdict.NONE_EXISTS
        run.offer_schedule(schedule_of(run.problem, rows), source=SOURCE)
        return Verdict.SOLVED

    def close(self) -> None:
        """End the solver's process."""
        if self._child is not None:
            self._child.end()
        self._child = None
        self._working_on = None
        self._answers.clear()
