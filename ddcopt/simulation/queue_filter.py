"""Which of the waiting shapes may be placed now, found for all of them at once.

`Fit` asks which pools can hold one split. A filter asks the reverse, which splits a pool can hold. It may
pass a shape that cannot be placed, but holds back none that can.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, reduce
from operator import or_

import numpy as np

from ddcopt.heuristics.blind import BlindChoice
from ddcopt.heuristics.state import RunState
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.pool_sets import (
    EVERY_POOL,
    NO_MEMORY_POOL,
    PathEnd,
    PoolSet,
    members,
    pace_bounds,
    set_where,
)
from ddcopt.problem.topology import NONE
from ddcopt.simulation.split_table import AtMost, Rows, Shapes, split_table


class QueueFilter:
    """Follows a run, and passes the shapes that may have a usable placement, or one `in_one_rack`.

    It weighs each flow alone, and `within` apart from the flows.
    """

    def __init__(self, state: RunState, in_one_rack: bool = False) -> None:
        self.state = state
        self.topology = topology = state.topology
        self.bounds = pace_bounds(state.problem)
        self.table = table = split_table(state.problem)
        switches = [node for node in topology.bottom_up if node >= topology.pool_count]
        self._uplinks = [(node, topology.parent[node]) for node in switches if topology.parent[node] != NONE]
        closed = set(topology.rack if in_one_rack else ())
        self._open_uplinks = [(node, parent) for node, parent in self._uplinks if node not in closed]
        self._near_at = {switch: self._near_through(switch) for switch in switches}
        self._amount = {kind: table.at_most("amounts", kind) for kind in table.kinds}
        self._traffic = {kind: table.at_most("own_traffic", kind) for kind in table.kinds}
        self._rate = {kind: table.at_most("rates", kind) for kind in table.kinds if kind != "cpu"}
        self._local_memory = table.at_most("local_memory")
        self._is_confined = {
            kind: state.sets.confined & state.sets.eligible(kind, None) for kind in table.kinds
        }
        # What follows from the amounts that were free when it last caught up:
        self._seen = np.full_like(state.free_array, -1)
        self.fitting: list[Rows] = [0] * topology.pool_count  # by pool, whatever its links and latency
        self._held_by: list[Rows] = [0] * topology.pool_count  # by pool, with its uplink
        self._right_below: dict[str, dict[int, Rows]] = {kind: {} for kind in table.kinds}  # by parent
        self._siblings = defaultdict[tuple[str, int], _Union](_Union)  # by kind and parent
        self._passing: dict[str, dict[int, Rows]] = {kind: {} for kind in self._rate}  # by switch's uplink

    def hopeful(self, waiting: Shapes) -> Shapes:
        """Those of the shapes that may be placed."""
        self.catch_up()
        by_share = self.table.shapes_by_share(self.usable_rows())
        self.state.hopeful = self.state.version, by_share
        return waiting & _union(by_share)

    def catch_up(self) -> None:
        """Work out again what each pool and uplink can hold, if something of it was taken or given back."""
        topology = self.topology
        free = self.state.free
        changed = (self.state.free_array != self._seen).nonzero()[0].tolist()
        for node in set(map(topology.node_of, changed)):
            if node >= topology.pool_count:
                for kind, rate in self._rate.items():
                    self._passing[kind][node] = rate(free[topology.uplink(node)])
            elif (kind := topology.pools[node].kind) in self._amount:
                self.state.stop_if_told()
                self._weigh(node, kind)
                parent = topology.parent[node]
                siblings = self._siblings[kind, parent]
                self._right_below[kind][parent] = siblings.replace(node, self._held_by[node])
        self._seen[:] = self.state.free_array

    def usable_rows(self) -> Rows:
        """The rows that may have a usable placement."""
        table = self.table
        below = {kind: dict(by_parent) for kind, by_parent in self._right_below.items()}
        hosts = below.pop("cpu", {})
        without_cpu = table.without["cpu"]
        for kind in reversed(below):  # storage narrows down the memory pools before they count
            if without_cpu:
                without_cpu &= _union(below[kind].values()) | table.without[kind]
            reach = self._reach(kind, below[kind])
            exempt = table.without[kind] | reach[NONE]
            if kind == "storage" and "memory" in below:
                for switch in below["memory"]:
                    below["memory"][switch] &= reach[switch] | exempt
                exempt |= table.needing["memory"]
            for switch in hosts:
                hosts[switch] &= reach[switch] | exempt
            if self._is_confined[kind]:
                serving = self._serving(kind)
                exempt = table.without[kind] | serving[NONE]
                for switch in hosts:
                    hosts[switch] &= serving[switch] | exempt
        with_cpu = _union(hosts.values())
        return with_cpu & table.needing["cpu"] | without_cpu if table.without["cpu"] else with_cpu

    def _weigh(self, pool: int, kind: str) -> None:
        table = self.table
        topology = self.topology
        free = self.state.free
        rows = self._amount[kind](free[pool])
        if rows and table.has_labels:
            rows &= table.labelled(kind, topology.pools[pool].labels)
        if rows and kind == "cpu":
            rows &= self._local_memory(free[topology.local_memory(pool)])
        self.fitting[pool] = rows
        if rows and kind == "cpu" and table.has_limits:
            rows &= table.needing["memory"] | table.near(self.bounds.end(pool, NONE), NO_MEMORY_POOL)
        passing = self._traffic[kind](free[topology.uplink(pool)])
        self._held_by[pool] = rows if passing is table.every_row else rows & passing

    def _serving(self, kind: str) -> dict[int, Rows]:
        """By switch, the rows that a pool `within` it or one above it can hold; by NONE, any other pool."""
        found = defaultdict[int, Rows](int)
        for pool in self.topology.pools_of_kind[kind]:
            found[self.topology.within[pool]] |= self._held_by[pool]
        for node, parent in reversed(self._uplinks):
            found[node] |= found[parent]
        return found

    def _reach(self, kind: str, right_below: dict[int, Rows]) -> dict[int, Rows]:
        """By switch, the rows whose flow can get from there to a pool of the kind."""
        passing = self._passing[kind]
        reach = defaultdict(int, right_below)
        for node, parent in self._open_uplinks:
            reach[parent] |= reach[node] & passing[node]
        if kind == "memory" and self.table.has_limits:
            for node in reach:
                reach[node] &= self._near_at[node]
        for node, parent in reversed(self._open_uplinks):
            reach[node] |= reach[parent] & passing[node]
        return reach

    def _near_through(self, switch: int) -> Rows:
        """The rows whose latency limit some cpu–memory path that turns at the switch may keep."""
        sets = self.state.sets
        depth = len(self.topology.lineage[switch]) - 1
        hosts, memories = (sets.below(switch) & sets.eligible(kind, None) for kind in ("cpu", "memory"))
        if not (hosts and memories and self.table.has_limits):
            return 0
        return self.table.near(self._best_end(hosts, depth), self._best_end(memories, depth))

    def _best_end(self, pools: PoolSet, depth: int) -> PathEnd:
        ends = [self.bounds.end(pool, depth) for pool in members(pools)]
        return PathEnd(*map(min, zip(*ends, strict=True)))


class BlindFilter(QueueFilter):
    """Passes the shapes for which a `BlindChoice` may be usable, and with `or_in_one_rack` those too.

    Pools are taken in the choice's order. Each gets the rows that it has room for, of those that no earlier
    pool took. So all rows fall into a few groups, and each group's pools are tested once.
    """

    def __init__(
        self, state: RunState, view: FreeCapacity, choice: BlindChoice, or_in_one_rack: bool
    ) -> None:
        super().__init__(state, in_one_rack=or_in_one_rack)
        self.view = view
        self.choice = choice
        self.or_in_one_rack = or_in_one_rack
        self._limits_of = lru_cache(maxsize=2**14)(self._limits)
        self._with_room: Callable[[int], Rows] = self.fitting.__getitem__
        self._in_order = cache(self._sorted)
        self._in_any = cache(self._fitting_any)

    def hopeful(self, waiting: Shapes) -> Shapes:
        table = self.table
        self.catch_up()
        self._in_order.cache_clear()
        if not self.state.sets.any_go_together:
            self._in_any.cache_clear()
            self._with_room = cache(self._in_reach)
        rows = table.rows_of(waiting)
        for kind in table.kinds:
            rows &= _union(self._right_below[kind].values()) | table.without[kind]
        found = rows & table.without["cpu"]  # these have neither flows nor a latency
        if rows and self.or_in_one_rack:
            found |= rows & self.usable_rows()
        rows ^= found
        if rows and self.choice.is_anchored:
            found |= self._from_anchors(rows)
        elif rows:
            found |= self._usable(rows, (), table.kinds, EVERY_POOL, None)
        return _union(table.shapes_by_share(found))

    def _from_anchors(self, rows: Rows) -> Rows:
        table = self.table
        sets = self.state.sets
        ratios = [table.amounts[kind] / (self.state.total.get(kind) or 1) for kind in table.kinds]
        highest = reduce(np.maximum, ratios)
        found = 0
        for position, kind in enumerate(table.kinds):
            left = rows & set_where(ratios[position] == highest)
            rows ^= left  # of kinds that tie, the first is the scarcest
            others = table.kinds[:position] + table.kinds[position + 1 :]
            for pool in self.topology.pools_of_kind.get(kind, ()) if left else ():
                if (taken := left & self._with_room(pool)) and not sets.root_pools >> pool & 1:
                    name = self.state.names.name[pool]
                    found |= self._usable(taken, (pool,), others, sets.companions(pool), name)
                    left ^= taken
            if kind in sets.root_kinds:  # if only root pools have room, another kind has the anchor
                found |= left
        return found

    def _usable(
        self, rows: Rows, chosen: tuple[int, ...], kinds: tuple[str, ...], scope: PoolSet, anchor: str | None
    ) -> Rows:
        """Those of the rows that may be usable once the choice has added the kinds, from `scope`."""
        if not kinds:
            near, links = self._limits_of(chosen)
            rows &= near
            free = self.state.free
            for link, passing in links:
                if not rows:
                    break
                rows &= passing(free[link])
            return rows
        found = 0
        if skipping := rows & self.table.without[kinds[0]]:
            found = self._usable(skipping, chosen, kinds[1:], scope, anchor)
            rows ^= skipping
        with_room = self._with_room if kinds[0] == "cpu" else self.fitting.__getitem__
        for pool in self._in_order(kinds[0], scope, anchor) if rows else ():
            if taken := rows & with_room(pool):
                narrower = scope & self.state.sets.companions(pool)
                found |= self._usable(taken, (*chosen, pool), kinds[1:], narrower, anchor)
                rows ^= taken
                if not rows:
                    break
        return found

    def _sorted(self, kind: str, scope: PoolSet, anchor: str | None) -> list[int]:
        names = self.state.names
        pools: Iterable[str] = names.of_set(self.state.sets.eligible(kind, None) & scope)
        if key := self.choice.order(self.view, anchor):
            pools = sorted(pools, key=key)
        return list(map(names.number.__getitem__, pools))

    def _in_reach(self, pool: int) -> Rows:
        """The rows for which a pool has room, where not all pools go together."""
        sets = self.state.sets
        rows = self.fitting[pool]
        companions = sets.companions(pool)
        if self.topology.pools[pool].kind != "cpu":
            return rows and rows & _union(map(self._with_room, members(companions & sets.of_kind["cpu"])))
        for kind in self.table.kinds[1:] if rows else ():
            rows &= self._in_any(companions & sets.eligible(kind, None)) | self.table.without[kind]
        return rows

    def _fitting_any(self, pools: PoolSet) -> Rows:
        return _union(map(self.fitting.__getitem__, members(pools)))

    def _limits(self, chosen: tuple[int, ...]) -> tuple[Rows, list[tuple[int, AtMost]]]:
        """For a whole choice, the rows that may keep their latency limit, and the load on each link."""
        topology = self.topology
        pools = {topology.pools[pool].kind: pool for pool in chosen}
        host = pools["cpu"]
        ends = self.bounds.end(host, NONE), NO_MEMORY_POOL
        if "memory" in pools:
            depth = len(topology.lineage[topology.turn(host, pools["memory"])]) - 1
            ends = self.bounds.end(host, depth), self.bounds.end(pools["memory"], depth)
        crossing = defaultdict[int, tuple[str, ...]](tuple)  # by link, the kinds at which its flows end
        for kind in sorted(pools.keys() - {"cpu"}):
            source = pools.get("memory", host) if kind == "storage" else host
            for link in topology.bandwidth.keys() & topology.links(source, pools[kind]):
                crossing[link] += (kind,)
        links = [(link, self.table.at_most("rates", *kinds)) for link, kinds in crossing.items()]
        return self.table.near(*ends), links


class _Union:
    """The union of some pools' sets of rows. It is kept as a binary tree, so one set is cheap to replace."""

    def __init__(self) -> None:
        self._leaf_of: dict[int, int] = {}
        self._levels = [[0]]

    def replace(self, pool: int, rows: Rows) -> Rows:
        """Set the rows of a pool, which may be a new one, and return the union."""
        levels = self._levels
        position = self._leaf_of.setdefault(pool, len(self._leaf_of))
        if position == len(levels[0]):
            self._levels = levels = [*(level + [0] * len(level) for level in levels), [0]]
        for level in levels[:-1]:
            level[position] = rows
            rows |= level[position ^ 1]
            position >>= 1
        levels[-1][0] = rows
        return rows


def _union(sets: Iterable[Rows]) -> Rows:
    return reduce(or_, filter(None, sets), 0)
