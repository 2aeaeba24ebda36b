"""Constraints that the others imply, but that let the solver see it before placements are chosen."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from ddcopt.bounds.prices import Prices, items_of
from ddcopt.exact.cpsat.constraints import add_cumulative
from ddcopt.exact.cpsat.modes import Mode
from ddcopt.exact.cpsat.variables import Model
from ddcopt.problem.classes import class_table

_STEPS = 2**12  # an amount is rounded down to this fraction of its capacity, to keep areas small


def share_each_kind(model: Model) -> None:
    """All pools of a kind hold no more than their sum; local memory counts as memory."""
    problem = model.problem
    topology = model.problem.topology
    binding = class_table(model.problem).binding
    kind_of = [pool.kind for pool in topology.pools] + ["memory"] * topology.pool_count
    members = defaultdict(set)
    for resource, kind in enumerate(kind_of):
        if binding[resource]:
            members[kind].add(resource)
    for resources in members.values():
        if len(resources) > 1:
            loads = [
                (job.interval, min(sum(a for r, a in mode.loads if r in resources) for mode in job.modes))
                for job in model.jobs.values()
            ]
            add_cumulative(
                model, [load for load in loads if load[1]], sum(problem.capacity[r] for r in resources)
            )


def share_each_resource(model: Model) -> None:
    """A job on a resource holds at least its least amount there, for at least its least duration."""
    held = defaultdict(list)
    merged = set()
    for job in model.jobs.values():
        variants = job.modes_by(lambda mode: [(*load, mode.duration) for load in mode.loads])
        for resource, numbers in job.modes_by(lambda mode: dict(mode.loads)).items():
            amounts = [amount for r, amount, _ in variants if r == resource]
            held[resource].append((job, numbers, min(amounts)))
            if len(amounts) > 1:
                merged.add(resource)
    for resource in sorted(merged):  # on the others, `respect_capacities` says just this
        loads = [(job.interval_if(numbers), amount) for job, numbers, amount in held[resource]]
        add_cumulative(model, loads, model.problem.capacity[resource])


def limit_areas(model: Model) -> None:
    """Amount times duration, summed on a resource, is at most its capacity times the makespan."""
    capacity = model.problem.capacity
    _limit(model, lambda mode: {r: (amount, capacity[r]) for r, amount in mode.loads})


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

    _limit(model, on_nodes)
    _limit(model, lambda mode: {None: (prices.of(dict(mode.loads)), prices.supply)})


def share_priced_supply(model: Model, prices: Prices) -> None:
    """At every moment the running jobs, each at its lowest price, are worth at most the supply."""
    loads = [
        (job.interval, min(prices.of(dict(mode.loads)) for mode in job.modes) * _STEPS // prices.supply)
        for job in model.jobs.values()
    ]
    add_cumulative(model, [load for load in loads if load[1]], _STEPS)


def _limit(model: Model, parts: Callable[[Mode], dict[Hashable, tuple[int, int]]]) -> None:
    """`parts` gives a mode's (amount, capacity) by row."""

    def areas(mode: Mode) -> list[tuple[Hashable, int]]:
        return [
            (row, part * mode.duration * _STEPS // whole)
            for row, (part, whole) in parts(mode).items()
            if part
        ]

    rows = defaultdict(list)
    for job in model.jobs.values():
        for (row, area), numbers in job.modes_by(areas).items():
            rows[row].append(area * job.any_of(numbers))
    for terms in rows.values():
        model.cp.add(sum(terms) <= _STEPS * model.makespan)
