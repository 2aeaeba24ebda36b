"""The jobs that are running, when their durations are fixed as in the exact problem."""

from heapq import heappop, heappush

from ddcopt.heuristics.state import RunState
from ddcopt.problem.tables import Booking, Footprint
from ddcopt.simulation.trace import Trace, fixed_trace


class RunningJobs:
    """Starts and ends jobs on the ledger, and keeps the booking of every job that has started."""

    def __init__(self, ledger: RunState) -> None:
        self.ledger = ledger
        self.problem = ledger.problem
        self.bookings: dict[int, Booking] = {}  # by job, for all that have started
        self._ends: list[tuple[int, int]] = []

    def start(self, job: int, footprint: Footprint) -> bool:
        """Start the job now, and say whether it takes any time."""
        booking = self.bookings[job] = self.problem.book(job, self.ledger.now, footprint)
        if booking.end == booking.start:
            return False
        self.hold(job, booking.start, booking.end, footprint)
        return True

    def hold(self, job: int, start: int, end: int, footprint: Footprint) -> None:
        """Reserve the footprint for a job until its end."""
        self.ledger.take(footprint.uses)
        self.ledger.running[job] = start, footprint
        heappush(self._ends, (end, job))

    def ends(self) -> list[int]:
        """When each of the running jobs ends."""
        return [end for end, _ in self._ends]

    def next_event(self) -> int | None:
        """When something next happens to a running job; None if nothing runs."""
        return self._ends[0][0] if self._ends else None

    def advance(self) -> list[int]:
        """Catch up with the ledger's clock, and list the jobs that have ended."""
        ended = []
        while self._ends and self._ends[0][0] <= self.ledger.now:
            _, job = heappop(self._ends)
            ended.append(job)
            _, footprint = self.ledger.running.pop(job)
            self.ledger.give_back(footprint.uses)
        return ended

    def trace(self) -> Trace:
        return fixed_trace(self.problem, self.bookings)
