"""A gang's binaries, which count its workers in each placement of one worker. See models/README.md.

The gang takes one *mode*, which fixes all that its workers share. Each mode has binaries of its own, the
*parts*, and rows that make the parts form an allowed placement of that mode, or else all be 0.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from fractions import Fraction
from itertools import islice, product
from math import ceil, gcd
from typing import Any, NamedTuple

from ddcopt.errors import MethodRefused
from ddcopt.exact.milp.placement_graphs import PART, SINK, SOURCE, Arc
from ddcopt.objectives.objective import is_inter_rack, route_of
from ddcopt.problem.fields import thousandths
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem
from ddcopt.problem.topology import NONE

Terms = list[tuple[int, int]]  # coefficient and the position of an arc


class Mode(NamedTuple):
    """The rack of all hosts, or NONE if they lie in several, and the highest figures among the workers.

    A figure that no cost depends on is 0.
    """

    rack: int
    duration: int
    latency: Fraction
    leaves_rack: bool


class GangArcs:
    """The `arcs` of a gang's modes that last at most `longest`, each with its duration, and their `rows`.

    Each row says that its terms add up to at most 0. Unless `exact`, amounts were rounded to `resolution`.
    The arcs bear the costs of the objectives whose names are `counted`. More than `most` arcs are refused.
    """

    def __init__(
        self,
        problem: Problem,
        job: int,
        counted: Collection[str],
        longest: float,
        resolution: float,
        most: int,
    ) -> None:
        self._problem = problem
        self._job = job
        self._described = problem.jobs[job]
        self._counted = counted
        self._resolution = resolution
        self._most = most
        self.arcs: list[tuple[int, Arc]] = []
        self.rows: list[Terms] = []
        self.exact = True
        self._position: dict[tuple[Mode, Hashable], int] = {}
        self._loads: dict[int, Terms] = {}  # of the mode that is being added, by resource
        shortest = placements_of(problem).least_duration(job)
        workers = list(islice(placements_of(problem).every(problem.shape_of[job]), max(0, most) + 1))
        self._refuse_above_limit(len(workers))
        for mode, within_mode in self._modes(workers):
            if shortest <= mode.duration <= longest:
                self._add_mode(mode, within_mode)

    def positions(self, gang: Footprint) -> list[int]:
        """The positions of the arcs that this placement takes."""
        topology = self._problem.topology
        hosts = [worker.pools[0] for worker in gang.workers]
        racks = {topology.rack[host] for host in hosts}
        rack = racks.pop() if len(racks) == 1 else NONE
        mode = Mode(*map(max, zip(*(self._mode_of(worker, rack) for worker in gang.workers), strict=True)))
        placed = Counter((worker.split.share, worker.pools) for worker in gang.workers)
        below = Counter(node for host in hosts for node in topology.lineage[host][:-1])
        parts: list[Hashable] = [(*where, seat) for where, count in placed.items() for seat in range(count)]
        parts += [("all" if count == len(hosts) else "some", node) for node, count in below.items()]
        parts.append(("links", sum(count < len(hosts) for count in below.values())))
        # A mode lacks the parts that nothing depends on.
        present = (self._position[mode, part] for part in parts if (mode, part) in self._position)
        return [self._position[mode, "mode"], *present]

    def _stretch(self, rack: int) -> Fraction:
        return self._problem.shape_of[self._job].stretch if rack == NONE else Fraction(1)

    def _mode_of(self, worker: Footprint, rack: int) -> Mode:
        """The mode of a gang in which no other worker has a higher figure."""
        return Mode(
            rack,
            self._problem.duration(self._job, worker.pace, self._stretch(rack)),
            worker.pace.latency * ("latency" in self._counted),
            "inter-rack" in self._counted and (rack == NONE or is_inter_rack(self._problem, worker.pools)),
        )

    def _modes(self, workers: list[Footprint]) -> Iterator[tuple[Mode, list[tuple[Mode, Footprint]]]]:
        """Each mode that could hold the gang, with the placements that stay within it and their own modes."""
        rack_of = self._problem.topology.rack
        by_rack = defaultdict(list)
        for worker in workers:
            for rack in (rack_of[worker.pools[0]], NONE):
                by_rack[rack].append((self._mode_of(worker, rack), worker))
        for rack, candidates in by_rack.items():
            figures = zip(*(own for own, _ in candidates), strict=True)
            for mode in map(Mode._make, product(*(sorted(set(values)) for values in figures))):
                within = [(own, worker) for own, worker in candidates if _is_within(own, mode)]
                is_reached = tuple(map(max, zip(*(own for own, _ in within), strict=True))) == mode
                racks = {rack_of[worker.pools[0]] for _, worker in within}
                has_room = self._room([worker for _, worker in within]) >= self._described.workers
                if is_reached and has_room and (rack != NONE or len(racks) > 1):
                    yield mode, within

    def _seats(self, worker: Footprint) -> int:
        """How many workers one placement can hold."""
        fitting = (self._problem.capacity[resource] // amount for resource, amount in worker.uses.items())
        return min(self._described.workers, *fitting) if self._described.share_hosts else 1

    def _room(self, workers: list[Footprint]) -> int:
        """These placements together hold no more workers."""
        if self._described.share_hosts:
            return sum(map(self._seats, workers))
        return len({worker.pools[0] for worker in workers})

    def _add_mode(self, mode: Mode, within: list[tuple[Mode, Footprint]]) -> None:
        problem = self._problem
        size = self._described.workers
        slowest = next(worker for own, worker in within if own.duration == mode.duration)
        pace = Pace(
            slowest.pace.speed, mode.latency, True, frozenset([slowest.pace]), self._stretch(mode.rack)
        )
        self._loads = defaultdict(list)
        taken = self._add(mode, "mode", Arc(SOURCE, SINK, slowest.split, (), pace, {}, mode.leaves_rack))
        part = Arc(PART, SINK, slowest.split, (), pace, {}, False)
        on_host: dict[int, list[int]] = defaultdict(list)
        own_mode: dict[int, Mode] = {}
        for own, worker in within:
            flows = route_of(problem, worker).flows
            arc = part._replace(split=worker.split, pools=worker.pools, uses=worker.uses, flows=flows)
            previous = taken
            for seat in range(self._seats(worker)):
                position = self._add(mode, (worker.split.share, worker.pools, seat), arc)
                if self._described.share_hosts:  # the seats fill in order, so they count the workers
                    self.rows.append([(1, position), (-1, previous)])
                on_host[worker.pools[0]].append(position)
                own_mode[position] = own
                previous = position
        self._equate([*_times(1, list(own_mode)), (-size, taken)])
        if not self._described.share_hosts:
            self.rows += [[*_times(1, seats), (-1, taken)] for seats in on_host.values()]
        for figure, highest in enumerate(mode):
            reaching = [position for position, own in own_mode.items() if own[figure] == highest]
            if len(reaching) < len(own_mode):
                self.rows.append([(1, taken), *_times(-1, reaching)])
        if mode.rack == NONE:
            in_rack: dict[int, list[int]] = defaultdict(list)
            for host, seats in on_host.items():
                in_rack[problem.topology.rack[host]] += seats
            self.rows += [[*_times(1, seats), (1 - size, taken)] for seats in in_rack.values()]
        if self._described.traffic:
            self._add_traffic(mode, taken, part, on_host)
        self._fit_empty_datacenter(taken)

    def _add_traffic(self, mode: Mode, taken: int, part: Arc, on_host: dict[int, list[int]]) -> None:
        """For each uplink, one part says that it has some workers below it but not all, and one says all."""
        topology = self._problem.topology
        size = self._described.workers
        rate = thousandths(self._described.traffic)
        hosts_below = defaultdict(list)
        for host in on_host:
            for node in topology.lineage[host][:-1]:
                if "energy" in self._counted or topology.uplink(node) in topology.bandwidth:
                    hosts_below[node].append(host)
        carrying = []
        for node, hosts in hosts_below.items():
            if len(hosts) == len(on_host):
                continue
            seats = [seat for host in hosts for seat in on_host[host]]
            room = len(seats if self._described.share_hosts else hosts)
            link = topology.uplink(node)
            fits = rate <= self._problem.capacity[link]
            some = [self._add(mode, ("some", node), part._replace(uses={link: rate}))] if fits else []
            every = [self._add(mode, ("all", node), part)] if room >= size else []
            self.rows.append([*_times(1, seats), *_times(-min(room, size - 1), some), *_times(-size, every)])
            self.rows.append([*_times(-1, seats), *_times(1, some), *_times(size, every)])
            self.rows.append([*_times(1, some + every), (-1, taken)])
            carrying += some
        if carrying and "energy" in self._counted:  # it is rounded up once, for all links together
            counts = [
                (links, self._add(mode, ("links", links), part._replace(traffic=links * rate)))
                for links in range(1, len(carrying) + 1)
            ]
            self._equate(counts + _times(-1, carrying))
            self.rows.append([*((1, position) for _, position in counts), (-1, taken)])

    def _fit_empty_datacenter(self, taken: int) -> None:
        """A mode that takes no time holds nothing, so only these rows limit it. They tighten the others."""
        for resource, loads in self._loads.items():
            capacity = self._problem.capacity[resource]
            amounts = [amount for amount, _ in loads]
            if sum(amounts) > capacity:
                unit = max(gcd(*amounts), ceil(capacity / self._resolution))
                self.exact &= unit == gcd(*amounts)
                # A load above the capacity is forbidden however large it is.
                rounded = [
                    (min(amount // unit, capacity // unit + 1), position) for amount, position in loads
                ]
                self.rows.append([*rounded, (-(capacity // unit), taken)])

    def _add(self, mode: Mode, name: Hashable, arc: Arc) -> int:
        position = self._position[mode, name] = len(self.arcs)
        self._refuse_above_limit(position + 1)
        for resource, amount in arc.uses.items():
            self._loads[resource].append((amount, position))
        self.arcs.append((mode.duration, arc if mode.duration else arc._replace(uses={})))
        return position

    def _equate(self, terms: Terms) -> None:
        self.rows += [terms, [(-factor, position) for factor, position in terms]]

    def _refuse_above_limit(self, count: int) -> None:
        if count > self._most:
            raise MethodRefused(
                f"the model would need too many variables to place the workers of job {self._described.name} "
                f"of {self._problem.instance.name}; use the method auto"
            )


def _times(factor: int, positions: list[int]) -> Terms:
    return [(factor, position) for position in positions]


def _is_within(own: tuple[Any, ...], mode: tuple[Any, ...]) -> bool:
    return all(figure <= most for figure, most in zip(own, mode, strict=True))
