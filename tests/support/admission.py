"""The best admission by exhaustion. It reads the rules through `plain_rules` alone."""

from functools import cache
from math import inf

from tests.support.brute_force import allowed_placements, solved_random_instance
from tests.support.fine_instances import with_fine_amounts
from tests.support.plain_rules import PlainSite


def brute_force_admission(instance):
    """The most admitted jobs, and then the fewest inter-rack placements."""
    site, jobs = PlainSite(instance.datacenter), sorted(instance.jobs, key=lambda job: job.release)
    options = [
        {
            (job.release + row.end, frozenset(loads.items() if row.end else ()), site.spans_racks(row))
            for row, loads in allowed_placements(instance, job)
        }
        for job in jobs
    ]
    best = (inf, inf)

    def extend(index, running, dropped, inter_rack):
        nonlocal best
        if (dropped, inter_rack) >= best:
            return
        if index == len(jobs):
            best = (dropped, inter_rack)
            return
        running, free = [held for held in running if held[0] > jobs[index].release], dict(site.capacity)
        for resource, amount in (load for _, loads in running for load in loads):
            free[resource] -= amount
        for end, loads, spans in options[index]:
            if all(amount <= free[resource] for resource, amount in loads):
                extend(index + 1, [*running, (end, loads)], dropped, inter_rack + spans)
        extend(index + 1, running, dropped + 1, inter_rack)

    extend(0, [], 0, 0)
    return len(jobs) - best[0], best[1]


def lopsided(instance):
    """Memory is short in the first rack and cores in the second, so that it pays to cross."""
    shrunk = {("r0", "memory"): 3, ("r1", "cpu"): 1}
    document = instance.to_dict()
    for pool in document["datacenter"]["pools"]:
        pool["capacity"] = shrunk.get((pool["name"][:2], pool["kind"]), pool["capacity"])
    document["datacenter"]["remote_shares"] = [1]
    return type(instance)(**document)


@cache
def solved_admission(seed, fine=False):
    """A random instance in which each job has a later twin, so that some must be dropped, and its optimum."""
    instance = solved_random_instance(seed, precedence=False, jobs=3)[0]
    twins = [
        job.replace(name=f"{job.name}-again", release=job.release + (seed + number) % 4)
        for number, job in enumerate(instance.jobs)
    ]
    instance = instance.replace(jobs=[*instance.jobs, *twins])
    instance = lopsided(instance) if seed % 2 else instance
    instance = with_fine_amounts(instance, seed) if fine else instance
    return instance, brute_force_admission(instance)
