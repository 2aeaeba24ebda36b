"""A data centre as one large machine, on which a job may span what were several hosts."""

from collections import defaultdict
from decimal import Decimal
from typing import Any

from ddcopt.errors import InputError
from ddcopt.formats.json_document import validate
from ddcopt.importers.account import Account
from ddcopt.problem.datacenter import Datacenter, Pool
from ddcopt.problem.topology import Topology

_SWITCH = "machine"


def flatten(datacenter: Datacenter, account: Account) -> Datacenter:
    """Merge all hosts into one, and the other pools into one for each kind and set of labels.

    A job on several nodes also needs their memory and GPUs, which is why those are merged too.
    """
    hosts = [pool for pool in datacenter.pools if pool.kind == "cpu" and pool.capacity]
    if not hosts:
        raise InputError("--flat: the data centre has no host")
    groups: dict[tuple[str, ...], list[Pool]] = defaultdict(list)
    for pool in datacenter.pools:
        if pool.kind != "cpu":
            groups[pool.kind, *sorted(pool.labels)].append(pool)
    pools = [_merged_hosts(hosts, account)]
    for (kind, *labels), members in groups.items():
        pools.append(_merged("-".join(["all", kind, *labels]), members))
        if kind == "memory":
            pools[-1]["latency"] = _latency_to(members, datacenter)
    account.state(
        "merged", "all hosts into one, and the other pools by kind and labels, with no links (--flat)"
    )
    document = {"switches": [{"name": _SWITCH}], "pools": pools, "remote_shares": datacenter.remote_shares}
    return validate(Datacenter, document, "--flat")


def _merged(name: str, members: list[Pool]) -> dict[str, Any]:
    labels = sorted({label for pool in members for label in pool.labels})
    capacity = sum(pool.capacity for pool in members)
    return {"name": name, "kind": members[0].kind, "parent": _SWITCH, "capacity": capacity, "labels": labels}


def _merged_hosts(hosts: list[Pool], account: Account) -> dict[str, Any]:
    merged = _merged("all-hosts", hosts)
    merged["local_memory"] = sum(host.local_memory for host in hosts)
    merged["local_latency"] = max(host.local_latency for host in hosts)
    merged["speed"] = hosts[0].speed
    if any(host.speed != hosts[0].speed for host in hosts):
        merged["speed"] = round(sum(host.speed * host.capacity for host in hosts) / merged["capacity"], 6)
        account.state("merged", f"the hosts' speeds into their mean over all cores, {merged['speed']}")
    return merged


def _latency_to(memory_pools: list[Pool], datacenter: Datacenter) -> Decimal:
    """The latency between a pool and its nearest host; of several pools, the largest."""
    topology = Topology(datacenter)
    above_hosts = {node for host in topology.pools_of_kind["cpu"] for node in topology.lineage[host]}
    latencies = []
    for pool in memory_pools:
        number = topology.index[pool.name]
        shared_switches = [node for node in topology.lineage[number] if node in above_hosts]
        if shared_switches:
            latencies.append(topology.remote_latency(number, shared_switches[0]))
    largest = max(latencies, default=0)
    return Decimal(largest.numerator) / largest.denominator
