"""The problem as the arrays that the kernels read, and the ways between plans and bookings.

A *plan* is a row of integers: a job's start, its class of placement, and the node in each of the class's
slots.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from itertools import groupby, pairwise
from math import gcd
from random import Random
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.critical_path import heads_for, padded, tails_for
from ddcopt.bounds.prices import UPLINK, resource_at
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.gangs import sample_gang
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.rounding import rounded_problem
from ddcopt.problem.tables import Booking, Footprint, LazySchedule, Schedule, Shape
from ddcopt.problem.topology import NONE, UNLIMITED
from ddcopt.search.drawing_kernel import (
    CLASS,
    FIRST_CLASS,
    GROUPS_AT,
    LAST_CLASS,
    NODES_AT,
    OWN_PLACE,
    PACE,
    SLOTS_AT,
    START,
    USE_WIDTH,
    Catalogue,
)

_WORKER_DRAWS = 2000  # for one gang's menu, as far as the next two allow
_FEWEST_GANG_DRAWS = 3
_MOST_GANG_DRAWS = 300
_CLASSES_SAMPLED = 5000  # for the typical loads
_GRID_CAPACITY = 2**16  # float32 then counts exactly up to a load of 256 times the capacity


class Layout:
    """The classes come from the problem rounded against the jobs, and the capacities from the true one.

    Each job draws its classes from a *menu*, which is that of its shape. A job that rounding has left without
    a class gets a menu of its own, pinned to the very pools that it has in the run's best schedule.
    """

    def __init__(
        self,
        bounds: BoundSequence,
        should_stop: Callable[[], bool] = lambda: False,
        capacity_varies: bool = False,
    ) -> None:
        self.problem = bounds.run.problem
        self._should_stop = should_stop
        self.rounded = rounded_problem(self.problem, bounds.rounding, relax=False)
        self.topology = self.rounded.topology
        table = class_table(self.rounded, should_stop)
        self._slots = cache(self._slots_of)
        self._structure = cache(self._structure_of)

        menus = list(table.classes)
        durations = list(table.durations)
        binding = list(table.binding)
        pace_numbers = list(table.paces)
        for shape in (shape for shape in self.rounded.shapes if shape.job.workers > 1):
            menu = menus[shape.number] = self._gang_menu(shape)
            pace_numbers[shape.number] = {
                pace: n for n, pace in enumerate(dict.fromkeys(f.pace for f in menu))
            }
        for job, shape in enumerate(self.rounded.shape_of):
            if shape.job.workers > 1:
                durations[job] = tuple(
                    [self.rounded.duration(job, pace) for pace in pace_numbers[shape.number]]
                )
        self.menu_of = np.array([shape.number for shape in self.rounded.shape_of])
        paces = [numbers[f.pace] for numbers, menu in zip(pace_numbers, menus, strict=True) for f in menu]
        self._first_pinned = len(paces)
        for job in [job for job, by_pace in enumerate(durations) if not by_pace]:
            booking = bounds.run.best()[0][job]
            self.menu_of[job] = len(menus)
            durations[job] = (booking.end - booking.start,)
            menus.append([booking.footprint])
            paces.append(0)
        if len(paces) > self._first_pinned or capacity_varies:  # then the table cannot tell what binds
            binding = [0 < amount < UNLIMITED for amount in self.problem.capacity]
        used, self.menu_of = np.unique(self.menu_of, return_inverse=True)
        self.footprints = [footprint for menu in menus for footprint in menu]
        self.firsts = np.cumsum([0, *(len(menus[menu]) for menu in used)])  # by menu, its first class

        self.binding = binding
        self.resources = [resource for resource, binds in enumerate(binding) if binds]
        self._units = self._grid_units()
        self.set_capacity(self.problem.capacity)
        self.durations = np.array(padded(durations), np.int64)
        shortest = self.durations.min(axis=1).tolist()
        self.heads = np.array(heads_for(self.problem, shortest), np.int64)
        self.tails = np.array(tails_for(self.problem, shortest), np.int64)

        nodes, children, groups = self._tree()
        classes = self._class_rows(paces)
        self.plan_width = NODES_AT + max(len(self._slots(footprint.pools)) for footprint in self.footprints)
        self._watch_clock()
        price, lp_time = _class_prices(self, bounds)
        self.dispatch_odds, odds = _class_odds(self, price, classes[:, PACE], lp_time)
        self.catalogue = Catalogue(classes, odds, price, *self._job_rows(), nodes, children, groups)
        self._watch_clock()
        self.swap_partners = similar_jobs(self)

    def _gang_menu(self, shape: Shape) -> list[Footprint]:
        """A gang has too many classes to list, so these are drawn."""
        rng = Random(shape.number)
        empty = Ledger(self.rounded)
        found: dict[object, Footprint] = {}
        for _ in range(max(_FEWEST_GANG_DRAWS, min(_MOST_GANG_DRAWS, _WORKER_DRAWS // shape.job.workers))):
            self._watch_clock()
            if (drawn := sample_gang(empty, shape, rng)) is not None:
                gang = self._in_standard_order(drawn)
                found.setdefault(self._class_key(0, gang), gang)
        return list(found.values())

    def _in_standard_order(self, footprint: Footprint) -> Footprint:
        """A gang with its workers in an order that twins mostly share, so that they fall into one class."""
        if not footprint.workers:
            return footprint
        lineage = self.topology.lineage
        below = Counter(node for worker in footprint.workers for node in lineage[worker.pools[0]])

        def place(worker: Footprint) -> list[tuple[Any, ...]]:
            *above, host = reversed(lineage[worker.pools[0]])
            on_the_way = [(-below[node], self.topology.orbit[node], node) for node in above]
            return [*on_the_way, (-below[host], self.topology.orbit[host], worker.split.share, host)]

        workers = tuple(sorted(footprint.workers, key=place))
        pools = tuple(pool for worker in workers for pool in worker.pools)
        return footprint._replace(split=workers[0].split, pools=pools, workers=workers)

    def set_capacity(self, capacity: Sequence[int]) -> None:
        """Use these capacities. With `capacity_varies`, they may be larger than those of the problem."""
        self.capacity = np.array([capacity[resource] for resource in self.resources], np.int64)
        self.grid_capacity = (self.capacity // [self._units[r] for r in self.resources]).astype(np.float32)

    def _watch_clock(self) -> None:
        if self._should_stop():
            raise OutOfTime

    def _grid_units(self) -> list[int]:
        """By resource, the amount that the grid counts as 1. It is the same for all of one group."""
        group_of = self.topology.resource_class
        common = dict[int, int]()
        largest = dict[int, int]()
        for footprint in self.footprints:
            for resource, amount in footprint.uses.items():
                common[group_of[resource]] = gcd(common.get(group_of[resource], 0), amount)
        for group, capacity in zip(group_of, self.problem.capacity, strict=True):
            largest[group] = max(largest.get(group, 1), capacity)
        return [
            min(max(common.get(group, capacity), -(-largest[group] // _GRID_CAPACITY)), max(1, capacity))
            for group, capacity in zip(group_of, self.problem.capacity, strict=True)
        ]

    def _slots_of(self, pools: tuple[int, ...]) -> dict[int, int]:
        """The slot of each of a placement's pools and of the switches above them. Parents come first."""
        nodes = dict.fromkeys(node for pool in pools for node in reversed(self.topology.lineage[pool]))
        return {node: slot for slot, node in enumerate(nodes)}

    def _structure_of(self, pools: tuple[int, ...]) -> tuple[int, ...]:
        """For each slot, the slot of its parent and the number of its group among the parent's children."""
        slots = self._slots(pools)
        structure = []
        for node in slots:
            parent = self.topology.parent[node]
            structure += [NONE if parent == NONE else slots[parent], self._group_number[node]]
        return tuple(structure)

    @cached_property
    def _group_number(self) -> dict[int, int]:
        """By node, the number of its group of twins among its parent's children."""
        orbit = self.topology.orbit
        numbers: dict[int, int] = {}
        for below in self.topology.children.values():
            groups = {first: number for number, first in enumerate(sorted({orbit[node] for node in below}))}
            numbers |= {node: groups[orbit[node]] for node in below}
        return numbers

    def _tree(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `nodes`, `children` and `groups` of the catalogue."""
        topology = self.topology
        number = {resource: n for n, resource in enumerate(self.resources)}
        nodes = np.full((len(topology.nodes) + 1, OWN_PLACE + 1), NONE, np.int64)
        for node in range(len(topology.nodes)):
            for part in range(UPLINK + 1) if node < topology.pool_count else [UPLINK]:
                nodes[node, part] = number.get(resource_at(topology, node, part), NONE)
        children = list[int]()
        groups = list[tuple[int, int]]()
        group_of = topology.orbit.__getitem__
        for parent, below in topology.children.items():
            nodes[parent, GROUPS_AT] = len(groups)
            for _, members in groupby(sorted(below, key=group_of), group_of):
                twins = list(members)
                groups.append((len(children), len(twins)))
                nodes[twins, OWN_PLACE] = np.arange(len(children), len(children) + len(twins))
                children += twins
        return nodes, np.array(children, np.int64), np.array(groups, np.int64).reshape(-1, 2)

    def _class_rows(self, paces: list[int]) -> np.ndarray:
        topology = self.topology
        rows = []
        ends = dict[Hashable, int]()
        node_of = cache(topology.node_of)
        for number, (footprint, pace) in enumerate(zip(self.footprints, paces, strict=True)):
            if number % 1000 == 0:
                self._watch_clock()
            slots = self._slots(footprint.pools)
            tree = list(self._structure(footprint.pools))
            if number >= self._first_pinned:
                tree[1::2] = [~node for node in slots]
            uses = []
            for resource, amount in footprint.uses.items():
                if self.binding[resource]:
                    node = node_of(resource)
                    unit = self._units[resource]
                    on_grid = min(-(-amount // unit), max(amount, self.rounded.capacity[resource]) // unit)
                    uses += [slots[node], (resource - node) // topology.pool_count, amount, on_grid]
            head = [len(slots), len(uses) // USE_WIDTH, pace, ends.setdefault(footprint.pools[:2], len(ends))]
            rows.append([*head, SLOTS_AT + len(tree), *tree, *uses])
        width = max(map(len, rows))
        return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)

    def _job_rows(self) -> tuple[np.ndarray, np.ndarray]:
        rows = []
        related = list[int]()
        firsts = self.firsts.tolist()
        for menu, before, after in zip(
            self.menu_of.tolist(), self.problem.predecessors, self.problem.successors, strict=True
        ):
            at = len(related)
            related += [*before, *after]
            rows.append([firsts[menu], firsts[menu + 1] - 1, at, at + len(before), len(related)])
        return np.array(rows, np.int64), np.array(related, np.int64)

    @cached_property
    def typical_loads(self) -> np.ndarray:
        """By resource, the mean amount that a class holds of it or its twins, in the grid's units."""
        group_of = self.topology.resource_class
        total = Counter[int]()
        count = Counter[int]()
        for footprint in self.footprints[:: 1 + len(self.footprints) // _CLASSES_SAMPLED]:
            for resource, amount in footprint.uses.items():
                total[group_of[resource]] += amount
                count[group_of[resource]] += 1
        means = {group: total[group] / count[group] for group in count if total[group]}
        return np.array(
            [means.get(group_of[r], UNLIMITED) / self._units[r] for r in self.resources], np.float32
        )

    @cached_property
    def _menu_of_class(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts))

    @cached_property
    def least_areas(self) -> np.ndarray:
        """By job, its least price times duration; above 0."""
        cheapest = np.full((len(self.firsts) - 1, self.durations.shape[1]), np.inf)
        np.minimum.at(cheapest, (self._menu_of_class, self.catalogue.classes[:, PACE]), self.catalogue.price)
        return (cheapest[self.menu_of] * np.maximum(1, self.durations)).min(axis=1)

    def lengths(self, plans: np.ndarray, durations: np.ndarray | None = None) -> np.ndarray:
        """Each job's duration in its plan: in ticks, or in the unit of another table of durations."""
        paces = self.catalogue.classes[plans[:, CLASS], PACE]
        return (self.durations if durations is None else durations)[np.arange(len(plans)), paces]

    def makespan(self, plans: np.ndarray) -> int:
        """The last end, with the durations of the rounded problem."""
        return int((plans[:, START] + self.lengths(plans)).max())

    def true_makespan(self, plans: np.ndarray) -> int:
        """The last end with the true durations, which are never the longer."""
        ends = plans[:, START] + self.lengths(plans)
        latest = 0
        for job in np.argsort(-ends).tolist():
            if ends[job] <= latest:
                break
            latest = max(latest, self.booking(job, plans[job].tolist()).end)
        return latest

    def fastest_plan(self, job: int, start: int, durations: np.ndarray) -> list[int]:
        """The job in its fastest class, on the first pools of that class."""
        first, last = self.catalogue.jobs[job, [FIRST_CLASS, LAST_CLASS]]
        fastest = first + durations[job, self.catalogue.classes[first : last + 1, PACE]].argmin()
        return self._plan(start, fastest, self.footprints[fastest])

    def plan(self, job: int, start: int, footprint: Footprint) -> list[int] | None:
        """None if the placement's class is not on the job's menu."""
        footprint = self._in_standard_order(footprint)
        number = self._class_numbers.get(self._class_key(self.menu_of[job], footprint))
        if number is None:
            return None
        return self._plan(
            start, number, footprint if number < self._first_pinned else self.footprints[number]
        )

    def plans_near(self, schedule: Schedule) -> np.ndarray:
        """Plans that follow a schedule as far as the menus allow. They may need a repair."""
        rows = [
            self.plan(job, booking.start, booking.footprint)
            or self.fastest_plan(job, booking.start, self.durations)
            for job, booking in enumerate(schedule)
        ]
        return np.array(rows, np.int64)

    def _plan(self, start: int, number: int, footprint: Footprint) -> list[int]:
        slots = self._slots(footprint.pools)
        return [start, number, *slots, *[0] * (self.plan_width - NODES_AT - len(slots))]

    @cached_property
    def _class_numbers(self) -> dict[Hashable, int]:
        keys = map(self._class_key, self._menu_of_class.tolist(), self.footprints)
        return {key: number for number, key in enumerate(keys)}

    def _class_key(self, menu: int, footprint: Footprint) -> Hashable:
        slots = self._slots(footprint.pools)
        workers = tuple((each.split.share, *map(slots.get, each.pools)) for each in footprint.placements)
        return menu, workers, self._structure(footprint.pools)

    def booking(self, job: int, plan: list[int]) -> Booking:
        """A plan as a booking of the true problem."""
        first = self.footprints[plan[CLASS]]
        slots = self._slots(first.pools)
        placements = (
            (worker.split.share, tuple([plan[NODES_AT + slots[pool]] for pool in worker.pools]))
            for worker in first.placements
        )
        return self.problem.book(job, plan[START], self.problem.placed(job, placements))


class PlannedSchedule(LazySchedule):
    """Plans as a schedule of the true problem."""

    def __init__(self, layout: Layout, plans: np.ndarray) -> None:
        super().__init__(lambda: [layout.booking(*entry) for entry in enumerate(plans.tolist())], len(plans))


def _class_prices(layout: Layout, bounds: BoundSequence) -> tuple[np.ndarray, np.ndarray]:
    """By class, its price in units of the mean job, and the time that the LP's solution spends in it.

    The LP's prices say which placements waste least of what is scarce. Its solution says which of those go
    together. Both steer the draws.
    """
    scarce, lp_time = _from_the_lp(layout, bounds)
    jobs = np.bincount(layout.menu_of)

    def scaled(price: np.ndarray) -> np.ndarray:
        return price / (np.minimum.reduceat(price, layout.firsts[:-1]) @ jobs / jobs.sum() or 1)

    weight = PARAMETERS.plain_price_weight
    return weight * scaled(_plain_prices(layout)) + (1 - weight) * scaled(scarce) + 1e-3, lp_time


def _from_the_lp(layout: Layout, bounds: BoundSequence) -> tuple[np.ndarray, np.ndarray]:
    """The LP knows the classes of the relaxed problem, which has the same first pools."""
    relaxed = bounds.problem
    known = {}
    classes = [footprint for shape in class_table(relaxed).classes for footprint in shape]
    prices = [price for shape in bounds.prices.by_class for price in shape]
    times = np.zeros(len(classes)) if bounds.time_by_class is None else bounds.time_by_class
    for footprint, price, time in zip(classes, prices, times.tolist(), strict=True):
        known[footprint.split, footprint.pools] = price, time
    found = []
    first_jobs = np.unique(layout.menu_of, return_index=True)[1]
    for job, (first, last) in zip(first_jobs, pairwise(layout.firsts), strict=True):
        for footprint in layout.footprints[first:last]:
            keys = [
                (relaxed.shape_of[job].split(each.split.share), each.pools) for each in footprint.placements
            ]
            of_workers = [known.get(key) or (bounds.prices.of(relaxed.uses(*key)), 0) for key in keys]
            found.append((sum(price for price, _ in of_workers), 0) if footprint.workers else of_workers[0])
    scarce, lp_time = np.array(found, float).T
    return scarce, lp_time


def _plain_prices(layout: Layout) -> np.ndarray:
    """Each class's loads, as parts of all resources of their sort. Uplinks are of one sort at one depth."""
    topology = layout.topology
    sorts = [(pool.kind, part) for part in range(2) for pool in topology.pools]
    for node, above in enumerate(topology.lineage):
        sorts.append((topology.pools[node].kind if node < topology.pool_count else "", len(above) + 2))
    offered = Counter[tuple[str, int]]()
    for resource in layout.resources:
        offered[sorts[resource]] += layout.problem.capacity[resource]
    weight = [1 / offered[sort] if binds else 0 for sort, binds in zip(sorts, layout.binding, strict=True)]
    loads = (footprint.uses.items() for footprint in layout.footprints)
    return np.array([sum([amount * weight[resource] for resource, amount in uses]) for uses in loads], float)


def _class_odds(layout: Layout, price: np.ndarray, paces: np.ndarray, lp_time: np.ndarray) -> np.ndarray:
    """For the dispatcher and for the moves: the chance of each class or an earlier one of its menu."""
    total = np.ones((len(layout.firsts) - 1, layout.durations.shape[1]))
    np.add.at(total, layout.menu_of, layout.durations)
    tolerance = PARAMETERS.area_tolerance + PARAMETERS.area_tolerance_times_jobs / len(layout.menu_of)
    odds = np.empty((2, len(price)))
    for menu, (first, last) in enumerate(pairwise(layout.firsts)):
        area = price[first:last] * total[menu, paces[first:last]]
        cheap = np.exp((1 - area / area.min()) / tolerance)
        cheap = cheap / cheap.sum() + PARAMETERS.uniform_draws / len(cheap)
        planned = np.maximum(0, lp_time[first:last]) if lp_time[first:last].max() > 0 else cheap
        for row, share in zip(odds, PARAMETERS.lp_draws, strict=True):
            row[first:last] = np.cumsum((1 - share) * cheap / cheap.sum() + share * planned / planned.sum())
    return odds


def similar_jobs(layout: Layout, moments: np.ndarray | None = None) -> np.ndarray:
    """For each job, the jobs worth a swap: the nearest in demand and duration, and in `moments` if given."""
    problem = layout.rounded
    kinds = list(layout.topology.pools_of_kind)
    demand = np.array([[float(shape.job.demand.get(kind, 0)) for kind in kinds] for shape in problem.shapes])
    by_job = demand[[shape.number for shape in problem.shape_of]]
    features = np.column_stack([by_job, layout.durations.min(axis=1)]).astype(float)
    features /= np.maximum(features.mean(axis=0), features.max(axis=0) / 2) + 1e-9
    if moments is not None:
        features = np.column_stack([features, moments])
    features += np.random.default_rng(0).random(features.shape) * 1e-3  # equal jobs differ in neighbours
    count = min(len(features), PARAMETERS.swap_neighbours)
    return KDTree(features).query(features, range(1, count + 1))[1].astype(np.int64)
