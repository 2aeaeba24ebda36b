"""The bounds of one run, cheapest first, and how far the problem is rounded for them.

Each bound starts from the prices of the one before.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from math import inf

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.certificate import moment_certificate, path_certificate, price_certificate
from ddcopt.bounds.critical_path import critical_path, earliest_starts, padded
from ddcopt.bounds.pattern_lp import PatternLP, packed_blocks
from ddcopt.bounds.prices import Block, Moments, Prices, work_after
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.question import Certificate
from ddcopt.problem.classes import CLASS_BUDGET, OutOfTime, class_table
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import (
    FINEST,
    Rounding,
    node_groups,
    round_with_jobs,
    rounded_problem,
    shape_groups,
)
from ddcopt.problem.tables import Problem

_MOST_START_TIMES = 64  # releases that one look for the best `since` tries
_ANY_ROUNDS = 10**6  # as good as no limit
_REPEATABLE_ROUNDS = 60  # of the pattern LP, in a run that the clock must not steer
_GIVE_UP_BELOW = 0.99  # of the bound to beat; nearer to it, the pattern LP's prices still help the search
_WORTH_RESUMING = 1.005  # times the bound; what an unfinished LP must still be able to prove
_FEWEST_MOMENTS = (1, 2, 3)  # these numbers of moments are always tried
_MOST_MOMENTS = 48  # that a moment LP may have
_BEST_TRIED = 4  # of the other numbers, so many are tried that see the most area
_PROMISING = 0.9  # of the supply; what the long jobs must be worth before patterns are tried

# Coarse classes loosen the bounds and the schedules, and fine ones take time. These tolerances, in
# thousandths, are the candidates.
_NODE_TOLERANCES = (None, FINEST, 20, 60, 150, 400, 1000, 10**6)
_JOB_TOLERANCES = (None, FINEST, 10, 20, 40, 80, 160, 320, 1000)
# The gap that a thousandth of tolerance costs. Bounds and search both read each node's true capacity.
_GAP_BY_NODES = 5e-5
_GAP_BY_JOBS = 7e-4
_WORTH_ROUNDING = 0.7  # a tolerance must leave at most this part of the groups that the one before left
_SAMPLED_SHAPES = 4  # whose classes are listed, to estimate those of all
_FEWEST_SHAPES = 30  # jobs that all differ are not rounded to fewer, just to spare the nodes
_DURATIONS_PER_CLASS = 50  # these take about as long as one class
_CLASSES_PER_PATTERN_ROW = 60  # the pattern LP takes as long for each shape on each group of hosts


class BoundSequence:
    """The bounds that have a certificate. Each step offers its bound to the run and returns it.

    The LPs work on `problem`, the run's problem relaxed by `rounding`; those two are set by `prepare`.
    These bounds are on the makespan, so a run with another objective only uses their prices.
    Unless `thorough`, an LP that cannot beat the run's bound ends early.
    """

    _rounding_share = 1.0  # of the time limit, for which the rounding is chosen

    def __init__(self, run: Run, thorough: bool = False, rounding: Rounding | None = None) -> None:
        self.run = run
        self.problem = run.problem
        self._thorough = thorough
        self.rounding = Rounding()
        self._chosen_rounding = rounding
        self.prices = Prices(self.problem, True, {})  # the best so far
        self.time_by_class: np.ndarray | None = None  # see `PatternLP.time_by_class`
        self.since = 0  # the prices prove most from the work after this tick
        self._value = 0
        self._best_offered = 0
        self._prepared = False
        self._unfinished: tuple[PatternLP, int] | None = None  # with its `since`

    def prepare(self) -> bool:
        """Round the problem and list its classes of placement. Says whether there was time for that."""
        run = self.run
        if not self._prepared and run.problem.jobs and not run.should_stop():
            try:
                rounding = self._chosen_rounding
                if rounding is None:
                    seconds = run.options.time_limit * self._rounding_share
                    rounding = choose_rounding(run.problem, seconds, run.should_stop)
                relaxed = rounded_problem(run.problem, rounding, relax=True)
                class_table(relaxed, run.should_stop)
            except OutOfTime:
                return False
            path = critical_path(relaxed)
            self._offer(path_certificate(path))
            self.problem = relaxed
            self.rounding = rounding
            self.prices = Prices(relaxed, True, {})
            self._prepared = True
        return self._prepared and not run.should_stop()

    @property
    def to_beat(self) -> int:
        """A bound on the makespan is of use only if it is above this."""
        return self.run.bound_to_beat if self.run.objective is MAKESPAN else self._best_offered

    @property
    def true_prices(self) -> Prices:
        """The best prices, as far as they hold for the run's own problem, whose items may differ."""
        return (
            self.prices if self.problem is self.run.problem else replace(self.prices, blocks={}, per_item={})
        )

    def start(self, before_a_solver: bool = False) -> None:
        """Solve the LPs whose prices steer the search and the models. A solver needs less of them."""
        self.area(self.run.seconds_for(PARAMETERS.area_share))
        self.patterns(self.run.seconds_for(PARAMETERS.pattern_share), self._pattern_rounds)

    def improve(self, seconds: float) -> int:
        """Go on with a pattern LP that ran out of time while it could still gain, and try the moment LPs."""
        if self._unfinished is not None:
            self._go_on(*self._unfinished, seconds, _ANY_ROUNDS)
        return self.moments(min(seconds, self.run.time_left * PARAMETERS.moment_share))

    @property
    def _pattern_rounds(self) -> int:
        return _ANY_ROUNDS if self.run.options.iterations is None else _REPEATABLE_ROUNDS

    def _offer(self, certificate: Certificate) -> None:
        self._best_offered = max(self._best_offered, certificate["bound"])
        if self.run.objective is MAKESPAN:
            self.run.offer_bound(certificate["bound"], certificate["kind"], certificate)

    def area(self, seconds: float) -> int:
        """The area LP: amount times duration, summed, must fit each group of resources."""
        self.run.announce("area LP")
        if self.prepare():
            deadline = time.monotonic() + seconds
            self._improve({}, seconds, 0)
            for _ in range(2):  # groups releases can make the prices of a later stretch prove more
                if self.run.should_stop() or (since := self._best_start()) == self.since:
                    break
                self._keep(self.prices, since)
                self._improve({}, deadline - time.monotonic(), since)
        return self._value

    def patterns(self, seconds: float, rounds: int = _ANY_ROUNDS) -> int:
        """The pattern LP, which also sees which sizes of job fit together on one node."""
        if self.prepare() and self._blocks:
            self.run.announce("pattern LP")
            self._improve(self._blocks, seconds, self.since, rounds)
            if not self.run.should_stop() and (since := self._best_start()) != self.since:
                self._keep(self.prices, since)
        return self._value

    def moments(self, seconds: float) -> int:
        """The moment LPs: the same LPs for the long jobs alone, which cannot be interrupted."""
        deadline = time.monotonic() + seconds
        best = self._value
        if self.prepare():
            for count in self.promising_counts():
                while time.monotonic() < deadline and (refuted := self._refute(count, deadline)):
                    best = refuted + 1
        return best

    def promising_counts(self) -> list[int]:
        """The numbers of moments that are worth a try: the fewest, and those that suit the durations."""
        horizon = self.to_beat
        if horizon <= self.since:
            return []
        areas = []
        durations = []
        for (shape, lengths), jobs in work_after(self.problem, self.since).items():
            areas.append(float(jobs * min(map(int.__mul__, self.prices.cheapest[shape], lengths))))
            durations.append(float(min(lengths)))
        weights = np.array(areas)
        ticks = np.maximum(1, durations)

        def area_seen(count: int) -> float:
            covered = np.ceil(ticks * (count + 1) / (horizon - self.since)) - 1
            return float(weights @ (covered / ticks)) * (horizon - self.since) / count

        ranked = sorted(range(1, _MOST_MOMENTS + 1), key=area_seen, reverse=True)
        best = [count for count in ranked[:_BEST_TRIED] if area_seen(count) > weights.sum()]
        return list(dict.fromkeys([*_FEWEST_MOMENTS, *best]))

    @cached_property
    def _blocks(self) -> dict[int, Block]:
        return packed_blocks(self.problem)

    def _refute(self, count: int, deadline: float) -> int | None:
        """Try to refute the run's bound as a makespan. Gives the latest horizon that was refuted, if any."""
        run = self.run
        moments = Moments(self.to_beat, count, self.since)
        workload = moments.workload(work_after(self.problem, self.since))
        for blocks in ({}, self._blocks) if self._blocks else ({},):
            if not workload or run.should_stop():
                return None
            lp = PatternLP(self.problem, blocks, workload, alone=True)
            prices = lp.improve(
                (deadline - time.monotonic()) / 2, run.should_stop, _ANY_ROUNDS, count * bool(blocks)
            )
            if prices.refutes(moments):
                moments = self._latest_refuted(prices, moments)
                self._offer(moment_certificate(prices, self.rounding, moments))
                return moments.horizon
            if prices.worth(workload) < _PROMISING * count * prices.supply and not self._thorough:
                break
        return None

    def _latest_refuted(self, prices: Prices, moments: Moments) -> Moments:
        """A later horizon leaves each job fewer moments, so bisection finds where the refutation ends."""
        ticks = work_after(self.problem, self.since)
        longest = max(max(durations) for _, durations in ticks)
        horizons = range(moments.horizon, self.since + longest * (moments.number + 1))

        def survives(horizon: int) -> bool:
            worth = prices.worth(moments._replace(horizon=horizon).workload(ticks))
            return self.run.should_stop() or worth <= moments.number * prices.supply

        first_survivor = bisect_left(
            range(min(len(horizons), 2**62)), True, key=lambda n: survives(horizons[n])
        )
        return moments._replace(horizon=moments.horizon + max(0, first_survivor - 1))

    def _improve(
        self, blocks: dict[int, Block], seconds: float, since: int, rounds: int = _ANY_ROUNDS
    ) -> None:
        workload = work_after(self.problem, since)
        if workload and not self.run.should_stop():
            self._go_on(PatternLP(self.problem, blocks, workload), since, seconds, rounds)

    def _go_on(self, lp: PatternLP, since: int, seconds: float, rounds: int) -> None:
        to_beat = self.to_beat - since if lp.blocks and not self._thorough else 0
        prices = lp.improve(seconds, self.run.should_stop, rounds, _GIVE_UP_BELOW * to_beat)
        self._keep(prices, since)
        if self.prices is prices and not prices.merged:
            self.time_by_class = lp.time_by_class()
        could_gain = lp.blocks and lp.ceiling > _WORTH_RESUMING * (self.to_beat - since) + 1
        self._unfinished = (lp, since) if could_gain else None

    def _keep(self, prices: Prices, since: int) -> None:
        certificate = price_certificate(prices, self.rounding, since)
        if certificate["bound"] >= max(1, self._value):
            self.prices = prices
            self.since = since
            self._value = certificate["bound"]
            self._offer(certificate)

    def _best_start(self) -> int:
        """An estimate, in floats, of the `since` at which the best prices prove most."""
        heads = np.array(earliest_starts(self.problem))
        if not self.prices.supply or not heads.any():
            return 0
        durations = np.array(padded(class_table(self.problem).durations), float)
        price = np.array(padded(self.prices.cheapest), float) / self.prices.supply
        price *= np.array([[shape.job.workers] for shape in self.problem.shapes])
        price = price[[shape.number for shape in self.problem.shape_of]]

        def proves(since: int) -> float:
            left = np.maximum(0, durations - np.maximum(0, since - heads)[:, None])
            return since + (price * left).min(axis=1).sum()

        # Between two releases the work left falls ever more slowly, so the best start is a release.
        releases = np.unique(heads)
        for _ in range(2):  # a coarse look at all of them, then a close one around the best
            tried = np.unique(np.quantile(releases, np.linspace(0, 1, _MOST_START_TIMES), method="nearest"))
            best = int(np.argmax([proves(since) for since in tried]))
            if len(tried) == len(releases):
                break
            releases = releases[(tried[max(0, best - 1)] <= releases) & (releases <= tried[: best + 2][-1])]
        return int(tried[best])


