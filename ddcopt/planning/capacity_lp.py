"""The LP that has the size as its variable. It only suggests prices, and `_is_refuted` says what they prove.

A *window* is a stretch of time, or some moments, in which each job must spend a known length. In each window
the jobs' loads times those lengths must fit each *stock*, which is a set of resources that are added up.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable
from decimal import Decimal
from math import gcd
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ddcopt.backends.linear import INFINITY, LinearProgramme
from ddcopt.bounds.critical_path import earliest_starts, least_durations, tails
from ddcopt.bounds.prices import Moments, resource_groups
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.fields import thousandths
from ddcopt.problem.instance import Job
from ddcopt.problem.tables import Footprint, Problem
from ddcopt.problem.timeline import Timeline
from ddcopt.problem.topology import UNLIMITED

Stay = tuple[int, ...] | None
# A stretch of time begins where each of these shares of the jobs has yet to start.
_LATER_JOBS = (1, 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64)
_MOMENT_COUNTS = (1, 2, 3, 4)  # each is a window of so many evenly spaced moments
_STRETCHES = (2, 4, 16, 64)  # windows that are so many times as long as the longest wait
_LOADS = ("demand", "bandwidth")
_PEAKS_OF_A_KIND = 16
_MOST_PEAKS = 40  # each is a window, and so has a row for each stock
_MOST_STOCKS = 40  # with more, the resources of one kind or depth are added up
_BUNDLES = 32  # each column of the LP places all the jobs of one bundle
_OVERLOAD_COST = 1e4  # it keeps the LP feasible where no size is enough
_MOST_ROUNDS = 300
_CLOSE_ENOUGH = 1e-6  # the relative gap at which column generation ends
# Each side of the proof is a sum of products of numbers that are not negative, so floats err by far less.
_MARGIN = 1e-8


class Windows(NamedTuple):
    """The length of each window, in ticks or in moments, and how much of it a job must take.

    `stay(job, duration)` is that by window, and never falls as the duration grows. It is None if a job of
    this duration cannot meet the requirement at all.
    """

    lengths: list[int]
    stay: Callable[[int, int], Stay]


def windows_before(problem: Problem, deadline: int) -> Windows:
    """The time from some earliest starts to the deadline, and a few sets of evenly spaced moments."""
    heads = earliest_starts(problem)
    after_end = tails(problem)
    rising = sorted(heads)
    starts = sorted({rising[int((1 - part) * len(rising))] for part in _LATER_JOBS})
    starts = [start for start in starts if start < deadline]
    spaced = [Moments(deadline, count, starts[0]) for count in _MOMENT_COUNTS] if starts else []

    def stay(job: int, duration: int) -> Stay:
        if heads[job] + duration + after_end[job] > deadline:
            return None
        ticks = (max(0, duration - max(0, start - heads[job])) for start in starts)
        return (*ticks, *(moments.covered(duration) for moments in spaced))

    return Windows([*(deadline - start for start in starts), *(moments.number for moments in spaced)], stay)


def windows_of_waits(problem: Problem, latest_ends: list[float]) -> Windows:
    """Stretches that begin at the peaks and outlast the waits, for jobs that each have a latest end."""
    heads = earliest_starts(problem)
    waits = (
        end - head - d for end, head, d in zip(latest_ends, heads, least_durations(problem), strict=True)
    )
    longest = max(1, *waits)
    peaks = peak_moments(problem)[: _MOST_PEAKS // len(_STRETCHES)]
    spans = [(peak, peak + int(times * longest)) for peak in peaks for times in _STRETCHES]

    def stay(job: int, duration: int) -> Stay:
        first_end = heads[job] + duration
        last_start = int(latest_ends[job]) - duration
        if last_start < heads[job]:
            return None
        return tuple(
            max(0, min(duration, to - since, first_end - since, to - last_start)) for since, to in spans
        )

    return Windows([to - since for since, to in spans], stay)


def windows_at_peaks(problem: Problem) -> Windows:
    """The moments at which most is in demand, for jobs that start at their release."""
    peaks = peak_moments(problem)
    release = problem.release

    def stay(job: int, duration: int) -> tuple[int, ...]:
        return tuple(int(release[job] <= peak < release[job] + duration) for peak in peaks)

    return Windows([1] * len(peaks), stay)


def peak_moments(problem: Problem) -> list[int]:
    """For each kind the release at which its demand is highest, then for each the next highest, and so on."""
    kinds = sorted(
        {(field, kind) for shape in problem.shapes for field in _LOADS for kind in getattr(shape.job, field)}
    )

    def loads(job: Job) -> list[Decimal]:
        return [job.workers * getattr(job, field).get(kind, 0) for field, kind in kinds]

    spans = (
        (job.release, job.release + ticks, loads(job))
        for job, ticks in zip(problem.jobs, least_durations(problem), strict=True)
    )
    arrivals = np.unique(problem.release)
    highest = np.argsort(-Timeline(spans, float).at(arrivals), axis=0, kind="stable")[:_PEAKS_OF_A_KIND]
    return list(dict.fromkeys(arrivals[highest.ravel()].tolist()))[:_MOST_PEAKS]


def uses_with_traffic(problem: Problem, worker: Footprint) -> dict[int, int]:
    """A worker's load. If no other may share its host, the host's uplink carries the gang's traffic too."""
    job = worker.split.job
    if job.workers == 1 or job.share_hosts or not job.traffic:
        return worker.uses
    link = problem.topology.uplink(worker.pools[0])
    return worker.uses | {link: worker.uses.get(link, 0) + thousandths(job.traffic)}


