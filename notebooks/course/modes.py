"""A small instance as plain numbers, for the models that students write."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import ddcopt
from ddcopt.heuristics import FreeCapacity


class Mode(NamedTuple):
    """One allowed placement of a job."""

    duration: int
    uses: dict[str, int]  # by resource
    pools: dict[str, str]  # by kind
    share: float


class Project:
    """Jobs, modes and resources. The resources are pools and local memories; links are left out."""

    def __init__(self, instance: ddcopt.Instance, horizon: int | None = None) -> None:
        empty = next(ddcopt.simulation.steps(instance, "ff", "wait")).free
        pools = instance.datacenter.pools
        self.instance = instance
        self.jobs = [job.name for job in instance.jobs]
        self.modes = {job.name: list(_modes(job, empty)) for job in instance.jobs}
        self.capacity = {pool.name: _whole(pool.capacity) for pool in pools}
        self.capacity |= {f"{p.name} memory": _whole(p.local_memory) for p in pools if p.local_memory}
        self.horizon = horizon or ddcopt.solve(instance, "ff").makespan

    def result(self, starts: Mapping[str, float], modes: Mapping[str, int], method: str) -> ddcopt.Result:
        """A schedule from each job's start and the number of its mode. It is not checked."""
        rows = []
        for job in self.jobs:
            start, mode = round(starts[job]), self.modes[job][modes[job]]
            end = start + mode.duration
            rows.append(
                ddcopt.ScheduledJob(job=job, start=start, end=end, pools=mode.pools, remote_share=mode.share)
            )
        makespan = max(row.end for row in rows)
        return ddcopt.Result(
            instance=self.instance.name, method=method, status="feasible", makespan=makespan, schedule=rows
        )


def _modes(job: ddcopt.Job, empty: FreeCapacity) -> Iterator[Mode]:
    for request in empty.requests(job):
        for pools in request.usable_choices():
            uses = {pool: _whole(request.amount(kind)) for kind, pool in pools.items()}
            if local := float(job.demand.get("memory", 0)) - request.amount("memory"):
                uses[f"{pools['cpu']} memory"] = _whole(local)
            yield Mode(request.duration(job, pools), uses, dict(pools), float(request.share))


def _whole(amount: float) -> int:
    if amount != int(amount):
        raise ValueError(f"the course's models take whole cores and GB at every remote share, not {amount}")
    return int(amount)
