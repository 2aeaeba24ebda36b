"""BF (Zervas): for each kind the pool with room that has the least free. Blind to latency and network."""

from ddcopt.heuristics import Answer, FreeCapacity, Request, filter_queue, ignores_durations
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
def bf(job: Job, free: FreeCapacity) -> Answer:
    """Best fit: each kind takes its fullest pool with room, whatever the latency and the links."""
    return free.by_rising_share(job, _fullest_pools)


def _fullest_pools(request: Request, free: FreeCapacity) -> Answer:
    """The answer of best fit at one remote share."""
    return request.choose(free.fullest)
