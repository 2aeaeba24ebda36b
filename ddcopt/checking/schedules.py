"""The independent checker: a second reading of the rules, which shares no table with any method.

`check_schedule` judges the rows of a schedule, and `check_result` also all that a result says about them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate, groupby, islice
from math import ceil, log2

from ddcopt.errors import InputError
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import CUSTOM, Result, ScheduledJob, Worker

Resource = tuple[str, str]  # what is held ("pool", "local memory of", "uplink of") and the node's name
Placed = Worker | ScheduledJob  # one worker: a plain job's row is its own only worker
_MOST_NAMED = 8
_PATHS_KEPT = 2**14
_EXACT = Context(prec=MAX_PREC)
_NO_LATENCY = Fraction(0)
# Those that drop no job.
_OBJECTIVES = ("makespan", "flow", "late", "tardiness", "slowdown", "inter-rack", "latency", "energy")


def check_result(instance: Instance, result: Result) -> list[str]:
    """Every way in which a result is not for this instance, breaks the rules or contradicts itself."""
    found = []
    first_release = min((job.release for job in instance.jobs), default=0)
    if result.first_release not in (None, first_release):
        found = [f"the result counts from {result.first_release}, but the first release is {first_release}"]
    elif result.digest is not None and result.digest != instance.digest:
        found = ["the result was made for an instance with other content (the digests differ)"]
    return found + check_claims(instance, result)


def check_claims(instance: Instance, result: Result) -> list[str]:
    """As `check_result`, for a result that may have been made on another instance."""
    if found := list(_fields_out_of_place(result)):
        return found
    if result.status in ("infeasible", "unknown"):
        if result.schedule or {result.makespan, result.value, result.second_value} != {None}:
            return [f"the status is {result.status}, but there is a schedule or a makespan or a value"]
        return []
    violations = check_schedule(instance, result.schedule, result.dropped)
    if violations and (result.objective != "makespan" or result.then is not None):
        return violations  # the other objectives can value only a valid schedule
    return violations + list(_false_claims(instance, result))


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
    site = Site(instance.datacenter)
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
        if _peak(held) > site.capacity[resource]:
            found += _overloads(resource, site.capacity[resource], held)
    return found


def energy_of(result: Result) -> Energy:
    """The parameters of the energy model that a result was made with."""
    return Energy(**result.options.get("energy", {}))


class Site:
    """The data centre, read by name. Amounts are in thousandths.

    Decimals are added and multiplied without rounding, and a quotient is kept as its two terms. That is as
    exact as Fraction, and several times faster.
    """

    def __init__(self, datacenter: Datacenter) -> None:
        self.shares = datacenter.remote_shares
        self.pools = {pool.name: pool for pool in datacenter.pools}
        self.switches = {switch.name: switch for switch in datacenter.switches}
        self.nodes = self.switches | self.pools
        self.lineage = {name: self._lineage(name) for name in self.nodes}
        self.within = {
            pool.name: dict.fromkeys([pool.within] if isinstance(pool.within, str) else pool.within).keys()
            for pool in datacenter.pools
            if pool.within is not None
        }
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
        self._uplinks_between = lru_cache(_PATHS_KEPT)(self._find_uplinks)
        self._memory_path = lru_cache(_PATHS_KEPT)(self._find_memory_path)

    def shares_of(self, job: Job) -> tuple[Decimal, ...]:
        """The remote shares that are open to the job."""
        return self.shares if "memory" in job.demand else (Decimal(0),)

    def structure_faults(self, job: Job, row: ScheduledJob) -> Iterator[str]:
        """What is wrong with the row's number of workers, and with their remote shares and pools."""
        if job.workers == 1 and row.workers:
            yield "is not a gang, so its row needs pools in place of workers"
        elif job.workers == 1:
            yield from self.worker_faults(job, row)
        elif len(row.workers) != job.workers:
            yield f"has {job.workers} workers, but its row lists {len(row.workers)}"
        else:
            for number, worker in enumerate(row.workers):
                yield from (f"{fault} (workers[{number}])" for fault in self.worker_faults(job, worker))
            for host, count in Counter(worker.pools.get("cpu") for worker in row.workers).items():
                if host and count > 1 and not job.share_hosts:
                    yield f"has {count} workers on {host}, but share_hosts is false"

    def worker_faults(self, job: Job, row: Placed) -> Iterator[str]:
        """What is wrong with one worker's remote share and with its choice of pools."""
        shares = self.shares_of(job)
        if row.remote_share not in shares:
            yield f"has the remote share {row.remote_share}, not one of {', '.join(map(str, shares))}"
        needed = {kind for kind in job.demand if kind != "memory" or row.remote_share}
        if row.pools.keys() != needed:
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
            served = self.within.get(name)
            if served is not None and served.isdisjoint(self.lineage.get(row.pools.get("cpu", ""), ())):
                yield f"uses {name}, which serves only cpu pools at or below {_first_few(served)}"
        if len(roots) > 1:
            yield f"uses pools in more than one tree ({', '.join(sorted(roots))})"

    def timing_faults(self, job: Job, row: ScheduledJob) -> Iterator[str]:
        """A broken latency limit, or a wrong duration."""
        latency, duration = self.latency_and_duration(job, row)
        if job.max_latency is not None and latency > job.max_latency:
            yield f"has a latency of {float(latency):.10g} ns, above its limit of {job.max_latency} ns"
        if row.end - row.start != duration:
            yield f"runs from {row.start} to {row.end}, but lasts {duration} ticks in this placement"

    def latency_and_duration(self, job: Job, row: ScheduledJob) -> tuple[Fraction, int]:
        """The highest latency among the workers, and the longest of their durations."""
        if not row.workers:
            latency = self.latency(job, row)
            return latency, self._duration(job, job.work, row, latency)
        racks = {self.rack(worker.pools["cpu"]) for worker in row.workers}
        work = _EXACT.fma(job.work, job.cross_rack_slowdown, job.work) if len(racks) > 1 else job.work
        latencies = [self.latency(job, worker) for worker in row.workers]
        pairs = zip(row.workers, latencies, strict=True)
        return max(latencies), max(self._duration(job, work, *pair) for pair in pairs)

    def rack(self, pool: str) -> str:
        """The nearest switch above the pool that is labelled as a rack, or else its root."""
        lineage = self.lineage[pool]
        return next((name for name in lineage[1:] if self.switches[name].level == "rack"), lineage[-1])

    def latency(self, job: Job, row: Placed) -> Fraction:
        """The mean of the local and the remote latency over all accesses, times the path's congestion."""
        if "memory" not in job.demand:
            return _NO_LATENCY
        pools = row.pools
        path = self._memory_path(pools["cpu"], pools["memory"] if row.remote_share else None)
        return _mean_latency(*path, row.remote_share, job.hot_share, job.hot_access)

    def holdings(self, job: Job, row: ScheduledJob) -> dict[Resource, int]:
        """The amount that the job holds of each limited resource, over all its workers."""
        held: dict[Resource, int] = defaultdict(int)
        for worker in row.placements:
            pools = worker.pools
            share = worker.remote_share
            for kind, name in pools.items():
                held["pool", name] += _part(job.demand[kind], share if kind == "memory" else 1)
            if memory := job.demand.get("memory"):
                held["local memory of", pools["cpu"]] += _part(memory) - _part(memory, share)
            for uplinks, rate in self.flows(job, worker):
                for name in uplinks:
                    held["uplink of", name] += rate
        if job.traffic:
            for name in self.traffic_uplinks(row):
                held["uplink of", name] += _part(job.traffic)
        return {resource: amount for resource, amount in held.items() if amount and resource in self.capacity}

    def traffic_uplinks(self, row: ScheduledJob) -> list[str]:
        """The nodes whose uplinks have some of a gang's workers at or below them, but not all."""
        below = Counter(name for worker in row.workers for name in self.lineage[worker.pools["cpu"]][:-1])
        return [name for name, count in below.items() if count < len(row.workers)]

    def flows(self, job: Job, row: Placed) -> Iterator[tuple[set[str], int]]:
        """For each of one worker's flows, the nodes whose uplinks it crosses and its rate in Mb/s."""
        pools = row.pools
        for kind in job.bandwidth.keys() & pools.keys():
            source = pools["memory" if kind == "storage" and "memory" in pools else "cpu"]
            part = (
                _remote_accesses(row.remote_share, job.hot_share, job.hot_access) if kind == "memory" else 1
            )
            yield self._uplinks_between(source, pools[kind]), _part(job.bandwidth[kind], part)

    def _duration(self, job: Job, work: Decimal, row: Placed, latency: Fraction) -> int:
        """The ticks that one worker's work / speed + sensitivity * latency comes to, rounded up."""
        speed = self.pools[row.pools["cpu"]].speed if "cpu" in row.pools else 1
        numerator, denominator = latency.as_integer_ratio()
        stall = _EXACT.multiply(job.sensitivity, _EXACT.multiply(numerator, speed))
        ticks, rest = _EXACT.divmod(_EXACT.fma(work, denominator, stall), _EXACT.multiply(denominator, speed))
        return int(ticks) + (rest > 0)

    def _find_memory_path(self, host: str, memory: str | None) -> tuple[Decimal, Decimal, Fraction | int]:
        """The local latency, the remote latency, and the factor by which congestion multiplies both."""
        local = self.pools[host].local_latency
        if memory is None:
            return local, Decimal(0), 1
        turn = next(name for name in self.lineage[host] if name in self.lineage[memory])
        congested = self._uplinks_between(host, memory) & self.congestion.keys()
        remote = _EXACT.add(self.round_trip[turn], self.pools[memory].latency)
        return local, remote, max(map(self.congestion.__getitem__, congested), default=1)

    def _lineage(self, name: str) -> list[str]:
        parent = self.nodes[name].parent
        return [name] if parent is None else [name, *self._lineage(parent)]

    def _find_uplinks(self, one: str, other: str) -> set[str]:
        if self.pools[other].parent is None:
            return set()
        return set(self.lineage[one]).symmetric_difference(self.lineage[other])


