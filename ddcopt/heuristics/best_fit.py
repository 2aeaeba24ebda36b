"""BF (Zervas): for each kind the pool with room that has the least free. Blind to latency and network."""

from ddcopt.heuristics import (
    Answer,
    BlindChoice,
    FreeCapacity,
    filter_queue,
    ignores_durations,
    places_only_by,
)
from ddcopt.problem.instance import Job

_fullest_pools = BlindChoice(lambda free, anchor: free.amount)


@filter_queue
@ignores_durations
@places_only_by(_fullest_pools)
def bf(job: Job, free: FreeCapacity) -> Answer:
    """Best fit: each kind takes its fullest pool with room, whatever the latency and the links."""
    return free.by_rising_share(job, _fullest_pools)
