"""ddcopt's own policy: long and large jobs first, each on its least priced area, after a few rehearsals."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from ddcopt.errors import InputError
from ddcopt.heuristics import (
    Blocked,
    FreeCapacity,
    GangPlacement,
    Option,
    Placement,
    consolidate,
    filter_queue,
    whole_options,
)
from ddcopt.problem.instance import Job

_ROUNDS = 6  # of multiplicative weights at each renewal
_STEEPNESS = 4  # a group with half the highest load is e^2 times cheaper, but for the floor
_FLOOR = 0.1  # no resource is free of charge
LONGEST_REHEARSED_QUEUE = 200
JOBS_IN_A_ROUND = 800  # of all the rehearsals at one renewal together
JOBS_IN_ALL_ROUNDS = 5000  # less two for each job that starts, since the end of a long run matters little


class ScarcityPrices:
    """Prices the groups of resources, such as all cores or all rack uplinks, by multiplicative weights.

    A job's *areas* have a row for each remote share that it can run at. The row holds its duration in the
    idle data centre times the fraction that it takes of each group's whole capacity.
    """

    def __init__(self, free: FreeCapacity) -> None:
        self.idle = free.idle
        groups, self.group_of = np.unique(
            [resource.group for resource in free.resources], return_inverse=True
        )
        capacities = np.bincount(self.group_of, [resource.capacity for resource in free.resources])
        self.capacity_of_group = capacities[self.group_of]  # by resource
        self.weights = np.ones(len(groups))
        self.shares = len(free.instance.datacenter.remote_shares)
        self.known: dict[str, tuple[int, np.ndarray]] = {}

    def renew(self, jobs: Sequence[Job]) -> np.ndarray:
        """The price of one unit of each resource for one tick.

        In each round every job takes its cheapest share, and the groups with the most load get higher prices.
        """
        areas = np.array([self.at_best(job)[1] for job in jobs])
        self.weights = np.ones_like(self.weights)
        load = np.zeros_like(self.weights)
        for _ in range(_ROUNDS):
            load += areas[np.arange(len(jobs)), (areas @ self.weights).argmin(axis=1)].sum(axis=0)
            self.weights = np.exp(_STEEPNESS * (load / (load.max(initial=0) or 1) - 1)) + _FLOOR
        return self.weights[self.group_of] / self.capacity_of_group

    def size(self, job: Job) -> tuple[int, float]:
        """The job's least duration, and the least that it costs for each tick of that."""
        duration, areas = self.at_best(job)
        return duration, float((areas @ self.weights).min()) / (duration or 1)

    def at_best(self, job: Job) -> tuple[int, np.ndarray]:
        """The job's least duration in the idle data centre, and its areas."""
        if job.name not in self.known:
            options = whole_options(job, self.idle, per_share=1)
            areas = np.zeros((self.shares, len(self.weights)))
            for row, option in enumerate(options):
                for resource, amount in option.needs:
                    fraction = amount / self.capacity_of_group[resource.number]
                    areas[row, self.group_of[resource.number]] += option.duration * fraction
            areas[len(options) :] = areas[0]  # so that all jobs have equally many rows
            self.known[job.name] = min((option.duration for option in options), default=0), areas
        return self.known[job.name]


@dataclass
class PricedRule:
    """A greedy policy. `prices` are by resource, and `boosts` multiply the priority of some jobs."""

    scarcity: ScarcityPrices
    prices: np.ndarray
    boosts: dict[str, float] = field(default_factory=dict)

    def rank(self, job: Job, free: FreeCapacity) -> float:
        """Long jobs go first, and those that take much of what is scarce."""
        duration, rate = self.scarcity.size(job)
        # The power 0.6, found by trial, makes the rate count for less than the duration.
        return -(duration + free.work_after(job)) * rate**0.6 * self.boosts.get(job.name, 1)

    def cost(self, option: Option) -> float:
        """The priced area, with a charge for slowness, for rests left in pools and for filling links."""
        # Found by trial: the charge adds at most 30% to a price, and the power 1.5 punishes slowness.
        rate = 0.0
        for resource, amount in option.needs:
            left = (resource.free - amount) / resource.capacity
            charge = 1 - left if resource.is_link else left
            rate += self.prices.item(resource.number) * amount * (1 + 0.3 * charge)
        return rate * option.duration**1.5

    def __call__(self, job: Job, free: FreeCapacity) -> Placement | GangPlacement | None:
        options = whole_options(job, free)
        return min(options, key=self.cost).placement if options else None


