"""The constraints that define the problem, the objectives, and the redundant constraints."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from functools import partial
from itertools import combinations
from math import gcd

from ortools.sat.python.cp_model import IntervalVar, LinearExpr

from ddcopt.bounds.prices import Prices, items_of
from ddcopt.exact.cpsat.gangs import GangVariables
from ddcopt.exact.cpsat.modes import Mode
from ddcopt.exact.cpsat.variables import Model, VariableLoad
from ddcopt.objectives.objective import EndCost, JobCost
from ddcopt.problem.classes import class_table

_STEPS = 2**12  # an amount is rounded down to this fraction of its capacity, to keep areas small
_MOST_JOBS_TO_PAIR = 40
_MOST_PAIRED_LOADS = 50_000  # pairs of jobs times resources


def choose_one_placement(model: Model) -> None:
    """Each job, or each worker of a gang, runs in exactly one mode. The duration follows."""
    for job in model.jobs.values():
        job.choose_placement()


def respect_precedence(model: Model) -> None:
    """A job starts once its predecessors have ended."""
    for number, job in model.jobs.items():
        for earlier in model.jobs.keys() & model.problem.predecessors[number]:
            model.cp.add(job.start >= model.jobs[earlier].end)


def respect_capacities(model: Model) -> None:
    """At every moment each pool, local memory and uplink holds no more than it can."""
    held = defaultdict(list)
    by_gangs = defaultdict(list)
    for job in model.jobs.values():
        if isinstance(job, GangVariables):
            for resource, load in job.variable_loads:
                by_gangs[resource].append(load)
            continue
        groups = job.modes_by(lambda mode: [(*load, mode.duration) for load in mode.loads])
        for (resource, amount, _), numbers in groups.items():
            held[resource].append((job.interval_if(numbers), amount))
    for resource in held | by_gangs:
        _add_cumulative(model, held[resource], model.problem.capacity[resource], by_gangs[resource])


def minimise_makespan(model: Model) -> None:
    """The makespan is no less than any job's end, plus the time that its successors need."""
    for job in model.jobs.values():
        model.cp.add(model.makespan >= job.end + model.horizon - job.latest_end)
    model.cp.minimize(model.makespan)


def total_cost(model: Model, cost: JobCost) -> LinearExpr:
    """The sum over the jobs of a cost. What they pay for their ends may be too high, never low."""
    terms: list[LinearExpr] = []
    for number, job in model.jobs.items():
        end_cost = cost.end_costs(model.problem)[number]
        if end_cost.weight and (end_cost.slope or end_cost.least):
            terms.append(end_cost.weight * _rising_part(model, number, end_cost._replace(weight=1, step=0)))
        if end_cost.weight and end_cost.step and end_cost.origin < job.latest_end:
            terms.append(end_cost.weight * end_cost.step * _mark_if_late(model, number, end_cost.origin))
        if cost.tariff is not None:
            terms.append(job.cost(cost, model.question.placement_costs.index(cost)))
    return LinearExpr.sum(terms)


def limit_first_objective(model: Model) -> None:
    """An objective that was minimised before stays at the value that it reached."""
    if model.question.limited is not None:
        model.cp.add(total_cost(model, model.question.limited) <= model.question.limit)


def minimise_total_cost(model: Model) -> None:
    """The sum of the question's cost takes the place of the makespan as the objective."""
    if model.question.cost is not None:
        model.value = total_cost(model, model.question.cost)
        model.cp.minimize(model.value)


def hint_end_costs(model: Model, assignments: Sequence[tuple[int, Mode]]) -> None:
    """Hint what the jobs pay for their ends, given each job's start and mode."""
    for job, end_cost, paid in model.payments:
        start, mode = assignments[job]
        model.cp.add_hint(paid, end_cost.at(start + mode.duration))


# The others imply the constraints from here on, but these let the solver see it before modes are chosen.


