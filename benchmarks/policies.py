"""`guided` and `align` beside the seven published policies, and what the queue's order costs those.

    python benchmarks/policies.py references     # short runs of `auto`, for the next table; needs idle cores
    python benchmarks/policies.py fresh          # the library's variants, on seeds that tuned nothing
    python benchmarks/policies.py field FOLDER   # real traces; docs/traces.md says where to get them
    python benchmarks/policies.py blocking       # admit or drop
    python benchmarks/policies.py split          # order against placement

Each table replaces the one between its marks in docs/guided.md or docs/gaps.md. Finished runs are kept in
benchmarks/runs/policies, so a part can be resumed; delete that folder to measure afresh.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import field_instances
import pandas as pd
from measuring import ROOT, RUNS, WORKERS, publish

import ddcopt
from ddcopt import Instance, catalog
from ddcopt.comparing.statistics import gap_summary
from ddcopt.files import write_json
from ddcopt.generators.planted import Planted
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.reports.study_tables import order_table
from ddcopt.search.readiness import wait_for_kernels

sys.path.append(str(ROOT))
from instances.build import VARIANTS, member

PAGE = "docs/guided.md"
FIRST_FRESH_SEED = 101  # `guided` was tuned on the library, whose seeds are below 100
SMALL, LARGE = "20 to 30 jobs", "100 to 500 jobs"
REFERENCE_SECONDS = {SMALL: 1, LARGE: 2}
OURS = ("align", "guided(rehearsals=0)", "guided")
RULES: dict[str, dict[str, Any]] = {
    "own orders": {},
    "one random order": {"order": "random"},
    "unknown durations": {"durations": "unknown"},
}
FIELD_POLICIES = ("nalb", "risa", "score")
BOUND_SECONDS = 2
BLOCKING_SEEDS = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + 3)
SHUFFLES = 10


def kept(name: str, work: Callable[[], Any]) -> Any:
    """The answer of `work`, which is done only if no earlier run has stored it under this name."""
    path = RUNS / "policies" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, {"answer": work()})
    return json.loads(path.read_text())["answer"]


def makespan(instance: Instance, policy: str, **rules: Any) -> int:
    """The makespan of a checked schedule. Only three of the policies ever read a duration."""
    if "durations" in rules and not policy.startswith(("score", "guided")):
        return makespan(instance, policy)
    name = ".".join([instance.name, policy, *rules.values()])
    seed = int(instance.digest[-6:], 16)  # so each instance has a random order of its own
    return kept(name, lambda: ddcopt.solve(instance, policy, time_limit=3600, seed=seed, **rules).makespan)


def fresh_instances() -> Iterator[tuple[str, Instance]]:
    """Each variant of the library at 20, 25, 30 and 100 jobs, and in turn at 200 or 500."""
    for number, variant in enumerate(VARIANTS):
        for jobs in (20, 25, 30, 100, (200, 500)[number % 2]):
            yield SMALL if jobs <= 30 else LARGE, member(variant, jobs, FIRST_FRESH_SEED)


def reference(size: str, instance: Instance) -> list[int]:
    """A makespan and a lower bound. A planted instance's optimum is known from how it was made."""

    def solved() -> list[int | None]:
        if instance.name.startswith("planted"):
            return [Planted(**instance.meta["parameters"]).horizon] * 2
        wait_for_kernels()
        result = ddcopt.solve(instance, time_limit=REFERENCE_SECONDS[size], workers=WORKERS)
        return [result.makespan, result.lower_bound]

    return kept(f"{instance.name}.reference", solved)


def references() -> None:
    for size, instance in fresh_instances():
        print(instance.name, *reference(size, instance), flush=True)


