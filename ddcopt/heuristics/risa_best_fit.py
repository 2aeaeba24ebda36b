"""RISA-BF (Kabir): as RISA, but in the rack each kind's pools are tried from least free to most."""

from collections.abc import Iterator

from ddcopt.heuristics.answers import Choice
from ddcopt.heuristics.declarations import filter_queue, ignores_durations
from ddcopt.heuristics.request import Request
from ddcopt.heuristics.risa import Risa
from ddcopt.heuristics.view import FreeCapacity


@filter_queue
@ignores_durations
class RisaBestFit(Risa):
    """RISA with best-fit packing."""

    def choices_in(self, rack: str, request: Request, free: FreeCapacity) -> Iterator[Choice]:
        return request.usable_choices(rack, key=free.amount)
