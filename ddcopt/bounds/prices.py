"""Prices on resources and on job sizes, and the bound that any such prices prove.

At every moment the running jobs are worth at most `supply`. So the makespan is at least the jobs' cheapest
price times duration, summed, over the supply. All of it is integer arithmetic, and no solver is trusted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.bounds.knapsack import Item, Knapsack
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem, shared_by_methods
from ddcopt.problem.topology import UNLIMITED, Topology

POOL, LOCAL_MEMORY, UPLINK = range(3)  # the parts of a node


def resource_at(topology: Topology, node: int, part: int) -> int:
    return part * topology.pool_count + node


@dataclass(frozen=True)
class Block:
    """Parts of one node that are packed together; it stands for all the node's twins."""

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


def item_copies(problem: Problem, blocks: Mapping[int, Block]) -> dict[int, Counter[Item]]:
    """By block, how many jobs could put each item on one node."""
    topology = problem.topology
    jobs_of_shape = Counter(shape.number for shape in problem.shape_of)
    copies: dict[int, Counter[Item]] = {node: Counter() for node in blocks}
    for shape, footprints in enumerate(class_table(problem).classes if blocks else ()):
        found = {
            (topology.orbit[n], item) for f in footprints for n, item in items_of(topology, blocks, f.uses)
        }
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
    return Counter(problem.topology.orbit)


@dataclass(frozen=True)
class Prices:
    """With `merged`, only pools and local memories have prices, one for each kind, and `blocks` is empty.

    A placement's price then follows from its share alone, so a sample of the classes is as good as all.
    """

    problem: Problem
    merged: bool
    per_amount: Mapping[int, int]  # by the first resource of a group, for a thousandth
    blocks: Mapping[int, Block] = field(default_factory=dict)
    per_item: Mapping[int, Mapping[Item, int]] = field(default_factory=dict)

    @cached_property
    def groups(self) -> list[int]:
        return resource_groups(self.problem.topology, self.merged)

    @cached_property
    def best_patterns(self) -> dict[int, int]:
        """By block, the most that the items on one node can be worth."""
        copies, topology = item_copies(self.problem, self.blocks), self.problem.topology
        values = {}
        for node, block in self.blocks.items():
            priced = {item: price for item, price in self.per_item[node].items() if item in copies[node]}
            counts = [copies[node][item] for item in priced]
            knapsack = Knapsack(block.capacity(topology), block.units, [*priced], counts, [*priced.values()])
            values[node] = knapsack.value
        return values

    @cached_property
    def supply(self) -> int:
        amounts = zip(self.groups, self.problem.capacity, strict=True)
        twins = twin_counts(self.problem)
        assert all(self.problem.capacity[resource] < UNLIMITED for resource in self.per_amount)
        return sum(self.per_amount.get(group, 0) * amount for group, amount in amounts) + sum(
            twins[node] * value for node, value in self.best_patterns.items()
        )

    def of(self, uses: Mapping[int, int]) -> int:
        topology = self.problem.topology
        return sum(self.per_amount.get(self.groups[r], 0) * amount for r, amount in uses.items()) + sum(
            self.per_item[topology.orbit[node]].get(item, 0)
            for node, item in items_of(topology, self.blocks, uses)
        )

    @cached_property
    def by_class(self) -> list[list[int]]:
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

    def bound(self, since: int = 0) -> int:
        """The makespan that the work which cannot be done before `since` forces."""
        problem, table = self.problem, class_table(self.problem)
        alike = Counter(
            (shape.number, durations, max(0, since - head))
            for shape, durations, head in zip(
                problem.shape_of, table.durations, earliest_starts(problem), strict=True
            )
        )
        worth = sum(
            count
            * min(price * max(0, d - early) for price, d in zip(self.cheapest[shape], durations, strict=True))
            for (shape, durations, early), count in alike.items()
        )
        return since - (-worth // self.supply) if worth and self.supply else 0
