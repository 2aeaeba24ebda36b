"""The rules of a placement (memory split, latency, duration, flows), computed here and nowhere else."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, wraps
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, TypeVar

from ddcopt.problem.fields import ZERO, thousandths
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.topology import NONE, Topology, in_kind_order


@dataclass(frozen=True, eq=False, slots=True)
class Pace:
    """How fast a placement runs. Equal paces of one split are the same object."""

    speed: Fraction
    latency: Fraction  # L_eff, in ns
    within_limit: bool


@dataclass(frozen=True, eq=False, slots=True)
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
    paces: dict[int, Pace] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    """Jobs that differ only in name, work, sensitivity, release, predecessors and due time."""

    number: int
    job: Job  # the first of them
    splits: tuple[Split, ...]  # by rising share


class Footprint(NamedTuple):
    """A placement of a shape, with all that follows from it."""

    split: Split
    pools: tuple[int, ...]  # by position in `split.kinds`
    pace: Pace
    uses: dict[int, int]  # amount above 0 by resource, unlimited uplinks included


class Booking(NamedTuple):
    """When and where one job runs. A schedule is a sequence of these in the instance's job order."""

    start: int
    end: int
    footprint: Footprint


def remote_accesses(job: Job, share: Fraction) -> Fraction:
    """Alpha: the fraction of accesses that are remote, when cold pages leave first."""
    if job.hot_share is None or job.hot_access is None:
        return share
    hot, hot_access = Fraction(job.hot_share), Fraction(job.hot_access)
    cold_part = min(share, 1 - hot)
    return (1 - hot_access) * cold_part / (1 - hot) + hot_access * (share - cold_part) / hot


def _part_of(amount: int, fraction: Fraction) -> int:
    """Rounded up."""
    return -(-amount * fraction.numerator // fraction.denominator)


def split_at(job: Job, share: Decimal) -> Split:
    kinds = in_kind_order(kind for kind in job.demand if kind != "memory" or share)
    memory = thousandths(job.demand.get("memory", ZERO))
    exact_share = Fraction(share)
    remote = _part_of(memory, exact_share)
    alpha = remote_accesses(job, exact_share)
    flows = []
    for position, kind in enumerate(kinds):
        rate = thousandths(job.bandwidth.get(kind, ZERO))
        rate = _part_of(rate, alpha) if kind == "memory" else rate
        if rate:
            flows.append((1 if kind == "storage" and remote else 0, position, rate))
    amounts = tuple(remote if kind == "memory" else thousandths(job.demand[kind]) for kind in kinds)
    return Split(share, alpha, kinds, amounts, memory - remote, tuple(flows), "cpu" in kinds, remote > 0, job)


class Problem:
    """An instance as the integer tables that heuristics, bounds, search and models all read."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.jobs = instance.jobs
        self.topology = Topology(instance.datacenter)
        self.capacity = self.topology.capacity
        self.release = [job.release for job in self.jobs]
        self.derived: dict[object, Any] = {}  # see `shared_by_methods`
        self.shapes: list[Shape] = []
        self.shape_of: list[Shape] = []
        shares = sorted(set(instance.datacenter.remote_shares))
        known: dict[Hashable, Shape] = {}
        for job in self.jobs:
            key = (job.demand, job.bandwidth, job.requires, job.max_latency, job.hot_share, job.hot_access)
            if (shape := known.get(key)) is None:
                splits = tuple(split_at(job, s) for s in (shares if "memory" in job.demand else [ZERO]))
                shape = known[key] = Shape(len(self.shapes), job, splits)
                self.shapes.append(shape)
            self.shape_of.append(shape)
        self._timing = [
            (*job.work.as_integer_ratio(), *job.sensitivity.as_integer_ratio()) for job in self.jobs
        ]

    @cached_property
    def job_index(self) -> dict[str, int]:
        return {job.name: number for number, job in enumerate(self.jobs)}

    @cached_property
    def predecessors(self) -> list[tuple[int, ...]]:
        return [tuple(sorted({self.job_index[name] for name in job.after})) for job in self.jobs]

    @cached_property
    def successors(self) -> list[list[int]]:
        later: list[list[int]] = [[] for _ in self.jobs]
        for job, earlier in enumerate(self.predecessors):
            for other in earlier:
                later[other].append(job)
        return later

    @cached_property
    def topological_order(self) -> list[int]:
        return list(TopologicalSorter(dict(enumerate(self.predecessors))).static_order())

    def has_labels(self, job: Job, pool: int) -> bool:
        """Whether the pool meets the job's `requires`."""
        offered = self.topology.pools[pool]
        wanted = job.requires.get(offered.kind)
        return wanted is None or any(label in offered.labels for label in wanted)

    def pace(self, split: Split, cpu: int, memory: int) -> Pace:
        """Speed and effective latency (Eq. 3, 8 and 9). A pool that the split lacks is NONE."""
        number = self.topology.access(cpu, memory)
        if (pace := split.paces.get(number)) is None:
            access, alpha, limit = (
                self.topology.accesses[number],
                split.remote_accesses,
                split.job.max_latency,
            )
            latency = Fraction(0)
            if "memory" in split.job.demand:
                latency = access.local_latency * (1 - alpha) + access.remote_latency * alpha
                latency *= 1 + access.congestion
            pace = Pace(access.speed, latency, limit is None or latency <= Fraction(limit))
            split.paces[number] = pace
        return pace

    def pace_of(self, split: Split, pools: Sequence[int]) -> Pace:
        return self.pace(
            split, pools[0] if split.has_cpu else NONE, pools[1] if split.has_memory_pool else NONE
        )

    def duration(self, job: int, pace: Pace) -> int:
        """Eq. 5, rounded up to whole ticks in exact arithmetic."""
        work, work_unit, sensitivity, sensitivity_unit = self._timing[job]
        speed, speed_unit = pace.speed.as_integer_ratio()
        latency, latency_unit = pace.latency.as_integer_ratio()
        compute_unit, stall_unit = work_unit * speed, sensitivity_unit * latency_unit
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

    def book(self, job: int, start: int, footprint: Footprint) -> Booking:
        return Booking(start, start + self.duration(job, footprint.pace), footprint)


Derived = TypeVar("Derived")


def shared_by_methods(derive: Callable[[Problem], Derived]) -> Callable[[Problem], Derived]:
    """Compute something once for a problem, and let it go with the problem."""

    @wraps(derive)
    def lookup(problem: Problem) -> Derived:
        if derive not in problem.derived:
            problem.derived[derive] = derive(problem)
        return problem.derived[derive]

    return lookup
