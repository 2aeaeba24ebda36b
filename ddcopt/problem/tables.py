"""The rules of a placement (memory split, latency, duration, flows), computed here and nowhere else.

A schedule is held in integers, as bookings, and shown in names, as rows.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache, wraps
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, TypeVar, cast

from ddcopt.problem.fields import ZERO, thousandths
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.topology import NONE, Access, Topology, in_kind_order

_NO_LATENCY = Fraction(0)
NO_STRETCH = Fraction(1)
Derived = TypeVar("Derived")


@dataclass(eq=False, slots=True)
class Pace:
    """How fast a placement runs. Equal paces of one split are the same object, and so are those of one gang.

    A gang lasts as long as the slowest of its workers' paces. Its own are their lowest speed and their
    highest latency.
    """

    speed: Fraction
    latency: Fraction  # L_eff, in ns
    within_limit: bool
    of_workers: frozenset["Pace"] = frozenset()
    stretch: Fraction = NO_STRETCH  # it multiplies the work of a gang that lies in several racks


@dataclass(eq=False, slots=True)
class Split:
    """What a job of some shape needs at one remote share. Amounts and rates are in thousandths."""

    share: Decimal
    remote_accesses: Fraction  # alpha
    kinds: tuple[str, ...]  # those that need a pool, in kind order: no memory at share 0
    amounts: tuple[int, ...]  # by position in `kinds`
    local_memory: int
    flows: tuple[tuple[int, int, int], ...]  # (earlier position, later position, rate above 0)
    has_cpu: bool  # then it is at position 0
    has_memory_pool: bool  # then it is at position 1
    job: Job  # the first job of the shape
    paces: dict[Access, Pace] = field(default_factory=dict, repr=False)


class Shape:
    """Jobs that differ only in name, work, sensitivity, release, predecessors and due time.

    `job` is the first of them, and `shares` are the remote shares open to them, in rising order.
    The splits of a gang are those of one worker.
    """

    def __init__(self, number: int, job: Job, shares: Sequence[Decimal]) -> None:
        self.number = number
        self.job = job
        self.shares = shares if "memory" in job.demand else (ZERO,)
        self._splits: dict[Decimal, Split] = {}

    @cached_property
    def stretch(self) -> Fraction:
        """What multiplies the work if the hosts lie in several racks."""
        return 1 + Fraction(self.job.cross_rack_slowdown) if self.job.workers > 1 else NO_STRETCH

    def split(self, share: Decimal) -> Split:
        """The split at one share. It is made on first use, since most jobs only ever need one."""
        if share not in self._splits:
            self._splits.setdefault(share, split_at(self.job, share))  # two threads get the same one
        return self._splits[share]

    @cached_property
    def splits(self) -> tuple[Split, ...]:
        """The splits at all shares, by rising share."""
        return tuple(map(self.split, self.shares))


class Footprint(NamedTuple):
    """A placement of a shape, or of one worker of a gang, with all that follows from it.

    That of a whole gang has its `workers`. Its split is the first worker's, its pools are all theirs in a
    row, and its uses are their sum and the traffic.
    """

    split: Split
    pools: tuple[int, ...]  # by position in `split.kinds`
    pace: Pace
    uses: dict[int, int]  # amount above 0 by resource, unlimited uplinks included
    workers: tuple["Footprint", ...] = ()

    @property
    def placements(self) -> tuple["Footprint", ...]:
        """Those of the workers. A plain job is its own only worker."""
        return self.workers or (self,)


class Booking(NamedTuple):
    """When and where one job runs."""

    start: int
    end: int
    footprint: Footprint


Schedule = Sequence[Booking]  # in the instance's job order
# In admit-or-drop, the booking of a job that never runs. Test for it with `is`.
DROPPED = Booking(0, 0, cast(Footprint, None))


@dataclass(eq=False)
class LazySchedule(Sequence[Booking]):
    """Bookings that are made when first read, since most schedules are outdone before that."""

    make: Callable[[], list[Booking]]
    length: int

    @cached_property
    def _bookings(self) -> list[Booking]:
        return self.make()

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, job: Any) -> Any:
        return self._bookings[job]


def split_at(job: Job, share: Decimal) -> Split:
    """Steps 1, 2 and 6 of a placement: the job's amounts and flows at one remote share."""
    kinds = _pooled_kinds(tuple(job.demand), bool(share))
    exact_share, alpha = _share_and_accesses(share, job.hot_share, job.hot_access)
    memory = thousandths(job.demand.get("memory", ZERO))
    remote = _part_of(memory, exact_share)
    amounts = []
    flows = []
    for position, kind in enumerate(kinds):
        amounts.append(remote if kind == "memory" else thousandths(job.demand[kind]))
        rate = thousandths(job.bandwidth[kind]) if kind in job.bandwidth else 0
        if kind == "memory":
            rate = _part_of(rate, alpha)
        if rate:
            flows.append((1 if kind == "storage" and remote else 0, position, rate))
    return Split(
        share, alpha, kinds, tuple(amounts), memory - remote, tuple(flows), "cpu" in kinds, remote > 0, job
    )