class Values:
    """The value of a valid schedule under each objective that sums over the jobs, in its whole unit."""

    def __init__(self, instance: Instance, energy: Energy) -> None:
        self._site = Site(instance.datacenter)
        self._jobs = {job.name: job for job in instance.jobs}
        self._tick = Fraction(instance.tick)
        self._ten_seconds = 10 / self._tick  # in ticks
        self._optics = {name: Fraction(repr(value)) for name, value in asdict(energy).items()}
        self._draw = cache(self._draw_of_flow)
        self.of_job: dict[str, Callable[[Job, ScheduledJob], int]] = {
            "flow": lambda job, row: job.weight * (row.end - job.release),
            "late": lambda job, row: job.weight * (job.due is not None and row.end > job.due),
            "tardiness": self._tardiness,
            "slowdown": self._slowdown,
            "inter-rack": self._inter_rack,
            "latency": self._picoseconds,
            "energy": self._millijoules,
        }

    def of(self, objective: str, schedule: Iterable[ScheduledJob]) -> int:
        """The value of the schedule."""
        return sum(self.of_job[objective](self._jobs[row.job], row) for row in schedule)

    def _tardiness(self, job: Job, row: ScheduledJob) -> int:
        return 0 if job.due is None else job.weight * max(0, ceil(row.end - Fraction(job.due)))

    def _slowdown(self, job: Job, row: ScheduledJob) -> int:
        run_time = max(Fraction(job.work), self._ten_seconds)
        return job.weight * max(1000, ceil(1000 * (row.end - job.release) / run_time))  # thousandths

    def _inter_rack(self, job: Job, row: ScheduledJob) -> int:
        pools = (self._site.pools[name] for worker in row.placements for name in worker.pools.values())
        # A root pool of another kind than cpu serves all racks.
        racks = {self._site.rack(pool.name) for pool in pools if pool.kind == "cpu" or pool.parent}
        return int(len(racks) > 1)

    def _picoseconds(self, job: Job, row: ScheduledJob) -> int:
        return ceil(1000 * max(self._site.latency(job, worker) for worker in row.placements))

    def _millijoules(self, job: Job, row: ScheduledJob) -> int:
        total = 0
        ticks = row.end - row.start
        if job.traffic:  # it pays for transceivers, and for no switch
            _, per_tick = self._draw((), len(self._site.traffic_uplinks(row)) * _part(job.traffic))
            total = ceil(per_tick * ticks)
        for links, megabits in (flow for worker in row.placements for flow in self._site.flows(job, worker)):
            if ticks and megabits:
                switches = {str(self._site.nodes[name].parent) for name in links}
                radices = sorted(self._site.switches[name].ports or 0 for name in switches)
                once, per_tick = self._draw(tuple(radices), len(links) * megabits)
                total += ceil(once + per_tick * ticks)
        return total

    def _draw_of_flow(self, radices: tuple[int, ...], megabits: int) -> tuple[Fraction, Fraction]:
        """The millijoules to set a flow up and those for each tick, given its Mb/s summed over its links."""
        optics = self._optics
        cells = sum((2 * round(Fraction(log2(ports)), 9) - 1 for ports in radices if ports), Fraction(0))
        switching = cells / 2 * optics["switching_mw"] * optics["switching_ns"] / 10**9
        milliwatts = (
            optics["sharing"] * cells * optics["trimming_mw"] + optics["pj_per_bit"] * megabits / 1000
        )
        return switching, milliwatts * self._tick


