"""`auto` under the objectives that add up over the jobs, beside the best policy and PyJobShop.

    python benchmarks/objectives.py [small] [large] [peers] [--time-limit 60]

It rewrites its tables in docs/performance.md.
"""

import argparse
from dataclasses import dataclass

import peer
from measuring import Measured, instance_named, measure, publish, stored

import ddcopt
from ddcopt import Instance
from ddcopt.methods.lookup import POLICY_NAMES

FAMILIES = ("risa", "cxl", "dredbox")
OBJECTIVES = ("flow", "late", "inter-rack", "latency", "energy")
SEED = 31
LOADS = {"calm": 0.8, "overloaded": 1.1}  # the arriving work, over what the area LP could serve in that time
LARGE = [("flow", family, jobs, load) for family, jobs in (("cxl", 100), ("dredbox", 500)) for load in LOADS]
LARGE += [("flow", "risa", 500, "overloaded"), ("energy", "dredbox", 500, None)]
LARGE += [
    (aim, family, jobs, None)
    for aim, family in (("energy", "risa"), ("latency", "cxl"))
    for jobs in (100, 2500)
]
DUE_AFTER = 1.5  # times the job's work, from its release


@dataclass
class Minimiser:
    """`auto` or PyJobShop under one objective."""

    objective: str
    finish_by: int | None = None
    is_peer: bool = False

    def __post_init__(self) -> None:
        self.__name__ = self.objective + "-peer" * self.is_peer

    def __call__(self, instance: Instance, time_limit: float, workers: int) -> ddcopt.Result:
        if self.is_peer:
            return peer.solve(instance, time_limit, workers, self.objective)
        goal = {"objective": self.objective, "finish_by": self.finish_by}
        return ddcopt.solve(instance, time_limit=time_limit, workers=workers, **goal)


def arriving(batch: Instance, load: float) -> Instance:
    """The jobs arrive at even intervals, and each is due soon."""
    span = ddcopt.bound(batch, time_limit=600).set_index("bound").value["area LP"] / load
    releases = (int(span * number / len(batch.jobs)) for number in range(len(batch.jobs)))
    pairs = zip(batch.jobs, releases, strict=True)
    return batch.replace(
        jobs=[j.replace(release=at, due=at + int(DUE_AFTER * float(j.work))) for j, at in pairs]
    )


def case(
    objective: str, family: str, jobs: int, load: str | None = "overloaded"
) -> tuple[str, int | None, int]:
    """An instance's file, its deadline, and the least value of a policy that meets that.

    The objectives on placements get a batch, which must end by the makespan of the quickest published policy.
    """
    file = f"{family}-{jobs}-{SEED}"
    if on_time := objective in ("flow", "late"):
        file = stored(f"{file}-{load}", lambda: arriving(instance_named(file), LOADS[load]))
    instance = instance_named(file)
    runs = [ddcopt.solve(instance, policy, objective=objective, time_limit=600) for policy in POLICY_NAMES]
    finish_by = None if on_time else min(run.makespan for run in runs)
    return file, finish_by, min(run.value for run in runs if on_time or run.makespan == finish_by)


def cell(run: Measured) -> str:
    if run.value is None:
        return "no schedule"
    return f"**{run.value:,}** in {run.seconds:.2f} s" if run.proved else f"{run.bound:,} to {run.value:,}"


def small(seconds: float) -> None:
    def solved(objective: str, family: str) -> str:
        file, finish_by, _ = case(objective, family, 12)
        return cell(measure(Minimiser(objective, finish_by), file, seconds))

    rows = [(f"`{aim}`", *(solved(aim, family) for family in FAMILIES)) for aim in OBJECTIVES]
    publish("objectives-small", ["12 jobs", *FAMILIES], rows)


def large(seconds: float) -> None:
    rows = []
    for objective, family, jobs, load in LARGE:
        file, finish_by, policy = case(objective, family, jobs, load)
        run = measure(Minimiser(objective, finish_by), file, seconds)
        name = f"{family}-{jobs}" + (f", {load}" if load else "")
        rows.append((f"`{objective}`", name, f"{policy:,}", cell(run), f"{run.gap:.1%}"))
    publish(
        "objectives-large", ["Objective", "Instance", "Best policy", f"`auto`, {seconds:g} s", "Gap"], rows
    )


def peers(seconds: float) -> None:
    rows = []
    for objective in ("flow", "late"):
        for family, jobs in (("cxl", 20), ("dredbox", 30)):
            file, _, _ = case(objective, family, jobs)
            runs = [
                measure(Minimiser(objective, is_peer=is_peer), file, seconds) for is_peer in (False, True)
            ]
            rows.append((f"`{objective}`", f"{family}-{jobs}", *map(cell, runs)))
    publish("objectives-peers", ["Objective", "Instance", f"`auto`, {seconds:g} s", "PyJobShop"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, peers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--time-limit", type=float, default=60)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.time_limit)
