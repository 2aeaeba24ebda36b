"""Prices on resources and on job sizes, and the bound that any such prices prove.

At every moment the running jobs are worth at most `supply`. So the makespan is at least the jobs' cheapest
price times duration, summed, over the supply. All of it is integer arithmetic, and no solver is trusted.

A `Workload` holds the jobs' lengths, in ticks or in `Moments`: evenly spaced points in time, of which a long
job must cover several wherever it starts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Problem, shared_by_methods
from ddcopt.problem.topology import UNLIMITED, Topology

# Each worker of a gang counts as a job of its own, which relaxes the problem.
# How many jobs have each shape (by number) and each list of lengths (by the number of the pace).
Workload = Counter[tuple[int, tuple[int, ...]]]
_TOO_LONG = 1000  # times the moments: a placement that cannot end in time may be given any length

Item = tuple[int, ...]
MAX_CELLS = 40_000  # of a knapsack's table, which is filled in every round of the pattern LP

POOL, LOCAL_MEMORY, UPLINK = range(3)  # the parts of a node


class Moments(NamedTuple):
    """A `number` of moments that cut the time from `since` to `horizon` into `number` + 1 equal parts."""

    horizon: int
    number: int
    since: int = 0

    def covered(self, duration: int) -> int:
        """The fewest moments at which a job runs, if it runs for `duration` ticks of that time."""
        return max(0, -(-duration * (self.number + 1) // (self.horizon - self.since)) - 1)

    def passed(self, tick: int) -> int:
        """The number of moments up to a tick. A job that starts then runs at the moments that follow."""
        return max(0, tick - self.since) * (self.number + 1) // (self.horizon - self.since)

    def tick_at(self, passed: int) -> int:
        """About the tick by which so many moments have passed."""
        return self.since + passed * (self.horizon - self.since) // (self.number + 1)

    def last_horizon(self, duration: int, covered: int) -> int:
        """The latest horizon at which a job of this duration still covers so many of as many moments."""
        return self.since + (duration * (self.number + 1) - 1) // covered

    def workload(self, ticks: Workload) -> Workload:
        """A workload in ticks after `since`, counted in moments, without the jobs that can avoid them."""
        covering: Workload = Counter()
        for (shape, durations), jobs in ticks.items():
            if self.covered(min(durations)):
                lengths = map(self.covered, durations)
                covering[
                    shape, tuple(n if n <= self.number else _TOO_LONG * self.number for n in lengths)
                ] += jobs
        return covering


def work_after(problem: Problem, since: int) -> Workload:
    """For how many ticks the jobs must still run after the moment `since`, however early they start."""
    if ("work after", since) not in problem.derived:
        workload: Workload = Counter()
        timing = zip(problem.shape_of, class_table(problem).durations, earliest_starts(problem), strict=True)
        for shape, durations, head in timing:
            if head < since:
                durations = tuple(max(0, duration - (since - head)) for duration in durations)
            if any(durations):
                workload[shape.number, durations] += shape.job.workers
        problem.derived["work after", since] = workload
    return problem.derived["work after", since]


class Knapsack:
    """The most valuable set of items that fits one node: a bounded knapsack, by dynamic programming.

    It has up to three dimensions. Sizes are counted in `units` and rounded down, so no set that really fits
    is missed.
    """

    def __init__(
        self, capacity: Item, units: Item, items: Sequence[Item], copies: Sequence[int], prices: Sequence[int]
    ) -> None:
        self.room = tuple(amount // unit for amount, unit in zip(capacity, units, strict=True))
        self.sizes = [tuple(a // unit for a, unit in zip(item, units, strict=True)) for item in items]
        self._best = np.zeros([amount + 1 for amount in self.room], np.int64)
        self._steps: list[tuple[int, int, Item, np.ndarray]] = []
        self.copies = [
            min(count, *(whole // part for whole, part in zip(capacity, item, strict=True) if part))
            for item, count in zip(items, copies, strict=True)
        ]
        if sum(count * price for count, price in zip(self.copies, prices, strict=True)) >= 2**63:
            raise OverflowError("the prices are too large")
        for item, (left, price) in enumerate(zip(self.copies, prices, strict=True)):
            bundle = 1
            while left and price:  # bundles of 1, 2, 4, ... copies add up to every count
                bundle = min(bundle, left)
                self._offer(item, bundle, price * bundle)
                left -= bundle
                bundle *= 2

    def _offer(self, item: int, count: int, price: int) -> None:
        size = tuple(count * part for part in self.sizes[item])
        before = self._best[
            tuple(slice(whole + 1 - part) for whole, part in zip(self.room, size, strict=True))
        ]
        after = self._best[tuple(slice(part, None) for part in size)]
        with_item = before + price
        taken = with_item > after
        if taken.any():
            np.maximum(after, with_item, out=after)
            self._steps.append((item, count, size, taken))

    @property
    def value(self) -> int:
        return int(self._best[self.room])

    def value_beside(self, item: int) -> int:
        return int(self._best[self._room_beside(item)])

    def pattern(self, beside: int | None = None) -> dict[int, int]:
        """The count of each item in a best set; with `beside`, in a good set that holds that item."""
        room = self.room if beside is None else self._room_beside(beside)
        counts = {} if beside is None else {beside: 1}
        for item, count, size, taken in reversed(self._steps):
            rest = tuple(map(int.__sub__, room, size))
            if min(rest) >= 0 and taken[rest]:
                counts[item] = min(self.copies[item], counts.get(item, 0) + count)
                room = rest
        return counts

    def _room_beside(self, item: int) -> Item:
        return tuple(map(int.__sub__, self.room, self.sizes[item]))


def grid_cells(capacity: Item, units: Item) -> int:
    """The size of the knapsack's table."""
    return prod(amount // unit + 1 for amount, unit in zip(capacity, units, strict=True))


def choose_units(capacity: Item, items: Sequence[Item]) -> Item:
    """The items' common divisors, made coarser where the table would pass MAX_CELLS."""
    units = [int(np.gcd.reduce(sizes)) or whole for whole, *sizes in zip(capacity, *items, strict=True)]
    while grid_cells(capacity, tuple(units)) > MAX_CELLS:
        finest = max(range(len(units)), key=lambda axis: capacity[axis] // units[axis])
        steps = 2 ** ((capacity[finest] // units[finest] - 1).bit_length() - 1)
        units[finest] = max(units[finest] + 1, capacity[finest] // steps)
    return tuple(units)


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
        jobs_of_shape = Counter(shape.number for shape in problem.shape_of for _ in range(shape.job.workers))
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