def fresh() -> None:
    """Mean gaps, to the best known schedule and to the bound."""
    runs = []
    for size, instance in fresh_instances():
        own = [
            {"rules": label, "policy": policy, "makespan": makespan(instance, policy, **rules)}
            for label, rules in RULES.items()
            for policy in (*POLICY_NAMES, *OURS)
        ]
        best, bound = reference(size, instance)
        best = min(best, *(run["makespan"] for run in own))
        runs += [run | {"size": size, "instance": instance.name, "best": best, "bound": bound} for run in own]
    table = pd.DataFrame(runs).eval("least = makespan / best - 1").eval("most = makespan / bound - 1")
    rows = []
    for label in RULES:
        for size, own in table[table["rules"] == label].groupby("size", sort=False):
            gaps = own.groupby("policy")[["least", "most"]].mean()
            rival = gaps.loc[list(POLICY_NAMES), "least"].idxmin()
            share = gaps.loc["guided"] / gaps.loc[rival]
            ends = own.pivot(index="instance", columns="policy", values="makespan")
            lead = ends[rival] - ends["guided"]
            cells = [f"{100 * gaps.least[each]:.1f} to {gaps.most[each]:.1%}" for each in (rival, *OURS)]
            shares = dict.fromkeys(f"{end:.2f}" for end in sorted(share))  # either end may be the higher
            cells += [f"**{' to '.join(shares)}**", f"{sum(lead > 0)}, {sum(lead < 0)}"]
            rows.append([f"{size} ({len(ends)}), {label}", f"`{rival}` {cells[0]}", *cells[1:]])
    header = ["Instances", "Best published", *(f"`{each}`" for each in OURS), "Share", "Wins, losses"]
    publish("fresh", header, rows, page=PAGE)


def field(data: Path) -> None:
    """Gaps to a lower bound, with time counted from the first release."""
    columns: dict[str, tuple[str, dict[str, str]]] = {f"`{each}`": (each, {}) for each in FIELD_POLICIES}
    columns |= {"`align`": ("align", {}), "`guided`": ("guided", {})}
    columns["`guided`, unknown durations"] = "guided", {"durations": "unknown"}
    gaps = {}
    for name in field_instances.BUILDERS:
        instance = field_instances.build(name, data)
        origin, bound = min(job.release for job in instance.jobs), lower_bound(instance)
        ends = (makespan(instance, policy, **rules) for policy, rules in columns.values())
        gaps[name] = [(end - bound) / (bound - origin) for end in ends]
    gaps["mean"] = list(map(mean, zip(*gaps.values(), strict=True)))
    rows = [[name, *(f"{gap:.1%}" for gap in row)] for name, row in gaps.items()]
    publish("field", ["Instance", *columns], rows, page=PAGE)


def lower_bound(instance: Instance) -> int:
    return kept(
        f"{instance.name}.bound", lambda: int(ddcopt.bound(instance, time_limit=BOUND_SECONDS).value.max())
    )


def blocking() -> None:
    """The share of dropped requests, on the papers' presets and on a small CXL site."""
    presets: dict[str, tuple[str, dict[str, Any]]] = {
        f"dredbox, type {kind}": ("dredbox", {"rack_type": kind}) for kind in (1, 2, 3)
    }
    presets["risa, 8 racks"] = "risa", {"racks": 8, "jobs": 1200}
    presets["cxl, 4 racks"] = "cxl", {"racks": 4, "jobs": 600, "mean_gap": 1}
    policies, rows = (*POLICY_NAMES, "align", "guided"), []
    for label, (family, parameters) in presets.items():
        instances = [ddcopt.generate(family, seed=seed, **parameters) for seed in BLOCKING_SEEDS]
        shares = (mean(dropped(instance, policy) for instance in instances) for policy in policies)
        rows.append([label, *(f"{share:.1%}" for share in shares)])
    publish("blocking", ["Preset", *(f"`{policy}`" for policy in policies)], rows, page=PAGE)


def dropped(instance: Instance, policy: str) -> float:
    return kept(f"{instance.digest[-20:]}.{policy}.drop", lambda: ddcopt.simulate(instance, policy).blocking)


def split() -> None:
    """The published policies' gaps in two parts, on the library's instances of 20 to 30 jobs."""
    instances = [each for each in catalog.load_all(["all"]) if 20 <= len(each.jobs) <= 30]
    table = ddcopt.compare(instances, POLICY_NAMES, orders=SHUFFLES, time_limit=600)
    cells = order_table(gap_summary(table).sort_values("gap_min", kind="stable")).cells
    cells = cells.drop(columns="failed runs")
    publish("split", list(cells), cells.to_numpy().tolist(), page="docs/gaps.md")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (references, fresh, field, blocking, split)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path, help="the public traces, for field")
    options = parser.parse_args()
    if (options.part == "field") != (options.folder is not None):
        parser.error("field, and no other part, takes the folder of traces")
    parts[options.part](*filter(None, [options.folder]))
