"""A bound on the admitted jobs at any size, from a relaxation in which like resources are pooled.

An LP suggests prices, and integers prove what they imply (Lagrangian relaxation).
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import chain, count
from math import gcd
from typing import NamedTuple

import numpy as np
from scipy import sparse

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
    listed = sum(len(table.classes[shape.number]) for shape in problem.shape_of)
    if table.complete and listed <= max(MAX_CLASSES_OF_ALL_JOBS, 4 * len(problem.jobs)):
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


class StockLoads(NamedTuple):
    """The loads of some `modes` on one stock, each from the row `first` up to, and not including, `after`.

    The `amounts` are Python's integers, which cannot overflow.
    """

    rows: range
    capacity: int
    modes: np.ndarray
    first: np.ndarray
    after: np.ndarray
    amounts: np.ndarray


class PooledRelaxation:
    """The admission problem on pooled stocks, in which a job may be admitted in part.

    The modes of all jobs are numbered in one series, and `job_of` has the job of each. Each stock has a row
    for each arrival at which it could be overfilled, and a last row, which is never priced. With
    `one_rack_only`, no job may use pools of several racks.
    """

    def __init__(self, problem: Problem, pooled: PooledResources, one_rack_only: bool = False) -> None:
        modes: list[PooledMode] = []
        of_shape = []
        for listed in pooled.modes:
            kept = _undominated([mode for mode in listed if mode.in_one_rack or not one_rack_only])
            of_shape.append(range(len(modes), len(modes) + len(kept)))
            modes += kept
        of_job = [of_shape[shape.number] for shape in problem.shape_of]
        for job in unplaceable_jobs(problem) if problem.has_gangs else ():  # though one worker may fit
            of_job[job] = range(0)
        counts = np.array(list(map(len, of_job)), int)
        self.is_placeable = counts > 0
        self.job_of = np.repeat(np.arange(len(of_job)), counts)
        self.stocks: list[StockLoads] = []
        self.row_count = 0
        self._release = np.array(problem.release, np.int64)
        self._arrivals = np.unique(self._release)
        self._ends = _ends(problem, modes, of_job)
        numbers = {stock: number for number, stock in enumerate(pooled.capacity)}
        # The matrix holds each load's position among the `amounts`, since it cannot hold large integers.
        amounts = np.array([0, *(load for mode in modes for load in mode.loads.values())], object)
        position = count(1)
        entries = [{numbers[stock]: float(next(position)) for stock in mode.loads} for mode in modes]
        users = columns(entries, len(numbers))[:, np.fromiter(chain(*of_job), int)].tocsr()
        for stock in dict.fromkeys(stock for mode in modes for stock in mode.loads):
            span = slice(*users.indptr[numbers[stock] : numbers[stock] + 2])
            self._add_stock(
                pooled.capacity[stock], users.indices[span], amounts[users.data[span].astype(int)]
            )

    def _add_stock(self, capacity: int, modes: np.ndarray, amounts: np.ndarray) -> None:
        """Floats only choose the rows here, and leaving out a row is always safe."""
        release = self._release
        arrivals = self._arrivals
        job = self.job_of[modes]
        end = self._ends[modes]
        heaviest = np.zeros(len(release))
        latest = release.copy()
        change = np.zeros(len(arrivals) + 1)
        np.maximum.at(heaviest, job, amounts.astype(float))
        np.maximum.at(latest, job, end)
        np.add.at(change, np.searchsorted(arrivals, release), heaviest)
        np.add.at(change, np.searchsorted(arrivals, latest), -heaviest)
        before_an_end = np.unique(np.searchsorted(arrivals, end[end > release[job]]) - 1)
        crowded = arrivals[before_an_end[np.cumsum(change)[before_an_end] > capacity]]
        if not len(crowded):
            return
        first, after = (self.row_count + np.searchsorted(crowded, times) for times in (release[job], end))
        rows = range(self.row_count, self.row_count + len(crowded) + 1)
        loads = (column[first < after] for column in (modes, first, after, amounts))
        self.stocks.append(StockLoads(rows, capacity, *loads))
        self.row_count = rows.stop

    def solve(
        self, seconds: float, should_stop: Callable[[], bool], fill: float = 1.0
    ) -> tuple[int, np.ndarray]:
        """A proven bound on the admitted jobs, and each job's admitted part if stocks may be `fill` full."""
        deadline = time.monotonic() + seconds
        placeable = int(self.is_placeable.sum())
        parts = self.is_placeable.astype(float)
        is_free = np.ones(len(self.job_of), bool)
        for stock in self.stocks:
            is_free[stock.modes] = False
        contested = np.setdiff1d(self.job_of, self.job_of[is_free])
        if not len(contested):
            return placeable, parts
        lp, owners = share_pooled_stocks(self, contested, fill)
        while True:
            solved = lp.solve(min(_SLICE_SECONDS, deadline - time.monotonic()))
            if solved or should_stop() or time.monotonic() >= deadline:
                break
        if solved:
            parts[contested] = np.bincount(owners, lp.values[: len(owners)], len(parts))[contested]
        return min(placeable, bound_by_prices(self, lp.prices)), parts


