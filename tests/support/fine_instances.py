"""Random instances whose amounts differ by less than a MILP solver's tolerance."""

import random
from decimal import Decimal

from ddcopt import Instance


def with_fine_amounts(instance, seed):
    """All amounts are 100,000 times as large, and some demands are then off by a thousandth."""
    rng, document = random.Random(seed), instance.to_dict()
    for node in (*document["datacenter"].get("switches", ()), *document["datacenter"]["pools"]):
        for field in {"capacity", "local_memory", "bandwidth", "background"} & node.keys():
            node[field] *= 100_000
    for job in document["jobs"]:
        for loads in (job.get("demand", {}), job.get("bandwidth", {})):
            for kind in loads:
                loads[kind] = loads[kind] * 100_000 + Decimal(rng.choice(["0", "0", "0.001", "-0.001"]))
    return Instance(**document)
