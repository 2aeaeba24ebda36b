from itertools import product
from math import inf

import pytest

import ddcopt
from ddcopt.simulation import steps
from tests.support.cases import two_jobs
from tests.support.random_instances import random_instance


@pytest.fixture
def beside_train():
    """The moment at which etl is offered: train has 32 cores, all local memory and 100 Gb/s."""
    run = steps(two_jobs(), "risa")
    next(run)
    return next(run)


def test_the_view_shows_what_running_jobs_leave(beside_train):
    free = beside_train.free
    assert (free.amount("host"), free.local_memory("host"), free.amount("cxl")) == (32, 0, 384)
    assert (free.bandwidth("host", "cxl"), free.bandwidth("host", "host")) == (156, inf)
    assert (free.now, free.racks, free.rack_of("cxl")) == (0, ("rack0",), "rack0")
    assert free.distances("host") == {"host": 0, "cxl": 2}
    assert free.to_frame()["free_uplink"].tolist() == [156, 156]


def test_a_request_prices_a_choice(beside_train):
    job, chosen = beside_train.job, {"cpu": "host", "memory": "cxl"}
    local, *_, remote = beside_train.free.requests(job)
    assert (local.kinds, local.lacking_kind()) == (("cpu",), "cpu")
    assert (remote.amount("memory"), remote.contention("memory")) == (64, 64 / 384)
    assert (remote.latency(chosen), remote.duration(job, chosen)) == (190, 79)
    assert remote.load_factor(chosen) == 100 / 256
    assert list(remote.usable_choices()) == [chosen]


def test_a_misspelt_name_gets_a_hint(beside_train):
    with pytest.raises(LookupError, match=r"no pool named 'hots'.*host"):
        beside_train.free.amount("hots")
    with pytest.raises(LookupError, match=r"no rack named 'rack'.*rack0"):
        beside_train.free.requests(beside_train.job)[-1].usable_choices("rack")


def test_a_dead_end_is_one_exactly_when_no_pool_can_join():
    verdicts = set()
    for instance in (random_instance(seed, jobs=10, precedence=False) for seed in range(60)):
        for step in steps(instance, "risa"):
            for request in step.free.requests(step.job):
                for kind in request.kinds:
                    verdicts |= set(dead_ends(request, kind))
    assert verdicts >= {None, "latency", "network"}


def dead_ends(request, kind):
    others = [other for other in request.kinds if other != kind]
    for names in product(*map(request.pools_with_room, others)):
        chosen = dict(zip(others, names, strict=True))
        together = all(name in request.pools_with_room(k, chosen) for k, name in chosen.items())
        if together and not request.obstacle(chosen):
            met = [request.obstacle(chosen | {kind: pool}) for pool in request.pools_with_room(kind, chosen)]
            expected = next(cause for cause in (None, "network", "latency", kind) if cause in [*met, kind])
            assert request.dead_end(kind, chosen) == expected
            yield expected


def test_a_policy_cannot_change_the_instance_through_the_view():
    def tamper(job, free):
        job.demand["cpu"] = 0

    with pytest.raises(ddcopt.PolicyError, match="TypeError on job train"):
        ddcopt.simulate(two_jobs(), tamper)
