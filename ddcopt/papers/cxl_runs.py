"""The runs behind Vedula's tables and figures. The paper publishes no workload, so the settings are ours."""

from collections.abc import Iterator
from math import nan
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.generators.sizing import totals_of
from ddcopt.methods.solving import solve
from ddcopt.papers.setup import PaperSetup, Row
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem
from ddcopt.search.readiness import kernels_ready, wait_for_kernels
from ddcopt.simulation import Simulation, Tiering, simulate


class Intensity(NamedTuple):
    """A row of Table II."""

    local_latency: int
    cxl_latency: int
    effective_latency: int
    memory_use: float


REDUCTIONS = {"ai": 0.171, "big-data": 0.165, "graph": 0.152, "mixed": 0.169}  # Table I
INTENSITIES = {
    "light": Intensity(85, 190, 120, 0.72),
    "medium": Intensity(87, 195, 130, 0.78),
    "heavy": Intensity(90, 205, 145, 0.85),
    "AI + data": Intensity(88, 200, 135, 0.80),
}
NETWORK_LOADS = (0, 20, 40, 60, 80)
JOB_COUNTS = (50, 100, 200, 350, 500)
AI_SHARES = (0, 25, 50, 75, 100)
HOT_SHARES = (10, 20, 30, 40, 50)
BANDWIDTHS = (128, 256, 512, 1024)
SENSITIVITIES = (0, 25, 50, 100)
_JOBS_FOR_A_RACK = 50
_NETWORK_TEST_LOAD = 0.7
_SCALING_LOAD = 0.85
_BALANCED = {"accelerators": 12, "due_factor": 3}
_NO_SEARCH = "Some solves ran without auto's search, which was still being compiled; the next run has it."


def queue(instance: Instance, policy: str, **dynamics: Any) -> Simulation:
    """Simulate a policy with a queue, in which blocked jobs wait."""
    return simulate(instance, policy, "wait", **dynamics)


def against_servers(setup: PaperSetup, seed: int, **varied: Any) -> Row:
    """`score` on the CXL data centre, against first fit on servers with the same totals."""
    servers = queue(setup.instance(seed, "cxl-servers", **varied), "ff")
    pooled = queue(setup.instance(seed, **varied), "score")
    return {
        "makespan_on_servers": servers.makespan,
        "makespan": pooled.makespan,
        "reduction": 1 - pooled.makespan / servers.makespan,
        "speed_up": pooled.speed_up(servers),
        "latency_on_servers": servers.mean_latency,
        "latency": pooled.mean_latency,
    }


def arriving(setup: PaperSetup, seed: int, load: float, usual: Row, **varied: Any) -> Instance:
    """Jobs that arrive so fast that, each at its fastest, they would hold `load` of the memory."""
    problem = Problem(setup.instance(seed, usual=usual, **varied))
    fastest = map(placements_of(problem).fastest, range(len(problem.jobs)))
    area = sum(
        job.demand["memory"] * problem.duration(number, placement.pace)
        for number, (job, placement) in enumerate(zip(problem.jobs, fastest, strict=True))
        if placement is not None  # the queue names such a job
    )
    gap = float(area / totals_of(problem.instance.datacenter)["memory"]) / load / len(problem.jobs)
    return setup.instance(seed, usual=usual, mean_gap=round(gap, 3), **varied)


