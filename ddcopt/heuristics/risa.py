"""RISA (Kabir): round robin over the racks that can hold the job by themselves; else NULB."""

from collections.abc import Iterator

from ddcopt.heuristics import (
    Answer,
    Blocked,
    FreeCapacity,
    Placement,
    Request,
    filter_queue,
    ignores_durations,
    places_only_by,
)
from ddcopt.heuristics.network_unaware import nearest_pools
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
@places_only_by(nearest_pools, or_in_one_rack=True)
class Risa:
    """Round-robin, intra-rack friendly scheduling."""

    def __init__(self) -> None:
        self.next_rack = 0

    def __call__(self, job: Job, free: FreeCapacity) -> Answer:
        return free.by_rising_share(job, self.next_rack_or_nulb)

    @filter_queue
    def next_rack_or_nulb(self, request: Request, free: FreeCapacity) -> Answer:
        if lacking := request.lacking_kind():
            return Blocked(lacking)
        racks = free.racks
        for step in range(len(racks)):
            turn = (self.next_rack + step) % len(racks)
            for chosen in self.choices_in(racks[turn], request, free):
                free.restore_if_blocked(self, "next_rack")
                self.next_rack = turn + 1
                return Placement(chosen, request.share)
        return nearest_pools(request, free)

    def choices_in(self, rack: str, request: Request, free: FreeCapacity) -> Iterator[dict[str, str]]:
        return request.usable_choices(rack)
