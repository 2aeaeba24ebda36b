"""Pools that list hosts and switches in `within`: placements, twins and policies against plain readings."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

import ddcopt
from ddcopt import Datacenter, InputError, Instance, Pool
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import Rounding, rounded_problem
from ddcopt.problem.tables import Problem, row_of
from ddcopt.problem.topology import NONE, Topology
from tests.heuristics.test_policies import assert_same_decisions
from tests.support.brute_force import allowed_placements
from tests.support.cabled_sites import cabled_site


def test_the_allowed_placements_are_those_of_the_plain_reading():
    for instance in (cabled_site(seed, jobs=1) for seed in range(25)):
        problem = Problem(instance)
        listed = placements_of(problem).every(problem.shapes[0])
        found = [row_of(problem, 0, problem.book(0, 0, footprint)) for footprint in listed]
        expected = [row for row, _ in allowed_placements(instance, instance.jobs[0])]
        keys = [
            sorted((row.end, row.remote_share, sorted(row.pools.items())) for row in rows)
            for rows in (found, expected)
        ]
        assert keys[0] == keys[1], instance.name


def redrawn(topology, pools, rng):
    """The pools after each node on the way to them is replaced by any twin, as the search does it."""
    image = {NONE: NONE}
    for node in dict.fromkeys(node for pool in pools for node in reversed(topology.lineage[pool])):
        siblings = topology.children[image[topology.parent[node]]]
        twins = [other for other in siblings if topology.orbit[other] == topology.orbit[node]]
        image[node] = rng.choice([twin for twin in twins if twin not in image.values()])
    return tuple(image[pool] for pool in pools)


@pytest.mark.parametrize("rounding", [Rounding(), Rounding(1000, None)])
def test_twins_drawn_level_by_level_keep_a_placement_allowed_and_each_class_is_listed_once(rounding):
    rng = Random(0)
    moved = 0
    for seed in range(120):
        problem = rounded_problem(Problem(cabled_site(seed, jobs=1)), rounding, relax=True)
        topology = problem.topology
        every = {(f.split, f.pools) for f in placements_of(problem).every(problem.shapes[0])}
        for split, pools in sorted(every, key=lambda placement: (placement[0].share, placement[1])):
            other = redrawn(topology, pools, rng)
            assert (split, other) in every, seed
            moved += other != pools
        classes = [(f.split, f.pools) for f in placements_of(problem).classes(problem.shapes[0])]
        expected = {class_of(topology, *placement) for placement in every}
        assert Counter(class_of(topology, *placement) for placement in classes) == Counter(expected), seed
    assert moved > 300


def class_of(topology, split, pools):
    turns = [len(topology.lineage[topology.turn(*pair)]) for pair in combinations(pools, 2)]
    return split, *(topology.orbit[pool] for pool in pools), *turns


def racks(*wirings, hosts="abcd"):
    """A rack for each list of devices, and a device for each string of hosts."""
    switches = [{"name": "core"}]
    pools = []
    for rack, devices in zip("RST", wirings, strict=False):
        switches.append({"name": rack, "parent": "core"})
        pools += [{"name": rack + host, "parent": rack, "kind": "cpu", "capacity": 1} for host in hosts]
        for number, reach in enumerate(devices):
            device = {"name": f"{rack}{number}", "parent": rack, "kind": "memory", "capacity": 1}
            pools.append(device | {"within": [rack + host for host in reach]})
    return Datacenter(switches=switches, pools=pools)


@pytest.mark.parametrize(
    ("wirings", "groups"),
    [
        ([["ab", "bc", "cd", "da"]], []),  # only turning the whole ring keeps it
        ([["ab", "cd"]], ["Ra Rb", "Rc Rd"]),  # the devices can be exchanged only along with their hosts
        ([["abc", "cba"]], ["Ra Rb Rc", "R0 R1"]),
        ([["ab", "bc"], ["ba", "bc"]], ["Ra Sa", "Rb Sb", "Rc Sc", "Rd Sd", "R0 S0", "R1 S1", "R S"]),
        ([["ab", "bc"], ["ab", "cd"]], ["Sa Sb", "Sc Sd"]),
    ],
)
def test_which_nodes_are_twins(wirings, groups):
    topology = Topology(racks(*wirings))
    by_first = {}
    for node, first in zip(topology.nodes, topology.orbit, strict=True):
        by_first.setdefault(first, []).append(node.name)
    assert [" ".join(names) for names in by_first.values() if len(names) > 1] == groups


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_every_decision_and_cause_is_that_of_the_plain_reading(policy, on_block):
    assert sum(assert_same_decisions(cabled_site(seed, jobs=9), policy, on_block) for seed in range(3)) >= 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"within": []}, "within: must list at least one"),
        ({"within": ["Ra", 3]}, "within: must be a name or a list of names"),
        ({"within": ["Raa"]}, "within 'Raa' is not the name of a switch or a cpu pool; did you mean 'Ra'"),
        ({"within": ["R0"]}, "within 'R0' is a pool of kind 'memory'"),
        ({"within": ["Ra", "alone"]}, "within 'alone' lies in another tree"),
        ({"within": "Ra"}, "write other switches and cpu pools as a list"),
        ({"within": ["Ra"], "parent": None}, "give it a parent"),
    ],
)
def test_a_wrong_list_is_named(fields, message):
    site = racks(["ab"])
    gpu = {"name": "gpu", "parent": "R", "kind": "gpu", "capacity": 1} | fields
    with pytest.raises(InputError, match=message):
        site.replace(pools=[*site.pools, Pool(name="alone", kind="cpu", capacity=1), gpu])


def test_a_list_survives_a_file_and_a_name_stays_a_name(tmp_path):
    instance = Instance(datacenter=racks(["ab"]), jobs=[])
    instance.write(tmp_path / "site.json")
    loaded = ddcopt.load(tmp_path / "site.json")
    device = loaded.datacenter.pools[-1]
    assert (device.within, device.within_names, loaded.digest) == (
        ("Ra", "Rb"),
        ("Ra", "Rb"),
        instance.digest,
    )
    assert (device.replace(within="R").within, device.replace(within="R").within_names) == ("R", ("R",))
    assert device.replace(within=None).within_names == ()
