"""From a solver's order and placements to a schedule that is valid in exact integers."""

from bisect import bisect_right
from collections.abc import Sequence

from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Booking, Footprint, Problem


class LoadProfile:
    """The load on each resource, as a step function of time."""

    def __init__(self, capacity: Sequence[int]) -> None:
        self._capacity = capacity
        self._times = [0]
        self._loads: list[dict[int, int]] = [{}]

    def earliest_fit(self, ready: int, duration: int, uses: dict[int, int]) -> int:
        """The first start from `ready` on at which `uses` fit, which they must on an empty profile."""
        start = ready
        for period in range(bisect_right(self._times, ready) - 1, len(self._times)):
            if not duration or self._times[period] >= start + duration:
                break
            load = self._loads[period]
            if any(load.get(r, 0) + amount > self._capacity[r] for r, amount in uses.items()):
                start = self._times[period + 1]
        return start

    def hold(self, booking: Booking) -> None:
        first = self._cut(booking.start)
        for load in self._loads[first : self._cut(booking.end)]:
            for resource, amount in booking.footprint.uses.items():
                load[resource] = load.get(resource, 0) + amount

    def _cut(self, time: int) -> int:
        period = bisect_right(self._times, time)
        if self._times[period - 1] == time:
            return period - 1
        self._times.insert(period, time)
        self._loads.insert(period, dict(self._loads[period - 1]))
        return period


def rebuild(
    problem: Problem, starts: Sequence[float], footprints: Sequence[Footprint | None]
) -> list[Booking]:
    """Start the jobs in the order of `starts`, each as early as it fits. None means the fastest placement.

    If the given starts were valid, no job starts later than given.
    """
    key = list(starts)
    for job in problem.topological_order:
        key[job] = max([key[job], *(key[earlier] for earlier in problem.predecessors[job])])
    profile = LoadProfile(problem.capacity)
    bookings = dict[int, Booking]()
    for job in sorted(problem.topological_order, key=key.__getitem__):
        footprint = footprints[job] or placements_of(problem).fastest(job)
        assert footprint is not None
        ready = max([problem.release[job], *(bookings[earlier].end for earlier in problem.predecessors[job])])
        start = profile.earliest_fit(ready, problem.duration(job, footprint.pace), footprint.uses)
        bookings[job] = problem.book(job, start, footprint)
        profile.hold(bookings[job])
    return [bookings[job] for job in range(len(key))]
