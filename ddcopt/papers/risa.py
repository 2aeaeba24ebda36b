"""Kabir et al., 2023: inter-rack placements, network use, optical power, latency and decision time."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_instance
from ddcopt.formats.reading import opened
from ddcopt.generators.families import offered_load
from ddcopt.generators.workloads import RisaRequests
from ddcopt.importers.azure import import_azure
from ddcopt.importers.table import import_table
from ddcopt.papers.experiment import (
    NANOSECONDS,
    POINTS,
    POSITIVE,
    TIMES,
    Claim,
    Conclusions,
    Experiment,
    Finding,
    PaperSetup,
    Row,
    admit_or_drop,
    experiment,
)
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance
from ddcopt.simulation import Energy

# The layout of the VMs that Huawei's trace_generation_rnn decodes from the trace.
_DECODED_COLUMNS = {"work": "duration_hi_s", "release": "arrival_s", "cpu": "cores", "memory": "memory_gb"}

VARIED = ()
_POLICIES = ("nulb", "nalb", "risa", "risa-bf")
_AZURE_SIZES = (3000, 5000, 7500)
# The mean ns that the paper reports on Azure.
_LATENCIES = {"nulb": 226, "nalb": 216, "risa": 110, "risa-bf": 110}


def rerun(setup: PaperSetup) -> Iterator[Conclusions]:
    """Run the paper's experiments, and set each of its findings beside ours as the seeds come in."""
    parts = _azure_parts(setup)

    def azure_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
        return ({"VMs": len(part.jobs)} | row for part in parts for row in _policy_runs(part, setup.energy))

    def synthetic_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
        return _policy_runs(setup.instance(seed), setup.energy)

    for on_requests, on_trace in setup.run(synthetic_runs, (azure_runs, 1)):
        synthetic = experiment("synthetic", on_requests)
        azure = experiment("azure", on_trace, latency=_LATENCIES)
        findings = [*_synthetic_findings(synthetic), *_azure_findings(azure)]
        yield findings, [synthetic, azure] if parts else [synthetic], []


def first_vms(path: Path, site: Datacenter, count: int, requests: RisaRequests) -> Instance:
    """The earliest VMs, in order, with the storage and the flows of the synthetic requests."""
    trace = _read_trace(path, site, count)
    vms = sorted(trace.jobs, key=lambda job: job.release)[:count]
    if not vms or not all("memory" in vm.demand for vm in vms):
        raise InputError(f"{path}: must hold at least one VM, and every VM must ask for cores and memory")
    return trace.replace(datacenter=site, jobs=[vm.replace(**requests.needs(vm.demand)) for vm in vms])


def _trace_file(source: PathLike) -> Path:
    """The file itself, or the largest table in a folder."""
    if not (path := Path(source)).is_dir():
        return path
    if not (tables := [*path.glob("*.csv"), *path.glob("*.csv.gz")]):
        raise InputError(f"{source}: holds no .csv or .csv.gz file; point to Azure's vmtable.csv")
    return max(sorted(tables), key=lambda table: table.stat().st_size)


def _read_trace(path: Path, site: Datacenter, count: int) -> Instance:
    if path.suffix.lower() == ".json":
        return read_instance(path)
    with opened(path) as file:
        top = file.read(4096).lower()
    if _DECODED_COLUMNS["work"].encode() in top:
        return import_table(path, site, columns=_DECODED_COLUMNS, jobs=count, rebase=True)
    return import_azure(path, site, jobs=count)


def _azure_parts(setup: PaperSetup) -> list[Instance]:
    if setup.azure is None:
        setup.notes.append("No Azure trace was given; --azure FILE adds it.")
        return []
    sizes = _AZURE_SIZES[:1] if setup.quick else _AZURE_SIZES
    path = _trace_file(setup.azure)
    site = setup.instance(0).datacenter
    trace = first_vms(path, site, max(sizes), RisaRequests.of("risa", setup.parameters))
    counts = sorted({min(size, len(trace.jobs)) for size in sizes})
    setup.notes.append(
        f"Azure: the earliest {', '.join(map(str, counts))} VMs of {path.name}. "
        "Findings are means over these parts; a trace is one run, and has no interval."
    )
    return [trace.replace(jobs=trace.jobs[:count]) for count in counts]


