"""The problem in PyJobShop, with one mode for each placement. Its schedule goes through our checker."""

from math import ceil

import pyjobshop

from ddcopt import Instance, Result
from ddcopt.exact.multimode import MultiMode


def solve(instance: Instance, time_limit: float, workers: int) -> Result:
    """Listing the placements counts against the limit. PyJobShop then gives all the rest to the solver."""
    data, model = MultiMode(instance, "pyjobshop", time_limit), pyjobshop.Model()
    resources = {r: model.add_renewable(capacity) for r, capacity in data.capacity.items()}
    tasks = [model.add_task(earliest_start=data.release[job]) for job in data.jobs]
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
    return data.result(starts, chosen, ceil(found.lower_bound - 1e-6))
