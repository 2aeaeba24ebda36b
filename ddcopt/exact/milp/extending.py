"""The two MILPs, opened to a user's constraints."""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.common.errors import InfeasibleConstraintException
from pyomo.core.base.label import ShortNameLabeler, cpxlp_label_from_name
from pyomo.core.expr import RelationalExpression, identify_variables
from pyomo.opt import ProblemFormat
from pyomo.repn import generate_standard_repn

from ddcopt.backends.milp import (
    RESOLUTION,
    SOLVE_MATRIX,
    Ending,
    Handlers,
    Matrix,
    Settings,
    solve_milp,
)
from ddcopt.backends.milp_solvers import matrix_of, weighted_sum
from ddcopt.backends.run import Run
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.exact.extensible import (
    OBJECTIVE_CHANGED,
    OTHER_MODEL,
    Extensible,
    Restriction,
    Scale,
    as_fraction,
    forbid_truth_value,
)
from ddcopt.exact.milp.formulation import Formulation, ObjectiveRows, Terms, value_of
from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.model_file import Names, plain_names
from ddcopt.exact.milp.placement_graphs import SOURCE, refuse_too_many_placements
from ddcopt.exact.milp.solving import Cuts, choose_formulation
from ddcopt.objectives.question import Question, own_clock
from ddcopt.problem.tables import Problem, rows_of

Definition = Callable[[Formulation], Terms]

_CONTINUOUS_DENOMINATOR = 1000  # an objective with continuous variables is rounded up to thousandths
_TOLERANCE = 1e-3  # by which a user's objective may lie above the whole number that it stands for
_ROW_TOLERANCE = 1e-4  # by which a solution may break a row once its integers are rounded
_LONGEST_LABEL = 95  # CBC allows 100 characters, and Pyomo adds 5 to a row's
_USERS_MODELS = forbid_truth_value(
    RelationalExpression, lambda comparison: (variable.model() for variable in identify_variables(comparison))
)


