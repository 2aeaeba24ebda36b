"""FF (Zervas): for each kind the first pool with room. Blind to latency and network."""

from ddcopt.heuristics.answers import Answer
from ddcopt.heuristics.request import Request
from ddcopt.heuristics.view import FreeCapacity
from ddcopt.problem.job import Job


def ff(job: Job, free: FreeCapacity) -> Answer:
    """First fit."""
    return free.by_rising_share(job, first_pools)


def first_pools(request: Request, free: FreeCapacity) -> Answer:
    return request.choose(lambda pools: pools[0])
