"""The problem in PyJobShop, with one mode for each placement. Its schedule goes through our checker."""

from math import ceil

import pyjobshop

from ddcopt import Instance, Result
from ddcopt.exact.multimode import MultiMode
from ddcopt.objectives import find_objective
from ddcopt.problem.tables import Problem

_WEIGHTS = {"makespan": "weight_makespan", "flow": "weight_total_flow_time", "late": "weight_tardy_jobs"}


def solve(instance: Instance, time_limit: float, workers: int, objective: str = "makespan") -> Result:
    """Listing the placements counts against the limit. PyJobShop then gives all the rest to the solver."""
    data, model = MultiMode(instance, "pyjobshop", time_limit), pyjobshop.Model()
    resources = {r: model.add_renewable(capacity) for r, capacity in data.capacity.items()}
    if objective == "makespan":
        tasks = [model.add_task(earliest_start=job.release) for job in instance.jobs]
    else:
        jobs = [model.add_job(release_date=job.release, due_date=int(job.due)) for job in instance.jobs]
        tasks = [model.add_task(job, earliest_start=job.release_date) for job in jobs]
    model.set_objective(**{_WEIGHTS[objective]: 1})
    modes = [mode for job in data.jobs for mode in data.modes[job]]
    for job in data.jobs:
        for mode in data.modes[job]:
            model.add_mode(
                tasks[job], [resources[r] for r in mode.uses], mode.duration, [*mode.uses.values()]
            )
    for earlier, later in data.precedences:
        model.add_end_before_start(tasks[earlier], tasks[later])
    found = model.solve(time_limit=data.time_left, display=False, num_workers=workers)
    if found.status not in (pyjobshop.SolveStatus.OPTIMAL, pyjobshop.SolveStatus.FEASIBLE):
        return data.no_result()
    starts, chosen = (
        [task.start for task in found.best.tasks],
        [modes[task.mode] for task in found.best.tasks],
    )
    bound = ceil(found.lower_bound - 1e-6)
    if objective == "makespan":
        return data.result(starts, chosen, bound)
    result = data.result(starts, chosen, None)
    problem, cost = Problem(instance), find_objective(objective).cost
    value = sum(cost.of_end(problem, problem.job_index[row.job], row.end) for row in result.schedule)
    status = "optimal" if value == bound else "feasible"
    return result.replace(status=status, objective=objective, value=value, value_bound=bound)
