"""Which shapes a policy could place now, for all of them at once, so that a long queue is cheap.

A row is a shape at one remote share, and a set of rows is the bits of an integer. A screen may let
through a row that the policy then refuses; it never holds back one that the policy would place.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, compress, count
from operator import ne, or_

from ddcopt.heuristics.ledger import Ledger
from ddcopt.heuristics.pool_sets import pool_sets
from ddcopt.problem.tables import Problem, Split, shared_by_methods
from ddcopt.problem.topology import NONE, in_kind_order

Rows = int


class AtMost:
    """The rows whose value is at most a limit."""

    def __init__(self, values: dict[int, int]) -> None:
        by_value: dict[int, Rows] = defaultdict(int)
        for row, value in values.items():
            by_value[value] |= 1 << row
        self.values = sorted(by_value)
        self.rows = [0, *accumulate((by_value[value] for value in self.values), or_)]

    def __call__(self, limit: int) -> Rows:
        return self.rows[bisect_right(self.values, limit)]


class RowTable:
    """Row number = share number * number of shapes + shape number."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.topology = problem, problem.topology
        self.width = len(problem.shapes)
        self.splits = {
            share * self.width + shape.number: split
            for shape in problem.shapes
            for share, split in enumerate(shape.splits)
        }
        self.offsets = range(0, max(self.splits) + 1, self.width)
        self.all = self.where(lambda split: True)
        self.without_pools = self.where(lambda split: not split.kinds)
        self.needing: dict[str, Rows] = defaultdict(int)
        amounts, traffic, rates = (defaultdict[str, dict[int, int]](dict) for _ in range(3))
        for row, split in self.splits.items():
            rate_to = {later: rate for _, later, rate in split.flows}
            for position, (kind, own) in enumerate(pool_sets(problem).own_traffic(split).items()):
                self.needing[kind] |= 1 << row
                amounts[kind][row], traffic[kind][row] = split.amounts[position], own
                rates[kind][row] = rate_to.get(position, 0)
        self.kinds = in_kind_order(amounts)
        self.amounts = amounts
        self.amount = {kind: AtMost(amounts[kind]) for kind in self.kinds}
        self.own_traffic = {kind: AtMost(traffic[kind]) for kind in self.kinds}
        self.rate = {kind: AtMost(rates[kind]) for kind in self.kinds}  # of the flow that ends at this kind
        self.local_memory = AtMost({row: split.local_memory for row, split in self.splits.items()})
        self._labelled: dict[object, Rows] = {}
        self._near: dict[int, Rows] = {}
        self.labelled = [self._rows_with_labels(pool) for pool in range(self.topology.pool_count)]
        self.near_at = self._near_by_turn()

    def where(self, test: Callable[[Split], bool]) -> Rows:
        return sum(1 << row for row, split in self.splits.items() if test(split))

    def rows_of(self, shapes: int) -> Rows:
        return sum(shapes << offset for offset in self.offsets) & self.all

    def shapes_of(self, rows: Rows) -> int:
        shapes = 0
        for offset in self.offsets:
            shapes |= rows >> offset
        return shapes & ((1 << self.width) - 1)

    def near(self, cpu: int, memory: int) -> Rows:
        """The rows that keep their latency limit here: those with a memory pool, or for NONE the others."""
        key = 2 * self.topology.access(cpu, memory) + (memory == NONE)
        if key not in self._near:
            self._near[key] = self.where(
                lambda split: (
                    split.has_memory_pool == (memory != NONE)
                    and (split.job.max_latency is None or self.problem.pace(split, cpu, memory).within_limit)
                )
            )
        return self._near[key]

    def with_room(self, kind: str, pool: int, free: list[int]) -> Rows:
        rows = self.amount[kind](free[pool]) & self.labelled[pool]
        return rows & self.local_memory(free[self.topology.pool_count + pool]) if kind == "cpu" else rows

    def _rows_with_labels(self, pool: int) -> Rows:
        key = self.topology.pools[pool].kind, self.topology.pools[pool].labels
        if key not in self._labelled:
            self._labelled[key] = self.where(lambda split: self.problem.has_labels(split.job, pool))
        return self._labelled[key]

    def _near_by_turn(self) -> dict[int, Rows]:
        """By a switch's orbit, the rows for which some cpu–memory path that turns there is fast enough."""
        topology, near = self.topology, defaultdict[int, Rows](int)
        for cpu in {topology.orbit[pool] for pool in topology.pools_of_kind.get("cpu", ())}:
            for memory in topology.pools_of_kind.get("memory", ()):
                if (turn := topology.turn(cpu, memory)) != NONE:
                    near[topology.orbit[turn]] |= self.near(cpu, memory)
        return near


@shared_by_methods
def row_table(problem: Problem) -> RowTable:
    return RowTable(problem)


