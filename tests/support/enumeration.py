"""The optimum of any objectives by exhaustion. It reads the rules through `plain_rules` alone."""

import random
from collections import Counter
from decimal import Decimal
from functools import cache, reduce
from math import inf, prod
from operator import le, or_, sub

from ddcopt import Datacenter, Instance, Job, Pool, Switch
from ddcopt.simulation import Energy
from tests.support.brute_force import allowed_placements
from tests.support.plain_rules import PlainSite, placement_cost, waiting_cost
from tests.support.random_instances import random_instance

SUMS = ("flow", "late", "inter-rack", "latency", "energy")
BY_PLACEMENT = ("inter-rack", "latency", "energy")
WEIGHTED = ("flow", "late", "tardiness", "slowdown")


@cache
def optimum(instance, objectives, finish_by=None):
    """The least values of the objectives, the first before the second; None if no schedule ends in time.

    No objective gains from a later end, so it tries the jobs in every order of rising start, in every
    placement, each as early as it fits.
    """
    jobs = instance.jobs
    number = {job.name: index for index, job in enumerate(jobs)}
    capacity, options = _unbeaten_options(
        instance, tuple(name for name in objectives if name in BY_PLACEMENT)
    )
    after = [{number[name] for name in job.after} for job in jobs]
    best, seen = (inf,), set()

    @cache
    def cost_of_end(name, job, end):
        return end if name == "makespan" else waiting_cost(name, jobs[job], end, instance.tick)

    @cache
    def costs(job, option, start):
        duration, _, fixed = options[job][option]
        return tuple(
            fixed[name] if name in fixed else cost_of_end(name, job, start + duration) for name in objectives
        )

    def added(so_far, more):
        pairs = zip(objectives, so_far, more, strict=True)
        return tuple(max(a, b) if name == "makespan" else a + b for name, a, b in pairs)

    @cache
    def least_costs(job, start):
        return tuple(map(min, zip(*(costs(job, n, start) for n in range(len(options[job]))), strict=True)))

    def extend(ends, running, now, so_far):
        nonlocal best
        waiting, least = [job for job in range(len(jobs)) if job not in ends], so_far
        for job in waiting:
            least = added(least, least_costs(job, max(now, jobs[job].release)))
        state = (frozenset(ends), running, now, so_far)
        if least >= best or state in seen:
            return
        seen.add(state)
        if not waiting:
            best = so_far
            return
        rooms = [(inf, capacity)]  # what is free until each end, the latest first
        for end, job, option in sorted(running, reverse=True):
            rooms.append((end, tuple(map(sub, rooms[-1][1], options[job][option][1]))))
        moves = []
        least = so_far
        for job in waiting:
            ready = max(now, jobs[job].release, *(ends.get(other, 0) for other in after[job]))
            own = []
            for option, (duration, loads, _) in enumerate(options[job]):
                start = next((max(ready, end) for end, room in rooms if not all(map(le, loads, room))), ready)
                if finish_by is None or start + duration <= finish_by:
                    own.append((costs(job, option, start), start, start + duration, job, option))
            if not own:
                return
            least = added(least, map(min, zip(*(move[0] for move in own), strict=True)))
            moves += own if after[job] <= ends.keys() else []
        for cost, start, end, job, option in sorted(moves, key=lambda move: move[1:3]):
            if least < best:
                held = frozenset(h for h in {*running, (end, job, option)} if h[0] > start)
                extend(ends | {job: end}, held, start, added(so_far, cost))

    if all(options):
        extend({}, frozenset(), 0, (0,) * len(objectives))
    return None if best == (inf,) else best


