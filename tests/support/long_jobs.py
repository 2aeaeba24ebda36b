"""Seeded jobs that run for millions of ticks, as those of real traces do, and that queue for their pools."""

import random

from ddcopt import Datacenter, Instance, Job, Pool, Switch


def long_jobs(seed, jobs=6, longest=10**7):
    rng = random.Random(seed)
    speeds = [1, rng.choice([0.5, 0.8, 0.9])]
    pools = [
        Pool(name=f"host{n}", kind="cpu", capacity=rng.choice([16, 24]), speed=speed, parent="rack")
        for n, speed in enumerate(speeds)
    ]
    pools.append(Pool(name="gpus", kind="gpu", capacity=rng.choice([2, 4]), parent="rack"))
    listed = [
        Job(
            name=f"j{n}",
            work=rng.randint(longest // 3, longest),
            demand={"cpu": rng.randint(2, 12), "gpu": rng.choice([0.46, 1, 1])},
        )
        for n in range(jobs)
    ]
    site = Datacenter(switches=[Switch(name="rack")], pools=pools)
    return Instance(name=f"long-{seed}", datacenter=site, jobs=listed)
