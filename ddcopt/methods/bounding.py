"""`bound`: each lower bound by itself, with no search for a good schedule."""

import math
from fractions import Fraction
from typing import TYPE_CHECKING

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.certificate import AREA, FLUID, PRESENCE
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.critical_path import cost_of_earliest_ends
from ddcopt.bounds.fluid import area_bound
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.catalog import load
from ddcopt.errors import InputError
from ddcopt.exact.cpsat.proving import pack_long_jobs
from ddcopt.files import PathLike
from ddcopt.methods.deadlines import Deadline, read_deadline
from ddcopt.methods.lookup import OPTIMISERS
from ddcopt.methods.search import price_search_for
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_objectives, check_options
from ddcopt.methods.stages import meet_deadline, set_deadline_above_best
from ddcopt.methods.warm_start import start_at_once
from ddcopt.objectives import find_objective
from ddcopt.objectives.objective import JobCost
from ddcopt.objectives.question import LEAST_MAKESPAN, Question, Transformation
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
    from the one before. The area bound and the two bounds on long jobs have one where they prove more.
    Another objective has one row for what the jobs cost alone and one for its LP. The fluid model and the
    prices on presence have one where they prove more. A bound that is cut short is still valid.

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
    question = Question(minimised, None if isinstance(deadline, Fraction) else deadline)
    whole = Run(Problem(loaded), Options(time_limit, gap=-math.inf), question)  # no gap ends it early
    if reason := explain_infeasibility(whole.problem):
        raise InfeasibleInstance(f"{whole.problem.instance.name} is infeasible: {reason}")
    with whole.catching_ctrl_c():
        if isinstance(deadline, Fraction):
            set_deadline_above_best(whole, OPTIMISERS["auto"], deadline)
        rows = _on_makespan(whole) if minimised.cost is None else _on_cost(whole, minimised.cost)
    table = pd.DataFrame(rows, columns=["bound", "value", "seconds"])
    table.attrs["finish_by"] = whole.question.finish_by
    return table


def _on_makespan(outer: Run) -> list[Row]:
    """The bounds do not depend on a deadline, but they may refute it."""
    whole = outer.inner(Transformation(outer.problem, LEAST_MAKESPAN))
    run = start_at_once(whole)
    rows = [("critical path", whole.lower_bound or 0, round(run.seconds, 3))]
    began = run.seconds
    area = area_bound(whole.problem)
    area_row = (AREA, area, round(run.seconds - began, 3))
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
        value = run.transformation.clock.to_instance(step())
        if name in ("area LP", "pattern LP") or value > before:
            rows.append((name, value, round(run.seconds - began, 3)))
    if area > max(value for _, value, _ in rows):  # the LPs had too little time
        rows.insert(1, area_row)
        whole.offer_bound(area, AREA)
    _refuse_refuted_deadline(outer, whole)
    return rows


def _on_cost(run: Run, cost: JobCost) -> list[Row]:
    """The LP needs a schedule to start from, though it need not be one that meets the deadline."""
    if run.schedule is None and run.question.finish_by is not None:
        meet_deadline(run, OPTIMISERS["auto"], _SHARE_FOR_THE_DEADLINE)
        if run.refutation is not None:
            _refuse_refuted_deadline(run, run.refutation)
    began = run.seconds
    bounds = CostBounds(start_at_once(run))
    fluid = (FLUID, run.lower_bound or 0, round(run.seconds - began, 3))
    bounds.price_resources()
    is_prepared = bounds.prepare()
    earliest = cost_of_earliest_ends(run.problem, cost)
    alone = max(earliest, bounds.improve(run.time_left, rounds=1) if is_prepared else 0)
    rows = [("each job alone", alone, round(run.seconds - began, 3))]
    rows += [fluid] * (fluid[1] > alone)
    if is_prepared:
        began = run.seconds
        value = bounds.improve(run.time_left / (2 if cost.depends_on_time else 1))
        rows.append((bounds.name, max(alone, value), round(run.seconds - began, 3)))
        began = run.seconds
        price_search = price_search_for(bounds, run.time_left)
        if price_search is not None and (proven := price_search.improve(run.time_left)) > rows[-1][1]:
            rows.append((PRESENCE, proven, round(run.seconds - began, 3)))
    return rows


def _refuse_refuted_deadline(run: Run, makespan: Run) -> None:
    finish_by = run.question.finish_by
    if finish_by is not None and (makespan.lower_bound or 0) > finish_by:
        raise InfeasibleInstance(
            f"no schedule of {run.problem.instance.name} ends by the deadline {finish_by}: "
            f"none is shorter than {makespan.lower_bound} ({makespan.bound_source})"
        )
