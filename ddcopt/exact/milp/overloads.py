"""Where a solver's solution overfills a resource, once the amounts are counted exactly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

Holder = TypeVar("Holder")


class HeldAmounts(NamedTuple, Generic[Holder]):
    """The amounts, by resource, that a holder uses from `start` up to `end`."""

    holder: Holder
    start: int
    end: int
    uses: dict[int, int]


def overloads(holdings: Iterable[HeldAmounts[Holder]], capacity: Sequence[int]) -> Iterator[list[Holder]]:
    """For each overfilled resource, as few simultaneous holders as are enough to overfill it."""
    users: dict[int, list[HeldAmounts[Holder]]] = defaultdict(list)
    for holding in sorted(holdings, key=lambda holding: holding.start):
        for resource in holding.uses if holding.end > holding.start else ():
            users[resource].append(holding)
    for resource, arrivals in users.items():
        running: list[HeldAmounts[Holder]] = []
        for arrival in arrivals:
            running = [*(holding for holding in running if holding.end > arrival.start), arrival]
            excess = sum(holding.uses[resource] for holding in running) - capacity[resource]
            if excess > 0:
                running.sort(key=lambda holding: -holding.uses[resource])
                while running[-1].uses[resource] < excess:
                    excess -= running.pop().uses[resource]
                yield [holding.holder for holding in running]
                break
