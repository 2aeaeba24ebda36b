"""The 0-1 model that both CP-SAT and the MILP solver get. See models/admission.md."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain
from math import gcd
from typing import NamedTuple

from ddcopt.errors import MethodRefused
from ddcopt.exact.admission.goals import AdmissionGoal
from ddcopt.exact.milp.choices import (
    SOURCE,
    Arc,
    PlacementGraphs,
    estimate_arcs,
    footprint_of,
    heaviest_uses,
    node_balances,
    path_of,
)
from ddcopt.exact.milp.overloads import HeldAmounts, overloads
from ddcopt.problem.schedule import DROPPED, Schedule
from ddcopt.problem.tables import Problem

MAX_ARCS = 60_000
MAX_ENTRIES = 3_000_000
Terms = list[tuple[int, int]]  # coefficient and the number of an option


class ArcOption(NamedTuple):
    """One binary: the job takes this arc, and holds what it uses from `start` to `end`."""

    job: int
    start: int
    end: int
    arc: Arc


class LinearConstraint(NamedTuple):
    """The weighted sum of the options in `terms` is at most `limit`, or equal to it."""

    terms: Terms
    limit: int
    is_equation: bool = False


def refuse_too_many_arcs(problem: Problem) -> None:
    """Raise `MethodRefused` if the exact model would have too many variables."""
    _refuse_above(MAX_ARCS, estimate_arcs(problem), "variables", problem)


def _refuse_above(limit: int, count: int, things: str, problem: Problem) -> None:
    if count > limit:
        raise MethodRefused(
            f"the exact admission model of {problem.instance.name} would need about {count:,} {things}, "
            f"and its limit is {limit:,}; the method auto gives a bound and the best known instead"
        )


class Packing:
    """The variables and constraints of the exact admission model, for any solver.

    A job's placements are the paths of a small graph, and an *option* is one arc of it. Building raises
    `TimeoutError` once `should_stop` says so.
    """

    def __init__(self, problem: Problem, should_stop: Callable[[], bool] = lambda: False) -> None:
        refuse_too_many_arcs(problem)
        self.problem = problem
        self.options: list[ArcOption] = []
        self.of_job: list[range] = []
        choices = PlacementGraphs(problem, count_racks=True)
        for job, start in enumerate(problem.release):
            if should_stop():
                raise TimeoutError
            instant = choices.instant(job)
            arcs = [(0, instant)] if instant else []
            if instant is None or instant.leaves_rack:  # else no placement is better than that one
                arcs += choices.lasting(job)
            self.of_job.append(range(len(self.options), len(self.options) + len(arcs)))
            self.options += [ArcOption(job, start, start + duration, arc) for duration, arc in arcs]
        self.crowded = self._crowded_arrivals()
        entries = sum(len(self.arrivals_during(o, r)) for o in self.options for r in o.arc.uses)
        _refuse_above(MAX_ENTRIES, entries, "coefficients", problem)

    def _crowded_arrivals(self) -> dict[int, list[int]]:
        """By resource, the releases at which it could be overfilled and after which its load can fall."""
        changes: dict[int, Counter[int]] = defaultdict(Counter)
        starts = defaultdict[int, set[int]](set)
        ends = defaultdict[int, set[int]](set)
        for options in filter(None, (self.options[of.start : of.stop] for of in self.of_job)):
            lasting = [option for option in options if option.end > option.start]
            own_ends = {option.end for option in lasting}
            for resource, amount in heaviest_uses(option.arc for option in lasting).items():
                starts[resource].add(options[0].start)
                ends[resource].update(own_ends)
                changes[resource].update({options[0].start: amount, max(own_ends): -amount})
        crowded = {}
        for resource, change in changes.items():
            times = sorted(change)
            arrivals = sorted(starts[resource])
            most = dict(zip(times, accumulate(change[time] for time in times), strict=True))
            last_before_an_end = sorted({arrivals[bisect_left(arrivals, end) - 1] for end in ends[resource]})
            crowded[resource] = [t for t in last_before_an_end if most[t] > self.problem.capacity[resource]]
        return crowded

    def arrivals_during(self, option: ArcOption, resource: int) -> list[int]:
        """The moments at which the option holds the resource and this could be overfilled."""
        times = self.crowded[resource]
        return times[bisect_left(times, option.start) : bisect_left(times, option.end)]

    def rows(self, least_admitted: int) -> Iterator[LinearConstraint]:
        """All constraints, among them that at least `least_admitted` jobs are admitted."""
        return chain(
            admit_at_most_once(self),
            complete_admitted_placement(self),
            respect_capacity_at_arrivals(self),
            admit_no_fewer(self, least_admitted),
        )

    def objective(self, goal: AdmissionGoal) -> tuple[int, Terms]:
        """A constant and terms, whose sum is the count."""
        if goal is AdmissionGoal.DROPPED:
            return len(self.of_job), [(-1, n) for n, o in enumerate(self.options) if o.arc.tail == SOURCE]
        return 0, [(1, n) for n, option in enumerate(self.options) if option.arc.leaves_rack]

    def taken_in(self, schedule: Schedule) -> set[int]:
        """The numbers of the options that make up a schedule."""
        taken = set()
        for job, booking in enumerate(schedule):
            if booking.end > booking.start:
                lasting = [n for n in self.of_job[job] if self.options[n].end > self.options[n].start]
                path = path_of([self.options[n].arc for n in lasting], booking.footprint)
                taken |= {lasting[position] for position in path}
            elif booking is not DROPPED:
                taken.add(self.of_job[job][0])
        return taken

    def overloads(self, taken: Iterable[int]) -> list[list[int]]:
        """Sets of taken options that do not fit together, when counted exactly."""
        holdings = (HeldAmounts(n, *self.options[n][1:3], self.options[n].arc.uses) for n in taken)
        return list(overloads(holdings, self.problem.capacity))

    def schedule(self, taken: Iterable[int]) -> Schedule:
        """The schedule that these options make up."""
        paths = defaultdict(list)
        for number in taken:
            paths[self.options[number].job].append(self.options[number].arc)
        schedule = [DROPPED] * len(self.of_job)
        for job, path in paths.items():
            if (footprint := footprint_of(self.problem, path)) is not None:
                schedule[job] = self.problem.book(job, self.problem.release[job], footprint)
        return schedule


def admit_at_most_once(packing: Packing) -> Iterator[LinearConstraint]:
    """A job takes at most one of the arcs with which its placements begin."""
    for numbers in packing.of_job:
        first_arcs = [(1, n) for n in numbers if packing.options[n].arc.tail == SOURCE]
        if first_arcs:
            yield LinearConstraint(first_arcs, 1)


def complete_admitted_placement(packing: Packing) -> Iterator[LinearConstraint]:
    """The arcs that a job takes form one path, or there are none."""
    for balance in node_balances((option.arc, option.job, n) for n, option in enumerate(packing.options)):
        yield LinearConstraint(balance, 0, is_equation=True)


def respect_capacity_at_arrivals(packing: Packing) -> Iterator[LinearConstraint]:
    """The jobs that run at an arrival fit each resource. A load rises at no other moment."""
    running: dict[tuple[int, int], Terms] = defaultdict(list)
    for number, option in enumerate(packing.options):
        for resource, amount in option.arc.uses.items():
            term = (amount, number)
            for time in packing.arrivals_during(option, resource):
                running[resource, time].append(term)
    for (resource, _), terms in running.items():
        unit = gcd(*(amount for amount, _ in terms))
        yield LinearConstraint(
            [(amount // unit, n) for amount, n in terms], packing.problem.capacity[resource] // unit
        )


def admit_no_fewer(packing: Packing, least_admitted: int) -> Iterator[LinearConstraint]:
    """The schedule admits at least `least_admitted` jobs."""
    if least_admitted:
        yield LinearConstraint(packing.objective(AdmissionGoal.DROPPED)[1], -least_admitted)