class Problem:
    """An instance as the integer tables that heuristics, bounds, search and models all read."""

    @rare_garbage_collection()
    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.jobs = instance.jobs
        self.topology = Topology(instance.datacenter)
        self.capacity = self.topology.capacity
        self.true_capacity = self.capacity  # they differ in a rounded problem
        self.release = [job.release for job in self.jobs]
        self.derived: dict[object, Any] = {}  # see `shared_by_methods`
        self.shares = sorted(set(instance.datacenter.remote_shares))
        self.shapes: list[Shape] = []
        self.shape_of: list[Shape] = []
        known: dict[Hashable, Shape] = {}
        for job in self.jobs:
            key: tuple[Hashable, ...]
            key = (job.demand, job.bandwidth, job.requires, job.max_latency, job.hot_share, job.hot_access)
            if job.workers > 1:
                key += (job.workers, job.share_hosts, job.traffic, job.cross_rack_slowdown)
            if (shape := known.get(key)) is None:
                shape = known[key] = Shape(len(self.shapes), job, self.shares)
                self.shapes.append(shape)
            self.shape_of.append(shape)
        self.has_gangs = any(shape.job.workers > 1 for shape in self.shapes)
        self._gang_paces: dict[Hashable, Pace] = {}
        self._latency = lru_cache(maxsize=2**16)(Access.effective_latency)
        self._timing = [
            (*job.work.as_integer_ratio(), *job.sensitivity.as_integer_ratio()) for job in self.jobs
        ]

    @cached_property
    def job_index(self) -> dict[str, int]:
        return {job.name: number for number, job in enumerate(self.jobs)}

    @cached_property
    def predecessors(self) -> list[tuple[int, ...]]:
        index = self.job_index
        return [tuple(sorted({index[name] for name in job.after})) if job.after else () for job in self.jobs]

    @cached_property
    def successors(self) -> list[list[int]]:
        later: list[list[int]] = [[] for _ in self.jobs]
        for job, earlier in enumerate(self.predecessors):
            for other in earlier:
                later[other].append(job)
        return later

    @cached_property
    def topological_order(self) -> list[int]:
        """All jobs, each after its predecessors."""
        if not any(self.predecessors):
            return list(range(len(self.jobs)))
        return list(TopologicalSorter(dict(enumerate(self.predecessors))).static_order())

    def has_labels(self, job: Job, pool: int) -> bool:
        """Whether the pool meets the job's `requires`."""
        offered = self.topology.pools[pool]
        wanted = job.requires.get(offered.kind)
        return wanted is None or any(label in offered.labels for label in wanted)

    def pace(self, split: Split, cpu: int, memory: int) -> Pace:
        """Speed and effective latency (Eq. 3, 8 and 9). A pool that the split lacks is NONE."""
        access = self.topology.access(cpu, memory)
        if access not in split.paces:
            job = split.job
            latency = _NO_LATENCY
            if "memory" in job.demand:
                latency = self._latency(access, *split.remote_accesses.as_integer_ratio())
            within_limit = job.max_latency is None or latency <= job.max_latency
            split.paces.setdefault(access, Pace(access.speed, latency, within_limit))
        return split.paces[access]

    def pace_of(self, split: Split, pools: Sequence[int]) -> Pace:
        """As `pace`, for pools by position in `split.kinds`."""
        return self.pace(
            split, pools[0] if split.has_cpu else NONE, pools[1] if split.has_memory_pool else NONE
        )

    def duration(self, job: int, pace: Pace, stretch: Fraction | None = None) -> int:
        """Eq. 5, rounded up to whole ticks in exact arithmetic. A `stretch` multiplies a worker's work."""
        if pace.of_workers:
            return max(self.duration(job, worker, pace.stretch) for worker in pace.of_workers)
        work, work_unit, sensitivity, sensitivity_unit = self._timing[job]
        speed, speed_unit = (pace.speed if stretch is None else pace.speed / stretch).as_integer_ratio()
        latency, latency_unit = pace.latency.as_integer_ratio()
        compute_unit = work_unit * speed
        stall_unit = sensitivity_unit * latency_unit
        total = work * speed_unit * stall_unit + sensitivity * latency * compute_unit
        return -(-total // (compute_unit * stall_unit))

    def uses(self, split: Split, pools: Sequence[int]) -> dict[int, int]:
        """The load on each resource. `pools` may stop short, to price the first kinds alone."""
        uses = dict(zip(pools, split.amounts, strict=False))
        if split.local_memory and pools:
            uses[self.topology.local_memory(pools[0])] = split.local_memory
        for earlier, later, rate in split.flows:
            if later < len(pools):
                for link in self.topology.links(pools[earlier], pools[later]):
                    uses[link] = uses.get(link, 0) + rate
        return uses

    def footprint(self, split: Split, pools: tuple[int, ...]) -> Footprint:
        """What follows from pools of one tree; whether they are allowed is not judged here."""
        return Footprint(split, pools, self.pace_of(split, pools), self.uses(split, pools))

    def traffic(self, job: Job, hosts: Sequence[int]) -> dict[int, int]:
        """Step 8: a gang's traffic, on every uplink that has some of its hosts below it, but not all."""
        rate = thousandths(job.traffic)
        below = Counter(node for host in hosts for node in self.topology.lineage[host][:-1]) if rate else {}
        return {self.topology.uplink(node): rate for node, count in below.items() if count < len(hosts)}

    def gang(self, workers: Sequence[Footprint]) -> Footprint:
        """Steps 8 and 9: a gang's footprint from its workers'. Whether it is allowed is not judged here."""
        job = workers[0].split.job
        hosts = [worker.pools[0] for worker in workers]
        uses = Counter(self.traffic(job, hosts))
        for worker in workers:
            uses.update(worker.uses)
        crosses_racks = len({self.topology.rack[host] for host in hosts}) > 1
        stretch = 1 + Fraction(job.cross_rack_slowdown) * crosses_racks
        paces = frozenset(worker.pace for worker in workers)
        pace = self._gang_paces.setdefault(
            (paces, stretch),
            Pace(
                min(pace.speed for pace in paces),
                max(pace.latency for pace in paces),
                all(pace.within_limit for pace in paces),
                paces,
                stretch,
            ),
        )
        pools = tuple(pool for worker in workers for pool in worker.pools)
        return Footprint(workers[0].split, pools, pace, dict(uses), tuple(workers))

    def placed(self, job: int, placements: Iterable[tuple[Decimal, tuple[int, ...]]]) -> Footprint:
        """A job's footprint, from the remote share and the pools of each of its workers."""
        workers = [self.footprint(self.shape_of[job].split(share), pools) for share, pools in placements]
        return self.gang(workers) if len(workers) > 1 else workers[0]

    def pool_names(self, split: Split, pools: Sequence[int]) -> dict[str, str]:
        """The names of a placement's pools, by kind."""
        return {kind: self.topology.pools[pool].name for kind, pool in zip(split.kinds, pools, strict=True)}

    def book(self, job: int, start: int, footprint: Footprint) -> Booking:
        """The booking of a job that starts at this tick on this footprint."""
        return Booking(start, start + self.duration(job, footprint.pace), footprint)

    def rebook(self, job: int, start: int, booking: Booking) -> Booking:
        """A job in the placement of a booking, which may be of another problem on the same data centre."""
        placements = ((worker.split.share, worker.pools) for worker in booking.footprint.placements)
        return self.book(job, start, self.placed(job, placements))


def shared_by_methods(derive: Callable[..., Derived]) -> Callable[..., Derived]:
    """Compute `derive(problem, *arguments)` once for each problem, and let it go with the problem."""

    @wraps(derive, updated=())
    def lookup(problem: Problem, *arguments: Hashable) -> Derived:
        key = derive, arguments
        if key not in problem.derived:
            problem.derived[key] = derive(problem, *arguments)
        return problem.derived[key]

    return lookup


def makespan_of(schedule: Iterable[Booking]) -> int:
    """The last end of a job, and 0 without jobs."""
    return max((booking.end for booking in schedule), default=0)


def row_of(problem: Problem, job: int, booking: Booking) -> ScheduledJob:
    """A job's booking in the instance's names."""
    placements = [
        {"pools": problem.pool_names(worker.split, worker.pools), "remote_share": worker.split.share}
        for worker in booking.footprint.placements
    ]
    where: dict[str, Any] = placements[0] if len(placements) == 1 else {"workers": placements}
    return ScheduledJob(job=problem.jobs[job].name, start=booking.start, end=booking.end, **where)


def rows_of(problem: Problem, schedule: Schedule) -> tuple[ScheduledJob, ...]:
    """A schedule in the instance's names. A dropped job has no row."""
    bookings = enumerate(schedule)
    return tuple(row_of(problem, job, booking) for job, booking in bookings if booking is not DROPPED)


def booking_of(problem: Problem, row: ScheduledJob) -> Booking:
    """The booking of a row that has passed the checker."""
    job = problem.job_index[row.job]
    placements = []
    for worker in row.placements:
        kinds = problem.shape_of[job].split(worker.remote_share).kinds
        pools = tuple(problem.topology.index[worker.pools[kind]] for kind in kinds)
        placements.append((worker.remote_share, pools))
    return Booking(row.start, row.end, problem.placed(job, placements))


def schedule_of(problem: Problem, rows: Iterable[ScheduledJob]) -> list[Booking]:
    """The bookings of rows that have passed the checker, in the instance's job order."""
    bookings = {row.job: booking_of(problem, row) for row in rows}
    return [bookings.get(job.name, DROPPED) for job in problem.jobs]


def _part_of(amount: int, fraction: Fraction) -> int:
    """A fraction of an amount, rounded up."""
    return -(-amount * fraction.numerator // fraction.denominator)


@lru_cache(maxsize=4096)
def _share_and_accesses(
    share: Decimal, hot_share: Decimal | None, hot_access: Decimal | None
) -> tuple[Fraction, Fraction]:
    """The share, and the fraction alpha of the accesses that are then remote. Cold pages leave first."""
    exact = Fraction(share)
    if hot_share is None or hot_access is None:
        return exact, exact
    hot = Fraction(hot_share)
    hot_accesses = Fraction(hot_access)
    cold_part = min(exact, 1 - hot)
    return exact, (1 - hot_accesses) * cold_part / (1 - hot) + hot_accesses * (exact - cold_part) / hot


@lru_cache(maxsize=4096)
def _pooled_kinds(demanded: tuple[str, ...], has_memory_pool: bool) -> tuple[str, ...]:
    return in_kind_order(kind for kind in demanded if kind != "memory" or has_memory_pool)
