"""How an optimiser and a policy each seek their least size."""

import time
from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.backends.signals import stop_signals
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.errors import PolicyError, UnsoundResult
from ddcopt.methods.lookup import Method
from ddcopt.methods.search import why_not_searchable
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.makespan import first_release
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.planning import unequal_hosts
from ddcopt.planning.sizes import Rows, Sizes, Witness, rebooked, refute_target
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.clock import Clock, on_clock
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import Rounding, with_parts
from ddcopt.problem.tables import Booking, Problem, Schedule, rows_of
from ddcopt.problem.topology import Topology

_FIRST_EFFORT = 1 / 16  # of the method's time, for one size
_SECONDS_PER_JOB = 1.5e-3  # in less than this, a run hardly gets as far as the search
_BOUND_SHARE = 0.25  # of the method's time, for the bounds that need no schedule
_FIRST_REACH = 0.03  # of the size: how far above the bound the first schedule is sought
_FIRST_JUMP = 0.01  # of the size: how far above the bound the first refutation is sought
_FINEST_JUMP = 0.003  # of the size: refutations by bounds alone end when no more could be gained
_FEWEST_JOBS_TO_DESCEND = 1000  # from here on, preparing a run for each size takes too long
_PRICE_SHARE = 0.2  # of the method's time, for the LPs that steer the descent
_MOST_JOBS_TO_REFUTE = 150  # with more, a whole run seldom refutes what the bounds alone did not
_BEYOND = 1.25  # the scan goes on to this multiple of the least size, or to today's if that is larger
_FEWEST_STEPS_BEYOND = 8  # and at least this far
_BELOW_FIRST = 4  # a gap below the least size counts as this many times as wide as one above


class Trial(NamedTuple):
    """One run at one size: the best value that it found and the bound that it proved, where it has them."""

    steps: int
    value: int | None
    bound: int | None = None


@dataclass(eq=False)
class SizeSearch(ABC):
    """One method's work on the sizes of one dimension.

    Attributes:
        budget: the seconds that the method can expect.
        seconds: those that it has had.
        best: the least size at which it has a checked schedule.
        failure: why it stopped, if it failed.
    """

    sizes: Sizes
    name: str
    method: Method
    budget: float

    def __post_init__(self) -> None:
        self.seconds = 0.0
        self.best: Witness | None = None
        self.trials: list[Trial] = []
        self.failure: str | None = None

    @property
    @abstractmethod
    def low(self) -> int:
        """The least size that is not refuted; one above the last if all are."""

    @abstractmethod
    def steps(self) -> Iterator[int]:
        """Do the work. It pauses before each run, and gives the size of that run."""

    @abstractmethod
    def try_size(self, steps: int, seconds: float) -> None:
        """Run the method at one size, for the best value that it can find there."""

    def _checked(self, found: Witness | None) -> Witness:
        if found is None:
            raise UnsoundResult(f"{self.name} on {self.sizes.instance.name}: a schedule fails the checker")
        return found


