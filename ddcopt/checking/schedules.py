"""The independent checker: a second reading of the rules, which shares no table with any method."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import groupby
from math import ceil

from ddcopt.problem.datacenter import Datacenter, Node, Pool
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.result import Result, ScheduledJob

Holding = tuple[str, str]  # what is held ("pool", "local memory of", "uplink of") and the node's name


def check_result(instance: Instance, result: Result) -> list[str]:
    """Every way in which the schedule breaks the rules or the result contradicts itself."""
    found = []
    if result.digest is not None and result.digest != instance.digest:
        found.append("the result was made for an instance with other content (the digests differ)")
    if result.status in ("infeasible", "unknown"):
        if result.schedule or result.makespan is not None:
            found.append(f"the status is {result.status}, but there is a schedule or a makespan")
        return found
    found += check_schedule(instance, result.schedule)
    last_end = max((row.end for row in result.schedule), default=0)
    if result.makespan != last_end:
        found.append(f"the makespan is given as {result.makespan}, but the last job ends at {last_end}")
    if result.lower_bound is not None and result.lower_bound > last_end:
        found.append(f"the lower bound {result.lower_bound} is above the schedule's end {last_end}")
    if (result.status == "optimal") != (result.lower_bound == result.makespan):
        found.append(
            f"the status is {result.status} with makespan {result.makespan} and lower bound "
            f"{result.lower_bound}; it is optimal exactly when they are equal"
        )
    return found


def check_schedule(
    instance: Instance, schedule: Iterable[ScheduledJob], dropped: Iterable[str] = ()
) -> list[str]:
    """Every violation in `schedule`. The jobs named in `dropped` must have no row, and all others one."""
    rows, absent = list(schedule), set(dropped)
    jobs = {job.name: job for job in instance.jobs}
    counts = Counter(row.job for row in rows)
    found = [f"job {name} is not in the instance" for name in counts if name not in jobs]
    for name in jobs:
        if counts[name] != (expected := int(name not in absent)):
            found.append(f"job {name} has {counts[name]} rows in the schedule instead of {expected}")
    site = _Site(instance.datacenter)
    ends = {row.job: row.end for row in rows}
    changes: dict[Holding, list[tuple[int, int, str]]] = defaultdict(list)
    for row in rows:
        if (job := jobs.get(row.job)) is None:
            continue
        faults = list(site.structure_faults(job, row))
        if not faults:
            faults += site.timing_faults(job, row)
            for holding, amount in site.holdings(job, row).items():
                if row.end > row.start:
                    changes[holding] += [(row.start, amount, job.name), (row.end, -amount, job.name)]
                elif amount > site.capacity[holding]:
                    faults.append(f"does not fit {' '.join(holding)} even when that is empty")
        if row.start < job.release:
            faults.append(f"starts at {row.start}, before its release at {job.release}")
        for other in job.after:
            if ends.get(other, 0) > row.start:
                faults.append(f"starts at {row.start}, before {other} ends at {ends[other]}")
        found += [f"job {job.name} {fault}" for fault in faults]
    for holding, events in changes.items():
        found += _overloads(holding, site.capacity[holding], events)
    return found


def _overloads(holding: Holding, capacity: int, events: list[tuple[int, int, str]]) -> Iterator[str]:
    load, running = 0, dict[str, None]()
    for time, group in groupby(sorted(events), key=lambda event: event[0]):
        for _, change, job in group:
            load += change
            if change > 0:
                running[job] = None
            else:
                running.pop(job, None)
        if load > capacity and change > 0:
            names = ", ".join(list(running)[:8]) + (", ..." if len(running) > 8 else "")
            yield (
                f"{' '.join(holding)} holds {load / 1000:.15g} at time {time}, "
                f"above its capacity of {capacity / 1000:.15g} (jobs {names})"
            )


class _Site:
    """The data centre, read by name. Amounts are in thousandths."""

    def __init__(self, datacenter: Datacenter) -> None:
        self.shares = datacenter.remote_shares
        self._remote_latency = cache(self._latency_between)
        self._path = cache(self._uplinks_between)
        self.pools = {pool.name: pool for pool in datacenter.pools}
        self.nodes: dict[str, Node] = {node.name: node for node in (*datacenter.switches, *datacenter.pools)}
        self.lineage = {name: self._lineage(name) for name in self.nodes}
        self.capacity: dict[Holding, int] = {}
        for pool in datacenter.pools:
            self.capacity["pool", pool.name] = _part(pool.capacity)
            self.capacity["local memory of", pool.name] = _part(pool.local_memory)
        for node in self.nodes.values():
            if node.bandwidth is not None:
                self.capacity["uplink of", node.name] = _part(node.bandwidth) - _part(node.background)
        stated = {switch.name: switch.latency for switch in datacenter.switches if switch.latency is not None}
        self.round_trip = defaultdict(Decimal, stated)
        for name, latency in stated.items():
            for above in self.lineage[name][1:]:
                if above in stated:
                    break
                self.round_trip[above] = max(self.round_trip[above], latency)

    def _lineage(self, name: str) -> list[str]:
        parent = self.nodes[name].parent
        return [name] if parent is None else [name, *self._lineage(parent)]

    def _uplinks_between(self, one: str, other: str) -> set[str]:
        if self.pools[other].parent is None:
            return set()
        return set(self.lineage[one]) ^ set(self.lineage[other])

    def structure_faults(self, job: Job, row: ScheduledJob) -> Iterator[str]:
        shares = self.shares if "memory" in job.demand else (Decimal(0),)
        if row.remote_share not in shares:
            yield f"has the remote share {row.remote_share}, not one of {', '.join(map(str, shares))}"
        needed = {kind for kind in job.demand if kind != "memory" or row.remote_share}
        if set(row.pools) != needed:
            yield f"has pools for {sorted(row.pools)}, but needs them for {sorted(needed)}"
        roots = set()
        for kind, name in row.pools.items():
            pool = self.pools.get(name)
            if pool is None or pool.kind != kind:
                yield f"uses {name}, which is not a {kind} pool"
                continue
            if pool.parent is not None or kind == "cpu":
                roots.add(self.lineage[name][-1])
            if kind in job.requires and not set(job.requires[kind]) & set(pool.labels):
                yield f"uses {name}, which has none of the labels {', '.join(job.requires[kind])}"
            if pool.within and pool.within not in self.lineage.get(row.pools.get("cpu", ""), ()):
                yield f"uses {name}, which serves only cpu pools below {pool.within}"
        if len(roots) > 1:
            yield f"uses pools in more than one tree ({', '.join(sorted(roots))})"

    def timing_faults(self, job: Job, row: ScheduledJob) -> Iterator[str]:
        host = self.pools[row.pools["cpu"]] if "cpu" in row.pools else None
        latency = self._latency(job, row, host) if host and "memory" in job.demand else Fraction(0)
        if job.max_latency is not None and latency > _exact(job.max_latency):
            yield f"has a latency of {float(latency):.10g} ns, above its limit of {job.max_latency} ns"
        time = _exact(job.work) / _exact(host.speed) if host and host.speed != 1 else _exact(job.work)
        duration = ceil(time + _exact(job.sensitivity) * latency if job.sensitivity else time)
        if row.end - row.start != duration:
            yield f"runs from {row.start} to {row.end}, but lasts {duration} ticks in this placement"

    def _latency(self, job: Job, row: ScheduledJob, host: Pool) -> Fraction:
        if not row.remote_share:
            return _exact(host.local_latency)
        alpha = _remote_accesses(row.remote_share, job.hot_share, job.hot_access)
        return self._remote_latency(host.name, row.pools["memory"], alpha)

    def _latency_between(self, host: str, memory: str, alpha: Fraction) -> Fraction:
        turn = next(name for name in self.lineage[host] if name in self.lineage[memory])
        local = _exact(self.pools[host].local_latency)
        remote = _exact(self.round_trip[turn]) + _exact(self.pools[memory].latency)
        path = [self.nodes[name] for name in self._uplinks_between(host, memory)]
        loads = [_exact(n.background) / _exact(n.bandwidth) for n in path if n.background and n.bandwidth]
        return (local * (1 - alpha) + remote * alpha) * (1 + max(loads, default=0))

    def holdings(self, job: Job, row: ScheduledJob) -> dict[Holding, int]:
        held: dict[Holding, int] = defaultdict(int)
        for kind, name in row.pools.items():
            held["pool", name] = _part(job.demand[kind], row.remote_share if kind == "memory" else 1)
        if "memory" in job.demand:
            memory = job.demand["memory"]
            held["local memory of", row.pools["cpu"]] = _part(memory) - _part(memory, row.remote_share)
        alpha = _remote_accesses(row.remote_share, job.hot_share, job.hot_access)
        for kind in job.bandwidth.keys() & row.pools.keys():
            source = row.pools["memory" if kind == "storage" and "memory" in row.pools else "cpu"]
            flow = _part(job.bandwidth[kind], alpha if kind == "memory" else 1)
            for name in self._path(source, row.pools[kind]):
                held["uplink of", name] += flow
        return {holding: amount for holding, amount in held.items() if amount and holding in self.capacity}


_exact = lru_cache(maxsize=4096)(Fraction)


@lru_cache(maxsize=4096)
def _part(amount: Decimal, fraction: Fraction | Decimal | int = 1) -> int:
    """A fraction of an amount, rounded up to thousandths."""
    return ceil(Fraction(amount) * Fraction(fraction) * 1000)


@lru_cache(maxsize=4096)
def _remote_accesses(share: Decimal, hot_share: Decimal | None, hot_access: Decimal | None) -> Fraction:
    if hot_share is None or hot_access is None:
        return Fraction(share)
    s, h, p = Fraction(share), Fraction(hot_share), Fraction(hot_access)
    return (1 - p) * s / (1 - h) if s <= 1 - h else (1 - p) + p * (s - (1 - h)) / h
