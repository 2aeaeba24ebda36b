"""The bounds of one run whose objective is a sum over the jobs."""

from functools import partial
from math import inf
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.certificate import time_price_certificate
from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.bounds.pattern_lp import PatternLP, packed_blocks
from ddcopt.bounds.prices import Prices, resource_groups, work_after
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.bounds.time_prices import JobModes, Supplies, TimePrices
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.rounding import Rounding
from ddcopt.problem.tables import Footprint, Problem

if TYPE_CHECKING:
    from ddcopt.bounds.time_lp import TimeLP

_MOST_MODES = 4_000_000  # over all jobs; beyond it the time-indexed LP is left out
_SLACKS = (1.03, 1.15, 1.4)  # horizons, as multiples of the time that all the work takes at the least
_MOST_PATTERN_ROUNDS = 200  # since here the pattern LP only supplies prices
_ROUNDS_BEFORE_A_SOLVER = 8  # of the time-indexed LP, when CP-SAT or a MILP solver follows
_ROUNDS_BEFORE_PRESENCE = 14  # where waiting costs; later rounds gain less than the prices on presence do
_REPEATABLE_ROUNDS = 20  # in a run that the clock must not steer


class CostBounds(BoundSequence):
    """The makespan's LPs, for their prices, and then `lp`, the objective's own.

    The run must have a schedule, though it may be one that is `too_late`.
    """

    _rounding_share = 0.5  # these bounds read each class once for every job

    def __init__(self, run: Run, rounding: Rounding | None = None) -> None:
        super().__init__(run, rounding=rounding)
        self.lp: TimeLP | None = None
        self._lp_was_tried = False

    @property
    def name(self) -> str:
        """With one period, as for the placements of a batch, the time-indexed LP is the area LP."""
        cost = self.run.objective.cost
        has_periods = (cost and cost.depends_on_time) or (self.lp is not None and len(self.lp.times) > 2)
        return "time-indexed LP" if has_periods else "area LP"

    @property
    def _pattern_rounds(self) -> int:
        return min(_MOST_PATTERN_ROUNDS, super()._pattern_rounds)

    def price_resources(self) -> None:
        """Solve the makespan's LPs, which tell what is scarce."""
        self.area(self.run.seconds_for(PARAMETERS.area_share / 2))
        self.patterns(self.run.seconds_for(PARAMETERS.pattern_share / 4), self._pattern_rounds)

    def start(self, before_a_solver: bool = False) -> None:
        self.price_resources()
        share = PARAMETERS.brief_share if before_a_solver else PARAMETERS.cost_lp_share
        rounds = inf if self.run.options.iterations is None else _REPEATABLE_ROUNDS
        if self.run.question.cost and self.run.question.cost.rises(self.problem):
            rounds = _ROUNDS_BEFORE_PRESENCE
        if self.prepare():
            self.improve(self.run.seconds_for(share), _ROUNDS_BEFORE_A_SOLVER if before_a_solver else rounds)

    def improve(self, seconds: float, rounds: float = inf) -> int:
        """Solve the LP for some seconds more. Offers its bounds to the run, and gives the best."""
        run = self.run
        deadline = run.seconds + seconds
        if not self._lp_was_tried and not run.should_stop():
            self.lp = self._new_lp(seconds)
            self._lp_was_tried = True
        if self.lp is None:
            return 0
        seconds = max(deadline - run.seconds, seconds / 2)  # even if building the LP took all the time
        self.lp.improve(run.stop_after(seconds), partial(self.report, self.name), rounds)
        return self.lp.value

    def report(self, kind: str, prices: TimePrices, bound: int) -> None:
        """Offer the bound that prices prove, with its certificate."""
        if bound > (self.run.certificate or {}).get("bound", 0):
            self.run.offer_bound(bound, kind, time_price_certificate(kind, prices, self.rounding, bound))

    def _new_lp(self, seconds: float) -> "TimeLP | None":
        """None if there is no such LP, or it is too large."""
        from ddcopt.bounds.time_lp import TimeLP  # SciPy's optimisers are slow to import

        run = self.run
        cost = self.run.objective.cost
        problem = self.problem
        classes = class_table(problem).classes
        if cost is None or sum(len(classes[shape.number]) for shape in problem.shape_of) > _MOST_MODES:
            return None
        run.announce(self.name)
        lists = []
        if cost.depends_on_time or run.question.finish_by is not None:
            lists = [*_each_group_alone(problem), *self._pattern_prices(cost, seconds / 2)]
            lists += [self.prices] * bool(self.prices.supply)
        try:
            modes = JobModes(
                problem, cost, run.question.finish_by, Supplies(lists), should_stop=run.should_stop
            )
        except (OutOfTime, OverflowError):
            return None
        if len(np.unique(modes.job)) < len(problem.jobs):  # some job cannot meet the deadline
            return None
        known = run.known_schedule or ()
        costs = [cost.of_booking(run.problem, job, booking) for job, booking in enumerate(known)]
        return TimeLP(modes, known, costs, run.options.seed)

    def _pattern_prices(self, cost: JobCost, seconds: float) -> list[Prices]:
        """What the pattern LP charges for the sizes of jobs when it minimises the cost within some horizons.

        Prices change with the pressure on the data centre, so each horizon's suit another stretch of time.
        """
        run = self.run
        problem = self.problem
        scarce = self.prices
        blocks = packed_blocks(problem)
        workload = work_after(problem, 0)
        heads = earliest_starts(problem)
        if (
            not blocks
            or not workload
            or not scarce.supply
            or (cost.depends_on_time and not cost.rises(problem))
        ):
            return []
        slope = fmean(each.weight * each.slope for each in cost.end_costs(problem))
        least = scarce.worth(workload) / scarce.supply
        horizons = list[float]()
        if run.question.finish_by is not None and not slope:
            horizons.append(run.question.finish_by - min(heads))
        if slope or max(heads) > min(heads):
            horizons += [least * slack for slack in _SLACKS]

        def job_cost(footprint: Footprint, ticks: int) -> float:
            return slope * ticks + cost.tariff_of(problem, footprint).cost(ticks)

        deadline = run.seconds + seconds
        found = []
        lp = PatternLP(problem, blocks, workload, cost=job_cost, horizon=horizons[0])
        for number, horizon in enumerate(horizons):
            lp.set_horizon(horizon)
            share = 1 if number == len(horizons) - 1 else 0.5
            seconds = share * (deadline - run.seconds)
            if run.options.iterations is not None:
                seconds = run.time_left
            found.append(lp.improve(seconds, run.should_stop, self._pattern_rounds, 0))
        return [prices for prices in found if prices.blocks]


def _each_group_alone(problem: Problem) -> list[Prices]:
    """For each group of resources that can bind, the price list that says no more than its capacity."""
    table = class_table(problem)
    first_uplink = problem.topology.uplink(0)
    merged = not table.complete
    groups = resource_groups(problem.topology, merged)[: first_uplink if merged else None]
    binding = dict.fromkeys(group for resource, group in enumerate(groups) if table.binding[resource])
    return [Prices(problem, merged, {group: 1}) for group in binding]
