"""The sets of jobs that fit one node, as zero-suppressed decision diagrams (Minato, DAC 1993).

With few jobs, a diagram holds a knapsack of several dimensions in a few thousand vertices. A vertex names an
item and two lower vertices: the sets without that item, and the rest of the sets with it. Vertex 0 is the
empty set, and the last vertex is the root.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ddcopt.bounds.prices import Item, Prices, choose_units, twin_counts
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.tables import Footprint

_MOST_VERTICES = 4000  # of one diagram; a larger knapsack is relaxed
_Load = tuple[int, frozenset[tuple[int, int]]]  # a worker, with what it holds on one node's resources


class Knapsacks:
    """A knapsack for each group of twin nodes, or several if the node's resources are too much for one.

    An item is a worker with one size in one knapsack. `workers` has a job's number once for each of its
    workers, which count as jobs of their own. Building may raise `OutOfTime`.

    Attributes:
        diagrams, twins: by knapsack, its vertices and the number of its nodes.
        knapsack, share, lp_price: by item, its knapsack, and its part of that one's room and of the supply
            at the LP's `prices`.
        worker, duration, items: by mode. A row of `items` is filled up with -1.
    """

    def __init__(self, prices: Prices, workers: Sequence[int], should_stop: Callable[[], bool]) -> None:
        self._problem = problem = prices.problem
        self._should_stop = should_stop
        self._prices = prices
        self._lp_price_of: dict[_Load, float] = {}
        self._loads_on: dict[int, set[_Load]] = defaultdict(set)
        table = class_table(problem)
        modes: dict[tuple[int, int, tuple[_Load, ...]], None] = {}  # a set that keeps its order
        for worker, job in enumerate(workers):
            shape = problem.shape_of[job].number
            for footprint in table.classes[shape]:
                duration = table.durations[job][table.paces[shape][footprint.pace]]
                modes[worker, duration, self._note_loads(worker, footprint)] = None

        self.diagrams: list[np.ndarray] = []
        self.twins: list[int] = []
        self._rows: list[tuple[int, float, float]] = []
        self._items_of: dict[_Load, list[int]] = defaultdict(list)
        for node, loads in self._loads_on.items():
            self._pack(node, sorted({resource for _, amounts in loads for resource, _ in amounts}))
        knapsack, self.share, self.lp_price = np.array(self._rows).reshape(-1, 3).T
        self.knapsack = knapsack.astype(np.int64)
        self.worker, self.duration = np.array([mode[:2] for mode in modes], np.int64).T
        items = [[item for load in loads for item in self._items_of[load]] for _, _, loads in modes]
        width = max(map(len, items))
        self.items = np.array([row + [-1] * (width - len(row)) for row in items], np.int64)

    def _note_loads(self, worker: int, footprint: Footprint) -> tuple[_Load, ...]:
        """What a placement holds on each node, by the first twin of each resource that can bind."""
        topology = self._problem.topology
        binding = class_table(self._problem).binding
        uses_on: dict[int, dict[int, int]] = defaultdict(dict)
        for resource, amount in footprint.uses.items():
            uses_on[topology.node_of(resource)][resource] = amount
        loads = []
        for node, uses in uses_on.items():
            amounts = frozenset((topology.resource_class[r], n) for r, n in uses.items() if n and binding[r])
            if amounts:
                loads.append((worker, amounts))
                self._loads_on[topology.orbit[node]].add(loads[-1])
                self._lp_price_of[loads[-1]] = self._prices.of(uses) / (self._prices.supply or 1)
        return tuple(loads)

    def _pack(self, node: int, resources: list[int], coarseness: int = 1) -> None:
        """Add a knapsack for these resources of a node. Sizes are rounded down, so no set is missed."""
        if self._should_stop():
            raise OutOfTime
        capacity = tuple(self._problem.capacity[resource] for resource in resources)
        amounts = {
            load: tuple(dict(load[1]).get(resource, 0) for resource in resources)
            for load in sorted(self._loads_on[node], key=lambda load: (load[0], sorted(load[1])))
        }
        units = coarseness * np.array(choose_units(capacity, list(amounts.values())))
        loads_of_item: dict[tuple[int, Item], list[_Load]] = defaultdict(list)
        for load, amount in amounts.items():
            if any(size := tuple((amount // units).tolist())):
                loads_of_item[load[0], size].append(load)
        diagram = diagram_of(capacity // units, list(loads_of_item), len(self._rows))
        if diagram is None and len(resources) > 1:
            self._pack(node, resources[:-1])
            self._pack(node, resources[-1:])
        elif diagram is None:
            self._pack(node, resources, max(2 * coarseness, capacity[0] // int(units[0]) // 100))
        else:
            twins = twin_counts(self._problem)[node]
            for (_, size), loads in loads_of_item.items():
                # A load's first item gets all of its price.
                price = max(self._lp_price_of[load] * (not self._items_of[load]) for load in loads)
                for load in loads:
                    self._items_of[load].append(len(self._rows))
                self._rows.append((len(self.diagrams), (size * units / capacity).max() / twins, price))
            self.diagrams.append(diagram)
            self.twins.append(twins)


def diagram_of(room: np.ndarray, items: Sequence[tuple[int, Item]], first: int = 0) -> np.ndarray | None:
    """The vertices for the sets that fit the room and have at most one item of a job. None if too many.

    Each item is a job and a size, and they are numbered from `first`.
    """
    of_job: dict[int, dict[int, Item]] = defaultdict(dict)
    for number, (job, size) in enumerate(items, first):
        of_job[job][number] = size
    layers = sorted(
        of_job.values(), key=lambda sizes: -max(map(sum, [*sizes.values()] / np.maximum(1, room)))
    )
    needed = sum((np.max([*sizes.values()], axis=0) for sizes in layers), 0 * room)

    # Downwards: the distinct rooms that each job may find, and where each of its choices leads from them.
    rooms = room[None]
    successors = []
    for sizes in layers:
        choices = np.array([0 * room, *sizes.values()])
        needed = needed - choices.max(axis=0)
        left = np.minimum(rooms - choices[:, None], needed)  # room that the others cannot fill is no gain
        fits = (left >= 0).all(axis=2)
        distinct, numbers = np.unique(np.ravel_multi_index(left[fits].T, room + 1), return_inverse=True)
        rooms = np.column_stack(np.unravel_index(distinct, room + 1))
        successors.append(np.full(fits.shape, -1))
        successors[-1][fits] = numbers

    # Upwards: rooms in which the same sets fit become one vertex.
    vertices = [np.zeros((1, 3), np.int64)]
    count = 1
    below = np.zeros(len(rooms), np.int64)
    for sizes, (without, *with_items) in zip(layers[::-1], successors[::-1], strict=True):
        vertex = below[without]
        for item, following in zip(sizes, with_items, strict=True):
            fits = following >= 0
            pairs, numbers = np.unique(vertex[fits] * count + below[following[fits]], return_inverse=True)
            vertices.append(np.column_stack([np.full(len(pairs), item), *np.divmod(pairs, count)]))
            vertex[fits] = count + numbers
            count += len(pairs)
        if count > _MOST_VERTICES:
            return None
        below = vertex
    return np.concatenate(vertices)
