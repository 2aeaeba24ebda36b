"""The pods of Alibaba's GPU cluster trace of 2023 (openb_pod_list_*.csv)."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Unpack

from frozendict import frozendict

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.quantities import PLAIN, SECONDS
from ddcopt.formats.reading import within_memory
from ddcopt.importers.account import Account, Action
from ddcopt.importers.alibaba_nodes import DEFAULT_RACK_SIZE, pooled_by_rack, read_nodes, servers_in_racks
from ddcopt.importers.assembly import Assembly, Needs, Row
from ddcopt.importers.cells import Cells, fixed_columns, words_in
from ddcopt.importers.options import ImportOptions, Settings
from ddcopt.importers.table import NO_RUN_TIME, run_time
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
_PART_OF_A_GPU: tuple[Action, str] = (
    "merged",
    "pods with part of a GPU, which draw on a pool's GPUs as one stock",
)
_ANY_MODEL: tuple[Action, str] = (
    "assumed",
    "pods whose GPU model is ignored, as no accelerator pool has labels",
)
_NO_MEMORY: tuple[Action, str] = ("assumed", "pods that ask for no memory, kept as they are")
_NO_CREATION: tuple[Action, str] = (
    "assumed",
    "pods with no creation time, released when they were scheduled",
)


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
        rack_size: servers in a rack, 16 by default; the trace does not say.
        pooled: move each rack's memory and GPUs into pools. The jobs are the same either way.
        options: those of every importer, such as `jobs`, `max_duration` and `batch`.
    """
    if (datacenter is None) == (nodes is None):
        raise InputError("give either --datacenter, or --nodes for the trace's own servers")
    if nodes is None and (pooled or servers is not None or rack_size is not None):
        raise InputError("--pooled, --servers and --rack-size need --nodes")
    settings = Settings(options)
    account = Account(str(pods), settings.skip_bad_rows)
    with within_memory(pods):
        if nodes is not None:
            size = DEFAULT_RACK_SIZE if rack_size is None else rack_size
            racks = read_nodes(nodes, servers, size, account)
            real = servers_in_racks(racks)
            assembly = Assembly(
                "alibaba", account, settings, pooled_by_rack(racks, account) if pooled else real
            )
            assembly.fit_on = real  # so that both layouts get the same jobs
            assembly.record["nodes"] = {"servers": sum(map(len, racks)), "rack_size": size, "pooled": pooled}
        elif datacenter is not None:
            assembly = Assembly("alibaba", account, settings, load_datacenter(datacenter))
        cells = fixed_columns(pods, _COLUMNS, ("gpu_spec",), "an Alibaba pod list", account)
        account.state(
            "assumed", "a pod is released when created, and works from being scheduled until deleted"
        )
        kept = assembly.select(_rows(cells, assembly, models=nodes is not None))
        assembly.clock = cells.clock or "numbers"
        return assembly.instance(kept)


def _rows(cells: Cells, assembly: Assembly, models: bool) -> Iterator[Row]:
    account = assembly.account
    models |= any(pool.labels for pool in assembly.datacenter.pools if pool.kind == "accelerator")
    for number, pod in cells.rows(required=("name", "cpu_milli", "memory_mib", "num_gpu")):
        release = pod.get("release", pod.get("start"))
        if not assembly.in_window(release):
            continue
        if "start" not in pod:
            account.count("dropped", "pods that never ran", pod["name"])
        elif (work := run_time(pod, pod["name"], account)) is not None:
            needs, changes = _needs(pod, models)
            yield Row(
                number, pod["name"], release, work, needs, changes=changes + (NO_RUN_TIME,) * (not work)
            )


def _needs(pod: Mapping[str, Any], models: bool) -> tuple[Needs, tuple[tuple[Action, str], ...]]:
    # gpu_milli is the share of one GPU, and means something only for a pod with exactly one.
    gpus = pod["num_gpu"] if pod["num_gpu"] != 1 else (pod.get("gpu_milli") or Decimal(1000)) / 1000
    demand = {"cpu": pod["cpu_milli"] / 1000, "memory": pod["memory_mib"] / 1024, "accelerator": gpus}
    wanted = words_in(pod.get("gpu_spec", ()), set()) if gpus else ()
    happened = {
        _PART_OF_A_GPU: gpus % 1,
        _ANY_MODEL: wanted and not models,
        _NO_MEMORY: not pod["memory_mib"],
        _NO_CREATION: "release" not in pod,
    }
    requires = {"accelerator": wanted} if wanted and models else {}
    changes = tuple(change for change, so in happened.items() if so)
    return Needs(frozendict(demand), requires=frozendict(requires)), changes