@filter_queue
class Guided:
    """Follows a `PricedRule`, and renews it whenever a third of the queue has changed.

    While a short queue drains, it rehearses up to `rehearsals` random variations of the rule on the jobs
    that it knows of, and follows the one that ends first.
    """

    def __init__(self, rehearsals: int = 30) -> None:
        if not isinstance(rehearsals, int) or rehearsals < 0:
            raise InputError(f"rehearsals must be a whole number, 0 or more; not {rehearsals!r}")
        self.rehearsals = rehearsals
        self.allowance = JOBS_IN_ALL_ROUNDS
        self.rule: PricedRule | None = None
        self.recent: deque[Job] = deque(maxlen=20)  # they fill up a queue that is too short to set prices
        self.random = np.random.default_rng(0)
        self.sets_order = self.is_rehearsed = False
        self.started = self.queued = self.sorted_arrivals = 0  # since, and at, the last renewal

    def reorder(self, free: FreeCapacity) -> list[Job] | None:
        """The queue by rank. A long one is not sorted again for every arrival."""
        self.sets_order = True
        rule = self.current_rule(free)
        unsorted = self.arrivals(free) - self.sorted_arrivals
        # It is sorted again once a fiftieth of it is unsorted.
        if self.started + self.arrivals(free) and 50 * unsorted < free.queue_length:
            return None
        self.sorted_arrivals = self.arrivals(free)
        return sorted(free.waiting, key=lambda job: rule.rank(job, free))

    def __call__(self, job: Job, free: FreeCapacity) -> Placement | GangPlacement | Blocked | None:
        if not (options := whole_options(job, free)):
            return consolidate(job, free) if job.workers > 1 else None  # for the cause
        rule = self.rule if self.rule and self.sets_order else self.current_rule(free)
        self.started += 1
        self.allowance -= 2
        self.recent.append(job)
        return min(options, key=rule.cost).placement

    def arrivals(self, free: FreeCapacity) -> int:
        """How many jobs have joined the queue since the last renewal."""
        return free.queue_length + self.started - self.queued

    def current_rule(self, free: FreeCapacity) -> PricedRule:
        """The rule to follow now, renewed if that is due."""
        if self.rule and 2 * (self.started + self.arrivals(free)) <= free.queue_length:
            return self.rule
        is_draining = self.rule is None or free.queue_length < self.queued
        if self.rule is None or self.arrivals(free) or not self.is_rehearsed:
            scarcity = self.rule.scarcity if self.rule else ScarcityPrices(free)
            jobs = [*free.waiting, *list(self.recent)[free.queue_length :]]
            self.rule = self.plain = PricedRule(scarcity, scarcity.renew(jobs))
        self.started = 0
        self.queued = free.queue_length
        self.sorted_arrivals = 0
        workers = sum(job.workers for job in free.waiting)  # a rehearsal takes time for each
        trials = min(self.rehearsals, min(JOBS_IN_A_ROUND, self.allowance) // workers)
        self.is_rehearsed = is_draining and trials > 0 and 1 < self.queued <= LONGEST_REHEARSED_QUEUE
        if self.is_rehearsed:
            self.allowance -= trials * workers
            best = inf
            for rule in [self.rule, *(self.variation(free) for _ in range(trials))]:
                end = free.rehearse(rule, rule.rank, give_up_at=best)
                if end < best:
                    self.rule = rule
                    best = end
        return self.rule

    def variation(self, free: FreeCapacity) -> PricedRule:
        """The plain rule with random factors on each group's price, each resource's and each job's rank."""
        scarcity = self.plain.scarcity
        draw = self.random.uniform  # of the factors' logarithms
        noise = draw(-1.5, 1.5, len(scarcity.weights))[scarcity.group_of] + draw(
            -0.4, 0.4, len(free.resources)
        )
        boosts = {job.name: np.exp(draw(-0.3, 0.3)) for job in free.waiting}
        return PricedRule(scarcity, self.plain.prices * np.exp(noise), boosts)
