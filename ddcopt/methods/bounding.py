"""`bound`: each lower bound by itself, with no schedule."""

from typing import TYPE_CHECKING

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.ladder import Ladder
from ddcopt.catalog import load
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    import pandas as pd


class InfeasibleInstance(InputError):
    """An instance without a schedule has no makespan to bound."""


def bound(instance: Instance | PathLike, *, time_limit: float = DEFAULT_TIME_LIMIT) -> "pd.DataFrame":
    """The lower bounds that need no schedule, cheapest first, in the columns `bound`, `value` and `seconds`.

    Each LP starts from the one before, so it is never the weaker. One that the time limit cuts short is
    still valid. Raises `InputError` if the instance is infeasible.
    """
    import pandas as pd

    options = Options(time_limit)
    check_options(options)
    run = Run(Problem(load(instance)), options)
    if reason := explain_infeasibility(run.problem):
        raise InfeasibleInstance(f"{run.problem.instance.name} is infeasible: {reason}")
    ladder, rows = Ladder(run, thorough=True), []
    steps = {
        "critical path": ladder.critical_path,
        "area LP": lambda: ladder.area(run.time_left / 2),
        "pattern LP": lambda: ladder.patterns(run.time_left),
    }
    with run.catching_ctrl_c():
        for name, step in steps.items():
            began = run.seconds
            rows.append((name, step(), round(run.seconds - began, 3)))
    return pd.DataFrame(rows, columns=["bound", "value", "seconds"])