def share_each_kind(model: Model) -> None:
    """The pools of a kind, merged, hold each job or whole gang. Local memory counts as memory."""
    problem = model.problem
    kind_of = [pool.kind for pool in problem.topology.pools] + ["memory"] * problem.topology.pool_count
    members = defaultdict(set)
    for resource, kind in enumerate(kind_of):
        if class_table(problem).binding[resource]:
            members[kind].add(resource)
    for resources in members.values():
        if len(resources) > 1:
            loads = [(job.interval, job.least(partial(_load_on, resources))) for job in model.jobs.values()]
            _add_cumulative(model, loads, sum(problem.capacity[resource] for resource in resources))


def share_each_resource(model: Model) -> None:
    """A job on a resource holds at least its least amount there, for at least its least duration."""
    held = defaultdict(list)
    merged = set()
    for job in model.jobs.values():
        variants = defaultdict(list)
        for resource, amount, _ in job.modes_by(lambda mode: [(*load, mode.duration) for load in mode.loads]):
            variants[resource].append(amount)
        for resource, numbers in job.modes_by(lambda mode: dict(mode.loads) if mode.duration else ()).items():
            amounts = variants[resource]
            held[resource].append((job, numbers, min(amounts)))
            if len(amounts) > 1 or job.workers > 1:
                merged.add(resource)
    for resource in sorted(merged):  # on the others, `respect_capacities` says just this
        loads = [(job.interval_if(numbers), amount) for job, numbers, amount in held[resource]]
        _add_cumulative(model, loads, model.problem.capacity[resource])


def order_or_share(model: Model) -> None:
    """With gangs: one of two jobs ends before the other starts, or both fit on every resource.

    A cumulative constraint explains a conflict by the tick at which it happens. With these literals, what
    the solver learns about the many placements of two gangs holds at any time.
    """
    if len(model.jobs) > _MOST_JOBS_TO_PAIR or all(job.workers == 1 for job in model.jobs.values()):
        return
    loads = {n: job.loads() for n, job in model.jobs.items() if all(mode.duration for mode in job.modes)}
    if len(loads) * sum(map(len, loads.values())) > 2 * _MOST_PAIRED_LOADS:
        return
    for pair in combinations(loads, 2):
        one, other = (model.jobs[number] for number in pair)
        before, after, together = model.orders[pair] = tuple(model.cp.new_bool_var("") for _ in range(3))
        model.cp.add_exactly_one(before, after, together)
        for first, second, literal in ((one, other, before), (other, one, after)):
            model.cp.add(first.end <= second.start).only_enforce_if(literal)
            model.cp.add(first.end > second.start).only_enforce_if(~literal)
        for resource in loads[pair[0]].keys() & loads[pair[1]].keys():
            both = loads[pair[0]][resource] + loads[pair[1]][resource]
            model.cp.add(both <= model.problem.capacity[resource]).only_enforce_if(together)


def hint_orders(model: Model, assignments: Sequence[tuple[int, Mode]]) -> None:
    """Hint for each pair of jobs which of them comes first, if either."""
    starts = [start for start, _ in assignments]
    ends = [start + mode.duration for start, mode in assignments]
    for (one, other), (before, after, together) in model.orders.items():
        model.cp.add_hint(before, ends[one] <= starts[other])
        model.cp.add_hint(after, ends[other] <= starts[one])
        model.cp.add_hint(together, ends[one] > starts[other] and ends[other] > starts[one])


def limit_areas(model: Model) -> None:
    """Amount times duration, summed on a resource, is at most its capacity times the makespan."""
    capacity = model.problem.capacity
    _limit_rows(model, lambda mode: {r: (amount, capacity[r]) for r, amount in mode.loads})


def limit_priced_areas(model: Model, prices: Prices) -> None:
    """The same at the prices of a bound: on each packed node, and over the whole data centre."""
    topology = model.problem.topology

    def on_nodes(mode: Mode) -> dict[Hashable, tuple[int, int]]:
        return {
            node: (
                prices.per_item[topology.orbit[node]].get(item, 0),
                prices.best_patterns[topology.orbit[node]],
            )
            for node, item in items_of(topology, prices.blocks, dict(mode.loads))
        }

    _limit_rows(model, on_nodes)
    _limit_rows(model, lambda mode: {None: (prices.of(dict(mode.loads)), prices.supply)})


