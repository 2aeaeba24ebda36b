"""What every optimiser starts from: a schedule to beat and a bound to reach.

The first schedule comes from list scheduling, which is cheap at any size and needs no compiled code.
"""

import time
from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS
from ddcopt.bounds.certificate import FLUID, fluid_certificate, path_certificate
from ddcopt.bounds.cost_bounds import CostBounds
from ddcopt.bounds.critical_path import (
    quick_critical_path,
    quick_durations,
    tails_for,
)
from ddcopt.bounds.fluid import capacity_by_kind, fluid_bound
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.methods.lookup import offer_policy_schedule, offer_policy_schedules
from ddcopt.objectives.objective import NEVER, JobCost
from ddcopt.objectives.question import LEAST_MAKESPAN, Transformation
from ddcopt.problem.fields import thousandths
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.placements import fastest_usable, placements_of
from ddcopt.problem.pool_sets import first_of
from ddcopt.problem.tables import DROPPED, Booking, Footprint, Problem, Shape, Split
from ddcopt.problem.topology import NONE, UNLIMITED

_UNHURRIED_SECONDS = 0.3  # even the shortest time limit allows this much for the first schedule

# How far down the queue a pass of list scheduling looks, and how many refusals end it.
_THOROUGH = (2000, 20)
_HURRIED = (100, 2)
_HEAD_START = 0.15  # of the time, before progress is compared with the clock


@rare_garbage_collection()
def start_at_once(run: Run) -> Run:
    """Offer a first schedule and a first bound, however short the time limit. Gives the run to go on with."""
    problem = run.problem
    if run.objective.drops_jobs:
        run.offer_schedule([DROPPED] * len(problem.jobs), source="dropping every job")
        run.offer_bound(0, "the number of jobs")
        offer_policy_schedule(run, "risa-bf", run.should_stop)
        return run
    run.announce("list scheduling")
    if run.question.cost is None:
        bound = quick_critical_path(problem)
        run.offer_bound(bound, "critical path", path_certificate(bound))
    else:
        bound = fluid_bound(problem, run.question.cost)
        run.offer_bound(bound, FLUID, fluid_certificate(bound) if bound else None)
    _offer_list_schedules(run)
    return run.on_own_clock() if run.question.is_makespan_alone and not run.should_stop() else run


def _offer_list_schedules(run: Run) -> None:
    problem = run.problem

    def give_up() -> bool:
        return run.known_schedule is not None and run.should_stop()

    for order in list_orders(problem, run.question.cost):
        seconds = max(_UNHURRIED_SECONDS, run.seconds_for(PARAMETERS.list_schedule_share))
        began = run.seconds
        key = (ListScheduler, tuple(order))  # each stage of a solve begins here
        if problem.derived.get(key) is None:
            problem.derived[key] = ListScheduler(problem, order, seconds).run(
                give_up, lambda: run.interrupted
            )
        if problem.derived[key] is not None:
            run.offer_schedule(problem.derived[key])
        if run.should_stop() or run.seconds - began > max(seconds, run.time_left / 4):
            return


def bounds_of(run: Run) -> BoundSequence:
    """The LP bounds for the run's objective, none of which is solved yet."""
    return BoundSequence(run) if run.question.cost is None else CostBounds(run)


def warm_start(run: Run) -> Run:
    """`start_at_once`, and then the policies' schedules."""
    run = start_at_once(run)
    offer_policy_schedules(run)
    return run


def cold_start(run: Run) -> tuple[Run, int]:
    """The run to go on with, which has no schedule and no bound, and a horizon on that run's clock.

    The horizon is the best makespan of the list schedules and the policies.
    """
    run.announce("finding a horizon")
    aside = run.inner(Transformation(run.problem, LEAST_MAKESPAN))
    warm_start(aside)
    horizon = run.details["horizon"] = aside.best()[1]
    if not run.problem.jobs:
        run.offer_schedule([], source="no jobs")
        run.offer_bound(0, "no jobs")
    run = run.on_own_clock()
    return run, run.transformation.clock.from_instance(horizon)


