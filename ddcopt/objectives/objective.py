"""What the solvers, the tables and the reports need to know of an objective.

For a sum over the jobs, no job costs more for ending sooner in the same placement, so schedules may always be
shifted left. A faster placement, however, may well cost more. See models/objectives.md.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.result import relative_gap
from ddcopt.problem.tables import Booking, Footprint, Problem, Schedule
from ddcopt.problem.topology import NONE

NEVER = 2**61  # the latest end of a job that has no deadline
Flow = tuple[int, int, int]  # two pools, and the rate between them


class Route(NamedTuple):
    """What a placement is charged for. The MILPs cut a route into steps, whose charges add up."""

    latency: Fraction
    inter_rack: bool
    flows: tuple[Flow, ...]
    traffic: int = 0  # a gang's, summed over the uplinks that carry it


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


class EndCost(NamedTuple):
    """What one job pays for the tick at which it ends.

    That is `weight` times the sum of two parts. One is `slope` for each tick after the `origin`, rounded up,
    and at least `least`. The other is `step` if the job ends after the origin.
    """

    weight: int = 0
    origin: int = 0
    slope: int | Fraction = 0
    least: int = 0
    step: int = 0

    def at(self, end: int) -> int:
        """The cost of ending at this tick."""
        rising = -(-self.slope.numerator * (end - self.origin) // self.slope.denominator)
        return self.weight * (max(self.least, rising) + self.step * (end > self.origin))


@dataclass(frozen=True)
class JobCost:
    """A job's cost is that of its end plus that of its placement.

    Attributes:
        name: the objective's name.
        end_cost: a job's `EndCost`, if it matters when jobs run.
        tariff: the cost of a route, if placements have one.
        follows_from_pace: placements with the same pace cost the same.
        on_longer_ticks: what a clock with longer ticks does to the cost. It may not be used if it distorts.
    """

    name: str
    end_cost: Callable[[Problem, Job], EndCost] | None = None
    tariff: Callable[[Problem, Route], Tariff] | None = None
    follows_from_pace: bool = True
    on_longer_ticks: Literal["stays", "divides", "distorts"] = "stays"

    @property
    def depends_on_time(self) -> bool:
        """Whether it matters when a job runs."""
        return self.end_cost is not None

    def end_costs(self, problem: Problem) -> list[EndCost]:
        """By job, what it pays for its end."""
        if self not in problem.derived:
            end_cost = self.end_cost or (lambda problem, job: EndCost())
            problem.derived[self] = [end_cost(problem, job) for job in problem.jobs]
        return problem.derived[self]

    def rises(self, problem: Problem) -> bool:
        """Whether some job pays more and more the later it ends."""
        return any(cost.weight and cost.slope for cost in self.end_costs(problem))

    def of_end(self, problem: Problem, job: int, end: int) -> int:
        """What the job pays for ending at this tick."""
        return self.end_costs(problem)[job].at(end)

    def tariff_of(self, problem: Problem, footprint: Footprint) -> Tariff:
        """The cost of a placement, by the job's duration."""
        return Tariff() if self.tariff is None else self.tariff(problem, route_of(problem, footprint))

    def of_booking(self, problem: Problem, job: int, booking: Booking) -> int:
        """All that the job pays."""
        start, end, footprint = booking
        return self.of_end(problem, job, end) + self.tariff_of(problem, footprint).cost(end - start)

    def total(self, problem: Problem, schedule: Schedule) -> int:
        """The value of a schedule."""
        if self.tariff is None:
            return sum(
                cost.at(booking.end) for cost, booking in zip(self.end_costs(problem), schedule, strict=True)
            )
        return sum(self.of_booking(problem, job, booking) for job, booking in enumerate(schedule))


def is_inter_rack(problem: Problem, pools: tuple[int, ...]) -> bool:
    """Whether the pools lie in more than one rack."""
    return len({problem.topology.rack[pool] for pool in pools} - {NONE}) > 1


def route_of(problem: Problem, footprint: Footprint) -> Route:
    """The route of a whole placement."""
    flows = [
        (worker.pools[one], worker.pools[other], rate)
        for worker in footprint.placements
        for one, other, rate in worker.split.flows
    ]
    hosts = [worker.pools[0] for worker in footprint.workers]
    traffic = sum(problem.traffic(footprint.split.job, hosts).values())
    return Route(footprint.pace.latency, is_inter_rack(problem, footprint.pools), tuple(flows), traffic)


