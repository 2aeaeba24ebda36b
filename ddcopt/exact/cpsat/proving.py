"""Three ways to spend CP-SAT's time on the bound: from the top, from the bottom, and on the largest jobs."""

from functools import cached_property

from ddcopt.backends.run import Run
from ddcopt.bounds.prices import Prices
from ddcopt.exact.cpsat.building import why_too_large
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.exact.cpsat.solving import Answer, solve_within
from ddcopt.problem.classes import class_table

_SETTLING_SECONDS = 0.1  # at first the search improves faster than a model can be built
_FIRST_STEP = 8  # parts of the gap
_QUICK_PLACEMENTS = 10_000
_FEWEST_JOBS, _MOST_JOBS = 6, 40


class Prover:
    """`close_gap` may run in one thread while the other methods run in another."""

    def __init__(self, run: Run, prices: Prices) -> None:
        self.run, self._prices = run, prices
        self._job_count = _FEWEST_JOBS

    def close_gap(self, seconds: float, workers: int) -> None:
        """Look for a better schedule than the best, anew whenever someone else finds one."""
        run, deadline = self.run, self.run.seconds + seconds

        def outdated(looking_for: int) -> bool:
            return run.best()[1] <= looking_for and run.seconds > began + _SETTLING_SECONDS

        while not run.should_stop() and (began := run.seconds) < deadline:
            most = run.best()[1] - 1
            solve_within(
                run, self._prices, most, seconds=deadline - began, workers=workers, outdated=outdated
            )

    def raise_bound(self, seconds: float) -> bool:
        """Says whether the bound rose."""
        run, before = self.run, self.run.lower_bound
        deadline = run.seconds + seconds
        self.bound_by_largest_jobs(seconds / 3)
        self.climb(deadline - run.seconds)
        return run.lower_bound != before

    def climb(self, seconds: float) -> None:
        """Refute makespans from the bound upwards. A tight horizon prunes far more than a loose one."""
        run, deadline, parts = self.run, self.run.seconds + seconds, _FIRST_STEP
        while not run.should_stop() and (left := deadline - run.seconds) > 0:
            bound, best = run.lower_bound or 0, run.best()[1]
            most = bound + (best - 1 - bound) // parts
            if most == best - 1:  # that is `close_gap`'s question
                return
            budget = left / 3 if most > bound else left
            if solve_within(run, self._prices, most, seconds=budget) is Answer.NONE_EXISTS:
                parts = max(2, parts // 2) if deadline - run.seconds > left - budget / 4 else parts
            elif parts > 64 * _FIRST_STEP:
                return
            else:
                parts *= 4

    def bound_by_largest_jobs(self, seconds: float) -> None:
        """Solve ever more of the largest jobs alone, until that gets too hard. A later call goes on there."""
        run, deadline = self.run, self.run.seconds + seconds
        while not run.should_stop() and self._job_count <= min(_MOST_JOBS, len(run.problem.jobs) - 1):
            jobs, most = self._largest_first[: self._job_count], run.best()[1] - 1
            if not self.is_quick_to_build(jobs):
                return
            answer = solve_within(run, self._prices, most, seconds=deadline - run.seconds, jobs=jobs)
            if answer is Answer.UNKNOWN:
                return
            self._job_count += 1 + self._job_count // 5

    def is_quick_to_build(self, jobs: list[int] | None = None) -> bool:
        problem, best = self.run.problem, self.run.best()[1]
        return count_placements(problem, jobs) <= _QUICK_PLACEMENTS and not why_too_large(problem, best, jobs)

    @cached_property
    def _largest_first(self) -> list[int]:
        """A long job constrains the makespan more than a wide one of the same area."""
        problem, durations = self.run.problem, class_table(self.run.problem).durations
        price = [min(by_pace) / (self._prices.supply or 1) + 1e-3 for by_pace in self._prices.cheapest]
        size = [min(durations[job]) ** 2 * price[shape.number] for job, shape in enumerate(problem.shape_of)]
        return sorted(range(len(size)), key=size.__getitem__, reverse=True)
