"""CP-SAT's ways to a bound.

It works from above, from below, on the highest-priced nodes, on the largest jobs, and by packing the long
jobs.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from math import gcd

from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.critical_path import earliest_starts, least_durations
from ddcopt.bounds.prices import Moments, work_after
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.cpsat.modes import Mode, count_placements, modes_of, on_nodes, undominated
from ddcopt.exact.cpsat.solving import (
    Relaxation,
    Suggest,
    solve_within,
    why_not_solvable,
    why_too_large,
)
from ddcopt.exact.ladder import Ladder, Verdict
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Booking, Problem

_SETTLING_SECONDS = 0.1  # at first the search improves faster than a model can be built
_LONG_JOB_PATIENCE = 0.6  # see `Ladder`
_FEWEST_JOBS = 6  # the first relaxation to the largest jobs holds so many
_MOST_JOBS = 40  # and the last one at most so many
_LONG_MAKESPAN = 2000  # ticks; above it, a refutation is quicker on a few hundred moments
_MOMENTS_IN_THE_GAP = 4  # moments that fall between the makespan to refute and the best one
_FEWEST_MOMENTS = 100  # in the whole horizon, whatever the gap
_MOST_MOMENTS = 1000  # likewise
_LONG_SHARE = 0.04  # of the makespan; shorter jobs fill gaps, and would only slow a refutation

_LARGEST_PACKING = 8000  # variables, and also placements; a larger packing is not tried
_PACKING_PARAMETERS = "linearization_level: 2 cp_model_probing_level: 0"  # a counting argument needs the LP


def model_fits(run: Run) -> bool:
    """Whether CP-SAT can hold the whole model of a run that has a schedule."""
    own = _in_small_numbers(run)
    return why_not_solvable(own, own.value) is None


def _in_small_numbers(run: Run) -> Run:
    """A makespan is on its own clock from the start. The bounds on a sum stay on the instance's."""
    return run.on_own_clock() if run.question.costs else run


