"""What every shape needs at every remote share, indexed by amount.

A split is a *row*, and a set of rows is the bits of an integer, as is a set of shapes. The rows of one share
lie together, in the order of the shapes. No set is negative, since `~` is ten times as slow as `&` and `|`.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, lru_cache
from math import isqrt

import numpy as np

from ddcopt.problem.fields import thousandths
from ddcopt.problem.pool_sets import ROUNDING, PathEnd, latency_between, pool_sets, set_where
from ddcopt.problem.tables import Problem, shared_by_methods, split_at
from ddcopt.problem.topology import in_kind_order

Rows = int
Shapes = int
AtMost = Callable[[int], Rows]  # from a limit to the rows whose value in some column is at most that
_CACHED_BITS = 2**26  # for each digit of each column


class SplitTable:
    """The columns are those of `Split` and `Fit`, worked out for all rows at once.

    By kind, they are the `amounts`, the `rates` of the flows that end at the kind, and the `own_traffic`.
    """

    def __init__(self, problem: Problem) -> None:
        self.shapes = len(problem.shapes)
        self.size = len(problem.shares) * self.shapes
        self.every_row = (1 << self.size) - 1
        self._every_shape = (1 << self.shapes) - 1
        jobs = [shape.job for shape in problem.shapes]
        self._most_sets = _CACHED_BITS // self.size + 2
        self._shares = len(problem.shares)
        self.kinds = in_kind_order({kind for job in jobs for kind in job.demand})
        columns = {"cpu", "memory", "storage", *self.kinds}
        self.amounts = {kind: self._column(job.demand.get(kind, 0) for job in jobs) for kind in columns}
        self.rates = {kind: self._column(job.bandwidth.get(kind, 0) for job in jobs) for kind in columns}

        memory = self.amounts["memory"]
        shares = np.array([Fraction(share).as_integer_ratio() for share in problem.shares], object)
        accesses = _remote_accesses(problem)
        self.amounts["memory"] = _parts_of(memory, shares.repeat(self.shapes, axis=0))
        self.rates["memory"] = _parts_of(self.rates["memory"], accesses)
        self.local_memory = memory - self.amounts["memory"]
        self.needing = {kind: set_where(amounts > 0) for kind, amounts in self.amounts.items()}
        self.without = {kind: self.every_row ^ rows for kind, rows in self.needing.items()}

        root_kinds = pool_sets(problem).root_kinds
        self.own_traffic = {kind: rates.copy() for kind, rates in self.rates.items()}
        for kind in columns - root_kinds:
            from_memory = (self.amounts["memory"] > 0) & (kind == "storage")
            self.own_traffic["memory"] += self.rates[kind] * from_memory
            self.own_traffic["cpu"] += self.rates[kind] * ~from_memory

        limits = [np.inf if job.max_latency is None else float(job.max_latency) for job in jobs]
        self._limits = np.where(memory > 0, np.tile(limits, self._shares), np.inf)
        remote, whole = accesses.T
        self._weights = ((whole - remote) / whole).astype(float), (remote / whole).astype(float)
        self.has_limits = bool((self._limits < np.inf).any())
        self.near = lru_cache(self._most_sets)(self._near)
        self.labelled = cache(self._labelled)
        self.at_most = cache(self._at_most)
        self._by_labels = defaultdict[tuple[str, tuple[str, ...]], list[int]](list)
        for shape, job in enumerate(jobs):
            for kind_and_labels in job.requires.items():
                self._by_labels[kind_and_labels].append(shape)
        self.has_labels = bool(self._by_labels)

    def rows_of(self, shapes: Shapes) -> Rows:
        """The rows of these shapes, at all shares."""
        return sum(shapes << first for first in range(0, self.size, self.shapes))

    def shapes_by_share(self, rows: Rows) -> list[Shapes]:
        """For each share, the shapes whose row is among these."""
        found = []
        for _ in range(self._shares):
            found.append(rows & self._every_shape)
            rows >>= self.shapes
        return found

    def _at_most(self, name: str, *kinds: str) -> AtMost:
        """The index of a column, summed over some kinds.

        A set is kept for each value. If there are too many, a value's position among them is written as two
        digits, and a set is kept for each value of each digit.
        """
        table = getattr(self, name)
        values, positions = np.unique(sum(map(table.get, kinds)) if kinds else table, return_inverse=True)
        rising = values.tolist()
        base = 1 if len(rising) <= self._most_sets else isqrt(len(rising))
        high, low = (digits.astype(np.int32) for digits in divmod(positions, base))
        high_below = lru_cache(self._most_sets)(lambda digit: set_where(high < digit))
        low_below = lru_cache(self._most_sets)(lambda digit: set_where(low < digit))

        def at_most(limit: int) -> Rows:
            if limit >= rising[-1]:
                return self.every_row
            first, second = divmod(bisect_right(rising, limit), base)
            rows = high_below(first)
            return rows | high_below(first + 1) & low_below(second) if second else rows

        return at_most

    def _column(self, amounts: Iterable) -> np.ndarray:
        by_shape = np.array([thousandths(amount) if amount else 0 for amount in amounts], int)
        return np.tile(by_shape, self._shares)

    def _near(self, host: PathEnd, memory: PathEnd) -> Rows:
        """The rows whose latency limit a path between these ends may keep."""
        if not self.has_limits:
            return self.every_row
        return set_where(latency_between(self._weights, host, memory) * (1 - ROUNDING) <= self._limits)

    def _labelled(self, kind: str, labels: tuple[str, ...]) -> Rows:
        """The rows that a pool with these labels can serve."""
        served = np.ones(self.shapes, bool)
        for (required_of, wanted), shapes in self._by_labels.items():
            if required_of == kind and set(wanted).isdisjoint(labels):
                served[shapes] = False
        return self.rows_of(set_where(served))


split_table = shared_by_methods(SplitTable)


def _remote_accesses(problem: Problem) -> np.ndarray:
    """By row, alpha as a numerator and a denominator. It is found once for each pattern of hot pages."""
    numbers: dict[object, int] = {}
    ratios: list[list[tuple[int, int]]] = []
    patterns = []
    for shape in problem.shapes:
        pattern = shape.job.hot_share, shape.job.hot_access
        if pattern not in numbers:
            numbers[pattern] = len(ratios)
            splits = (split_at(shape.job, share) for share in problem.shares)
            ratios.append([split.remote_accesses.as_integer_ratio() for split in splits])
        patterns.append(numbers[pattern])
    return np.array(ratios, object)[patterns].transpose(1, 0, 2).reshape(-1, 2)


def _parts_of(amounts: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Each amount times its fraction, rounded up. The fractions' Python integers cannot overflow."""
    numerators, denominators = fractions.T
    return -(-amounts * numerators // denominators).astype(int)
