"""The textbook continuous-time MILP: each job gets its resources from jobs that have ended, or fresh.

continuous-time.md has the form that ddcopt solves.

    python models/textbook_continuous_time.py INSTANCE
"""

import sys
from itertools import permutations

import highspy
import pyomo.environ as pyo
from pyomo.contrib.solver.solvers.highs import Highs

from ddcopt import Instance, Result
from ddcopt.exact.multimode import MultiMode


def build(data: MultiMode) -> pyo.ConcreteModel:
    jobs, resources, pairs = data.jobs, list(data.capacity), list(permutations(data.jobs, 2))
    model = pyo.ConcreteModel()
    model.x = x = pyo.Var([(j, m) for j in jobs for m in range(len(data.modes[j]))], domain=pyo.Binary)
    model.start = pyo.Var(jobs, bounds=lambda _, j: (data.release[j], data.horizon))
    model.before = pyo.Var(pairs, domain=pyo.Binary)
    model.flow = pyo.Var(pairs, resources, domain=pyo.NonNegativeReals)
    model.fresh = pyo.Var(jobs, resources, domain=pyo.NonNegativeReals)
    model.makespan = pyo.Var(domain=pyo.Integers, bounds=(0, data.horizon))
    model.objective = pyo.Objective(expr=model.makespan)

    @model.Expression(jobs)
    def end(model, j):
        return model.start[j] + sum(mode.duration * x[j, m] for m, mode in enumerate(data.modes[j]))

    @model.Expression(jobs, resources)
    def held(model, j, r):
        return sum(mode.uses.get(r, 0) * x[j, m] for m, mode in enumerate(data.modes[j]))

    @model.Constraint(jobs)
    def run_each_job_once(model, j):
        return sum(x[j, m] for m in range(len(data.modes[j]))) == 1

    @model.Constraint(pairs)
    def wait_for_earlier_jobs(model, i, j):
        # Big M is the horizon. A larger one only weakens the relaxation, and lets tolerances hide overlaps.
        return model.end[i] <= model.start[j] + data.horizon * (1 - model.before[i, j])

    @model.Constraint(pairs, resources)
    def hand_over_only_in_order(model, i, j, r):
        return model.flow[i, j, r] <= data.capacity[r] * model.before[i, j]

    @model.Constraint(jobs, resources)
    def receive_load(model, j, r):
        return model.fresh[j, r] + sum(model.flow[i, j, r] for i in jobs if i != j) == model.held[j, r]

    @model.Constraint(jobs, resources)
    def pass_on_load(model, i, r):
        return sum(model.flow[i, j, r] for j in jobs if j != i) <= model.held[i, r]

    @model.Constraint(resources)
    def draw_at_most_capacity(model, r):
        return sum(model.fresh[j, r] for j in jobs) <= data.capacity[r]

    @model.Constraint(data.precedences)
    def respect_precedence(model, i, j):
        return model.end[i] <= model.start[j]

    @model.Constraint(jobs)
    def end_by_makespan(model, j):
        return model.end[j] <= model.makespan

    return model


def solve(instance: Instance | str, time_limit: float = 60, workers: int = 1) -> Result:
    data = MultiMode(instance, "textbook-continuous-time", time_limit)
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
    modes = [data.modes[j][m] for (j, m), x in model.x.items() if x.value > 0.5]
    starts = [model.start[j].value for j in data.jobs]
    return data.rounded_result(starts, modes, answer.objective_bound)


if __name__ == "__main__":
    print(solve(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