@cache
def _unbeaten_options(instance, objectives):
    """The capacities of the resources that can run short, and each job's (duration, loads on them, costs).

    An option is left out if another lasts no longer, holds no more and costs no more.
    """
    site = PlainSite(instance.datacenter)
    listed = [list(allowed_placements(instance, job)) for job in instance.jobs]
    most = Counter()
    for placements in listed:
        most += reduce(or_, (Counter(loads) for _, loads in placements), Counter())
    scarce = [resource for resource, load in most.items() if load > site.capacity[resource]]
    options = []
    for job, placements in zip(instance.jobs, listed, strict=True):
        figures = {
            (
                row.end,
                *(loads.get(resource, 0) if row.end else 0 for resource in scarce),
                *(placement_cost(site, name, job, row, instance.tick, Energy()) for name in objectives),
            )
            for row, loads in placements
        }
        kept = []
        for figure in sorted(figures):
            if not any(all(map(le, other, figure)) for other in kept):
                kept.append(figure)
        first_cost = 1 + len(scarce)
        options.append(
            [
                (each[0], each[1:first_cost], dict(zip(objectives, each[first_cost:], strict=True)))
                for each in kept
            ]
        )
    return [site.capacity[resource] for resource in scarce], options


@cache
def small_instance(seed, stretch=1, origin=0):
    """A feasible instance in which most jobs are due, and the objectives pull in different directions."""
    rng = random.Random(seed)
    instance = _contended(rng, stretch) if seed % 2 else _with_every_field(seed, stretch)
    jobs = []
    for job in instance.jobs:
        due = job.release + rng.choice([3, 6, 8.5, 12]) * stretch + origin if rng.random() < 0.8 else None
        jobs.append(job.replace(release=job.release + origin, due=due))
    return instance.replace(name=f"small-{seed}", jobs=jobs)


@cache
def weighted_instance(seed, stretch=1, origin=0, heavy=1):
    """Weights are 0 or near multiples of `heavy`, ticks and works are odd, and some jobs are due early."""
    rng = random.Random(seed)
    instance = small_instance(seed, stretch, origin)
    jobs = []
    for job in instance.jobs:
        weight = max(0, rng.choice([0, 1, 2, 5]) * heavy + rng.choice([0, 0, 1]))
        work = job.work - rng.choice([0, 0, Decimal("0.3"), Decimal("0.123456789012345678")])
        due = rng.choice([job.due, job.due, job.release // 2, job.release + 2 * stretch])
        jobs.append(job.replace(weight=weight, work=max(0, work), due=due))
    return instance.replace(jobs=jobs, tick=rng.choice([1, 3, 60, 0.7]))


def _with_every_field(seed, stretch):
    for attempt in range(1000):
        instance = random_instance(1000 * seed + attempt, jobs=4, stretch=stretch)
        if 8 <= prod(len(list(allowed_placements(instance, job))) for job in instance.jobs) <= 600:
            return instance
    raise AssertionError(f"no small instance for the seed {seed}")


def _contended(rng, stretch):
    """Two racks, where the cheap placements are few and the fast host is far from the memory."""
    switches, pools = [Switch(name="core", latency=rng.choice([90, 400]), ports=rng.choice([48, 256]))], []
    twins = rng.random() < 0.4
    for rack in ("a", "b"):
        switches.append(Switch(name=rack, level="rack", parent="core", latency=150, ports=16, bandwidth=8))
        speed, local = (1, 3) if twins or rack == "a" else (2, 0)
        host = {"capacity": 4, "speed": speed, "local_memory": local, "local_latency": 80.5}
        pools.append(Pool(name=f"host-{rack}", kind="cpu", parent=rack, **host))
        if twins or rack == "a":
            pools.append(Pool(name=f"memory-{rack}", kind="memory", capacity=6, parent=rack))
    jobs = []
    for number in range(4):
        job = Job(
            name=f"j{number}",
            work=rng.choice([0, 3, 4, 6, 7]) * stretch,
            demand={"cpu": rng.choice([2, 3, 4]), "memory": rng.choice([2, 3, 4])},
            bandwidth={"memory": rng.choice([2, 4, 5])},
            sensitivity=rng.choice([0, 0, 0.01]) * stretch,
            release=rng.choice([0, 0, 0, 2]) * stretch,
            after=[jobs[0].name] if jobs and rng.random() < 0.15 else [],
        )
        jobs.append(jobs[-1].replace(name=job.name) if jobs and rng.random() < 0.3 else job)
    return Instance(datacenter=Datacenter(switches=switches, pools=pools, remote_shares=[0, 1]), jobs=jobs)


def deadlines(instance):
    """No deadline, the least makespan, and a little more."""
    least = optimum(instance, ("makespan",))[0]
    return None, least, least + (least - min(job.release for job in instance.jobs)) // 4 + 1
