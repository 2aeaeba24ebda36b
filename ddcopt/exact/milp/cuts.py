"""Rows that make a rounded model exact. Their coefficients are all 1 or -1, so no tolerance blurs them.

A solution is replayed in exact integers. What is wrong with it becomes a row that it breaks, and that every
true schedule shorter than the best one keeps. A model that is then infeasible proves the best one optimal.
"""

from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, permutations
from typing import Any

import pyomo.environ as pyo

from ddcopt.backends.milp import weighted_sum
from ddcopt.exact.milp.choices import SOURCE
from ddcopt.exact.milp.continuous_time import ContinuousTime
from ddcopt.exact.milp.formulation import Formulation, Terms, negated, value_of
from ddcopt.exact.milp.overloads import HeldAmounts, overloads
from ddcopt.exact.milp.time_indexed import TimeIndexed
from ddcopt.objectives.job_cost import JobCost
from ddcopt.problem.schedule import Schedule

_LARGEST_CLIQUE = 12  # its transitivity takes a cubic number of rows


class Cuts:
    """The rows that were added to a rounded model.

    `on_schedule` gets each replayed solution that turns out valid and shorter than the best.
    """

    def __init__(self, milp: Formulation, on_schedule: Callable[[Schedule], None]) -> None:
        self.on_schedule = on_schedule
        self.milp = milp
        self.rows: pyo.ConstraintList = milp.constraints("cuts")
        self.transitive: set[tuple[int, ...]] = set()

    def exclude_solution(self, best: int, limits: Mapping[JobCost, int] | None = None) -> bool:
        """Cut off what the variables hold, and say whether that worked.

        Only the schedules are wanted that end before `best`, and whose sums of costs keep the `limits`.
        """
        count = len(self.rows)
        if isinstance(self.milp, ContinuousTime):
            self._replay_order(self.milp, best, limits or {})
        elif isinstance(self.milp, TimeIndexed):
            forbid_overload_at_any_tick(self.milp, self.rows)
        return len(self.rows) > count

    def exclude_overloads(self) -> bool:
        """Cut off the overloads at the variables' own starts, and say whether there were any.

        These rows hold for every true schedule, however long. The grid's times must not be rounded.
        """
        milp = self.milp
        count = len(self.rows)
        if isinstance(milp, ContinuousTime):
            starts = [round(value_of(terms)) for terms in milp.start]
            holdings = (
                HeldAmounts((job, x), starts[job], starts[job] + step.duration, step.arc.uses)
                for job, steps in enumerate(milp.steps_taken)
                for step, x in steps
                if _is_set(x)
            )
            for holders in overloads(holdings, milp.grid.problem.capacity):
                order_overloading_jobs(milp, self.rows, holders)
        elif isinstance(milp, TimeIndexed):
            forbid_overload_at_any_tick(milp, self.rows)
        return len(self.rows) > count

    def _replay_order(self, milp: ContinuousTime, best: int, limits: Mapping[JobCost, int]) -> None:
        problem = milp.grid.problem
        taken = [[(step, x) for step, x in steps if _is_set(x)] for steps in milp.steps_taken]
        duration = [problem.duration(job, steps[0][0].arc.pace) for job, steps in enumerate(taken)]
        earlier = {job: list(jobs) for job, jobs in enumerate(problem.predecessors)}
        for (i, j), before in milp.model.before.items():
            if _is_set(before):
                earlier[j].append(i)
        try:
            order = list(TopologicalSorter(earlier).static_order())
        except CycleError as cycle:  # among jobs that were rounded to no length
            if links := _links(milp, cycle.args[1]):
                self.rows.add(weighted_sum(links) <= len(links) - 1)
            return
        end: dict[int, int] = {}
        chain: dict[int, list[int]] = {}
        for job in order:
            last = max(earlier[job], key=end.__getitem__, default=None)
            if last is None or end[last] <= problem.release[job]:
                end[job] = problem.release[job] + duration[job]
                chain[job] = [job]
            else:
                end[job] = end[last] + duration[job]
                chain[job] = [*chain[last], job]
        holdings = (
            HeldAmounts((job, x), end[job] - duration[job], end[job], step.arc.uses)
            for job, steps in enumerate(taken)
            for step, x in steps
        )
        overloaded = list(overloads(holdings, problem.capacity))
        for holders in overloaded:
            order_overloading_jobs(milp, self.rows, holders)
        if not overloaded and max(end.values()) < best:
            best = best if limits else max(end.values())
            self.on_schedule(milp.schedule([end[job] - duration[job] for job in milp.grid.jobs]))
        for cost, most in limits.items():
            if sum(cost.of_end(problem, job, end[job]) for job in order) > most:
                paying = [job for job in order if cost.of_end(problem, job, end[job])]
                forbid_costly_chains(milp, self.rows, [chain[job] for job in paying], duration)
        for job in order:
            if end[job] >= best and all(end[other] < best for other in chain[job][:-1]):
                forbid_long_chain(milp, self.rows, chain[job], duration)
                forbid_long_clique(milp, self, chain[job], duration, best)


