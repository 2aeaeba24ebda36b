"""The placements that a model must choose from: those that differ in what can bind, and that none beats."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ddcopt.exact.milp.placement_graphs import pool_counts_by_tree
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.classes import class_table
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Problem, Shape

Loads = frozenset[tuple[int, int]]  # (resource, amount), for the resources that can bind
_MOST_COMPARED = 2000  # comparing modes takes quadratic time


class Mode(NamedTuple):
    """One way to run a job: a placement, its loads on the resources that can bind, and its duration.

    `costs` has what it adds to each objective that depends on the placements.

    A gang's modes are those of one worker. Their `duration` is the least that the gang then lasts, and
    `stretched` the same across racks. They have only flat `costs`, and can be compared only within a `group`,
    which has one host and the same timed charges.
    """

    footprint: Footprint
    loads: Loads
    duration: int
    costs: tuple[int, ...] = ()
    stretched: int = 0
    group: Hashable = None

    def serves_for(self, other: "Mode") -> bool:
        """Whether this mode can stand in for the other in any schedule."""
        if self.group != other.group or self.stretched > other.stretched:
            return False
        amounts = dict(other.loads)
        if any(own > others for own, others in zip(self.costs, other.costs, strict=True)):
            return False
        return self.duration <= other.duration and all(amounts.get(r, 0) >= a for r, a in self.loads)


def count_placements(problem: Problem, jobs: Sequence[int] | None = None) -> int:
    """An upper bound on the placements of these jobs, or of all, from the numbers of pools alone.

    A gang counts with those of one worker, and with one for each node, which it may use or span.
    """
    shapes = problem.shape_of if jobs is None else [problem.shape_of[job] for job in jobs]
    splits = Counter[tuple[str, ...]]()
    for (demanded, shares), count in Counter((tuple(s.job.demand), tuple(s.shares)) for s in shapes).items():
        for share in shares:
            splits[tuple(kind for kind in demanded if kind != "memory" or share)] += count
    trees = pool_counts_by_tree(problem)
    gangs = sum(shape.job.workers > 1 for shape in shapes) if problem.has_gangs else 0
    return gangs * len(problem.topology.nodes) + sum(
        count * copies * prod(dict(pools).get(kind, 0) for kind in kinds)
        for kinds, count in splits.items()
        for pools, copies in trees.items()
    )


class Modes:
    """The modes of a problem's jobs, listed on first use."""

    def __init__(self, problem: Problem, costs: Sequence[JobCost] = ()) -> None:
        self.problem = problem
        self._table = class_table(problem)
        self._costs = costs
        self._of_job: dict[Hashable, list[Mode]] = {}
        self._of_shape: dict[Shape, list[tuple[Footprint, Loads]]] = {}

    def of_footprint(self, job: int, footprint: Footprint) -> Mode:
        """The mode of a job in a placement."""
        duration = self.problem.duration(job, footprint.pace)
        return self._mode(footprint, self._loads(footprint), duration)

    def of_workers(self, job: int, footprint: Footprint) -> list[Mode]:
        """The mode of each worker in a placement. A plain job is its own only worker."""
        if self.problem.jobs[job].workers == 1:
            return [self.of_footprint(job, footprint)]
        return [self._of_worker(job, worker) for worker in footprint.placements]

    def of_job(self, job: int) -> list[Mode]:
        """The modes that no other beats. A symmetry of the data centre maps their loads onto themselves."""
        shape = self.problem.shape_of[job]
        durations = self._table.durations[job]
        key = shape, timing_of(self.problem, job)
        if key not in self._of_job and shape.job.workers > 1:
            self._of_job[key] = undominated(self.every_placement(job))
        elif key not in self._of_job:
            pace_number = self._table.paces[shape.number]
            modes = [
                self._mode(f, loads, durations[pace_number[f.pace]]) for f, loads in self.of_shape(shape)
            ]
            instant = [mode for mode in modes if not mode.duration and not any(mode.costs)]
            self._of_job[key] = instant[:1] or undominated(modes)
        return self._of_job[key]

    def every_placement(self, job: int) -> list[Mode]:
        """One mode for each allowed placement, also where another is as good."""
        footprints = placements_of(self.problem).every(self.problem.shape_of[job])
        return [mode for footprint in footprints for mode in self.of_workers(job, footprint)]

    def of_shape(self, shape: Shape) -> list[tuple[Footprint, Loads]]:
        """One placement of a worker for each pace, each set of loads and each tariff."""
        if shape not in self._of_shape:
            first: dict[object, tuple[Footprint, Loads]] = {}
            for footprint in placements_of(self.problem).every(shape):
                loads = self._loads(footprint)
                tariffs = tuple([cost.tariff_of(self.problem, footprint) for cost in self._costs])
                first.setdefault((footprint.pace, loads, tariffs), (footprint, loads))
            self._of_shape[shape] = list(first.values())
        return self._of_shape[shape]

    def _of_worker(self, job: int, worker: Footprint) -> Mode:
        problem = self.problem
        duration = self._table.durations[job][self._table.paces[problem.shape_of[job].number][worker.pace]]
        stretched = problem.duration(job, worker.pace, problem.shape_of[job].stretch)
        tariffs = [cost.tariff_of(problem, worker) for cost in self._costs]
        flat = tuple(tariff.flat for tariff in tariffs)
        group = worker.pools[0], *(tariff.timed for tariff in tariffs)
        return Mode(worker, self._loads(worker), duration, flat, max(duration, stretched), group)

    def _mode(self, footprint: Footprint, loads: Loads, duration: int) -> Mode:
        costs = tuple([cost.tariff_of(self.problem, footprint).cost(duration) for cost in self._costs])
        return Mode(footprint, loads if duration else frozenset(), duration, costs)

    def _loads(self, footprint: Footprint) -> Loads:
        return frozenset(use for use in footprint.uses.items() if self._table.binding[use[0]])


