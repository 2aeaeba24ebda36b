"""FF (Zervas): for each kind the first pool with room. Blind to latency and network."""

from ddcopt.heuristics import (
    Answer,
    BlindChoice,
    FreeCapacity,
    filter_queue,
    ignores_durations,
    places_only_by,
)
from ddcopt.problem.instance import Job

first_pools = BlindChoice()


@filter_queue
@ignores_durations
@places_only_by(first_pools)
def ff(job: Job, free: FreeCapacity) -> Answer:
    """First fit: each kind takes its first pool with room, whatever the latency and the links."""
    return free.by_rising_share(job, first_pools)
