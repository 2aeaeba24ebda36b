"""The state of one solve, which all the parts of a method share: clock, best schedule and best bound."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

from ddcopt.backends.signals import StopRequest, stop_signals
from ddcopt.errors import UnsoundResult
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.problem.result import Milestone, relative_gap
from ddcopt.problem.schedule import Schedule, makespan_of
from ddcopt.problem.tables import Problem

_LARGEST_OF_ALL = ("variables", "constraints", "root_bound")  # the other statistics add up
_EARLY_MILESTONES = 50  # all kept, however close together
_MILESTONE_SPACING = 1.05  # later ones lie at least this factor apart in time, which keeps a history short


@dataclass(frozen=True)
class Progress:
    """A moment of a solve, for a progress display.

    `value` and `value_bound` are those of the objective, and `gap` is the fraction at which `solve` can stop.
    """

    seconds: float
    makespan: int | None
    lower_bound: int | None
    activity: str
    value: int | None = None
    value_bound: int | None = None
    gap: float | None = None


@dataclass(frozen=True)
class Options:
    """What the user asked for; `solve` documents each."""

    time_limit: float = 60.0
    workers: int = 1
    seed: int = 0
    gap: float = 0.0
    iterations: int | None = None
    solver: str = "highs"
    solver_options: Mapping[str, str] = field(default_factory=dict)
    log: str | None = None
    cold: bool = False


class Run:
    """The best schedule, its `value` under the objective, and a `lower_bound` on the value of any schedule.

    Between schedules of equal value the second objective `then` decides, or else the objective's
    `second_value`. `second_bound` holds for the schedules whose value is no worse than the best.

    With `finish_by`, only the schedules that end by then count. `too_late` is the shortest of the others, and
    `refutation` is a run whose bound on the makespan lies beyond it. Several threads may use one run.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        progress: Callable[[Progress], None] | None = None,
        started: float | None = None,
        objective: Objective = MAKESPAN,
    ) -> None:
        self.problem = problem
        self.options = options
        self.objective = objective
        self._gap_origin = min(problem.release, default=0) if objective is MAKESPAN else 0
        self.then: Objective | None = None
        self.finish_by: int | None = None
        self.too_late: Schedule | None = None
        self.refutation: Run | None = None
        self.started = time.monotonic() if started is None else started
        self.deadline = self.started + options.time_limit
        self.schedule: Schedule | None = None
        self.value: int | None = None
        self.second_value = self.second_bound = 0
        self.lower_bound: int | None = None
        self.bound_source: str | None = None
        self.schedule_source: str | None = None
        self.history: list[Milestone] = []
        self.stats: dict[str, float] = {}
        self.certificate: Mapping[str, Any] | None = None
        self.rescued = 0
        self.notes: list[str] = []
        self.details: dict[str, Any] = {}  # what a method chose by itself; stored among the result's options
        self.interrupted = False
        self._activity = "starting"
        self.progress = progress
        self._lock = threading.RLock()

    @property
    def makespan(self) -> int | None:
        """The best schedule's value, for the methods that minimise the makespan alone."""
        return self.value

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def time_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    @property
    def gap(self) -> float | None:
        """The most that the best schedule can be above the optimum, once there is a bound too."""
        if self.value is None or self.lower_bound is None:
            return None
        return relative_gap(self.value - self._gap_origin, self.lower_bound - self._gap_origin)

    @property
    def gap_closed(self) -> bool:
        gap = self.gap
        return gap is not None and gap <= self.options.gap and self.second_value <= self.second_bound

    def should_stop(self) -> bool:
        return self.interrupted or self.gap_closed or time.monotonic() >= self.deadline

    def best(self) -> tuple[Schedule, int]:
        """The best schedule and its value, once there is one."""
        with self._lock:
            assert self.schedule is not None and self.value is not None
            return self.schedule, self.value

    def offer_schedule(self, schedule: Schedule, value: int | None = None, source: str | None = None) -> bool:
        """Keep the schedule if it is the best so far, and say whether it was.

        `source` names what found it. By default that is the announced activity, which is right only while
        no other thread is at work.
        """
        value = self.objective.value(self.problem, schedule) if value is None else value
        if self._misses_deadline(schedule, value):
            return False
        second_of = self.objective.second_value if self.then is None else self.then.value
        second_value = second_of(self.problem, schedule)
        with self._lock:
            if self.value is not None and (value, second_value) >= (self.value, self.second_value):
                return False
            self.schedule = schedule
            self.value = value
            self.second_value = second_value
            self.schedule_source = source or self._activity
            self._add_milestone()
            self._changed()
            return True

    def _misses_deadline(self, schedule: Schedule, value: int) -> bool:
        if self.finish_by is None:
            return False
        makespan = value if self.objective is MAKESPAN else makespan_of(schedule)
        if makespan > self.finish_by and (self.too_late is None or makespan < makespan_of(self.too_late)):
            self.too_late = schedule
        return makespan > self.finish_by

    def offer_bound(self, value: int, source: str, certificate: Mapping[str, Any] | None = None) -> None:
        """Keep a bound that is proven for the whole problem. The best certificate is kept beside it."""
        with self._lock:
            if certificate and (self.certificate is None or value > self.certificate["bound"]):
                self.certificate = certificate
            if self.lower_bound is None or value > self.lower_bound:
                self.lower_bound = value
                self.bound_source = source
                self._add_milestone()
                self._changed()

    def offer_second_bound(self, second_value: int) -> None:
        """Keep a bound on the second value, proven for all schedules that are as good as the best."""
        with self._lock:
            self.second_bound = max(self.second_bound, second_value)
            self._changed()

    def add_stats(self, stats: Mapping[str, float]) -> None:
        """Count a solver's work. Over several models the largest size is kept, and the work adds up."""
        with self._lock:
            for name, figure in stats.items():
                earlier = self.stats.get(name, 0)
                self.stats[name] = max(earlier, figure) if name in _LARGEST_OF_ALL else earlier + figure

    def _add_milestone(self) -> None:
        history = self.history
        if (
            len(history) > _EARLY_MILESTONES
            and history[-1].seconds <= _MILESTONE_SPACING * history[-2].seconds
        ):
            history.pop()
        milestone = Milestone.model_construct(
            seconds=round(self.seconds, 4),
            value=None if self.value is None else int(self.value),  # the search counts in numpy's integers
            bound=None if self.lower_bound is None else int(self.lower_bound),
            schedule_source=self.schedule_source,
            bound_source=self.bound_source,
        )
        history.append(milestone)

    def announce(self, activity: str) -> None:
        with self._lock:
            self._activity = activity
            self._changed()

    def _changed(self) -> None:
        if self.value is not None and self.lower_bound is not None and self.lower_bound > self.value:
            raise UnsoundResult(
                f"the bound {self.lower_bound} from {self.bound_source} exceeds a schedule of {self.value}"
            )
        if self.second_bound > self.second_value:
            raise UnsoundResult(
                f"the second bound {self.second_bound} exceeds a value of {self.second_value}"
            )
        if self.progress is not None:
            figures = (self.value, self.lower_bound) if self.objective is MAKESPAN else (None, None)
            moment = Progress(self.seconds, *figures, self._activity, self.value, self.lower_bound, self.gap)
            self.progress(moment)

    @contextmanager
    def stopping_on_error(self) -> Iterator[None]:
        """An exception here also ends the work of the run's other threads."""
        try:
            yield
        except BaseException:
            self.interrupted = True
            raise

    def interrupt(self) -> None:
        """Ask the method to stop with what it has."""
        self.interrupted = True

    def catching_ctrl_c(self) -> AbstractContextManager[StopRequest]:
        """A block in which Ctrl-C, SIGTERM or SIGHUP interrupts the run."""
        return stop_signals(self.interrupt)

    def snapshot(self) -> Self:
        """A copy of the run as it stands, whose schedule, bound and notes no other thread changes."""
        with self._lock:
            moment = copy(self)
            moment.notes = list(self.notes)
            moment.details = dict(self.details)
            moment.history = list(self.history)
            moment.stats = dict(self.stats)
            return moment


class InnerRun(Run):
    """A run that serves the run `_outer`. The two are interrupted together, and report the same activity."""

    _outer: Run

    @property
    def interrupted(self) -> bool:
        return self._outer.interrupted

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        if value:
            self._outer.interrupted = True

    def announce(self, activity: str) -> None:
        self._activity = activity
        self._outer.announce(activity)