def _ends(problem: Problem, modes: list[PooledMode], of_job: list[range]) -> np.ndarray:
    """The end of each job in each of its modes. Past the last release, one end is as good as another."""
    never = max(problem.release, default=0) + 1
    numbers: dict[Pace, int] = {}
    pace_of = [numbers.setdefault(mode.pace, len(numbers)) for mode in modes]
    paces = list(numbers)
    ends: list[int] = []
    for job, (release, own) in enumerate(zip(problem.release, of_job, strict=True)):
        paced = pace_of[own.start : own.stop]
        end_at = {pace: min(never, release + problem.duration(job, paces[pace])) for pace in set(paced)}
        ends += map(end_at.__getitem__, paced)
    return np.array(ends, np.int64)


def share_pooled_stocks(
    relaxation: PooledRelaxation, jobs: np.ndarray, fill: float
) -> tuple[LinearProgramme, np.ndarray]:
    """The LP, and the job of each of its first columns. What an arrival leaves free goes on to the next."""
    upper = np.concatenate([np.zeros(relaxation.row_count), np.ones(len(jobs))])
    modes = np.flatnonzero(np.isin(relaxation.job_of, jobs))
    owners = relaxation.job_of[modes]
    entries = [(np.ones(len(modes)), relaxation.row_count + np.searchsorted(jobs, owners), modes)]
    carried = []
    for stock in relaxation.stocks:
        parts = stock.amounts.astype(float) / stock.capacity
        entries += [(parts, stock.first, stock.modes), (-parts, stock.after, stock.modes)]
        upper[stock.rows[0]] = fill
        upper[stock.rows[-1]] = INFINITY
        carried += [{row: 1.0, row + 1: -1.0} for row in stock.rows[:-1]]
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    of_modes = sparse.csc_array((values, places), shape=(len(upper), len(relaxation.job_of)))
    lp = LinearProgramme(np.full(len(upper), -INFINITY), upper)
    lp.add_columns(of_modes[:, modes], [-1.0] * len(modes))
    lp.add_columns(columns(carried, len(upper)))
    return lp, owners


def bound_by_prices(relaxation: PooledRelaxation, suggested: np.ndarray) -> int:
    """Valid whatever is suggested: the worth of all stocks, plus what each job is worth above its rent."""
    jobs = len(relaxation.is_placeable)
    price = np.zeros(relaxation.row_count, object)  # of a whole stock, from this row on
    rent = np.zeros(len(relaxation.job_of), object)  # by mode
    total = 0
    usable = np.clip(np.nan_to_num(suggested), 0, jobs)
    for stock in relaxation.stocks if len(suggested) >= len(price) else ():
        for row in reversed(stock.rows[:-1]):
            price[row] = max(price[row + 1], int(usable[row] * _ONE))
        if worth := price[stock.rows[0]]:
            total += worth
            rent[stock.modes] += (price[stock.first] - price[stock.after]) * stock.amounts // stock.capacity
    above_rent = np.zeros(jobs, object)
    np.maximum.at(above_rent, relaxation.job_of, _ONE - rent)
    return (total + sum(above_rent)) // _ONE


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
