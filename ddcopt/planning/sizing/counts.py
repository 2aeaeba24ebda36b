"""A data centre with more or fewer hosts or racks. The nodes of a smaller one are in every larger one."""

from collections import defaultdict
from decimal import Decimal
from fractions import Fraction

from ddcopt.problem.datacenter import Datacenter, Node, Pool, Switch
from ddcopt.problem.topology import NONE, Topology

_SERVER_LEVELS = {"server", "servers", "host", "hosts", "node", "nodes"}


def _level(topology: Topology, node: int) -> str:
    return getattr(topology.nodes[node], "level", None) or ""


def hosts_by_rack(topology: Topology) -> list[list[int]]:
    """A host is a cpu pool or, where that hangs on a server's own switch, the whole server."""
    groups: dict[int, dict[int, None]] = defaultdict(dict)
    for pool in topology.pools_of_kind.get("cpu", ()):
        lineage = topology.lineage[pool]
        host = next((node for node in lineage if _level(topology, node).lower() in _SERVER_LEVELS), pool)
        above = topology.lineage[host][1:]
        rack = next(
            (node for node in above if _level(topology, node) == "rack"), above[-1] if above else NONE
        )
        groups[rack][host] = None
    hosts = {host for group in groups.values() for host in group}
    outermost = [[h for h in group if hosts.isdisjoint(topology.lineage[h][1:])] for group in groups.values()]
    return [group for group in outermost if group]


def racks_of(topology: Topology) -> list[int]:
    """The outermost switches of the level `rack`. If there is none, each tree is a rack."""
    switches = range(topology.pool_count, len(topology.nodes))
    racks = {node for node in switches if _level(topology, node) == "rack"}
    outermost = [node for node in sorted(racks) if racks.isdisjoint(topology.lineage[node][1:])]
    return outermost or [node for node in switches if topology.parent[node] == NONE]


def subtree(topology: Topology, top: int) -> list[int]:
    """A node and all nodes below it."""
    return [top, *(node for child in topology.children.get(top, ()) for node in subtree(topology, child))]


def with_count(topology: Topology, groups: list[list[int]], size: Decimal) -> Datacenter:
    """Keep the first subtrees of each group, and add copies of them in turn where there are too few."""
    count = int(size)
    mark = "+"
    while any(mark in name for name in topology.index):
        mark += "+"
    nodes = dict(enumerate(_with_stated_latencies(topology, [top for group in groups for top in group])))
    copies: list[Node] = []
    for group in groups:
        for top in group[count:]:
            for node in subtree(topology, top):
                del nodes[node]
        for number in range(len(group), count):
            turn, place = divmod(number, len(group))
            copies += _renamed([topology.nodes[n] for n in subtree(topology, group[place])], f"{mark}{turn}")
    every = [*nodes.values(), *copies]
    return topology.datacenter.replace(
        switches=[node for node in every if isinstance(node, Switch)],
        pools=[node for node in every if isinstance(node, Pool)],
    )


def _with_stated_latencies(topology: Topology, tops: list[int]) -> list[Node]:
    """All nodes. A latency that is left out follows the switches below, so removing some could lower it."""
    above = {node for top in tops if top >= topology.pool_count for node in topology.lineage[top][1:]}
    stated = {Fraction(s.latency): s.latency for s in topology.datacenter.switches if s.latency is not None}
    nodes = list(topology.nodes)
    for switch in above:
        nodes[switch] = nodes[switch].replace(latency=stated.get(topology.round_trip[switch]))
    return nodes


def _renamed(nodes: list[Node], suffix: str) -> list[Node]:
    inside = {node.name for node in nodes}
    copies = []
    for node in nodes:
        names = {field: getattr(node, field, None) for field in ("name", "parent", "within")}
        copies.append(
            node.replace(**{field: name + suffix for field, name in names.items() if name in inside})
        )
    return copies
