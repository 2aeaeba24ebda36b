"""The numbers of a MILP, kept small enough for a solver that works in floating point.

Times and amounts are divided by their common divisors. Where they are still too large they are rounded
down, which gives a relaxation: its bound holds for the true problem, and its schedule is rebuilt exactly.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from math import gcd
from typing import NamedTuple

from ddcopt.backends.milp_settings import RESOLUTION
from ddcopt.exact.milp.choices import SINK, SOURCE, Arc, PlacementGraphs, heaviest_uses, path_of
from ddcopt.exact.milp.task import MAX_ARCS, refuse_too_many_arcs
from ddcopt.objectives import INTER_RACK
from ddcopt.objectives.question import LEAST_MAKESPAN, Question
from ddcopt.problem.placements import placements_of
from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking, Problem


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
        for arc in (arc for of_job in arcs for arc in of_job):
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
        options = self._options_within(horizon, every_schedule)
        times = {*problem.release, *(duration for of_job in options for duration, _ in of_job)}
        self.tick, exact_times = (1, True) if every_schedule else unit_for(horizon, times, resolution)
        amounts = Amounts(problem, [[arc for _, arc in of_job] for of_job in options], resolution)
        self.exact = exact_times and amounts.exact
        self.capacity = amounts.capacity
        self.heaviest = amounts.heaviest
        costs = question.placement_costs

        def step(duration: int, arc: Arc) -> Step:
            loads = amounts.loads(arc.uses, held=duration >= self.tick)
            return Step(
                arc, duration // self.tick, loads, arc.costs(problem, costs, duration) if costs else ()
            )

        self.steps = [[step(*option) for option in of_job] for of_job in options]
        self.horizon = horizon // self.tick
        self.lower_bound = -(-lower_bound // self.tick) if exact_times else lower_bound // self.tick
        self.shortest = [min(step.duration for step in steps) for steps in self.steps]
        release = [time // self.tick for time in problem.release]
        self.earliest, tails = _windows(problem, release, self.shortest)
        self.latest_end = [self.horizon - tail for tail in tails]

    def _options_within(self, horizon: int, every_schedule: bool) -> list[list[tuple[int, Arc]]]:
        problem = self.problem
        costs = self.question.placement_costs
        choices = PlacementGraphs(problem, count_racks=INTER_RACK.cost in costs)
        heads, tails = _windows(problem, problem.release, placements_of(problem).least_durations)
        options: list[list[tuple[int, Arc]]] = []
        for job in self.jobs:
            instant = choices.instant(job)
            window = horizon - heads[job] - tails[job]
            if every_schedule:
                instants = list(islice(choices.every_instant(job), MAX_ARCS + 1))
                refuse_too_many_arcs(problem, "a MILP", sum(map(len, options)) + len(instants))
            else:
                instants = choices.cheapest_instants(job, costs) if costs else [instant] if instant else []
            options.append([(0, arc) for arc in instants])
            # No other placement can do better than one that takes no time and costs nothing.
            if every_schedule or not instants or any(instants[0].costs(problem, costs, 0)):
                options[-1] += [option for option in choices.lasting(job) if option[0] <= window]
        return options

    def starts(self, job: int, step: Step) -> range:
        return range(self.earliest[job], self.latest_end[job] - step.duration + 1)

    def locate(self, schedule: Schedule) -> list[tuple[int, list[int]]]:
        """For each job, its start on the grid and the positions of its steps."""
        pairs = zip(self.steps, schedule, strict=True)
        return [(booking.start // self.tick, self._path(steps, booking)) for steps, booking in pairs]

    def _path(self, steps: list[Step], booking: Booking) -> list[int]:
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


def _windows(problem: Problem, release: list[int], shortest: list[int]) -> tuple[list[int], list[int]]:
    """For each job, its earliest start and the least time that must follow its end."""
    heads = list(release)
    tails = [0] * len(release)
    for job in problem.topological_order:
        for earlier in problem.predecessors[job]:
            heads[job] = max(heads[job], heads[earlier] + shortest[earlier])
    for job in reversed(problem.topological_order):
        for later in problem.successors[job]:
            tails[job] = max(tails[job], tails[later] + shortest[later])
    return heads, tails
