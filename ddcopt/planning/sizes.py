"""The sizes of one dimension under one requirement: what all methods share, and what a size is proven by."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import critical_path, least_durations
from ddcopt.bounds.sequence import BoundSequence, choose_rounding
from ddcopt.checking.schedules import check_result
from ddcopt.errors import MethodRefused
from ddcopt.exact.cpsat.proving import pack_long_jobs
from ddcopt.methods.blocking import offer_pooled_bounds
from ddcopt.objectives import BLOCKING, MAKESPAN
from ddcopt.objectives.question import Question, Transformation
from ddcopt.planning import unequal_hosts
from ddcopt.planning.capacity_lp import (
    CapacityLP,
    Windows,
    peak_moments,
    windows_at_peaks,
    windows_before,
    windows_of_waits,
)
from ddcopt.planning.dimensions import Dimension
from ddcopt.planning.requirement import Requirement
from ddcopt.planning.scarcity import critical_job_text, placeable_part, scarcity_of
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import ZERO
from ddcopt.problem.infeasibility import explain_infeasibility, unplaceable_jobs
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.rounding import changed_job, rounded_problem, with_parts
from ddcopt.problem.tables import DROPPED, Booking, Problem, Schedule, booking_of, makespan_of, rows_of
from ddcopt.problem.timeline import Timeline, holds_of
from ddcopt.problem.topology import Topology

Rows = Sequence[ScheduledJob]
_SECONDS_TO_NAME = 2.0  # for the LP that names what binds
_PEAKS_PACKED = 3  # the busiest moments, at which the running jobs are packed to refute a size


class Witness(NamedTuple):
    """A size, with a schedule that has passed the checker on it and meets the requirement.

    `value` and `waits` are the requirement's, and `peaks` has the most that is used of each resource.
    """

    steps: int
    instance: Instance
    result: Result
    value: int
    waits: list[int]
    peaks: dict[int, int]


@dataclass
class Sizes:
    """The instance at each size of a dimension. A size is counted in steps.

    Attributes:
        whole: the run of the whole study, which holds its options, its deadline and its interruption.
        objective: what a policy runs under and a result states: blocking, or else the makespan.
        most_dropped: how many jobs need not run.
        low: the least size that the capacity LP has not refuted.
        least: the smallest witness that any method has found.
    """

    instance: Instance
    dimension: Dimension
    requirement: Requirement
    whole: Run

    def __post_init__(self) -> None:
        self.objective = BLOCKING if self.requirement.objective.drops_jobs else MAKESPAN
        self.most_dropped = self.requirement.limits.most_dropped or 0
        self.low = self.dimension.first
        self.least: Witness | None = None
        self._relaxed: set[int] = set()
        self.datacenter = lru_cache(maxsize=16)(self.dimension.datacenter)
        self.problem = lru_cache(maxsize=2)(lambda steps: self.problem_on(self.datacenter(steps)))
        self._unplaceable = cache(self._unplaceable_at)

    def problem_on(self, site: Datacenter) -> Problem:
        """The jobs as the requirement's questions see them, on this hardware."""
        return Problem(with_parts(self.instance, self.requirement.problem.jobs, site))

    def relaxation(self, steps: int) -> Problem:
        """A problem whose bounds hold for every data centre of this size."""
        problem = self.problem(steps)
        return unequal_hosts.relaxation(problem.instance) if self.dimension.host_weights else problem

    def candidates(self, steps: int) -> Iterator[Problem]:
        """The data centres of this size to run a method on. Where hosts may differ, they are some of many."""
        problem = self.problem(steps)
        if not self.dimension.host_weights:
            yield problem
            return
        portions = self._host_weights(problem)
        peaks = {host: self.least.peaks.get(host, 0) for host in portions} if self.least else {}
        for candidate in map(self.problem_on, unequal_hosts.divisions(problem, portions, peaks)):
            unplaceable = _count_unplaceable(candidate)
            if unplaceable is not None and unplaceable <= self.most_dropped:
                yield candidate

    def _host_weights(self, problem: Problem) -> dict[int, int]:
        return dict(
            zip(unequal_hosts.local_memories(problem.topology), self.dimension.host_weights, strict=True)
        )

    def capacities(self, steps: int) -> dict[str, int]:
        """The relaxation's capacities, by the name of the resource, which is the same at every size."""
        site = self.datacenter(steps)
        topology = Topology(unequal_hosts.with_all_memory(site) if self.dimension.host_weights else site)
        return {topology.resource_name(resource): room for resource, room in enumerate(topology.capacity)}

    def cannot_place(self, steps: int) -> bool:
        """Whether more jobs fit nowhere than may be dropped."""
        return (self._unplaceable(steps) or 0) > self.most_dropped

    def is_undecided(self, steps: int) -> bool:
        """Whether a gang could be neither placed nor ruled out. No method can run at such a size."""
        return self._unplaceable(steps) is None

    def _unplaceable_at(self, steps: int) -> int | None:
        # A gang that fits when every host has all the hosts' memory may still need more than the total.
        problem = self.problem(steps)
        return _count_unplaceable(self.relaxation(steps) if problem.has_gangs else problem)

    def new_run(self, problem: Problem, question: Question, seconds: float) -> Run:
        """A run that stops with the whole study, but has its own start and its own details."""
        run = self.whole.inner(Transformation(problem, question), min(seconds, self.whole.time_left))
        run.started = time.monotonic()
        run.details = {}
        return run

    def relax(self, steps: int, seconds: float) -> None:
        """Raise `low` by the capacity LP, with the placements and durations that this size allows."""
        if steps < self.low or steps in self._relaxed or self.is_undecided(steps):
            return
        self._relaxed.add(steps)
        if self.cannot_place(steps):
            self.low = steps + 1
            return
        problem = placeable_part(self.relaxation(steps))
        if not problem.jobs:
            return
        should_stop = self.whole.stop_after(seconds)
        spare = self.most_dropped - (len(self.instance.jobs) - len(problem.jobs))
        try:
            relaxed = rounded_problem(problem, choose_rounding(problem, seconds, should_stop), relax=True)
            class_table(relaxed, should_stop)
            windows = self._windows(relaxed)
            if windows is not None:
                lp = CapacityLP(relaxed, windows, spare, should_stop)
                self.low = lp.least_size(self.capacities, self.low, steps)
        except OutOfTime:
            return
        if self.low < steps and self.cannot_place(self.low):
            self.low = bisect_left(range(steps), True, lo=self.low, key=lambda n: not self.cannot_place(n))

    def _windows(self, problem: Problem) -> Windows | None:
        limits = self.requirement.limits
        if self.objective.drops_jobs:
            return windows_at_peaks(problem)
        if limits.max_wait is not None:
            return windows_of_waits(problem, self.requirement.latest_ends())
        return None if limits.deadline is None else windows_before(problem, limits.deadline)

    def witness(self, steps: int, problem: Problem, rows: Rows, method: str) -> Witness | None:
        """The same starts and placements on the problem's hardware, if they are valid there and will do."""
        if not _has_pools(problem, rows):
            return None
        schedule = rebooked(problem, rows)
        if not self.requirement.is_met(schedule):
            return None
        value = self.objective.value(problem, schedule)
        instance = self.instance.replace(datacenter=problem.instance.datacenter)
        result = Result(
            instance=instance.name,
            method=method,
            status="feasible",
            makespan=makespan_of(schedule),
            objective=self.objective.name,
            value=value,
            dropped=[job.name for job, each in zip(problem.jobs, schedule, strict=True) if each is DROPPED],
            digest=instance.digest,
            schedule=rows_of(problem, schedule),
        )
        if check_result(instance, result):
            return None
        figures = (
            self.requirement.value(schedule),
            self.requirement.waits(schedule),
            _peaks(problem, schedule),
        )
        found = Witness(steps, instance, result, *figures)
        if self.least is None or steps < self.least.steps:
            self.least = found
        return found

    def least_witness(self, steps: int, rows: Rows, method: str) -> Witness | None:
        """As `witness`, at the least size up to `steps` that has room for the schedule's peak loads."""
        problem = self.problem(steps)
        if not _has_pools(problem, rows):
            return None
        peaks = _peaks(problem, rebooked(problem, rows))
        hosts = self._host_weights(problem) if self.dimension.host_weights else {}
        needs = peaks | dict.fromkeys(hosts, sum(peaks.get(host, 0) for host in hosts))

        def has_room(size: int) -> bool:
            room = self.capacities(size)
            return all(
                room.get(problem.topology.resource_name(resource), 0) >= need
                for resource, need in needs.items()
            )

        def witness_at(size: int) -> Witness | None:
            sized = self.problem(size)
            if not hosts:
                return self.witness(size, sized, rows, method)
            site = unequal_hosts.divided(sized.topology, peaks, hosts)
            return None if site is None else self.witness(size, self.problem_on(site), rows, method)

        least = bisect_left(range(steps), True, lo=min(self.dimension.first, steps), key=has_room)
        # A narrower link can make the jobs slower, and the checker then turns that size down.
        return witness_at(least) or witness_at(steps)

    @cached_property
    def what_binds(self) -> str:
        """What keeps the largest size from meeting the requirement, once that is refuted."""
        problem = self.problem(self.dimension.last)
        deadline = self.requirement.limits.deadline
        if self.cannot_place(self.dimension.last):
            return explain_infeasibility(problem) or ""
        if self.objective.drops_jobs:
            at_peaks = _running_at_peaks(placeable_part(problem))
            by_time = {
                f" at tick {tick:,}": scarcity_of(running, _SECONDS_TO_NAME) for tick, running in at_peaks
            }
        elif deadline is not None and critical_path(problem) > deadline:
            return critical_job_text(problem)
        elif self.requirement.objective is not MAKESPAN:
            return "the jobs wait for other hardware, or for their predecessors"
        else:
            by_time = {"": scarcity_of(problem, _SECONDS_TO_NAME)}
        when, scarcity = max(by_time.items(), key=lambda item: item[1].bound)
        if not scarcity.weights:
            return "no single resource is short, but the jobs do not fit together"
        return f"what binds{when} is {scarcity.names()}"


