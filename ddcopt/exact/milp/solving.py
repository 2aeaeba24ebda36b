"""Choose a formulation, build it and solve it exactly. `solve_task` runs in the child process.

A model whose numbers were rounded is made exact by cuts. Its solution is replayed in exact integers, and what
is wrong with it becomes a row that it breaks and that every true schedule better than the best one keeps. The
coefficients are all 1 or -1, so no tolerance blurs them. A model that is then infeasible proves optimality.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, permutations
from math import comb
from typing import Any

import pyomo.environ as pyo

from ddcopt.backends.child import Send
from ddcopt.backends.milp import Settings
from ddcopt.backends.milp_solvers import minimise, weighted_sum
from ddcopt.errors import MethodRefused
from ddcopt.exact.milp.continuous_time import ContinuousTime
from ddcopt.exact.milp.formulation import Formulation, ObjectiveRows, Terms, is_set, negated, value_of
from ddcopt.exact.milp.grid import Grid, HeldAmounts, overloads
from ddcopt.exact.milp.placement_graphs import SOURCE
from ddcopt.exact.milp.time_indexed import TimeIndexed
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.tables import Problem, Schedule, rows_of, schedule_of

MAX_VARIABLES = 500_000
FORMULATIONS: dict[str, type[Formulation]] = {kind.name: kind for kind in (TimeIndexed, ContinuousTime)}
_TIME_INDEXED_ALLOWANCE = 3  # it has no big M, which is worth this many times the variables
_LARGEST_CLIQUE = 12  # its transitivity takes a cubic number of rows


def choose_formulation(
    grid: Grid, method: str, advice: str = "use the method", other: str = "auto"
) -> type[Formulation]:
    """The formulation that `method` names or, for "milp", the one that suits the grid's size.

    A refusal ends with the `advice`, the formulations that would fit, and the `other` method.
    """
    size = {name: kind.size(grid) for name, kind in FORMULATIONS.items()}
    fitting = [name for name in size if size[name] <= MAX_VARIABLES]
    chosen = method
    if method == "milp":
        compact = size["milp-time"] <= _TIME_INDEXED_ALLOWANCE * size["milp-flow"]
        chosen = "milp-time" if compact and "milp-time" in fitting else "milp-flow"
    if chosen not in fitting:
        raise MethodRefused(
            f"{method} would need about {size[chosen]:,} variables for {grid.problem.instance.name}, "
            f"and its limit is {MAX_VARIABLES:,}; {advice} {' or '.join([*fitting, other])}"
        )
    return FORMULATIONS[chosen]


def solve_task(task_and_settings: tuple[Any, Settings], send: Send) -> None:
    """The function for `solve_milp` that builds and solves a whole model. Its solutions are rows.

    The task has the instance, the question, the method, a horizon, a lower bound on the objective, and the
    rows of a schedule to start from or None. The first message is ("model", (name, variables, is_exact)).
    """
    (instance, question, method, horizon, proven, start_rows), settings = task_and_settings
    began = time.monotonic()
    problem = Problem(instance)
    grid = Grid(problem, horizon, proven if question.cost is None else 0, question=question)
    kind = choose_formulation(grid, method)
    send(("model", (kind.name, kind.size(grid), grid.exact)))
    milp = kind(grid)
    objective = ObjectiveRows(milp)
    best = horizon + 1
    if question.cost is not None:  # the grid has the bound on the makespan
        objective.require_at_least(proven)
    if start_rows is not None:
        start = schedule_of(problem, start_rows)
        milp.start_from(start)
        objective.complete_start()
        best = question.objective.value(problem, start)
    size = {"variables": milp.model.nvariables(), "constraints": milp.model.nconstraints()}
    send(("built", size | {"build_seconds": time.monotonic() - began}))
    is_first_solve = True

    def on_schedule(schedule: Schedule) -> None:
        nonlocal best
        if question.allows(problem, schedule):
            best = min(best, question.objective.value(problem, schedule))
            send(("solution", rows_of(problem, schedule)))

    def report(news: str, content: Any) -> None:
        nonlocal proven
        if news == "solution":
            on_schedule(milp.schedule())
        elif news == "bound":
            value = objective.true_value(content)
            # Once there are cuts, the bound holds only for schedules that beat the best.
            value = value if is_first_solve else min(value, best)
            proven = max(proven, value)
            send((news, value))
        elif news == "stats":
            send((news, content))
        elif is_first_solve:
            send((news, objective.true_value(content)))

    def exclude_solution() -> bool:
        limits = {} if question.limited is None else {question.limited: question.limit}
        if question.cost is not None:
            has_cut = cuts.exclude_solution(horizon + 1, limits | {question.cost: best - 1})
            return proven < best and (objective.require_below(best) or has_cut)
        has_cut = cuts.exclude_solution(best, limits)
        milp.model.makespan.bounds = (max(grid.lower_bound, proven // grid.tick), (best - 1) // grid.tick)
        return has_cut

    cuts = Cuts(milp, on_schedule)
    ending = minimise(milp.model, settings, start_rows is not None, report)
    while ending == "optimal" and proven < best and exclude_solution():
        is_first_solve = False
        ending = minimise(milp.model, settings, False, report)
        if ending == "infeasible":
            send(("bound", best))


class Cuts:
    """The rows that were added to a rounded model.

    `on_schedule` gets each replayed solution that turns out valid and shorter than the best.
    """

    def __init__(self, milp: Formulation, on_schedule: Callable[[Schedule], None]) -> None:
        self.on_schedule = on_schedule
        self.milp = milp
        self.rows: pyo.ConstraintList = milp.constraints("cuts")
        self.transitive: set[tuple[int, ...]] = set()

    def exclude_solution(self, best: int, limits: Mapping[JobCost, int]) -> bool:
        """Cut off what the variables hold, and say whether that worked.

        Only the schedules are wanted that end before `best`, and whose sums of costs keep the `limits`.
        """
        if not isinstance(self.milp, ContinuousTime):
            return self.exclude_overloads()
        count = len(self.rows)
        if not forbid_unfit_gangs(self.milp, self.rows):
            self._replay_order(self.milp, best, limits)
        return len(self.rows) > count

    def exclude_overloads(self) -> bool:
        """Cut off the overloads at the variables' own starts, and say whether there were any.

        These rows hold for every true schedule, however long. The grid's times must not be rounded.
        """
        milp = self.milp
        count = len(self.rows)
        forbid_unfit_gangs(milp, self.rows)
        if isinstance(milp, ContinuousTime):
            order_overloading_jobs(milp, self.rows, [round(value_of(terms)) for terms in milp.start])
        else:
            forbid_overload_at_any_tick(milp, self.rows)
        return len(self.rows) > count

    def _replay_order(self, milp: ContinuousTime, best: int, limits: Mapping[JobCost, int]) -> None:
        problem = milp.grid.problem
        paces = (next(step.arc.pace for step, x in taken if is_set(x)) for taken in milp.steps_taken)
        duration = [problem.duration(job, pace) for job, pace in enumerate(paces)]
        earlier = {job: list(jobs) for job, jobs in enumerate(problem.predecessors)}
        for (i, j), before in milp.model.before.items():
            if is_set(before):
                earlier[j].append(i)
        try:
            order = list(TopologicalSorter(earlier).static_order())
        except CycleError as cycle:  # among jobs that were rounded to no length
            if links := _links(milp, pairwise(cycle.args[1])):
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
        starts = [end[job] - duration[job] for job in milp.grid.jobs]
        if not order_overloading_jobs(milp, self.rows, starts) and max(end.values()) < best:
            best = best if limits else max(end.values())
            self.on_schedule(milp.schedule(starts))
        for cost, most in limits.items():
            if sum(cost.of_end(problem, job, end[job]) for job in order) > most:
                paying = [job for job in order if cost.of_end(problem, job, end[job])]
                forbid_chains(milp, self.rows, [chain[job] for job in paying], duration)
        for job in order:
            if end[job] >= best and all(end[other] < best for other in chain[job][:-1]):
                forbid_chains(milp, self.rows, [chain[job]], duration)
                forbid_long_clique(milp, self, chain[job], duration, best)


def forbid_unfit_gangs(milp: Formulation, rows: Any) -> bool:
    """A gang may not take parts that overfill the empty data centre, even for no time. Says if any does."""
    footprints = milp.footprints() if milp.grid.gangs else []
    unfit = [job for job in milp.grid.gangs if footprints[job] is None]
    for job in unfit:
        taken = [(1, x) for _, x in milp.steps_taken[job] if is_set(x)]
        rows.add(weighted_sum(taken) <= len(taken) - 1)
    return bool(unfit)


def forbid_chains(milp: ContinuousTime, rows: Any, chains: list[list[int]], duration: list[int]) -> None:
    """These chains end too late, or cost too much together, unless one breaks or a job runs faster."""
    links = _links(milp, sorted({pair for chain in chains for pair in pairwise(chain)}))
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
    most = comb(len(jobs), 2) + len(jobs)
    cuts.rows.add(weighted_sum(_orders(milp, jobs) + _no_faster(milp, jobs, duration)) <= most - 1)


def order_overloading_jobs(milp: ContinuousTime, rows: Any, starts: list[int]) -> bool:
    """Of the taken arcs that overfill a resource at these starts, two must not overlap. Says if any do."""
    problem = milp.grid.problem
    holdings = (
        HeldAmounts((job, x), start, start + problem.duration(job, step.arc.pace), step.arc.uses)
        for job, start in enumerate(starts)
        for step, x in milp.steps_taken[job]
        if is_set(x)
    )
    overloaded = list(overloads(holdings, problem.capacity))
    for holders in overloaded:
        orders = _orders(milp, list({job for job, _ in holders}))
        rows.add(weighted_sum([*((1, x) for _, x in holders), *negated(orders)]) <= len(holders) - 1)
    return bool(overloaded)


def forbid_overload_at_any_tick(milp: Formulation, rows: Any) -> None:
    """Arcs that overfill a resource together may not all be running at any tick."""
    grid = milp.grid
    x = milp.model.x
    holdings = []
    for job, number, start in (index for index in x if is_set(x[index])):
        step = grid.steps[job][number]
        holdings.append(HeldAmounts((job, number), start, start + step.duration, step.arc.uses))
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


def _links(milp: ContinuousTime, pairs: Iterable[tuple[int, int]]) -> Terms:
    """The order variables that keep these pairs of jobs in order; precedence needs none."""
    predecessors = milp.grid.problem.predecessors
    return [(1, milp.model.before[i, j]) for i, j in pairs if i not in predecessors[j]]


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
