"""Alibaba's GPU cluster trace of 2023: its pods, and its nodes as real servers or pooled by rack."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import ROUND_FLOOR, Decimal
from itertools import chain
from typing import Any, NamedTuple

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import FileFault, InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import validate
from ddcopt.formats.quantities import PLAIN, SECONDS, Measure
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import NO_RUN_TIME, Account, JobRecord, Note, Requirements
from ddcopt.importers.assembly import InstanceBuilder, importing
from ddcopt.importers.cells import CellReader, split_list
from ddcopt.importers.raw_table import Column, list_titles, plain_title, plain_titles, read_table
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT

_DEFAULT_RACK_SIZE = 16
# The trace has no latencies. These are the lower ends of Vedula's Table II.
_LOCAL_NS = 85
_POOLED_NS = 190
_NODE_COLUMNS = {
    "sn": ("name", None),
    "cpu_milli": ("cpu_milli", PLAIN),
    "memory_mib": ("memory_mib", PLAIN),
    "gpu": ("gpu", PLAIN),
    "model": ("model", None),
}
_POD_COLUMNS = {
    "name": ("name", None),
    "cpu_milli": ("cpu_milli", PLAIN),
    "memory_mib": ("memory_mib", PLAIN),
    "num_gpu": ("num_gpu", PLAIN),
    "gpu_milli": ("gpu_milli", PLAIN),
    "gpu_spec": ("gpu_spec", None),
    "creation_time": ("release", SECONDS),
    "scheduled_time": ("start", SECONDS),
    "deletion_time": ("end", SECONDS),
}


def import_alibaba(
    pods: PathLike,
    datacenter: DatacenterSource | None = None,
    *,
    nodes: PathLike | None = None,
    servers: int | None = None,
    rack_size: int | None = None,
    pooled: bool = False,
    **options: Any,
) -> Instance:
    """An instance with one job for each pod that ran. `meta["import"]` says what was dropped or assumed.

    Args:
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`. Give this or `nodes`.
        nodes: the trace's list of nodes, to build its real servers.
        servers: use only so many nodes, in the mix of the whole list.
        rack_size: servers in a rack of the pooled layout, 16 by default; the trace does not say.
        pooled: move each rack's memory and GPUs into pools. The jobs are the same either way.
        options: those of every importer, such as `jobs`, `max_duration` and `batch`.
    """
    if (datacenter is None) == (nodes is None):
        raise InputError("give either --datacenter, or --nodes for the trace's own servers")
    if nodes is None and (pooled or servers is not None or rack_size is not None):
        raise InputError("--pooled, --servers and --rack-size need --nodes")
    with importing("alibaba", pods, datacenter, options) as builder:
        account = builder.account
        if nodes is not None:
            size = _DEFAULT_RACK_SIZE if rack_size is None else rack_size
            with input_errors(nodes):
                racks = _read_nodes(nodes, servers, size, account)
            builder.use_datacenter(_separate_servers(racks))
            builder.meta["nodes"] = {"servers": sum(map(len, racks)), "rack_size": size, "pooled": pooled}
        pools = builder.datacenter.pools
        has_models = bool(nodes) or any(pool.labels for pool in pools if pool.kind == "accelerator")
        cells = _read_fixed_columns(pods, _POD_COLUMNS, "gpu_spec", "an Alibaba pod list", account)
        account.assume("a pod is released when created, and works from scheduling to deletion")
        kept = builder.select(_records(cells, builder, has_models))
        if pooled:  # the jobs were chosen to fit the real servers, so that both layouts get the same ones
            builder.use_datacenter(_pooled_by_rack(racks, account))
        return builder.build(kept)


def _read_fixed_columns(
    path: PathLike,
    layout: Mapping[str, tuple[str, Measure | None]],
    optional: str,
    what: str,
    account: Account,
) -> CellReader:
    """A reader for one of the two lists. `layout` gives each title's field and measure.

    Only the title `optional` may be missing. `what` names the kind of file in an error.
    """
    wanted = set(plain_titles(layout))
    table = read_table(path, lambda titles: len(wanted.intersection(plain_titles(titles))), account)
    titles = plain_titles(table.header)
    missing = [title for title in layout if plain_title(title) not in titles and title != optional]
    if missing:
        raise FileFault(
            f"is not {what}: it lacks {', '.join(missing)}. `ddcopt import table` reads other "
            f"tables of jobs\n{list_titles(table.header)}"
        )
    columns = {}
    for title, (field, measure) in layout.items():
        if titles.count(plain_title(title)) > 1:
            raise FileFault(f"has the column {title!r} twice")
        if plain_title(title) in titles:
            columns[field] = Column(field, titles.index(plain_title(title)), title, measure)
    unused = [repr(title[:60]) for title in table.header if title and plain_title(title) not in wanted]
    account.state_unused_columns(unused)
    return CellReader(table, columns, account, whole_numbers=True)


def _records(cells: CellReader, builder: InstanceBuilder, has_models: bool) -> Iterator[JobRecord]:
    for row, pod in cells.rows(required=("name", "cpu_milli", "memory_mib", "num_gpu")):
        cells.remove_placeholders(pod)
        release = pod.get("release", pod.get("start"))
        if not builder.in_window(release):
            continue
        if "start" not in pod:
            builder.account.count("dropped", "pods that never ran", pod["name"])
            continue
        work = builder.account.run_time(pod["start"], pod.get("end"), pod["name"])
        if work is not None:
            requirements, notes = _requirements(pod, has_models)
            yield JobRecord(row, pod["name"], release, work, requirements, notes)


def _requirements(pod: Mapping[str, Any], has_models: bool) -> tuple[Requirements, tuple[Note, ...]]:
    # gpu_milli is the share of one GPU, and means something only for a pod with exactly one.
    gpus = pod["num_gpu"] if pod["num_gpu"] != 1 else (pod.get("gpu_milli") or Decimal(1000)) / 1000
    demand = {"cpu": pod["cpu_milli"] / 1000, "memory": pod["memory_mib"] / 1024, "accelerator": gpus}
    models = split_list(pod.get("gpu_spec", ()), set()) if gpus else ()
    notes: list[Note] = []
    if models and not has_models:
        notes.append(("assumed", "pods whose GPU model is ignored, as no accelerator pool has labels"))
    if not pod["memory_mib"]:
        notes.append(("assumed", "pods that ask for no memory, kept as they are"))
    if "release" not in pod:
        notes.append(("assumed", "pods with no creation time, released when they were scheduled"))
    if pod["start"] == pod["end"]:
        notes.append(NO_RUN_TIME)
    requires = (("accelerator", models),) if models and has_models else ()
    return Requirements(tuple(demand.items()), requires=requires), tuple(notes)


class _Server(NamedTuple):
    """One row of the node list, with its memory in GB and the model of its GPUs."""

    cores: Decimal
    memory: Decimal
    gpus: Decimal
    model: str
    name: str


def _read_nodes(path: PathLike, servers: int | None, rack_size: int, account: Account) -> list[list[_Server]]:
    """The servers, rack by rack in the order of the list."""
    if rack_size < 1 or (servers is not None and servers < 1):
        raise InputError("--servers and --rack-size must be at least 1")
    node_account = Account(str(path))
    found = []
    row_of_name = dict[str, int]()
    cells = _read_fixed_columns(path, _NODE_COLUMNS, "model", "an Alibaba node list", node_account)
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
        found.append(_Server(cores, memory, gpus, node.get("model", ""), node["name"]))
    node_account.raise_faults()
    if not found:
        raise FileFault("lists no node")
    if servers and servers > len(found):
        raise FileFault(f"lists {len(found):,} nodes, fewer than --servers {servers}")
    if servers and servers < len(found):
        by_hardware = sorted(range(len(found)), key=found.__getitem__)
        evenly = [by_hardware[(2 * step + 1) * len(found) // (2 * servers)] for step in range(servers)]
        account.state(
            "adjusted", f"{servers} of the {len(found):,} nodes are used, in the mix of the whole list"
        )
        found = [found[position] for position in sorted(evenly)]
    account.assume(f"racks of {rack_size} servers in the list's order; local memory at {_LOCAL_NS} ns")
    return [found[first : first + rack_size] for first in range(0, len(found), rack_size)]


def _separate_servers(racks: list[list[_Server]]) -> Datacenter:
    """Each server as a tree of its own, so that a policy looks for a job's cores and GPUs in one server."""
    switches = []
    pools = []
    for server in chain.from_iterable(racks):
        switches.append({"name": server.name, "level": "server"})
        memory = {"local_memory": server.memory, "local_latency": _LOCAL_NS}
        pools.append(_pool(f"{server.name}-cpu", "cpu", server.cores, server.name) | memory)
        if server.gpus:
            gpus = _pool(f"{server.name}-gpu", "accelerator", server.gpus, server.name, server.model)
            pools.append(gpus | {"within": server.name})
    return validate(Datacenter, {"switches": switches, "pools": pools, "remote_shares": [0]}, "--nodes")


def _pooled_by_rack(racks: list[list[_Server]], account: Account) -> Datacenter:
    """The servers keep their cores; a rack has one pool for its memory and one for each GPU model."""
    account.state(
        "merged", f"each rack's memory into one pool at {_POOLED_NS} ns, and its GPUs into one a model"
    )
    switches = []
    pools = []
    for number, servers in enumerate(racks):
        rack = f"rack{number}"
        switches.append({"name": rack, "level": "rack", "latency": _POOLED_NS})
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
