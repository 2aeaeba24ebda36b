"""What the two MILPs share: a base class, four constraints, and the rows of the other objectives.

Each constraint is a heading of models/time-indexed.md and of models/continuous-time.md.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple, Self

import pyomo.environ as pyo

from ddcopt.backends.milp_solvers import weighted_sum
from ddcopt.exact.milp.grid import Grid, Step, rebuild, unit_for
from ddcopt.exact.milp.placement_graphs import SOURCE, footprint_of
from ddcopt.objectives.objective import EndCost, JobCost
from ddcopt.problem.tables import Footprint, Schedule

Terms = list[tuple[float, Any]]  # coefficient and variable
Rows = Iterator[Any]  # Pyomo's comparisons

_BASE = 1024  # of the digits in which a limit on large costs is written
_PARTS = 1024  # a coefficient is rounded down to this binary fraction, which a float holds exactly


class Formulation(ABC):
    """A Pyomo `model` of the schedules on a grid, with each job's `start` and `end` as linear terms."""

    name: str
    has_binary_per_end = False  # whether `end` has one term for each tick at which the job may end
    start: list[Terms]  # by job
    end: list[Terms]

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.model = pyo.ConcreteModel(self.name.replace("-", "_"))
        self.model.makespan = pyo.Var(domain=pyo.Integers, bounds=(grid.lower_bound, grid.horizon))
        self.model.objective = pyo.Objective(expr=self.model.makespan)
        # By job, each binary with its step.
        self.steps_taken: list[list[tuple[Step, Any]]] = [[] for _ in grid.jobs]

    @staticmethod
    @abstractmethod
    def size(grid: Grid) -> int:
        """The number of variables, counted without building them."""

    @cached_property
    def arcs_by_pool(self) -> list[dict[int, Terms]]:
        """By job and pool, the binaries of the arcs that take the pool."""
        by_job: list[dict[int, Terms]] = [defaultdict(list) for _ in self.steps_taken]
        for by_pool, taken in zip(by_job, self.steps_taken, strict=True):
            for step, x in taken:
                for pool in step.arc.pools:
                    by_pool[pool].append((1, x))
        return by_job

    def start_from(self, schedule: Schedule) -> None:
        """Give every variable the value that it has in this schedule."""
        for variable in self.model.component_data_objects(pyo.Var):
            variable.set_value(0, skip_validation=True)
        self._start_from(self.grid.locate(schedule))
        self.model.makespan.set_value(max([self.grid.lower_bound, *map(value_of, self.end)]))

    def schedule(self, starts: Sequence[float] | None = None) -> Schedule:
        """A valid schedule from the variables' values, however loosely those keep the constraints."""
        starts = starts or [value_of(terms) for terms in self.start]
        return rebuild(self.grid.problem, starts, self.footprints())

    def literal_schedule(self) -> Schedule | None:
        """The variables' own starts and placements, unchecked; None if a job has no allowed placement."""
        bookings = []
        for job, footprint in enumerate(self.footprints()):
            if footprint is None:
                return None
            start = round(value_of(self.start[job])) * self.grid.tick
            bookings.append(self.grid.problem.book(job, start, footprint))
        return bookings

    def impose(self, *constraints: Callable[[Self], Rows]) -> None:
        """Add the rows of each function to the model, under the function's name."""
        for constraint in constraints:
            rows = self.constraints(constraint.__name__)
            for row in constraint(self):
                rows.add(row)

    def constraints(self, name: str) -> pyo.ConstraintList:
        """A new, empty list of constraints in the model."""
        self.model.add_component(name, pyo.ConstraintList())
        return self.model.component(name)

    @abstractmethod
    def _start_from(self, located: list[tuple[int, list[int]]]) -> None:
        """Set the variables, given each job's start and the positions of its steps."""

    def footprints(self) -> list[Footprint | None]:
        """By job, the placement that the variables give it, if that is allowed."""
        return [
            footprint_of(self.grid.problem, (step.arc for step, x in taken if is_set(x)))
            for taken in self.steps_taken
        ]


def value_of(terms: Terms) -> Any:
    """The value of linear terms at the variables' current values."""
    return sum(coefficient * (variable.value or 0) for coefficient, variable in terms)


def is_set(binary: Any) -> bool:
    """Whether the variable holds a 1, within a solver's tolerances."""
    return (binary.value or 0) > 0.5


def negated(terms: Terms) -> Terms:
    """The linear terms with their signs reversed."""
    return [(-coefficient, variable) for coefficient, variable in terms]


def run_each_job_once(milp: Formulation) -> Rows:
    """Each job takes exactly one arc out of the source of its graph."""
    for taken in milp.steps_taken:
        yield weighted_sum((1, x) for step, x in taken if step.arc.tail == SOURCE) == 1


