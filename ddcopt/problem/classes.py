"""Each shape's placements up to symmetry, with the resources that can bind and each job's durations."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import islice
from random import Random

from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape, shared_by_methods
from ddcopt.problem.topology import UNLIMITED

CLASS_BUDGET = 60_000  # over all shapes; a data centre without twins has as many classes as placements


class ClassTable:
    """If not `complete`, `classes` is a sample that has every pace: enough for a search, not for a bound."""

    def __init__(self, problem: Problem, budget: int = CLASS_BUDGET) -> None:
        self.problem = problem
        self.complete = True
        self.classes: list[list[Footprint]] = []
        placements = placements_of(problem)
        for shape in problem.shapes:
            self.classes.append(list(islice(placements.classes(shape), budget + 1)))
            budget -= len(self.classes[-1])
            if budget < 0:
                self.complete = False
                self.classes = [self._sample(shape) for shape in problem.shapes]
                break
        self.paces: list[dict[Pace, int]] = [
            {option.pace: number for number, option in enumerate(placements.paced(shape))}
            for shape in problem.shapes
        ]
        known: dict[object, tuple[int, ...]] = {}
        self.durations: list[tuple[int, ...]] = []  # by job, then by the number of the pace in its shape
        for number, (job, shape) in enumerate(zip(problem.jobs, problem.shape_of, strict=True)):
            if (key := (shape, job.work, job.sensitivity)) not in known:
                known[key] = tuple(problem.duration(number, pace) for pace in self.paces[shape.number])
            self.durations.append(known[key])

    def _sample(self, shape: Shape) -> list[Footprint]:
        placements, rng = placements_of(self.problem), Random(shape.number)
        splits = list({option.split: None for option in placements.paced(shape)})
        count = min(400, CLASS_BUDGET // 3 // len(self.problem.shapes))
        drawn = [placements.sample(rng.choice(splits), rng) for _ in range(count)]
        return list({(f.split, f.pools): f for f in (*placements.paced(shape), *drawn) if f}.values())

    @cached_property
    def binding(self) -> list[bool]:
        """By resource: False only if no schedule that respects the other resources can overfill it."""
        problem, topology = self.problem, self.problem.topology
        capacity, resource_class = problem.capacity, topology.resource_class
        if not self.complete:
            return [0 < amount < UNLIMITED for amount in capacity]
        jobs_of_shape = Counter(shape.number for shape in problem.shape_of)
        most: dict[int, int] = defaultdict(int)
        ahead_of_pool = set()  # local memories and uplinks that can fill faster than their pool does
        for number, footprints in enumerate(self.classes):
            largest: dict[int, int] = defaultdict(int)
            for footprint in footprints:
                for resource, amount in footprint.uses.items():
                    first, node = resource_class[resource], topology.node_of(resource)
                    largest[first] = max(largest[first], amount)
                    if (
                        node == resource
                        or node >= topology.pool_count
                        or amount * capacity[node] > footprint.uses[node] * capacity[resource]
                    ):
                        ahead_of_pool.add(first)
            for first, amount in largest.items():
                most[first] += amount * jobs_of_shape[number]
        return [most[first] > capacity[first] and first in ahead_of_pool for first in resource_class]


@shared_by_methods
def class_table(problem: Problem) -> ClassTable:
    return ClassTable(problem)
