"""Counting the workers of a gang that hosts have room for, without placing any."""

from collections import defaultdict
from functools import cache

from ddcopt.problem.fields import thousandths
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import PoolSet, members
from ddcopt.problem.tables import Shape
from ddcopt.problem.topology import NONE


def room_for_workers(ledger: Ledger, shape: Shape) -> list[dict[int, int]]:
    """The *islands* that may hold the job, each as the most workers that each of its hosts could take.

    An island is a set of hosts that are joined by links with room for the gang's traffic. Every usable
    placement lies in one of those listed, but shared pools and the workers' flows may still rule it out.
    """
    job = shape.job
    topology = ledger.topology
    hosts = 0
    for split in shape.splits:
        hosts |= (ledger.fit(split).wired() or {}).get("cpu", 0)
    if hosts.bit_count() < (1 if job.share_hosts else job.workers):
        return []
    # The need of memory depends on the remote share, so memory is left out.
    amounts = {kind: thousandths(amount) for kind, amount in job.demand.items() if kind != "memory"}
    roomy = {
        kind: ledger.sets.eligible(kind, job.requires.get(kind)) & ledger.with_capacity(amount)
        for kind, amount in amounts.items()
    }

    @cache
    def workers_in(kind: str, pools: PoolSet) -> int:
        return sum(ledger.free[pool] // amounts[kind] for pool in members(pools & roomy[kind]))

    for kind, pools in roomy.items():
        if pools.bit_count() < job.workers and workers_in(kind, pools) < job.workers:
            return []
    with_uplink = ledger.with_uplink(thousandths(job.traffic))
    islands = defaultdict[int, dict[int, int]](dict)
    for host in members(hosts):
        most = 1
        if job.share_hosts:
            within_reach = ledger.sets.companions(host)
            most = min(workers_in(kind, 1 << host if kind == "cpu" else within_reach) for kind in amounts)
        top = next((node for node in topology.lineage[host][:-1] if not with_uplink >> node & 1), NONE)
        islands[top][host] = most
    return [island for island in islands.values() if sum(island.values()) >= job.workers]
