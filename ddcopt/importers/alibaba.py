"""The pods of Alibaba's GPU cluster trace of 2023 (openb_pod_list_*.csv)."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Unpack

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.quantities import PLAIN, SECONDS
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import Note
from ddcopt.importers.alibaba_nodes import DEFAULT_RACK_SIZE, pooled_by_rack, read_nodes, separate_servers
from ddcopt.importers.assembly import InstanceBuilder
from ddcopt.importers.cells import CellReader, read_fixed_columns, split_list
from ddcopt.importers.options import ImportOptions
from ddcopt.importers.records import NO_RUN_TIME, JobRecord, Requirements, run_time
from ddcopt.importers.row_times import RowTimes
from ddcopt.problem.instance import Instance

_COLUMNS = {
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
    **options: Unpack[ImportOptions],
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
    builder = InstanceBuilder("alibaba", pods, options)
    account = builder.account
    with input_errors(pods):
        if nodes is not None:
            size = DEFAULT_RACK_SIZE if rack_size is None else rack_size
            racks = read_nodes(nodes, servers, size, account)
            # Jobs must fit the real servers, so that both layouts get the same jobs.
            hardware = builder.load_datacenter(separate_servers(racks))
            site = builder.load_datacenter(pooled_by_rack(racks, account)) if pooled else hardware
            builder.meta["nodes"] = {"servers": sum(map(len, racks)), "rack_size": size, "pooled": pooled}
        elif datacenter is not None:
            site = hardware = builder.load_datacenter(datacenter)
        has_models = bool(nodes) or any(pool.labels for pool in site.pools if pool.kind == "accelerator")
        cells = read_fixed_columns(pods, _COLUMNS, "gpu_spec", "an Alibaba pod list", account)
        account.state("assumed", "a pod is released when created, and works from scheduling to deletion")
        kept = builder.select(_records(cells, builder, has_models), hardware)
        builder.clock = cells.clock or "numbers"
        return builder.build(kept, site)


def _records(cells: CellReader, builder: InstanceBuilder, has_models: bool) -> Iterator[JobRecord]:
    times = RowTimes(cells)
    for row, pod in cells.rows(required=("name", "cpu_milli", "memory_mib", "num_gpu")):
        times.remove_placeholders(pod)
        release = pod.get("release", pod.get("start"))
        if not builder.in_window(release):
            continue
        if "start" not in pod:
            builder.account.count("dropped", "pods that never ran", pod["name"])
            continue
        work = run_time(pod["start"], pod.get("end"), pod["name"], builder.account)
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