class Narrowing(SizeSearch):
    """An optimiser's interval, narrowed from both ends. Schedules carry up, and refutations down."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._low = 0
        self._schedules: dict[int, tuple[int, Rows]] = {}  # by size, the best value and its schedule
        self._undecided: set[int] = set()  # in runs of `_effort` seconds
        jobs = len(self.sizes.instance.jobs)
        self._effort = min(self.budget / 4, max(self.budget * _FIRST_EFFORT, jobs * _SECONDS_PER_JOB))
        self._runs_refute = jobs <= _MOST_JOBS_TO_REFUTE or self.sizes.requirement.objective.cost is not None
        self._reach = 1  # the most steps above a size that fell short at which the next schedule is sought

    @property
    def low(self) -> int:
        return max(self._low, self.sizes.low)

    @property
    def _high(self) -> int:
        return self.sizes.dimension.last + 1 if self.best is None else self.best.steps

    def steps(self) -> Iterator[int]:
        if self._can_descend():
            yield from self._descend()
        yield from self._find_a_schedule()
        yield from self._raise_bound()
        self._reach = ceil(_FIRST_REACH * self._high)
        while self.low < self._high:
            steps = self._next_size()
            yield steps
            if self.low <= steps < self._high:
                self._ask(steps, self._effort)

    def _can_descend(self) -> bool:
        sizes = self.sizes
        if len(sizes.instance.jobs) < _FEWEST_JOBS_TO_DESCEND or self.method.name not in ("auto", "search"):
            return False
        from ddcopt.search.readiness import kernels_ready  # numba is slow to load

        only_amounts_vary = not (sizes.dimension.adds_nodes or sizes.dimension.host_weights)
        return only_amounts_vary and sizes.requirement.objective is MAKESPAN and kernels_ready()

    def _descend(self) -> Iterator[int]:
        """Find prices at the capacity LP's bound, which steer one local search that lowers the size."""
        from ddcopt.search.drawing_kernel import START
        from ddcopt.search.layout import Layout, PlannedSchedule
        from ddcopt.search.makespan_search import CapacitySearch

        sizes = self.sizes
        for steps in sizes.dimension.rising():
            yield steps
            sizes.relax(steps, 2 * self._effort)
            if self.low <= steps:
                break
        if self.low >= self._high or sizes.cannot_place(self.low) or sizes.is_undecided(self.low):
            return
        yield self.low
        candidates = range(self.low, sizes.dimension.last + 1)
        clock = Clock(first_release(sizes.instance))
        run = sizes.new_run(on_clock(sizes.problem(self.low), clock), LEAST_MAKESPAN, sizes.whole.time_left)
        bounds = BoundSequence(run)
        bounds.area(_PRICE_SHARE * self.budget / 2)
        bounds.patterns(_PRICE_SHARE * self.budget - run.seconds)
        if run.certificate is not None:
            self._refute_by(clock.certificate_on_instance(run.certificate))
        if not bounds.prepare() or why_not_searchable(bounds.problem):
            return
        if bounds.rounding != Rounding():  # the layout needs a placement for a job that rounding leaves none
            run.offer_schedule(_one_after_another(run.problem))
        try:
            layout = Layout(bounds, run.should_stop, capacity_varies=True)
            search = CapacitySearch(
                layout,
                sizes.requirement.limit - clock.origin,
                lambda steps: Topology(sizes.datacenter(steps)).capacity,
                candidates,
                np.random.default_rng(run.options.seed),
                run.should_stop,
            )
        except OutOfTime:
            return
        goes_on = True
        while goes_on and self.low < self._high:
            yield search.size
            run.deadline = min(time.monotonic() + self._effort, sizes.whole.deadline)
            goes_on = search.run(self.low, run.should_stop)
            if search.best is not None and search.best < self._high:
                plans = search.plans.copy()
                plans[:, START] += clock.origin
                self._checked(self.offer(search.best, rows_of(run.problem, PlannedSchedule(layout, plans))))

    def _refute_by(self, certificate: Mapping[str, Any]) -> None:
        """Prices that refute one size often refute the next few too, which is much quicker to verify."""
        sizes = self.sizes
        if certificate["bound"] <= sizes.requirement.limit:
            return
        claim = {**certificate, "bound": sizes.requirement.limit + 1}
        survivor = self._high
        jump = 2 * ceil(_FIRST_JUMP * self.low)
        while survivor - self.low > _FINEST_JUMP * self.low and not sizes.whole.should_stop():
            steps = min(self.low + jump, (self.low + survivor) // 2)
            if verify_certificate(sizes.problem(steps), claim):
                survivor = steps
            else:
                self._refute(steps)
                jump *= 2

    def _find_a_schedule(self) -> Iterator[int]:
        sizes = self.sizes
        while self.best is None and self.low < self._high:
            for steps in sizes.dimension.rising():
                if self.best is None and self.low <= steps:
                    yield steps
                    sizes.relax(steps, 2 * self._effort)
                if self.best is None and self.low <= steps:
                    yield steps
                    self._ask(steps, self._effort)
            if self.best is None:
                self._try_harder()

    def _raise_bound(self) -> Iterator[int]:
        """The capacity LP, and then the bounds that see whole jobs, in leaps from the bottom."""
        if self.low >= self._high:
            return
        sizes = self.sizes
        survivor = self._high
        yield survivor - 1
        sizes.relax(survivor - 1, 2 * self._effort)
        question = sizes.requirement.questions[0]
        seconds = _BOUND_SHARE * self.budget if question.cost is None else 0  # a run bounds a sum as soon
        jump = ceil(_FIRST_JUMP * survivor)
        while seconds > 0 and min(survivor, self._high) - self.low > _FINEST_JUMP * survivor:
            steps = min(self.low + jump - 1, (self.low + min(survivor, self._high)) // 2)
            yield steps
            run = sizes.new_run(sizes.relaxation(steps), question, min(self._effort, seconds / 2))
            if sizes.cannot_place(steps) or (not sizes.is_undecided(steps) and refute_target(run)):
                self._refute(steps)
                self._note_trial(steps, run)
                jump *= 3
            else:
                survivor = steps
            seconds -= run.seconds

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
        self._effort = min(2 * self._effort, self.sizes.whole.options.time_limit)
        self._undecided.clear()

    def try_size(self, steps: int, seconds: float) -> None:
        self._ask(steps, seconds, stops_at_limit=False)

    def _ask(self, steps: int, seconds: float, stops_at_limit: bool = True) -> None:
        """Seek a schedule that will do at one size, or a refutation."""
        sizes = self.sizes
        if sizes.cannot_place(steps):
            self._refute(steps)
            return
        self._undecided.add(steps)
        if sizes.is_undecided(steps):
            return
        if sizes.dimension.host_weights:
            self._ask_unequal_hosts(steps, seconds)
        else:
            run = self._answer(steps, sizes.problem(steps), seconds, stops_at_limit)
            self._note_trial(steps, run)
            self._take_schedule(steps, run)
            self._take_bound(steps, run)
        if steps < self._high:
            self._reach *= 2

    def _ask_unequal_hosts(self, steps: int, seconds: float) -> None:
        """A bound on one division of the hosts' memory says nothing of the others."""
        sizes = self.sizes
        candidates = list(sizes.candidates(steps))
        for candidate in candidates:
            self._take_schedule(steps, self._answer(steps, candidate, seconds / len(candidates)))
            if self._high <= steps or sizes.whole.should_stop():
                return
        if unequal_hosts.is_small(sizes.problem(steps)):
            run = sizes.new_run(sizes.problem(steps), LEAST_MAKESPAN, seconds)
            schedule, is_refuted = unequal_hosts.decide(run, sizes.requirement)
            if schedule is not None:
                self._checked(self.offer(steps, rows_of(run.problem, schedule)))
            if is_refuted:
                self._refute(steps)
        elif sizes.requirement.objective.cost is not None:
            self._take_bound(steps, self._answer(steps, sizes.relaxation(steps), seconds / 2))

    def _answer(self, steps: int, problem: Problem, seconds: float, stops_at_limit: bool = True) -> Run:
        """Put the questions to the method, up to one that is refuted. Gives the last run.

        Each run starts from the schedule of the last, and from those of the sizes up to this one. If a
        question stays open, the last one is asked without the other limits, since it may still be refuted.
        """
        sizes = self.sizes
        questions = list(sizes.requirement.questions)
        if not stops_at_limit:
            questions[-1] = replace(questions[-1], target=None)
        smaller = [found for size, found in self._schedules.items() if size <= steps]
        starts: list[Schedule] = []
        if smaller and not sizes.dimension.host_weights:
            starts.append(rebooked(problem, min(smaller, key=lambda found: found[0])[1]))
        nearest = min(self._schedules, key=lambda size: abs(size - steps), default=None)
        end = time.monotonic() + seconds
        while True:
            question = questions.pop(0)
            run = sizes.new_run(problem, question, (end - time.monotonic()) / (2 if questions else 1))
            for schedule in starts:
                run.offer_schedule(schedule)
            run.similar_rows = () if nearest is None else self._schedules[nearest][1]
            if not run.is_answered:
                self.method.run(run)
            if not questions or run.misses_target:
                return run
            if run.is_answered:
                starts.append(run.best()[0])
            else:
                questions = [Question(questions[-1].objective, target=questions[-1].target)]

    def _note_trial(self, steps: int, run: Run) -> None:
        if run.objective is self.sizes.requirement.objective:
            self.trials.append(Trial(steps, run.value, run.lower_bound))

    def _take_schedule(self, steps: int, run: Run) -> None:
        requirement = self.sizes.requirement
        if run.value is None or run.objective is not requirement.objective:
            return
        if requirement.questions[-1].allows(run.problem, run.best()[0]):
            self._schedules[steps] = run.value, rows_of(run.problem, run.best()[0])
            if run.value <= requirement.limit:
                self._checked(self.offer(steps, self._schedules[steps][1]))

    def _take_bound(self, steps: int, run: Run) -> None:
        requirement = self.sizes.requirement
        if run.misses_target or (
            run.objective is requirement.objective and (run.lower_bound or 0) > requirement.limit
        ):
            self._refute(steps)
            self._runs_refute = True

    def offer(self, steps: int, rows: Rows) -> Witness | None:
        """Keep a schedule at the least size that holds it. Gives None if it will not do at `steps`."""
        found = self.sizes.least_witness(steps, rows, self.name)
        if found is not None and found.steps < self._high:
            self.best = found
            self._schedules[found.steps] = found.value, found.result.schedule
            self.trials.append(Trial(found.steps, found.value))
            self.require_sound()
        return found

    def _refute(self, steps: int) -> None:
        self._low = max(self._low, steps + 1)
        self.require_sound()

    def require_sound(self) -> None:
        """Raise `UnsoundResult` if a refuted size has a checked schedule."""
        if self.best is not None and self.low > self.best.steps:
            size = self.sizes.dimension.text(self.best.steps)
            raise UnsoundResult(f"{self.sizes.instance.name}: {size} was refuted, but has a checked schedule")


@dataclass(eq=False)
class Scan(SizeSearch):
    """A policy's least size. More hardware can make a policy worse, so no size speaks for any other.

    The sizes that one of the `optimisers` has refuted are left out, and they are offered its schedules.
    """

    optimisers: list[Narrowing]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._would_do: dict[int, bool] = {}  # by size that was tried

    @property
    def low(self) -> int:
        return max([self.sizes.low, *(optimiser.low for optimiser in self.optimisers)])

    @property
    def untried(self) -> int:
        """How many sizes below the least one found are neither refuted nor tried."""
        sizes = range(self.low, self._top + 1 if self.best is None else self.best.steps)
        return len(sizes) - sum(steps in sizes for steps in self._would_do)

    @property
    def least_possible(self) -> int:
        """The least size that is not refuted, and at which the policy has not been seen to fail."""
        if self.sizes.dimension.host_weights:  # it might not fail with another division of the memory
            return self.low
        return next(steps for steps in count(self.low) if self._would_do.get(steps, True))

    @property
    def fails_again(self) -> int | None:
        """The largest size that failed although a smaller one did not."""
        failed = max((steps for steps, would_do in self._would_do.items() if not would_do), default=0)
        return failed if self.best is not None and failed > self.best.steps else None

    @property
    def _top(self) -> int:
        dimension = self.sizes.dimension
        base = max(2 * self.low, dimension.present) if self.best is None else self.best.steps
        return min(dimension.last, max(dimension.present, int(_BEYOND * base), base + _FEWEST_STEPS_BEYOND))

    def steps(self) -> Iterator[int]:
        """Leap to a size that will do, then fill the gaps, densest near the least such size."""
        for steps in self.sizes.dimension.rising():
            if self.best is None and steps >= self.low:
                yield steps
                if not self.optimisers:
                    self.sizes.relax(steps, self.budget / 4)
                if steps >= self.low:
                    self.try_size(steps)
        while (size := self._next_size()) is not None:
            yield size
            self.try_size(size)

    def _next_size(self) -> int | None:
        low = self.low
        top = self._top
        least = top + 1 if self.best is None else self.best.steps
        ends = [low - 1, *sorted(steps for steps in self._would_do if low <= steps <= top), top + 1]
        gaps = [(before, after) for before, after in pairwise(ends) if after - before > 1]

        def promise(gap: tuple[int, int]) -> tuple[bool, float]:
            before, after = gap
            if self.best is None:
                return False, after - before
            if after <= least:
                return after == least, _BELOW_FIRST * (after - before) / (1 + least - after)
            return False, (after - before) / (1 + before - least)

        return sum(max(gaps, key=promise)) // 2 if gaps else None

    def try_size(self, steps: int, seconds: float = 0) -> None:
        """A policy cannot be cut short, so it gets half the time left, in case it hangs."""
        sizes = self.sizes
        if steps in self._would_do:
            return
        value = None
        would_do = False
        if sizes.cannot_place(steps):
            sizes.low = max(sizes.low, steps + 1)
        can_run = not (sizes.cannot_place(steps) or sizes.is_undecided(steps))
        for candidate in sizes.candidates(steps) if can_run else ():
            # A policy's order may go by the jobs' own weights and due times.
            problem = Problem(with_parts(candidate.instance, sizes.instance.jobs))
            run = sizes.new_run(
                problem, Question(sizes.objective), max(self.budget, sizes.whole.time_left / 2)
            )
            with stop_signals():  # a user's code never asks whether to stop, so a stop must raise
                self.method.run(run)
            if run.schedule is None and sizes.whole.should_stop():
                return
            if run.schedule is None:
                raise PolicyError(f"one run took over {run.options.time_limit:.3g} s, more than its share")
            value = sizes.requirement.value(run.schedule)
            if would_do := sizes.requirement.is_met(run.schedule):
                if self.best is None or steps <= self.best.steps:
                    self._keep(steps, run)
                break
        self._would_do[steps] = would_do
        insort(self.trials, Trial(steps, value))

    def _keep(self, steps: int, run: Run) -> None:
        rows = rows_of(run.problem, run.best()[0])
        found = self._checked(self.sizes.witness(steps, run.problem, rows, self.name))
        self.best = found._replace(result=found.result.replace(rescued=run.rescued, options=run.details))
        for optimiser in self.optimisers:
            if optimiser.best is None or steps < optimiser.best.steps:
                optimiser.offer(steps, found.result.schedule)


def _one_after_another(problem: Problem) -> list[Booking]:
    """The schedule in which each job runs alone, in its fastest placement."""
    bookings = {}
    now = 0
    for job in problem.topological_order:
        fastest = placements_of(problem).fastest(job)
        assert fastest is not None
        bookings[job] = problem.book(job, max(now, problem.release[job]), fastest)
        now = bookings[job].end
    return [bookings[job] for job in range(len(bookings))]
