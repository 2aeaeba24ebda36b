"""The numbers of a MILP, kept small enough for a solver that works in floating point.

Times and amounts are divided by their common divisors. Where they are still too large they are rounded
down, which gives a relaxation: its bound holds for the true problem, and its schedule is rebuilt exactly.
`rebuild` and `overloads` are that way back, from a solution within tolerances to exact integers.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from math import gcd
from typing import Any, NamedTuple

from ddcopt.backends.milp import RESOLUTION
from ddcopt.bounds.critical_path import heads_for, tails_for
from ddcopt.errors import MethodRefused
from ddcopt.exact.milp.gang_arcs import GangArcs
from ddcopt.exact.milp.placement_graphs import (
    MAX_ARCS,
    SINK,
    SOURCE,
    Arc,
    PlacementGraphs,
    heaviest_uses,
    path_of,
    refuse_too_many_placements,
)
from ddcopt.objectives import INTER_RACK
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking, Footprint, Problem, Schedule


class Step(NamedTuple):
    """An arc of one job, in the grid's units, with its loads on the resources that can be overfilled."""

    arc: Arc
    duration: int
    loads: dict[int, int]
    costs: tuple[int, ...] = ()  # for the question's costs of placements, in their own units


def unit_for(largest: int, values: Iterable[int], resolution: float) -> tuple[int, bool]:
    """A unit in which `largest` is at most `resolution`, and whether it divides all the values."""
    unit = gcd(*values) or 1
    return (unit, True) if largest // unit <= resolution else (-(-largest // int(resolution)), False)


