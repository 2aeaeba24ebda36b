"""The choices of the blind policies for all rows at once, in one tree without `within` or root pools.

These policies refuse most of a long queue although usable placements exist, so `UsableScreen` says little.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from operator import or_

import numpy as np

from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.topology import NONE
from ddcopt.simulation.screen import Rooms, Rows

Parts = list[tuple[int, Rows]]  # each pool that is chosen, with the rows that choose it


class BlindScreen:
    def __init__(self, view: FreeCapacity, rooms: Rooms) -> None:
        self.view, self.ledger, self.free = view, rooms.ledger, rooms.ledger.free
        self.table, self.topology, self.room = rooms.table, rooms.topology, rooms.room
        self.pools = {kind: self.topology.pools_of_kind.get(kind, []) for kind in self.table.kinds}
        self.amounts = np.zeros((len(self.pools), max(self.table.splits) + 1))
        for position, kind in enumerate(self.pools):
            self.amounts[position, list(self.table.amounts[kind])] = list(self.table.amounts[kind].values())
        self.by_distance = lru_cache(maxsize=2**22 // (self.topology.pool_count + 1))(self._by_distance)

    def first_fit(self, rows: Rows) -> Rows:
        return self._each_kind_alone(rows, lambda pools: pools)

    def best_fit(self, rows: Rows) -> Rows:
        return self._each_kind_alone(rows, lambda pools: sorted(pools, key=self.free.__getitem__))

    def nearest(self, rows: Rows) -> Rows:
        room, rows = self.room, self._with_room(rows)
        passed = rows & self.table.without_pools
        for anchor_kind, anchored in self._by_scarcest_kind(rows) if rows & ~passed else ():
            for anchor, part in _divide(anchored, self.pools[anchor_kind], room):
                chosen = {
                    kind: _divide(part & self.table.needing[kind], pools, room)
                    for kind, pools in self.by_distance(anchor).items()
                }
                passed |= self._within_limits(part, chosen)
        return passed

    def _each_kind_alone(self, rows: Rows, in_order: Callable[[list[int]], list[int]]) -> Rows:
        room, rows = self.room, self._with_room(rows)
        chosen = {
            kind: _divide(rows & self.table.needing[kind], in_order(pools), room)
            for kind, pools in self.pools.items()
        }
        return self._within_limits(rows, chosen)

    def _with_room(self, rows: Rows) -> Rows:
        """The rows for which every kind has a pool with room."""
        for kind, pools in self.pools.items():
            rows &= reduce(or_, map(self.room.__getitem__, pools), ~self.table.needing[kind])
        return rows

    def _by_scarcest_kind(self, rows: Rows) -> Iterable[tuple[str, Rows]]:
        totals = np.array([max(1, self.ledger.total.get(kind, 0)) for kind in self.pools], dtype=float)
        scarcest = (self.amounts / totals[:, None]).argmax(axis=0)
        for position, kind in enumerate(self.pools):
            bits = np.packbits(scarcest == position, bitorder="little").tobytes()
            yield kind, rows & self.table.needing[kind] & int.from_bytes(bits, "little")

    def _by_distance(self, anchor: int) -> dict[str, list[int]]:
        name = self.ledger.sets.name
        links_away = self.view.distances(name[anchor])
        return {
            kind: sorted(pools, key=lambda pool: links_away[name[pool]]) for kind, pools in self.pools.items()
        }

    def _within_limits(self, rows: Rows, chosen: dict[str, Parts]) -> Rows:
        table, free, links = self.table, self.free, self.topology.links
        remote = table.needing["memory"]
        for kind, parts in chosen.items():
            for pool, part in parts:
                rows &= ~part | table.own_traffic[kind](free[self.topology.uplink(pool)])
                if kind == "cpu":
                    rows &= ~part | remote | table.near(pool, NONE)
                    continue
                sources = chosen.get("cpu", [])
                if kind == "storage":
                    sources = [(cpu, its & ~remote) for cpu, its in sources] + chosen.get("memory", [])
                for source, its in sources:
                    if both := rows & part & its:
                        passing = table.rate[kind](min(map(free.__getitem__, links(source, pool))))
                        rows &= ~both | (passing & table.near(source, pool) if kind == "memory" else passing)
        return rows


def _divide(rows: Rows, pools: list[int], room: list[Rows]) -> Parts:
    """Give each row the first of the pools that has room for it."""
    parts = []
    for pool in pools:
        if not rows:
            break
        if part := rows & room[pool]:
            parts.append((pool, part))
            rows ^= part
    return parts
