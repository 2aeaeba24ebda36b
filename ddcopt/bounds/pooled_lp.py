"""A bound on the admitted jobs at any size, from a relaxation in which like resources are pooled.

An LP suggests prices, and integers prove what they imply (Lagrangian relaxation).
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from math import gcd
from typing import NamedTuple

import numpy as np

from ddcopt.backends.linear import INFINITY, LinearProgramme, columns
from ddcopt.objectives.objective import is_inter_rack
from ddcopt.problem.classes import class_table
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem
from ddcopt.problem.topology import UNLIMITED

MAX_CLASSES_OF_ALL_JOBS = 100_000  # with more, and more than four for each job, whole kinds are pooled
_COUNTED_PARTS = (2, 3)  # a resource holds one load above its half, or two above its third


class PooledMode(NamedTuple):
    """How a job can run: its pace, and its load on each *stock*, which is a set of pooled resources.

    A gang's mode has all workers in one placement. A mix of modes then stands for workers that differ.
    """

    pace: Pace
    loads: dict[Hashable, int]
    in_one_rack: bool  # or not known to be in several


class PooledResources(NamedTuple):
    """The capacity of each stock, and the modes of each shape."""

    capacity: dict[Hashable, int]
    modes: list[list[PooledMode]]  # by shape


def pooled(problem: Problem) -> PooledResources:
    """Pool symmetric resources or, if the placements are too many to list, all pools of each kind."""
    table = class_table(problem)
    count = sum(len(table.classes[shape.number]) for shape in problem.shape_of)
    if table.complete and count <= max(MAX_CLASSES_OF_ALL_JOBS, 4 * len(problem.jobs)):
        return pool_twin_resources(problem, table.classes)
    return pool_whole_kinds(problem)


def pool_twin_resources(problem: Problem, classes: list[list[Footprint]]) -> PooledResources:
    """A stock is a class of resources that symmetries exchange, in amounts or in a count of large loads."""
    first_of = problem.topology.resource_class
    room = problem.capacity
    unit: dict[int, int] = defaultdict(int)
    modes: list[list[PooledMode]] = [[] for _ in classes]
    for of_shape, footprints in zip(modes, classes, strict=True):
        for footprint in footprints:
            workers = footprint.split.job.workers
            loads: Counter[Hashable] = Counter()
            for resource, amount in footprint.uses.items():
                first = first_of[resource]
                if room[first] < UNLIMITED:
                    unit[first] = gcd(unit[first], amount)
                    loads[first] += workers * amount
                    for parts in _COUNTED_PARTS:
                        loads[first, parts] += workers * (parts * amount // (room[first] + 1))
            of_shape.append(
                PooledMode(footprint.pace, dict(+loads), not is_inter_rack(problem, footprint.pools))
            )
    twins = Counter(first_of)
    capacity: dict[Hashable, int] = {}
    for first, divisor in unit.items():
        capacity[first] = twins[first] * (room[first] - room[first] % divisor)
        capacity |= {(first, parts): twins[first] * (parts - 1) for parts in _COUNTED_PARTS}
    return PooledResources(capacity, modes)


def pool_whole_kinds(problem: Problem) -> PooledResources:
    """A stock is all pools of a kind, or all local memory. Links are left out."""
    topology = problem.topology
    local_memory = ()
    capacity: dict[Hashable, int] = {
        kind: sum(problem.capacity[pool] for pool in pools) for kind, pools in topology.pools_of_kind.items()
    }
    capacity[local_memory] = sum(problem.capacity[topology.pool_count : 2 * topology.pool_count])

    def mode(footprint: Footprint) -> PooledMode:
        split = footprint.split
        loads = zip((*split.kinds, local_memory), (*split.amounts, split.local_memory), strict=True)
        workers = split.job.workers
        return PooledMode(footprint.pace, {stock: workers * load for stock, load in loads if load}, True)

    return PooledResources(
        capacity, [[*map(mode, placements_of(problem).paced(shape))] for shape in problem.shapes]
    )


_ONE = 2**40  # what an admitted job is worth, in the integer prices
_MOST_RIVALS = 50  # a mode is compared with so many others at most, which keeps the time linear
_SLICE_SECONDS = 0.5  # Ctrl-C waits for the LP solver


class StockLoad(NamedTuple):
    """A load on one stock, from the row `first` up to, and not including, the row `after`."""

    first: int
    after: int
    load: int
    capacity: int


class PooledRelaxation:
    """The admission problem on pooled stocks, in which a job may be admitted in part.

    Each stock has a row for each arrival at which it could be overfilled, and a last row, which is never
    priced. With `one_rack_only`, no job may use pools of several racks.
    """

    def __init__(self, problem: Problem, pooled: PooledResources, one_rack_only: bool = False) -> None:
        modes = [
            _undominated([mode for mode in of_shape if mode.in_one_rack or not one_rack_only])
            for of_shape in pooled.modes
        ]
        timed_modes = [
            [(problem.release[job] + problem.duration(job, mode.pace), mode) for mode in modes[shape.number]]
            for job, shape in enumerate(problem.shape_of)
        ]
        for job in unplaceable_jobs(problem) if problem.has_gangs else ():  # though one worker may fit
            timed_modes[job] = []
        self.placeable = sum(map(bool, timed_modes))
        self.rows_of_stock: list[range] = []
        self.reservations: list[list[list[StockLoad]]] = [
            [[] for _ in of_job] for of_job in timed_modes
        ]  # by job and mode
        self.row_count = 0
        release = np.array(problem.release, np.int64)
        users: dict[Hashable, list[tuple[int, int, int, int]]] = defaultdict(list)
        last_release = max(problem.release, default=0)
        for job, of_job in enumerate(timed_modes):
            for number, (end, mode) in enumerate(of_job):
                for stock, load in mode.loads.items():
                    users[stock].append((job, number, min(end, last_release + 1), load))
        for stock, uses in users.items():
            self._add_stock(pooled.capacity[stock], uses, release)

    def _add_stock(self, capacity: int, uses: list[tuple[int, int, int, int]], release: np.ndarray) -> None:
        """Floats only choose the rows here, and leaving out a row is always safe."""
        arrivals = np.unique(release)
        job, _, end, load = (np.array(column) for column in zip(*uses, strict=True))
        heaviest = np.zeros(len(release))
        latest = release.copy()
        change = np.zeros(len(arrivals) + 1)
        np.maximum.at(heaviest, job, load.astype(float))
        np.maximum.at(latest, job, end)
        np.add.at(change, np.searchsorted(arrivals, release), heaviest)
        np.add.at(change, np.searchsorted(arrivals, latest), -heaviest)
        before_an_end = np.unique(np.searchsorted(arrivals, end[end > release[job]]) - 1)
        crowded = arrivals[before_an_end[np.cumsum(change)[before_an_end] > capacity]]
        if not len(crowded):
            return
        first, after = (self.row_count + np.searchsorted(crowded, times) for times in (release[job], end))
        for (user, number, _, amount), one, other in zip(uses, first.tolist(), after.tolist(), strict=True):
            if one < other:
                self.reservations[user][number].append(StockLoad(one, other, amount, capacity))
        self.rows_of_stock.append(range(self.row_count, self.row_count + len(crowded) + 1))
        self.row_count += len(crowded) + 1

    def solve(
        self, seconds: float, should_stop: Callable[[], bool], fill: float = 1.0
    ) -> tuple[int, np.ndarray]:
        """A proven bound on the admitted jobs, and each job's admitted part if stocks may be `fill` full."""
        contested = [job for job, modes in enumerate(self.reservations) if modes and all(modes)]
        parts = np.array([bool(modes) for modes in self.reservations], float)
        if not contested:
            return self.placeable, parts
        lp, owners = share_pooled_stocks(self, contested, fill)
        deadline = time.monotonic() + seconds
        while True:
            solved = lp.solve(min(_SLICE_SECONDS, deadline - time.monotonic()))
            if solved or should_stop() or time.monotonic() >= deadline:
                break
        if solved:
            parts[contested] = np.bincount(owners, lp.values[: len(owners)], len(parts))[contested]
        return min(self.placeable, bound_by_prices(self, lp.prices)), parts