def choose_rounding(problem: Problem, seconds: float, should_stop: Callable[[], bool]) -> Rounding:
    """The rounding that promises the least gap in a run of `seconds`. The clock plays no part in it."""
    shape_counts: dict[int | None, int] = {}
    for tolerance in _JOB_TOLERANCES:
        if should_stop():
            raise OutOfTime
        count = len(problem.shapes) if tolerance is None else len(set(shape_groups(problem, tolerance)))
        if count <= _WORTH_ROUNDING * min(shape_counts.values(), default=inf):
            shape_counts[tolerance] = count
        if count <= _FEWEST_SHAPES and tolerance is not None:
            break
    best = Rounding()
    least_gap = inf
    node_count = inf
    hosts = problem.topology.pools_of_kind.get("cpu", ())
    for nodes in _NODE_TOLERANCES:
        if _gap_of_rounding(Rounding(nodes)) >= least_gap:
            break
        if should_stop():
            raise OutOfTime
        group_of = problem.topology.orbit if nodes is None else node_groups(problem, nodes)
        groups = set(group_of)
        if len(groups) > _WORTH_ROUNDING * node_count:
            continue
        node_count = len(groups)
        host_groups = len(groups.intersection(hosts))
        by_speeds = _gap_of_speeds(problem, group_of)
        classes, paces = _classes_per_shape(
            problem, nodes, CLASS_BUDGET // max(1, min(shape_counts.values()))
        )
        for jobs, shapes in shape_counts.items():
            work = classes * shapes + paces * len(problem.jobs) / _DURATIONS_PER_CLASS
            patterns = _CLASSES_PER_PATTERN_ROW * min(shapes, _FEWEST_SHAPES) * host_groups
            gap = _gap_of_rounding(Rounding(nodes, jobs)) + _gap_of_tables(work, patterns, seconds)
            gap += by_speeds
            if gap < least_gap or least_gap == inf:
                best = Rounding(nodes, jobs)
                least_gap = gap
    return best


