"""The best-first search for the fastest usable placement, against trying every placement."""

import cProfile
import pstats
from itertools import product
from random import Random

import pytest

from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.lookalikes import fastest_durations
from ddcopt.problem.placements import fastest_usable
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree
from tests.support.unequal_instances import unequal_instance


def serves(topology, pool, host):
    return topology.within[pool] == NONE or (host != NONE and topology.within[pool] in topology.lineage[host])


def usable_footprints(ledger, job):
    problem, topology = ledger.problem, ledger.topology
    for split in problem.shape_of[job].splits:
        for pools in product(*(topology.pools_of_kind.get(kind, ()) for kind in split.kinds)):
            host = pools[0] if split.has_cpu else NONE
            in_one_tree = len({topology.tree[pool] for pool in pools} - {NONE}) <= 1
            if in_one_tree and all(
                problem.has_labels(split.job, p) and serves(topology, p, host) for p in pools
            ):
                footprint = problem.footprint(split, pools)
                fits = all(amount <= ledger.free[resource] for resource, amount in footprint.uses.items())
                if fits and footprint.pace.within_limit:
                    yield footprint


@pytest.mark.parametrize(
    "instances",
    [
        lambda: (random_instance(seed, jobs=12) for seed in range(150)),
        lambda: map(thin_tree, range(12)),
        lambda: map(unequal_instance, range(8)),
        lambda: (unequal_instance(seed, racks=11, hosts=1, jobs=40, differ=["speed"]) for seed in range(3)),
    ],
)
def test_it_is_the_first_of_the_fastest_while_jobs_come_and_go(instances):
    outcomes = set()
    for problem in map(Problem, instances()):
        ledger, held, rng = Ledger(problem), [], Random(0)
        for job in range(len(problem.jobs)):
            usable = list(usable_footprints(ledger, job))
            expected = min(usable, key=lambda option: problem.duration(job, option.pace), default=None)
            assert fastest_usable(ledger, job) == expected, (problem.instance.name, job)
            outcomes.add(expected is None)
            if usable:
                held.append(rng.choice(usable).uses)
                ledger.take(held[-1])
            elif held:
                ledger.give_back(held.pop(0))
    assert outcomes == {True, False}


def test_the_work_for_a_job_does_not_grow_with_the_pools():
    """Python calls stand in for time, which a shared machine cannot measure."""

    def calls(racks):
        problem = Problem(unequal_instance(1, racks, hosts=10, jobs=600, differ=["speed"]))
        ledger = Ledger(problem)
        for job in range(100):
            fastest_usable(ledger, job)
        with cProfile.Profile() as profile:
            assert explain_infeasibility(problem) is None and fastest_durations(problem)
        assert "orbit" not in vars(problem.topology)
        return pstats.Stats(profile).total_calls

    assert calls(racks=80) < 1.5 * calls(racks=8)
