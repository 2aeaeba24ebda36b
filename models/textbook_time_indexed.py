"""The textbook time-indexed MILP: x[j, m, t] is 1 if job j starts in mode m at tick t.

time-indexed.md has the form that ddcopt solves.

    python models/textbook_time_indexed.py INSTANCE
"""

import sys

import highspy
import pyomo.environ as pyo
from pyomo.contrib.solver.solvers.highs import Highs

from ddcopt import Instance, MethodRefused, Result
from ddcopt.exact.multimode import MultiMode


def build(data: MultiMode) -> pyo.ConcreteModel:
    if data.horizon * sum(map(len, data.modes)) > 1_000_000:
        raise MethodRefused("too many ticks and placements for a time-indexed model; use the method auto")
    options = {
        j: [
            (m, t)
            for m, mode in enumerate(data.modes[j])
            for t in range(data.release[j], data.horizon - mode.duration + 1)
        ]
        for j in data.jobs
    }
    model = pyo.ConcreteModel()
    model.x = x = pyo.Var([(j, m, t) for j in data.jobs for m, t in options[j]], domain=pyo.Binary)
    model.makespan = pyo.Var(domain=pyo.NonNegativeIntegers)
    model.objective = pyo.Objective(expr=model.makespan)

    @model.Expression(data.jobs)
    def start(model, j):
        return sum(t * x[j, m, t] for m, t in options[j])

    @model.Expression(data.jobs)
    def end(model, j):
        return sum((t + data.modes[j][m].duration) * x[j, m, t] for m, t in options[j])

    @model.Constraint(data.jobs)
    def run_each_job_once(model, j):
        return sum(x[j, m, t] for m, t in options[j]) == 1

    @model.Constraint(list(data.capacity), range(data.horizon))
    def respect_capacity_at_each_tick(model, r, tick):
        running = [
            mode.uses[r] * x[j, m, t]
            for j in data.jobs
            for m, mode in enumerate(data.modes[j])
            if r in mode.uses
            for t in range(tick - mode.duration + 1, tick + 1)
            if (j, m, t) in x
        ]
        return sum(running) <= data.capacity[r] if running else pyo.Constraint.Skip

    @model.Constraint(data.precedences)
    def respect_precedence(model, i, j):
        return model.end[i] <= model.start[j]

    @model.Constraint(data.jobs)
    def end_by_makespan(model, j):
        return model.end[j] <= model.makespan

    return model


def solve(instance: Instance | str, time_limit: float = 60, workers: int = 1) -> Result:
    data = MultiMode(instance, "textbook-time-indexed", time_limit)
    if data.infeasible:
        return data.no_result()
    model = build(data)
    highspy.Highs.resetGlobalScheduler(True)  # or a new number of threads silently gives no solution
    answer = Highs().solve(
        model,
        time_limit=data.time_left,
        threads=workers,
        rel_gap=0,  # the default stops early and says "optimal"
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
    )
    if answer.incumbent_objective is None:
        return data.no_result()
    answer.solution_loader.load_vars()
    chosen = [(j, m, t) for (j, m, t), x in model.x.items() if x.value > 0.5]
    starts, modes = [t for _, _, t in chosen], [data.modes[j][m] for j, m, _ in chosen]
    return data.rounded_result(starts, modes, answer.objective_bound)


if __name__ == "__main__":
    print(solve(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
