"""Each shape's placements up to symmetry, with the resources that can bind and each job's durations."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from random import Random

from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape
from ddcopt.problem.topology import UNLIMITED

CLASS_BUDGET = 60_000  # over all shapes; a data centre without twins has as many classes as placements


class OutOfTime(Exception):
    """The run was stopped while a table or a model was being built."""


class ClassTable:
    """A class is a set of placements that symmetries of the data centre exchange; its first stands for it.

    `classes` is by shape. If they are too many, the table is not `complete` and holds a sample that has
    every pace, which is enough for a search but not for every bound. `paces` numbers each shape's paces, and
    `durations` is by job and then by that number.

    A gang's classes are those of one worker, which lasts at least as long as the fastest whole gang.
    """

    def __init__(
        self, problem: Problem, budget: int = CLASS_BUDGET, should_stop: Callable[[], bool] = lambda: False
    ) -> None:
        self.problem = problem
        self._should_stop = should_stop
        self.complete = True
        self.classes: list[list[Footprint]] = []
        for shape in problem.shapes:
            self._watch_clock()
            self.classes.append(list(islice(placements_of(problem).classes(shape), budget + 1)))
            budget -= len(self.classes[-1])
            if budget < 0:
                self.complete = False
                self.classes = [self._sample(shape) for shape in problem.shapes]
                break
        self.paces: list[dict[Pace, int]] = []
        for footprints in self.classes:
            distinct = dict.fromkeys(footprint.pace for footprint in footprints)
            self.paces.append({pace: number for number, pace in enumerate(distinct)})
        known: dict[object, tuple[int, ...]] = {}
        self.durations: list[tuple[int, ...]] = []
        for number, (job, shape) in enumerate(zip(problem.jobs, problem.shape_of, strict=True)):
            key = (shape, job.work, job.sensitivity)
            if key not in known:
                self._watch_clock()
                durations = [problem.duration(number, pace) for pace in self.paces[shape.number]]
                least = placements_of(problem).least_duration(number) if job.workers > 1 and durations else 0
                known[key] = tuple([max(least, ticks) for ticks in durations])
            self.durations.append(known[key])

    def _watch_clock(self) -> None:
        if self._should_stop():
            raise OutOfTime

    def _sample(self, shape: Shape) -> list[Footprint]:
        placements = placements_of(self.problem)
        rng = Random(shape.number)
        found = {(footprint.split, footprint.pools): footprint for footprint in placements.paced(shape)}
        splits = list(dict.fromkeys(split for split, _ in found))
        # At most 400 draws for a shape, and a third of the budget for all shapes together.
        for _ in range(min(400, CLASS_BUDGET // 3 // len(self.problem.shapes)) if splits else 0):
            self._watch_clock()
            drawn = placements.sample(rng.choice(splits), rng)
            if drawn is not None:
                found[drawn.split, drawn.pools] = drawn
        self._watch_clock()
        return list(found.values())

    @cached_property
    def binding(self) -> list[bool]:
        """By resource: False only if no schedule that respects the other resources can overfill it."""
        problem = self.problem
        capacity = problem.capacity
        resource_class = problem.topology.resource_class
        if not self.complete:
            return [0 < amount < UNLIMITED for amount in capacity]
        jobs_of_shape = Counter(shape.number for shape in problem.shape_of)
        # Where capacities were rounded, a pool may really hold more than the one that stands for it.
        proportions_hold = capacity == problem.true_capacity
        most: dict[int, int] = defaultdict(int)
        ahead_of_pool = set()  # local memories and uplinks that can fill faster than their pool does
        for number, footprints in enumerate(self.classes):
            largest: dict[int, int] = defaultdict(int)
            for footprint in footprints:
                for resource, amount in footprint.uses.items():
                    first = resource_class[resource]
                    if amount > largest[first]:
                        largest[first] = amount
                    if first not in ahead_of_pool and (
                        not proportions_hold or self._can_fill_first(resource, footprint)
                    ):
                        ahead_of_pool.add(first)
            for first, amount in largest.items():
                most[first] += amount * jobs_of_shape[number] * problem.shapes[number].job.workers
        has_traffic = any(shape.job.workers > 1 and shape.job.traffic for shape in problem.shapes)
        return [
            (most[first] > capacity[first] and first in ahead_of_pool)
            or (has_traffic and first in problem.topology.bandwidth)
            for first in resource_class
        ]

    def _can_fill_first(self, resource: int, footprint: Footprint) -> bool:
        """False for a pool's local memory or uplink if the placement takes no larger a part of it."""
        topology = self.problem.topology
        capacity = self.problem.capacity
        node = topology.node_of(resource)
        if node == resource or node >= topology.pool_count:
            return True
        return footprint.uses[resource] * capacity[node] > footprint.uses[node] * capacity[resource]


def class_table(problem: Problem, should_stop: Callable[[], bool] = lambda: False) -> ClassTable:
    """The problem's table, built on first use. Raises `OutOfTime` if `should_stop` interrupts that."""
    if ClassTable not in problem.derived:
        problem.derived[ClassTable] = ClassTable(problem, CLASS_BUDGET, should_stop)
    return problem.derived[ClassTable]
