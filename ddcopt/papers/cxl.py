"""Vedula, 2025: Tables I and II, network load, scaling and sensitivity; and where the gain comes from."""

from collections.abc import Iterator

import pandas as pd

from ddcopt.papers import cxl_runs as plans
from ddcopt.papers.cxl_runs import INTENSITIES, REDUCTIONS
from ddcopt.papers.experiment import Conclusions, Experiment, Panel
from ddcopt.papers.findings import NANOSECONDS, PLAIN, POINTS, POSITIVE, TIMES, Claim, Finding, Unit
from ddcopt.papers.setup import PaperSetup

_KINDS = {"cpu": "CPU", "memory": "memory", "accelerator": "accelerator"}
_REDUCTION = Panel("reduction", "Makespan saved against servers")
_LATENCY = Panel("latency", "Mean effective latency", NANOSECONDS)
_SWEPT = (_REDUCTION, _LATENCY)

# name: (runs, title, keys, panels); the first key is a number in those that are drawn as lines
_BARS = {
    "makespan": (
        plans.makespan_runs,
        "Table I: score with CXL, against first fit on servers of equal totals",
        ("workload",),
        (
            _REDUCTION._replace(paper=REDUCTIONS),
            Panel("makespan_on_servers", "Makespan on servers, ticks", PLAIN),
            Panel("makespan", "Makespan with CXL, ticks", PLAIN),
        ),
    ),
    "latency": (
        plans.latency_runs,
        "Table II: latency and memory use, with tiering",
        ("configuration",),
        (
            _LATENCY._replace(paper={name: row.effective_latency for name, row in INTENSITIES.items()}),
            Panel(
                "memory_use", "Memory in use", paper={name: r.memory_use for name, r in INTENSITIES.items()}
            ),
        ),
    ),
}
_LINES = {
    "network": (
        plans.network_runs,
        "Run time against outside traffic on half the CXL pools, with live congestion",
        ("network load, %", "policy"),
        (
            Panel("run_time", "Mean run time, ticks", PLAIN),
            Panel("response_time", "Mean wait and run time, ticks", PLAIN),
        ),
    ),
    "scaling": (
        plans.scaling_runs,
        "Scaling, with a rack for every 50 jobs",
        ("jobs",),
        (
            *(Panel(f"{kind}_use", f"Mean {word} use") for kind, word in _KINDS.items()),
            Panel("qos_violations", "QoS violations"),
            Panel("throughput", "Jobs finished in 100 ticks", Unit(100, "")),
        ),
    ),
    "mix": (plans.mix_runs, "Sensitivity to the workload mix", ("AI training, % of jobs",), _SWEPT),
    "hot-share": (plans.hot_share_runs, "Sensitivity to the hot share", ("hot memory, %",), _SWEPT),
    "bandwidth": (plans.bandwidth_runs, "Sensitivity to bandwidth", ("CXL pool's link, Gb/s",), _SWEPT),
    "sensitivity": (
        plans.sensitivity_runs,
        "Sensitivity to how much latency slows a job",
        ("sensitivity, % of the usual",),
        _SWEPT,
    ),
}
_SOURCES = (
    Panel("scheduler_gain", "Scheduler: auto against ff, on servers"),
    Panel("hardware_gain", "Hardware: CXL against servers, auto"),
    Panel("score_gap_least", "score above auto, with CXL"),
)


def rerun(setup: PaperSetup) -> Iterator[Conclusions]:
    """Run the paper's experiments, and set each of its findings beside ours as the seeds come in."""
    setup.refuse(["workload", "ai_share", "mean_gap", "batch", "load"])
    simulated = [runs for runs, *_ in (_BARS | _LINES).values()]
    for *tables, sources in setup.run(*simulated, (plans.source_runs, setup.fewer_seeds)):
        yield _conclusions(tables, sources, setup.time_limit)


def _conclusions(tables: list[pd.DataFrame], sources: pd.DataFrame, time_limit: float) -> Conclusions:
    specified = _BARS | _LINES
    solved = sources["seed"].nunique()
    made = {
        name: Experiment(name, title, keys, table, panels, lines=name in _LINES)
        for (name, (_, title, keys, panels)), table in zip(specified.items(), tables, strict=True)
    }
    title = "Where a gain in makespan can come from"
    made["sources"] = Experiment("sources", title, ("workload",), sources, _SOURCES, one_scale=True)
    notes = [
        "The paper publishes neither workloads nor weights, so each verdict holds for ddcopt's assumed ones.",
        f"Rows that use auto rest on {solved} seeds and {time_limit:g} s for each solve.",
    ]
    findings = [
        *table_findings(made["makespan"], made["latency"]),
        *network_findings(made["network"]),
        *scaling_findings(made["scaling"]),
        *sensitivity_findings(made),
        *source_findings(sources),
    ]
    return Conclusions(findings, list(made.values()), notes)


