"""What one job adds to an objective that is a sum over the jobs. See models/objectives.md.

No job costs more for ending sooner in the same placement, so schedules may always be shifted left. A faster
placement, however, may well be the dearer one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import floor
from typing import NamedTuple

from ddcopt.problem.schedule import Schedule
from ddcopt.problem.tables import Booking, Footprint, Problem, shared_by_methods
from ddcopt.problem.topology import NONE

NEVER = 2**61  # the due tick of a job that has none
Flow = tuple[int, int, int]  # two pools, and the rate between them


class Route(NamedTuple):
    """What a placement is charged for. The MILPs cut a route into steps, whose charges add up."""

    latency: Fraction
    inter_rack: bool
    flows: tuple[Flow, ...]


class Tariff(NamedTuple):
    """The cost of a route by the job's duration.

    Each of the `timed` charges is (once, per tick, divisor). It is rounded up, and a job of no duration does
    not pay it.
    """

    flat: int = 0
    timed: tuple[tuple[int, int, int], ...] = ()

    def cost(self, duration: int) -> int:
        """The cost for a job that lasts so many ticks."""
        total = self.flat
        for once, per_tick, divisor in self.timed if duration else ():
            total -= -(once + per_tick * duration) // divisor
        return total


@dataclass(frozen=True)
class JobCost:
    """A job's cost is that of its end plus that of its placement.

    Attributes:
        name: the objective's name.
        per_tick: the cost of each tick from the job's release to its end.
        if_late: the cost of ending after its `due`.
        tariff: the cost of a route, if placements have one.
        follows_from_pace: placements with the same pace cost the same.
    """

    name: str
    per_tick: int = 0
    if_late: int = 0
    tariff: Callable[[Problem, Route], Tariff] | None = None
    follows_from_pace: bool = True

    @property
    def depends_on_time(self) -> bool:
        """Whether it matters when a job runs."""
        return bool(self.per_tick or self.if_late)

    def of_end(self, problem: Problem, job: int, end: int) -> int:
        """What the job pays for ending at this tick."""
        return self.per_tick * (end - problem.release[job]) + self.if_late * (end > due_ticks(problem)[job])

    def tariff_of(self, problem: Problem, footprint: Footprint) -> Tariff:
        """The cost of a placement, by the job's duration."""
        return Tariff() if self.tariff is None else self.tariff(problem, route_of(problem, footprint))

    def of_booking(self, problem: Problem, job: int, booking: Booking) -> int:
        """All that the job pays."""
        start, end, footprint = booking
        return self.of_end(problem, job, end) + self.tariff_of(problem, footprint).cost(end - start)

    def total(self, problem: Problem, schedule: Schedule) -> int:
        """The value of a schedule."""
        return sum(self.of_booking(problem, job, booking) for job, booking in enumerate(schedule))


def is_inter_rack(problem: Problem, pools: tuple[int, ...]) -> bool:
    """Whether the pools lie in more than one rack."""
    return len({problem.topology.rack[pool] for pool in pools} - {NONE}) > 1


def route_of(problem: Problem, footprint: Footprint) -> Route:
    """The route of a whole placement."""
    pools = footprint.pools
    flows = tuple([(pools[one], pools[other], rate) for one, other, rate in footprint.split.flows])
    return Route(footprint.pace.latency, is_inter_rack(problem, pools), flows)


@shared_by_methods
def due_ticks(problem: Problem) -> list[int]:
    """By job, the last tick at which it may end without being late."""
    return [NEVER if job.due is None else floor(job.due) for job in problem.jobs]
