"""What each part of `auto` is worth: the same runs with that part switched off.

    python benchmarks/ablation.py DATA_FOLDER [PART ...]

But for the two from the library, the instances played no part in the tuning.
"""

import sys
import time
from collections.abc import Callable
from functools import cache
from math import inf
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, NamedTuple
from unittest.mock import patch

import field_instances
from measuring import WORKERS, instance_named, publish
from objectives import arriving

import ddcopt
from ddcopt.exact.ladder import Verdict
from ddcopt.search.readiness import wait_for_kernels


class Case(NamedTuple):
    instance: ddcopt.Instance
    options: dict[str, Any]


def batch(name: str, objective: str = "makespan") -> Case:
    """An objective on placements gets the deadline that RISA meets."""
    instance = instance_named(name)
    if objective == "makespan":
        return Case(instance, {})
    return Case(instance, {"objective": objective, "finish_by": ddcopt.solve(instance, "risa").makespan})


def queue(name: str, objective: str) -> Case:
    return Case(arriving(instance_named(name), 1.1), {"objective": objective})


def long_pods(data: Path, jobs: int) -> Case:
    return Case(field_instances.pods(data, datacenter=field_instances.POD_RACK, jobs=jobs), {})


def requests(family: str, jobs: int, **parameters: Any) -> Case:
    return Case(ddcopt.generate(family, jobs=jobs, seed=41, **parameters), {"objective": "blocking"})


# Each group's seconds for one run, and its instances. Those that are named "proofs" are measured in time.
GROUPS: dict[str, tuple[float, Callable[[Path], list[Case]]]] = {
    "proofs, 20 jobs": (
        5,
        lambda _: [batch(name) for name in ("risa-20-32", "risa-20-42", "dredbox-20-34", "dredbox-20-35")],
    ),
    "proofs, crowded": (20, lambda _: [Case(ddcopt.load("dredbox-type3-20-1"), {})]),
    "proofs, 50 jobs": (20, lambda _: [Case(ddcopt.load("risa-near-50-1"), {})]),
    "proofs, projects": (
        5,
        lambda data: [Case(ddcopt.formats.read_psplib(data / f"rcpsp-cv/cv{n}.rcp"), {}) for n in (41, 301)],
    ),
    "proofs, sums": (
        5,
        lambda _: [queue("cxl-12-41", "flow"), queue("cxl-20-41", "late"), batch("cxl-12-41", "energy")],
    ),
    "30 jobs": (10, lambda _: [batch("cxl-30-41"), batch("dredbox-30-41")]),
    "100 to 500 jobs": (5, lambda _: [batch("cxl-100-41"), batch("dredbox-500-41")]),
    "long jobs": (8, lambda data: [long_pods(data, 200), long_pods(data, 400)]),
    "flow": (5, lambda _: [queue("cxl-100-41", "flow")]),
    "energy, latency": (4, lambda _: [batch("dredbox-100-41", "energy"), batch("cxl-100-41", "latency")]),
    "blocking": (4, lambda _: [requests("dredbox", 600, racks=6)]),
}


def nothing(*_: object, **__: object) -> int:
    return 0


def replacement_for(function: str) -> Callable[..., object]:
    """A prover must also say that it wants no more time."""
    if function.endswith("refute"):
        return lambda *_: Verdict.REFUSED
    return (lambda *_: False) if function.endswith("go_on") else nothing


PROVER = "ddcopt.exact.cpsat.proving.Prover"
# Each part's function, which is replaced by `nothing`, and the groups in which it is at work.
PARTS = {
    "The policies": ("ddcopt.methods.auto.offer_policy_schedules", ["100 to 500 jobs", "flow", "blocking"]),
    "The pattern LP": ("ddcopt.bounds.sequence.BoundSequence.patterns", ["100 to 500 jobs"]),
    "The moment LPs": ("ddcopt.bounds.sequence.BoundSequence.moments", ["long jobs"]),
    "Packing the long jobs": ("ddcopt.methods.auto.pack_long_jobs", ["long jobs"]),
    "The long jobs alone": ("ddcopt.methods.auto.schedule_alone", ["long jobs"]),
    "CP-SAT on the largest jobs": (f"{PROVER}.bound_by_largest_jobs", ["proofs, 50 jobs"]),
    "CP-SAT from below": (f"{PROVER}._refute", ["proofs, 20 jobs", "long jobs"]),
    "SAT": ("ddcopt.methods.sat_prover.SatProver.refute", ["proofs, crowded"]),
    "The price tree": ("ddcopt.exact.branching.price_tree.PriceTree.refute", ["30 jobs"]),
    "The branch and bound": ("ddcopt.exact.branching.tree.BranchAndBound.go_on", ["proofs, projects"]),
    "The search": ("ddcopt.search.searching.Search.for_seconds", ["proofs, sums", "flow"]),
    "The time-indexed LP": ("ddcopt.bounds.cost_bounds.CostBounds.improve", ["flow", "energy, latency"]),
    "The pooled LP and its schedules": ("ddcopt.methods.auto.offer_pooled_bounds", ["blocking"]),
}


@cache
def cases(group: str) -> list[Case]:
    return GROUPS[group][1](Path(sys.argv[1]))


def figure(group: str) -> str:
    """The geometric mean of the seconds to a proof, or else the mean gap."""
    seconds, gaps = [], []
    for instance, options in cases(group):
        began = time.monotonic()
        result = ddcopt.solve(instance, time_limit=GROUPS[group][0], workers=WORKERS, **options)
        seconds.append(time.monotonic() - began)
        is_count = result.gap is None
        gaps.append((result.value - result.value_bound) / len(instance.jobs) if is_count else result.gap)
        print(group, result.value_bound, result.value, f"{seconds[-1]:.2f} s", file=sys.stderr)
    if group.startswith("proofs"):
        return f"{gaps.count(0)} of {len(gaps)} in {geometric_mean(seconds):.2f} s"
    return f"{mean(gaps):.1%}" if max(gaps) < inf else "a bound of 0"


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    wait_for_kernels()
    with_all_parts = cache(figure)
    rows = []
    for part in sys.argv[2:] or PARTS:
        function, groups = PARTS[part]
        for group in groups:
            whole = with_all_parts(group)
            with patch(function, replacement_for(function)):
                rows.append((part, group, whole, figure(group)))
            print(*rows[-1], sep=" | ", file=sys.stderr)
    publish("ablation", ["Part", "Instances", "`auto`", "Without it"], rows)
