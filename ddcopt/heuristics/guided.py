"""ddcopt's own policy: long and large jobs first, each on its least priced area, after a few rehearsals."""

from collections import deque
from dataclasses import dataclass, field
from math import inf

import numpy as np

from ddcopt.errors import InputError
from ddcopt.heuristics.answers import Option, Placement
from ddcopt.heuristics.declarations import filter_queue
from ddcopt.heuristics.prices import ScarcityPrices
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.job import Job

LONGEST_REHEARSED_QUEUE = 200
JOBS_IN_A_ROUND = 800  # of all the rehearsals at one renewal together
JOBS_IN_ALL_ROUNDS = 5000  # less two for each job that starts, since the end of a long run matters little


@dataclass
class PricedRule:
    """A greedy policy. `prices` are by resource, and `boosts` multiply the priority of some jobs."""

    scarcity: ScarcityPrices
    prices: np.ndarray
    boosts: dict[str, float] = field(default_factory=dict)

    def rank(self, job: Job, free: FreeCapacity) -> float:
        """Long jobs go first, and those that take much of what is scarce."""
        duration, rate = self.scarcity.size(job)
        return -(duration + free.work_after(job)) * rate**0.6 * self.boosts.get(job.name, 1)

    def cost(self, option: Option) -> float:
        """The priced area, with a charge for slowness, for rests left in pools and for filling links."""
        rate = 0.0
        for resource, amount in option.needs:
            left = (resource.free - amount) / resource.capacity
            charge = 1 - left if resource.is_link else left
            rate += self.prices.item(resource.number) * amount * (1 + 0.3 * charge)
        return rate * option.duration**1.5

    def __call__(self, job: Job, free: FreeCapacity) -> Placement | None:
        options = free.options(job)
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
        if self.started + self.arrivals(free) and 50 * unsorted < free.queue_length:
            return None
        self.sorted_arrivals = self.arrivals(free)
        return sorted(free.waiting, key=lambda job: rule.rank(job, free))

    def __call__(self, job: Job, free: FreeCapacity) -> Placement | None:
        if not free.options(job):
            return None
        rule = self.rule if self.rule and self.sets_order else self.current_rule(free)
        self.started += 1
        self.allowance -= 2
        self.recent.append(job)
        return rule(job, free)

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
        trials = min(self.rehearsals, min(JOBS_IN_A_ROUND, self.allowance) // self.queued)
        self.is_rehearsed = is_draining and trials > 0 and 1 < self.queued <= LONGEST_REHEARSED_QUEUE
        if self.is_rehearsed:
            self.allowance -= trials * self.queued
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
        draw = self.random.uniform
        noise = draw(-1.5, 1.5, len(scarcity.weights))[scarcity.group_of] + draw(
            -0.4, 0.4, len(free.resources)
        )
        boosts = {job.name: np.exp(draw(-0.3, 0.3)) for job in free.waiting}
        return PricedRule(scarcity, self.plain.prices * np.exp(noise), boosts)
