"""Every allowed placement of a job, found by putting each combination of pools to the checker."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from math import prod

from ddcopt.checking.schedules import Resource, Site
from ddcopt.problem.instance import Job
from ddcopt.problem.result import ScheduledJob


class CheckedPlacements(Site):
    """The placements in a data centre, by the checker's reading of the rules. It suits small ones only."""

    def candidate_count(self, job: Job) -> int:
        """The number of combinations that `allowed` tries."""
        return sum(prod(map(len, candidates.values())) for _, candidates in self._candidates(job))

    def allowed(self, job: Job) -> Iterator[tuple[ScheduledJob, dict[Resource, int]]]:
        """Each allowed placement as a row that starts at 0, with the amounts that it holds."""
        for share, candidates in self._candidates(job):
            for names in product(*candidates.values()):
                pools = dict(zip(candidates, names, strict=True))
                row = ScheduledJob(job=job.name, start=0, end=0, pools=pools, remote_share=share)
                if any(self.structure_faults(job, row)):
                    continue
                row = row.replace(end=self.duration(job, row, self.latency(job, row)))
                held = self.holdings(job, row)
                fits = all(amount <= self.capacity[resource] for resource, amount in held.items())
                if fits and not any(self.timing_faults(job, row)):
                    yield row, held

    def _candidates(self, job: Job) -> Iterator[tuple[Decimal, dict[str, list[str]]]]:
        """Each remote share, with the pools of each kind that the job then needs."""
        pools = self.pools.values()
        for share in sorted(set(self.shares_of(job))):
            kinds = [kind for kind in job.demand if kind != "memory" or share]
            yield share, {kind: [pool.name for pool in pools if pool.kind == kind] for kind in kinds}
