"""The layout for a sum over the jobs. Each job has its own menu, since a class's cost depends on the job."""

from copy import copy
from itertools import pairwise

import numpy as np

from ddcopt.bounds.sequence import BoundSequence
from ddcopt.bounds.time_lp import TimeLP
from ddcopt.bounds.time_prices import SHARE_BITS, placement_costs
from ddcopt.objectives.objective import NEVER, JobCost
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.tables import Problem, Schedule
from ddcopt.search.drawing_kernel import CLASS, FIRST_CLASS, LAST_CLASS, PACE
from ddcopt.search.layout import Layout
from ddcopt.search.reinsertion_kernel import TERM_WIDTH, Costs, redraw_nodes

_MOST_CLASSES = 100_000  # on all the menus together, which limits the memory
_SHORTEST_MENU = 6  # classes that a job keeps however many jobs there are
_PLAIN_PRICE = 0.03  # of a job's payment; the LP prices many resources at 0
_TOLERANCE = 0.06  # a class whose payment is this much above the least is drawn e times less often
_UNIFORM_DRAWS = 0.1  # the part of the draws that ignore the payment
_TIE_BREAK = 1e-4  # the cost of ending one mean duration later, as a part of the mean payment


def _end_terms(cost: JobCost, weight: float, problem: Problem) -> np.ndarray:
    """By job: the tick after which its end costs more, the cost of each tick from then on, and the step."""
    rows = [
        (each.origin + each.least / (each.slope or 1), each.weight * each.slope, each.weight * each.step)
        for each in cost.end_costs(problem)
    ]
    return np.array(rows, float) * (1, weight, weight)


