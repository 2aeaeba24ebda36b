"""An instance in which every node and every job differs from the others."""

import random


def perturbed(instance, seed, spread):
    """Each amount, speed and latency is moved by up to `spread` of itself."""
    rng = random.Random(seed)

    def moved(value):
        return round(float(value) * rng.uniform(1 - spread, 1 + spread), 3)

    def changed(part, fields):
        present = [field for field in fields if getattr(part, field) and field in part.model_fields_set]
        return part.replace(**{field: moved(getattr(part, field)) for field in present})

    links = ("bandwidth", "background", "latency")
    own = ("capacity", "local_memory", "speed", "local_latency")
    site = instance.datacenter.replace(
        pools=[changed(pool, links + own) for pool in instance.datacenter.pools],
        switches=[changed(switch, links) for switch in instance.datacenter.switches],
    )
    jobs = []
    for job in instance.jobs:
        amounts = {
            f: {kind: moved(v) for kind, v in getattr(job, f).items()} for f in ("demand", "bandwidth")
        }
        if job.hot_share and job.hot_access > job.hot_share * 2:
            amounts["hot_share"] = moved(job.hot_share)
        jobs.append(changed(job, ["max_latency"]).replace(**amounts))
    return instance.replace(datacenter=site, jobs=jobs)