def list_orders(problem: Problem, cost: JobCost | None = None) -> Iterator[list[int]]:
    """The orders that are worth a list schedule, for a sum of this cost or else for the makespan.

    Where waiting costs, the jobs with the most cost per area lead, and those that are due first where only
    lateness does. Otherwise the longest lead, and then those of the largest area. A job's length includes
    its successors'.
    """
    durations = np.array(quick_durations(problem), float)
    capacity = capacity_by_kind(problem)
    sizes = [
        sum(shape.job.workers * float(amount) / capacity[kind] for kind, amount in shape.job.demand.items())
        for shape in problem.shapes
    ]
    size = np.array(sizes)[[shape.number for shape in problem.shape_of]]
    lengths = durations + np.array(tails_for(problem, quick_durations(problem)), float)
    keys = [-lengths, -lengths * size] if cost is None else [-lengths]
    if cost is not None and cost.depends_on_time:
        end_costs = cost.end_costs(problem)
        keys = [np.array([each.origin if each.weight else NEVER for each in end_costs])]
        if cost.rises(problem):
            slopes = np.array([float(each.weight * each.slope) for each in end_costs])
            keys.insert(0, -slopes / np.maximum(durations * size, np.finfo(np.float32).tiny))
    yield from map(list, dict.fromkeys(tuple(np.argsort(key, kind="stable").tolist()) for key in keys))