def forbid_long_chain(milp: ContinuousTime, rows: Any, chain: list[int], duration: list[int]) -> None:
    """These jobs cannot follow each other in this order, unless one of them runs faster."""
    links = _links(milp, chain)
    rows.add(weighted_sum(links + _no_faster(milp, chain, duration)) <= len(links) + len(chain) - 1)


def forbid_costly_chains(
    milp: ContinuousTime, rows: Any, chains: list[list[int]], duration: list[int]
) -> None:
    """The last jobs of these chains cost too much together, unless a chain breaks or a job runs faster."""
    pairs = sorted({pair for chain in chains for pair in pairwise(chain)})
    links = [link for pair in pairs for link in _links(milp, list(pair))]
    jobs = sorted({job for chain in chains for job in chain})
    rows.add(weighted_sum(links + _no_faster(milp, jobs, duration)) <= len(links) + len(jobs) - 1)


def forbid_long_clique(
    milp: ContinuousTime, cuts: Cuts, chain: list[int], duration: list[int], best: int
) -> None:
    """Jobs that end too late in every order cannot all run in series: one row for all their chains."""
    jobs = [job for job in chain if duration[job]]
    before = milp.model.before
    first_release = min((milp.grid.problem.release[job] for job in jobs), default=0)
    if not 2 < len(jobs) <= _LARGEST_CLIQUE or first_release + sum(duration[job] for job in jobs) < best:
        return
    for i, j, k in sorted(set(permutations(jobs, 3)) - cuts.transitive):
        cuts.transitive.add((i, j, k))
        if (i, j) in before and (j, k) in before and (i, k) in before:
            cuts.rows.add(before[i, j] + before[j, k] - before[i, k] <= 1)
    most = len(list(combinations(jobs, 2))) + len(jobs)
    cuts.rows.add(weighted_sum(_orders(milp, jobs) + _no_faster(milp, jobs, duration)) <= most - 1)


def order_overloading_jobs(milp: ContinuousTime, rows: Any, holders: list[tuple[int, Any]]) -> None:
    """If all these arcs are taken, two of their jobs must not overlap."""
    orders = _orders(milp, list({job for job, _ in holders}))
    rows.add(weighted_sum([*((1, x) for _, x in holders), *negated(orders)]) <= len(holders) - 1)


def forbid_overload_at_any_tick(milp: TimeIndexed, rows: Any) -> None:
    """Arcs that overfill a resource together may not all be running at any tick."""
    grid = milp.grid
    x = milp.model.x
    holdings = []
    for job, number, time in (index for index in x if _is_set(x[index])):
        step = grid.steps[job][number]
        holdings.append(HeldAmounts((job, number), time, time + step.duration, step.arc.uses))
    for holders in overloads(holdings, grid.problem.capacity):
        steps = [(job, number, grid.steps[job][number]) for job, number in holders]
        starts = [grid.starts(job, step) for job, _, step in steps]
        for tick in sorted(set().union(*starts)):
            running = []  # for each arc, the binaries of the starts that leave it running at this tick
            for (job, number, step), times in zip(steps, starts, strict=True):
                covering = range(max(times.start, tick - step.duration + 1), min(times.stop, tick + 1))
                running.append([(1, x[job, number, start]) for start in covering])
            if all(running):
                rows.add(weighted_sum(term for terms in running for term in terms) <= len(steps) - 1)


def _is_set(variable: Any) -> bool:
    return bool((variable.value or 0) > 0.5)


def _links(milp: ContinuousTime, chain: list[int]) -> Terms:
    """The order variables that hold a chain together; precedence needs none."""
    predecessors = milp.grid.problem.predecessors
    return [(1, milp.model.before[i, j]) for i, j in pairwise(chain) if i not in predecessors[j]]


def _orders(milp: ContinuousTime, jobs: list[int]) -> Terms:
    return [(1, milp.model.before[pair]) for pair in permutations(jobs, 2) if pair in milp.model.before]


def _no_faster(milp: ContinuousTime, jobs: list[int], duration: list[int]) -> Terms:
    """Sums to the number of these jobs that last at least as long as they do now."""
    return [
        (1, x)
        for job in jobs
        for step, x in milp.steps_taken[job]
        if step.arc.tail == SOURCE and milp.grid.problem.duration(job, step.arc.pace) >= duration[job]
    ]