def _fields_out_of_place(result: Result) -> Iterator[str]:
    """The fields that have no meaning under the result's objective."""
    if result.objective == "blocking":
        if result.certificate is not None or {result.finish_by, result.then, result.second_value} != {None}:
            yield "a result for blocking can have no certificate, no deadline and no second objective"
        if result.lower_bound or result.status == "infeasible":
            yield "a result for blocking can have no bound on the makespan, and is never infeasible"
        return
    if result.objective not in _OBJECTIVES and not (result.objective == CUSTOM and result.constrained):
        yield f"the objective {result.objective!r} is none of {', '.join(_OBJECTIVES)}, blocking"
    if result.then not in (None, *_OBJECTIVES):
        yield f"the second objective {result.then!r} is none of {', '.join(_OBJECTIVES)}"
    if result.dropped:
        yield f"a result for {result.objective} can have no dropped jobs"
    if result.then is None and (result.second_value is not None or result.second_bound):
        yield "there is a second value or a second bound, but no second objective"
    try:
        energy_of(result)
    except (InputError, TypeError) as flaw:
        yield f"options.energy does not hold the parameters of the energy model: {flaw}"


def _false_claims(instance: Instance, result: Result) -> Iterator[str]:
    """What a result with a valid schedule misstates: an end, a value, a bound or its status."""
    last_end = max((row.end for row in result.schedule), default=0)
    if result.makespan != last_end:
        yield f"the makespan is given as {result.makespan}, but the last job ends at {last_end}"
    if (result.lower_bound or 0) > last_end:
        yield f"the lower bound {result.lower_bound} is above the schedule's end {last_end}"
    if result.finish_by is not None and last_end > result.finish_by:
        yield f"the last job ends at {last_end}, after the deadline {result.finish_by}"
    claims = [(result.objective, result.value, result.value_bound)]
    if result.then is not None:
        claims.append((result.then, result.second_value, result.second_bound))
    value: float | None
    for objective, claimed, bound in claims:
        if objective == "makespan":
            value = last_end
        elif objective == CUSTOM:  # a result does not hold its definition
            value = claimed
        elif objective == "blocking":
            value = len(instance.jobs) - len(result.schedule)
            yield from _admission_faults(instance, result, value)
        else:
            value = Values(instance, energy_of(result)).of(objective, result.schedule)
        if value is None:
            yield f"there is a schedule, but no value for {objective}"
        elif claimed != value:
            yield f"the value for {objective} is given as {claimed}, but the schedule has {value}"
        elif bound is not None and bound > value:
            yield f"the bound {bound} for {objective} is above the schedule's value {value}"
    if (result.status == "optimal") != all(claimed == bound for _, claimed, bound in claims):
        figures = " and ".join(f"{name} {claimed} with the bound {bound}" for name, claimed, bound in claims)
        yield f"the status is {result.status} for {figures}; it is optimal exactly when they are equal"


