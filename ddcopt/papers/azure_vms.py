"""The user's Azure trace as RISA's requests."""

from pathlib import Path

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.instance_json import read_instance
from ddcopt.formats.reading import opened
from ddcopt.generators.vm_requests import RisaRequests
from ddcopt.importers.azure import import_azure
from ddcopt.importers.table import import_table
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance

# The layout of the VMs that Huawei's trace_generation_rnn decodes from the trace.
_DECODED_COLUMNS = {"work": "duration_hi_s", "release": "arrival_s", "cpu": "cores", "memory": "memory_gb"}


def trace_file(source: PathLike) -> Path:
    """The file itself, or the largest table in a folder."""
    if not (path := Path(source)).is_dir():
        return path
    if not (tables := [*path.glob("*.csv"), *path.glob("*.csv.gz")]):
        raise InputError(f"{source}: holds no .csv or .csv.gz file; point to Azure's vmtable.csv")
    return max(sorted(tables), key=lambda table: table.stat().st_size)


def first_vms(path: Path, site: Datacenter, count: int, requests: RisaRequests) -> Instance:
    """The earliest VMs, in order, with the storage and the flows of the synthetic requests."""
    trace = _read_trace(path, site, count)
    vms = sorted(trace.jobs, key=lambda job: job.release)[:count]
    if not vms or not all("memory" in vm.demand for vm in vms):
        raise InputError(f"{path}: must hold at least one VM, and every VM must ask for cores and memory")
    return trace.replace(datacenter=site, jobs=[vm.replace(**requests.needs(vm.demand)) for vm in vms])


def _read_trace(path: Path, site: Datacenter, count: int) -> Instance:
    if path.suffix.lower() == ".json":
        return read_instance(path)
    with opened(path) as file:
        top = file.read(4096).lower()
    if _DECODED_COLUMNS["work"].encode() in top:
        return import_table(path, site, columns=_DECODED_COLUMNS, jobs=count, rebase=True)
    return import_azure(path, site, jobs=count)
