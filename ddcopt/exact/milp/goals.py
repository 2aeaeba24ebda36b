"""Another objective than the makespan, and a limit on an earlier one. See models/objectives.md."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyomo.environ as pyo

from ddcopt.backends.milp import weighted_sum
from ddcopt.exact.milp.formulation import Formulation, Terms, value_of
from ddcopt.exact.milp.grid import unit_for
from ddcopt.exact.milp.time_indexed import TimeIndexed
from ddcopt.objectives.job_cost import JobCost, due_ticks

_BASE = 1024  # of the digits in which a limit on large costs is written


class Total(NamedTuple):
    """A sum over the jobs is at least `unit` times the terms plus `offset`; if `exact`, it can equal that."""

    terms: Terms
    unit: int = 1
    offset: int = 0
    exact: bool = True


class GoalRows:
    """Gives a formulation the question of its grid. The model then minimises `variable`."""

    def __init__(self, milp: Formulation) -> None:
        self._milp = milp
        question = milp.grid.question
        model = milp.model
        self._late: list[tuple[Any, Terms, int]] = []  # the binary, the job's end and its due tick
        self._carries: list[tuple[Any, Terms, int]] = []  # the carry, and the two sides of its row
        self._beaten: int | None = None
        self.variable = model.makespan
        self.total = Total([], milp.grid.tick)
        if question.costs:
            self._rows = milp.constraints("count_costs")
            model.late = pyo.VarList(domain=pyo.Binary)
            model.carry = pyo.VarList(domain=pyo.NonNegativeIntegers)
        if question.limited is not None:
            self._limit(question.limited, question.limit)
        if question.cost is not None:
            self.variable = model.total = pyo.Var(domain=pyo.NonNegativeIntegers)
            self.total = self._total(question.cost)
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
        cost = self._milp.grid.question.cost
        if cost is None or best == self._beaten:
            return False
        self._beaten = best
        self.variable.setub((best - 1 - self.total.offset) // self.total.unit)
        if not self.total.exact and cost.tariff is not None:
            self._limit(cost, best - 1)
        return True

    @contextmanager
    def for_one_solve(self) -> Iterator[None]:
        """What `require_below` and `require_at_least` ask for in this block is withdrawn at its end."""
        rows = self._rows if self._milp.grid.question.costs else {}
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
        for late, end, due in self._late:
            late.set_value(int(value_of(end) > due))
        for carry, terms, digit in self._carries:
            carry.set_value(-((digit - value_of(terms)) // _BASE))
        if self._milp.grid.question.cost is not None:
            self.variable.set_value(max(self.variable.lb, value_of(self.total.terms)))

    def _total(self, cost: JobCost) -> Total:
        milp = self._milp
        grid = self._milp.grid
        if cost.per_tick:
            ends = [term for end in milp.end for term in end]
            return Total(
                ends, cost.per_tick * grid.tick, -cost.per_tick * sum(grid.problem.release), grid.exact
            )
        if cost.if_late:
            return Total(
                [term for job in grid.jobs for term in self._lateness(job)], cost.if_late, 0, grid.exact
            )
        terms = self._placement_terms(cost)
        position = grid.question.placement_costs.index(cost)
        largest = sum(max(step.costs[position] for step in steps) for steps in grid.steps)
        unit, exact = unit_for(largest, {int(amount) for amount, _ in terms}, grid.resolution)
        return Total([(amount // unit, x) for amount, x in terms], unit, 0, exact)

    def _placement_terms(self, cost: JobCost) -> Terms:
        position = self._milp.grid.question.placement_costs.index(cost)
        taken = (pair for of_job in self._milp.steps_taken for pair in of_job)
        return [(step.costs[position], x) for step, x in taken if step.costs[position]]

    def _lateness(self, job: int) -> Terms:
        """Terms that add up to at least 1 if the job is late."""
        milp = self._milp
        grid = self._milp.grid
        due = max(-1, due_ticks(grid.problem)[job] // grid.tick)
        if due >= grid.latest_end[job]:
            return []
        if isinstance(milp, TimeIndexed):
            return [(1, x) for end, x in milp.end[job] if end > due]
        late = milp.model.late.add()
        self._late.append((late, milp.end[job], due))
        self._rows.add(weighted_sum([*milp.end[job], (due - grid.latest_end[job], late)]) <= due)
        return [(1, late)]

    def _limit(self, cost: JobCost, most: int) -> None:
        if cost.tariff is not None:
            self._limit_digit_by_digit(self._placement_terms(cost), most)
            return
        total = self._total(cost)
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
