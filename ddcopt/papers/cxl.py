"""Vedula, 2025: Tables I and II, network load, scaling and sensitivity; and where the gain comes from.

The paper publishes no workload, so the settings are ours. In every experiment, blocked jobs wait in a queue.
"""

from collections.abc import Iterator
from math import nan
from typing import Any

import pandas as pd

from ddcopt.errors import InputError
from ddcopt.generators.families import totals_of
from ddcopt.methods.solving import solve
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
    experiment,
)
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem
from ddcopt.search.readiness import kernels_ready, wait_for_kernels
from ddcopt.simulation import Tiering, simulate

VARIED = ("workload", "ai_share", "mean_gap", "batch", "load")
_REDUCTIONS = {"ai": 0.171, "big-data": 0.165, "graph": 0.152, "mixed": 0.169}  # Table I
# Table II. The latencies are in ns: to local memory, to CXL memory, and the effective one.
_INTENSITIES = pd.DataFrame(
    {
        "local_latency": [85, 87, 90, 88],
        "cxl_latency": [190, 195, 205, 200],
        "latency": [120, 130, 145, 135],
        "memory_use": [0.72, 0.78, 0.85, 0.80],
    },
    index=["light", "medium", "heavy", "AI + data"],
)
_NETWORK_LOADS = (0, 20, 40, 60, 80)
_JOB_COUNTS = (50, 100, 200, 350, 500)
_AI_SHARES = (0, 25, 50, 75, 100)
_HOT_SHARES = (10, 20, 30, 40, 50)
_BANDWIDTHS = (128, 256, 512, 1024)
_SENSITIVITIES = (0, 25, 50, 100)
_JOBS_FOR_A_RACK = 50
_NETWORK_TEST_LOAD = 0.7  # the share of memory that arriving jobs would hold, in the network experiment
_SCALING_LOAD = 0.85  # the same in the scaling experiment
_BALANCED = {"accelerators": 12, "due_factor": 3}  # the scaling experiment's changes to the generator
_NO_SEARCH = "Some solves ran without auto's search, which was still being compiled; the next run has it."


def rerun(setup: PaperSetup) -> Iterator[Conclusions]:
    """Run the paper's experiments, and set each of its findings beside ours as the seeds come in."""
    sweeps = {
        "network": _network_runs,
        "scaling": _scaling_runs,
        "mix": _mix_runs,
        "hot-share": _hot_share_runs,
        "bandwidth": _bandwidth_runs,
        "sensitivity": _sensitivity_runs,
    }
    plans = _makespan_runs, _latency_runs, *sweeps.values()
    for makespans, latencies, *tables, gains in setup.run(*plans, (_source_runs, setup.fewer_seeds)):
        first = experiment("makespan", makespans, reduction=_REDUCTIONS)
        second = experiment("latency", latencies, **_INTENSITIES)
        network, scaling, *swept = map(experiment, sweeps, tables)
        sources = experiment("sources", gains)
        findings = [
            *_table_findings(first, second),
            *_network_findings(network),
            *_scaling_findings(scaling),
            *_sensitivity_findings(*swept),
            *_source_findings(sources),
        ]
        notes = [
            "The paper publishes neither workloads nor weights, "
            "so each verdict holds for ddcopt's assumed ones.",
            f"Rows that use auto rest on {gains['seed'].nunique()} seeds "
            f"and {setup.time_limit:g} s for each solve.",
        ]
        yield findings, [first, second, network, scaling, *swept, sources], notes


def _against_servers(setup: PaperSetup, seed: int, **varied: Any) -> Row:
    """`score` on the CXL data centre, against first fit on servers with the same totals."""
    servers = simulate(setup.instance(seed, "cxl-servers", **varied), "ff", "wait")
    pooled = simulate(setup.instance(seed, **varied), "score", "wait")
    return {
        "makespan_on_servers": servers.makespan,
        "makespan": pooled.makespan,
        "reduction": 1 - pooled.makespan / servers.makespan,
        "speed_up": pooled.speed_up(servers),
        "latency_on_servers": servers.mean_latency,
        "latency": pooled.mean_latency,
    }