class CapacityLP:
    """For the sizes up to that of `problem`, which must be feasible and may be rounded in the jobs' favour.

    A smaller size allows no other placements, and makes none faster. Up to `most_dropped` jobs may stay out:
    they then load the last stock in the last window, and nothing else. Building it raises `OutOfTime` once
    `should_stop` says so.
    """

    def __init__(
        self, problem: Problem, windows: Windows, most_dropped: int, should_stop: Callable[[], bool]
    ) -> None:
        self._topology = problem.topology
        self._most_dropped = most_dropped
        self._should_stop = should_stop
        self._stock_of = _stocks(problem)
        self._stock_count = max(self._stock_of.values(), default=-1) + 2
        self._lengths = np.append(windows.lengths, 1.0)
        self._units = [0] * self._stock_count  # each divides every load on a resource of its stock
        self._list_modes(problem, windows)

    def _list_modes(self, problem: Problem, windows: Windows) -> None:
        """A mode is a row of `_loads` with a row of `_stays`. Equal jobs share their modes.

        A gang's mode has all workers in one class. No mix of classes costs less than the cheapest.
        """
        table = class_table(problem)
        loads = [np.eye(self._stock_count)[-1]]  # the first row, here and in `stays`, is a dropped job's
        paces_of_shape = []
        first_load = []
        for job_shape, footprints, pace_number in zip(
            problem.shapes, table.classes, table.paces, strict=True
        ):
            self._watch_clock()
            distinct = {
                (pace_number[f.pace], self._by_stock(uses_with_traffic(problem, f))): None for f in footprints
            }
            first_load.append(len(loads))
            paces_of_shape.append(np.array([pace for pace, _ in distinct]))
            loads += [np.array(load, float) * job_shape.job.workers for _, load in distinct]
        stays = [np.eye(len(self._lengths))[-1]]
        load_rows = []
        stay_rows = []
        jobs: Counter[tuple[int, tuple[Stay, ...]]] = Counter()
        for job, durations in enumerate(table.durations):
            self._watch_clock()
            jobs[problem.shape_of[job].number, tuple(windows.stay(job, ticks) for ticks in durations)] += 1
        self._jobs = np.array(list(jobs.values()), float)
        self._is_hopeless = False
        for shape, by_pace in jobs:
            paces = paces_of_shape[shape]
            in_time = np.flatnonzero(np.array([stay is not None for stay in by_pace])[paces])
            self._is_hopeless |= not len(in_time)
            dropped = [0] if self._most_dropped else []
            load_rows.append(np.append(first_load[shape] + in_time, dropped).astype(int))
            stay_rows.append(np.append(len(stays) + paces[in_time], dropped).astype(int))
            stays += [np.append(stay or np.zeros(len(self._lengths) - 1), 0) for stay in by_pace]
        self._loads = np.array(loads)
        self._stays = np.array(stays)
        self._load_row = np.concatenate(load_rows)
        self._stay_row = np.concatenate(stay_rows)
        counts = [len(rows) for rows in load_rows]
        self._firsts = np.cumsum([0, *counts[:-1]])
        self._owner = np.repeat(np.arange(len(counts)), counts)

    def _watch_clock(self) -> None:
        if self._should_stop():
            raise OutOfTime

    def _by_stock(self, uses: dict[int, int]) -> tuple[int, ...]:
        load = [0] * self._stock_count
        for resource, amount in uses.items():
            if resource in self._stock_of:
                stock = self._stock_of[resource]
                load[stock] += amount
                self._units[stock] = gcd(self._units[stock], amount)
        return tuple(load)

    def _supply(self, capacities: dict[str, int], usable: bool = False) -> np.ndarray:
        """By stock and window, what these capacities offer. They are by the name of the resource.

        What is `usable` leaves out the part of each resource that no sum of the jobs' loads can fill.
        """
        amounts = [0] * (self._stock_count - 1) + [self._most_dropped]
        for resource, stock in self._stock_of.items():
            room = capacities.get(self._topology.resource_name(resource), 0)
            amounts[stock] += room - room % (self._units[stock] or 1) if usable else room
        return np.outer(np.array(amounts, float), self._lengths)

    def least_size(self, capacities: Callable[[int], dict[str, int]], low: int, high: int) -> int:
        """The least size from `low` to `high`, the problem's own, that is not refuted; else `high` + 1."""
        if self._is_hopeless:
            return high + 1
        prices = self._find_prices(self._supply(capacities(low)), self._supply(capacities(high)))
        worth = self._jobs @ np.minimum.reduceat(self._costs(prices), self._firsts)

        def survives(steps: int) -> bool:
            return not _is_refuted(worth, prices, self._supply(capacities(steps), usable=True))

        return bisect_left(range(high + 1), True, lo=low, key=survives)

    def _costs(self, prices: np.ndarray) -> np.ndarray:
        """What each mode costs at these prices, which are by stock and window."""
        costs = np.zeros(len(self._owner))
        for window in np.flatnonzero(prices.any(axis=0)):
            costs += (self._loads @ prices[:, window])[self._load_row] * self._stays[self._stay_row, window]
        return costs

    def _find_prices(self, least: np.ndarray, most: np.ndarray) -> np.ndarray:
        """Dantzig-Wolfe decomposition, with a supply that grows evenly from `least` to `most`."""
        heaviest = np.maximum.reduceat(self._loads[self._load_row], self._firsts)
        longest = np.maximum.reduceat(self._stays[self._stay_row], self._firsts)
        scale = (heaviest.T * self._jobs) @ longest
        rows = scale > least  # the others can never be overfilled
        best = np.zeros(scale.shape)
        best_value = 0.0
        count = int(rows.sum())
        if not count:
            return best
        scale = np.where(least > 0, np.sqrt(scale * least), scale)[rows]
        bundles = min(_BUNDLES, len(self._jobs))
        lp = LinearProgramme([-INFINITY] * count + [1] * bundles, [*least[rows] / scale, *[1] * bundles])
        growth = (most - least)[rows] / scale
        size_and_overload = np.zeros((count + bundles, 2))
        size_and_overload[:count] = -np.column_stack([growth / (growth.max() or 1), np.ones(count)])
        lp.add_columns(sparse.csc_array(size_and_overload), [1, _OVERLOAD_COST])
        prices = np.zeros(rows.shape)
        objective = np.inf
        prices[rows] = 1 / scale
        for is_first in [True] + [False] * _MOST_ROUNDS:
            costs = self._costs(prices)
            cheapest = np.minimum.reduceat(costs, self._firsts)
            value = self._jobs @ cheapest - (prices * least).sum()
            if value > best_value and not is_first:  # the first prices are a guess, and not the LP's
                best = prices.copy()
                best_value = value
            if self._should_stop() or best_value >= objective - _CLOSE_ENOUGH * max(1, best_value):
                break
            ties = np.flatnonzero(costs == cheapest[self._owner])
            chosen = ties[np.unique(self._owner[ties], return_index=True)[1]]
            used = [self._use(chosen[bundle::bundles])[rows] / scale for bundle in range(bundles)]
            lp.add_columns(sparse.csc_array(np.vstack([np.transpose(used), np.eye(bundles)])))
            if not lp.solve(seconds=1):
                break
            prices[rows] = lp.prices[:count] / scale
            objective = lp.objective
        return best

    def _use(self, modes: np.ndarray) -> np.ndarray:
        """By stock and window, what these modes take together."""
        loads = self._loads[self._load_row[modes]].T * self._jobs[self._owner[modes]]
        return loads @ self._stays[self._stay_row[modes]]


def _is_refuted(worth: float, prices: np.ndarray, supply: np.ndarray) -> bool:
    """Whether the jobs, each in its cheapest mode, are worth more than all that a size offers."""
    return bool(worth * (1 - _MARGIN) > (prices * supply).sum() * (1 + _MARGIN))


def _stocks(problem: Problem) -> dict[int, int]:
    """The stock of each limited resource. All placements of a class put the same load on a stock."""
    topology = problem.topology
    is_sample = not class_table(problem).complete
    groups = resource_groups(topology, merged=is_sample)
    # A sample of the classes has every share and pace, but not every path through the network.
    resources = range(topology.uplink(0) if is_sample else len(groups))
    limited = [resource for resource in resources if problem.capacity[resource] < UNLIMITED]
    are_many = len({groups[resource] for resource in limited}) > _MOST_STOCKS

    def stock(group: int) -> Hashable:
        node = topology.node_of(group)
        kind = topology.pools[node].kind if node < topology.pool_count else len(topology.lineage[node])
        return (kind, group - node) if are_many else group

    numbers: dict[Hashable, int] = {}
    return {resource: numbers.setdefault(stock(groups[resource]), len(numbers)) for resource in limited}
