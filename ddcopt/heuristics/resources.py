"""Pools, local memories and links as one kind of thing, for policies that weigh them against each other."""

import numpy as np

from ddcopt.problem.ledger import Ledger
from ddcopt.problem.topology import UNLIMITED


class Resource:
    """A pool, a host's local memory or a limited uplink. Amounts are in the instance's units.

    Attributes:
        number: its position in `FreeCapacity.resources`.
        node: the name of the pool or switch that it belongs to.
        group: what resources of the same sort share: a kind, "local memory", or a name such as
            "cpu uplink" or "rack uplink".
        capacity: for an uplink, what its background load leaves.
        is_link: whether it is an uplink.
    """

    __slots__ = ("_free", "_index", "capacity", "group", "is_link", "node", "number")

    def __init__(self, ledger: Ledger, index: int, number: int) -> None:
        topology = ledger.topology
        position = topology.node_of(index)
        node = topology.nodes[position]
        self._free = ledger.free
        self._index = index
        self.number = number
        self.is_link = index >= topology.uplink(0)
        self.node: str = node.name
        self.capacity = ledger.problem.capacity[index] / 1000
        sort = getattr(node, "kind", None) or getattr(node, "level", None)
        self.group: str = sort or f"depth {len(topology.lineage[position]) - 1}"
        if self.is_link:
            self.group += " uplink"
        elif index != position:
            self.group = "local memory"

    @property
    def free(self) -> float:
        """What is free now."""
        return self._free[self._index] / 1000

    def __repr__(self) -> str:
        return f"<{self.group} of {self.node}: {self.free:g} of {self.capacity:g} free>"


def limited_resources(ledger: Ledger) -> dict[int, Resource]:
    """By their index in the ledger, all resources whose capacity is neither 0 nor unlimited."""
    limited = [index for index, capacity in enumerate(ledger.problem.capacity) if 0 < capacity < UNLIMITED]
    return {index: Resource(ledger, index, number) for number, index in enumerate(limited)}


def resources_by_pool(ledger: Ledger) -> np.ndarray:
    """A row for each pool: the indices of its capacity, its local memory and its own uplink.

    Where a switch has nothing but the pool below it, the tighter of their two uplinks counts.
    """
    topology = ledger.topology
    rows = []
    for pool in range(topology.pool_count):
        own = [node for node in topology.lineage[pool] if ledger.sets.below(node) == 1 << pool]
        uplink = min(map(topology.uplink, own), key=ledger.problem.capacity.__getitem__)
        rows.append((pool, topology.local_memory(pool), uplink))
    return np.array(rows, int).reshape(-1, 3)