def _arriving(setup: PaperSetup, seed: int, load: float, usual: Row, **varied: Any) -> Instance:
    """Jobs that arrive so fast that, each at its fastest, they would hold `load` of the memory."""
    problem = Problem(setup.instance(seed, usual=usual, **varied))
    fastest = map(placements_of(problem).fastest, range(len(problem.jobs)))
    area = sum(
        job.demand["memory"] * problem.duration(number, placement.pace)
        for number, (job, placement) in enumerate(zip(problem.jobs, fastest, strict=True))
        if placement is not None  # the simulator names such a job
    )
    gap = float(area / totals_of(problem.instance.datacenter)["memory"]) / load / len(problem.jobs)
    return setup.instance(seed, usual=usual, mean_gap=round(gap, 3), **varied)


def _makespan_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Table I: CXL against servers, for each workload."""
    for workload in _REDUCTIONS:
        yield {"workload": workload} | _against_servers(setup, seed, workload=workload)


def _latency_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Table II: latency and memory use with tiering, at each intensity."""
    for name, local, remote, _, offered in _INTENSITIES.itertuples():
        usual = {"local_latency": local, "rack_latency": remote, "jobs": 300}
        mix = {"ai_share": 0.5} if name == "AI + data" else {}
        run = simulate(_arriving(setup, seed, offered, usual, **mix), "score", "wait", tiering=Tiering())
        series = run.time_series()
        # Table II is a steady state, so the filling and the draining are left out.
        last = max(job.release for job in run.instance.jobs)
        ticks = series["time"].clip(last // 5, last).diff().shift(-1).fillna(0)
        use = (series["utilisation.memory"] * ticks).sum() / ticks.sum() if ticks.sum() else nan
        yield {
            "configuration": name,
            "latency": run.mean_latency,
            "memory_use": use,
            "demotions": run.dynamics["demotions"],
        }


def _network_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Run and response times of `ff` and `score` as outside traffic rises."""
    instance = _arriving(setup, seed, _NETWORK_TEST_LOAD, {})
    calm: dict[str, Row] = {}
    for percent in setup.sweep(_NETWORK_LOADS):
        loaded = _with_busy_pools(instance, percent)
        for policy in ("ff", "score"):
            run = simulate(loaded, policy, "wait", live_congestion=True)
            # A policy can keep run times short by making jobs wait, so both are counted.
            ticks = {"run_time": run.mean_duration, "response_time": run.mean_wait + run.mean_duration}
            first = calm.setdefault(policy, ticks)
            growth = {f"{name}_growth": ticks[name] / first[name] - 1 for name in ticks}
            yield {"network load, %": percent, "policy": policy} | ticks | growth


def _with_busy_pools(instance: Instance, percent: int) -> Instance:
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


def _scaling_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Throughput, use and QoS as jobs and racks grow together."""
    for jobs in setup.sweep(_JOB_COUNTS):
        instance = _arriving(setup, seed, _SCALING_LOAD, _BALANCED, jobs=jobs, racks=jobs // _JOBS_FOR_A_RACK)
        run = simulate(instance, "score", "wait")
        use = {f"{kind}_use": run.utilisation[kind].mean for kind in ("cpu", "memory", "accelerator")}
        yield {
            "jobs": jobs,
            "throughput": jobs / run.makespan,
            "qos_violations": run.qos_violations / jobs,
        } | use


def _mix_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the share of AI training jobs."""
    for percent in setup.sweep(_AI_SHARES):
        yield {"AI training, % of jobs": percent} | _against_servers(setup, seed, ai_share=percent / 100)


def _hot_share_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the share of memory that is hot."""
    for percent in setup.sweep(_HOT_SHARES):
        pages = {"hot_share": percent / 100, "hot_access": setup.parameters.get("hot_access", 0.8)}
        yield {"hot memory, %": percent} | _against_servers(setup, seed, **pages)


def _bandwidth_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by the bandwidth of a pool's link."""
    for rate in setup.sweep(_BANDWIDTHS):
        yield {"CXL pool's link, Gb/s": rate} | _against_servers(setup, seed, pool_bandwidth=rate)


def _sensitivity_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """CXL against servers, by how much latency slows a job."""
    usual = float(setup.parameters.get("sensitivity_scale", 1))
    for percent in setup.sweep(_SENSITIVITIES):
        row = _against_servers(setup, seed, sensitivity_scale=round(usual * percent / 100, 6))
        yield {"sensitivity, % of the usual": percent} | row


def _source_runs(setup: PaperSetup, seed: int) -> Iterator[Row]:
    """Both data centres under their policy and under `auto`, which tells hardware from scheduler."""
    for workload in ["mixed"] if setup.quick else _REDUCTIONS:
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
    by_policy = simulate(instance, policy, "wait").makespan
    result = solve(instance, time_limit=setup.time_limit, workers=setup.workers, seed=seed)
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if not result.lower_bound:
        raise InputError(f"cxl: auto proved no bound in {setup.time_limit} s; raise --time-limit")
    return result.lower_bound, min(result.makespan or by_policy, by_policy), by_policy


def _table_findings(first: Experiment, second: Experiment) -> Iterator[Finding]:
    """The findings of Table I (makespan) and Table II (latency)."""
    for workload, reported in _REDUCTIONS.items():
        ours = first.by_seed("reduction", workload)
        yield Finding(
            f"Table I: makespan saved, {workload}", f"{reported:.1%}", Claim.near(reported, 0.03), ours
        )
    for name, ns in _INTENSITIES["latency"].items():
        ours = second.by_seed("latency", name)
        yield Finding(
            f"Table II: latency, {name}", f"{ns} ns", Claim.near(ns, round(ns / 10)), ours, NANOSECONDS
        )
    # These have no verdict, since the arrivals are set from the paper's figure.
    for name, use in _INTENSITIES["memory_use"].items():
        text = f"Table II: memory use when as much is offered, {name}"
        yield Finding(text, f"{use:.0%}", None, second.by_seed("memory_use", name))


def _network_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on how outside traffic lengthens jobs."""
    most = _NETWORK_LOADS[-1]
    for measure, what in (("run_time_growth", "run time"), ("response_time_growth", "wait and run time")):
        score, first_fit = (runs.by_seed(measure, most, policy) for policy in ("score", "ff"))
        text = f"Growth of {what} at {most}% network load"
        yield Finding(f"{text}: score", "near ideal", Claim(most=0.05), score)
        yield Finding(f"{text}: first fit less score", "larger", POSITIVE, first_fit - score, POINTS)


def _scaling_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on throughput, use and QoS as the number of jobs grows."""
    few, *_, many = _JOB_COUNTS
    growth = runs.by_seed("throughput", many) / runs.by_seed("throughput", few)
    claim = Claim.near(many / few, many / few / 5)
    yield Finding(f"Throughput at {many} jobs over that at {few}", "almost linear", claim, growth, TIMES)
    for kind in ("CPU", "memory", "accelerator"):
        jobs, use = runs.worst(f"{kind.lower()}_use")
        yield Finding(f"Mean {kind} use at its lowest ({jobs} jobs)", "over 75%", Claim(0.75), use)
    jobs, late = runs.worst("qos_violations", highest=True)
    yield Finding(f"QoS violations at their highest ({jobs} jobs)", "under 5%", Claim(most=0.05), late)


def _sensitivity_findings(
    mix: Experiment, hot_share: Experiment, bandwidth: Experiment, sensitivity: Experiment
) -> Iterator[Finding]:
    """The findings on how the saving depends on the workload and the hardware."""
    share, saved = mix.worst("reduction")
    yield Finding(f"Makespan saved at the worst mix ({share}% AI)", "always some", POSITIVE, saved)
    for runs, (least, *_, most), what in (
        (hot_share, _HOT_SHARES, "hot memory goes from {}% to {}%"),
        (bandwidth, _BANDWIDTHS, "a pool's link goes from {} to {} Gb/s"),
    ):
        change = runs.by_seed("reduction", most) - runs.by_seed("reduction", least)
        text = f"Change in the mixed saving as {what.format(least, most)}"
        yield Finding(text, "", None, change, POINTS)
    yield Finding("The mixed saving if latency slowed no job", "", None, sensitivity.by_seed("reduction", 0))


def _source_findings(runs: Experiment) -> Iterator[Finding]:
    """Our own findings on how much of a gain is the scheduler's, and how much the hardware's."""
    for measure, text in (
        ("scheduler_gain", "Scheduler alone: auto saves on first fit, on servers"),
        ("hardware_gain", "Hardware alone: CXL saves on servers, both under auto"),
        ("hardware_gain_least", "Hardware alone, between the optima: proven at least"),
        ("hardware_gain_most", "Hardware alone, between the optima: proven at most"),
        ("score_gap_least", "score above the optimum with CXL: at least"),
        ("score_gap_most", "score above the optimum with CXL: at most"),
    ):
        yield Finding(text, "", None, runs.by_seed(measure), timed=True)
