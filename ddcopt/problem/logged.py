"""What an imported instance remembers of its log: how the real scheduler did, and what load is missing."""

from contextlib import suppress
from heapq import heappop, heappush
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.problem.instance import Instance
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.placements import fastest_usable, placements_of
from ddcopt.problem.tables import Booking, Problem

LOGGED = "logged"  # the method's name in the row of a log's own start times

# The loads that the account measures: their key in `meta["import"]`, and their name for people.
LOADS = {"core_hour": "core-hours", "gpu_hour": "GPU-hours", "memory_hour": "memory-hours"}


class LoggedFigures(NamedTuple):
    """The real scheduler's makespan, and its mean wait from release to start, in ticks.

    Nothing checks them: the real machine had other hardware, other rules and perhaps other jobs beside these.
    """

    makespan: int
    mean_wait: float


def logged_figures(instance: Instance) -> LoggedFigures | None:
    """The figures of the logged schedule; None unless every job has a `logged_start` and a `logged_end`."""
    makespan = 0
    total_wait = 0
    for job in instance.jobs:
        if job.logged_start is None or job.logged_end is None:
            return None
        makespan = max(makespan, job.logged_end)
        total_wait += max(0, job.logged_start - job.release)
    return LoggedFigures(makespan, total_wait / len(instance.jobs)) if instance.jobs else None


def logged_schedule(problem: Problem) -> list[Booking]:
    """Each job at its `logged_start`, unchecked. A log names no pools, so it takes the fastest that are free.

    A job for which nothing is free overloads its fastest placement, which the checker then reports.
    Of jobs that start together, the widest gangs go first.
    """
    starts = [job.logged_start or 0 for job in problem.jobs]
    ledger = Ledger(problem)
    bookings: dict[int, Booking] = {}
    running: list[tuple[int, int]] = []  # end, job
    for job in sorted(range(len(starts)), key=lambda job: (starts[job], -problem.jobs[job].workers)):
        while running and running[0][0] <= starts[job]:
            ledger.give_back(bookings[heappop(running)[1]].footprint.uses)
        footprint = fastest_usable(ledger, job) or placements_of(problem).fastest(job)
        if footprint is None:
            raise InputError(f"job {problem.jobs[job].name} has no allowed placement")
        bookings[job] = problem.book(job, starts[job], footprint)
        ledger.take(footprint.uses)
        heappush(running, (bookings[job].end, job))
    return [bookings[job] for job in range(len(starts))]


def notes_on_missing_load(instance: Instance) -> list[str]:
    """A warning to show beside results, if the import dropped jobs that fit nowhere."""
    shares = {}
    for load in LOADS:
        with suppress(LookupError, TypeError, ValueError):  # meta is free JSON
            shares[load] = float(instance.meta["import"][f"{load}s"]["unfit_share"])
    lost = {load: share for load, share in shares.items() if share > 0}
    return [f"the import dropped {show_shares(lost)}, in jobs that fit nowhere"] if lost else []


def show_shares(shares: dict[str, float]) -> str:
    """A share of each of some `LOADS`, in words."""
    return ", ".join(f"{_show_share(share)} of the {LOADS[load]}" for load, share in shares.items())


def _show_share(share: float) -> str:
    """A share in whole percent, which reads 0% or 100% only if it is exactly that."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
