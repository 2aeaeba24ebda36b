import random
from decimal import Decimal

from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.problem.lookalikes import fastest_durations, lookalikes
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem
from tests.support.random_instances import random_instance


def allowed(problem, shape):
    return [
        (each.split.share, each.pools, each.pace.speed, each.pace.latency)
        for each in placements_of(problem).every(shape)
    ]


def with_resized_copies(instance, rng):
    def resized(amounts):
        return {kind: amount * rng.choice([6, 9, 10, 10, 11]) / 10 for kind, amount in amounts.items()}

    jobs = [
        job.replace(
            name=f"{job.name}-{copy}", after=(), demand=resized(job.demand), bandwidth=resized(job.bandwidth)
        )
        for job in instance.jobs
        for copy in range(8)
    ]
    return instance.replace(jobs=jobs)


def test_lookalikes_have_the_same_placements_and_durations():
    shared = 0
    for seed in range(40):
        problem = Problem(with_resized_copies(random_instance(seed), random.Random(seed)))
        for shape, first in zip(problem.shapes, lookalikes(problem), strict=True):
            shared += shape is not first
            assert allowed(problem, shape) == allowed(problem, first), seed
        one_by_one = map(placements_of(problem).least_duration, range(len(problem.jobs)))
        assert fastest_durations(problem) == list(one_by_one)
    assert shared > 100


def test_a_thousandth_of_memory_parts_two_shapes_exactly_where_it_matters():
    pools = [
        Pool(name="host", kind="cpu", capacity=1, parent="rack", local_memory=0.011),
        Pool(name="bare", kind="cpu", capacity=1, parent="rack"),
        Pool(name="far", kind="memory", capacity=0.023, parent="rack"),
    ]
    site = Datacenter(switches=[Switch(name="rack")], pools=pools, remote_shares=[0, 0.3, 0.75, 1])
    jobs = [Job(name=f"j{n}", work=1, demand={"cpu": 1, "memory": Decimal(n) / 1000}) for n in range(1, 90)]
    problem = Problem(Instance(datacenter=site, jobs=jobs))
    firsts = lookalikes(problem)
    assert [allowed(problem, shape) for shape in problem.shapes] == [
        allowed(problem, each) for each in firsts
    ]
    assert len(set(firsts)) < 12