class CostLayout:
    """`layout` has the classes that promise each job the least cost plus price, and `costs` their costs.

    A limited cost counts so much more than the question's own that the search never trades it away.
    `payment` is the mean job's cost plus price, which gives the search its scale.
    """

    def __init__(self, bounds: BoundSequence, lp: TimeLP | None, rng: np.random.Generator) -> None:
        run = bounds.run
        question = run.question
        self._lp = lp
        self._base = base = Layout(bounds, run.should_stop)
        schedule, value = run.best()
        jobs = len(schedule)
        mean_duration = max(1.0, float(base.durations.min(axis=1).mean()))
        self.payment = mean_duration if question.cost is None else max(1, value) / jobs
        self.payment += 0 if lp is None else float(lp.worths.sum()) / jobs
        self._weights = {} if question.cost is None else {question.cost: 1.0}
        if question.limited is not None:
            self._weights[question.limited] = 100 * self.payment
        terms = [_end_terms(cost, weight, base.problem) for cost, weight in self._weights.items()]
        end_terms = np.hstack([*terms, np.zeros((jobs, TERM_WIDTH * (2 - len(terms))))])
        bends, slopes, steps = end_terms.reshape(jobs, 2, TERM_WIDTH).T
        self._per_tick = slopes.sum(axis=0)
        self._plain_price = _PLAIN_PRICE * self.payment / base.least_areas.mean()

        self.starts = base.heads if lp is None else lp.starts
        known = base.plans_near(schedule)
        menus = []
        order = np.argsort(base.menu_of, kind="stable")
        for menu, some in enumerate(np.split(order, np.flatnonzero(np.diff(base.menu_of[order])) + 1)):
            if run.should_stop():
                raise OutOfTime
            first, last = base.firsts[menu : menu + 2]
            menus.append(self._menus(some, first, last, known[some, CLASS], rng))
        columns = [np.concatenate(column) for column in zip(*menus, strict=True)]
        by_job = np.lexsort((columns[1], columns[0]))
        self.owner, self._origin, cost, price, odds = (column[by_job] for column in columns)
        self.layout = self._layout_by_job(odds)
        self.lengths = base.durations[self.owner, self.layout.catalogue.classes[:, PACE]]
        self.first_plans = self._on_own_menus(known)
        firsts = self.layout.firsts[:-1]
        late = (base.heads[self.owner] + self.lengths - bends[:, self.owner]).clip(0)
        at_once = cost + (slopes[:, self.owner] * late + steps[:, self.owner] * (late > 0)).sum(axis=0)
        dues = np.where(steps > 0, bends, NEVER).min(axis=0).astype(np.int64)
        has_twins = len(base.catalogue.children) > len(base.catalogue.groups)
        self.has_choice = has_twins or len(self.owner) > jobs
        self._has_deadline = question.finish_by is not None
        self.mean_step = float(steps.sum(axis=0).mean())
        self.mean_slope = float(self._per_tick.mean())
        highest_cost = float(cost.max() + steps.max() + self._per_tick.max() * mean_duration + self.payment)
        self.costs = Costs(
            of_class=cost,
            price=price,
            least=np.minimum.reduceat(at_once, firsts),
            durations=base.durations,
            heads=base.heads,
            latest_ends=min(NEVER, NEVER if question.finish_by is None else question.finish_by) - base.tails,
            ends=end_terms,
            per_tick=self._per_tick,
            dues=dues,
            overrun=self.payment / mean_duration if question.cost is None else 10 * highest_cost * jobs,
            tie_break=_TIE_BREAK * self.payment / mean_duration,
            parking=0 if self.mean_slope or question.cost is None else int(dues[dues < NEVER].max(initial=0)),
        )

    def suits_grid(self) -> bool:
        """Whether the guided search is worth its time. For waiting, its grid needs similar durations."""
        if not self.mean_slope:
            return bool(self.mean_step) or self._has_deadline
        return self.has_choice and self.lengths.std() < self.lengths.mean()

    def _menus(
        self, jobs: np.ndarray, first: int, last: int, known: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """For the jobs of one shape: the job, class, cost, price and odds of each entry of their menus."""
        base = self._base
        footprints = base.footprints[first:last]
        durations = base.durations[jobs][:, base.catalogue.classes[first:last, PACE]]
        cost = np.zeros(durations.shape)
        for each, weight in self._weights.items():
            cost += weight * placement_costs([each.tariff_of(base.rounded, f) for f in footprints], durations)
        price = self._plain_price * base.catalogue.price[first:last] * np.maximum(1, durations)
        lp = self._lp
        if lp is not None and lp.worths.any():
            starts = lp.starts[jobs, None]
            shares = np.array([lp.modes.supplies.shares(f.uses) for f in footprints], float) / 2**SHARE_BITS
            for supply in np.flatnonzero(lp.worths.any(axis=0) & shares.any(axis=0)):
                running = np.append(0, np.cumsum(lp.worths[:, supply]))
                rise = np.interp(starts + durations, lp.times, running) - np.interp(starts, lp.times, running)
                price += rise * shares[:, supply]
        payment = cost + price + self._per_tick[jobs, None] * durations
        least = payment.min(axis=1, keepdims=True)
        excess = (payment - least) / (_TOLERANCE * (least + self.payment) / 2)
        rank = excess - rng.gumbel(size=excess.shape)
        rows = np.arange(len(jobs))
        for needed in (known - first, durations.argmin(axis=1), cost.argmin(axis=1), excess.argmin(axis=1)):
            rank[rows, needed] = -np.inf
        kept = np.argsort(rank, axis=1)[:, : max(_SHORTEST_MENU, _MOST_CLASSES // len(base.durations))]
        cost, price, odds = (np.take_along_axis(table, kept, 1) for table in (cost, price, np.exp(-excess)))
        odds = (1 - _UNIFORM_DRAWS) * odds / odds.sum(axis=1, keepdims=True) + _UNIFORM_DRAWS / kept.shape[1]
        return [
            np.repeat(jobs, kept.shape[1]),
            *(table.ravel() for table in (first + kept, cost, price, odds)),
        ]

    def _layout_by_job(self, odds: np.ndarray) -> Layout:
        base = self._base
        layout = copy(base)
        layout.menu_of = np.arange(len(base.durations))
        layout.firsts = np.searchsorted(self.owner, np.arange(len(base.durations) + 1))
        layout.footprints = [base.footprints[number] for number in self._origin.tolist()]
        jobs = base.catalogue.jobs.copy()
        jobs[:, FIRST_CLASS] = layout.firsts[:-1]
        jobs[:, LAST_CLASS] = layout.firsts[1:] - 1
        rising = np.concatenate([np.cumsum(odds[first:last]) for first, last in pairwise(layout.firsts)])
        classes = base.catalogue.classes[self._origin]
        price = base.catalogue.price[self._origin]
        layout.catalogue = base.catalogue._replace(classes=classes, odds=rising, price=price, jobs=jobs)
        return layout

    def plans_near(self, schedule: Schedule) -> np.ndarray | None:
        """Plans that follow a schedule, and may need a repair. None if a job's class is not on its menu."""
        shared = self._base.plans_near(schedule)
        plans = self._on_own_menus(shared)
        same_classes = (self._origin[plans[:, CLASS]] == shared[:, CLASS]).all()
        return (
            plans if same_classes and (self.owner[plans[:, CLASS]] == np.arange(len(plans))).all() else None
        )

    def _on_own_menus(self, shared: np.ndarray) -> np.ndarray:
        plans = shared.copy()
        width = len(self._base.footprints)
        entries = self.owner * width + self._origin
        wanted = np.arange(len(plans)) * width + plans[:, CLASS]
        plans[:, CLASS] = np.searchsorted(entries, wanted).clip(max=len(entries) - 1)
        return plans

    def plan_in_class(self, number: int, former: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A plan in another class at the same start, on the same nodes as far as the class allows."""
        plan = former.copy()
        plan[CLASS] = number
        redraw_nodes(self.layout.catalogue, plan, former, rng.integers(2**62, size=1))
        return plan