def _gap_of_rounding(rounding: Rounding) -> float:
    """The finest tolerance counts as free: it only undoes differences of a thousandth."""
    nodes, jobs = (0 if tolerance in (None, FINEST) else min(1000, tolerance or 0) for tolerance in rounding)
    return _GAP_BY_NODES * nodes + _GAP_BY_JOBS * jobs


def _gap_of_speeds(problem: Problem, group_of: Sequence[int]) -> float:
    """The bounds give each host the highest speed in its group, and the search the lowest."""
    speeds = defaultdict(list)
    for host in problem.topology.pools_of_kind.get("cpu", ()):
        speeds[group_of[host]].append(problem.topology.pools[host].speed)
    highest, lowest = (sum(len(each) * pick(each) for each in speeds.values()) for pick in (max, min))
    return float(highest / lowest - 1) if speeds else 0


def _gap_of_tables(classes: float, patterns: float, seconds: float) -> float:
    if classes > 0.9 * CLASS_BUDGET:
        return inf
    share = (classes + patterns) * PARAMETERS.seconds_per_class / seconds
    return PARAMETERS.gap_per_preparation * share / (1 - share) if share < 0.8 else share


def _classes_per_shape(problem: Problem, tolerance: int | None, most: int) -> tuple[float, float]:
    """The mean numbers of classes and of paces over a few shapes; infinite above `most` classes."""
    groups = problem.topology.orbit if tolerance is None else node_groups(problem, tolerance)
    if len({groups[pool] for pool in range(problem.topology.pool_count)}) > min(most, 500):
        return inf, inf
    shapes = problem.shapes[:: max(1, len(problem.shapes) // _SAMPLED_SHAPES)][:_SAMPLED_SHAPES]
    if tolerance is not None:
        problem = round_with_jobs(problem, Rounding(tolerance), [shape.job for shape in shapes], relax=True)
        shapes = problem.shapes
    classes = paces = 0
    for shape in shapes:
        found = list(islice(placements_of(problem).classes(shape), most + 1))
        if len(found) > most:
            return inf, inf
        classes += len(found)
        paces += len({footprint.pace for footprint in found})
    return classes / max(1, len(shapes)), paces / max(1, len(shapes))
