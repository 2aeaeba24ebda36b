"""A gang in the CP-SAT model: how many workers are in each mode, and all that follows from those counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, cached_property, partial
from math import gcd

from ortools.sat.python.cp_model import Domain, IntVar, LinearExpr

from ddcopt.backends.cpsat import Values
from ddcopt.exact.cpsat.modes import Mode
from ddcopt.exact.cpsat.variables import JobVariables, Model, VariableLoad
from ddcopt.objectives.objective import JobCost, Route, Tariff, is_inter_rack, route_of
from ddcopt.problem.classes import class_table
from ddcopt.problem.fields import thousandths
from ddcopt.problem.tables import Booking, Footprint

Numbers = tuple[int, ...]  # of modes


class GangVariables(JobVariables):
    """`counts` has the number of workers in each mode, and `chosen` says whether there are any.

    With `nodes`, the other nodes' uplinks have no limit on traffic.
    """

    def __init__(
        self,
        model: Model,
        job: int,
        modes: Sequence[Mode],
        earliest: int,
        latest_end: int,
        nodes: frozenset[int] | None = None,
    ) -> None:
        too_long = latest_end - earliest + 1
        modes = [mode._replace(stretched=min(mode.stretched, too_long)) for mode in modes]
        super().__init__(model.cp, modes, earliest, latest_end)
        self._problem = model.problem
        self._job = model.problem.jobs[job]
        self._nodes = nodes
        self.workers = self._job.workers
        self._durations = sorted({ticks for mode in modes for ticks in (mode.duration, mode.stretched)})
        self._all_in: dict[Numbers, IntVar] = {}
        self._derived: list[tuple[IntVar, Callable[[Mode], int]]] = []  # with its value for a whole gang
        self._lasts = cache(self._lasts_for)
        self._cost_of = cache(self._new_cost)
        if self._job.share_hosts:
            self.counts = [self._new_count(*pair) for pair in zip(modes, self.chosen, strict=True)]

    def choose_placement(self) -> None:
        """Every worker has a mode, and the gang lasts as long as the slowest."""
        self._cp.add(self.count(tuple(range(len(self.modes)))) == self.workers)
        lengths = self._each_value(lambda mode: mode.duration)
        if any(mode.stretched > mode.duration for mode in self.modes):
            lengths.append(min(mode.stretched for mode in self.modes) * self._crosses_racks)
            for ticks, numbers in self.modes_by(lambda mode: [mode.stretched]).items():
                lengths.append(ticks * (self.any_of(numbers) + self._crosses_racks - 1))
        self._cp.add_max_equality(self.duration, lengths)
        self._cp.add_linear_expression_in_domain(self.duration, Domain.from_values(self._durations))

    def any_of(self, numbers: Numbers) -> IntVar:
        """True exactly when some worker is in one of these modes. Unless shared, a host has one at most."""
        if numbers in self._any_of:
            return self._any_of[numbers]
        by_host = self._by_host(numbers)
        if len(by_host) < 2 and not (numbers and self._job.share_hosts):
            return super().any_of(numbers)
        parts = [*map(self.any_of, by_host)] if len(by_host) > 1 else [self.chosen[n] for n in numbers]
        literal = self._any_of[numbers] = self._cp.new_bool_var("")
        self._cp.add_max_equality(literal, parts)
        return literal

    def count(self, numbers: Numbers) -> LinearExpr:
        """The number of workers in these modes."""
        if self._job.share_hosts:
            return LinearExpr.sum([self.counts[number] for number in numbers])
        return LinearExpr.sum([*map(self.any_of, self._by_host(numbers))])

    def cost(self, cost: JobCost, position: int) -> LinearExpr:
        """What the gang pays for its placement."""
        return self._cost_of(cost, position)

    def loads(self) -> dict[int, LinearExpr]:
        return {resource: load.unit * load.units for resource, load in self.variable_loads}

    @cached_property
    def variable_loads(self) -> list[tuple[int, VariableLoad]]:
        """By resource, the load of all workers and of the traffic. It fits even if the gang takes no time."""
        problem = self._problem
        terms = defaultdict[int, list[tuple[int, LinearExpr]]](list)
        for (resource, amount), numbers in self.modes_by(lambda mode: mode.loads).items():
            terms[resource].append((amount, self.count(numbers)))
        for node, numbers in self._below_uplinks.items():
            link = problem.topology.uplink(node)
            if class_table(problem).binding[link] and (self._nodes is None or node in self._nodes):
                terms[link].append((thousandths(self._job.traffic), self._divided_by(numbers)))
        intervals = [self.interval]
        if not self._durations[0]:  # an interval of no length must stay out of a cumulative constraint
            intervals = [
                self._cp.new_optional_fixed_size_interval_var(self.start, ticks, self._lasts(ticks), "")
                for ticks in self._durations[1:]
            ]
        loads = []
        for resource, parts in terms.items():
            unit = gcd(*(amount for amount, _ in parts))
            most = min(problem.capacity[resource], self.workers * sum(amount for amount, _ in parts))
            units = self._derive(most // unit, partial(_units_held, resource, unit))
            self._cp.add(units == sum(amount // unit * count for amount, count in parts))
            loads += [(resource, VariableLoad(interval, unit, units)) for interval in intervals]
        return loads

    def footprint(self, numbers: Sequence[int]) -> Footprint:
        """The whole gang, with a worker in each of these modes."""
        return self._problem.gang([self.modes[number].footprint for number in numbers])

    def hint(self, start: int, numbers: Sequence[int], whole: Mode) -> None:
        super().hint(start, numbers, whole)
        workers_in = Counter(numbers)
        for number, count in enumerate(self.counts if self._job.share_hosts else ()):
            self._cp.add_hint(count, workers_in[number])
        for some, literal in self._all_in.items():
            self._cp.add_hint(literal, workers_in.keys() <= set(some))
        for variable, value in self._derived:
            self._cp.add_hint(variable, value(whole))

    def booking(self, value: Values) -> Booking:
        numbers = [number for number, count in enumerate(self.counts) for _ in range(value(count))]
        return Booking(value(self.start), value(self.end), self.footprint(numbers))

    def _new_count(self, mode: Mode, chosen: IntVar) -> IntVar:
        room = (self._problem.capacity[resource] // amount for resource, amount in mode.loads)
        count = self._cp.new_int_var(0, min([self.workers, *room]), "")
        self._cp.add(count >= 1).only_enforce_if(chosen)
        self._cp.add(count == 0).only_enforce_if(~chosen)
        return count

    def _derive(self, most: int, value: Callable[[Mode], int]) -> IntVar:
        """A new variable. Its `value` for a whole gang serves as its hint."""
        variable = self._cp.new_int_var(0, most, "")
        self._derived.append((variable, value))
        return variable

    def _by_host(self, numbers: Numbers) -> list[Numbers]:
        on_host = defaultdict(list)
        for number in numbers:
            on_host[self.modes[number].footprint.pools[0]].append(number)
        return [*map(tuple, on_host.values())]

    def _each_value(self, value: Callable[[Mode], int]) -> list[LinearExpr]:
        """Expressions of which the largest is the largest value among the workers."""
        groups = self.modes_by(lambda mode: [value(mode)])
        return [each * self.any_of(numbers) for each, numbers in groups.items()]

    def _holds_all(self, numbers: Numbers) -> IntVar:
        """True exactly when all the workers are in these modes."""
        if numbers not in self._all_in:
            literal = self._all_in[numbers] = self._cp.new_bool_var("")
            self._cp.add(self.count(numbers) == self.workers).only_enforce_if(literal)
            self._cp.add(self.count(numbers) < self.workers).only_enforce_if(~literal)
            self._cp.add_implication(literal, self.any_of(numbers))
        return self._all_in[numbers]

    def _divided_by(self, numbers: Numbers) -> LinearExpr:
        """1 if some of the workers are in these modes, but not all."""
        return self.any_of(numbers) - self._holds_all(numbers)

    def _lasts_for(self, ticks: int) -> IntVar:
        literal = self._derive(1, lambda whole: whole.duration == ticks)
        self._cp.add(self.duration == ticks).only_enforce_if(literal)
        self._cp.add(self.duration != ticks).only_enforce_if(~literal)
        return literal

    @cached_property
    def _below_uplinks(self) -> dict[int, Numbers]:
        """For each node whose uplink may carry traffic, the modes whose hosts lie at or below it."""
        lineage = self._problem.topology.lineage
        return self.modes_by(lambda mode: lineage[mode.footprint.pools[0]][:-1] if self._job.traffic else ())

    @cached_property
    def _crosses_racks(self) -> IntVar:
        problem = self._problem
        literal = self._derive(1, lambda whole: is_inter_rack(problem, _hosts(whole)))
        racks = self.modes_by(lambda mode: [problem.topology.rack[mode.footprint.pools[0]]])
        self._cp.add_exactly_one([literal, *map(self._holds_all, racks.values())])
        return literal

    def _new_cost(self, cost: JobCost, position: int) -> LinearExpr:
        """A flat charge is the highest of the workers' and of crossing racks. Timed charges add up."""
        assert cost.tariff is not None
        problem = self._problem
        charges = self._each_value(lambda mode: mode.costs[position])
        if for_crossing := cost.tariff(problem, Route(Fraction(0), True, ())).flat:
            charges.append(for_crossing * self._crosses_racks)
        most = max(for_crossing, *(mode.costs[position] for mode in self.modes))
        flat = self._derive(most, lambda whole: cost.tariff_of(problem, whole.footprint).flat)
        self._cp.add_max_equality(flat, charges)
        return flat + self._timed_cost(cost, position)

    def _timed_cost(self, cost: JobCost, position: int) -> LinearExpr | int:
        """Once the duration is known, the workers' charges are linear in the counts."""
        assert cost.tariff is not None
        problem = self._problem
        rate = thousandths(self._job.traffic)
        by_tariff = self.modes_by(lambda mode: [Tariff(0, cost.tariff_of(problem, mode.footprint).timed)])
        by_links = [
            Tariff(0, cost.tariff(problem, Route(Fraction(0), False, (), count * rate)).timed)
            for count in range(len(self._below_uplinks) + 1)
        ]
        dearest = max(tariff.cost(self._durations[-1]) for tariff in by_tariff)
        if not (most := self.workers * dearest + by_links[-1].cost(self._durations[-1])):
            return 0

        def links_of(whole: Mode) -> int:
            return route_of(problem, whole.footprint).traffic // (rate or 1)

        def traffic_charge(table: list[int], whole: Mode) -> int:
            return table[links_of(whole)]

        links = self._derive(len(by_links) - 1, links_of)
        self._cp.add(links == sum(map(self._divided_by, self._below_uplinks.values())))
        paid = self._derive(
            most, lambda whole: whole.costs[position] - cost.tariff_of(problem, whole.footprint).flat
        )
        counts = [*map(self.count, by_tariff.values())]
        for ticks in self._durations:
            table = [tariff.cost(ticks) for tariff in by_links]
            for_traffic = self._derive(table[-1], partial(traffic_charge, table))
            self._cp.add_element(links, table, for_traffic)
            for_flows = LinearExpr.weighted_sum(counts, [tariff.cost(ticks) for tariff in by_tariff])
            self._cp.add(paid == for_flows + for_traffic).only_enforce_if(self._lasts(ticks))
        return paid


def _hosts(whole: Mode) -> tuple[int, ...]:
    return tuple(worker.pools[0] for worker in whole.footprint.workers)


def _units_held(resource: int, unit: int, whole: Mode) -> int:
    return whole.footprint.uses.get(resource, 0) // unit
