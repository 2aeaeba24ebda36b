"""Sharing one time limit among the methods, which take turns."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from ddcopt.backends.run import Progress
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.errors import MethodRefused, PolicyError
from ddcopt.methods.method import Method
from ddcopt.planning.sizing.narrowing import Narrowing
from ddcopt.planning.sizing.question import HardwareQuestion
from ddcopt.planning.sizing.scanning import Scan
from ddcopt.problem.result import Result

# Where the curve's sizes lie in its range. The ends come first, since the time may not reach to all.
_CURVE_POINTS = (0, 1, 1 / 2, 1 / 4, 3 / 4, 1 / 8, 3 / 8, 5 / 8)
_POLICY_WEIGHT = 0.25
_MOST_POLICY_WEIGHT = 1.0  # of one and of all, beside an optimiser's 1


@dataclass(eq=False)
class MethodWork:
    """One method's work on one question. `pooled` is the part of the memory that is in pools, for pooling."""

    work: Narrowing | Scan
    weight: float
    pooled: Decimal | None
    seconds: float = 0.0
    failure: str | None = None

    def activity(self, steps: int) -> str:
        """A line for the progress display: the interval so far, and the size of the next run."""
        work = self.work
        text = self.work.question.dimension.text
        part = "" if self.pooled is None else f", {self.pooled:.0%} pooled"
        known = "" if work.best is None else f", at most {text(work.best.steps)}"
        return f"{work.name}{part}: at least {text(work.low)}{known}; trying {text(steps)}"


@dataclass
class Turns:
    """The work of every method on every question, in the order of the table's rows."""

    started: float
    progress: Callable[[Progress], None] | None
    checkpoints: Checkpoints
    entries: list[MethodWork] = field(default_factory=list)

    def add(
        self, question: HardwareQuestion, methods: dict[str, Method], part: Decimal | None, seconds: float
    ) -> None:
        """Let each method work on a question, for about `seconds` in all."""
        policies = sum(method.is_policy for method in methods.values())
        policy_weight = min(_POLICY_WEIGHT, _MOST_POLICY_WEIGHT / max(1, policies))
        per_weight = seconds / (len(methods) - policies + policies * policy_weight)
        optimisers = {
            name: Narrowing(question, name, method, per_weight)
            for name, method in methods.items()
            if not method.is_policy
        }
        for name, method in methods.items():
            if method.is_policy:
                scan = Scan(question, name, method, per_weight * policy_weight, [*optimisers.values()])
                self.entries.append(MethodWork(scan, policy_weight, part))
            else:
                self.entries.append(MethodWork(optimisers[name], 1.0, part))

    def offer(self, baseline: Result) -> None:
        """Today's schedule meets the requirement, so each optimiser may start from it."""
        for entry in self.entries:
            if isinstance(entry.work, Narrowing):
                entry.work.offer(entry.work.question.dimension.present, baseline.schedule)

    def take_turns(self) -> None:
        """The method that has had least of its share runs next. The optimisers begin, for their bounds."""
        waiting = sorted(self.entries, key=lambda entry: isinstance(entry.work, Scan))
        turns = {entry: entry.work.steps() for entry in waiting}
        sizes = {entry: next(turns[entry], None) for entry in waiting}
        while waiting and waiting[0].work.question.time_left:
            entry = min(waiting, key=lambda entry: entry.seconds / entry.weight)
            steps = sizes[entry]
            sizes[entry] = None
            if steps is not None:
                with self._working(entry, steps):
                    sizes[entry] = next(turns[entry], None)
            if sizes[entry] is None:
                waiting.remove(entry)

    def trace_curve(self, end: float) -> None:
        """Run every method at a few sizes on both sides of the answers."""
        question = self.entries[0].work.question
        dimension = question.dimension
        question.deadline = end
        found = [entry.work.best.steps for entry in self.entries if entry.work.best is not None]
        least = min(found, default=dimension.present)
        most = max(found, default=dimension.present)
        towards_today = min(dimension.present, 3 * most) if most else dimension.present
        largest = min(dimension.last, max(1.3 * most, most + 3, towards_today))
        smallest = max(dimension.first, min(0.6 * least, least - 3))
        sizes = dict.fromkeys(round(smallest + part * (largest - smallest)) for part in _CURVE_POINTS)
        optimisers = [entry for entry in self.entries if isinstance(entry.work, Narrowing)]
        for number, steps in enumerate(sizes):
            seconds = question.time_left / (len(sizes) - number) / (1 + len(optimisers))
            for entry in self.entries:
                if question.time_left and entry.failure is None:
                    with self._working(entry, steps):
                        if isinstance(entry.work, Narrowing):
                            entry.work.try_size(steps, seconds, to_the_end=True)
                        else:
                            entry.work.try_size(steps)

    @contextmanager
    def _working(self, entry: MethodWork, steps: int) -> Iterator[None]:
        """Show and time one run. A method that fails keeps what it has, and the others go on."""
        began = time.monotonic()
        interval = (entry.work.low, entry.work.best)
        if self.progress is not None:
            self.progress(Progress(began - self.started, None, None, entry.activity(steps)))
        try:
            yield
        except (MethodRefused, PolicyError) as error:
            entry.failure = f"at {entry.work.question.dimension.text(steps)}: {error}"
        finally:
            entry.seconds += time.monotonic() - began
        if entry.work.low != interval[0] or entry.work.best is not interval[1]:
            self.checkpoints.note_change()
        self.checkpoints.catch_up()
