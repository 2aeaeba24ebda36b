"""The textbook CP-SAT model: an optional interval for each placement, a cumulative for each resource.

It has no warm start, no bound, no redundant constraint and no symmetry breaking; cpsat.md adds those.

    python models/textbook_cpsat.py INSTANCE
"""

import sys

from ortools.sat.python import cp_model

from ddcopt import Instance, Result
from ddcopt.exact.multimode import MultiMode


def solve(instance: Instance | str, time_limit: float = 60, workers: int = 1) -> Result:
    """The time limit includes building. Raises `MethodRefused` if there are too many placements to list."""
    data = MultiMode(instance, "textbook-cpsat", time_limit)
    if data.infeasible:
        return data.no_result()

    model = cp_model.CpModel()
    makespan = model.new_int_var(0, data.horizon, "makespan")
    start = [model.new_int_var(data.release[j], data.horizon, f"start{j}") for j in data.jobs]
    end = [model.new_int_var(0, data.horizon, f"end{j}") for j in data.jobs]
    x = [[model.new_bool_var("") for _ in data.modes[j]] for j in data.jobs]
    intervals = {r: [] for r in data.capacity}
    amounts = {r: [] for r in data.capacity}

    for j in data.jobs:
        if not data.time_left:
            return data.no_result()
        # Each job runs in one mode, lasts as long as that mode takes, and ends by the makespan.
        model.add_exactly_one(x[j])
        durations = [mode.duration for mode in data.modes[j]]
        model.add(end[j] == start[j] + cp_model.LinearExpr.weighted_sum(x[j], durations))
        model.add(end[j] <= makespan)
        for mode, chosen in zip(data.modes[j], x[j], strict=True):
            # Of fixed size: when optional intervals share an end, CP-SAT can call a wrong answer optimal.
            interval = model.new_optional_fixed_size_interval_var(start[j], mode.duration, chosen, "")
            for r, amount in mode.uses.items():
                intervals[r].append(interval)
                amounts[r].append(amount)

    # Each pool, local memory and link stays within its capacity at every moment.
    for r, capacity in data.capacity.items():
        model.add_cumulative(intervals[r], amounts[r], capacity)

    for i, j in data.precedences:
        model.add(end[i] <= start[j])

    model.minimize(makespan)

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = data.time_left
    solver.parameters.num_workers = workers
    solver.parameters.presolve_inclusion_work_limit = 0  # wrong optima on long durations without this
    solver.parameters.catch_sigint_signal = False  # its handler would outlive the solve
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return data.no_result()
    modes = [data.modes[j][[*map(solver.value, x[j])].index(1)] for j in data.jobs]
    return data.result([*map(solver.value, start)], modes, round(solver.best_objective_bound))


if __name__ == "__main__":
    print(solve(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
