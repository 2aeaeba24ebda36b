"""The configuration LP of Mingozzi et al. (1998), for instances in which few sets of jobs can run at once."""

from collections.abc import Callable, Iterator
from random import Random

import numpy as np
from scipy import sparse

from ddcopt.backends.linear import INFINITY, LinearProgramme
from ddcopt.exact.branching.tables import ModeTable, PriceList
from ddcopt.problem.classes import OutOfTime

_MOST_SETS = 60_000  # of modes that fit together, maximal or not
_PROBES = 30
_PRECISION = 2**30
_MOST_SECONDS = 0.3


class Configurations:
    """A configuration is a maximal set of modes that can run at one moment."""

    def __init__(self, table: ModeTable) -> None:
        resources = sorted({resource for mode in table.modes for resource, _ in mode.loads})
        amounts = [dict(mode.loads) for mode in table.modes]
        self._needs = np.array([[loads.get(r, 0) for r in resources] for loads in amounts], np.int64)
        self._capacity = np.array([table.problem.capacity[resource] for resource in resources], np.int64)
        before = table.ancestors()
        self._never_together = before | before.T | np.eye(len(before), dtype=bool)
        self._job_of = np.array(table.job_of)
        self._lasting = np.flatnonzero(table.durations)

    def are_few(self) -> bool:
        """Whether listing them is quick, by Knuth's estimate of the size of a tree from random paths."""
        rng = Random(0)
        total = 0.0
        for _ in range(_PROBES):
            free = self._capacity
            others = self._lasting
            sets = 1.0
            size = 0
            while len(others):
                size += 1
                sets *= len(others) / size  # each set is reached in every order
                total += sets / _PROBES
                free, others = self._beside(rng.choice(others), free, others)
            if total > _MOST_SETS:
                return False
        return len(self._lasting) > 0

    def as_matrix(self, should_stop: Callable[[], bool]) -> sparse.csr_array:
        """A row for each configuration and a column for each mode. It may raise `OutOfTime`."""

        def completed(chosen: list[int], free: np.ndarray, others: np.ndarray) -> Iterator[list[int]]:
            if should_stop():
                raise OutOfTime
            if not len(others):
                yield chosen
            for mode in others[others > max(chosen, default=-1)].tolist():
                yield from completed([*chosen, mode], *self._beside(mode, free, others))

        found = list(completed([], self._capacity, self._lasting))
        members = np.concatenate(found)
        firsts = np.cumsum([0, *map(len, found)])
        return sparse.csr_array((np.ones_like(members), members, firsts), (len(found), len(self._job_of)))

    def _beside(self, mode: int, free: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What stays free beside the mode, and which of the other modes can still run."""
        free = free - self._needs[mode]
        apart = self._never_together[self._job_of[mode], self._job_of[others]]
        return free, others[~apart & (self._needs[others] <= free).all(axis=1)]


class ConfigurationLP:
    """It spends time in configurations until the work of each job is done."""

    def __init__(self, table: ModeTable, configurations: sparse.csr_array) -> None:
        self._configurations = configurations
        self._job_of = table.job_of
        self._time_unit = float(table.durations.mean())
        self._rate = np.where(table.durations > 0, self._time_unit / np.maximum(1, table.durations), 0)
        done_by_mode = sparse.csr_array((self._rate, (np.arange(len(self._rate)), table.job_of)))
        self._takes_time = done_by_mode.sum(axis=0) > 0
        self._lp = LinearProgramme([-INFINITY] * len(table.jobs), [0] * len(table.jobs))
        self._lp.add_columns(
            sparse.csc_array(-(configurations @ done_by_mode).T), [1] * configurations.shape[0]
        )

    def prices_for(self, work_left: np.ndarray) -> PriceList | None:
        """The prices that prove most about these parts of the jobs, or None if the LP takes too long.

        The LP only proposes them. What a configuration is worth at most is counted in whole numbers.
        """
        self._lp.set_upper_limits(-work_left * self._takes_time)
        if not self._lp.solve(_MOST_SECONDS):
            return None
        prices = (np.minimum(1, self._lp.prices[self._job_of] * self._rate) * _PRECISION).astype(np.int64)
        return prices.tolist(), int((self._configurations @ prices).max())