class Rooms:
    """By pool, the rows that it has `room` for, and those `wired`: its own uplink has room for them too."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.table, self.topology = ledger, row_table(ledger.problem), ledger.problem.topology
        self.room: list[Rows] = [0] * self.topology.pool_count
        self.wired = self.room.copy()
        self.changed: list[int] = []  # the resources, between the last two refreshes
        self._seen = [-1] * len(ledger.free)

    def refresh(self) -> None:
        table, topology, free = self.table, self.topology, self.ledger.free
        self.changed, self._seen = list(compress(count(), map(ne, free, self._seen))), free.copy()
        for pool in set(map(topology.node_of, self.changed)):
            if pool < topology.pool_count and (kind := topology.pools[pool].kind) in table.amount:
                self.room[pool] = rows = table.with_room(kind, pool, free)
                if kind == "cpu":
                    rows &= table.needing["memory"] | table.near(pool, NONE)
                self.wired[pool] = rows & table.own_traffic[kind](free[topology.uplink(pool)])


class RackScreen:
    """The rows that may have a usable placement within one rack. It must see every refresh of the rooms."""

    def __init__(self, rooms: Rooms) -> None:
        self.rooms = rooms
        self._screens = [UsableScreen(rooms, pools) for pools in rooms.ledger.sets.racks.values()]
        self._rack_of = {node: rack for rack, screen in enumerate(self._screens) for node in screen.nodes}
        self._passing: list[Rows] = [0] * len(self._screens)

    def __call__(self, rows: Rows) -> Rows:
        nodes = map(self.rooms.topology.node_of, self.rooms.changed)
        for rack in {self._rack_of[node] for node in nodes if node in self._rack_of}:
            self._passing[rack] = self._screens[rack](self.rooms.table.all)
        return rows & reduce(or_, self._passing, self.rooms.table.without_pools)


class UsableScreen:
    """The rows that may have a usable placement (on the pools of one rack). It weighs each flow alone."""

    def __init__(self, rooms: Rooms, rack: Sequence[int] | None = None) -> None:
        self.table, self.wired, self.free = rooms.table, rooms.wired, rooms.ledger.free
        self.topology = topology = rooms.topology
        pools = range(topology.pool_count) if rack is None else rack
        top = len(topology.lineage[topology.rack[rack[0]]]) if rack else 1
        self.nodes = {node for pool in pools for node in (pool, *topology.lineage[pool][:-top])}
        switches = sorted(self.nodes.difference(pools), key=lambda node: -len(topology.lineage[node]))
        self.uplinks = [(node, topology.parent[node], topology.uplink(node)) for node in switches]
        self.pools = {
            kind: [(pool, topology.parent[pool]) for pool in pools if topology.pools[pool].kind == kind]
            for kind in self.table.kinds
        }

    def __call__(self, rows: Rows) -> Rows:
        table = self.table
        below = {kind: self._right_below(kind, rows) for kind in table.kinds}
        for kind in table.kinds:
            rows &= reduce(or_, below[kind].values(), ~table.needing[kind])
        hosts, remote = below.get("cpu", {}), table.needing["memory"]
        for kind in reversed(table.kinds):  # storage narrows down the memory pools before they count
            if kind == "cpu" or not rows & table.needing[kind]:
                continue
            reach, exempt = self._reach(kind, below[kind]), ~table.needing[kind] | below[kind].get(NONE, 0)
            if kind == "storage" and remote:
                for switch in below["memory"]:
                    below["memory"][switch] &= reach[switch] | exempt
                exempt |= remote
            for switch in hosts:
                hosts[switch] &= reach[switch] | exempt
        return rows & reduce(or_, hosts.values(), ~table.needing["cpu"])

    def _right_below(self, kind: str, rows: Rows) -> dict[int, Rows]:
        """By switch (NONE for root pools), the rows for which one of its pools and its uplink have room."""
        wired, found = self.wired, defaultdict[int, Rows](int)
        for pool, parent in self.pools[kind]:
            if fitting := wired[pool] & rows:
                found[parent] |= fitting
        return found

    def _reach(self, kind: str, right_below: dict[int, Rows]) -> dict[int, Rows]:
        """By switch, the rows whose flow can get from there to a pool of the kind."""
        rate, free = self.table.rate[kind], self.free
        passing = [(node, parent, rate(free[link])) for node, parent, link in self.uplinks]
        reach = defaultdict(int, right_below)
        for node, parent, rows in passing:
            reach[parent] |= reach[node] & rows
        if kind == "memory":
            for node in reach:
                reach[node] &= self.table.near_at[self.topology.orbit[node]]
        for node, parent, rows in reversed(passing):
            reach[node] |= reach[parent] & rows
        return reach