def _admission_faults(instance: Instance, result: Result, dropped: int) -> Iterator[str]:
    """In admit-or-drop no job waits, and each dropped job is named once."""
    release = {job.name: job.release for job in instance.jobs}
    for row in result.schedule:
        if row.start > release[row.job]:
            yield f"job {row.job} starts at {row.start}, after its release at {release[row.job]}"
    if len(result.dropped) != dropped:
        yield f"{dropped} jobs are dropped, but {len(result.dropped)} are named"


def _peak(held: list[tuple[int, int, int, str]]) -> int:
    """The highest load at any time."""
    changes: dict[int, int] = defaultdict(int)
    for start, end, amount, _ in held:
        changes[start] += amount
        changes[end] -= amount
    return max(accumulate(map(changes.__getitem__, sorted(changes))))


def _overloads(resource: Resource, capacity: int, held: list[tuple[int, int, int, str]]) -> Iterator[str]:
    """A message for each time at which a job starts and the resource is then above its capacity."""
    events = [(start, amount, job) for start, _, amount, job in held]
    events += [(end, -amount, job) for _, end, amount, job in held]
    load = 0
    running: dict[str, None] = {}  # in the order of their starts
    for time, group in groupby(sorted(events), key=lambda event: event[0]):
        for _, change, job in group:
            load += change
            if change > 0:
                running[job] = None
            else:
                running.pop(job, None)
        if load > capacity and change > 0:
            yield (
                f"{' '.join(resource)} holds {load / 1000:.15g} at time {time}, "
                f"above its capacity of {capacity / 1000:.15g} (jobs {_first_few(running)})"
            )


