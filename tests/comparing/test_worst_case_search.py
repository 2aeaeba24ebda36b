"""The search's cheap evidence is sound, and its jobs suit any data centre."""

from itertools import islice
from random import Random

import pytest

import ddcopt
import ddcopt.comparing.worst_case_search as packing
from ddcopt.comparing.worst_case_search import JobSpace, WorstCaseSearch, two_racks
from ddcopt.heuristics.lookup import BUILT_IN, find_policy
from ddcopt.problem.tables import Problem
from tests.support.brute_force import brute_force
from tests.support.random_instances import random_instance


@pytest.mark.parametrize("most_placements", [1, 40])
@pytest.mark.parametrize("seed", range(15))
def test_a_packing_is_never_shorter_than_the_optimum(seed, most_placements, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_PLACEMENTS", most_placements)
    space, rng, catalogue = JobSpace(random_instance(seed).datacenter), Random(seed), packing.PlacementCache()
    feasible = []
    for code in [*(space.draw(rng) for _ in range(12)), space.plainest()]:
        alone = space.instance([code])
        modes = catalogue.modes(Problem(alone), 0)
        assert (modes[0][0] if modes else None) == brute_force(alone)
        feasible += [code] * bool(modes)
    problem = Problem(space.instance((feasible * 3)[:3]))
    modes = [catalogue.modes(problem, job) for job in range(3)]
    lengths = [
        packing.pack(problem.capacity, modes, [packing.random_hint(rng) for _ in modes]) for _ in range(30)
    ]
    assert min(lengths) >= brute_force(problem.instance)


def test_a_packing_waits_for_a_faster_placement_only_if_that_ends_sooner():
    on_fast, on_slow = ((0, 1),), ((1, 1),)
    hints = [packing.PackingHint(0, 0), packing.PackingHint(1, 0)]
    assert packing.pack([1, 1], [[(2, [on_fast])], [(2, [on_fast]), (5, [on_slow])]], hints) == 4
    assert packing.pack([1, 1], [[(2, [on_fast])], [(2, [on_fast]), (3, [on_slow])]], hints) == 3


@pytest.mark.parametrize("policy", BUILT_IN)
def test_each_built_in_policy_is_driven_to_a_ratio_of_1_8(policy):
    space = JobSpace(two_racks())
    search = WorstCaseSearch(space, find_policy(policy), None, 0, lambda: False)
    found = next(each for each in islice(search.candidates(search.first(8)), 6000) if each.ratio >= 1.8)
    instance = space.instance(found.codes)
    optimum = ddcopt.solve(instance, "cpsat", workers=1)
    assert optimum.status == "optimal"
    assert ddcopt.solve(instance, policy).makespan / optimum.makespan >= found.ratio


def test_jobs_use_what_the_data_centre_offers():
    pools = [
        ddcopt.Pool(name="host", kind="cpu", capacity=16, parent="rack", local_memory=8, local_latency=80),
        ddcopt.Pool(name="cxl", kind="memory", capacity=64, parent="rack", latency=50),
        ddcopt.Pool(name="gpu", kind="gpu", capacity=8, parent="rack", labels=["big"], bandwidth=24),
    ]
    space = JobSpace(ddcopt.Datacenter(switches=[ddcopt.Switch(name="rack", latency=150)], pools=pools))
    largest = space.job(tuple(len(field_number.values) - 1 for field_number in space.fields), "A")
    assert largest.demand == {"cpu": 16, "memory": 64, "gpu": 8}
    assert largest.bandwidth == {"memory": 24, "gpu": 24}
    assert (largest.requires, largest.max_latency) == ({"gpu": ("big",)}, 80)
    assert 0 < largest.sensitivity * 200 <= largest.work
    assert space.job(space.plainest(), "A") == ddcopt.Job(name="A", work=1, demand={"cpu": 2})
