"""Pools that are wired to some hosts only, by a list in `within`."""

from collections import defaultdict

from ddcopt.problem.datacenter import Datacenter, Pool
from ddcopt.problem.topology import Topology


def cables(pool: Pool) -> tuple[str, ...]:
    """The names in the pool's list; none if `within` is absent, or is one switch above the pool."""
    return pool.within if isinstance(pool.within, tuple) else ()


def hosts_of_wired_pools(topology: Topology) -> dict[int, set[int]]:
    """By wired pool, the hosts that may use it."""
    hosts_below = defaultdict(list)
    for host in topology.pools_of_kind.get("cpu", ()):
        for node in topology.lineage[host]:
            hosts_below[topology.nodes[node].name].append(host)
    return {
        number: {host for name in cables(pool) for host in hosts_below[name]}
        for number, pool in enumerate(topology.pools)
        if cables(pool)
    }


def has_wired_memory(site: Datacenter) -> bool:
    """Whether `unwired` changes anything."""
    return any(pool.kind == "memory" and cables(pool) for pool in site.pools)


def unwired(site: Datacenter) -> Datacenter:
    """The same devices, with each wired memory pool open to every host of its tree. No schedule is lost."""
    return site.replace(
        pools=[
            pool.replace(within=None) if pool.kind == "memory" and cables(pool) else pool
            for pool in site.pools
        ]
    )
