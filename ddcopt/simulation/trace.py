"""All that happened in a run, from which every metric follows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ddcopt.problem.tables import Booking, Footprint, Problem


class Holding(NamedTuple):
    """A time over which a job holds the same resources. Without dynamics a job has one."""

    job: int
    start: int
    end: int
    footprint: Footprint
    migration: tuple[int, int, int] | None = None  # a flow of pages: cpu pool, memory pool, rate


@dataclass
class Trace:
    """The record of a run, in job numbers: who ran when, what each held, and why the others were dropped."""

    problem: Problem
    bookings: dict[int, Booking]  # by admitted job: where it started, and when it really ended
    holdings: list[Holding]
    latencies: dict[int, float]  # by admitted job, the time mean of its effective latency
    dropped: dict[int, str] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)  # of what the dynamics did


def fixed_trace(problem: Problem, bookings: dict[int, Booking]) -> Trace:
    """The trace of a run without dynamics, in which every job keeps its booking."""
    holdings = [Holding(job, *booking) for job, booking in bookings.items()]
    paces = {booking.footprint.pace for booking in bookings.values()}
    latency = {pace: float(pace.latency) for pace in paces}
    return Trace(problem, bookings, holdings, {job: latency[b.footprint.pace] for job, b in bookings.items()})
