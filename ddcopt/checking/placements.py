"""Every allowed placement of a job, found by putting each combination of pools to the checker."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate, combinations, combinations_with_replacement, product
from math import prod

from ddcopt.checking.schedules import Resource, Site
from ddcopt.problem.instance import Job
from ddcopt.problem.result import ScheduledJob, Worker


class CheckedPlacements(Site):
    """The placements in a data centre, by the checker's reading of the rules. It suits small ones only."""

    def are_more_than(self, most: int, jobs: Sequence[Job]) -> bool:
        """Whether `allowed` would try more than `most` placements of single workers, or of those in gangs."""
        choices = (candidates.values() for job in jobs for _, candidates in self._candidates(job))
        if sum(prod(map(len, pools)) for pools in choices) > most:
            return True
        sizes = (job.workers for job in jobs if job.workers > 1 for _ in self._gangs(job))
        return any(total > most for total in accumulate(sizes))

    def allowed(self, job: Job) -> Iterator[tuple[ScheduledJob, dict[Resource, int]]]:
        """Each allowed placement as a row that starts at 0, with the amounts that it holds."""
        gangs = ({"workers": workers} for workers in self._gangs(job))
        for placement in gangs if job.workers > 1 else map(dict, self._workers(job)):
            row = ScheduledJob(job=job.name, start=0, end=0, **placement)
            latency, duration = self.latency_and_duration(job, row)
            held = self.holdings(job, row)
            fits = all(amount <= self.capacity[resource] for resource, amount in held.items())
            if fits and (job.max_latency is None or latency <= job.max_latency):
                yield row.replace(end=duration), held

    def _gangs(self, job: Job) -> Iterator[tuple[Worker, ...]]:
        """Each way to place all the workers, in one of their orders."""
        if job.share_hosts:
            yield from combinations_with_replacement(self._workers(job), job.workers)
            return
        on_host = defaultdict(list)
        for worker in self._workers(job):
            on_host[worker.pools["cpu"]].append(worker)
        for choices in combinations(on_host.values(), job.workers):
            yield from product(*choices)

    def _workers(self, job: Job) -> Iterator[Worker]:
        """Each remote share and choice of pools that is open to one worker."""
        for share, candidates in self._candidates(job):
            for names in product(*candidates.values()):
                worker = Worker(pools=dict(zip(candidates, names, strict=True)), remote_share=share)
                if not any(self.worker_faults(job, worker)):
                    yield worker

    def _candidates(self, job: Job) -> Iterator[tuple[Decimal, dict[str, list[str]]]]:
        """Each remote share, with the pools of each kind that the job then needs."""
        pools = self.pools.values()
        for share in sorted(set(self.shares_of(job))):
            kinds = [kind for kind in job.demand if kind != "memory" or share]
            yield share, {kind: [pool.name for pool in pools if pool.kind == kind] for kind in kinds}
