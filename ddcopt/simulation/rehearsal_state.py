"""The copy of the present on which a policy's rehearsals take place."""

from ddcopt.heuristics.state import RunState
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.simulation.running import RunningJobs


class RehearsalState:
    """A second ledger, of the problem as policies see it. It serves a whole run, so its caches last."""

    def __init__(self, real: RunState) -> None:
        self.real = real
        self.ledger = RunState(real.seen)
        self.ledger.should_stop = real.should_stop
        self.view = FreeCapacity(self.ledger)

    def reset(self) -> RunningJobs:
        """Go back to the present. The running jobs end when the work that is seen implies."""
        ledger = self.ledger
        now = self.real.now
        for _, footprint in ledger.running.values():
            ledger.give_back(footprint.uses)
        ledger.running.clear()
        ledger.now = ledger.knowledge_ends = now
        running = RunningJobs(ledger)
        for job, (start, footprint) in self.real.running.items():
            end = start + ledger.problem.duration(job, footprint.pace)
            running.hold(job, start, max(end, now + 1), footprint)
        return running
