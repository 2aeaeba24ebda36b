"""The two MILPs, opened to a user's constraints."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyomo.environ as pyo
from pyomo.common.errors import InfeasibleConstraintException
from pyomo.core.expr import RelationalExpression, identify_variables
from pyomo.repn import generate_standard_repn

from ddcopt.backends.child import ChildDied, run_in_child
from ddcopt.backends.matrix import Matrix, matrix_of
from ddcopt.backends.milp import weighted_sum
from ddcopt.backends.milp_settings import RESOLUTION, Ending, Settings
from ddcopt.backends.run import Run
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.exact.extensible import OBJECTIVE_CHANGED, OTHER_MODEL, Extensible, Scale, as_fraction
from ddcopt.exact.milp.choices import SOURCE
from ddcopt.exact.milp.cuts import Cuts
from ddcopt.exact.milp.formulation import Terms, value_of
from ddcopt.exact.milp.goals import GoalRows
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.solving import choose_formulation
from ddcopt.exact.milp.task import refuse_too_many_placements
from ddcopt.objectives.goal import Goal
from ddcopt.objectives.goal_clock import GoalClock
from ddcopt.problem.schedule import rows_of
from ddcopt.problem.tables import Problem

_CONTINUOUS_DENOMINATOR = 1000  # an objective with continuous variables is rounded up to thousandths
_TOLERANCE = 1e-3


class ExtensibleMilp(Extensible):
    """`native` is the Pyomo model, whose own variables count their ticks from the first release."""

    def __init__(self, problem: Problem, horizon: int, goal: Goal, method: str) -> None:
        refuse_too_many_placements(problem, method)
        self._clock = GoalClock(problem, goal, keep_ticks=True)
        self._origin = origin = min(problem.release, default=0)
        grid = Grid(self._clock.problem, horizon - origin, 0, goal=self._clock.goal, every_schedule=True)
        self._milp = milp = choose_formulation(grid, method, "give a shorter horizon, or use", "cpsat")(grid)
        self._goal_rows, self._cuts = GoalRows(milp), Cuts(milp, lambda schedule: None)
        self.native = model = milp.model
        model.named = pyo.VarList(domain=pyo.NonNegativeIntegers)
        self._definitions, self._users_rows = milp.constraints("define_names"), milp.constraints("added")
        self._start = [self._named(terms, grid.horizon) for terms in milp.start]
        self._end = [self._named(terms, grid.horizon) for terms in milp.end]
        self._makespan_is_last_end()
        self.makespan = self._on_instance_clock(model.makespan)
        self._users_objective: Terms | None = None
        self._objective_as_set = model.objective.expr

    def start(self, job: int) -> Any:
        return self._on_instance_clock(self._start[job])

    def end(self, job: int) -> Any:
        return self._on_instance_clock(self._end[job])

    def uses(self, job: int, pool: int) -> Any:
        return self._named([(1, x) for step, x in self._milp.steps_taken[job] if pool in step.arc.pools], 1)

    def remote_share(self, job: int) -> Any:
        by_share: dict[Any, Terms] = defaultdict(list)
        for step, x in self._milp.steps_taken[job]:
            if step.arc.tail == SOURCE:
                by_share[step.arc.split.share].append((1, x))
        return sum(float(share) * self._named(terms, 1) for share, terms in by_share.items())

    def new_binary(self) -> Any:
        variable = self.native.named.add()
        variable.domain = pyo.Binary
        return variable

    def add(self, constraint: Any) -> Any:
        if isinstance(constraint, bool):
            constraint = self._named([], 0) >= (0 if constraint else 1)
        if not isinstance(constraint, RelationalExpression):
            raise InputError(f"a constraint compares this model's expressions, unlike {constraint!r:.80}")
        strictness = getattr(constraint, "strict", False)
        if strictness not in (False, (False, False)):
            raise InputError("a MILP takes <=, >= and ==, but not < or >")
        if any(pyo.polynomial_degree(side) not in (0, 1) for side in constraint.args):
            raise InputError("a product of two variables is not linear")
        self._require_own(identify_variables(constraint))
        return self._users_rows.add(constraint)

    def minimise(self, expression: Any) -> Scale:
        try:
            linear = generate_standard_repn(expression + 0 * self.native.makespan, quadratic=False)
        except (TypeError, AttributeError):
            linear = None
        if linear is None or not linear.is_linear():
            raise InputError(f"an objective is linear in this model's expressions, unlike {expression!s:.80}")
        factors, variables = list(map(as_fraction, linear.linear_coefs)), linear.linear_vars
        self._require_own(variables)
        denominator = math.lcm(*(factor.denominator for factor in factors))
        if not all(variable.is_integer() for variable in variables):
            denominator *= _CONTINUOUS_DENOMINATOR
        terms: Terms = [(int(factor * denominator), x) for factor, x in zip(factors, variables, strict=True)]
        total = self.native.named.add()
        total.domain = pyo.Integers
        self._definitions.add(weighted_sum([*terms, (-1, total)]) <= 0)
        self.native.objective.set_value(total)
        self._users_objective, self._objective_as_set = terms, self.native.objective.expr
        return Scale(denominator, as_fraction(linear.constant))

    def solve(self, run: Run) -> bool:
        objectives = list(self.native.component_data_objects(pyo.Objective, active=True))
        is_as_set = len(objectives) == 1 and objectives[0].expr is self._objective_as_set
        if not is_as_set or not objectives[0].is_minimizing():
            raise InputError(OBJECTIVE_CHANGED)
        try:
            with self._goal_rows.for_one_solve():
                ending = self._solve_exactly(run)
        except ChildDied as death:
            run.notes.append(f"the solver's process {death}, perhaps for lack of memory")
            return False
        if not self._is_trusted:
            run.notes.append(
                f"a MILP solver's bounds are not reliable over more than {RESOLUTION:,} ticks, so they were "
                "not used; give a shorter horizon, or use cpsat, which works in integers"
            )
        elif ending == "optimal" and not run.gap_closed:
            run.notes.append(
                "the solver's optimum is exact only within its tolerances; cpsat works in integers"
            )
        return ending == "infeasible" and self._is_trusted and run.schedule is None

    @property
    def _is_trusted(self) -> bool:
        return self._milp.grid.horizon <= RESOLUTION

    def _solve_exactly(self, run: Run) -> Ending:
        """Where amounts or costs were rounded down, cut off the solution and solve again."""
        ending, to_beat = self._solve_once(run, None), None
        while ending == "optimal" and not run.should_stop():
            if not self._cuts.exclude_overloads():
                can_limit = self._users_objective is None and run.value is not None
                if not can_limit or not self._goal_rows.require_below(run.best()[1]):
                    break
                to_beat = run.value
            ending = self._solve_once(run, to_beat)
        if ending == "infeasible" and to_beat is not None and self._is_trusted:
            run.offer_bound(to_beat, self._milp.name)
        return ending

    def _solve_once(self, run: Run, to_beat: int | None) -> Ending:
        """With `to_beat`, the model holds only the schedules of a lower value."""
        try:
            matrix, columns = matrix_of(self.native)
        except InfeasibleConstraintException:  # a row without variables
            return "infeasible"
        except ValueError as error:
            raise InputError(f"the extended model is not a MILP: {str(error)[:300]}") from None
        run.add_stats({"variables": len(columns), "constraints": matrix.rows.shape[0]})
        run.details["variables"] = len(columns)
        settings, began, endings = Settings.of(run), run.seconds, list[Ending]()

        def receive(message: tuple[str, Any]) -> None:
            match message:
                case ("values", values):
                    self._offer_solution(run, matrix, columns, matrix.rounded(values))
                case ("bound", bound) if self._is_trusted:
                    bound = self._for_run(bound)
                    run.offer_bound(bound if to_beat is None else min(bound, to_beat), self._milp.name)
                case ("stats", {"root_bound": bound}):
                    if to_beat is None:
                        run.stats["root_bound"] = self._for_run(bound)
                case ("stats", stats):
                    run.add_stats(stats)
                case ("ended", ending):
                    endings.append(ending)

        run_in_child(
            "ddcopt.backends.matrix:solve_matrix",
            (matrix, settings),
            on_message=receive,
            should_stop=lambda: settings.should_stop(run),
            grace=lambda: settings.grace(run),
        )
        run.add_stats({"solve_seconds": run.seconds - began})
        return endings[0] if endings else "stopped"

    def _offer_solution(self, run: Run, matrix: Matrix, columns: list[Any], values: Any) -> None:
        """Offer the solution as it stands, unless rounded amounts or the solver's tolerances spoil it."""
        for column, value in zip(columns, values.tolist(), strict=True):
            column.set_value(value, skip_validation=True)
        own_schedule = self._milp.literal_schedule()
        if own_schedule is None or not matrix.allows(values):
            return
        schedule = self._clock.true_schedule(own_schedule)
        if not check_schedule(run.problem.instance, rows_of(run.problem, schedule)):
            terms = self._users_objective
            users_value = None if terms is None else math.ceil(value_of(terms) - _TOLERANCE)
            run.offer_schedule(schedule, users_value, self._milp.name)

    def _for_run(self, bound: Any) -> Any:
        if self._users_objective is not None:
            return bound
        return max(0, self._clock.true_value(self._goal_rows.true_value(bound)))

    def _require_own(self, variables: Iterable[Any]) -> None:
        if any(variable.model() is not self.native for variable in variables):
            raise InputError(OTHER_MODEL)

    def _on_instance_clock(self, variable: Any) -> Any:
        return variable + self._origin if self._origin else variable

    def _named(self, terms: Terms, most: int) -> Any:
        """A whole variable that equals the terms, which keeps a user's rows short."""
        variable = self.native.named.add()
        variable.setub(most)
        self._definitions.add(weighted_sum([*terms, (-1, variable)]) == 0)
        return variable

    def _makespan_is_last_end(self) -> None:
        """Some job ends at the makespan, since a user's objective or constraint need not press it down."""
        milp = self._milp
        is_last = [self.new_binary() for _ in self._end]
        for end, binary in zip(self._end, is_last, strict=True):
            self._definitions.add(milp.model.makespan <= end + milp.grid.horizon * (1 - binary))
        self._definitions.add(sum(is_last) >= 1 if is_last else milp.model.makespan <= 0)