def makespan_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Table I: CXL against servers, for each workload."""
    for workload in REDUCTIONS:
        yield {"workload": workload} | against_servers(setup, seed, workload=workload)


def latency_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Table II: latency and memory use with tiering, at each intensity."""
    for name, reported in INTENSITIES.items():
        usual = {"local_latency": reported.local_latency, "rack_latency": reported.cxl_latency, "jobs": 300}
        mix = {"ai_share": 0.5} if name == "AI + data" else {}
        run = queue(arriving(setup, seed, reported.memory_use, usual, **mix), "score", tiering=Tiering())
        series = run.time_series()
        # Table II is a steady state, so the filling and the draining are left out.
        last = max(job.release for job in run.instance.jobs)
        ticks = series["time"].clip(last // 5, last).diff().shift(-1).fillna(0)
        use = (series["utilisation.memory"] * ticks).sum() / ticks.sum() if ticks.sum() else nan
        yield {"configuration": name, "latency": run.mean_latency, "memory_use": use} | {
            "demotions": run.dynamics["demotions"]
        }


def network_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Run and response times of `ff` and `score` as outside traffic rises."""
    instance = arriving(setup, seed, _NETWORK_TEST_LOAD, {})
    calm: dict[str, Row] = {}
    for percent in setup.sweep(NETWORK_LOADS):
        loaded = with_busy_pools(instance, percent)
        for policy in ("ff", "score"):
            run = queue(loaded, policy, live_congestion=True)
            # A policy can keep run times short by making jobs wait, so both are counted.
            ticks = {"run_time": run.mean_duration, "response_time": run.mean_wait + run.mean_duration}
            first = calm.setdefault(policy, ticks)
            growth = {f"{name}_growth": ticks[name] / first[name] - 1 for name in ticks}
            yield {"network load, %": percent, "policy": policy} | ticks | growth


def with_busy_pools(instance: Instance, percent: int) -> Instance:
    """Outside traffic on the link of every second CXL pool, so that there are quiet paths to steer to."""
    site = instance.datacenter
    shared = [pool.name for pool in site.pools if pool.kind == "memory"]
    if len(shared) < 2:
        raise InputError("cxl: the network experiment needs at least 2 racks, a busy one and a quiet one")
    busy = shared[::2]
    pools = [
        pool.replace(background=round(pool.bandwidth * percent / 100, 3))
        if pool.name in busy and pool.bandwidth
        else pool
        for pool in site.pools
    ]
    return instance.replace(datacenter=site.replace(pools=pools))


def scaling_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Throughput, use and QoS as jobs and racks grow together."""
    for jobs in setup.sweep(JOB_COUNTS):
        instance = arriving(setup, seed, _SCALING_LOAD, _BALANCED, jobs=jobs, racks=jobs // _JOBS_FOR_A_RACK)
        run = queue(instance, "score")
        use = {f"{kind}_use": run.utilisation[kind].mean for kind in ("cpu", "memory", "accelerator")}
        yield {
            "jobs": jobs,
            "throughput": jobs / run.makespan,
            "qos_violations": run.qos_violations / jobs,
        } | use


def mix_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the share of AI training jobs."""
    for percent in setup.sweep(AI_SHARES):
        yield {"AI training, % of jobs": percent} | against_servers(setup, seed, ai_share=percent / 100)


def hot_share_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the share of memory that is hot."""
    for percent in setup.sweep(HOT_SHARES):
        pages = {"hot_share": percent / 100, "hot_access": setup.parameters.get("hot_access", 0.8)}
        yield {"hot memory, %": percent} | against_servers(setup, seed, **pages)


def bandwidth_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the bandwidth of a pool's link."""
    for rate in setup.sweep(BANDWIDTHS):
        yield {"CXL pool's link, Gb/s": rate} | against_servers(setup, seed, pool_bandwidth=rate)


def sensitivity_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by how much latency slows a job."""
    usual = float(setup.parameters.get("sensitivity_scale", 1))
    for percent in setup.sweep(SENSITIVITIES):
        row = against_servers(setup, seed, sensitivity_scale=round(usual * percent / 100, 6))
        yield {"sensitivity, % of the usual": percent} | row


def source_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Both data centres under their policy and under `auto`, which tells hardware from scheduler."""
    for workload in ["mixed"] if setup.quick else REDUCTIONS:
        servers, pooled = (setup.instance(seed, site, workload=workload) for site in ("cxl-servers", None))
        servers_bound, servers_best, first_fit = _makespans(setup, servers, "ff", seed)
        pooled_bound, pooled_best, score = _makespans(setup, pooled, "score", seed)
        yield {
            "workload": workload,
            "scheduler_gain": 1 - servers_best / first_fit,
            "hardware_gain": 1 - pooled_best / servers_best,
            "hardware_gain_least": 1 - pooled_best / servers_bound,
            "hardware_gain_most": 1 - pooled_bound / servers_best,
            "score_gap_least": score / pooled_best - 1,
            "score_gap_most": score / pooled_bound - 1,
        }


def _makespans(setup: PaperSetup, instance: Instance, policy: str, seed: int) -> tuple[int, int, int]:
    """A proven bound, the best makespan found, and the policy's, which is the best if time runs out early."""
    if not setup.quick:
        wait_for_kernels()
    elif not kernels_ready() and _NO_SEARCH not in setup.notes:
        setup.notes.append(_NO_SEARCH)
    by_policy = queue(instance, policy).makespan
    result = solve(instance, time_limit=setup.time_limit, workers=setup.workers, seed=seed)
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if not result.lower_bound:
        raise InputError(f"cxl: auto proved no bound in {setup.time_limit} s; raise --time-limit")
    return result.lower_bound, min(result.makespan or by_policy, by_policy), by_policy
