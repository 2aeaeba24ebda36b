"""Prices on resources and on job sizes, and the bound that any such prices prove.

At every moment the running jobs are worth at most `supply`. So the makespan is at least the jobs' cheapest
price times duration, summed, over the supply. All of it is integer arithmetic, and no solver is trusted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ddcopt.bounds.knapsack import Item, Knapsack
from ddcopt.bounds.moments import Moments, Workload, work_after
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem, shared_by_methods
from ddcopt.problem.topology import UNLIMITED, Topology

POOL, LOCAL_MEMORY, UPLINK = range(3)  # the parts of a node


def resource_at(topology: Topology, node: int, part: int) -> int:
    """The number of a node's pool, local memory or uplink."""
    return part * topology.pool_count + node


@dataclass(frozen=True)
class Block:
    """Parts of one node that are packed together. One block represents the node and all its twins.

    An item is the load that one job puts on these parts, and `units` are the steps in which it is counted.
    """

    node: int
    parts: tuple[int, ...]
    units: Item

    def capacity(self, topology: Topology) -> Item:
        return tuple(topology.capacity[resource_at(topology, self.node, part)] for part in self.parts)

    def item_at(self, topology: Topology, uses: Mapping[int, int], node: int) -> Item:
        return tuple(uses.get(resource_at(topology, node, part), 0) for part in self.parts)


def items_of(
    topology: Topology, blocks: Mapping[int, Block], uses: Mapping[int, int]
) -> Iterator[tuple[int, Item]]:
    """(node, item) for each node on whose block a placement puts a load. `blocks` is by first twin."""
    for node in dict.fromkeys(map(topology.node_of, uses)):
        block = blocks.get(topology.orbit[node])
        if block is not None and any(item := block.item_at(topology, uses, node)):
            yield node, item


def item_copies(
    problem: Problem, blocks: Mapping[int, Block], workload: Workload | None = None
) -> dict[int, Counter[Item]]:
    """By block, how many jobs could put each item on one node: of the workload, or else of all."""
    topology = problem.topology
    classes = class_table(problem).classes
    if workload is None:
        jobs_of_shape = Counter(shape.number for shape in problem.shape_of)
    else:
        jobs_of_shape = Counter(shape for shape, _ in workload.elements())
    copies: dict[int, Counter[Item]] = {node: Counter() for node in blocks}
    for shape in sorted(jobs_of_shape) if blocks else ():
        found = set()
        for footprint in classes[shape]:
            for node, item in items_of(topology, blocks, footprint.uses):
                found.add((topology.orbit[node], item))
        for node, item in sorted(found):
            copies[node][item] += jobs_of_shape[shape]
    return copies


def resource_groups(topology: Topology, merged: bool) -> list[int]:
    """For each resource, the first of those that share its price: its twins, or all of its kind."""
    if not merged:
        return topology.resource_class
    firsts = [topology.pools_of_kind[pool.kind][0] for pool in topology.pools]
    return [*firsts, *map(topology.local_memory, firsts), *map(topology.uplink, range(len(topology.nodes)))]


@shared_by_methods
def twin_counts(problem: Problem) -> Counter[int]:
    """By the first node of each group of twins, their number."""
    return Counter(problem.topology.orbit)


@dataclass(frozen=True)
class Prices:
    """A price for each group of resources, and for each item on a block.

    With `merged`, only pools and local memories have prices, one for each kind, and `blocks` is empty.

    A placement's price then follows from its share alone, so a sample of the classes is as good as all.
    With `priced_jobs`, the supply holds for those jobs alone.
    """

    problem: Problem
    merged: bool
    per_amount: Mapping[int, int]  # by the first resource of a group, for a thousandth
    blocks: Mapping[int, Block] = field(default_factory=dict)
    per_item: Mapping[int, Mapping[Item, int]] = field(default_factory=dict)
    priced_jobs: Workload | None = None

    @cached_property
    def groups(self) -> list[int]:
        return resource_groups(self.problem.topology, self.merged)

    @cached_property
    def best_patterns(self) -> dict[int, int]:
        """By block, the most that the items on one node can be worth."""
        copies = item_copies(self.problem, self.blocks, self.priced_jobs)
        topology = self.problem.topology
        values = {}
        for node, block in self.blocks.items():
            priced = {item: price for item, price in self.per_item[node].items() if item in copies[node]}
            counts = [copies[node][item] for item in priced]
            knapsack = Knapsack(block.capacity(topology), block.units, [*priced], counts, [*priced.values()])
            values[node] = knapsack.value
        return values

    @cached_property
    def supply(self) -> int:
        """The most that the jobs which run at one moment can be worth."""
        amounts = zip(self.groups, self.problem.true_capacity, strict=True)
        twins = twin_counts(self.problem)
        assert all(self.problem.capacity[resource] < UNLIMITED for resource in self.per_amount)
        return sum(self.per_amount.get(group, 0) * amount for group, amount in amounts) + sum(
            twins[node] * value for node, value in self.best_patterns.items()
        )

    def supply_by_twins(self) -> Counter[int]:
        """By the first node of each group of twins, their part of the supply."""
        topology = self.problem.topology
        twins = twin_counts(self.problem)
        parts = Counter({node: twins[node] * value for node, value in self.best_patterns.items()})
        for resource, (group, amount) in enumerate(zip(self.groups, self.problem.true_capacity, strict=True)):
            parts[topology.orbit[topology.node_of(resource)]] += self.per_amount.get(group, 0) * amount
        return parts

    def of(self, uses: Mapping[int, int]) -> int:
        """The price of a placement with these loads."""
        topology = self.problem.topology
        groups = self.groups
        per_amount = self.per_amount
        price = sum([per_amount.get(groups[resource], 0) * amount for resource, amount in uses.items()])
        for node, item in items_of(topology, self.blocks, uses) if self.blocks else ():
            price += self.per_item[topology.orbit[node]].get(item, 0)
        return price

    @cached_property
    def by_class(self) -> list[list[int]]:
        """By shape, the price of each class."""
        return [
            [self.of(footprint.uses) for footprint in shape] for shape in class_table(self.problem).classes
        ]

    @cached_property
    def cheapest(self) -> list[list[int]]:
        """By shape and pace, the lowest price of a placement."""
        table = class_table(self.problem)
        assert table.complete or self.merged
        lowest = []
        for footprints, prices, paces in zip(table.classes, self.by_class, table.paces, strict=True):
            by_pace = defaultdict(list)
            for footprint, price in zip(footprints, prices, strict=True):
                by_pace[footprint.pace].append(price)
            lowest.append([min(by_pace[pace]) for pace in paces])
        return lowest

    def worth(self, workload: Workload) -> int:
        """The sum over the jobs of price times length, each in the placement where that is least."""
        return sum(
            jobs * min(map(int.__mul__, self.cheapest[shape], lengths))
            for (shape, lengths), jobs in workload.items()
        )

    def bound(self, since: int = 0) -> int:
        """The makespan that the work which cannot be done before `since` forces."""
        worth = self.worth(work_after(self.problem, since))
        return since - (-worth // self.supply) if worth and self.supply else 0

    def refutes(self, moments: Moments) -> bool:
        """Whether the long jobs are worth more than the supply at the moments, so that none ends in time."""
        workload = moments.workload(work_after(self.problem, moments.since))
        for_long_jobs = replace(self, priced_jobs=workload) if self.blocks else self
        return self.worth(workload) > moments.number * for_long_jobs.supply