def respect_precedence(milp: Formulation) -> Rows:
    """A job starts no earlier than each of its predecessors ends."""
    for job, predecessors in enumerate(milp.grid.problem.predecessors):
        for earlier in predecessors:
            yield weighted_sum(milp.end[earlier] + negated(milp.start[job])) <= 0


def end_by_makespan(milp: Formulation) -> Rows:
    """Each job without a successor ends by the makespan."""
    for job, successors in enumerate(milp.grid.problem.successors):
        if not successors:
            yield weighted_sum([*milp.end[job], (-1, milp.model.makespan)]) <= 0


def fit_areas_in_makespan(milp: Formulation) -> Rows:
    """Redundant: no resource gives more than its capacity times the makespan."""
    capacity = milp.grid.capacity
    areas: dict[int, Terms] = defaultdict(list)
    for step, x in (pair for taken in milp.steps_taken for pair in taken):
        for resource, load in step.loads.items():
            areas[resource].append((load * step.duration * _PARTS // capacity[resource] / _PARTS, x))
    for area in areas.values():
        yield weighted_sum([*area, (-1, milp.model.makespan)]) <= 0


class Total(NamedTuple):
    """A sum over the jobs is at least `unit` times the terms plus `offset`; if `exact`, it can equal that."""

    terms: Terms
    unit: int = 1
    offset: int = 0
    exact: bool = True


class ObjectiveRows:
    """Gives a formulation the objective and the limit of its grid's question. See models/objectives.md.

    The model then minimises `variable`.
    """

    def __init__(self, milp: Formulation) -> None:
        self._milp = milp
        self._question = question = milp.grid.question
        model = milp.model
        # A job, a part of its cost, and the variable that holds that part in some unit above some least.
        self._payments: list[tuple[int, EndCost, Any, int, int]] = []
        self._carries: list[tuple[Any, Terms, int]] = []  # the carry, and the two sides of its row
        self._beaten: int | None = None
        self.variable = model.makespan
        self.total = Total([], milp.grid.tick)
        if question.costs:
            self._rows = milp.constraints("count_costs")
            model.paid = pyo.VarList(domain=pyo.NonNegativeIntegers)
            model.carry = pyo.VarList(domain=pyo.NonNegativeIntegers)
        if question.limited is not None:
            self._limit(question.limited, question.limit)
        if question.cost is not None:
            self.variable = model.total = pyo.Var(domain=pyo.NonNegativeIntegers)
            self.total = self._rounded_total(question.cost)
            self._rows.add(weighted_sum([*self.total.terms, (-1, self.variable)]) <= 0)
            model.objective.set_value(self.variable)

    def true_value(self, value: Any) -> Any:
        """What a value of `variable` stands for, at the least."""
        return self.total.unit * value + self.total.offset

    def require_at_least(self, bound: int) -> None:
        """Tell the solver of a known lower bound on the objective, where rounding does not blur it."""
        if self.total.exact:
            self.variable.setlb(max(self.variable.lb, -((self.total.offset - bound) // self.total.unit)))

    def require_below(self, best: int) -> bool:
        """Keep only the solutions with a sum below `best`. False if that says nothing new."""
        cost = self._question.cost
        if cost is None or best == self._beaten:
            return False
        self._beaten = best
        self.variable.setub((best - 1 - self.total.offset) // self.total.unit)
        if not self.total.exact and self._is_in_binaries(cost):
            self._limit(cost, best - 1)
        return True

    @contextmanager
    def for_one_solve(self) -> Iterator[None]:
        """What `require_below` and `require_at_least` ask for in this block is withdrawn at its end."""
        rows = self._rows if self._question.costs else {}
        earlier = set(rows)
        bounds = self.variable.bounds
        try:
            yield
        finally:
            for number in set(rows) - earlier:
                rows[number].deactivate()
            self.variable.bounds = bounds
            self._beaten = None

    def complete_start(self) -> None:
        """Give its own variables their values, once the formulation's hold a schedule."""
        for job, part, paid, unit, least in self._payments:
            paid.set_value((part.at(value_of(self._milp.end[job]) * self._milp.grid.tick) - least) // unit)
        for carry, terms, digit in self._carries:
            carry.set_value(-((digit - value_of(terms)) // _BASE))
        if self._question.cost is not None:
            self.variable.set_value(max(self.variable.lb, ceil(value_of(self.total.terms))))

    def _is_in_binaries(self, cost: JobCost) -> bool:
        return cost.tariff is not None or self._milp.has_binary_per_end

    def _rounded_total(self, cost: JobCost) -> Total:
        """The sum in a unit that is large enough for the solver to tell its values apart."""
        grid = self._milp.grid
        terms, _, offset, is_exact = self._total(cost)
        if cost.tariff is None:
            largest = max((amount * x.ub for amount, x in terms), default=0)
        else:
            position = self._question.placement_costs.index(cost)
            largest = sum(
                job.workers * max(step.costs[position] for step in steps)
                for job, steps in zip(grid.problem.jobs, grid.steps, strict=True)
            )
        unit, divides = unit_for(largest, {int(amount) for amount, _ in terms}, grid.resolution)
        if divides or self._is_in_binaries(cost):
            return Total([(amount // unit, x) for amount, x in terms], unit, offset, is_exact and divides)
        # Whole coefficients would lose too much of a large variable. The sum is rounded up to a whole unit.
        terms = [(amount * _PARTS // unit / _PARTS, x) for amount, x in terms]
        return Total(terms, unit, offset - (unit - 1), exact=False)

    def _total(self, cost: JobCost) -> Total:
        """The sum in its own unit, with whole coefficients of any size."""
        milp = self._milp
        if cost.tariff is not None:
            position = self._question.placement_costs.index(cost)
            taken = (pair for of_job in milp.steps_taken for pair in of_job)
            return Total([(step.costs[position], x) for step, x in taken if step.costs[position]])
        terms: Terms = []
        offset = 0
        is_exact = milp.grid.exact
        for job, end_cost in enumerate(cost.end_costs(milp.grid.problem)):
            for part in self._parts_of(job, end_cost):
                terms += [(end_cost.weight * amount, x) for amount, x in part.terms if amount]
                offset += end_cost.weight * part.offset
                is_exact &= part.exact
        return Total(terms, 1, offset, is_exact)

    def _parts_of(self, job: int, end_cost: EndCost) -> Iterator[Total]:
        """The parts of what the job would pay for its end if its weight were 1."""
        milp = self._milp
        grid = milp.grid
        if not end_cost.weight:
            return
        end_cost = end_cost._replace(weight=1)
        if milp.has_binary_per_end:
            least = end_cost.at((grid.earliest[job] + grid.shortest[job]) * grid.tick)
            yield Total(
                [(end_cost.at(int(end) * grid.tick) - least, x) for end, x in milp.end[job]], 1, least
            )
            return
        yield self._rising_part(job, end_cost._replace(step=0))
        due = max(-1, end_cost.origin // grid.tick)
        if end_cost.step and due < grid.latest_end[job]:
            late = self._new_payment(job, EndCost(1, end_cost.origin, step=1))
            late.domain = pyo.Binary
            self._rows.add(weighted_sum([*milp.end[job], (due - grid.latest_end[job], late)]) <= due)
            yield Total([(end_cost.step, late)])

    def _rising_part(self, job: int, rising: EndCost) -> Total:
        """A cost of weight 1 that has no step, in a model where the job's end is one variable."""
        grid = self._milp.grid
        [(_, end)] = self._milp.end[job]
        slope = Fraction(rising.slope)
        least = rising.at(end.lb * grid.tick)
        if least == rising.at(end.ub * grid.tick):
            return Total([], 1, least)
        if slope.denominator == 1 and slope * (end.lb * grid.tick - rising.origin) == least:
            return Total([(int(slope) * grid.tick, end)], 1, -int(slope) * rising.origin)
        unit, _ = unit_for(ceil(slope * grid.tick * end.ub), [1], grid.resolution)
        paid = self._new_payment(job, rising, unit, least)
        allowance = (slope * rising.origin + least + unit - 1) / unit  # so that `paid` is rounded down
        self._rows.add(weighted_sum([(float(slope * grid.tick / unit), end), (-1, paid)]) <= float(allowance))
        return Total([(unit, paid)], 1, least, unit == 1 and slope.denominator <= grid.resolution)

    def _new_payment(self, job: int, part: EndCost, unit: int = 1, least: int = 0) -> Any:
        """A variable for what the job pays of this part beyond `least`, in whole units."""
        grid = self._milp.grid
        paid = self._milp.model.paid.add()
        paid.setub((part.at(grid.latest_end[job] * grid.tick) - least) // unit)
        self._payments.append((job, part, paid, unit, least))
        return paid

    def _limit(self, cost: JobCost, most: int) -> None:
        if self._is_in_binaries(cost):
            total = self._total(cost)
            self._limit_digit_by_digit(total.terms, most - total.offset)
        else:  # the cuts make up for the rounding
            total = self._rounded_total(cost)
            self._add_row(total.terms, (most - total.offset) // total.unit)

    def _limit_digit_by_digit(self, terms: Terms, most: int) -> None:
        """The terms add up to at most `most`. As in written addition, no row has a large number to blur."""
        carried: Terms = []
        while any(amount >= _BASE for amount, _ in terms):
            digits = [(amount % _BASE, x) for amount, x in terms] + carried
            carry = self._milp.model.carry.add()
            self._carries.append((carry, digits, most % _BASE))
            self._add_row([*digits, (-_BASE, carry)], most % _BASE)
            terms = [(amount // _BASE, x) for amount, x in terms]
            most = most // _BASE
            carried = [(1, carry)]
        self._add_row(terms + carried, most)

    def _add_row(self, terms: Terms, most: int) -> None:
        if any(amount for amount, _ in terms):
            self._rows.add(weighted_sum(terms) <= most)
