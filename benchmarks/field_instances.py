"""Instances as users bring them: real traces, hosts and jobs that all differ, and far clocks.

Each builder takes the folder of public traces (docs/traces.md says where to get them) and a seed.
"""

import gzip
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from random import Random

import pandas as pd

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch

FAR_CLOCK = 1_700_000_000
THIN_RACK = """
[rack]
latency = "190 ns"
[rack.host]
count = 8
cores = 48
memory = "64 GB"
local_latency = "85 ns"
bandwidth = "256 Gb/s"
[rack.memory]
capacity = "192 GB"
bandwidth = "128 Gb/s"
"""
PODS = "alibaba/openb_pod_list_default.csv"
NODES = "alibaba/openb_node_list_all_node.csv"
POD_RACK = "cxl:racks=1,hosts=2,accelerators=8"


def thin_rack() -> Datacenter:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "thin.toml").write_text(THIN_RACK)
        return ddcopt.load_datacenter(Path(folder, "thin.toml"))


def azure(data: Path, site: Datacenter | str, **options) -> Instance:
    slowed = {"slowdown": "0..0.2", "bandwidth": {"memory": 1.25}, "columns": {"work": "duration_hi_s"}}
    return ddcopt.import_table(data / "azure/vms_10000.csv", site, **slowed, **options)


def dlrm(data: Path, **options) -> Instance:
    trace = pd.read_csv(data / "alibaba/disaggregated_DLRM_trace.csv")
    trace = trace[trace.deletion_time > trace.scheduled_time]
    table = {
        "name": trace.instance_sn,
        "work": trace.deletion_time - trace.scheduled_time,
        "cpu": trace.cpu_request,
        "memory": trace.memory_request,
        "accelerator": trace.gpu_request,
    }
    site = racks_of([{"capacity": 192, "local_memory": 512}] * 8, per_rack=4, pool=2048, accelerators=4)
    return ddcopt.import_table(pd.DataFrame(table), site, slowdown="0..0.2", batch=True, **options)


def nasa(data: Path, first: int, count: int, speed_up: int | None) -> Instance:
    """Consecutive jobs of the log on its 128 processors: a batch, or arrivals so many times as dense."""
    with gzip.open(data / "swf/NASA-iPSC-1993-3.1-cln.swf.gz", "rt") as log:
        rows = [line.split() for line in log if line.strip() and not line.startswith(";")]
    jobs = [
        Job(
            name=row[0],
            work=int(row[3]),
            demand={"cpu": int(row[4])},
            release=FAR_CLOCK + int(row[1]) // speed_up if speed_up else 0,
        )
        for row in rows[first : first + count]
    ]
    return Instance(datacenter=Datacenter(pools=[Pool(name="ipsc", kind="cpu", capacity=128)]), jobs=jobs)


def racks_of(hosts: list[dict], per_rack: int = 20, pool: int = 3840, accelerators: int = 0) -> Datacenter:
    """Racks below one core switch, each with a memory pool. `hosts` gives each host's own fields."""
    switches, pools = [Switch(name="core", latency=400)], []
    for first in range(0, len(hosts), per_rack):
        rack = f"rack{first // per_rack}"
        switches.append(Switch(name=rack, level="rack", parent="core", latency=190, bandwidth=400))
        pools.append(Pool(name=f"{rack}-memory", kind="memory", capacity=pool, parent=rack, bandwidth=1600))
        if accelerators:
            pools.append(Pool(name=f"{rack}-gpu", kind="accelerator", capacity=accelerators, parent=rack))
        for number, fields in enumerate(hosts[first : first + per_rack], first):
            usual = {"kind": "cpu", "parent": rack, "local_latency": 85, "bandwidth": 256}
            pools.append(Pool(name=f"host{number}", **usual | fields))
    return Datacenter(switches=switches, pools=pools)


def unequal_hosts(seed: int, hosts: int, jobs: int, distinct_jobs: bool, speeds: bool = False) -> Instance:
    """Hosts whose memory, and with `speeds` whose speed, differs from one to the next."""
    rng = Random(seed)
    fields = [
        {
            "capacity": 64,
            "local_memory": round(rng.uniform(122, 128), 3),
            "speed": round(rng.uniform(0.9, 1.1), 3) if speeds else 1,
        }
        for _ in range(hosts)
    ]
    listed = []
    for number in range(jobs):
        cores, memory = rng.choice([8, 16, 24, 32]), rng.choice([64, 96, 128, 192, 256])
        if distinct_jobs:
            cores, memory = round(rng.uniform(8, 32), 3), round(rng.uniform(64, 256), 3)
        timing = {"work": rng.randint(20, 200), "sensitivity": rng.choice([0, 0.05, 0.1])}
        needs = {"demand": {"cpu": cores, "memory": memory}, "bandwidth": {"memory": round(memory / 4, 3)}}
        listed.append(Job(name=f"job{number}", **timing, **needs))
    return Instance(datacenter=racks_of(fields), jobs=listed)


def far_clock(seed: int, release: int, early_job: bool) -> Instance:
    instance = ddcopt.generate("cxl", jobs=120, batch=True, seed=seed)
    jobs = [job.replace(release=release) for job in instance.jobs]
    return instance.replace(jobs=jobs + [Job(name="early", work=5, demand={"cpu": 1})] * early_job)


def pods(data: Path, **options) -> Instance:
    return ddcopt.import_alibaba(data / PODS, batch=True, share_gpus=True, **options)


BUILDERS: dict[str, Callable[[Path, int], Instance]] = {
    "azure-thin-600": lambda data, seed: azure(
        data, thin_rack(), sample=600, max_duration="2h", batch=True, seed=seed
    ),
    "azure-uncapped-900": lambda data, seed: azure(data, thin_rack(), sample=900, batch=True, seed=seed),
    "azure-arrivals-1500": lambda data, seed: azure(
        data, thin_rack(), jobs=1500, max_duration="6h", seed=seed
    ),
    "pods-30": lambda data, _: pods(data, datacenter=POD_RACK, jobs=30),
    "pods-500": lambda data, _: pods(data, datacenter=POD_RACK, jobs=500),
    "pods-servers-1200": lambda data, seed: pods(
        data, nodes=data / NODES, servers=8, sample=1200, max_duration="6h", seed=seed
    ),
    "pods-pooled-2000": lambda data, seed: pods(
        data, nodes=data / NODES, servers=48, pooled=True, sample=2000, max_duration="1h", seed=seed
    ),
    "dlrm-800": lambda data, seed: dlrm(data, sample=800, seed=seed),
    "nasa-batch-500": lambda data, seed: nasa(data, 1000 * (seed + 1), 500, None),
    "nasa-arrivals-2000": lambda data, seed: nasa(data, 1000 * (seed + 4), 2000, 3),
    "unequal-hosts-3000": lambda _, seed: unequal_hosts(seed, 600, 3000, distinct_jobs=False),
    "unequal-jobs-1000": lambda _, seed: unequal_hosts(seed, 200, 1000, distinct_jobs=True),
    "unequal-speeds-600": lambda _, seed: unequal_hosts(seed, 40, 600, distinct_jobs=False, speeds=True),
    "far-clock-120": lambda _, seed: far_clock(seed, FAR_CLOCK, early_job=False),
}


def build(name: str, data: Path, seed: int = 0) -> Instance:
    """One of BUILDERS, under its name."""
    with warnings.catch_warnings(action="ignore"):
        return BUILDERS[name](data, seed).replace(name=name)