class ListScheduler:
    """Whenever a job ends or arrives, it starts the waiting jobs in order, each on its fastest usable pools.

    While it is behind the clock it hurries: it looks less far down the queue, and takes the first host
    that has room. The problem must be feasible.
    """

    def __init__(self, problem: Problem, order: Sequence[int], seconds: float) -> None:
        self._problem = problem
        self._order = order
        self._seconds = seconds
        self._rank = np.argsort(order).tolist()
        self._ledger = Ledger(problem)
        self._hosts = np.array(problem.topology.pools_of_kind.get("cpu", ()), int)
        self._local_memories = self._hosts + problem.topology.local_memory(0)
        self._memory_pools = np.array(problem.topology.pools_of_kind.get("memory", ()), int)
        self._shares = {share: share.as_integer_ratio() for share in problem.shares}
        self._cores = [int(problem.jobs[job].demand.get("cpu", 0) * 1000) for job in order]
        self._fewest_cores = min(self._cores, default=0)
        self._unmet = [len(earlier) for earlier in problem.predecessors]
        self._arrivals = [(problem.release[job], job) for job, unmet in enumerate(self._unmet) if not unmet]
        heapify(self._arrivals)
        self._waiting: list[int] = []  # ranks, rising
        self._ends: list[tuple[int, int]] = []
        self._bookings: dict[int, Booking] = {}
        self._refused: set[Shape] = set()  # since the last job ended

    def run(self, give_up: Callable[[], bool], must_hurry: Callable[[], bool]) -> list[Booking] | None:
        """The schedule, or None once `give_up` holds."""
        began = time.monotonic()
        count = len(self._order)

        def is_behind() -> bool:
            allowed = _HEAD_START + (1 - _HEAD_START) * len(self._bookings) / count
            return time.monotonic() - began > allowed * self._seconds or must_hurry()

        while len(self._bookings) < count:
            now = min(events[0][0] for events in (self._arrivals, self._ends) if events)
            self._advance(now)
            for _ in self._one_pass(now, is_behind):
                if give_up():
                    return None
        return [self._bookings[job] for job in range(count)]

    def _advance(self, now: int) -> None:
        while self._ends and self._ends[0][0] <= now:
            job = heappop(self._ends)[1]
            self._ledger.give_back(self._bookings[job].footprint.uses)
            self._refused.clear()
            self._free_successors(job, now)
        while self._arrivals and self._arrivals[0][0] <= now:
            insort(self._waiting, self._rank[heappop(self._arrivals)[1]])

    def _one_pass(self, now: int, is_behind: Callable[[], bool]) -> Iterator[None]:
        """Start what fits, and pause after each attempt."""
        waiting = self._waiting
        position = 0
        refusals = 0
        hurried = is_behind()
        most_cores = self._most_free_cores()
        while position < len(waiting):
            depth, most_refusals = _HURRIED if hurried else _THOROUGH
            if position >= depth or refusals >= most_refusals or most_cores < self._fewest_cores:
                return
            job = self._order[waiting[position]]
            shape = self._problem.shape_of[job]
            if self._cores[waiting[position]] > most_cores or shape in self._refused:
                position += 1
                continue
            footprint = (
                self._in_a_hurry(shape)
                if hurried and shape.job.workers == 1
                else fastest_usable(self._ledger, job)
            )
            if footprint is None and not self._ends:  # a gang that no greedy attempt places
                footprint = placements_of(self._problem).fastest(job)
            if footprint is None:
                self._refused.add(shape)
                position += 1
                refusals += 1
            else:
                del waiting[position]
                self._start(job, now, footprint)
                most_cores = self._most_free_cores()
            hurried = is_behind()
            yield

    def _most_free_cores(self) -> int:
        return int(self._ledger.free_array[self._hosts].max(initial=0))

    def _in_a_hurry(self, shape: Shape) -> Footprint | None:
        """The first host that has room with its nearest memory pool, or else the first usable pools."""
        demand = shape.job.demand
        shares = shape.shares
        if "memory" in demand:
            free = self._ledger.free_array
            memory = thousandths(demand["memory"])
            has_cores = free[self._hosts] >= thousandths(demand["cpu"])
            must_be_remote = np.where(has_cores, memory - free[self._local_memories], UNLIMITED)  # by host
            least = int(must_be_remote.min())
            most = int(free[self._memory_pools].max(initial=0))
            remote = {share: -(-memory * part // whole) for share, (part, whole) in self._shares.items()}
            shares = [share for share, amount in remote.items() if least <= amount <= most]
            for share in shares if len(demand) == 2 and not shape.job.requires else ():
                has_room = (must_be_remote <= remote[share]) & (free[self._nearest_memory] >= remote[share])
                first = has_room.argmax()
                if has_room[first] and (footprint := self._beside_nearest_memory(shape.split(share), first)):
                    return footprint
        for share in shares:
            fit = self._ledger.fit(shape.split(share))
            for chosen in fit.usable({}):
                return fit.footprint(chosen)
        return None

    def _beside_nearest_memory(self, split: Split, position: np.intp) -> Footprint | None:
        """The placement on the host at this position, if it is usable."""
        pools = (self._hosts.item(position), self._nearest_memory.item(position))[: len(split.kinds)]
        if NONE in pools:
            return None
        footprint = self._problem.footprint(split, pools)
        is_usable = footprint.pace.within_limit and self._ledger.overfull(footprint.uses) is None
        return footprint if is_usable else None

    @cached_property
    def _nearest_memory(self) -> np.ndarray:
        """By host, the first memory pool that it may use in the smallest subtree around it, or NONE."""
        sets = self._ledger.sets
        found = []
        for host in self._hosts.tolist():
            pools = sets.eligible("memory", None) & sets.companions(host)
            nearest_first = (pools & sets.below(node) for node in self._problem.topology.lineage[host][1:])
            found.append(first_of(next(filter(None, nearest_first), 0)))
        return np.array(found)

    def _start(self, job: int, now: int, footprint: Footprint) -> None:
        booking = self._bookings[job] = self._problem.book(job, now, footprint)
        if booking.end == now:
            self._free_successors(job, now)
        else:
            self._ledger.take(footprint.uses)
            heappush(self._ends, (booking.end, job))

    def _free_successors(self, job: int, now: int) -> None:
        for later in self._problem.successors[job]:
            self._unmet[later] -= 1
            if not self._unmet[later]:
                heappush(self._arrivals, (max(now, self._problem.release[later]), later))
