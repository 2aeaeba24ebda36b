"""The independent checker: a second reading of the rules, which shares no table with any method."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import MAX_PREC, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from itertools import groupby, islice

from ddcopt.problem.datacenter import Datacenter, Node, Pool
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.result import Result, ScheduledJob

Resource = tuple[str, str]  # what is held ("pool", "local memory of", "uplink of") and the node's name
_MOST_JOBS_NAMED = 8


def wrong_digest(instance: Instance, result: Result) -> list[str]:
    """A violation if the result names the content of another instance, or another first release."""
    first_release = min((job.release for job in instance.jobs), default=0)
    if result.first_release not in (None, first_release):
        return [f"the result counts from {result.first_release}, but the first release is {first_release}"]
    if result.digest is None or result.digest == instance.digest:
        return []
    return ["the result was made for an instance with other content (the digests differ)"]


def check_result(instance: Instance, result: Result) -> list[str]:
    """Every way in which the schedule breaks the rules or the result contradicts itself."""
    found = wrong_digest(instance, result)
    if result.dropped or result.second_bound:
        found.append("a result for the makespan can have no dropped jobs and no second bound")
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
    rows = list(schedule)
    absent = set(dropped)
    jobs = {job.name: job for job in instance.jobs}
    counts = Counter(row.job for row in rows)
    found = [f"job {name} is not in the instance" for name in counts if name not in jobs]
    for name in jobs:
        expected = int(name not in absent)
        if counts[name] != expected:
            found.append(f"job {name} has {counts[name]} rows in the schedule instead of {expected}")
    site = _Site(instance.datacenter)
    ends = {row.job: row.end for row in rows}
    holders: dict[Resource, list[tuple[int, int, int, str]]] = defaultdict(list)
    for row in (row for row in rows if row.job in jobs):
        job = jobs[row.job]
        faults = list(site.structure_faults(job, row))
        if not faults:
            faults += site.timing_faults(job, row)
            for resource, amount in site.holdings(job, row).items():
                if row.end > row.start:
                    holders[resource].append((row.start, row.end, amount, row.job))
                elif amount > site.capacity[resource]:
                    faults.append(f"does not fit {' '.join(resource)} even when that is empty")
        if row.start < job.release:
            faults.append(f"starts at {row.start}, before its release at {job.release}")
        for other in job.after:
            if ends.get(other, 0) > row.start:
                faults.append(f"starts at {row.start}, before {other} ends at {ends[other]}")
        found += [f"job {job.name} {fault}" for fault in faults]
    for resource, held in holders.items():
        if sum(amount for _, _, amount, _ in held) > site.capacity[resource]:
            found += _overloads(resource, site.capacity[resource], held)
    return found


def _overloads(resource: Resource, capacity: int, held: list[tuple[int, int, int, str]]) -> Iterator[str]:
    """A message for each time at which a job starts and the resource is then above its capacity."""
    events = [(start, amount, job) for start, _, amount, job in held]
    events += [(end, -amount, job) for _, end, amount, job in held]
    load = 0
    running = dict[str, None]()
    for time, group in groupby(sorted(events), key=lambda event: event[0]):
        for _, change, job in group:
            load += change
            if change > 0:
                running[job] = None
            else:
                running.pop(job, None)
        if load > capacity and change > 0:
            names = ", ".join(islice(running, _MOST_JOBS_NAMED))
            more = ", ..." if len(running) > _MOST_JOBS_NAMED else ""
            yield (
                f"{' '.join(resource)} holds {load / 1000:.15g} at time {time}, "
                f"above its capacity of {capacity / 1000:.15g} (jobs {names}{more})"
            )


class _Site:
    """The data centre, read by name. Amounts are in thousandths.

    Decimals are added and multiplied without rounding, and a quotient is kept as its two terms. That is as
    exact as Fraction, and several times faster.
    """

    def __init__(self, datacenter: Datacenter) -> None:
        self.shares = datacenter.remote_shares
        self.pools = {pool.name: pool for pool in datacenter.pools}
        self.nodes: dict[str, Node] = {node.name: node for node in (*datacenter.switches, *datacenter.pools)}
        self.lineage = {name: self._lineage(name) for name in self.nodes}
        self.capacity: dict[Resource, int] = {}
        self.congestion: dict[str, Fraction] = {}  # the factor by which an uplink's background slows memory
        for pool in datacenter.pools:
            self.capacity["pool", pool.name] = _part(pool.capacity)
            self.capacity["local memory of", pool.name] = _part(pool.local_memory)
        for node in self.nodes.values():
            if node.bandwidth is not None:
                self.capacity["uplink of", node.name] = _part(node.bandwidth) - _part(node.background)
            if node.bandwidth and node.background:
                self.congestion[node.name] = 1 + Fraction(node.background) / Fraction(node.bandwidth)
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
        return set(self.lineage[one]).symmetric_difference(self.lineage[other])

    def structure_faults(self, job: Job, row: ScheduledJob) -> Iterator[str]:
        """What is wrong with the row's remote share and with its choice of pools."""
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
        """A broken latency limit, or a duration other than ceil(work / speed + sensitivity * latency)."""
        host = self.pools[row.pools["cpu"]] if "cpu" in row.pools else None
        speed = host.speed if host else 1
        latency = self._latency(job, row, host) if host and "memory" in job.demand else Fraction(0)
        numerator, denominator = latency.as_integer_ratio()
        with localcontext(prec=MAX_PREC):
            too_slow = job.max_latency is not None and numerator > job.max_latency * denominator
            ticks, rest = divmod(
                job.work * denominator + job.sensitivity * numerator * speed, denominator * speed
            )
        if too_slow:
            yield f"has a latency of {float(latency):.10g} ns, above its limit of {job.max_latency} ns"
        duration = int(ticks) + (rest > 0)
        if row.end - row.start != duration:
            yield f"runs from {row.start} to {row.end}, but lasts {duration} ticks in this placement"

    def _latency(self, job: Job, row: ScheduledJob, host: Pool) -> Fraction:
        """The mean of the local and the remote latency over all accesses, times the path's congestion."""
        if not row.remote_share:
            return Fraction(*host.local_latency.as_integer_ratio())
        memory = self.pools[row.pools["memory"]]
        path = self._uplinks_between(host.name, memory.name)
        turn = next(name for name in self.lineage[host.name] if name in self.lineage[memory.name])
        congestion = max([self.congestion[name] for name in path if name in self.congestion], default=1)
        remote, accesses = _remote_accesses(
            row.remote_share, job.hot_share, job.hot_access
        ).as_integer_ratio()
        with localcontext(prec=MAX_PREC):
            total = (
                host.local_latency * (accesses - remote) + (self.round_trip[turn] + memory.latency) * remote
            )
        numerator, denominator = total.as_integer_ratio()
        return Fraction(numerator * congestion.numerator, denominator * accesses * congestion.denominator)

    def holdings(self, job: Job, row: ScheduledJob) -> dict[Resource, int]:
        """The amount that the job holds of each limited resource."""
        held: dict[Resource, int] = defaultdict(int)
        pools = row.pools
        share = row.remote_share
        for kind, name in pools.items():
            held["pool", name] = _part(job.demand[kind], share if kind == "memory" else 1)
        if "memory" in job.demand:
            held["local memory of", pools["cpu"]] = _part(job.demand["memory"]) - _part(
                job.demand["memory"], share
            )
        for kind in job.bandwidth.keys() & pools.keys():
            source = pools["memory" if kind == "storage" and "memory" in pools else "cpu"]
            part = _remote_accesses(share, job.hot_share, job.hot_access) if kind == "memory" else 1
            flow = _part(job.bandwidth[kind], part)
            for name in self._uplinks_between(source, pools[kind]):
                held["uplink of", name] += flow
        return {resource: amount for resource, amount in held.items() if amount and resource in self.capacity}


def _part(amount: Decimal, fraction: Fraction | Decimal | int = 1) -> int:
    """A fraction of an amount, rounded up to thousandths."""
    (a, b) = amount.as_integer_ratio()
    (c, d) = fraction.as_integer_ratio()
    return -(-1000 * a * c // (b * d))


@lru_cache(maxsize=4096)
def _remote_accesses(share: Decimal, hot_share: Decimal | None, hot_access: Decimal | None) -> Fraction:
    """The fraction of accesses that go to the pool, when the coldest memory is the first to move there."""
    if hot_share is None or hot_access is None:
        return Fraction(share)
    s = Fraction(share)
    h = Fraction(hot_share)
    p = Fraction(hot_access)
    return (1 - p) * s / (1 - h) if s <= 1 - h else (1 - p) + p * (s - (1 - h)) / h