@dataclass(frozen=True, eq=False)
class Objective:
    """A whole number to minimise, called a schedule's *value*, and the way in which it is shown.

    Attributes:
        name: what users type.
        value: the value of a schedule.
        gap: how far a value is above a reference value, as a fraction, given the number of jobs. Two
            makespans are given as times since the first release.
        gap_definition: the same in words, for reports.
        columns: the columns that follow `instance` and `method` in a table, with their pandas types.
        later_columns: those that end a table.
        figures: those of the columns that are not common to all objectives, from a row and the number
            of jobs.
        printed: the columns on a terminal, as format strings over a row, by their titles.
        unit: the words that follow a value, as a format string over `jobs`.
        second_value: what is minimised among the schedules of equal value.
        drops_jobs: each job starts at its release or is dropped, where otherwise it would wait.
        shows_optimum: `compare` gives the optimum a row of its own, unless an optimiser is listed.
        require_valid: raises `InputError` for an instance on which the objective has no meaning.
        remarks: what a reader of any table must know.
        cost: what each job adds to the value, if the value is a sum over the jobs.
        counts_jobs: the value is a number of jobs, so two values are compared by their difference.
        readable_unit: the unit in which people think of the value, and how many of its own make one.
        parameters: the numbers that the value depends on beside the instance, as a result stores them.
        notes: what the user of one solve should know, given whether anything limits its time.
    """

    name: str
    value: Callable[[Problem, Schedule], int]
    gap: Callable[[int, int, int], float]
    gap_definition: str
    columns: Mapping[str, str]
    printed: Mapping[str, str]
    figures: Callable[[Mapping[str, Any], int], dict[str, Any]] = lambda row, jobs: {}
    later_columns: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    second_value: Callable[[Problem, Schedule], int] = lambda problem, schedule: 0
    drops_jobs: bool = False
    shows_optimum: bool = False
    require_valid: Callable[[Instance], None] = lambda instance: None
    remarks: tuple[str, ...] = ()
    cost: JobCost | None = None
    counts_jobs: bool = False
    readable_unit: tuple[str, int] = ("ticks", 1)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: Callable[[Problem, bool], list[str]] = lambda problem, has_deadline: []

    @property
    def title(self) -> str:
        """The heading of the first column on a terminal."""
        return next(iter(self.printed))

    @property
    def is_of_placements(self) -> bool:
        """Whether the value depends on the placements alone, so that it is trivial without a deadline."""
        return self.cost is not None and not self.cost.depends_on_time


_SHARE_OF_JOBS = (
    "The value is a number of jobs, so it is compared by its difference from the optimum (excess_min, "
    "excess_max). A gap is that difference as a share of all jobs, and not a ratio to the optimum."
)


def sum_objective(
    cost: JobCost,
    unit: str,
    *,
    counts_jobs: bool = False,
    also_printed: Mapping[str, str] = {},
    **fields: Any,
) -> Objective:
    """The objective that adds up this cost.

    `also_printed` adds to the usual columns on a terminal, and `fields` are further attributes.
    """

    def gap(value: int, reference: int, jobs: int) -> float:
        return (value - reference) / max(1, jobs) if counts_jobs else relative_gap(value, reference)

    printed = {f"{cost.name} ({'jobs' if counts_jobs else unit.strip()})": "{value}"} | {
        "makespan": "{makespan}",
        "optimum": "{optimum}",
        "above it": "{excess}",
    }
    printed |= {} if counts_jobs else {"gap": "{gap}"}
    usual: dict[str, Any] = {
        "gap_definition": f"({cost.name} − optimum) / {'jobs' if counts_jobs else 'optimum'}",
        "columns": dict.fromkeys(["value", "makespan", "excess_min", "excess_max"], "Int64"),
        "later_columns": dict.fromkeys(["mean_flow", "mean_wait", "mean_bounded_slowdown"], "float"),
        "readable_unit": ("jobs" if counts_jobs else "ticks", 1),
        "figures": _figures,
        "printed": printed
        | dict(also_printed)
        | {"seconds": "{seconds:.2f}", "uses durations": "{used_durations}"},
        "remarks": (_SHARE_OF_JOBS,) if counts_jobs else (),
    }
    return Objective(
        name=cost.name,
        value=cost.total,
        gap=gap,
        unit=unit,
        cost=cost,
        counts_jobs=counts_jobs,
        **usual | fields,
    )


def _figures(row: Mapping[str, Any], jobs: int) -> dict[str, Any]:
    if row["value"] is None or row["optimum_max"] is None:
        return {}
    return {
        "excess_min": row["value"] - row["optimum_max"],
        "excess_max": row["value"] - (row["optimum_min"] or 0),
    }


def trivial_without_deadline(problem: Problem, has_deadline: bool) -> list[str]:
    """The note for an objective that depends on the placements alone."""
    if has_deadline:
        return []
    return [
        "without a deadline this objective is trivial, as the jobs can run one at a time, each in its "
        "cheapest placement; give one with finish_by (--finish-by)"
    ]
