"""Room includes reach: every policy passes over a server whose own pools are taken."""

from itertools import product

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.problem.pool_sets import flags_of
from ddcopt.simulation import steps
from ddcopt.simulation.queue_filter import QueueFilter
from tests.heuristics.test_policies import assert_same_decisions
from tests.support.gpu_servers import gpu_servers


def last_fit(job, free):
    """A user's policy, which knows nothing of `within`."""
    return free.by_rising_share(job, lambda request, free: request.choose(lambda pools: pools[-1]))


EVERY_POLICY = [*POLICY_NAMES, "align", "guided", last_fit]


def servers(*demands, cores=(64, 64), gpus=(1, 1)):
    """A rack of servers with their own GPUs, and a job of 100 s for each (cores, GPUs)."""
    switches = [Switch(name="rack", level="rack")]
    pools = []
    for number, (core_count, gpu_count) in enumerate(zip(cores, gpus, strict=True)):
        server = f"server{number}"
        switches.append(Switch(name=server, parent="rack"))
        pools.append(Pool(name=f"host{number}", kind="cpu", capacity=core_count, parent=server))
        pools.append(
            Pool(name=f"gpu{number}", kind="accelerator", capacity=gpu_count, parent=server, within=server)
        )
    jobs = [
        Job(name=f"j{number}", work=100, demand={"cpu": core_count, "accelerator": gpu_count})
        for number, (core_count, gpu_count) in enumerate(demands)
    ]
    return Instance(datacenter=Datacenter(switches=switches, pools=pools), jobs=jobs)


@pytest.mark.parametrize("policy", EVERY_POLICY)
def test_two_servers_in_a_rack_run_two_jobs_at_once(policy):
    instance = servers((1, 1), (1, 1))
    result = ddcopt.solve(instance, policy)
    assert (result.makespan, result.rescued) == (100, 0)
    assert ddcopt.simulate(instance, policy).dropped == {}


@pytest.mark.parametrize("policy", EVERY_POLICY)
def test_free_gpus_on_a_server_without_free_cores_are_passed_over(policy):
    instance = servers((8, 1), cores=(4, 64, 4), gpus=(1, 1, 1))
    result = ddcopt.solve(instance, policy)
    assert (result.schedule[0].pools, result.rescued) == ({"cpu": "host1", "accelerator": "gpu1"}, 0)


@pytest.mark.parametrize("policy", EVERY_POLICY)
def test_the_cause_is_the_first_kind_out_of_reach_of_those_before_it(policy):
    instance = servers((65, 1), (1, 3), (8, 2), cores=(64, 4), gpus=(1, 2))
    assert ddcopt.simulate(instance, policy).dropped == {
        "j0": "cpu",
        "j1": "accelerator",
        "j2": "accelerator",
    }


@pytest.mark.parametrize("on_block", ["drop", "wait"])
@pytest.mark.parametrize("policy", POLICY_NAMES)
def test_every_decision_and_cause_is_that_of_the_plain_reading(policy, on_block):
    for seed in range(12):
        assert assert_same_decisions(gpu_servers(seed), policy, on_block)


@pytest.mark.parametrize("policy", ["align", "guided(rehearsals=0)"])
def test_our_own_policies_drop_a_job_only_if_no_placement_is_usable(policy):
    decisions = (step for seed in range(12) for step in steps(gpu_servers(seed), policy))
    assert {(step.placement is not None, has_usable_choice(step)) for step in decisions} == {
        (True, True),
        (False, False),
    }


def has_usable_choice(step):
    return any(next(request.usable_choices(), None) for request in step.free.requests(step.job))


def test_a_pool_has_room_exactly_when_it_is_part_of_a_whole_choice():
    for step in (step for seed in range(8) for step in steps(gpu_servers(seed), "bf")):
        for request in step.free.requests(step.job):
            room = {kind: request.pools_with_room(kind) for kind in request.kinds}
            whole = [
                pools
                for pools in product(*room.values())
                if all(
                    pool in request.pools_with_room(kind, {"cpu": pools[0]})
                    for kind, pool in zip(room, pools, strict=True)
                )
            ]
            assert set().union(*whole) == set().union(*room.values())


def shapes_that_pass_the_filter(step):
    ledger = step.free._ledger
    shapes = len(ledger.problem.shapes)
    passed = flags_of(QueueFilter(ledger).hopeful((1 << shapes) - 1), shapes).tolist()
    ledger.hopeful = (-1, [])  # so that the policy and the tests go on without the filter
    return passed


def test_the_queue_filter_holds_back_a_job_whose_cores_and_gpus_are_on_different_servers():
    instance = servers((8, 2), (8, 1), (4, 2), cores=(64, 4), gpus=(1, 2))
    assert shapes_that_pass_the_filter(next(steps(instance, "ff"))) == [False, True, True]


def test_the_queue_filter_holds_back_no_job_that_has_a_usable_placement():
    held_back = 0
    for step in (step for seed in range(20) for step in steps(gpu_servers(seed), "risa")):
        problem = step.free._problem
        shape = problem.shape_of[problem.job_index[step.job.name]]
        if not shapes_that_pass_the_filter(step)[shape.number]:
            assert not has_usable_choice(step)
            held_back += 1
    assert held_back >= 50
