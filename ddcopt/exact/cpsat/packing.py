"""Packing the long jobs at a few moments, in whole numbers. Equal jobs share one count for each placement."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from math import gcd

from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr

from ddcopt.backends.cpsat import Values, solve_cpsat
from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.bounds.moments import Moments, work_after
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.cpsat.modes import Mode, count_placements, modes_of, undominated
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Booking

_MOST_VARIABLES = 8000
_MOST_PLACEMENTS = 8000
_PARAMETERS = "linearization_level: 2 cp_model_probing_level: 0"  # a counting argument needs the LP
Suggest = Callable[[dict[int, Booking]], None]


def pack_long_jobs(bounds: BoundSequence, seconds: float, suggest: Suggest = lambda _: None) -> int:
    """Refute the makespans at which the long jobs cannot be packed. Gives the run's bound after that.

    `suggest` gets the bookings of a packing that fits just above a refuted makespan.
    """
    run = bounds.run
    deadline = bounds.run.seconds + seconds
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
    """The jobs that must cover a moment, in groups that have the same modes when counted in moments."""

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
                self._groups[self._problem.shape_of[job].number, lengths].append(job)

    def is_impossible(self, deadline: float) -> bool:
        """True only if CP-SAT proves it by the deadline."""
        run = self._run

        def should_stop() -> bool:
            return run.should_stop() or run.seconds >= deadline

        model = self._model(should_stop)
        if model is None:
            return False
        outcome = solve_cpsat(model, run, _PARAMETERS, self._keep, seconds=deadline - run.seconds, workers=1)
        return outcome.infeasible

    def _model(self, should_stop: Callable[[], bool]) -> CpModel | None:
        """None if it is empty or too large."""
        problem = self._problem
        last = self._moments.number
        one_of_each = {shape: jobs[0] for (shape, _), jobs in self._groups.items()}
        if not self._groups or count_placements(problem, [*one_of_each.values()]) > _MOST_PLACEMENTS:
            return None
        model = CpModel()
        held = defaultdict[tuple[int, int], list[tuple[IntVar, int]]](list)
        for (shape, lengths), jobs in self._groups.items():
            if should_stop() or len(self._counts) > _MOST_VARIABLES:
                return None
            pace_number = class_table(problem).paces[shape]
            options = modes_of(problem).of_shape(problem.shapes[shape])
            modes = [
                Mode(footprint, loads, lengths[pace_number[footprint.pace]]) for footprint, loads in options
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
            for job in jobs[placed[jobs[0]] :][: value(count)]:
                self.bookings[job] = self._problem.book(job, self._moments.tick_at(start), mode.footprint)
            placed[jobs[0]] += value(count)
