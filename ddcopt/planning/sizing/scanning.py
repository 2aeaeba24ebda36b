"""A policy's least size. More hardware can make a policy worse, so no size speaks for any other."""

from collections.abc import Iterator
from itertools import count, pairwise

from ddcopt.backends.run import Run
from ddcopt.errors import PolicyError, UnsoundResult
from ddcopt.methods.method import Method
from ddcopt.planning.sizing.narrowing import Narrowing
from ddcopt.planning.sizing.question import HardwareQuestion, Trial, Witness
from ddcopt.problem.schedule import rows_of

_BEYOND = 1.25  # the scan goes on to this multiple of the least size, or to today's if that is larger
_FEWEST_STEPS_BEYOND = 8
_BELOW_FIRST = 4  # a gap below the least size counts as this many times as wide as one above


class Scan:
    """The sizes that a policy was run at. Those that an optimiser has refuted are left out."""

    def __init__(
        self,
        question: HardwareQuestion,
        name: str,
        method: Method,
        seconds: float,
        optimisers: list[Narrowing],
    ) -> None:
        self.question = question
        self.name = name
        self._method = method
        self._seconds = seconds
        self._optimisers = optimisers
        self.best: Witness | None = None
        self._values: dict[int, int | None] = {}  # by size; None where too many jobs fit nowhere

    @property
    def low(self) -> int:
        """The least size that is not refuted for all methods alike."""
        return max([self.question.low, *(optimiser.low for optimiser in self._optimisers)])

    @property
    def trials(self) -> list[Trial]:
        """The runs, by rising size."""
        return [Trial(steps, self._values[steps]) for steps in sorted(self._values)]

    @property
    def untried(self) -> int:
        """How many sizes below the least one found are neither refuted nor tried."""
        sizes = range(self.low, self._top + 1 if self.best is None else self.best.steps)
        return len(sizes) - sum(steps in sizes for steps in self._values)

    @property
    def least_possible(self) -> int:
        """The least size that is not refuted, and at which the policy has not been seen to fail."""
        return next(steps for steps in count(self.low) if steps not in self._values or self._meets(steps))

    @property
    def fails_again(self) -> int | None:
        """The largest size that failed although a smaller one did not."""
        failed = [steps for steps in self._values if not self._meets(steps)]
        return None if self.best is None or max(failed, default=0) <= self.best.steps else max(failed)

    @property
    def _top(self) -> int:
        dimension = self.question.dimension
        base = max(2 * self.low, dimension.present) if self.best is None else self.best.steps
        return min(dimension.last, max(dimension.present, int(_BEYOND * base), base + _FEWEST_STEPS_BEYOND))

    def _meets(self, steps: int) -> bool:
        value = self._values[steps]
        return value is not None and value <= self.question.requirement.limit

    def steps(self) -> Iterator[int]:
        """Leap to a size that will do, then fill the gaps, densest near the least such size.

        It pauses before each run, and gives the size of that run.
        """
        for steps in self.question.dimension.rising():
            if self.best is None and steps >= self.low:
                yield steps
                if not self._optimisers:
                    self.question.relax(steps, self._seconds / 4)
                if steps >= self.low:
                    self.try_size(steps)
        while (size := self._next_size()) is not None:
            yield size
            self.try_size(size)

    def _next_size(self) -> int | None:
        low = self.low
        top = self._top
        least = top + 1 if self.best is None else self.best.steps
        ends = [low - 1, *sorted(steps for steps in self._values if low <= steps <= top), top + 1]
        gaps = [(before, after) for before, after in pairwise(ends) if after - before > 1]

        def promise(gap: tuple[int, int]) -> tuple[bool, float]:
            before, after = gap
            if self.best is None:
                return False, after - before
            if after <= least:
                return after == least, _BELOW_FIRST * (after - before) / (1 + least - after)
            return False, (after - before) / (1 + before - least)

        return sum(max(gaps, key=promise)) // 2 if gaps else None

    def try_size(self, steps: int) -> None:
        """Run the policy at one size, unless the time runs out first."""
        question = self.question
        if steps in self._values:
            return
        if question.cannot_place(steps):
            self._values[steps] = None
            question.low = max(question.low, steps + 1)
            return
        # A policy that never ends must leave some time to the others.
        run = question.new_run(steps, max(self._seconds, question.time_left / 2), to_the_end=True)
        self._method.run(run)
        if run.schedule is None or run.value is None:
            if question.time_left:
                raise PolicyError(f"one run took over {run.options.time_limit:.3g} s, more than its share")
            return
        if run.value <= question.requirement.limit:
            self._keep(steps, run)
        self._values[steps] = run.value

    def _keep(self, steps: int, run: Run) -> None:
        if self.best is not None and self.best.steps < steps:
            return
        found = self.question.witness(steps, rows_of(run.problem, run.best()[0]), self.name)
        if found is None:
            raise UnsoundResult(f"{self.name} on {self.question.instance.name}: a schedule fails the checker")
        self.best = found._replace(result=found.result.replace(rescued=run.rescued, options=run.details))
        for optimiser in self._optimisers:
            if optimiser.best is None or steps < optimiser.best.steps:
                optimiser.offer(steps, found.result.schedule)
