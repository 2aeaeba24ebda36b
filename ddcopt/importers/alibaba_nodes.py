"""The nodes of Alibaba's GPU cluster trace of 2023, as real servers or pooled by rack."""

from collections import defaultdict
from decimal import ROUND_FLOOR, Decimal
from itertools import chain
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import validate
from ddcopt.formats.quantities import PLAIN
from ddcopt.importers.account import Account
from ddcopt.importers.cells import read_fixed_columns
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.limits import MAX_AMOUNT

DEFAULT_RACK_SIZE = 16
# The trace has no latencies. These are the lower ends of Vedula's Table II.
LOCAL_NS = 85
POOLED_NS = 190
_COLUMNS = {
    "sn": ("name", None),
    "cpu_milli": ("cpu_milli", PLAIN),
    "memory_mib": ("memory_mib", PLAIN),
    "gpu": ("gpu", PLAIN),
    "model": ("model", None),
}


class AlibabaServer(NamedTuple):
    """One row of the node list, with its memory in GB and the model of its GPUs."""

    cores: Decimal
    memory: Decimal
    gpus: Decimal
    model: str
    name: str


def read_nodes(
    path: PathLike, servers: int | None, rack_size: int, account: Account
) -> list[list[AlibabaServer]]:
    """The servers, rack by rack in the order of the list."""
    if rack_size < 1 or (servers is not None and servers < 1):
        raise InputError("--servers and --rack-size must be at least 1")
    node_account = Account(str(path))
    found = []
    row_of_name = dict[str, int]()
    cells = read_fixed_columns(path, _COLUMNS, "model", "an Alibaba node list", node_account)
    for number, node in cells.rows(required=("name", "cpu_milli", "memory_mib", "gpu")):
        exact = (node["cpu_milli"] / 1000, node["memory_mib"] / 1024, node["gpu"])
        if max(exact) > MAX_AMOUNT:
            node_account.reject(f"row {number}: an amount is above the limit of {MAX_AMOUNT:,}")
            continue
        if (first := row_of_name.setdefault(node["name"], number)) != number:
            node_account.reject(
                f"row {number}, column 'sn': {node['name']!r} is also the name in row {first}"
            )
            continue
        cores, memory, gpus = (amount.quantize(THOUSANDTH, ROUND_FLOOR) for amount in exact)
        if (cores, memory, gpus) != exact:
            account.count("rounded", "nodes whose capacity was rounded down to a thousandth")
        found.append(AlibabaServer(cores, memory, gpus, node.get("model", ""), node["name"]))
    node_account.raise_faults()
    if not found:
        raise InputError(f"{path}: lists no node")
    if servers is not None and servers > len(found):
        raise InputError(f"{path}: lists {len(found):,} nodes, fewer than --servers {servers}")
    if servers is not None and servers < len(found):
        by_hardware = sorted(range(len(found)), key=found.__getitem__)
        evenly = [by_hardware[(2 * step + 1) * len(found) // (2 * servers)] for step in range(servers)]
        account.state(
            "adjusted", f"{servers} of the {len(found):,} nodes are used, in the mix of the whole list"
        )
        found = [found[position] for position in sorted(evenly)]
    account.state(
        "assumed", f"racks of {rack_size} servers in the list's order; local memory at {LOCAL_NS} ns"
    )
    return [found[first : first + rack_size] for first in range(0, len(found), rack_size)]


def separate_servers(racks: list[list[AlibabaServer]]) -> Datacenter:
    """Each server as a tree of its own, so that a policy looks for a job's cores and GPUs in one server."""
    switches = []
    pools = []
    for server in chain.from_iterable(racks):
        switches.append({"name": server.name, "level": "server"})
        memory = {"local_memory": server.memory, "local_latency": LOCAL_NS}
        pools.append(_pool(f"{server.name}-cpu", "cpu", server.cores, server.name) | memory)
        if server.gpus:
            gpus = _pool(f"{server.name}-gpu", "accelerator", server.gpus, server.name, server.model)
            pools.append(gpus | {"within": server.name})
    return validate(Datacenter, {"switches": switches, "pools": pools, "remote_shares": [0]}, "--nodes")


def pooled_by_rack(racks: list[list[AlibabaServer]], account: Account) -> Datacenter:
    """The servers keep their cores; a rack has one pool for its memory and one for each GPU model."""
    account.state(
        "merged", f"each rack's memory into one pool at {POOLED_NS} ns, and its GPUs into one a model"
    )
    switches = []
    pools = []
    for number, servers in enumerate(racks):
        rack = f"rack{number}"
        switches.append({"name": rack, "level": "rack", "latency": POOLED_NS})
        gpus: dict[str, Decimal] = defaultdict(Decimal)
        for server in servers:
            pools.append(_pool(f"{server.name}-cpu", "cpu", server.cores, rack))
            if server.gpus:
                gpus[server.model] += server.gpus
        pools.append(_pool(f"{rack}-memory", "memory", sum((s.memory for s in servers), Decimal(0)), rack))
        for model, count in gpus.items():
            pools.append(_pool(f"{rack}-gpu-{model}".rstrip("-"), "accelerator", count, rack, model))
    return validate(Datacenter, {"switches": switches, "pools": pools, "remote_shares": [1]}, "--nodes")


def _pool(name: str, kind: str, capacity: Decimal, parent: str, label: str = "") -> dict[str, Any]:
    labels = [label] if label else []
    return {"name": name, "kind": kind, "capacity": capacity, "parent": parent, "labels": labels}
