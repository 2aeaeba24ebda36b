"""Runs for testing one part of a method alone."""

import random
from functools import cache

from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.backends.run import Options, Run
from ddcopt.problem.tables import Problem
from tests.support.brute_force import brute_force, solved_random_instance


def new_run(instance, **options):
    return Run(Problem(instance), Options(**{"time_limit": 600} | options))


def feasible_cases(seeds):
    """(instance, optimum) for each seed's random instance that has a schedule, and for a crowded one."""
    for seed in seeds:
        instance, optimum = solved_random_instance(seed)
        if optimum is not None:
            yield instance, optimum
        if seed % 3 == 0:
            yield solved_crowded_instance(seed)


@cache
def solved_crowded_instance(seed):
    """Jobs that queue for twin hosts, so that packing decides the makespan rather than one long job."""
    rng = random.Random(seed)
    host = {"kind": "cpu", "capacity": 8, "parent": "rack", "local_memory": 6, "bandwidth": 9}
    pools = [Pool(name=f"host{n}", **host) for n in range(rng.choice([1, 2]))]
    pools.append(Pool(name="pool", kind="memory", capacity=rng.choice([6, 9]), parent="rack", bandwidth=10))
    late = rng.random() < 0.3
    jobs = [
        Job(
            name=f"j{n}",
            work=rng.randint(3, 9),
            demand={"cpu": rng.randint(2, 6), "memory": rng.randint(2, 6)},
            bandwidth={"memory": rng.choice([0, 4, 6])},
            sensitivity=rng.choice([0, 0.02]),
            release=rng.choice([0, 4, 9]) * late,
        )
        for n in range(5)
    ]
    site = Datacenter(switches=[Switch(name="rack", latency=100)], pools=pools, remote_shares=[0, 1])
    instance = Instance(name=f"crowded-{seed}", datacenter=site, jobs=jobs)
    return instance, brute_force(instance)