def refute_target(run: Run) -> bool:
    """Offer the run those lower bounds that need no schedule, and say whether one passes its target."""
    if not run.objective.drops_jobs:
        bounds = BoundSequence(run)
        bounds.area(run.time_left / 2)
        bounds.moments(run.time_left / 3)
        bounds.patterns(run.time_left / 2)
        pack_long_jobs(bounds, run.time_left)
    elif run.question.target:
        offer_pooled_bounds(run)
    else:
        for number, (_, running) in enumerate(_running_at_peaks(run.problem)):
            packing = run.inner(
                Transformation(running, Question(target=1)), run.time_left / (_PEAKS_PACKED - number)
            )
            if refute_target(packing):
                run.offer_bound(1, "the jobs that run at one moment")
            if run.should_stop():
                break
    return run.misses_target


def _count_unplaceable(problem: Problem) -> int | None:
    """The number of jobs that fit nowhere; None if that stays open for some gang."""
    try:
        return len(unplaceable_jobs(problem))
    except MethodRefused:
        return None


def rebooked(problem: Problem, rows: Rows) -> list[Booking]:
    """The same starts and placements on hardware that has those pools. Durations are worked out anew."""
    bookings = [DROPPED] * len(problem.jobs)
    for row in rows:
        job = problem.job_index[row.job]
        bookings[job] = problem.book(job, row.start, booking_of(problem, row).footprint)
    return bookings


