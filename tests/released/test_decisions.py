"""The seven published policies decide as they did in release 0.1.0, in the queue and in admit-or-drop.

`decisions.json` was written by that release, with `python -m tests.released.test_decisions`. Never write
it with a later one: published figures rest on these decisions. The exceptions are seven runs on instances
with `within`, where room includes reach. They hold the decisions of `tests/support/plain_policies.py`.
"""

import json
from functools import cache
from hashlib import sha256
from pathlib import Path

import pytest

import ddcopt
from ddcopt import Instance
from tests.support.cases import CASES
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree

STORED = Path(__file__).with_name("decisions.json")
POLICIES = ("ff", "bf", "nulb", "nalb", "risa", "risa-bf", "score")
MODES = ("wait", "drop")


def all_different(instance):
    """The instance with no two pools and no two jobs alike, and with jobs that arrive over time."""
    pools = []
    for number, pool in enumerate(instance.datacenter.pools):
        changes = {"capacity": float(pool.capacity) + number * 7 % 11 / 1000}
        if pool.kind == "cpu":
            changes |= {"speed": 1 + number * 5 % 13 / 100, "local_latency": 80 + number * 3 % 7}
        pools.append(pool.replace(**changes))
    jobs = [
        job.replace(demand={**job.demand, "cpu": float(job.demand["cpu"]) - number / 1000}, release=number)
        for number, job in enumerate(instance.jobs)
    ]
    datacenter = instance.datacenter.replace(pools=pools)
    return Instance(name=f"{instance.name}-unequal", datacenter=datacenter, jobs=jobs)


@cache
def instances(mode):
    found = [random_instance(seed, jobs=14, precedence=mode == "wait") for seed in range(100, 130)]
    found += [thin_tree(seed) for seed in range(3)]
    for family in ("cxl", "dredbox", "risa"):
        medium, large = (ddcopt.load(CASES / f"bench/{family}-{jobs}-1.json") for jobs in (30, 100))
        found += [medium, large, all_different(medium)]
    return found


def decisions(instance, policy, mode):
    """The makespan, the dropped and rescued jobs, and a digest of every start, placement and cause."""
    try:
        run = ddcopt.simulate(instance, policy, mode)
    except ddcopt.InputError:
        return "infeasible"
    rows = [(r.job, r.start, r.end, sorted(r.pools.items()), float(r.remote_share)) for r in run.schedule]
    digest = sha256(json.dumps([sorted(rows), sorted(run.dropped.items())]).encode()).hexdigest()
    return f"{run.makespan} {len(run.dropped)} {run.rescued} {digest[:10]}"


def all_decisions(policy, mode):
    return {instance.name: decisions(instance, policy, mode) for instance in instances(mode)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("policy", POLICIES)
def test_a_published_policy_decides_as_released(policy, mode):
    assert all_decisions(policy, mode) == json.loads(STORED.read_text())[f"{policy} {mode}"]


if __name__ == "__main__":
    runs = {f"{policy} {mode}": all_decisions(policy, mode) for policy in POLICIES for mode in MODES}
    STORED.write_text(json.dumps(runs, indent=1) + "\n")
