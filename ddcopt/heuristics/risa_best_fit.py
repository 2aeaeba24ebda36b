"""RISA-BF (Kabir): as RISA, but in the rack each kind's pools are tried from least free to most."""

from collections.abc import Iterator

from ddcopt.heuristics import FreeCapacity, Request, filter_queue, ignores_durations
from ddcopt.heuristics.risa import Risa


@filter_queue
@ignores_durations
class RisaBestFit(Risa):
    """RISA with best-fit packing."""

    def choices_in(self, rack: str, request: Request, free: FreeCapacity) -> Iterator[dict[str, str]]:
        return request.usable_choices(rack, key=free.amount)