def table_findings(first: Experiment, second: Experiment) -> Iterator[Finding]:
    """The findings of Table I (makespan) and Table II (latency)."""
    for workload, reported in REDUCTIONS.items():
        ours = first.by_seed("reduction", workload)
        yield Finding(
            f"Table I: makespan saved, {workload}", f"{reported:.1%}", Claim.near(reported, 0.03), ours
        )
    for name, row in INTENSITIES.items():
        ns = row.effective_latency
        ours = second.by_seed("latency", name)
        yield Finding(
            f"Table II: latency, {name}", f"{ns} ns", Claim.near(ns, round(ns / 10)), ours, NANOSECONDS
        )
    for name, row in INTENSITIES.items():  # no verdict, since the arrivals are set from the paper's figure
        text = f"Table II: memory use when as much is offered, {name}"
        yield Finding(text, f"{row.memory_use:.0%}", None, second.by_seed("memory_use", name))


def network_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on how outside traffic lengthens jobs."""
    most = plans.NETWORK_LOADS[-1]
    for measure, what in (("run_time_growth", "run time"), ("response_time_growth", "wait and run time")):
        score, first_fit = (runs.by_seed(measure, most, policy) for policy in ("score", "ff"))
        text = f"Growth of {what} at {most}% network load"
        yield Finding(f"{text}: score", "near ideal", Claim(most=0.05), score)
        yield Finding(f"{text}: first fit less score", "larger", POSITIVE, first_fit - score, POINTS)


def scaling_findings(runs: Experiment) -> Iterator[Finding]:
    """The findings on throughput, use and QoS as the number of jobs grows."""
    few, *_, many = plans.JOB_COUNTS
    growth = runs.by_seed("throughput", many) / runs.by_seed("throughput", few)
    claim = Claim.near(many / few, many / few / 5)
    yield Finding(f"Throughput at {many} jobs over that at {few}", "almost linear", claim, growth, TIMES)
    for kind, word in _KINDS.items():
        jobs, use = runs.worst(f"{kind}_use")
        yield Finding(f"Mean {word} use at its lowest ({jobs} jobs)", "over 75%", Claim(0.75), use)
    jobs, late = runs.worst("qos_violations", highest=True)
    yield Finding(f"QoS violations at their highest ({jobs} jobs)", "under 5%", Claim(most=0.05), late)


def sensitivity_findings(made: dict[str, Experiment]) -> Iterator[Finding]:
    """The findings on how the saving depends on the workload and the hardware."""
    share, saved = made["mix"].worst("reduction")
    yield Finding(f"Makespan saved at the worst mix ({share}% AI)", "always some", POSITIVE, saved)
    for name, values, what in (
        ("hot-share", plans.HOT_SHARES, "hot memory goes from {}% to {}%"),
        ("bandwidth", plans.BANDWIDTHS, "a pool's link goes from {} to {} Gb/s"),
    ):
        change = made[name].by_seed("reduction", values[-1]) - made[name].by_seed("reduction", values[0])
        text = f"Change in the mixed saving as {what.format(values[0], values[-1])}"
        yield Finding(text, "", None, change, POINTS)
    free = made["sensitivity"].by_seed("reduction", 0)
    yield Finding("The mixed saving if latency slowed no job", "", None, free)


def source_findings(runs: pd.DataFrame) -> Iterator[Finding]:
    """Our own findings on how much of a gain is the scheduler's, and how much the hardware's."""
    means = runs.drop(columns="workload").groupby("seed").mean()
    for measure, text in (
        ("scheduler_gain", "Scheduler alone: auto saves on first fit, on servers"),
        ("hardware_gain", "Hardware alone: CXL saves on servers, both under auto"),
        ("hardware_gain_least", "Hardware alone, between the optima: proven at least"),
        ("hardware_gain_most", "Hardware alone, between the optima: proven at most"),
        ("score_gap_least", "score above the optimum with CXL: at least"),
        ("score_gap_most", "score above the optimum with CXL: at most"),
    ):
        yield Finding(text, "", None, means[measure], timed=True)
