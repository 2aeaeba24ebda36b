"""`bound`: each lower bound by itself, with no search for a good schedule."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.catalog import load
from ddcopt.errors import InputError
from ddcopt.exact.cpsat.packing import pack_long_jobs
from ddcopt.files import PathLike
from ddcopt.methods.deadlines import Deadline, read_deadline
from ddcopt.methods.for_goals import start_goal
from ddcopt.methods.own_clock import clock_of
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_objectives, check_options
from ddcopt.methods.stage import MakespanStage
from ddcopt.methods.stages import minimise_makespan, set_deadline_above_best
from ddcopt.methods.table import OPTIMISERS
from ddcopt.methods.warm_start import start_at_once
from ddcopt.objectives import find_objective
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.tables import Problem

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[str, int, float]  # a bound's name, its value and the seconds that it took
_SHARE_FOR_THE_DEADLINE = 0.2
_MOST_PACKING_SECONDS = 10.0  # a packing that takes longer is seldom refuted at all


class InfeasibleInstance(InputError):
    """An instance without a schedule has no value to bound."""


def bound(
    instance: Instance | PathLike,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    objective: str = "makespan",
    finish_by: Deadline = None,
    energy: Energy | None = None,
) -> "pd.DataFrame":
    """The lower bounds that need no schedule, cheapest first, in the columns `bound`, `value` and `seconds`.

    For the makespan, the critical path, the area LP and the pattern LP always have a row, and each LP starts
    from the one before. The two bounds on long jobs have one where they prove more. Another objective has one
    row for what the jobs cost alone, and one for its LP. A bound that is cut short is still valid.

    `objective`, `finish_by` and `energy` are as for `solve`. `attrs["finish_by"]` has the deadline in ticks.
    Raises `InputError` if the instance is infeasible, or if a bound refutes the deadline.
    """
    import pandas as pd

    check_options(Options(time_limit))
    loaded = load(instance)
    minimised = find_objective(objective, energy)
    if minimised.drops_jobs:
        raise InputError(f"bound does not take the objective {minimised.name}; solve gives a bound on it")
    minimised.require_valid(loaded)
    deadline = read_deadline(loaded, finish_by)
    check_objectives(minimised, None, deadline is not None, energy)
    whole = Run(Problem(loaded), Options(time_limit), objective=minimised)
    if reason := explain_infeasibility(whole.problem):
        raise InfeasibleInstance(f"{whole.problem.instance.name} is infeasible: {reason}")
    with whole.catching_ctrl_c():
        if isinstance(deadline, Fraction):
            set_deadline_above_best(whole, OPTIMISERS["auto"], deadline, None)
        else:
            whole.finish_by = deadline
        rows = _on_makespan(whole) if minimised.cost is None else _on_cost(whole)
    table = pd.DataFrame(rows, columns=["bound", "value", "seconds"])
    table.attrs["finish_by"] = whole.finish_by
    return table


def _on_makespan(outer: Run) -> list[Row]:
    """The bounds do not depend on a deadline, but they may refute it."""
    options = replace(outer.options, gap=-math.inf)  # no gap ends it early
    whole = Run(outer.problem, options, started=outer.started)
    whole.interrupted = outer.interrupted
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
            began = run.seconds
            before = whole.lower_bound or 0
            value = clock_of(run).to_instance(step())
            if name in ("area LP", "pattern LP") or value > before:
                rows.append((name, value, round(run.seconds - began, 3)))
    _refuse_refuted_deadline(outer, whole)
    return rows


def _on_cost(run: Run) -> list[Row]:
    """The LP needs a schedule to start from, though it need not be one that meets the deadline."""
    if run.schedule is None:
        stage = MakespanStage(run, _SHARE_FOR_THE_DEADLINE, any_will_do=True)
        minimise_makespan(run, OPTIMISERS["auto"], stage)
        _refuse_refuted_deadline(run, stage)
    run.options = replace(run.options, gap=-math.inf)
    began = run.seconds
    bounds = CostBounds(run)
    start_goal(run)
    is_prepared = bounds.prepare()
    alone = max(run.lower_bound or 0, bounds.improve(run.time_left, rounds=1) if is_prepared else 0)
    rows = [("each job alone", alone, round(run.seconds - began, 3))]
    if is_prepared:
        began = run.seconds
        value = bounds.improve(run.time_left)
        rows.append((bounds.name, max(alone, value), round(run.seconds - began, 3)))
    return rows


def _refuse_refuted_deadline(run: Run, makespan: Run) -> None:
    if run.finish_by is not None and (makespan.lower_bound or 0) > run.finish_by:
        raise InfeasibleInstance(
            f"no schedule of {run.problem.instance.name} ends by the deadline {run.finish_by}: "
            f"none is shorter than {makespan.lower_bound} ({makespan.bound_source})"
        )
