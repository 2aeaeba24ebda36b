"""The optimum by exhaustion. It has its own reading of the rules, and uses neither checker nor tables."""

from functools import cache
from itertools import combinations_with_replacement, product
from math import inf, prod

from ddcopt import ScheduledJob
from ddcopt.problem.result import Worker
from tests.support.plain_rules import PlainSite
from tests.support.random_instances import random_instance


def allowed_placements(instance, job):
    """(row starting at 0, load by resource) for each allowed placement, and nothing else.

    The workers of a gang come in one of their orders.
    """
    site = PlainSite(instance.datacenter)
    for workers in combinations_with_replacement(_workers(site, job), job.workers):
        if not job.share_hosts and len({worker.pools.get("cpu") for worker in workers}) < job.workers:
            continue
        placement = {"workers": workers} if job.workers > 1 else dict(workers[0])
        row = ScheduledJob(job=job.name, start=0, end=0, **placement)
        loads = site.holdings(job, row)
        if all(load <= site.capacity[resource] for resource, load in loads.items()):
            yield row.replace(end=site.duration(job, row)), loads


def _workers(site, job):
    for share in sorted(set(site.shares)) if "memory" in job.demand else [0]:
        kinds = [kind for kind in job.demand if kind != "memory" or share]
        choices = [[name for name, pool in site.pools.items() if pool.kind == kind] for kind in kinds]
        for names in product(*choices):
            pools = dict(zip(kinds, names, strict=True))
            if site.may_use(job, pools):
                worker = Worker(pools=pools, remote_share=share)
                if job.max_latency is None or site.latency(job, worker) <= job.max_latency:
                    yield worker


def brute_force(instance):
    """The least makespan, or None if the instance is infeasible.

    Some optimal schedule starts every job at a release or at another job's end, so it is enough to try the
    jobs in every order of rising start, in every placement, each as early as it fits.
    """
    capacity = PlainSite(instance.datacenter).capacity
    options = [
        sorted({(row.end, tuple(sorted(loads.items()))) for row, loads in allowed_placements(instance, job)})
        for job in instance.jobs
    ]
    if not all(options):
        return None
    number = {job.name: index for index, job in enumerate(instance.jobs)}
    after = [{number[name] for name in job.after} for job in instance.jobs]
    release = [job.release for job in instance.jobs]
    best, seen = inf, set()

    def earliest(job, ends, now):
        """No later than the job can start, whatever the resources."""
        ready = (ends[o] if o in ends else earliest(o, ends, now) + options[o][0][0] for o in after[job])
        return max(now, release[job], *ready)

    def extend(ends, running, now):
        nonlocal best
        state = (frozenset(ends), running, now)
        if state in seen:
            return
        seen.add(state)
        ready = {job: earliest(job, ends, now) for job in range(len(options)) if job not in ends}
        least = max([0, *ends.values(), *(start + options[job][0][0] for job, start in ready.items())])
        if least >= best:
            return
        if not ready:
            best = least
            return
        free = {}
        for moment in sorted({*ready.values(), *(end for end, _, _ in running)}):
            free[moment] = dict(capacity)
            for resource, amount in (load for end, _, loads in running if end > moment for load in loads):
                free[moment][resource] -= amount
        for job in ready:
            for duration, loads in options[job] if after[job] <= ends.keys() else ():
                start = next(
                    moment
                    for moment, room in free.items()
                    if moment >= ready[job] and (not duration or all(v <= room[r] for r, v in loads))
                )
                if max(least, start + duration) < best:
                    held = {*running, (start + duration, job, loads)}
                    extend(ends | {job: start + duration}, frozenset(h for h in held if h[0] > start), start)

    extend({}, frozenset(), 0)
    return best


@cache
def solved_random_instance(seed, **options):
    """A random instance and its optimum. The more placements its jobs have, the fewer jobs it keeps."""
    instance = random_instance(seed, **options)
    while prod(len(list(allowed_placements(instance, job))) or 1 for job in instance.jobs) > 3000:
        instance = random_instance(seed, **options | {"jobs": len(instance.jobs) - 1})
    return instance, brute_force(instance)
