"""How scarce each group of resources is for some jobs: a cheap estimate of the area LP's dual prices."""

from collections.abc import Sequence

import numpy as np

from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.job import Job

_ROUNDS = 6
_STEEPNESS = 4  # a group with half the highest load is e^2 times cheaper, but for the floor
_FLOOR = 0.1  # no resource is free of charge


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

        In each round every job takes its cheapest share, and the groups with the most load get dearer.
        """
        areas = np.array([self.at_best(job)[1] for job in jobs])
        self.weights, load = np.ones_like(self.weights), np.zeros_like(self.weights)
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
            options = self.idle.options(job, per_share=1)
            areas = np.zeros((self.shares, len(self.weights)))
            for row, option in enumerate(options):
                for resource, amount in option.needs:
                    fraction = amount / self.capacity_of_group[resource.number]
                    areas[row, self.group_of[resource.number]] += option.duration * fraction
            areas[len(options) :] = areas[0]  # so that all jobs have equally many rows
            self.known[job.name] = min((option.duration for option in options), default=0), areas
        return self.known[job.name]
