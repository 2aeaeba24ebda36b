"""The variables of the CP-SAT model, and the ways between their values and schedules."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from ortools.sat.python.cp_model import CpModel, IntervalVar, IntVar, LinearExpr

from ddcopt.backends.cpsat import Values
from ddcopt.exact.cpsat.modes import Mode
from ddcopt.objectives.objective import EndCost, JobCost
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.tables import Booking, Footprint, Problem

Key = TypeVar("Key", bound=Hashable)


class VariableLoad(NamedTuple):
    """A load of so many `units` of an amount, for an interval."""

    interval: IntervalVar
    unit: int
    units: IntVar


class JobVariables:
    """One job's start, end and mode, within its window from `earliest` to `latest_end`."""

    workers = 1

    def __init__(self, cp: CpModel, modes: Sequence[Mode], earliest: int, latest_end: int) -> None:
        self._cp = cp
        self.modes = modes
        self.earliest = earliest
        self.latest_end = latest_end
        durations = [mode.duration for mode in modes]
        self.start = cp.new_int_var(earliest, latest_end - min(durations), "")
        self.end = cp.new_int_var(earliest + min(durations), latest_end, "")
        self.duration = cp.new_int_var(min(durations), max(*durations, *(m.stretched for m in modes)), "")
        self.chosen = [cp.new_bool_var("") for _ in modes]
        self.counts = self.chosen
        # The only interval with a variable end. Optional ones that share an end give wrong optima.
        self.interval = cp.new_interval_var(self.start, self.duration, self.end, "")
        self._any_of: dict[tuple[int, ...], IntVar] = {(n,): literal for n, literal in enumerate(self.chosen)}
        self._intervals: dict[tuple[int, ...], IntervalVar] = {}

    def choose_placement(self) -> None:
        """The job runs in exactly one mode, for that mode's duration."""
        self._cp.add_exactly_one(self.chosen)
        self._cp.add(self.duration == self._value_of(lambda mode: mode.duration))

    def modes_by(self, keys: Callable[[Mode], Iterable[Key]]) -> dict[Key, tuple[int, ...]]:
        """The numbers of the modes that have each key."""
        numbers = defaultdict(list)
        for number, mode in enumerate(self.modes):
            for key in keys(mode):
                numbers[key].append(number)
        return {key: tuple(listed) for key, listed in numbers.items()}

    def any_of(self, numbers: tuple[int, ...]) -> IntVar:
        """True exactly when one of these modes is chosen."""
        if numbers not in self._any_of:
            literal = self._any_of[numbers] = self._cp.new_bool_var("")
            self._cp.add_exactly_one([~literal, *(self.chosen[number] for number in numbers)])
        return self._any_of[numbers]

    def count(self, numbers: tuple[int, ...]) -> LinearExpr:
        """The number of workers in these modes."""
        return self.any_of(numbers)

    def least(self, amount: Callable[[Mode], int]) -> int:
        """No more than the sum of an amount over the workers, and 0 if the job may take no time."""
        return self.workers * min(amount(mode) if mode.duration else 0 for mode in self.modes)

    def loads(self) -> dict[int, LinearExpr]:
        """By resource, the amount that the job holds."""
        terms = defaultdict(list)
        for (resource, amount), numbers in self.modes_by(lambda mode: mode.loads).items():
            terms[resource].append(amount * self.any_of(numbers))
        return {resource: LinearExpr.sum(listed) for resource, listed in terms.items()}

    def cost(self, cost: JobCost, position: int) -> LinearExpr:
        """What the job pays for its placement. The cost has this position in a mode's `costs`."""
        return self._value_of(lambda mode: mode.costs[position])

    def footprint(self, numbers: Sequence[int]) -> Footprint:
        """The job's placement, given the mode of each worker."""
        return self.modes[numbers[0]].footprint

    def interval_if(self, numbers: tuple[int, ...]) -> IntervalVar:
        """Present when one of these modes is chosen, and as long as the shortest of them."""
        if numbers not in self._intervals:
            self._intervals[numbers] = self._cp.new_optional_fixed_size_interval_var(
                self.start, min(self.modes[number].duration for number in numbers), self.any_of(numbers), ""
            )
        return self._intervals[numbers]

    def _value_of(self, value: Callable[[Mode], int]) -> LinearExpr:
        """The chosen mode's value."""
        groups = self.modes_by(lambda mode: [value(mode)])
        groups.pop(0, None)
        return LinearExpr.weighted_sum([*map(self.any_of, groups.values())], [*groups])

    def hint(self, start: int, numbers: Sequence[int], whole: Mode) -> None:
        """Hint a start and the mode of each worker. Together they make up the `whole`."""
        duration = whole.duration
        for variable, value in ((self.start, start), (self.duration, duration), (self.end, start + duration)):
            self._cp.add_hint(variable, value)
        taken = set(numbers)
        for some, literal in self._any_of.items():
            self._cp.add_hint(literal, not taken.isdisjoint(some))

    def booking(self, value: Values) -> Booking:
        mode = next(mode for mode, literal in zip(self.modes, self.chosen, strict=True) if value(literal))
        return Booking(value(self.start), value(self.start) + mode.duration, mode.footprint)


class Model:
    """The CP-SAT model and its variables. `jobs` is by job number; a relaxation leaves some out."""

    def __init__(self, problem: Problem, least: int, most: int, question: Question = LEAST_MAKESPAN) -> None:
        self.problem = problem
        self.horizon = most
        self.question = question
        self.cp = CpModel()
        self.makespan = self.cp.new_int_var(least, most, "makespan")
        self.value: LinearExpr = self.makespan  # what is minimised
        self.payments: list[tuple[int, EndCost, IntVar]] = []  # a job, part of its cost, and its variable
        self.jobs: dict[int, JobVariables] = {}
        self.starts_at: dict[int, dict[int, IntVar]] = {}  # see `start_at_events`
        self.orders: dict[tuple[int, int], tuple[IntVar, ...]] = {}  # see `order_or_share`

    def schedule(self, value: Values) -> list[Booking]:
        """A solution of a model that has all the jobs."""
        return [self.jobs[job].booking(value) for job in range(len(self.problem.jobs))]