def _first_few(names: Collection[str]) -> str:
    return ", ".join(islice(names, _MOST_NAMED)) + (", ..." if len(names) > _MOST_NAMED else "")


def _part(amount: Decimal, fraction: Fraction | Decimal | int = 1) -> int:
    """A fraction of an amount, rounded up to thousandths."""
    numerator, denominator = amount.as_integer_ratio()
    part, whole = fraction.as_integer_ratio()
    return -(-1000 * numerator * part // (denominator * whole))


@lru_cache(maxsize=4096)
def _mean_latency(
    local: Decimal, remote: Decimal, congestion: Fraction | int, share: Decimal, *hot_pages: Decimal | None
) -> Fraction:
    alpha = _remote_accesses(share, *hot_pages)
    return (Fraction(local) * (1 - alpha) + Fraction(remote) * alpha) * congestion


@lru_cache(maxsize=4096)
def _remote_accesses(share: Decimal, hot_share: Decimal | None, hot_access: Decimal | None) -> Fraction:
    """The fraction of accesses that go to the pool, when the coldest memory is the first to move there."""
    remote = Fraction(share)
    if hot_share is None or hot_access is None:
        return remote
    cold = 1 - Fraction(hot_share)
    hot_accesses = Fraction(hot_access)
    if remote <= cold:
        return (1 - hot_accesses) * remote / cold
    return 1 - hot_accesses + hot_accesses * (remote - cold) / (1 - cold)
