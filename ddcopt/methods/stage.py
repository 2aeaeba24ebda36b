"""One minimisation within a solve that has a deadline, a second objective, or both."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ddcopt.backends.run import InnerRun, Run
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.objectives.goal import LEAST_MAKESPAN, Goal
from ddcopt.problem.schedule import Schedule

OnBound = Callable[[int, str, Mapping[str, Any] | None], None]
_LARGEST_SHARE_FOR_PASSING_ON = 0.1


class Stage(InnerRun):
    """A run for a part of the outer run's time, which keeps only the schedules that its goal allows.

    Its bounds go to `on_bound`. Its schedules go to the outer run, which values them anew, and that takes
    long for many jobs. So some are skipped, and `finish` passes on the last.
    """

    def __init__(
        self, outer: Run, objective: Objective, goal: Goal, share: float, on_bound: OnBound | None = None
    ) -> None:
        self._outer = outer
        self.goal = goal
        self._on_bound = on_bound
        seconds = max(1e-3, outer.time_left * share)
        options = replace(outer.options, time_limit=seconds)
        super().__init__(outer.problem, options, started=outer.started, objective=objective)
        self.deadline = min(outer.deadline, time.monotonic() + seconds)
        self.notes = outer.notes
        self.details = outer.details
        self.finish_by = goal.finish_by
        self._passed_on: Schedule | None = None
        self._next_passing = 0.0

    def add_stats(self, stats: Mapping[str, float]) -> None:
        self._outer.add_stats({name: figure for name, figure in stats.items() if name != "root_bound"})

    def offer_schedule(self, schedule: Schedule, value: int | None = None, source: str | None = None) -> bool:
        limited = self.goal.limited
        if limited is not None and limited.total(self.problem, schedule) > self.goal.limit:
            return False
        with self._lock:
            is_best = super().offer_schedule(schedule, value, source)
            if is_best and time.monotonic() >= self._next_passing:
                self._pass_on()
            return is_best

    def offer_bound(self, value: int, source: str, certificate: Mapping[str, Any] | None = None) -> None:
        with self._lock:
            super().offer_bound(value, source, certificate)
            if self._on_bound is not None:
                self._on_bound(value, source, certificate)

    def finish(self) -> None:
        """Pass the best schedule on to the outer run."""
        with self._lock:
            self._pass_on()

    def _pass_on(self) -> None:
        if self.schedule is not None and self.schedule is not self._passed_on:
            began = time.monotonic()
            self._passed_on = self.schedule
            value = self.value if self.objective is self._outer.objective else None
            self._outer.offer_schedule(self.schedule, value, self.schedule_source)
            self._next_passing = began + (time.monotonic() - began) / _LARGEST_SHARE_FOR_PASSING_ON


class MakespanStage(Stage):
    """The makespan methods as they are: they also keep the schedules that miss the outer run's deadline.

    It ends once a bound refutes the deadline, and with `any_will_do` once a schedule meets it.
    """

    def __init__(
        self, outer: Run, share: float, on_bound: OnBound | None = None, any_will_do: bool = False
    ) -> None:
        super().__init__(outer, MAKESPAN, LEAST_MAKESPAN, share, on_bound)
        self._any_will_do = any_will_do

    @property
    def is_refuted(self) -> bool:
        """Whether it is proven that no schedule meets the deadline."""
        return self._outer.finish_by is not None and (self.lower_bound or 0) > self._outer.finish_by

    @property
    def is_met(self) -> bool:
        """Whether the best schedule meets the deadline."""
        finish_by = self._outer.finish_by
        return self.value is not None and (finish_by is None or self.value <= finish_by)

    @property
    def gap_closed(self) -> bool:
        if self.is_met:
            return self._any_will_do or super().gap_closed
        return self.is_refuted and self.value is not None  # the methods count on a first schedule

    def _pass_on(self) -> None:
        if self.is_met:
            super()._pass_on()
