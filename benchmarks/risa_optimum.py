"""How far the RISA paper's policies are from the fewest inter-rack jobs and the least energy.

    python benchmarks/risa_optimum.py [--azure vms_10000.csv] [--seeds 3] [--time-limit 10]

docs/papers.md quotes its table. Each policy is set against the optimum under its own makespan.
"""

import argparse
from pathlib import Path

import pandas as pd

import ddcopt
from ddcopt.comparing.gaps import gap_text, span_text
from ddcopt.generators.workloads import RisaRequests
from ddcopt.papers.risa import first_vms

HEADER = ["Requests", "Policy", "Across racks", "The least", "Energy, MJ", "Above the least"]
HEADER += ["Mean wait", "That of the best schedule"]
FIGURES = ["value", "optimum_min", "optimum_max", "gap_min", "gap_max", "jobs", "mean_wait", "best_wait"]


def means(instances: list[ddcopt.Instance], policies: str, objective: str, time_limit: float) -> pd.DataFrame:
    """Each policy's figures, and the mean wait of `auto` under its makespan, as means over the instances."""
    table = ddcopt.compare(instances, f"{policies},auto", objective=objective, time_limit=time_limit)
    is_best = table["method"] == "auto"
    waits = table[is_best].set_index(["instance", "finish_by"])["mean_wait"].rename("best_wait")
    rows = table[~is_best].join(waits, on=["instance", "finish_by"])
    return rows.groupby("method", sort=False)[FIGURES].mean(skipna=False)


def print_rows(name: str, instances: list[ddcopt.Instance], policies: str, time_limit: float) -> None:
    """One row for each policy."""
    racks, energy = (means(instances, policies, aim, time_limit) for aim in ("inter-rack", "energy"))
    for across, spent in zip(racks.itertuples(), energy.itertuples(), strict=True):
        least = (100 * jobs / across.jobs for jobs in (across.optimum_min, across.optimum_max))
        cells = [name, across.Index, f"{across.value / across.jobs:.2%}", span_text(*least, ".2f") + "%"]
        cells += [f"{spent.value / 1e9:,.2f}", gap_text(spent.gap_min, spent.gap_max)]
        cells += [f"{spent.mean_wait:,.1f}", f"{spent.best_wait:,.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--azure", type=Path, help="as for `ddcopt reproduce risa`")
    parser.add_argument("--vms", type=int, nargs="+", default=[3000, 5000], help="how many of Azure's")
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for each solve")
    parser.add_argument("--policies", default="nulb,nalb,risa,risa-bf")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    cases = {"Synthetic": [ddcopt.generate("risa", seed=seed) for seed in range(options.seeds)]}
    site = ddcopt.generate("risa").datacenter
    for count in options.vms if options.azure else ():
        cases[f"Azure, {count:,} VMs"] = [first_vms(options.azure, site, count, RisaRequests())]
    print(f"| {' | '.join(HEADER)} |\n|---|---|" + "--:|" * 6)
    for name, instances in cases.items():
        if instances:
            print_rows(name, instances, options.policies, options.time_limit)


if __name__ == "__main__":
    main()
