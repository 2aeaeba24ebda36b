"""Zervas et al., 2017, Figure 3: blocking, CPU against network use, and the gain over servers."""

from collections import defaultdict
from collections.abc import Iterator
from math import nan

import pandas as pd

from ddcopt import generators
from ddcopt.generators.families import offered_load, totals_of
from ddcopt.papers.experiment import (
    POINTS,
    POSITIVE,
    Claim,
    Conclusions,
    Experiment,
    Finding,
    PaperSetup,
    Row,
    admit_or_drop,
    experiment,
    pooled_share,
)
from ddcopt.problem.datacenter import Datacenter
from ddcopt.simulation import Simulation

VARIED = ("rack_type", "request")
_POLICIES = ("ff", "bf", "nulb", "nalb")
_RACK_TYPES = (1, 2, 3)
_REQUESTS = ("a", "b", "c", "d", "d-bc", "e", "f")
_QUICK_REQUESTS = ("b", "d", "d-bc")
_CPU_LEVELS = range(10, 100, 10)  # the percentages of CPU use at which network use is read
_SERVER_CORES = 32


def rerun(setup: PaperSetup) -> Iterator[Conclusions]:
    """Run the paper's experiments, and set each of its findings beside ours as the seeds come in."""
    for by_policy, by_request in setup.run(_blocking_runs, (_server_runs, setup.fewer_seeds)):
        blocking = experiment("blocking", by_policy.drop(columns=_CPU_LEVELS))
        filling = experiment("filling", _by_cpu_level(by_policy))
        servers = experiment("servers", by_request, gain={"d": 0.3, "d-bc": 0.3})
        findings = [*_policy_findings(blocking), *_filling_findings(filling), *_server_findings(servers)]
        types = ", ".join(by_request["request type"].unique())
        note = f"The comparison with servers rests on {by_request['seed'].nunique()} seeds and types {types}."
        yield findings, [blocking, filling, servers], [note]