def modes_of(problem: Problem, costs: tuple[JobCost, ...] = ()) -> Modes:
    """The problem's one `Modes` for these costs of placements."""
    if (Modes, costs) not in problem.derived:
        problem.derived[Modes, costs] = Modes(problem, costs)
    return problem.derived[Modes, costs]


def timing_of(problem: Problem, job: int) -> Hashable:
    """Jobs of one shape for which this is equal take equally long in every placement."""
    described = problem.jobs[job]
    if described.workers > 1:
        return described.work, described.sensitivity
    return class_table(problem).durations[job]


def undominated(modes: list[Mode]) -> list[Mode]:
    """The modes that no other can stand in for; all of a group, if they are too many to compare."""
    if not modes or modes[0].group is None:
        return _undominated(modes)
    groups = defaultdict(list)
    for mode in modes:
        groups[mode.group].append(mode._replace(costs=(*mode.costs, mode.stretched)))
    return [mode._replace(costs=mode.costs[:-1]) for group in groups.values() for mode in _undominated(group)]


def _undominated(modes: list[Mode]) -> list[Mode]:
    if len(modes) > _MOST_COMPARED:
        return modes
    column = {r: at for at, r in enumerate({resource for mode in modes for resource, _ in mode.loads})}
    modes = sorted(
        modes, key=lambda mode: (mode.duration, mode.costs, sum(amount for _, amount in mode.loads))
    )
    cost_rank = {cost: rank for rank, cost in enumerate(sorted({c for mode in modes for c in mode.costs}))}
    width = len(column) + max((len(mode.costs) for mode in modes), default=0)
    kept = list[Mode]()
    needs = np.zeros((len(modes), width), np.int64)
    for mode in modes:  # in this order, only an earlier mode can beat a later one
        row = needs[len(kept)]
        row[:] = 0
        row[len(column) :] = [cost_rank[cost] for cost in mode.costs]
        for resource, amount in mode.loads:
            row[column[resource]] = amount
        if not (needs[: len(kept)] <= row).all(axis=1).any():
            kept.append(mode)
    return kept


def on_nodes(problem: Problem, modes: list[Mode], nodes: frozenset[int]) -> list[Mode]:
    """The modes that remain to choose from if only these nodes have limits."""
    node_of = problem.topology.node_of
    kept = (frozenset(load for load in mode.loads if node_of(load[0]) in nodes) for mode in modes)
    return undominated([mode._replace(loads=loads) for mode, loads in zip(modes, kept, strict=True)])
