"""NULB (Zervas): anchor the scarcest kind, and take the nearest pools for the others."""

from collections.abc import Callable

from ddcopt.heuristics import (
    Answer,
    BlindChoice,
    FreeCapacity,
    filter_queue,
    ignores_durations,
    places_only_by,
)
from ddcopt.problem.instance import Job


def _links_from(free: FreeCapacity, anchor: str | None) -> Callable[[str], int] | None:
    """Without an anchor there is no room, or there are only root pools, which are all equally near."""
    return None if anchor is None else free.distances(anchor).__getitem__


nearest_pools: BlindChoice = BlindChoice(_links_from, is_anchored=True)


@filter_queue
@ignores_durations
@places_only_by(nearest_pools)
def nulb(job: Job, free: FreeCapacity) -> Answer:
    """Network-unaware, locality-based."""
    return free.by_rising_share(job, nearest_pools)