def servers_like(site: Datacenter) -> Datacenter:
    """Conventional servers with the same total cores, memory and storage."""
    totals = totals_of(site)
    count = max(1, int(totals["cpu"] // _SERVER_CORES))
    cores, memory, storage = (round(totals[kind] / count, 3) for kind in ("cpu", "memory", "storage"))
    return generators.datacenter(
        "servers", racks=1, servers=count, cores=cores, server_memory=memory, server_storage=storage
    )


def _blocking_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Admit-or-drop for each rack type and policy."""
    for rack_type in _RACK_TYPES:
        instance = setup.instance(seed, rack_type=rack_type)
        offered = float(offered_load(instance.jobs, instance.datacenter))
        for policy in _POLICIES:
            run = admit_or_drop(instance, policy)
            use = _use_over_time(run)
            network: Row = {percent: _network_when_cpu_reaches(percent, use) for percent in _CPU_LEVELS}
            yield network | {
                "rack type": rack_type,
                "policy": policy,
                "blocking": run.blocking,
                **{
                    f"{cause}_blocking": run.blocking_by_cause.get(cause, 0.0)
                    for cause in ("cpu", "network", "latency")
                },
                "offered_load": offered,
                "cpu_use": use["cpu"].max(),
                "network_use": use["network"].max(),
            }


def _server_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """NALB on disaggregated racks against first fit on servers, for each type of request."""
    for request in _QUICK_REQUESTS if setup.quick else _REQUESTS:
        instance = setup.instance(seed, request=request)
        pooled = admit_or_drop(instance, "nalb")
        servers = admit_or_drop(instance.replace(datacenter=servers_like(instance.datacenter)), "ff")
        use = _compute_use(pooled)
        baseline = _compute_use(servers)
        yield {
            "request type": request,
            "use": use,
            "use_on_servers": baseline,
            "gain": use / baseline - 1 if baseline else nan,
            "blocking": pooled.blocking,
            "blocking_on_servers": servers.blocking,
            "network_use": _use_over_time(pooled)["network"].max(),
        }


def _compute_use(run: Simulation) -> float:
    """The mean of the peak use of cores and the peak use of memory."""
    return (run.utilisation["cpu"].peak + run.utilisation["memory"].peak) / 2


def _use_over_time(run: Simulation) -> pd.DataFrame:
    """The share of all cores in use, and of the bandwidth of all uplinks."""
    site = run.instance.datacenter
    series = run.time_series()
    links = [*(("pool", pool) for pool in site.pools), *((switch.level, switch) for switch in site.switches)]
    capacity: dict[str | None, float] = defaultdict(float)
    for level, node in links:
        if node.bandwidth:
            capacity[level] += float(node.bandwidth)
    reserved = sum(series[f"link_utilisation.{level}"] * size for level, size in capacity.items())
    return pd.DataFrame({"cpu": series["utilisation.cpu"], "network": reserved / sum(capacity.values())})


def _network_when_cpu_reaches(percent: int, use: pd.DataFrame) -> float:
    """The use of the network when CPU use first reaches `percent`; NaN if it never does."""
    reached = use["network"][use["cpu"] >= percent / 100]
    return reached.iloc[0] if len(reached) else nan


def _by_cpu_level(runs: pd.DataFrame) -> pd.DataFrame:
    """Network use with a row for each level of CPU use, and a column for each rack type."""
    rows = runs.melt(["seed", "rack type", "policy"], _CPU_LEVELS, "CPU use, %").astype({"CPU use, %": int})
    table = rows.pivot(index=["seed", "CPU use, %", "policy"], columns="rack type", values="value")
    return table.reindex(_POLICIES, level="policy").add_prefix("network_use_type").reset_index()


def _policy_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on blocking and its causes, by policy and rack type."""

    def share_of(cause: str, rack_type: int, policy: str | None = None) -> pd.Series:
        part, whole = (runs.by_seed(name, rack_type, policy) for name in (f"{cause}_blocking", "blocking"))
        return pooled_share(part, whole)

    offered = runs.by_seed("offered_load", 3, "ff")
    yield Finding("Peak offered load; above 100% some blocking is forced", "", None, offered)
    excess = runs.by_seed("blocking", policy="ff") - runs.by_seed("blocking", policy="bf")
    yield Finding("FF blocks more than BF, over all rack types", "substantially", Claim(0.05), excess, POINTS)
    first, *others = (runs.by_seed("blocking", rack_type) for rack_type in _RACK_TYPES)
    excess = first - max(others, key=pd.Series.mean)
    yield Finding("Type 1 blocks more than the next worst type", "the highest", POSITIVE, excess, POINTS)
    most = Claim(0.5)
    yield Finding("Type 1: blocking due to the network", "predominant", most, share_of("network", 1))
    for rack_type in (2, 3):
        nulb, nalb = (runs.by_seed("blocking", rack_type, policy) for policy in ("nulb", "nalb"))
        text = f"Type {rack_type}: NULB's blocking less NALB's"
        yield Finding(text, "almost identical", Claim.near(0, 0.01), nulb - nalb, POINTS)
    yield Finding(
        "Type 3: NALB's blocking", "very low", Claim(most=0.05), runs.by_seed("blocking", 3, "nalb")
    )
    for policy in ("nulb", "nalb"):
        use = runs.by_seed("cpu_use", 3, policy)
        yield Finding(f"Type 3: {policy.upper()}'s peak CPU use", "over 99%", Claim(0.99), use)
    yield Finding(
        "Type 2: NULB's blocking due to the network", "the cause", most, share_of("network", 2, "nulb")
    )
    yield Finding("Type 2: NALB's blocking due to CPU", "the cause", most, share_of("cpu", 2, "nalb"))


def _filling_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on network use at equal CPU use."""
    least = runs.by_seed("network_use_type3", 70, "nalb")
    for rack_type, policy in ((3, "bf"), (3, "nulb"), (2, "nalb")):
        more = runs.by_seed(f"network_use_type{rack_type}", 70, policy) / least - 1
        text = f"Network use at 70% CPU use: {policy.upper()} on type {rack_type} over NALB on type 3"
        yield Finding(text, "more", POSITIVE, more)


def _server_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on the gain over servers."""
    worst, least = runs.worst("gain")
    yield Finding(f"Gain over servers at its least (type {worst})", "a gain for all", POSITIVE, least)
    for request, parts in (("d", "a and b"), ("d-bc", "b and c")):
        gain = runs.by_seed("gain", request)
        yield Finding(f"Gain over servers, half {parts}", "30%", Claim.near(0.3, 0.05), gain)
    network = runs.by_seed("network_use")
    yield Finding("Network use that this takes, mean of the types", "10 to 22%", Claim(0.1, 0.22), network)
