"""The area bound alone, against brute force."""

import pytest

import ddcopt
from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.bounds.certificate import area_certificate, verify_certificate
from ddcopt.bounds.critical_path import critical_path
from ddcopt.bounds.fluid import area_bound
from ddcopt.problem.tables import Problem
from tests.support.cases import on_one_pool
from tests.support.gangs import feasible_gang_cases
from tests.support.runs import feasible_cases


@pytest.mark.parametrize(("cases", "seeds"), [(feasible_cases, 150), (feasible_gang_cases, 80)])
def test_it_is_sound_and_sees_more_than_the_critical_path(cases, seeds):
    gains = 0
    for instance, optimum in cases(range(seeds)):
        problem = Problem(instance)
        bound = area_bound(problem)
        assert bound <= optimum, instance.name
        assert verify_certificate(problem, area_certificate(bound)) == []
        assert verify_certificate(problem, area_certificate(bound + 1))
        gains += bound > critical_path(problem)
    assert gains >= 3


def test_work_that_is_released_late_cannot_be_done_early():
    assert area_bound(Problem(on_one_pool(2, (1, 1), *[(10, 1, 100)] * 6))) == 130


@pytest.mark.parametrize(
    ("speed", "remote_latency", "job", "bound"),
    [
        (2, 100, {"demand": {"cpu": 8}}, 30),
        (0.5, 100, {"demand": {"cpu": 4}, "workers": 2, "share_hosts": True}, 120),
        (0.5, 100, {"demand": {"licence": 1}}, 60),  # without a host, the speed is 1
        (1, 100, {"demand": {"cpu": 1, "memory": 4}, "sensitivity": 0.1}, 38),
        (1, 10, {"demand": {"cpu": 1, "memory": 4}, "sensitivity": 0.1}, 32),  # remote memory is the faster
    ],
)
def test_it_counts_speeds_workers_stalls_and_both_sorts_of_memory(speed, remote_latency, job, bound):
    host = {"capacity": 8, "speed": speed, "local_memory": 4, "local_latency": 50}
    pools = [
        Pool(name="host", kind="cpu", parent="rack", **host),
        Pool(name="far", kind="memory", capacity=4, parent="rack"),
        Pool(name="licence", kind="licence", capacity=1),
    ]
    site = Datacenter(switches=[Switch(name="rack", latency=remote_latency)], pools=pools)
    jobs = [Job(name=f"j{number}", work=20, **job) for number in range(3)]
    assert area_bound(Problem(Instance(datacenter=site, jobs=jobs))) == bound


def test_a_solve_with_no_time_has_it_with_a_certificate():
    instance = on_one_pool(10, *[(10, 6)] * 5)
    result = ddcopt.solve(instance, time_limit=1e-9)
    assert (result.lower_bound, result.bound_source) == (30, "area")
    assert result.certificate == {"kind": "area", "bound": 30}
    assert ddcopt.check(instance, result, strict=True) == []
    refuted = ddcopt.solve(instance, objective="flow", finish_by=29, time_limit=1e-9)
    assert refuted.status == "infeasible"
    assert ddcopt.check(instance, refuted, strict=True) == []
