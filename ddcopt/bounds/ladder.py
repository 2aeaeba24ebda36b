"""The bounds of one run, cheapest first. Each starts from the prices of the one before."""

import time

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.certificate import path_certificate, price_certificate
from ddcopt.bounds.critical_path import critical_path, earliest_starts
from ddcopt.bounds.pattern_lp import PatternLP, packed_blocks
from ddcopt.bounds.prices import Block, Prices
from ddcopt.problem.classes import class_table

_MOST_MOMENTS = 64
_ANY_ROUNDS = 10**6


class Ladder:
    """Each step offers its bound to the run and returns it. Unless `thorough`, a hopeless one ends early."""

    def __init__(self, run: Run, thorough: bool = False) -> None:
        self.run, self.problem, self._thorough = run, run.problem, thorough
        self.prices = Prices(self.problem, True, {})  # the best so far
        self.mix: np.ndarray | None = None  # see `PatternLP.time_by_class`
        self._since = self._value = 0

    def critical_path(self) -> int:
        bound = critical_path(self.problem)
        self.run.offer_bound(bound, "critical path", path_certificate(bound))
        return bound

    def area(self, seconds: float) -> int:
        self.run.announce("area LP")
        deadline = time.monotonic() + seconds
        self._improve({}, seconds)
        for _ in range(2):  # late releases can make a later moment's prices prove more
            if (since := self._best_moment()) == self._since or time.monotonic() >= deadline:
                break
            self._keep(self.prices, since)
            self._improve({}, deadline - time.monotonic(), since)
        return self._value

    def patterns(self, seconds: float, rounds: int = _ANY_ROUNDS) -> int:
        if blocks := packed_blocks(self.problem):
            self.run.announce("pattern LP")
            self._improve(blocks, seconds, self._since, rounds)
            self._keep(self.prices, self._best_moment())
        return self._value

    def _improve(
        self, blocks: dict[int, Block], seconds: float, since: int = 0, rounds: int = _ANY_ROUNDS
    ) -> None:
        if self.problem.jobs and not self.run.interrupted:
            lp = PatternLP(self.problem, blocks, since)
            to_beat = 0 if self._thorough else (self.run.lower_bound or 0) - since
            prices = lp.improve(seconds, self.run.should_stop, rounds, to_beat)
            self._keep(prices, since)
            if self.prices is prices and not prices.merged:
                self.mix = lp.time_by_class()

    def _keep(self, prices: Prices, since: int) -> None:
        certificate = price_certificate(prices, since)
        if certificate["bound"] >= max(1, self._value):
            self.prices, self._since, self._value = prices, since, certificate["bound"]
            self.run.offer_bound(self._value, certificate["kind"], certificate)

    def _best_moment(self) -> int:
        """An estimate, in floats, of the `since` at which the best prices prove most."""
        heads = np.array(earliest_starts(self.problem))
        if not self.prices.supply or not heads.any():
            return 0
        table, cheapest = class_table(self.problem), self.prices.cheapest
        width = max(map(len, cheapest))
        durations = np.array([row + row[:1] * (width - len(row)) for row in table.durations], float)
        price = np.array([row + row[:1] * (width - len(row)) for row in cheapest], float) / self.prices.supply
        price = price[[shape.number for shape in self.problem.shape_of]]

        def proves(since: int) -> float:
            left = np.maximum(0, durations - np.maximum(0, since - heads)[:, None])
            return since + (price * left).min(axis=1).sum()

        # Between two releases the work left falls ever more slowly, so the best moment is a release.
        moments = np.unique(np.quantile(heads, np.linspace(0, 1, _MOST_MOMENTS), method="nearest"))
        return int(max(moments, key=proves))