def share_priced_supply(model: Model, prices: Prices) -> None:
    """At every moment the running jobs, each at its lowest price, are worth at most the supply."""
    loads = [
        (job.interval, job.least(lambda mode: prices.of(dict(mode.loads))) * _STEPS // prices.supply)
        for job in model.jobs.values()
    ]
    _add_cumulative(model, loads, _STEPS)


def _limit_rows(model: Model, parts: Callable[[Mode], dict[Hashable, tuple[int, int]]]) -> None:
    """Each row's areas fit within the makespan. `parts` gives a mode's (amount, capacity) by row."""

    def areas(mode: Mode) -> list[tuple[Hashable, int]]:
        return [
            (row, part * mode.duration * _STEPS // whole)
            for row, (part, whole) in parts(mode).items()
            if part
        ]

    rows = defaultdict(list)
    for job in model.jobs.values():
        for (row, area), numbers in job.modes_by(areas).items():
            rows[row].append(area * job.count(numbers))
    for terms in rows.values():
        model.cp.add(sum(terms) <= _STEPS * model.makespan)


def _load_on(resources: set[int], mode: Mode) -> int:
    return sum(amount for resource, amount in mode.loads if resource in resources)


def _add_cumulative(
    model: Model,
    loads: Sequence[tuple[IntervalVar, int]],
    capacity: int,
    variable: Sequence[VariableLoad] = (),
) -> None:
    """A cumulative constraint in the smallest whole numbers, unless the loads always fit."""
    if variable or sum(amount for _, amount in loads) > capacity:
        fixed = ((interval, amount, 1) for interval, amount in loads if amount)
        intervals, amounts, multiples = zip(*fixed, *variable, strict=True)
        unit = gcd(*amounts)
        demands = [amount // unit * multiple for amount, multiple in zip(amounts, multiples, strict=True)]
        model.cp.add_cumulative(intervals, demands, capacity // unit)


def _mark_if_late(model: Model, number: int, due: int) -> LinearExpr:
    late = model.cp.new_bool_var("")
    model.cp.add(model.jobs[number].end <= due).only_enforce_if(~late)
    model.payments.append((number, EndCost(1, due, step=1), late))
    return late


def _rising_part(model: Model, number: int, rising: EndCost) -> LinearExpr:
    """At least what the job pays under a cost of weight 1 that has no step."""
    job = model.jobs[number]
    first_end = job.earliest + min(mode.duration for mode in job.modes)
    least = rising.at(first_end)
    most = rising.at(job.latest_end)
    if least == most:
        return LinearExpr.constant(least)
    slope = slope_in_small_numbers(rising, job.latest_end)
    scaled = slope.numerator * (job.end - rising.origin)
    if slope.denominator == 1 and slope * (first_end - rising.origin) == least:
        return scaled
    paid = model.cp.new_int_var(least, most, "")
    model.cp.add(slope.denominator * paid >= scaled)
    model.payments.append((number, rising, paid))
    return paid


def slope_in_small_numbers(end_cost: EndCost, latest_end: int) -> Fraction:
    """A slope that gives the same cost at every end up to this one, however many digits a job's work has.

    It is the least fraction, not below the true slope, whose denominator is at most the ticks that count.
    """
    ticks = max(1, latest_end - end_cost.origin)
    nearest = Fraction(end_cost.slope).limit_denominator(ticks)
    if nearest >= end_cost.slope:
        return nearest
    # In a Farey sequence, the fraction c/d that follows a/b has bc − ad = 1, with d as large as it may be.
    inverse = pow(nearest.numerator, -1, nearest.denominator)
    denominator = ticks - (ticks + inverse) % nearest.denominator
    return nearest + Fraction(1, nearest.denominator * denominator)