def share_pooled_stocks(
    relaxation: PooledRelaxation, jobs: list[int], fill: float
) -> tuple[LinearProgramme, list[int]]:
    """The LP, and the job of each of its first columns. What an arrival leaves free goes on to the next."""
    upper = np.concatenate([np.zeros(relaxation.row_count), np.ones(len(jobs))])
    entries = []
    owners = []
    for row, job in enumerate(jobs, relaxation.row_count):
        for reservations in relaxation.reservations[job]:
            column = {row: 1.0}
            for first, after, load, capacity in reservations:
                column |= {first: load / capacity, after: -load / capacity}
            entries.append(column)
            owners.append(job)
    for rows in relaxation.rows_of_stock:
        upper[rows[0]] = fill
        upper[rows[-1]] = INFINITY
        entries += [{row: 1.0, row + 1: -1.0} for row in rows[:-1]]
    lp = LinearProgramme(np.full(len(upper), -INFINITY), upper)
    lp.add_columns(columns(entries, len(upper)), [-1.0] * len(owners) + [0.0] * (len(entries) - len(owners)))
    return lp, owners


def bound_by_prices(relaxation: PooledRelaxation, suggested: np.ndarray) -> int:
    """Valid whatever is suggested: the worth of all stocks, plus what each job is worth above its rent."""
    price = [0] * relaxation.row_count  # of a whole stock, from this row on
    if len(suggested) >= len(price):
        usable = np.clip(np.nan_to_num(suggested), 0, len(relaxation.reservations))
        for rows in relaxation.rows_of_stock:
            for row in reversed(rows[:-1]):
                price[row] = max(price[row + 1], int(usable[row] * _ONE))
    total = sum(price[rows[0]] for rows in relaxation.rows_of_stock)
    for modes in filter(None, relaxation.reservations):
        rent = min(
            sum((price[c.first] - price[c.after]) * c.load // c.capacity for c in mode) for mode in modes
        )
        total += max(0, _ONE - rent)
    return total // _ONE


def _undominated(modes: list[PooledMode]) -> list[PooledMode]:
    kept: list[PooledMode] = []
    for mode in sorted(
        modes, key=lambda mode: (mode.pace.latency, -mode.pace.speed, sum(mode.loads.values()))
    ):
        if not any(_is_no_worse(other, mode) for other in kept[:_MOST_RIVALS]):
            kept.append(mode)
    return kept


def _is_no_worse(one: PooledMode, other: PooledMode) -> bool:
    as_fast = one.pace.speed >= other.pace.speed and one.pace.latency <= other.pace.latency
    return as_fast and all(load <= other.loads.get(stock, 0) for stock, load in one.loads.items())
