"""An optimiser's interval, narrowed from both ends. Schedules carry upwards, and refutations downwards."""

import time
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

from ddcopt.backends.run import Run
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.errors import UnsoundResult
from ddcopt.methods.method import Method
from ddcopt.planning.sizing.question import HardwareQuestion, Trial, Witness
from ddcopt.planning.sizing.requirements import Rows, rebooked
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.schedule import rows_of

_FIRST_EFFORT = 1 / 16  # of the method's time, for one size
_SECONDS_PER_JOB = 1.5e-3  # in less than this, a run hardly gets as far as the search
_BOUND_SHARE = 0.25  # of the method's time, for the bounds that need no schedule
_FIRST_REACH = 0.03  # of the size: how far above the bound the first schedule is sought
_FIRST_JUMP = 0.01
_FINEST_JUMP = 0.003  # the same for refutations
_FEWEST_JOBS_TO_DESCEND = 1000
_PRICE_SHARE = 0.2  # of the method's time, for the LPs that steer the descent
_MOST_JOBS_TO_REFUTE = 150  # with more, a whole run seldom refutes what the bounds alone did not


class Narrowing:
    """The sizes below `low` are refuted, and `best` is the least size that has a checked schedule."""

    def __init__(self, question: HardwareQuestion, name: str, method: Method, seconds: float) -> None:
        self.question = question
        self.name = name
        self._method = method
        self._seconds = seconds
        self.best: Witness | None = None
        self.trials: list[Trial] = []
        self._low = 0
        self._schedules: dict[int, tuple[int, Rows]] = {}  # by size, the best value and its schedule
        self._undecided: set[int] = set()  # at the present effort
        jobs = len(question.instance.jobs)
        self._effort = min(seconds / 4, max(seconds * _FIRST_EFFORT, jobs * _SECONDS_PER_JOB))
        self._runs_refute = jobs <= _MOST_JOBS_TO_REFUTE
        self._reach = 1

    @property
    def low(self) -> int:
        """The least size that is not refuted; one above the last if all are."""
        return max(self._low, self.question.low)

    @property
    def _high(self) -> int:
        return self.question.dimension.last + 1 if self.best is None else self.best.steps

    def steps(self) -> Iterator[int]:
        """Work until the interval is closed. It pauses before each run, and gives the size of that run."""
        if self._can_descend():
            yield from self._descend()
        yield from self._find_a_schedule()
        yield from self._raise_bound()
        self._reach = ceil(_FIRST_REACH * self._high)
        while self.low < self._high:
            steps = self._next_size()
            yield steps
            if self.low <= steps < self._high:
                self.try_size(steps, self._effort)

    def _can_descend(self) -> bool:
        question = self.question
        if len(question.instance.jobs) < _FEWEST_JOBS_TO_DESCEND or self._method.name not in (
            "auto",
            "search",
        ):
            return False
        if question.dimension.adds_nodes or question.requirement.objective.drops_jobs:
            return False
        from ddcopt.search.readiness import kernels_ready

        return kernels_ready()

    def _descend(self) -> Iterator[int]:
        """Find prices at the capacity LP's bound, and lower the size within one search."""
        from ddcopt.planning.sizing.descending import Descent

        question = self.question
        for steps in question.dimension.rising():
            yield steps
            question.relax(steps, 2 * self._effort)
            if self.low <= steps:
                break
        if self.low >= self._high or question.cannot_place(self.low):
            return
        yield self.low
        descent = Descent(question, self.low)
        run = descent.run
        with run.catching_ctrl_c():
            descent.find_prices(_PRICE_SHARE * self._seconds)
        _pass_on_interrupt(run)
        if run.certificate is not None:
            self._refute_by(descent.clock.certificate_on_instance(run.certificate))
        try:
            search = descent.new_search(run.should_stop)
        except OutOfTime:
            return
        while search is not None and self.low < self._high:
            yield search.size
            run.deadline = min(time.monotonic() + self._effort, question.deadline)
            with run.catching_ctrl_c():
                goes_on = search.run(self.low, run.should_stop)
                if search.best is not None and search.best < self._high:
                    self._require(self.offer(search.best, descent.rows(search.plans)))
            _pass_on_interrupt(run)
            if not goes_on:
                return

    def _refute_by(self, certificate: Mapping[str, Any]) -> None:
        """Prices that refute one size often refute the next few too, which is much quicker to verify."""
        question = self.question
        if certificate["bound"] <= question.requirement.limit:
            return
        claim = {**certificate, "bound": question.requirement.limit + 1}
        survivor = self._high
        jump = 2 * ceil(_FIRST_JUMP * self.low)
        while survivor - self.low > _FINEST_JUMP * self.low and question.time_left:
            steps = min(self.low + jump, (self.low + survivor) // 2)
            if verify_certificate(question.problem(steps), claim):
                survivor = steps
            else:
                self._refute(steps)
                jump *= 2

    def _find_a_schedule(self) -> Iterator[int]:
        question = self.question
        while self.best is None and self.low < self._high:
            for steps in question.dimension.rising():
                if self.best is None and self.low <= steps:
                    yield steps
                    question.relax(steps, 2 * self._effort)
                if self.best is None and self.low <= steps:
                    yield steps
                    self.try_size(steps, self._effort)
            if self.best is None:
                self._try_harder()

    def _raise_bound(self) -> Iterator[int]:
        """The capacity LP, and then the bounds that see whole jobs, in leaps from the bottom."""
        if self.low >= self._high:
            return
        question = self.question
        survivor = self._high
        yield survivor - 1
        question.relax(survivor - 1, 2 * self._effort)
        seconds = _BOUND_SHARE * self._seconds
        jump = ceil(_FIRST_JUMP * survivor)
        while seconds > 0 and min(survivor, self._high) - self.low > _FINEST_JUMP * survivor:
            steps = min(self.low + jump - 1, (self.low + min(survivor, self._high)) // 2)
            yield steps
            run = question.new_run(steps, min(self._effort, seconds / 2))
            is_refuted = question.cannot_place(steps)
            if not is_refuted:
                with run.catching_ctrl_c():
                    question.requirement.offer_bounds(run)
                is_refuted = run.misses_target
            if is_refuted:
                self._refute(steps)
                self.trials.append(Trial(steps, None, run.lower_bound))
                jump *= 3
            else:
                survivor = steps
            seconds -= run.seconds
            _pass_on_interrupt(run)

    def _next_size(self) -> int:
        """Seek schedules above the sizes that stayed undecided, and refutations below them."""
        low = self.low
        high = self._high
        undecided = sorted(steps for steps in self._undecided if low <= steps < high)
        if not undecided:
            return min((low + high) // 2, low + self._reach)
        if high - undecided[-1] - 1 >= max(1, (high - low) / 5):
            return min((undecided[-1] + high) // 2, undecided[-1] + self._reach)
        if self._runs_refute and undecided[0] - low >= max(1, (high - low) / 4):
            return (low + undecided[0]) // 2
        self._try_harder()
        return (low + 2 * high - 1) // 3

    def _try_harder(self) -> None:
        self._effort = min(2 * self._effort, self.question.options.time_limit)
        self._undecided.clear()

    def try_size(self, steps: int, seconds: float, to_the_end: bool = False) -> None:
        """Run the method at one size, from the best schedule of any size up to it."""
        question = self.question
        limit = self.question.requirement.limit
        if question.cannot_place(steps):
            self._refute(steps)
            return
        run = question.new_run(steps, seconds, to_the_end)
        smaller = [found for size, found in self._schedules.items() if size <= steps]
        if smaller:
            run.offer_schedule(rebooked(run.problem, min(smaller, key=lambda found: found[0])[1]))
        nearest = min(self._schedules, key=lambda size: abs(size - steps), default=None)
        run.similar_rows = () if nearest is None else self._schedules[nearest][1]
        with run.catching_ctrl_c():
            self._method.run(run)
            self.trials.append(Trial(steps, run.value, run.lower_bound))
            self._undecided.add(steps)
            if run.lower_bound is not None and run.lower_bound > limit:
                self._refute(steps)
                self._runs_refute = True
            if run.schedule is not None and run.value is not None:
                self._schedules[steps] = run.value, rows_of(run.problem, run.schedule)
            if run.value is None or run.value > limit:
                self._reach *= 2
            else:
                self._require(self.offer(steps, self._schedules[steps][1]))
        _pass_on_interrupt(run)

    def offer(self, steps: int, rows: Rows) -> bool:
        """Keep a schedule at the least size that holds it, and say whether it will do at `steps`."""
        question = self.question
        problem = self.question.problem(steps)
        if any(pool not in problem.topology.index for row in rows for pool in row.pools.values()):
            return False
        least = question.least_size_holding(problem, rebooked(problem, rows), steps)
        # A narrower link can make the jobs slower, and the checker then turns that size down.
        found = question.witness(least, rows, self.name) or question.witness(steps, rows, self.name)
        if found is not None and found.steps < self._high:
            self.best = found
            self._schedules[found.steps] = found.result.value or 0, found.result.schedule
            self.trials.append(Trial(found.steps, found.result.value))
            self.require_sound()
        return found is not None

    def _require(self, passed: bool) -> None:
        if not passed:
            raise UnsoundResult(f"{self.name} on {self.question.instance.name}: a schedule fails the checker")

    def _refute(self, steps: int) -> None:
        self._low = max(self._low, steps + 1)
        self.require_sound()

    def require_sound(self) -> None:
        """Raise `UnsoundResult` if a refuted size has a checked schedule."""
        if self.best is not None and self.low > self.best.steps:
            size = self.question.dimension.text(self.best.steps)
            raise UnsoundResult(
                f"{self.question.instance.name}: {size} was refuted, but has a checked schedule"
            )


def _pass_on_interrupt(run: Run) -> None:
    if run.interrupted:
        raise KeyboardInterrupt
