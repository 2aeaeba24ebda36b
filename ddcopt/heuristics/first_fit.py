"""FF (Zervas): for each kind the first pool with room. Blind to latency and network."""

from ddcopt.heuristics import Answer, FreeCapacity, Request, filter_queue, ignores_durations
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
def ff(job: Job, free: FreeCapacity) -> Answer:
    """First fit: each kind takes its first pool with room, whatever the latency and the links."""
    return free.by_rising_share(job, first_pools)


def first_pools(request: Request, free: FreeCapacity) -> Answer:
    """The answer of first fit at one remote share."""
    return request.choose(lambda pools: pools[0])
