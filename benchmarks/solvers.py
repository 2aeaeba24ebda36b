"""`auto` on generated instances: beside PyJobShop at 20 and 30 jobs, and its gaps from 30 jobs up.

    python benchmarks/solvers.py [peers] [gaps]

It rewrites its tables in docs/performance.md.
"""

import sys
from statistics import geometric_mean, mean

import peer
from measuring import Measured, auto, measure, publish

FAMILIES = ("risa", "cxl", "dredbox")
SECONDS = 60
PLANTED_OPTIMUM = 600
FRESH_SEEDS = (51, 52, 53, 54, 55)  # nothing was tuned on these


def interval(run: Measured) -> str:
    if run.value is None:
        return "no schedule"
    return f"**{run.value:,}**" if run.proved else f"{run.bound:,} to {run.value:,}"


def peers() -> None:
    names = [f"{family}-20-{seed}" for family in FAMILIES for seed in FRESH_SEEDS]
    names += [f"{family}-30-{FRESH_SEEDS[0]}" for family in FAMILIES]
    pairs = [(measure(auto, name, SECONDS), measure(peer.solve, name, SECONDS)) for name in names]
    worse = sum(
        theirs.value is not None and (ours.value > theirs.value or ours.bound < theirs.bound)
        for ours, theirs in pairs
    )
    small = pairs[: -len(FAMILIES)]
    ratios = [theirs.seconds / ours.seconds for ours, theirs in small if ours.proved and theirs.proved]
    remark = (
        f"`auto` has the worse schedule or bound on {worse} of the {len(pairs)}. "
        f"Of the {len(small)} with 20 jobs, it proves {sum(ours.proved for ours, _ in small)} "
        f"and PyJobShop {sum(theirs.proved for _, theirs in small)}.\n"
        f"Both prove {len(ratios)}, `auto` {geometric_mean(ratios):.1f} times sooner in the geometric mean."
    )
    rows = [
        (name, *(interval(run) + run.proved * f" in {run.seconds:.2f} s" for run in pair))
        for name, pair in zip(names, pairs, strict=True)
    ]
    publish("peers", ["Instance", "`auto`", "PyJobShop"], rows, remark)


def gaps() -> None:
    groups = [(family, 30, FRESH_SEEDS[:4]) for family in FAMILIES]
    groups += [(family, jobs, FRESH_SEEDS[:1]) for jobs in (100, 500, 2500) for family in FAMILIES]
    groups += [("planted", 500, FRESH_SEEDS[:1])]
    rows = []
    for family, jobs, seeds in groups:
        runs = [measure(auto, f"{family}-{jobs}-{seed}", SECONDS) for seed in seeds]
        if family == "planted":
            runs = [run._replace(bound=PLANTED_OPTIMUM) for run in runs]
        rows.append(
            (
                f"{family}-{jobs}-{', '.join(map(str, seeds))}",
                ", ".join(map(interval, runs)),
                f"{mean(run.gap for run in runs):.1%}",
                f"{max(run.seconds for run in runs):.1f}",
                f"{max(run.megabytes for run in runs):,}",
            )
        )
    publish("gaps", ["Family-jobs-seeds", "Bound to makespan", "Mean gap", "Longest s", "Peak MB"], rows)


if __name__ == "__main__":
    for part in (peers, gaps):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