class Amounts:
    """A unit for each resource that the jobs' arcs can overfill, and the capacities in those units."""

    def __init__(self, problem: Problem, arcs: list[list[Arc]], resolution: float) -> None:
        heaviest = [heaviest_uses(of_job) for of_job in arcs]
        total: Counter[int] = Counter()
        for uses in heaviest:
            total.update(uses)
        amounts: dict[int, set[int]] = defaultdict(set)
        for arc in chain.from_iterable(arcs):
            for resource, amount in arc.uses.items():
                if total[resource] > problem.capacity[resource]:
                    amounts[resource].add(amount)
        units = {r: unit_for(problem.capacity[r], amounts[r], resolution) for r in sorted(amounts)}
        self.unit = {resource: unit for resource, (unit, _) in units.items()}
        self.exact = all(exact for _, exact in units.values())
        self.capacity = {r: problem.capacity[r] // unit for r, unit in self.unit.items()}
        self.heaviest = [
            {r: min(load, self.capacity[r]) for r, load in self.loads(uses).items()} for uses in heaviest
        ]

    def loads(self, uses: dict[int, int], held: bool = True) -> dict[int, int]:
        """A load that is rounded to 0 stays, so that the model knows who shares the resource."""
        return {r: amount // self.unit[r] if held else 0 for r, amount in uses.items() if r in self.unit}


class Grid:
    """A problem in a MILP's units of time (`tick`) and amount, for the schedules that end by `horizon`.

    The makespan is known to be at least `lower_bound`. The grid is `exact` if nothing had to be rounded.
    With `every_schedule` it keeps the problem's own ticks, and the placements that others beat.
    """

    def __init__(
        self,
        problem: Problem,
        horizon: int,
        lower_bound: int,
        resolution: float = RESOLUTION,
        question: Question = LEAST_MAKESPAN,
        every_schedule: bool = False,
    ) -> None:
        self.problem = problem
        self.resolution = resolution
        self.question = question
        self.jobs = range(len(problem.jobs))
        self.gangs: dict[int, GangArcs] = {}  # by job; a gang's steps are these arcs, in their order
        least_durations = fastest_durations(problem)
        heads = heads_for(problem, least_durations)
        tails = tails_for(problem, least_durations)
        timed_arcs = self._arcs_within(
            [horizon - heads[job] - tails[job] for job in self.jobs], every_schedule
        )
        times = {*problem.release, *(duration for of_job in timed_arcs for duration, _ in of_job)}
        self.tick, exact_times = (1, True) if every_schedule else unit_for(horizon, times, resolution)
        amounts = Amounts(problem, [[arc for _, arc in of_job] for of_job in timed_arcs], resolution)
        self.exact = exact_times and amounts.exact and all(gang.exact for gang in self.gangs.values())
        self.capacity = amounts.capacity
        self.heaviest = amounts.heaviest
        costs = question.placement_costs

        def step(duration: int, arc: Arc) -> Step:
            loads = amounts.loads(arc.uses, held=duration >= self.tick)
            return Step(
                arc, duration // self.tick, loads, arc.costs(problem, costs, duration) if costs else ()
            )

        self.steps = [[step(*timed) for timed in of_job] for of_job in timed_arcs]
        self.horizon = horizon // self.tick
        self.lower_bound = -(-lower_bound // self.tick) if exact_times else lower_bound // self.tick
        self.shortest = [min((step.duration for step in steps), default=horizon + 1) for steps in self.steps]
        self.earliest = [head // self.tick for head in heads]
        self.latest_end = [self.horizon - tail for tail in tails_for(problem, self.shortest)]
        # A large gang's least duration can be a mere bound, so the critical path may not have shown this.
        if self.gangs and any(self.earliest[j] + self.shortest[j] > self.latest_end[j] for j in self.jobs):
            raise MethodRefused(
                f"the gangs of {problem.instance.name} cannot all end in time, so there is no MILP to build; "
                "give a later deadline or horizon"
            )

    def starts(self, job: int, step: Step) -> range:
        """The ticks of the grid at which the job may start on this step."""
        return range(self.earliest[job], self.latest_end[job] - step.duration + 1)

    def locate(self, schedule: Schedule) -> list[tuple[int, list[int]]]:
        """For each job, its start on the grid and the positions of its steps."""
        return [
            (booking.start // self.tick, self._path(job, booking)) for job, booking in enumerate(schedule)
        ]

    def _arcs_within(self, windows: list[int], every_schedule: bool) -> list[list[tuple[int, Arc]]]:
        """By job, (duration, arc) for the arcs that last no longer than its window."""
        problem = self.problem
        costs = self.question.placement_costs
        graphs = PlacementGraphs(problem, count_racks=INTER_RACK.cost in costs)
        timed_arcs: list[list[tuple[int, Arc]]] = []
        for job, window in enumerate(windows):
            if problem.jobs[job].workers > 1:
                room = MAX_ARCS - sum(map(len, timed_arcs))
                counted = {cost.name for cost in costs}
                self.gangs[job] = GangArcs(problem, job, counted, window, self.resolution, room)
                timed_arcs.append(self.gangs[job].arcs)
                continue
            if every_schedule:
                instants = list(islice(graphs.every_instant(job), MAX_ARCS + 1))
                refuse_too_many_placements(problem, "a MILP", sum(map(len, timed_arcs)) + len(instants))
            elif costs:
                instants = graphs.cheapest_instants(job, costs)
            else:
                instants = list(filter(None, [graphs.instant(job)]))
            timed_arcs.append([(0, arc) for arc in instants])
            # No other placement can do better than one that takes no time and costs nothing.
            if every_schedule or not instants or any(instants[0].costs(problem, costs, 0)):
                timed_arcs[-1] += [timed for timed in graphs.lasting(job) if timed[0] <= window]
        return timed_arcs

    def _path(self, job: int, booking: Booking) -> list[int]:
        if job in self.gangs:
            return self.gangs[job].positions(booking.footprint)
        steps = self.steps[job]
        arcs = [step.arc for step in steps]
        if len(arcs) == 1 and (arcs[0].tail, arcs[0].head) == (SOURCE, SINK):
            return [0]
        if booking.end > booking.start:
            return path_of(arcs, booking.footprint)
        # The placements that take no time come first, and one of them costs no more than this one.
        paid = [
            cost.tariff_of(self.problem, booking.footprint).cost(0) for cost in self.question.placement_costs
        ]
        return [next(n for n, step in enumerate(steps) if all(map(int.__le__, step.costs, paid)))]


class HeldAmounts(NamedTuple):
    """The amounts, by resource, that a holder uses from `start` up to `end`."""

    holder: Any
    start: int
    end: int
    uses: dict[int, int]


def overloads(holdings: Iterable[HeldAmounts], capacity: Sequence[int]) -> Iterator[list[Any]]:
    """For each overfilled resource, as few simultaneous holders as are enough to overfill it."""
    users = defaultdict(list)
    for holding in sorted(holdings, key=lambda holding: holding.start):
        for resource in holding.uses if holding.end > holding.start else ():
            users[resource].append(holding)
    for resource, arrivals in users.items():
        running: list[HeldAmounts] = []
        for arrival in arrivals:
            running = [*(holding for holding in running if holding.end > arrival.start), arrival]
            excess = sum(holding.uses[resource] for holding in running) - capacity[resource]
            if excess > 0:
                running.sort(key=lambda holding: -holding.uses[resource])
                while running[-1].uses[resource] < excess:
                    excess -= running.pop().uses[resource]
                yield [holding.holder for holding in running]
                break


def rebuild(
    problem: Problem, starts: Sequence[float], footprints: Sequence[Footprint | None]
) -> list[Booking]:
    """The serial schedule generation scheme: in the order of `starts`, each job starts as early as it fits.

    None means the fastest placement. If the given starts were valid, no job starts later than given.
    """
    key = list(starts)
    for job in problem.topological_order:
        key[job] = max([key[job], *(key[earlier] for earlier in problem.predecessors[job])])
    profile = _LoadProfile(problem.capacity)
    bookings = dict[int, Booking]()
    for job in sorted(problem.topological_order, key=key.__getitem__):
        footprint = footprints[job] or placements_of(problem).fastest(job)
        assert footprint is not None
        ready = max([problem.release[job], *(bookings[earlier].end for earlier in problem.predecessors[job])])
        start = profile.earliest_fit(ready, problem.duration(job, footprint.pace), footprint.uses)
        bookings[job] = problem.book(job, start, footprint)
        profile.hold(bookings[job])
    return [bookings[job] for job in range(len(key))]


class _LoadProfile:
    """The load on each resource, as a step function of time."""

    def __init__(self, capacity: Sequence[int]) -> None:
        self._capacity = capacity
        self._times = [0]
        self._loads: list[dict[int, int]] = [{}]

    def earliest_fit(self, ready: int, duration: int, uses: dict[int, int]) -> int:
        """The first start from `ready` on at which `uses` fit, which they must on an empty profile."""
        start = ready
        for period in range(bisect_right(self._times, ready) - 1, len(self._times)):
            if not duration or self._times[period] >= start + duration:
                break
            load = self._loads[period]
            if any(load.get(r, 0) + amount > self._capacity[r] for r, amount in uses.items()):
                start = self._times[period + 1]
        return start

    def hold(self, booking: Booking) -> None:
        first = self._cut(booking.start)
        for load in self._loads[first : self._cut(booking.end)]:
            for resource, amount in booking.footprint.uses.items():
                load[resource] = load.get(resource, 0) + amount

    def _cut(self, time: int) -> int:
        period = bisect_right(self._times, time)
        if self._times[period - 1] == time:
            return period - 1
        self._times.insert(period, time)
        self._loads.insert(period, dict(self._loads[period - 1]))
        return period
