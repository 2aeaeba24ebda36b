"""RISA-BF (Kabir): as RISA, but in the rack each kind's pools are tried from least free to most."""

from collections.abc import Iterator

from ddcopt.heuristics import FreeCapacity, Request, filter_queue, ignores_durations, places_only_by
from ddcopt.heuristics.network_unaware import nearest_pools
from ddcopt.heuristics.risa import Risa


@filter_queue
@ignores_durations
@places_only_by(nearest_pools, or_in_one_rack=True)
class RisaBestFit(Risa):
    """RISA with best-fit packing."""

    def choices_in(self, rack: str, request: Request, free: FreeCapacity) -> Iterator[dict[str, str]]:
        return request.usable_choices(rack, key=free.amount)
