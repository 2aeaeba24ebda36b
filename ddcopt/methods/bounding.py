"""`bound`: each lower bound by itself, with no schedule."""

import math
from typing import TYPE_CHECKING

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.catalog import load
from ddcopt.errors import InputError
from ddcopt.exact.cpsat.packing import pack_long_jobs
from ddcopt.files import PathLike
from ddcopt.methods.own_clock import clock_of
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options
from ddcopt.methods.warm_start import start_at_once
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    import pandas as pd

_MOST_PACKING_SECONDS = 10.0  # a packing that takes longer is seldom refuted at all


class InfeasibleInstance(InputError):
    """An instance without a schedule has no makespan to bound."""


def bound(instance: Instance | PathLike, *, time_limit: float = DEFAULT_TIME_LIMIT) -> "pd.DataFrame":
    """The lower bounds that need no schedule, cheapest first, in the columns `bound`, `value` and `seconds`.

    The critical path, the area LP and the pattern LP always have a row, and each LP starts from the one
    before. The two bounds on long jobs have one where they prove more. A bound that the time limit cuts short
    is still valid. Raises `InputError` if the instance is infeasible.
    """
    import pandas as pd

    check_options(Options(time_limit))
    whole = Run(Problem(load(instance)), Options(time_limit, gap=-math.inf))  # no gap ends it early
    if reason := explain_infeasibility(whole.problem):
        raise InfeasibleInstance(f"{whole.problem.instance.name} is infeasible: {reason}")
    with whole.catching_ctrl_c():
        run = start_at_once(whole)
        rows = [("critical path", whole.lower_bound or 0, round(run.seconds, 3))]
        bounds = BoundSequence(run, thorough=True)
        steps = {
            "area LP": lambda: bounds.area(run.time_left / 2),
            "pattern LP": lambda: bounds.patterns(run.time_left * 0.7),
            "moment LP": lambda: bounds.moments(run.time_left / 2),
            "long-job packing": lambda: pack_long_jobs(bounds, min(run.time_left, _MOST_PACKING_SECONDS)),
        }
        for name, step in steps.items():
            began, before = run.seconds, whole.lower_bound or 0
            value = clock_of(run).to_instance(step())
            if name in ("area LP", "pattern LP") or value > before:
                rows.append((name, value, round(run.seconds - began, 3)))
    return pd.DataFrame(rows, columns=["bound", "value", "seconds"])