def _running_at_peaks(problem: Problem) -> Iterator[tuple[int, Problem]]:
    """The busiest moments, each with the jobs that then run wherever they are placed.

    Those jobs are made to last one tick on any hosts. Unless all can end by tick 1, they do not fit together.
    """
    slowest = min([Decimal(1), *(pool.speed for pool in problem.topology.pools)])
    for moment in peak_moments(problem)[:_PEAKS_PACKED]:
        running = (
            changed_job(job, work=slowest, sensitivity=ZERO, cross_rack_slowdown=ZERO, release=0, due=None)
            for job, ticks in zip(problem.jobs, least_durations(problem), strict=True)
            if job.release <= moment < job.release + ticks
        )
        yield moment, Problem(with_parts(problem.instance, running))


def _peaks(problem: Problem, schedule: Schedule) -> dict[int, int]:
    """The least capacity of each resource that holds the schedule."""
    peaks = {
        resource: Timeline(hold[1:] for hold in holds).peak
        for resource, holds in holds_of(problem, schedule).items()
    }
    for booking in schedule:
        if booking is not DROPPED:  # a job without duration must fit too, though it holds nothing
            for resource, amount in booking.footprint.uses.items():
                peaks[resource] = max(peaks.get(resource, 0), amount)
    return peaks


def _has_pools(problem: Problem, rows: Rows) -> bool:
    workers = (worker for row in rows for worker in row.placements)
    return all(pool in problem.topology.index for worker in workers for pool in worker.pools.values())