class ExtensibleMilp(Extensible):
    """`native` is the Pyomo model, whose variables count their ticks from the first release.

    A user's rows are written in named variables. The formulation is a block that defines them, so a file
    can have an exact formulation in place of one that was rounded for the solver.
    """

    def __init__(self, problem: Problem, horizon: int, question: Question, method: str) -> None:
        refuse_too_many_placements(problem, method)
        self._shifted = own_clock(problem, question, keep_ticks=True)
        self._origin = min(problem.release, default=0)
        self._horizon = horizon - self._origin
        grid = self._grid(RESOLUTION)
        kind = choose_formulation(grid, method, "give a shorter horizon, or use", "build_model's cpsat")
        self.name = kind.name
        self._is_trusted = grid.horizon <= RESOLUTION  # whether a solver's bounds can be used
        self._milp = kind(grid)
        self.native = model = pyo.ConcreteModel(self._milp.model.name)
        _USERS_MODELS.add(model)
        model.named = pyo.VarList(domain=pyo.NonNegativeIntegers)
        model.added = pyo.ConstraintList()
        self._names = Names(problem)
        self._named: dict[str, tuple[Any, Definition | None]] = {}
        self._objective_rows = self._attach(self._milp, "ddcopt_formulation")
        self._cuts = Cuts(self._milp, lambda schedule: None)
        model.objective = pyo.Objective(expr=self._objective_rows.variable)
        self.makespan = self._time("makespan", lambda milp: [(1, milp.model.makespan)])
        self._makespan_is_last_end([self.end(job) for job in grid.jobs])
        self._users_objective: Terms | None = None
        self._users_expression: Any = None
        self._users_objective_rows: list[Any] = []
        self._objective_as_set = model.objective.expr

    def start(self, job: int) -> Any:
        return self._time(f"start({self._names.jobs[job]})", lambda milp: milp.start[job])

    def end(self, job: int) -> Any:
        return self._time(f"end({self._names.jobs[job]})", lambda milp: milp.end[job])

    def uses(self, job: int, pool: int) -> Any:
        def arcs_on_pool(milp: Formulation) -> Terms:
            return milp.arcs_by_pool[job].get(pool, [])

        indices = f"({self._names.jobs[job]},{self._names.pools[pool]})"
        name = f"uses{indices}"
        workers = self._shifted.problem.jobs[job].workers
        if workers == 1:
            return self._variable(name, 1, arcs_on_pool)
        if name not in self._named:
            count = self._variable(f"workers_on{indices}", workers, arcs_on_pool)
            has_any = self.new_binary()
            self.native.added.add(has_any <= count)
            self.native.added.add(count <= workers * has_any)
            self._named[name] = (has_any, None)
        return self._named[name][0]

    def remote_share(self, job: int) -> Any:
        workers = self._shifted.problem.jobs[job].workers

        def arcs_at(share: Any, milp: Formulation) -> Terms:
            at_share = ((step.arc, x) for step, x in milp.steps_taken[job] if step.arc.split.share == share)
            return [(1, x) for arc, x in at_share if (arc.pools if workers > 1 else arc.tail == SOURCE)]

        name = self._names.jobs[job]
        return sum(
            float(share)
            / workers
            * self._variable(f"has_share({name},{share:f})", workers, partial(arcs_at, share))
            for share in self._shifted.problem.shape_of[job].shares
        )

    def new_binary(self) -> Any:
        variable = self.native.named.add()
        variable.domain = pyo.Binary
        return variable

    def add(self, constraint: Any) -> Any:
        if isinstance(constraint, bool):
            constraint = self._variable("zero", 0, lambda milp: []) >= (0 if constraint else 1)
        if not isinstance(constraint, RelationalExpression):
            raise InputError(f"a constraint compares this model's expressions, unlike {constraint!r:.80}")
        if getattr(constraint, "strict", False) not in (False, (False, False)):
            raise InputError("a MILP takes <=, >= and ==, but not < or >")
        if any(pyo.polynomial_degree(side) not in (0, 1) for side in constraint.args):
            raise InputError("a product of two variables is not linear")
        self._require_own(identify_variables(constraint))
        return self.native.added.add(constraint)

    def minimise(self, expression: Any) -> Scale:
        try:
            linear = generate_standard_repn(expression + 0 * self.makespan, quadratic=False)
        except (TypeError, AttributeError):
            linear = None
        if linear is None or not linear.is_linear():
            raise InputError(f"an objective is linear in this model's expressions, unlike {expression!s:.80}")
        factors = list(map(as_fraction, linear.linear_coefs))
        variables = linear.linear_vars
        self._require_own(variables)
        denominator = math.lcm(*(factor.denominator for factor in factors))
        if not all(variable.is_integer() for variable in variables):
            denominator *= _CONTINUOUS_DENOMINATOR
        terms: Terms = [(int(factor * denominator), x) for factor, x in zip(factors, variables, strict=True)]
        total = self.native.named.add()
        total.domain = pyo.Integers
        self._users_objective_rows.append(self.native.added.add(weighted_sum([*terms, (-1, total)]) <= 0))
        self.native.objective.set_value(total)
        self._users_objective = terms
        self._users_expression = expression
        self._objective_as_set = self.native.objective.expr
        return Scale(denominator, as_fraction(linear.constant))

    def solve(self, run: Run, restrictions: Sequence[Restriction], bound: int | None) -> bool:
        self._require_objective_as_set()
        with self._objective_rows.for_one_solve():
            if bound is not None:
                self._objective_rows.require_at_least(self._shifted.clock.bound_from_instance(bound))
            for restriction in restrictions:
                if run.schedule is None and not run.should_stop():
                    self._solve_restricted(run, restriction)
            if run.should_stop():
                return False
            ending = self._solve_exactly(run)
        if not self._is_trusted and not run.is_answered:
            run.notes.append(
                f"a MILP solver's bounds are not reliable over more than {RESOLUTION:,} ticks, so they were "
                "not used; give a shorter horizon, or use cpsat, which works in integers"
            )
        elif ending == "optimal" and not run.is_answered:
            run.notes.append(
                "the solver's optimum is exact only within its tolerances; cpsat works in integers"
            )
        return ending == "infeasible" and self._is_trusted and run.schedule is None

    def write(self, path: Path) -> None:
        self._require_objective_as_set()
        is_rounded = not (self._milp.grid.exact and self._objective_rows.total.exact)
        if is_rounded or self._origin + self._horizon > RESOLUTION:
            warnings.warn(
                "the model is exact, but its numbers are too fine for the usual tolerances of a MILP solver, "
                "which may call a wrong answer optimal",
                stacklevel=3,
            )
        stated = self._stated_variables()
        milp = self._milp
        objective_rows = self._objective_rows
        left_out = [self.native.objective, *self._users_objective_rows]
        with ExitStack() as afterwards:
            if is_rounded:
                left_out.append(milp.model)
                milp = type(milp)(self._grid(math.inf))
                objective_rows = self._attach(milp, "ddcopt_unrounded")
                afterwards.callback(self.native.del_component, milp.model)
            for component in left_out:
                component.deactivate()
                afterwards.callback(component.activate)
            self.native.ddcopt_file = pyo.Block()
            afterwards.callback(self.native.del_component, self.native.ddcopt_file)
            labels = self._complete_for_file(self.native.ddcopt_file, stated, objective_rows)
            labels.update(_formulation_labels(milp, self._names))
            _write_with_labels(self.native, path, labels)

    def _stated_variables(self) -> dict[str, Any]:
        """Name all that a file offers. The answer has those that are expressions here, by their names."""
        stated = {"makespan": self.makespan}
        for job, name in enumerate(self._names.jobs):
            stated[f"start({name})"] = self.start(job)
            stated[f"end({name})"] = self.end(job)
            stated[f"remote_share({name})"] = self.remote_share(job)
            # Also those that are always 0, since a solver takes an unknown name for a new variable.
            for pool in range(len(self._names.pools)):
                self.uses(job, pool)
        for job in self._milp.grid.gangs:
            self._name_workers(job)
        return {name: expression for name, expression in stated.items() if name not in self._named}

    def _name_workers(self, job: int) -> None:
        """Name the number of a gang's workers in each placement, from which a solution is read back."""

        @cache
        def seats(milp: Formulation) -> dict[str, Terms]:
            by_name: dict[str, Terms] = defaultdict(list)
            for step, x in milp.steps_taken[job]:
                if step.arc.pools:
                    by_name[self._names.worker(step.arc.split.share, step.arc.pools)].append((1, x))
            return by_name

        def seats_in(placement: str, milp: Formulation) -> Terms:
            return seats(milp)[placement]

        workers = self._shifted.problem.jobs[job].workers
        for placement in seats(self._milp):
            name = f"workers({self._names.jobs[job]},{placement})"
            self._variable(name, workers, partial(seats_in, placement))

    def _complete_for_file(
        self, block: Any, stated: dict[str, Any], objective_rows: ObjectiveRows
    ) -> ComponentMap:
        """Give the stated expressions variables and the objective its own unit, and return the labels."""
        labels = ComponentMap((variable, name) for name, (variable, _) in self._named.items())
        block.stated = pyo.VarList(domain=pyo.NonNegativeReals)
        block.define_stated = pyo.ConstraintList()
        for name, expression in stated.items():
            variable = block.stated.add()
            labels[variable] = name
            block.define_stated.add(variable == expression)
        if self._users_expression is not None:
            objective = self._users_expression
        elif self._shifted.question.cost is None:
            objective = self.makespan
        else:
            objective = objective_rows.true_value(objective_rows.variable)
        block.objective = pyo.Objective(expr=objective)
        return labels

    def _grid(self, resolution: float) -> Grid:
        return Grid(
            self._shifted.problem, self._horizon, 0, resolution, self._shifted.question, every_schedule=True
        )

    def _attach(self, milp: Formulation, name: str) -> ObjectiveRows:
        """Make the formulation a block of `native` that defines the named variables."""
        objective_rows = ObjectiveRows(milp)
        milp.model.del_component(milp.model.objective)
        self.native.add_component(name, milp.model)
        milp.constraints("define_names")
        for variable, definition in self._named.values():
            if definition is not None:
                _define(variable, definition, milp)
        return objective_rows

    def _require_objective_as_set(self) -> None:
        objectives = list(self.native.component_data_objects(pyo.Objective, active=True))
        is_as_set = len(objectives) == 1 and objectives[0].expr is self._objective_as_set
        if not is_as_set or not objectives[0].is_minimizing():
            raise InputError(OBJECTIVE_CHANGED)

    def _solve_restricted(self, run: Run, restriction: Restriction) -> None:
        """Let HiGHS complete or repair a known schedule. A solver drops a start that breaks any row."""
        milp = self._milp
        variables = list(milp.model.component_data_objects(pyo.Var))
        if any(variable.fixed for variable in variables):  # by the user, whose values must stay
            return
        assert self._shifted.schedule_in is not None
        milp.start_from(self._shifted.schedule_in(restriction.schedule))
        self._objective_rows.complete_start()
        fixed = [variable for variable in variables if variable.is_binary() and restriction.keeps_times]
        for job in restriction.jobs:
            taken = {id(step) for step, x in milp.steps_taken[job] if x.value}
            fixed += [x for step, x in milp.steps_taken[job] if id(step) not in taken]
        deadline = time.time() + restriction.share * run.time_left
        try:
            for variable in fixed:
                variable.fix()
            self._call_solver(
                run, {}, settings=Settings("highs", deadline, run.options.workers, run.options.seed)
            )
        finally:
            for variable in fixed:
                variable.unfix()

    def _solve_exactly(self, run: Run) -> Ending:
        """Where amounts or costs were rounded down, cut off the solution and solve again."""
        ending = self._solve_once(run, None)
        to_beat = None
        while ending == "optimal" and not run.should_stop():
            if not self._cuts.exclude_overloads():
                can_limit = self._users_objective is None and run.value is not None
                if not can_limit or not self._objective_rows.require_below(run.best()[1]):
                    break
                to_beat = run.value
            ending = self._solve_once(run, to_beat)
        if ending == "infeasible" and to_beat is not None and self._is_trusted:
            run.offer_bound(to_beat, self.name)
        return ending

    def _solve_once(self, run: Run, to_beat: int | None) -> Ending:
        """With `to_beat`, the model holds only the schedules of a lower value."""

        def offer_bound(bound: int) -> None:
            if self._is_trusted:
                bound = self._for_run(bound)
                run.offer_bound(bound if to_beat is None else min(bound, to_beat), self.name)

        handlers: dict[str, Any] = {"bound": offer_bound}
        if to_beat is None:
            handlers["root_bound"] = lambda bound: run.stats.update(root_bound=self._for_run(bound))
        return self._call_solver(run, handlers, warm=run.schedule is not None and to_beat is None)

    def _call_solver(
        self, run: Run, handlers: Handlers, warm: bool = False, settings: Settings | None = None
    ) -> Ending:
        """Offer the solutions to the run. If `warm`, the variables hold one to start from."""
        try:
            matrix, columns = matrix_of(self.native)
        except InfeasibleConstraintException:  # a row without variables
            return "infeasible"
        except ValueError as error:
            raise InputError(f"the extended model is not a MILP: {str(error)[:300]}") from None
        if settings is None:
            run.details["variables"] = len(columns)
        if warm:
            matrix = matrix._replace(start=[column.value or 0 for column in columns])
        handlers = {**handlers, "solution": partial(self._offer_solution, run, matrix, columns)}
        return solve_milp(run, SOLVE_MATRIX, matrix, handlers, settings=settings)

    def _offer_solution(self, run: Run, matrix: Matrix, columns: list[Any], values: Any) -> None:
        """Offer the solution as it stands, unless rounded amounts or the solver's tolerances spoil it."""
        values = np.where(matrix.is_integer, np.round(values), values)
        for column, value in zip(columns, values.tolist(), strict=True):
            column.set_value(value, skip_validation=True)
        own_schedule = self._milp.literal_schedule()
        totals = matrix.rows @ values  # rounding can break a row that has a large coefficient
        excess = np.maximum(matrix.lower - totals, totals - matrix.upper)
        if own_schedule is None or np.any(excess > _ROW_TOLERANCE):
            return
        assert self._shifted.schedule_out is not None
        schedule = self._shifted.schedule_out(own_schedule)
        if not check_schedule(run.problem.instance, rows_of(run.problem, schedule)):
            terms = self._users_objective
            users_value = None if terms is None else math.ceil(value_of(terms) - _TOLERANCE)
            run.offer_schedule(schedule, users_value, self.name)

    def _for_run(self, bound: Any) -> Any:
        if self._users_objective is not None:
            return bound
        return max(0, self._shifted.clock.to_instance(self._objective_rows.true_value(bound)))

    def _require_own(self, variables: Iterable[Any]) -> None:
        if any(variable.model() is not self.native for variable in variables):
            raise InputError(OTHER_MODEL)

    def _time(self, name: str, definition: Definition) -> Any:
        """A tick on the instance's clock. The variable behind it stays small, however late that clock is."""
        if self._origin:
            return self._variable(f"shifted_{name}", self._horizon, definition) + self._origin
        return self._variable(name, self._horizon, definition)

    def _variable(self, name: str, most: int, definition: Definition) -> Any:
        """A whole variable that equals some terms of the formulation, which keeps a user's rows short."""
        if name not in self._named:
            variable = self.native.named.add()
            variable.setub(most)
            self._named[name] = (variable, definition)
            _define(variable, definition, self._milp)
        return self._named[name][0]

    def _makespan_is_last_end(self, ends: list[Any]) -> None:
        """Some job ends at the makespan, since a user's objective or constraint need not press it down."""
        self.native.ends_last = is_last = pyo.Var(range(len(ends)), domain=pyo.Binary)
        self.native.makespan_is_last_end = rows = pyo.ConstraintList()
        for job, end in enumerate(ends):
            rows.add(self.makespan <= end + self._horizon * (1 - is_last[job]))
        rows.add(sum(is_last.values()) >= 1 if ends else self.makespan <= 0)


