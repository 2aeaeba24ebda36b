"""The exact 0-1 model for blocking, in CP-SAT or in a MILP solver. See models/admission.md."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress
from math import gcd, inf
from typing import NamedTuple

from ddcopt.backends.linear import columns
from ddcopt.backends.milp import RESOLUTION, SOLVE_MATRIX, Handlers, Matrix, solve_milp
from ddcopt.backends.run import Run
from ddcopt.errors import MethodRefused, UnsoundResult
from ddcopt.exact.milp.gang_arcs import GangArcs
from ddcopt.exact.milp.grid import HeldAmounts, overloads
from ddcopt.exact.milp.placement_graphs import (
    SOURCE,
    Arc,
    PlacementGraphs,
    estimate_arcs,
    footprint_of,
    heaviest_uses,
    node_balances,
    path_of,
)
from ddcopt.objectives import INTER_RACK
from ddcopt.problem.tables import DROPPED, Problem, Schedule
from ddcopt.problem.timeline import Timeline

MAX_ARCS = 60_000
MAX_ENTRIES = 3_000_000  # coefficients in the capacity rows
Terms = list[tuple[int, int]]  # coefficient and the number of a binary


class Binary(NamedTuple):
    """One binary: the job takes this arc, and holds what it uses from `start` to `end`."""

    job: int
    start: int
    end: int
    arc: Arc


class LinearConstraint(NamedTuple):
    """The weighted sum of the binaries in `terms` is at most `limit`, or equal to it."""

    terms: Terms
    limit: int
    is_equation: bool = False


def solve_exactly(run: Run, method: str) -> None:
    """Minimise the dropped jobs, and then the inter-rack jobs, by "cpsat" or by "milp"."""
    if run.should_stop():
        return
    minimise = _minimise_by_milp if method == "milp" else _minimise_by_cpsat
    with suppress(TimeoutError):
        began = run.seconds
        packing = Packing(run.problem, run.should_stop)
        run.add_stats({"build_seconds": run.seconds - began})
        dropped = _Count(
            packing.minus_admitted,
            lambda bound: run.offer_bound(len(run.problem.jobs) + bound, method),
            lambda: run.value == run.lower_bound,
        )
        inter_rack = _Count(
            packing.inter_rack, run.offer_second_bound, lambda: run.second_value == run.second_bound
        )
        for count in (dropped, inter_rack):
            if not count.terms:
                count.offer_bound(0)
            elif not count.is_proven() and not run.should_stop():
                minimise(run, packing, count)


def refuse_too_many_arcs(problem: Problem) -> None:
    """Raise `MethodRefused` if the exact model would have too many variables."""
    _refuse_above(MAX_ARCS, estimate_arcs(problem), "variables", problem)


class Packing:
    """The variables and constraints of the exact admission model, for any solver.

    A job's placements are the paths of a small graph, and each arc of it has a binary. Building raises
    `TimeoutError` once `should_stop` says so.
    """

    def __init__(self, problem: Problem, should_stop: Callable[[], bool] = lambda: False) -> None:
        refuse_too_many_arcs(problem)
        self.problem = problem
        self._should_stop = should_stop
        self.binaries: list[Binary] = []
        self.of_job: list[range] = []
        self.gangs: dict[int, GangArcs] = {}  # by job
        graphs = PlacementGraphs(problem, count_racks=True)
        for job, start in enumerate(problem.release):
            if should_stop():
                raise TimeoutError
            if problem.jobs[job].workers > 1:
                room = MAX_ARCS - len(self.binaries)
                self.gangs[job] = GangArcs(problem, job, {INTER_RACK.name}, inf, inf, room)
                arcs = self.gangs[job].arcs
            else:
                instant = graphs.instant(job)
                arcs = [(0, instant)] if instant else []
                if instant is None or instant.leaves_rack:  # else no placement is better than that one
                    arcs += graphs.lasting(job)
            self.of_job.append(range(len(self.binaries), len(self.binaries) + len(arcs)))
            self.binaries += [Binary(job, start, start + duration, arc) for duration, arc in arcs]
        self.minus_admitted = [(-1, n) for n, binary in enumerate(self.binaries) if binary.arc.tail == SOURCE]
        self.inter_rack = [(1, n) for n, binary in enumerate(self.binaries) if binary.arc.leaves_rack]
        self.crowded = self._crowded_arrivals()
        entries = sum(
            len(self.arrivals_during(binary, resource))
            for binary in self.binaries
            for resource in binary.arc.uses
        )
        _refuse_above(MAX_ENTRIES, entries, "coefficients", problem)

    def arrivals_during(self, binary: Binary, resource: int) -> list[int]:
        """The moments at which the binary holds the resource and this could be overfilled."""
        times = self.crowded[resource]
        return times[bisect_left(times, binary.start) : bisect_left(times, binary.end)]

    def rows(self, most_dropped: int) -> Iterator[LinearConstraint]:
        """All constraints, among them that at most `most_dropped` jobs are dropped."""
        for row in chain(
            admit_at_most_once(self),
            complete_admitted_placement(self),
            place_admitted_workers(self),
            respect_capacity_at_arrivals(self),
            admit_no_fewer(self, len(self.of_job) - most_dropped),
        ):
            if self._should_stop():
                raise TimeoutError
            yield row

    def values_in(self, schedule: Schedule) -> list[int]:
        """The value of each binary in a schedule."""
        taken = set()
        for job, booking in enumerate(schedule):
            if job in self.gangs and booking is not DROPPED:
                taken |= {self.of_job[job][n] for n in self.gangs[job].positions(booking.footprint)}
            elif booking.end > booking.start:
                lasting = [n for n in self.of_job[job] if self.binaries[n].end > booking.start]
                path = path_of([self.binaries[n].arc for n in lasting], booking.footprint)
                taken |= {lasting[position] for position in path}
            elif booking is not DROPPED:
                taken.add(self.of_job[job][0])
        return [int(number in taken) for number in range(len(self.binaries))]

    def overloads(self, values: Iterable[float]) -> Iterator[list[int]]:
        """The numbers of binaries that are 1 here and do not fit together, when counted exactly."""
        holdings = (
            HeldAmounts(n, binary.start, binary.end, binary.arc.uses) for n, binary in self._taken(values)
        )
        return overloads(holdings, self.problem.capacity)

    def schedule(self, values: Iterable[float]) -> Schedule:
        """The schedule that these values of the binaries stand for."""
        paths = defaultdict(list)
        for _, binary in self._taken(values):
            paths[binary.job].append(binary.arc)
        schedule = [DROPPED] * len(self.of_job)
        for job, path in paths.items():
            if (footprint := footprint_of(self.problem, path)) is not None:
                schedule[job] = self.problem.book(job, self.problem.release[job], footprint)
        return schedule

    def _taken(self, values: Iterable[float]) -> Iterator[tuple[int, Binary]]:
        return ((n, self.binaries[n]) for n, value in enumerate(values) if value > 0.5)

    def _crowded_arrivals(self) -> dict[int, list[int]]:
        """By resource, the releases at which it could be overfilled and after which its load can fall."""
        spans = defaultdict(list)  # the most that each job can hold, for as long as it can
        ends = defaultdict[int, set[int]](set)
        for release, numbers in zip(self.problem.release, self.of_job, strict=True):
            lasting = [self.binaries[n] for n in numbers if self.binaries[n].end > release]
            own_ends = {binary.end for binary in lasting}
            for resource, amount in heaviest_uses(binary.arc for binary in lasting).items():
                spans[resource].append((release, max(own_ends), amount))
                ends[resource].update(own_ends)
        crowded = {}
        for resource, held in spans.items():
            arrivals = sorted(release for release, _, _ in held)
            last_before_an_end = sorted({arrivals[bisect_left(arrivals, end) - 1] for end in ends[resource]})
            overfilled = Timeline(held).at(last_before_an_end) > self.problem.capacity[resource]
            crowded[resource] = list(compress(last_before_an_end, overfilled))
        return crowded


def admit_at_most_once(packing: Packing) -> Iterator[LinearConstraint]:
    """A job takes at most one of the arcs with which its placements begin."""
    for numbers in packing.of_job:
        first_arcs = [(1, n) for n in numbers if packing.binaries[n].arc.tail == SOURCE]
        if first_arcs:
            yield LinearConstraint(first_arcs, 1)


def complete_admitted_placement(packing: Packing) -> Iterator[LinearConstraint]:
    """The arcs that a job takes form one path, or there are none."""
    for balance in node_balances((binary.arc, binary.job, n) for n, binary in enumerate(packing.binaries)):
        yield LinearConstraint(balance, 0, is_equation=True)


def place_admitted_workers(packing: Packing) -> Iterator[LinearConstraint]:
    """The parts that a gang takes form a placement of its mode, or there are none."""
    for job, gang in packing.gangs.items():
        for row in gang.rows:
            yield LinearConstraint([(factor, packing.of_job[job][n]) for factor, n in row], 0)


def respect_capacity_at_arrivals(packing: Packing) -> Iterator[LinearConstraint]:
    """The jobs that run at an arrival fit each resource. A load rises at no other moment."""
    running: dict[tuple[int, int], Terms] = defaultdict(list)
    for number, binary in enumerate(packing.binaries):
        for resource, amount in binary.arc.uses.items():
            term = (amount, number)
            for time in packing.arrivals_during(binary, resource):
                running[resource, time].append(term)
    for (resource, _), terms in running.items():
        unit = gcd(*(amount for amount, _ in terms))
        yield LinearConstraint(
            [(amount // unit, n) for amount, n in terms], packing.problem.capacity[resource] // unit
        )


def admit_no_fewer(packing: Packing, least_admitted: int) -> Iterator[LinearConstraint]:
    """The schedule admits at least `least_admitted` jobs."""
    if least_admitted:
        yield LinearConstraint(packing.minus_admitted, -least_admitted)


def forbid_exact_overloads(overloaded: list[list[int]]) -> Iterator[LinearConstraint]:
    """Arcs that fit together only because amounts were rounded down cannot all be taken."""
    for numbers in overloaded:
        yield LinearConstraint([(1, number) for number in numbers], len(numbers) - 1)


class _Count(NamedTuple):
    """An objective: the `terms` to minimise, what takes a bound on their sum, and whether more is needed."""

    terms: Terms
    offer_bound: Callable[[int], None]
    is_proven: Callable[[], bool]


def _minimise_by_cpsat(run: Run, packing: Packing, count: _Count) -> None:
    from ortools.sat.python.cp_model import CpModel, LinearExpr

    from ddcopt.backends.cpsat import solve_cpsat

    began = run.seconds
    model = CpModel()
    x = [model.new_bool_var("") for _ in packing.binaries]

    def total(terms: Terms) -> LinearExpr:
        return LinearExpr.weighted_sum([x[n] for _, n in terms], [factor for factor, _ in terms])

    for row in packing.rows(run.best()[1]):
        model.add(total(row.terms) == row.limit if row.is_equation else total(row.terms) <= row.limit)
    model.minimize(total(count.terms))
    for variable, value in zip(x, packing.values_in(run.best()[0]), strict=True):
        model.add_hint(variable, value)
    run.add_stats({"build_seconds": run.seconds - began})
    outcome = solve_cpsat(
        model,
        run,
        "linearization_level: 2",
        lambda value: run.offer_schedule(packing.schedule(map(value, x)), source="cpsat"),
        count.offer_bound,
        should_stop=count.is_proven,
    )
    if outcome.infeasible:
        raise UnsoundResult("CP-SAT calls the admission model infeasible, though it has a solution")


def _minimise_by_milp(run: Run, packing: Packing, count: _Count) -> None:
    """Amounts too fine for the solver are rounded down. What then fits only by rounding is cut off."""
    size = len(packing.binaries)
    entries = []
    lower = []
    upper = []
    overloaded: list[list[int]] = []

    def add(rows: Iterable[LinearConstraint]) -> None:
        for row in rows:
            largest = row.limit or max((-factor for factor, _ in row.terms), default=0)  # a gang's has none
            unit = max(1, -(-largest // RESOLUTION))
            if rounded := {n: float(factor // unit) for factor, n in row.terms if factor // unit}:
                entries.append(rounded)
                lower.append(row.limit if row.is_equation else -inf)
                upper.append(row.limit // unit)

    def offer_solution(values: list[float]) -> None:
        overloaded[:] = packing.overloads(values)
        if not overloaded:
            run.offer_schedule(packing.schedule(values), source="milp")

    add(packing.rows(run.best()[1]))
    costs = [0.0] * size
    for factor, number in count.terms:
        costs[number] = factor
    while True:
        start = packing.values_in(run.best()[0])
        matrix = Matrix(
            columns(entries, size).T, lower, upper, [(0, 1)] * size, [True] * size, costs, 0, start
        )
        handlers: Handlers = {"solution": offer_solution, "bound": count.offer_bound}
        if solve_milp(run, SOLVE_MATRIX, matrix, handlers, count.is_proven) != "optimal" or not overloaded:
            return
        add(forbid_exact_overloads(overloaded))


def _refuse_above(limit: int, count: int, things: str, problem: Problem) -> None:
    if count > limit:
        raise MethodRefused(
            f"the exact admission model of {problem.instance.name} would need about {count:,} {things}, "
            f"and its limit is {limit:,}; the method auto gives a bound and the best known instead"
        )
