"""The time-indexed LP of a sum over the jobs. It only looks for prices; `TimePrices` says what they prove.

The LP has too many starts to list, and a simplex method is slow on it. So it is solved from the dual side:
the minimum over each job's promising starts is smoothed, L-BFGS maximises that, and the exact bound at the
new prices finds more starts. The smoothing shrinks from round to round.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize

from ddcopt.bounds.time_prices import SHARE_BITS, JobModes, Starts, TimePrices, whole_prices
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.tables import Schedule
from ddcopt.problem.timeline import Timeline

_MOST_STARTS = 1_000_000  # tried in one round
_MOST_TABLE_CELLS = 3_000_000  # rows of shares, times periods
_MOST_PRICES = 8_000  # periods times supplies: the variables of the smoothed dual
_MOST_PERIODS_FOR_PLACEMENTS = 24  # where a cost depends on the placement alone
_FIRST_SMOOTHING = 0.1  # the width of the smoothed minimum, as a part of a job's payment
_LAST_SMOOTHING = 1e-5  # at which the prices count as settled
_COOLING = 0.6  # the factor on the smoothing after a round in which few good starts were missing
_SMOOTHING_FOR_STARTS = 1e-3  # with less, the steps of one round no longer balance the loads
_NEW_STARTS_PER_JOB = 5  # drawn in each round, beside the cheapest
_KEPT_STARTS_PER_JOB = 25  # from one round to the next
_STEPS_PER_ROUND = 50  # of L-BFGS
_QUEUE_IN_THE_LP = 0.8  # as a part of the known schedule's, at a guess


class _Columns(NamedTuple):
    """The starts that the smoothed dual knows. `shares` are fractions of the supplies."""

    job: np.ndarray
    start: np.ndarray
    end: np.ndarray
    cost: np.ndarray
    shares: np.ndarray


class TimeLP:
    """`known` is a schedule of the true problem that meets the deadline, and it keeps the dual bounded.

    `worths` is the best solution: by period and supply, what all of the supply costs for the whole period.
    `starts` has each job's mean start in the LP, and `payments` what it pays. The last supply
    should be the one that bounds the makespan.
    """

    def __init__(self, modes: JobModes, known: Schedule, costs: list[int], seed: int) -> None:
        self.modes = modes
        self._rng = np.random.default_rng(seed)
        starts, ends = np.array([(booking.start, booking.end) for booking in known], np.int64).T
        shares = np.array([modes.supplies.shares(booking.footprint.uses) for booking in known], float)
        shares = shares.reshape(len(known), len(modes.supplies.lists)) / 2**SHARE_BITS
        self._known = _Columns(np.arange(len(known)), starts, ends, np.array(costs, float), shares)
        self.times = _choose_times(modes, ends)
        self.worths = self._trial = np.zeros((len(self.times) - 1, shares.shape[1]))
        self.starts = modes.heads.astype(float)
        self.payments = np.array(costs, float)
        self.value = 0
        self._best = -np.inf
        self._mean_cost = max(1, sum(costs)) / len(known)
        self._scale = np.full(len(known), self._mean_cost)
        self._smoothing = _FIRST_SMOOTHING
        self._tried = np.zeros((2, 0), np.int64)  # modes and starts
        self._guess = self._price_of_queues() if modes.slope.any() and self.worths.size else None

    def _price_of_queues(self) -> np.ndarray:
        """In a fluid model, a tick of the whole data centre is worth a tick to each job that waits."""
        middles = (self.times[:-1] + self.times[1:]) // 2
        guess = np.zeros_like(self.worths)
        slope = self.modes.slope
        waiting = Timeline(zip(self.modes.heads, self._known.start, slope, strict=True), float).at(middles)
        guess[:, -1] = _QUEUE_IN_THE_LP * waiting * np.diff(self.times)
        return guess

    def improve(
        self,
        should_stop: Callable[[], bool],
        report: Callable[[TimePrices, int], None],
        rounds: float = np.inf,
    ) -> None:
        """Report each better bound with its prices, until they settle. A later call goes on from there."""
        try:
            while self._smoothing > _LAST_SMOOTHING and rounds > 0 and not should_stop():
                rounds -= 1
                error = self._prove_and_add_starts(should_stop, report)
                if not self._trial.size:
                    return
                if self._guess is not None:
                    self._trial = self._guess
                    self._guess = None
                    continue
                self._maximise_smoothed_dual(should_stop)
                # While the known starts miss more than the smoothing hides, finer smoothing would not help.
                self._smoothing *= _COOLING if error < self._smoothing else _COOLING**0.15
        except OutOfTime:
            return

    def _prove_and_add_starts(
        self, should_stop: Callable[[], bool], report: Callable[[TimePrices, int], None]
    ) -> float:
        """Prove the trial's bound and add promising starts. Gives the part of the payments saved."""
        prices = whole_prices(self.modes, self.times, self._trial, self._mean_cost * len(self._scale))
        job_of = self.modes.job
        found = list[Starts]()
        width = self._smoothing * self._scale * prices.divisor

        def keep_promising(batch: Starts, least: np.ndarray) -> None:
            if should_stop():
                raise OutOfTime
            jobs = job_of[batch.modes]
            near = batch.payments - least[jobs] <= 3 * width[jobs]
            found.append(Starts(*(column[near] for column in batch)))

        least = prices.least_payments(keep_promising)
        modes, starts, payments = map(np.concatenate, zip(*found, strict=True))
        jobs = job_of[modes]
        excess = (payments - least[jobs]) / width[jobs]
        cheapest = np.flatnonzero(excess == 0)
        best_of_job = np.zeros(len(least), np.int64)
        best_of_job[jobs[cheapest]] = cheapest
        odds = np.exp(-excess)
        chosen = self._rng.random(len(odds)) * np.bincount(jobs, odds)[jobs] < _NEW_STARTS_PER_JOB * odds
        chosen[best_of_job] = True
        own_payments = least / prices.divisor
        dual = own_payments.sum() - prices.worth / prices.divisor
        if dual > self._best:
            self._best = dual
            self.worths = self._trial
            self.payments = own_payments
            self._scale = (own_payments + max(self._mean_cost, own_payments.mean())) / 2
        if prices.bound(least) > self.value:
            self.value = prices.bound(least)
            report(prices, self.value)
        before = self._drop_costly_starts()
        self._tried = _distinct(np.hstack([self._tried, [modes[chosen], starts[chosen]]]))
        return float((before - own_payments).sum() / self._scale.sum())

    def _drop_costly_starts(self) -> np.ndarray:
        """Keep the cheapest starts of each job. Gives each job's least payment among the known ones."""
        columns = self._columns()
        payments = columns.cost + _prices(self._time_matrix(columns), columns.shares, self._trial)
        least = np.full(len(self._scale), np.inf)
        np.minimum.at(least, columns.job, payments)
        jobs = columns.job[len(least) :]
        payments = payments[len(least) :]
        order = np.lexsort((payments, jobs))
        rank = np.arange(len(order)) - np.searchsorted(jobs[order], jobs[order])
        self._tried = self._tried[:, order[rank < _KEPT_STARTS_PER_JOB]]
        return least

    def _columns(self) -> _Columns:
        table = self.modes
        modes, starts = self._tried
        ends = starts + table.duration[modes]
        shares = table.shares[table.row[modes]] / 2**SHARE_BITS
        tried = _Columns(table.job[modes], starts, ends, table.costs_at(modes, starts), shares)
        return _Columns(*map(np.concatenate, zip(self._known, tried, strict=True)))

    def _time_matrix(self, columns: _Columns) -> sparse.csr_array:
        """It takes a running sum over the periods to its rise during each column, by interpolation."""
        count = len(columns.job)
        times = self.times
        places = []
        weights = []
        for ticks, sign in ((columns.start, -1), (columns.end, 1)):
            ticks = np.clip(ticks, times[0], times[-1])
            period = np.minimum(np.searchsorted(times, ticks, "right"), len(times) - 1) - 1
            part = (ticks - times[period]) / (times[period + 1] - times[period])
            places += [period, period + 1]
            weights += [sign * (1 - part), sign * part]
        entries = np.column_stack(weights).ravel(), np.column_stack(places).ravel(), 4 * np.arange(count + 1)
        return sparse.csr_array(entries, shape=(count, len(times)))

    def _maximise_smoothed_dual(self, should_stop: Callable[[], bool]) -> None:
        """Maximise the smoothed dual over the known starts, from the best prices."""
        columns = self._columns()
        columns = _Columns(*(column[np.argsort(columns.job, kind="stable")] for column in columns))
        matrix = self._time_matrix(columns)
        shape = self._trial.shape
        unit = self._scale.mean()
        firsts = np.searchsorted(columns.job, np.arange(len(self._scale)))
        transposed = matrix.T.tocsr()
        width = self._smoothing * self._scale
        sharpness = 1 / width[columns.job]

        def smoothed(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each job's smoothed least payment, and each column's part of its job."""
            payments = columns.cost + _prices(matrix, columns.shares, unit * flat.reshape(shape))
            least = np.minimum.reduceat(payments, firsts)
            odds = np.exp(np.maximum(-50, (least[columns.job] - payments) * sharpness))
            total = np.add.reduceat(odds, firsts)
            return least - width * np.log(total), odds / total[columns.job]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            payments, parts = smoothed(flat)
            by_time = transposed @ (columns.shares * parts[:, None])
            load = np.cumsum(by_time[:0:-1], axis=0)[::-1]
            return flat.sum() - payments.sum() / unit, (1 - load).ravel()

        def watch_clock(_: np.ndarray) -> None:
            if should_stop():
                raise OutOfTime

        found = minimize(
            loss,
            (self._trial + self.worths).ravel() / 2 / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.inf),
            callback=watch_clock,
            options={
                "maxiter": _STEPS_PER_ROUND,
                "maxfun": 2 * _STEPS_PER_ROUND,
                "ftol": 1e-12,
                "gtol": 1e-7,
            },
        )
        self._trial = unit * np.nan_to_num(found.x).clip(0, 1e12).reshape(shape)
        if self._smoothing > _SMOOTHING_FOR_STARTS:
            self.starts = np.add.reduceat(smoothed(self._trial / unit)[1] * columns.start, firsts)


def _prices(matrix: sparse.csr_array, shares: np.ndarray, worths: np.ndarray) -> np.ndarray:
    running = np.zeros((len(worths) + 1, worths.shape[1]))
    np.cumsum(worths, axis=0, out=running[1:])
    return np.einsum("cs,cs->c", matrix @ running, shares)


def _distinct(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs[:, np.lexsort(pairs)]
    return pairs[:, np.append(True, np.diff(pairs).any(axis=0))]


def _choose_times(modes: JobModes, ends: np.ndarray) -> np.ndarray:
    """The ticks at which prices may change: as many of the known schedule's events as time allows."""
    cost = modes.job_cost
    limits = modes.latest_ends[modes.latest_ends <= 2**53]
    if cost.depends_on_time:
        dues = modes.origin[(modes.origin > modes.heads) & (modes.origin < ends.max())]
        events = [modes.heads, ends, limits, dues]
    else:
        events = [modes.heads, limits]
    ticks = np.unique(np.concatenate([*events, [modes.heads.min() + 1] if not len(limits) else limits]))
    if len(ticks) < 2:
        return np.append(ticks, ticks + 1)
    spanned = np.full(len(ends), len(ticks))
    if modes.slope.any():  # a job tries the starts up to about its end in the known schedule
        spanned = np.searchsorted(ticks, ends) - np.searchsorted(ticks, modes.heads) + 1
    periods = min(
        _MOST_STARTS * len(ticks) // (2 * int(spanned[modes.job].sum())),
        _MOST_TABLE_CELLS // len(modes.shares),
        _MOST_PRICES // max(1, modes.shares.shape[1]),
        len(ticks) if cost.depends_on_time else _MOST_PERIODS_FOR_PLACEMENTS,
    )
    return np.unique(ticks[np.linspace(0, len(ticks) - 1, max(1, periods) + 1).round().astype(int)])
