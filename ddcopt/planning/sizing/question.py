"""One question, "what is the least size that meets the requirement?", and what all methods share of it."""

import time
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from ddcopt.backends.run import Options, Run
from ddcopt.bounds.coarsening import choose_rounding
from ddcopt.checking.results import broken_rules
from ddcopt.objectives.question import Question
from ddcopt.planning.loads import holds_of, load_steps
from ddcopt.planning.sizing.capacity_lp import CapacityLP
from ddcopt.planning.sizing.dimensions import Dimension
from ddcopt.planning.sizing.requirements import Requirement, Rows, placeable_part, rebooked
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.rounding import rounded_problem, with_parts
from ddcopt.problem.schedule import DROPPED, Schedule, makespan_of, rows_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import Topology


class Trial(NamedTuple):
    """One run at one size: the best value that it found and the bound that it proved, where it has them."""

    steps: int
    value: int | None
    bound: int | None = None


class Witness(NamedTuple):
    """A size, with a schedule that has passed the checker on it and meets the requirement."""

    steps: int
    instance: Instance
    result: Result


class HardwareQuestion:
    """`low` is the least size that the capacity LP has not refuted, and all work stops at `deadline`."""

    def __init__(
        self,
        instance: Instance,
        dimension: Dimension,
        requirement: Requirement,
        options: Options,
        deadline: float,
    ) -> None:
        self.instance = instance
        self.dimension = dimension
        self.requirement = requirement
        self.options = options
        self.deadline = deadline
        self.low = dimension.first
        self._relaxed: set[int] = set()
        self.datacenter = lru_cache(maxsize=16)(dimension.datacenter)
        self.problem = lru_cache(maxsize=2)(self._problem)

    def _problem(self, steps: int) -> Problem:
        return Problem(with_parts(self.instance, self.instance.jobs, self.datacenter(steps)))

    @property
    def time_left(self) -> float:
        """The seconds until the deadline."""
        return max(0.0, self.deadline - time.monotonic())

    @cached_property
    def what_binds(self) -> str:
        """What keeps the largest size from meeting the requirement, once that is refuted."""
        return self.requirement.what_binds(self.problem(self.dimension.last))

    def cannot_place(self, steps: int) -> bool:
        """Whether more jobs fit nowhere than may be dropped."""
        return len(unplaceable_jobs(self.problem(steps))) > self.requirement.most_dropped

    def new_run(self, steps: int, seconds: float, to_the_end: bool = False) -> Run:
        """A run at one size. Unless it goes `to_the_end`, it stops once the requirement is met or refuted."""
        options = replace(self.options, time_limit=max(0.001, min(seconds, self.time_left)))
        target = None if to_the_end else self.requirement.limit
        return Run(self.problem(steps), options, Question(self.requirement.objective, target=target))

    def relax(self, steps: int, seconds: float) -> None:
        """Raise `low` by the capacity LP, with the placements and durations that this size allows."""
        if steps < self.low or steps in self._relaxed:
            return
        self._relaxed.add(steps)
        if self.cannot_place(steps):
            self.low = steps + 1
            return
        problem = placeable_part(self.problem(steps))
        end = min(self.deadline, time.monotonic() + seconds)
        spare = self.requirement.most_dropped - (len(self.instance.jobs) - len(problem.jobs))
        if not problem.jobs:
            return

        def should_stop() -> bool:
            return time.monotonic() >= end

        try:
            relaxed = rounded_problem(problem, choose_rounding(problem, seconds, should_stop), relax=True)
            class_table(relaxed, should_stop)
            lp = CapacityLP(relaxed, self.requirement.windows(relaxed), spare, should_stop)
        except OutOfTime:
            return
        self.low = lp.least_size(self.datacenter, self.low, steps)
        if self.low < steps and self.cannot_place(self.low):
            self.low = bisect_left(range(steps), True, lo=self.low, key=lambda n: not self.cannot_place(n))

    def witness(self, steps: int, rows: Rows, method: str) -> Witness | None:
        """The same starts and placements at this size, if they pass the checker and meet the requirement."""
        problem = self.problem(steps)
        objective = self.requirement.objective
        if any(pool not in problem.topology.index for row in rows for pool in row.pools.values()):
            return None
        schedule = rebooked(problem, rows)
        value = objective.value(problem, schedule)
        if value > self.requirement.limit:
            return None
        instance = self.instance.replace(datacenter=self.datacenter(steps))
        result = Result(
            instance=instance.name,
            method=method,
            status="feasible",
            makespan=makespan_of(schedule),
            objective=objective.name,
            value=value,
            dropped=[job.name for job, each in zip(problem.jobs, schedule, strict=True) if each is DROPPED],
            digest=instance.digest,
            schedule=rows_of(problem, schedule),
        )
        return None if broken_rules(instance, result) else Witness(steps, instance, result)

    def least_size_holding(self, problem: Problem, schedule: Schedule, most: int) -> int:
        """The least size, up to `most`, that has the schedule's pools and room for its peak loads."""
        topology = problem.topology
        peaks = {
            resource: max(load_steps(holds)[1]) for resource, holds in holds_of(problem, schedule).items()
        }
        for booking in schedule:
            if booking is not DROPPED:  # a job without duration must fit too, though it holds nothing
                for resource, amount in booking.footprint.uses.items():
                    peaks[resource] = max(peaks.get(resource, 0), amount)
        needs = {topology.resource_name(resource): peak for resource, peak in peaks.items()}

        def holds(steps: int) -> bool:
            smaller = Topology(self.datacenter(steps))
            room = {
                smaller.resource_name(resource): amount for resource, amount in enumerate(smaller.capacity)
            }
            return all(room.get(name, 0) >= peak for name, peak in needs.items())

        return bisect_left(range(most), True, lo=min(self.dimension.first, most), key=holds)