class Prover:
    """`close_gap` may run in one thread while the other methods run in another.

    The bounds must be prepared. `suggest` gets the bookings of the long jobs, where those alone fit in time.
    """

    def __init__(self, bounds: BoundSequence, suggest: Suggest = lambda _: None) -> None:
        self.run = bounds.run
        self._bounds = bounds
        self._suggest = suggest
        self._prices = bounds.true_prices
        # A rounded problem may have other capacities than the prices count on.
        same_capacities = bounds.problem.capacity == bounds.problem.true_capacity
        self._relaxed_prices = bounds.prices if same_capacities else None

    def close_gap(self, seconds: float, workers: int) -> None:
        """Look for a better schedule than the best, anew whenever someone else finds one."""
        run = self.run
        deadline = run.seconds + seconds

        def outdated(looking_for: int) -> bool:
            value = looking_for if own is run else own.transformation.clock.to_instance(looking_for)
            return run.best()[1] <= value and run.seconds > began + _SETTLING_SECONDS

        while not run.should_stop() and (began := run.seconds) < deadline:
            own = _in_small_numbers(run)
            verdict = solve_within(
                own,
                self._prices,
                own.most_wanted,
                seconds=deadline - began,
                workers=workers,
                outdated=outdated,
            )
            if verdict is Verdict.SOLVED:
                return

    @cached_property
    def ladder(self) -> Ladder:
        """Refutes makespans from the bound upwards, in a relaxation where there is a good one."""
        if self.long_jobs_decide:  # half the step is hardly easier to refute, so giving one up is a loss
            return Ladder(self.run, self._refute, _LONG_JOB_PATIENCE)
        if self.priced_nodes is not None:
            return Ladder(self.run, self._refute, PARAMETERS.long_patience, parts=1)
        return Ladder(self.run, self._refute, PARAMETERS.patience)

    def _refute(self, most: int, seconds: float) -> Verdict:
        problem = self._bounds.problem
        if self.long_jobs_decide:
            gap = max(1, self.run.best()[1] - most)
            count = min(max(_MOMENTS_IN_THE_GAP * most // gap, _FEWEST_MOMENTS), _MOST_MOMENTS)
            relaxation: Relaxation | None = Relaxation(problem, self.long_jobs, count)
        elif problem is not self.run.problem:
            relaxation = Relaxation(problem, range(len(problem.jobs)))
        else:
            relaxation = self.priced_nodes
        return solve_within(
            self.run,
            self._relaxed_prices,
            most,
            seconds=seconds,
            relaxation=relaxation,
            suggest=self._suggest,
        )

    def bound_by_largest_jobs(self, seconds: float) -> None:
        """Solve ever more of the largest jobs alone, until that gets too hard."""
        run = self.run
        problem = self._bounds.problem
        deadline = self.run.seconds + seconds
        count = _FEWEST_JOBS
        while not run.should_stop() and count <= min(_MOST_JOBS, len(problem.jobs) - 1):
            jobs = self._largest_first[:count]
            if not self._is_quick(problem, jobs):
                return
            verdict = solve_within(
                run,
                self._relaxed_prices,
                run.most_wanted,
                seconds=deadline - run.seconds,
                relaxation=Relaxation(problem, jobs),
            )
            if verdict is Verdict.UNKNOWN:
                return
            count += 1 + count // 5

    @cached_property
    def long_jobs_decide(self) -> bool:
        """Whether durations are long, and a few jobs hold nearly all the work."""
        if (self.run.lower_bound or 0) <= _LONG_MAKESPAN:
            return False
        share = sum(self._areas[job] for job in self.long_jobs) / sum(self._areas)
        return share >= PARAMETERS.deciding_area and self._is_quick(self._bounds.problem, self.long_jobs)

    def is_quick_to_build(self) -> bool:
        """Whether the whole model is small."""
        if self.run.should_stop() or count_placements(self.run.problem) > PARAMETERS.quick_placements:
            return False
        return model_fits(self.run)

    def _is_quick(self, problem: Problem, jobs: list[int]) -> bool:
        is_small = count_placements(problem, jobs) <= PARAMETERS.quick_placements
        return is_small and not why_too_large(problem, self.run.best()[1], jobs)

    @cached_property
    def priced_nodes(self) -> Relaxation | None:
        """The relaxation to the nodes that the LP prices, if it leaves far fewer modes to choose from."""
        problem = self.run.problem
        prices = self._bounds.prices
        if self._bounds.problem is not problem or not prices.supply or not self.is_quick_to_build():
            return None
        weight = prices.supply_by_twins()
        least = PARAMETERS.priced_node_weight * prices.supply
        nodes = frozenset(node for node, first in enumerate(problem.topology.orbit) if weight[first] >= least)
        jobs = range(len(problem.jobs))
        modes = [modes_of(problem).of_job(job) for job in jobs]
        left = sum(len(on_nodes(problem, of_job, nodes)) for of_job in modes)
        return Relaxation(problem, jobs, nodes=nodes) if 2 * left <= sum(map(len, modes)) else None

    @cached_property
    def _areas(self) -> list[float]:
        problem = self._bounds.problem
        prices = self._bounds.prices
        price = [min(by_pace) / (prices.supply or 1) + 1e-3 for by_pace in prices.cheapest]
        jobs = zip(least_durations(problem), problem.shape_of, strict=True)
        return [duration * price[shape.number] * shape.job.workers for duration, shape in jobs]

    @cached_property
    def _largest_first(self) -> list[int]:
        """A long job constrains the makespan more than a wide one of the same area."""
        durations = least_durations(self._bounds.problem)
        return sorted(range(len(durations)), key=lambda job: -durations[job] * self._areas[job])

    @cached_property
    def long_jobs(self) -> list[int]:
        """The largest of the jobs that last a notable part of the makespan."""
        durations = least_durations(self._bounds.problem)
        shortest = (self.run.lower_bound or 0) * _LONG_SHARE
        long_jobs = [job for job in self._largest_first if durations[job] >= shortest]
        return long_jobs[: PARAMETERS.most_jobs_to_try]


def pack_long_jobs(bounds: BoundSequence, seconds: float, suggest: Suggest = lambda _: None) -> int:
    """Refute the makespans at which the long jobs cannot be packed. Gives the run's bound after that.

    They are packed at a few moments, in whole numbers, and equal jobs share one count for each placement.
    `suggest` gets the bookings of a packing that fits just above a refuted makespan.
    """
    run = bounds.run
    deadline = run.seconds + seconds
    for count in bounds.promising_counts() if bounds.prepare() else ():
        if run.should_stop() or run.seconds >= deadline:
            break
        _refute_horizons(bounds, count, (run.seconds + deadline) / 2, suggest)
    return run.lower_bound or 0


def _refute_horizons(bounds: BoundSequence, count: int, deadline: float, suggest: Suggest) -> None:
    """The packing only changes at a horizon where some job covers a moment less, so it bisects those."""
    run = bounds.run
    first = Moments(bounds.to_beat, count, bounds.since)
    durations = {ticks for _, by_pace in work_after(bounds.problem, first.since) for ticks in by_pace}
    horizons = set()
    for ticks in filter(first.covered, durations):
        for covered in range(1, min(first.covered(ticks), count + 1) + 1):
            horizons.add(first.last_horizon(ticks, covered))
    below_best = {min(horizon, (run.value or horizon + 1) - 1) for horizon in horizons}
    rising = sorted(horizon for horizon in below_best if horizon >= first.horizon)
    fitting: list[dict[int, Booking]] = []

    def survives(horizon: int) -> bool:
        packing = _Packing(bounds, first._replace(horizon=horizon))
        if packing.is_impossible(deadline):
            run.offer_bound(horizon + 1, "CP-SAT packing the long jobs")
            return False
        fitting.append(packing.bookings)
        return True

    if rising and not survives(rising[0]):
        bisect_left(rising, True, lo=1, key=survives)
        if fitting and fitting[-1] and not first.since:
            suggest(fitting[-1])


class _Packing:
    """The jobs that must cover a moment, in groups that have the same modes when counted in moments.

    Each worker of a gang is packed as a job of its own, so a gang gets none of the `bookings`.
    """

    def __init__(self, bounds: BoundSequence, moments: Moments) -> None:
        self._run = bounds.run
        self._problem = bounds.problem
        self._moments = moments
        self._groups: dict[tuple[int, tuple[int, ...]], list[int]] = defaultdict(list)
        self._counts: list[tuple[list[int], Mode, int, IntVar]] = []  # group, mode, first moment, how many
        self.bookings: dict[int, Booking] = {}
        timing = zip(class_table(self._problem).durations, earliest_starts(self._problem), strict=True)
        for job, (durations, head) in enumerate(timing):
            early = max(0, moments.since - head)
            if moments.covered(min(durations) - early):
                lengths = tuple(moments.covered(ticks - early) for ticks in durations)
                shape = self._problem.shape_of[job]
                self._groups[shape.number, lengths] += [job] * shape.job.workers

    def is_impossible(self, deadline: float) -> bool:
        """True only if CP-SAT proves it by the deadline."""
        run = self._run
        model = self._model(run.stop_after(deadline - run.seconds))
        if model is None:
            return False
        outcome = solve_cpsat(
            model, run, _PACKING_PARAMETERS, self._keep, seconds=deadline - run.seconds, workers=1
        )
        return outcome.infeasible

    def _model(self, should_stop: Callable[[], bool]) -> CpModel | None:
        """None if it is empty or too large."""
        problem = self._problem
        last = self._moments.number
        one_of_each = {shape: jobs[0] for (shape, _), jobs in self._groups.items()}
        if not self._groups or count_placements(problem, [*one_of_each.values()]) > _LARGEST_PACKING:
            return None
        model = CpModel()
        held = defaultdict[tuple[int, int], list[tuple[IntVar, int]]](list)
        for (shape, lengths), jobs in self._groups.items():
            if should_stop() or len(self._counts) > _LARGEST_PACKING:
                return None
            pace_number = class_table(problem).paces[shape]
            placements = modes_of(problem).of_shape(problem.shapes[shape])
            modes = [
                Mode(footprint, loads, lengths[pace_number[footprint.pace]])
                for footprint, loads in placements
            ]
            counts = []
            for mode in undominated(modes):
                for start in range(last - mode.duration + 1):
                    counts.append(model.new_int_var(0, len(jobs), ""))
                    self._counts.append((jobs, mode, start, counts[-1]))
                    for resource, amount in mode.loads:
                        for moment in range(start, start + mode.duration):
                            held[resource, moment].append((counts[-1], amount))
            model.add(LinearExpr.sum(counts) == len(jobs))
        for (resource, _), loads in held.items():
            variables, amounts = zip(*loads, strict=True)
            unit = gcd(*amounts)
            load = LinearExpr.weighted_sum(variables, [amount // unit for amount in amounts])
            model.add(load <= problem.capacity[resource] // unit)
        return None if model.validate() else model  # amounts near the limit can overflow

    def _keep(self, value: Values) -> None:
        placed: dict[int, int] = defaultdict(int)  # by a group's first job
        for jobs, mode, start, count in self._counts:
            if mode.footprint.split.job.workers > 1:
                continue
            for job in jobs[placed[jobs[0]] :][: value(count)]:
                self.bookings[job] = self._problem.book(job, self._moments.tick_at(start), mode.footprint)
            placed[jobs[0]] += value(count)
