"""The data centre in integers: nodes, paths, resources and their symmetries."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, lru_cache

from ddcopt.problem.datacenter import Datacenter, Node
from ddcopt.problem.fields import thousandths

NONE = -1  # no parent, no pool; as a tree or a rack, a root pool that serves them all
UNLIMITED = 2**62
_ZERO = Fraction(0)
_FIRST_KINDS = ("cpu", "memory", "storage", "accelerator")


@dataclass(eq=False)
class Access:
    """All that a job's duration takes from its cpu pool and its memory pool.

    Equal accesses of one topology are the same object, which makes them quick keys.
    """

    speed: Fraction
    local_latency: Fraction
    remote_latency: Fraction
    congestion: Fraction

    def effective_latency(self, remote_accesses: int, accesses: int) -> Fraction:
        """Eq. 3 and 9, if so many out of so many accesses are remote."""
        alpha = Fraction(remote_accesses, accesses)
        return (self.local_latency * (1 - alpha) + self.remote_latency * alpha) * (1 + self.congestion)


class Topology:
    """The forest of a data centre, with its nodes and resources as numbers.

    Nodes are numbered pools first, in the instance's order, then switches.
    Resources are numbered pools first, then each pool's local memory, then each node's uplink.
    `capacity` is in thousandths, and an uplink's is what its background load leaves.

    By pool, `reach` has the nodes that its `within` names: it serves the hosts at or below them, or all hosts
    if there are none. `within` is the lowest switch above both the pool and these nodes, or NONE. It rules
    out the hosts that are not below it, but allows none by itself.
    """

    def __init__(self, datacenter: Datacenter) -> None:
        self.datacenter = datacenter
        self.pools = datacenter.pools
        self.nodes: tuple[Node, ...] = (*datacenter.pools, *datacenter.switches)
        self.pool_count = len(self.pools)
        self.index = {node.name: number for number, node in enumerate(self.nodes)}
        self.parent = [NONE if node.parent is None else self.index[node.parent] for node in self.nodes]
        self.lineage = [self._lineage(node) for node in range(len(self.nodes))]  # itself, up to its root
        self.pools_of_kind: dict[str, list[int]] = {}
        for number, pool in enumerate(self.pools):
            self.pools_of_kind.setdefault(pool.kind, []).append(number)
        self.tree = [
            NONE if pool.parent is None and pool.kind != "cpu" else self.lineage[number][-1]
            for number, pool in enumerate(self.pools)
        ]
        racks = {self.index[switch.name] for switch in datacenter.switches if switch.level == "rack"}
        self.rack = [
            next((node for node in self.lineage[pool] if node in racks), tree)
            for pool, tree in enumerate(self.tree)
        ]
        self.reach = [tuple(map(self.index.__getitem__, pool.within_names)) for pool in self.pools]
        self.within = [
            max((self.turn(pool, node) for node in nodes), key=self.lineage[pool].index) if nodes else NONE
            for pool, nodes in enumerate(self.reach)
        ]
        self.capacity = [
            *(thousandths(pool.capacity) for pool in self.pools),
            *(thousandths(pool.local_memory) for pool in self.pools),
            *(
                UNLIMITED if node.bandwidth is None else thousandths(node.bandwidth - node.background)
                for node in self.nodes
            ),
        ]
        self.bandwidth = {  # by limited uplink, with its background
            self.uplink(number): thousandths(node.bandwidth)
            for number, node in enumerate(self.nodes)
            if node.bandwidth is not None
        }
        self.congestion = [
            Fraction(node.background) / Fraction(node.bandwidth)
            if node.bandwidth and node.background
            else _ZERO
            for node in self.nodes
        ]
        self.bottom_up = sorted(range(len(self.nodes)), key=lambda node: -len(self.lineage[node]))
        self.round_trip = self._round_trips()
        self.links = lru_cache(maxsize=2**19)(self._links)
        self._shared_access = cache(lambda *fields: Access(*map(Fraction, fields)))
        self.access = lru_cache(maxsize=2**19)(self._access)

    def local_memory(self, pool: int) -> int:
        """The resource that is a pool's local memory."""
        return self.pool_count + pool

    def uplink(self, node: int) -> int:
        """The resource that is a node's uplink."""
        return 2 * self.pool_count + node

    def node_of(self, resource: int) -> int:
        """The node that a resource belongs to."""
        return resource - self.pool_count * min(2, resource // max(1, self.pool_count))

    def resource_name(self, resource: int) -> str:
        prefix = ("pool", "local memory of", "uplink of")[min(2, resource // max(1, self.pool_count))]
        return f"{prefix} {self.nodes[self.node_of(resource)].name}"

    def turn(self, one: int, other: int) -> int:
        """The lowest node above both, or NONE if they lie in different trees."""
        above_other = self.lineage[other]
        return next((node for node in self.lineage[one] if node in above_other), NONE)

    def remote_latency(self, memory: int, turn: int) -> Fraction:
        """L_remote of Eq. 3 for a memory pool, on a path that turns at the given switch."""
        own = self.pools[memory].latency
        return self.round_trip[turn] + Fraction(own) if own else self.round_trip[turn]

    def background(self, cpu: int, memory: int) -> float:
        """The load factor that the background alone gives the busiest link between the two pools."""
        return float(self.access(cpu, memory).congestion)

    def first_alike(self, types: Sequence[int]) -> list[int]:
        """For each node, the first node with the same `types` (by node) all the way up to the root."""
        first: dict[Hashable, int] = {}
        return [
            first.setdefault(tuple(types[above] for above in lineage), node)
            for node, lineage in enumerate(self.lineage)
        ]

    def _links(self, one: int, other: int) -> tuple[int, ...]:
        """The uplinks, as resources, that a flow between two pools of one tree crosses."""
        if NONE in (self.tree[one], self.tree[other]):
            return ()
        first = self.lineage[one]
        second = self.lineage[other]
        crossed = [node for node in first if node not in second]
        crossed += [node for node in reversed(second) if node not in first]
        return tuple(map(self.uplink, crossed))

    def _access(self, cpu: int, memory: int) -> Access:
        """The access from a cpu pool to a memory pool. Either pool may be NONE."""
        if cpu == NONE:
            return self._shared_access(1, 0, 0, 0)
        host = self.pools[cpu]
        if memory == NONE:
            return self._shared_access(host.speed, host.local_latency, 0, 0)
        remote = self.remote_latency(memory, self.turn(cpu, memory))
        congestion = max(self.congestion[self.node_of(link)] or 0 for link in self.links(cpu, memory))
        return self._shared_access(host.speed, host.local_latency, remote, congestion)

    def _lineage(self, node: int) -> tuple[int, ...]:
        chain = [node]
        while self.parent[chain[-1]] != NONE:
            chain.append(self.parent[chain[-1]])
        return tuple(chain)

    def _round_trips(self) -> list[Fraction]:
        trips = [_ZERO] * len(self.nodes)
        for node in self.bottom_up:
            if node < self.pool_count:
                continue
            stated = self.datacenter.switches[node - self.pool_count].latency
            if stated is not None:
                trips[node] = Fraction(stated)
            if (parent := self.parent[node]) != NONE:
                trips[parent] = max(trips[parent], trips[node])
        return trips

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The nodes right below each switch; the roots are listed under NONE."""
        below: dict[int, list[int]] = {}
        for node, parent in enumerate(self.parent):
            below.setdefault(parent, []).append(node)
        return below

    @cached_property
    def wiring_type(self) -> list[int]:
        """By node, a number such that every rearrangement of the forest that keeps it also keeps `within`.

        A *cable* joins a pool to a node of its `reach` that is not above it. Both ends know the other by the
        way there: so many links up, and then down by positions among the children that have cables at or
        below them. Equal siblings thus have the same cables to the outside, and alike ones inside, so that
        they can be exchanged while all else stays. Hosts on a ring of devices differ, since only turning the
        whole ring keeps its cables; racks that each hold such a ring, listed in the same order, are equal.
        """
        other_ends = defaultdict[int, list[int]](list)
        cabled = set[int]()
        for pool, nodes in enumerate(self.reach):
            for node in nodes:
                other_ends[pool].append(node)
                if node not in self.lineage[pool]:
                    other_ends[node].append(pool)
                    cabled.update(self.lineage[pool], self.lineage[node])
        cabled_children = defaultdict[int, list[int]](list)
        position = {}
        for node in sorted(cabled, key=lambda node: (getattr(self.nodes[node], "kind", ""), node)):
            siblings = cabled_children[self.parent[node]]
            position[node] = len(siblings)
            siblings.append(node)

        def way(start: int, end: int) -> tuple[int, ...]:
            turn = self.turn(start, end)
            below_turn = self.lineage[end][: self.lineage[end].index(turn)]
            return (self.lineage[start].index(turn), *(position[node] for node in below_turn))

        types = [0] * len(self.nodes)
        numbers: dict[Hashable, int] = {}
        for node in self.bottom_up:
            if node in other_ends or node in cabled:
                ways = frozenset(way(node, end) for end in other_ends[node])
                below = [types[child] for child in cabled_children[node]]
                types[node] = numbers.setdefault((ways, *below), len(numbers) + 1)
        return types

    @cached_property
    def subtree_type(self) -> list[int]:
        """Equal for nodes whose subtrees are wired alike, and equal in every other field but the names."""
        types = [NONE] * len(self.nodes)
        numbers: dict[Hashable, int] = {}
        for node in self.bottom_up:
            fields = self.nodes[node].__dict__ | {"name": None, "parent": self.parent[node] == NONE}
            fields["within"] = self.wiring_type[node]
            if node < self.pool_count:
                fields["labels"] = frozenset(self.pools[node].labels)
            below = sorted(types[child] for child in self.children.get(node, ()))
            types[node] = numbers.setdefault((*fields.items(), *below), len(numbers))
        return types

    @cached_property
    def orbit(self) -> list[int]:
        """For each node, the first node that exchanges of sibling subtrees of one type can take it to."""
        return self.first_alike(self.subtree_type)

    @cached_property
    def resource_class(self) -> list[int]:
        """For each resource, the first resource that a symmetry can exchange it with."""
        pools = self.orbit[: self.pool_count]
        return [*pools, *map(self.local_memory, pools), *map(self.uplink, self.orbit)]


def in_kind_order(kinds: Iterable[str]) -> tuple[str, ...]:
    """The kinds as cpu, memory, storage, accelerator, and then the others by name."""
    present = set(kinds)
    return (*(kind for kind in _FIRST_KINDS if kind in present), *sorted(present.difference(_FIRST_KINDS)))
