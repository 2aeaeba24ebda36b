"""`auto` against its targets, and beside PyJobShop and the textbook CP-SAT model.

    python benchmarks/solvers.py [peers] [gaps] [FILE.json ...]

Rewrites the tables in docs/performance.md. Files are measured in a table of their own.
"""

import sys
from pathlib import Path
from statistics import geometric_mean, mean

import peer
from measuring import ROOT, Measured, auto, measure, publish

sys.path.append(str(ROOT / "models"))
import textbook_cpsat

FAMILIES = ("risa", "cxl", "dredbox")
PEER_SECONDS, GAP_SECONDS = 10, 60
PLANTED_OPTIMUM = 600
FRESH_SEED = 21


def cell(run: Measured) -> str:
    if run.makespan is None:
        return "no schedule"
    if run.proved:
        return f"**{run.makespan:,}** in {run.seconds:.2f} s"
    return f"{run.bound:,} to {run.makespan:,}"


def side_by_side(section: str, names: list[str]) -> None:
    solvers = {"`auto`": auto, "PyJobShop": peer.solve, "Textbook CP-SAT": textbook_cpsat.solve}
    runs = {name: [measure(solver, name, PEER_SECONDS) for solver in solvers.values()] for name in names}
    remarks = []
    for column, label in list(enumerate(solvers))[1:]:
        pairs = [(row[0], row[column]) for row in runs.values()]
        worse = sum(
            theirs.makespan is not None and (ours.makespan > theirs.makespan or ours.bound < theirs.bound)
            for ours, theirs in pairs
        )
        remarks.append(f"Against {label}, `auto` has the worse schedule or bound on {worse} of {len(pairs)}.")
        if ratios := [
            theirs.seconds / ours.seconds for ours, theirs in pairs if ours.proved and theirs.proved
        ]:
            factor = geometric_mean(ratios)
            remarks.append(
                f"Both prove {len(ratios)}, `auto` {factor:.1f} times sooner in the geometric mean."
            )
    rows = [(Path(name).stem, *map(cell, row)) for name, row in runs.items()]
    publish(section, ["Instance", *solvers], rows, "\n".join(remarks))


def gaps() -> None:
    groups = [(family, jobs, (1, 2, 3)) for jobs in (20, 30) for family in FAMILIES]
    groups += [(family, jobs, (1,)) for jobs in (100, 500, 2500) for family in (*FAMILIES, "planted")]
    groups += [(family, jobs, (FRESH_SEED,)) for jobs in (20, 100, 2500) for family in FAMILIES]
    groups += [(family, 25_000, (FRESH_SEED,)) for family in ("risa", "cxl")]
    rows = []
    for family, jobs, seeds in groups:
        runs = [measure(auto, f"{family}-{jobs}-{seed}", GAP_SECONDS) for seed in seeds]
        if family == "planted":
            runs = [run._replace(bound=PLANTED_OPTIMUM) for run in runs]
        rows.append(
            (
                f"{family}-{jobs}-{', '.join(map(str, seeds))}",
                ", ".join(
                    f"**{r.makespan:,}**" if r.proved else f"{r.bound:,} to {r.makespan:,}" for r in runs
                ),
                f"{mean(run.gap for run in runs):.1%}",
                f"{max(run.seconds for run in runs):.1f}",
                f"{max(run.megabytes for run in runs):,}",
            )
        )
    publish("gaps", ["Family-jobs-seeds", "Bound to makespan", "Mean gap", "Longest s", "Peak MB"], rows)


if __name__ == "__main__":
    asked = sys.argv[1:] or ["peers", "gaps"]
    if "peers" in asked:
        side_by_side([f"{family}-20-{seed}" for family in FAMILIES for seed in FRESH_SEEDS])
    if "gaps" in asked:
        gaps()
