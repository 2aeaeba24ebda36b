"""The admission model in Pyomo. This is the part that runs in the child process."""

import pyomo.environ as pyo

from ddcopt.backends.child import Send
from ddcopt.backends.milp import minimise, weighted_sum
from ddcopt.backends.milp_settings import RESOLUTION, Settings
from ddcopt.exact.admission.goals import AdmissionGoal
from ddcopt.exact.admission.packing import Packing
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.schedule import rows_of, schedule_of
from ddcopt.problem.tables import Problem


def solve_task(task: tuple[Instance, tuple[ScheduledJob, ...], AdmissionGoal, Settings], send: Send) -> None:
    """Minimise one goal from a starting schedule, and send each ("schedule", rows) and ("bound", count)."""
    instance, start_rows, goal, settings = task
    problem = Problem(instance)
    packing = Packing(problem)
    model = pyo.ConcreteModel("admission")
    model.x = x = pyo.Var(range(len(packing.options)), domain=pyo.Binary)
    model.rows = pyo.ConstraintList()
    for row in packing.rows(len(start_rows)):
        # Amounts too fine for the solver are rounded down, which only relaxes the row.
        unit = max(1, -(-row.limit // RESOLUTION))
        rounded = [factor // unit for factor, _ in row.terms]
        if any(rounded):
            total = weighted_sum(zip(rounded, (x[n] for _, n in row.terms), strict=True))
            model.rows.add(total == row.limit if row.is_equation else total <= row.limit // unit)
    constant, terms = packing.objective(goal)
    model.tally = pyo.Var(domain=pyo.NonNegativeIntegers)
    model.rows.add(weighted_sum([(1, model.tally), *((-factor, x[n]) for factor, n in terms)]) == constant)
    model.objective = pyo.Objective(expr=model.tally)
    fitting = packing.taken_in(schedule_of(problem, start_rows))
    overloads: list[list[int]] = []

    def on_solution() -> None:
        nonlocal fitting, overloads
        taken = {number for number in x if (x[number].value or 0) > 0.5}
        overloads = packing.overloads(taken)
        if not overloads:
            fitting = taken
            send(("schedule", rows_of(problem, packing.schedule(taken))))

    while True:
        for number in x:
            x[number].set_value(int(number in fitting))
        model.tally.set_value(constant + sum(factor for factor, n in terms if n in fitting))
        ending = minimise(
            model, settings, warm=True, on_solution=on_solution, on_bound=lambda count: send(("bound", count))
        )
        if ending != "optimal" or not overloads:
            return
        forbid_exact_overloads(model, overloads)


def forbid_exact_overloads(model: pyo.ConcreteModel, overloads: list[list[int]]) -> None:
    """Options that fit together only because amounts were rounded down cannot all be taken."""
    for numbers in overloads:
        model.rows.add(weighted_sum((1, model.x[number]) for number in numbers) <= len(numbers) - 1)
