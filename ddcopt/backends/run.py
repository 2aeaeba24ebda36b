"""The state of one solve, which all the parts of a method share: clock, best schedule and best bound."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ddcopt.backends.signals import StopRequest, stop_signals
from ddcopt.errors import UnsoundResult
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.question import (
    LEAST_MAKESPAN,
    Certificate,
    Question,
    Transformation,
    own_clock,
    restated,
)
from ddcopt.problem.result import Milestone, ScheduledJob, relative_gap
from ddcopt.problem.tables import Problem, Schedule, makespan_of

_LARGEST_OF_ALL = ("variables", "constraints", "root_bound")  # the other statistics add up
_LEAST_SECONDS = 1e-3  # of an inner run, whose limit some steps divide by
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
    """The best schedule for a question, its `value`, and a `lower_bound` on the value of any that counts.

    Between schedules of equal value the question's second objective decides, or else the objective's
    `second_value`. `second_bound` holds for the schedules whose value is no worse than the best.

    `too_late` is the shortest schedule that misses the deadline, and `refutation` is a run whose bound on the
    makespan lies beyond the deadline. Several threads may use one run.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        question: Question = LEAST_MAKESPAN,
        progress: Callable[[Progress], None] | None = None,
        started: float | None = None,
    ) -> None:
        self.problem = problem
        self.options = options
        self.question = question
        self.objective = question.objective
        self.progress = progress
        self.started = time.monotonic() if started is None else started
        self.deadline = self.started + options.time_limit
        self.schedule: Schedule | None = None
        self.value: int | None = None
        self.schedule_source: str | None = None
        self.lower_bound: int | None = None
        self.bound_source: str | None = None
        self.certificate: Certificate | None = None
        self.second_bound = 0
        self.too_late: Schedule | None = None
        self.refutation: Run | None = None
        self.similar_rows: Sequence[ScheduledJob] = ()  # from other hardware, so they need not be valid here
        self.history: list[Milestone] = []
        self.stats: dict[str, float] = {}
        self.rescued = 0
        self.notes: list[str] = []
        self.details: dict[str, Any] = {}  # what a method chose by itself; stored among the result's options
        self.transformation = Transformation(problem, question)  # by which it came from the outer run
        self._outer: Run | None = None
        self._second_value: int | None = 0  # None until it is needed, since it can take long
        self._gap_origin = min(problem.release, default=0) if self.objective is MAKESPAN else 0
        self._activity = "starting"
        self._interruption = threading.Event()
        self._lock = threading.RLock()

    def inner(self, transformation: Transformation, seconds: float | None = None) -> "Run":
        """A run on a transformed problem, for some seconds or for all the time that is left.

        It starts from this run's schedule and bound, and passes on what it finds, both as far as the
        transformation allows. It stops when this run does.
        """
        inner = Run(transformation.problem, self.options, transformation.question, started=self.started)
        inner.deadline = self.deadline
        if seconds is not None:
            inner.options = replace(self.options, time_limit=max(_LEAST_SECONDS, seconds))
            inner.deadline = min(self.deadline, time.monotonic() + inner.options.time_limit)
        inner.transformation = transformation
        inner.notes = self.notes
        inner.details = self.details
        inner._outer = self
        inner._interruption = self._interruption
        if self.known_schedule is not None and transformation.schedule_in is not None:
            source = self.schedule_source or "the starting schedule"
            inner.offer_schedule(transformation.schedule_in(self.known_schedule), source=source)
        if self.lower_bound is not None and transformation.scale is not None:
            inner.offer_bound(transformation.scale.bound_from_instance(self.lower_bound), self.bound_source)
        return inner

    def asking(self, question: Question, share: float = 1) -> "Run":
        """An inner run that asks another question of the same problem, for a share of the time left."""
        return self.inner(restated(self.problem, self.question, question), self.time_left * share)

    def on_own_clock(self) -> "Run":
        """An inner run for the same optimum in smaller numbers; see `own_clock`."""
        return self.inner(own_clock(self.problem, self.question, self.schedule))

    def seconds_for(self, share: float) -> float:
        """A share of the time left. A run that must repeat exactly limits its steps by their rounds alone."""
        return self.time_left * (share if self.options.iterations is None else 1)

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
    def known_schedule(self) -> Schedule | None:
        """The best schedule, or else one that is too late."""
        return self.too_late if self.schedule is None else self.schedule

    @property
    def second_value(self) -> int:
        with self._lock:
            if self._second_value is None:
                self._second_value = self._second_value_of(self.best()[0])
            return self._second_value

    def _second_value_of(self, schedule: Schedule) -> int:
        then = self.question.then
        return (self.objective.second_value if then is None else then.value)(self.problem, schedule)

    @property
    def bound_to_beat(self) -> int:
        """A new bound is of use only if it is above this: the best bound, or the target."""
        return max(self.lower_bound or 0, self.question.target or 0)

    @property
    def most_wanted(self) -> int:
        """A new schedule is of use only if its value is at most this. There must be a schedule already."""
        better = self.best()[1] - 1
        return better if self.question.target is None else min(better, self.question.target)

    @property
    def misses_target(self) -> bool:
        """Whether it is proven that no schedule reaches the target."""
        return self.question.target is not None and (self.lower_bound or 0) > self.question.target

    @property
    def is_answered(self) -> bool:
        """Whether the target is reached or refuted. Without a target: whether the gap is small enough."""
        if self.question.target is not None:
            return self.misses_target or (self.value is not None and self.value <= self.question.target)
        gap = self.gap
        return gap is not None and gap <= self.options.gap and self.second_value <= self.second_bound

    @property
    def interrupted(self) -> bool:
        return self._interruption.is_set()

    def should_stop(self) -> bool:
        if self.interrupted or self.is_answered or time.monotonic() >= self.deadline:
            return True
        return self._outer is not None and self._outer.should_stop()

    def stop_after(self, seconds: float) -> Callable[[], bool]:
        """A test like `should_stop`, which also holds once these seconds have passed."""
        end = time.monotonic() + seconds
        return lambda: self.should_stop() or time.monotonic() >= end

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
        finish_by = self.question.finish_by
        if finish_by is not None:
            makespan = value if value is not None and self.objective is MAKESPAN else makespan_of(schedule)
            if makespan > finish_by:
                if self.too_late is None or makespan < makespan_of(self.too_late):
                    self.too_late = schedule
                return False
        limited = self.question.limited
        if limited is not None and limited.total(self.problem, schedule) > self.question.limit:
            return False
        value = self.objective.value(self.problem, schedule) if value is None else value
        with self._lock:
            if self.value is not None and value > self.value:
                return False
            if value == self.value and self._second_value_of(schedule) >= self.second_value:
                return False
            self.schedule = schedule
            self.value = value
            self._second_value = None
            self.schedule_source = source or self._activity
            self._add_milestone()
            self._changed()
            if self._outer is not None and (schedule_out := self.transformation.schedule_out):
                outer_value = self.transformation.scale and self.transformation.clock.to_instance(value)
                self._outer.offer_schedule(schedule_out(schedule), outer_value, self.schedule_source)
            return True

    def offer_bound(self, value: int, source: str | None, certificate: Certificate | None = None) -> None:
        """Keep a bound that is proven for the whole problem. The best certificate is kept beside it."""
        with self._lock:
            if certificate and (self.certificate is None or value > self.certificate["bound"]):
                self.certificate = certificate
            if self.lower_bound is None or value > self.lower_bound:
                self.lower_bound = value
                self.bound_source = source
                self._add_milestone()
                self._changed()
            if self._outer is None:
                return
            if self.transformation.scale is not None:
                certificate = certificate and self.transformation.certificate_out(certificate)
                self._outer.offer_bound(self.transformation.clock.to_instance(value), source, certificate)
            elif self.objective is self._outer.question.then and self.transformation.schedule_out:
                self._outer.offer_second_bound(value)

    def offer_second_bound(self, second_value: int) -> None:
        """Keep a bound on the second value, proven for all schedules that are as good as the best."""
        with self._lock:
            self.second_bound = max(self.second_bound, second_value)
            self._changed()

    def add_stats(self, stats: Mapping[str, float]) -> None:
        """Count a solver's work. Over several models the largest size is kept, and the work adds up."""
        if self._outer is not None:
            stats = dict(stats)
            root_bound = stats.pop("root_bound", None)
            if root_bound is not None and self.transformation.scale:
                stats["root_bound"] = (
                    self.transformation.clock.origin + root_bound * self.transformation.clock.unit
                )
            self._outer.add_stats(stats)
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
        if self._outer is not None and self.progress is None:
            self._outer.announce(activity)

    def _changed(self) -> None:
        if self.value is not None and self.lower_bound is not None and self.lower_bound > self.value:
            raise UnsoundResult(
                f"the bound {self.lower_bound} from {self.bound_source} exceeds a schedule of {self.value}"
            )
        if self.second_bound and self.second_bound > self.second_value:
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
            self.interrupt()
            raise

    def interrupt(self) -> None:
        """Ask the method to stop with what it has."""
        self._interruption.set()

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