def _policy_runs(instance: Instance, energy: Energy) -> Iterator[Row]:
    """Admit-or-drop on one instance, for each policy of the paper."""
    offered = float(offered_load(instance.jobs, instance.datacenter))
    for policy in _POLICIES:
        run = admit_or_drop(instance, policy, energy)
        links = run.link_utilisation
        yield {
            "policy": policy,
            "inter_rack": run.inter_rack,
            "blocking": run.blocking,
            "offered_load": offered,
            "cpu_use": run.utilisation["cpu"].mean,
            "intra_rack_network": links["box" if "box" in links else "pool"].mean,
            "inter_rack_network": links["rack"].mean,
            "power": run.mean_power,
            "energy_per_core_second": run.energy_per_core_second,
            "latency": run.mean_latency,
            "decision_seconds": run.decision_seconds,
        }


def _synthetic_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on the synthetic requests."""
    yield Finding("Synthetic: peak offered load", "", None, runs.by_seed("offered_load", policy="risa"))
    for policy in _POLICIES:
        paper, claim = ("under 1%", Claim(most=0.01)) if "risa" in policy else ("over 10%", Claim(0.1))
        yield Finding(
            f"Synthetic: {policy.upper()} across racks",
            paper,
            claim,
            runs.by_seed("inter_rack", policy=policy),
        )
    cpu = runs.by_seed("cpu_use", policy="risa") - runs.by_seed("cpu_use", policy="nalb")
    yield Finding("Synthetic: RISA's CPU use less NALB's", "the same", Claim.near(0, 0.01), cpu, POINTS)
    for measure, what in (
        ("inter_rack_network", "use of the racks' uplinks"),
        ("energy_per_core_second", "optical energy for each core-second"),
        ("latency", "latency"),
    ):
        text = f"Synthetic: RISA saves on NALB's {what}"
        yield Finding(text, "a saving", POSITIVE, 1 - _ratio(runs, measure, "risa", "nalb"))
    yield from _speed_findings("Synthetic", runs, {"nulb": 2, "nalb": 8})


def _azure_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on the Azure trace, which are "not run" without one."""
    yield Finding("Azure: peak offered load", "", None, runs.by_seed("offered_load", policy="risa"))
    for policy in _POLICIES:
        paper, claim = ("none", Claim(0, 0)) if "risa" in policy else ("20 to 50%", Claim(0.2, 0.5))
        yield Finding(
            f"Azure: {policy.upper()} across racks", paper, claim, runs.by_seed("inter_rack", policy=policy)
        )
    yield Finding(
        "Azure: RISA's use of the racks' uplinks",
        "0%",
        Claim(0, 0),
        runs.by_seed("inter_rack_network", policy="risa"),
    )
    boxes = runs.by_seed("intra_rack_network", policy="risa") - runs.by_seed(
        "intra_rack_network", policy="nalb"
    )
    text = "Azure: RISA's use of the boxes' uplinks less NALB's"
    yield Finding(text, "the same", Claim.near(0, 0.01), boxes, POINTS)
    for other in ("nulb", "nalb"):
        text = f"Azure: RISA saves on {other.upper()}'s optical power"
        yield Finding(text, "33%", Claim.near(0.33, 0.05), 1 - _ratio(runs, "power", "risa", other))
    for policy in _POLICIES[:3]:
        ns = _LATENCIES[policy]
        text = f"Azure: {policy.upper()}'s mean latency"
        yield Finding(
            text,
            f"{ns} ns",
            Claim.near(ns, round(ns / 10)),
            runs.by_seed("latency", policy=policy),
            NANOSECONDS,
        )
    yield from _speed_findings("Azure", runs, {"nulb": 2.81, "nalb": 4.33})


def _ratio(runs: Experiment, measure: str, policy: str, other: str) -> pd.Series:
    """One policy's measure over another's. It is undefined where the other's is 0."""
    theirs = runs.by_seed(measure, policy=other)
    return runs.by_seed(measure, policy=policy) / theirs.where(theirs != 0)


def _speed_findings(workload: str, runs: Experiment, reported: dict[str, float]) -> Iterator[Finding]:
    for other, factor in reported.items():
        text = f"{workload}: {other.upper()}'s decision time over RISA's"
        ours = _ratio(runs, "decision_seconds", other, "risa")
        yield Finding(text, f"{factor}×", Claim.near(factor, round(factor / 4, 1)), ours, TIMES, timed=True)
