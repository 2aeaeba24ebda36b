"""`align`: the dot product of demand and free capacity decides the order and the pools."""

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.simulation import steps
from tests.support.cases import on_one_pool
from tests.support.random_instances import random_instance
from tests.support.thin_trees import thin_tree


def placed(pools, *jobs):
    """The pools of the last job. The jobs arrive one by one, and all run together."""
    pools = [Pool(parent="rack", **fields) for fields in pools]
    site = Datacenter(switches=[Switch(name="rack")], pools=pools, remote_shares=[0, 1])
    listed = [Job(name=f"j{n}", work=99, release=n, **fields) for n, fields in enumerate(jobs)]
    return ddcopt.solve(Instance(datacenter=site, jobs=listed), "align").schedule[-1].pools


def test_the_pool_with_the_most_left_wins_among_equal_ones():
    hosts = [{"name": name, "kind": "cpu", "capacity": 8} for name in "ab"]
    assert placed(hosts, {"demand": {"cpu": 1}}) == {"cpu": "a"}
    assert placed(hosts, {"demand": {"cpu": 1}}, {"demand": {"cpu": 1}}) == {"cpu": "b"}


@pytest.mark.parametrize(("cores", "memory", "host"), [(2, 1, "a"), (1, 2, "b")])
def test_local_memory_is_a_resource(cores, memory, host):
    """The first two jobs leave a with more cores, and b with more memory."""
    hosts = [{"name": name, "kind": "cpu", "capacity": 8, "local_memory": 8} for name in "ab"]
    demands = [{"cpu": 1, "memory": 5}, {"cpu": 5, "memory": 1}, {"cpu": cores, "memory": memory}]
    assert placed(hosts, *({"demand": demand} for demand in demands)) == {"cpu": host}


@pytest.mark.parametrize(("rate", "pool"), [(0, "a"), (4, "b")])
def test_an_uplink_is_a_resource(rate, pool):
    """The first two jobs leave a with more memory, and b with more bandwidth."""
    pools = [{"name": name, "kind": "memory", "capacity": 10, "bandwidth": 10} for name in "ab"]
    jobs = [
        {"demand": {"cpu": 1, "memory": memory}, "bandwidth": {"memory": flow}}
        for memory, flow in ((1, 5), (3, 0), (1, rate))
    ]
    assert placed([{"name": "host", "kind": "cpu", "capacity": 8}, *pools], *jobs)["memory"] == pool


def test_the_best_aligned_job_goes_first_whatever_its_length():
    result = ddcopt.solve(on_one_pool(4, (50, 3), (1, 4)), "align")
    assert [row.start for row in result.schedule] == [1, 0]
    assert result.options["used_durations"] is False


@pytest.mark.parametrize("policy", ["align", "guided(rehearsals=0)"])
def test_a_job_is_refused_only_if_no_placement_is_usable(policy):
    answers = []
    for instance in [*map(thin_tree, range(4)), *(random_instance(s, 10, False) for s in range(30))]:
        for step in steps(instance, policy):
            choices = (chosen for r in step.free.requests(step.job) for chosen in r.usable_choices())
            answers.append(step.placement is not None)
            assert answers[-1] == (next(choices, None) is not None)
    assert 50 < sum(answers) < len(answers) - 50
