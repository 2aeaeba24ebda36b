"""How far the RISA paper's policies are from the fewest inter-rack jobs and the least energy.

    python benchmarks/risa_optimum.py [--azure vms_10000.csv] [--time-limit 20]

It prints the table in docs/papers.md. Each policy is set against the optimum under its own makespan.
"""

import argparse
from pathlib import Path

import ddcopt
from ddcopt.comparing.gaps import gap_text
from ddcopt.generators.vm_requests import RisaRequests
from ddcopt.papers.azure_vms import first_vms

HEADER = ["Requests", "Policy", "Makespan", "Mean wait", "Across racks", "The least"]
HEADER += ["Energy, MJ", "Above the least"]


def rows(name: str, instance: ddcopt.Instance, policies: str, time_limit: float) -> list[list[str]]:
    """One for each policy."""
    racks, energy = (
        ddcopt.compare(instance, policies, objective=objective, time_limit=time_limit)
        for objective in ("inter-rack", "energy")
    )
    jobs = len(instance.jobs)
    return [
        [
            *(name, across.method, f"{across.makespan:,}", f"{across.mean_wait:.1f}"),
            f"{across.value / jobs:.1%}",
            gap_text(across.optimum_min / jobs, across.optimum_max / jobs),
            f"{spent.value / 1e9:,.2f}",
            gap_text(spent.gap_min, spent.gap_max),
        ]
        for across, spent in zip(racks.itertuples(), energy.itertuples(), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--azure", type=Path, help="as for `ddcopt reproduce risa`")
    parser.add_argument("--time-limit", type=float, default=20, help="seconds for each solve")
    parser.add_argument("--policies", default="nulb,nalb,risa,risa-bf")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    cases = {f"Synthetic, seed {seed}": ddcopt.generate("risa", seed=seed) for seed in range(options.seeds)}
    if options.azure is not None:
        site = ddcopt.generate("risa").datacenter
        cases["Azure, 3,000 VMs"] = first_vms(options.azure, site, 3000, RisaRequests())
    print(f"| {' | '.join(HEADER)} |")
    print("|---|---|" + "--:|" * 6)
    for name, instance in cases.items():
        for row in rows(name, instance, options.policies, options.time_limit):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
