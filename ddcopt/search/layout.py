"""The problem as the arrays that the kernels read, and the way back from plans to bookings."""

from collections.abc import Sequence
from functools import cached_property
from math import gcd
from typing import Any

import numpy as np

from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.bounds.prices import UPLINK, Prices, resource_at
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Booking, Footprint, Problem
from ddcopt.problem.topology import NONE
from ddcopt.search import steering
from ddcopt.search.drawing_kernel import (
    CHILDREN_AT,
    CLASS,
    NODES_AT,
    OWN_PLACE,
    PACE,
    SLOTS_AT,
    START,
    USE_WIDTH,
    Catalogue,
)

_GRID_CAPACITY = 2**16  # float32 then counts exactly up to a load of 256 times the capacity


class Layout:
    """`prices` and `mix` are the LP's; see `steering`."""

    def __init__(self, problem: Problem, prices: Prices, mix: np.ndarray | None) -> None:
        self.problem, self.table = problem, class_table(problem)
        self.footprints = [footprint for shape in self.table.classes for footprint in shape]
        self.firsts = np.cumsum([0, *map(len, self.table.classes)])
        self.shape_of = np.array([shape.number for shape in problem.shape_of])
        self.resources = [resource for resource, binds in enumerate(self.table.binding) if binds]
        self.capacity = np.array([problem.capacity[resource] for resource in self.resources], np.int64)
        self._units = self._grid_units()
        self.grid_capacity = np.array(
            [problem.capacity[r] // self._unit(r) for r in self.resources], np.float32
        )
        width = max(map(len, self.table.paces))
        self.durations = np.array(
            [row + row[:1] * (width - len(row)) for row in self.table.durations], np.int64
        )
        self.heads = np.array(earliest_starts(problem), np.int64)
        self.tails = np.array(tails(problem), np.int64)
        self.slots = [self._slots(footprint) for footprint in self.footprints]
        nodes, children = self._tree()
        self._twins = self._twin_ranges()
        classes = self._class_rows()
        price = steering.class_prices(problem, prices)
        self.dispatch_odds, odds = steering.class_odds(problem, price, classes[:, PACE], self.durations, mix)
        self.catalogue = Catalogue(classes, odds, price, *self._job_rows(), nodes, children)
        self.alike = steering.similar_jobs(problem)
        self.plan_width = NODES_AT + max(map(len, self.slots))

    def _grid_units(self) -> dict[int, int]:
        resource_class, units = self.problem.topology.resource_class, dict[int, int]()
        for footprint in self.footprints:
            for resource, amount in footprint.uses.items():
                units[resource_class[resource]] = gcd(units.get(resource_class[resource], 0), amount)
        capacity = self.problem.capacity
        return {first: max(unit, -(-capacity[first] // _GRID_CAPACITY)) for first, unit in units.items()}

    def _unit(self, resource: int) -> int:
        return self._units.get(
            self.problem.topology.resource_class[resource], self.problem.capacity[resource]
        )

    def _slots(self, footprint: Footprint) -> list[int]:
        lineage = self.problem.topology.lineage
        return list(dict.fromkeys(node for pool in footprint.pools for node in reversed(lineage[pool])))

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        topology = self.problem.topology
        return {
            p: sorted(below, key=topology.subtree_type.__getitem__) for p, below in topology.children.items()
        }

    def _tree(self) -> tuple[np.ndarray, np.ndarray]:
        topology, number = self.problem.topology, {r: n for n, r in enumerate(self.resources)}
        nodes, children = np.full((len(topology.nodes) + 1, OWN_PLACE + 1), NONE, np.int64), list[int]()
        for node in range(len(topology.nodes)):
            for part in range(UPLINK + 1) if node < topology.pool_count else [UPLINK]:
                nodes[node, part] = number.get(resource_at(topology, node, part), NONE)
        for parent, below in self._children.items():
            nodes[parent, CHILDREN_AT] = len(children)
            nodes[below, OWN_PLACE] = np.arange(len(children), len(children) + len(below))
            children += below
        return nodes, np.array(children, np.int64)

    def _twin_ranges(self) -> dict[int, tuple[int, int]]:
        """By node, where its twins begin among its parent's children, and how many they are."""
        types = self.problem.topology.subtree_type
        ranges: dict[int, tuple[int, int]] = {}
        for below in self._children.values():
            _, firsts, counts = np.unique([types[n] for n in below], return_index=True, return_counts=True)
            for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
                ranges |= dict.fromkeys(below[first : first + count], (first, count))
        return ranges

    def _class_rows(self) -> np.ndarray:
        topology, rows, structures = self.problem.topology, [], dict[Any, int]()
        paces = {pace: number for shape in self.table.paces for pace, number in shape.items()}
        for footprint, slots in zip(self.footprints, self.slots, strict=True):
            slot_of = {node: slot for slot, node in enumerate(slots)}
            tree = [v for n in slots for v in (slot_of.get(topology.parent[n], NONE), *self._twins[n])]
            uses = []
            for resource, amount in footprint.uses.items():
                if self.table.binding[resource]:
                    node, unit = topology.node_of(resource), self._unit(resource)
                    on_grid = min(-(-amount // unit), self.problem.capacity[resource] // unit)
                    uses += [slot_of[node], (resource - node) // topology.pool_count, amount, on_grid]
            structure = structures.setdefault(footprint.pools[:2], len(structures))
            head = [len(slots), len(uses) // USE_WIDTH, paces[footprint.pace], structure]
            rows.append([*head, SLOTS_AT + len(tree), *tree, *uses])
        width = max(map(len, rows))
        return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)

    def _job_rows(self) -> tuple[np.ndarray, np.ndarray]:
        rows, related, firsts = [], list[int](), self.firsts.tolist()
        for shape, before, after in zip(
            self.shape_of, self.problem.predecessors, self.problem.successors, strict=True
        ):
            at = len(related)
            related += [*before, *after]
            rows.append([firsts[shape], firsts[shape + 1] - 1, at, at + len(before), len(related)])
        return np.array(rows, np.int64), np.array(related, np.int64)

    @cached_property
    def least_areas(self) -> np.ndarray:
        """By job; above 0."""
        shapes = np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts))
        cheapest = np.full((len(self.firsts) - 1, self.durations.shape[1]), np.inf)
        np.minimum.at(cheapest, (shapes, self.catalogue.classes[:, PACE]), self.catalogue.price)
        return (cheapest[self.shape_of] * np.maximum(1, self.durations)).min(axis=1)

    def lengths(self, plans: np.ndarray, durations: np.ndarray | None = None) -> np.ndarray:
        paces = self.catalogue.classes[plans[:, CLASS], PACE]
        return (self.durations if durations is None else durations)[np.arange(len(plans)), paces]

    def makespan(self, plans: np.ndarray) -> int:
        return int((plans[:, START] + self.lengths(plans)).max())

    def plans_in(self, classes: np.ndarray) -> np.ndarray:
        """Each job at time 0 on the first pools of its given class."""
        width = self.plan_width - NODES_AT
        rows = {c: [0, c, *self.slots[c], *[0] * (width - len(self.slots[c]))] for c in set(classes.tolist())}
        return np.array([rows[number] for number in classes.tolist()], np.int64)

    def plan(self, job: int, booking: Booking) -> list[int] | None:
        """None if the placement's class is not among those sampled."""
        slots, shape = self._slots(booking.footprint), self.shape_of[job]
        wanted = self._class_key(booking.footprint, slots)
        for number in range(self.firsts[shape], self.firsts[shape + 1]):
            if self._class_keys[number] == wanted:
                return [booking.start, number, *slots, *[0] * (self.plan_width - NODES_AT - len(slots))]
        return None

    @cached_property
    def _class_keys(self) -> list[object]:
        return [*map(self._class_key, self.footprints, self.slots)]

    def _class_key(self, footprint: Footprint, slots: list[int]) -> object:
        topology = self.problem.topology
        parents = (topology.parent[node] for node in slots)
        return (
            footprint.split,
            [topology.orbit[node] for node in slots],
            [NONE if parent == NONE else slots.index(parent) for parent in parents],
        )

    def booking(self, job: int, plan: list[int]) -> Booking:
        first, slots = self.footprints[plan[CLASS]], self.slots[plan[CLASS]]
        pools = tuple(plan[NODES_AT + slots.index(pool)] for pool in first.pools)
        return self.problem.book(job, plan[START], self.problem.footprint(first.split, pools))


class PlannedSchedule(Sequence[Booking]):
    """Plans that become bookings when first read; most are outdone before that."""

    def __init__(self, layout: Layout, plans: np.ndarray) -> None:
        self._layout, self.plans = layout, plans

    @cached_property
    def _bookings(self) -> list[Booking]:
        return [self._layout.booking(job, plan) for job, plan in enumerate(self.plans.tolist())]

    def __len__(self) -> int:
        return len(self.plans)

    def __getitem__(self, job: Any) -> Any:
        return self._bookings[job]