def _define(variable: Any, definition: Definition, milp: Formulation) -> None:
    milp.model.define_names.add(weighted_sum([*definition(milp), (-1, variable)]) == 0)


def _formulation_labels(milp: Formulation, names: Names) -> Iterator[tuple[Any, str]]:
    """Each variable of a formulation that is indexed by jobs or resources, with its name in a file."""
    problem = milp.grid.problem
    jobs = names.jobs
    resources = plain_names([problem.topology.resource_name(r) for r in range(len(problem.capacity))])
    for (job, number, *tick), x in milp.model.x.items():
        pools = [names.pools[pool] for pool in milp.grid.steps[job][number].arc.pools]
        yield x, _indexed("x", [jobs[job], "_".join([str(number), *pools]), *tick])
    meanings: dict[str, list[Sequence[object]]] = {
        "start": [jobs],
        "end": [jobs],
        "before": [jobs, jobs],
        "flow": [jobs, jobs, resources],
        "fresh": [jobs, resources],
        "load_on": [resources, range(milp.grid.horizon + 1)],
    }
    for name, meaning in meanings.items():
        prefix = "grid_" if len(meaning) == 1 else ""  # `start` and `end` are the user's
        for index, variable in getattr(milp.model, name, {}).items():
            numbers = index if isinstance(index, tuple) else (index,)
            yield variable, _indexed(prefix + name, map(getitem, meaning, numbers))
    yield milp.model.makespan, "grid_makespan"


def _indexed(name: str, parts: Iterable[object]) -> str:
    return f"{name}({','.join(map(str, parts))})"


def _write_with_labels(model: Any, path: Path, labels: ComponentMap) -> None:
    """Components without a label keep their own names, made unique and short enough."""

    def wished_label(component: Any) -> str:
        block = component.parent_block()  # Pyomo's variable for a constant has none
        if block is not None and not block.active:
            raise ValueError(f"a row has the variable {component.name} of a block that is left out")
        return labels.get(component) or cpxlp_label_from_name(component.local_name)

    shorten = ShortNameLabeler(
        _LONGEST_LABEL, "_", labeler=wished_label, prefix="x_", caseInsensitive=True, legalRegex="[A-Za-z]"
    )
    unique = ComponentMap((variable, shorten(variable)) for variable in labels)  # these have the first choice
    options: dict[str, Any] = {"labeler": lambda component: unique.get(component) or shorten(component)}
    is_mps = path.suffix.lower() == ".mps"
    if is_mps:
        options["skip_objective_sense"] = True
    try:
        model.write(
            str(path), format=ProblemFormat.mps if is_mps else ProblemFormat.cpxlp, io_options=options
        )
    except (ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"the extended model cannot be written as a MILP: {str(error)[:300]}") from None
