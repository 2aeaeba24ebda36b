"""The most valuable set of items that fits one pool, by dynamic programming in integers."""

from collections.abc import Sequence
from math import prod

import numpy as np

Item = tuple[int, ...]
MAX_CELLS = 40_000


class Knapsack:
    """A bounded knapsack of up to three dimensions.

    Sizes are counted in `units` and rounded down, so no set that really fits is missed.
    """

    def __init__(
        self, capacity: Item, units: Item, items: Sequence[Item], copies: Sequence[int], prices: Sequence[int]
    ) -> None:
        self.room = tuple(amount // unit for amount, unit in zip(capacity, units, strict=True))
        self.sizes = [tuple(a // unit for a, unit in zip(item, units, strict=True)) for item in items]
        self._best = np.zeros([amount + 1 for amount in self.room], np.int64)
        self._steps: list[tuple[int, int, Item, np.ndarray]] = []
        self.copies = [
            min(count, *(whole // part for whole, part in zip(capacity, item, strict=True) if part))
            for item, count in zip(items, copies, strict=True)
        ]
        if sum(count * price for count, price in zip(self.copies, prices, strict=True)) >= 2**63:
            raise OverflowError("the prices are too large")
        for item, (left, price) in enumerate(zip(self.copies, prices, strict=True)):
            bundle = 1
            while left and price:  # bundles of 1, 2, 4, ... copies add up to every count
                bundle = min(bundle, left)
                self._offer(item, bundle, price * bundle)
                left = left - bundle
                bundle = 2 * bundle

    def _offer(self, item: int, count: int, price: int) -> None:
        size = tuple(count * part for part in self.sizes[item])
        before = self._best[
            tuple(slice(whole + 1 - part) for whole, part in zip(self.room, size, strict=True))
        ]
        after = self._best[tuple(slice(part, None) for part in size)]
        with_item = before + price
        taken = with_item > after
        if taken.any():
            np.maximum(after, with_item, out=after)
            self._steps.append((item, count, size, taken))

    @property
    def value(self) -> int:
        return int(self._best[self.room])

    def value_beside(self, item: int) -> int:
        return int(self._best[self._room_beside(item)])

    def pattern(self, beside: int | None = None) -> dict[int, int]:
        """The count of each item in a best set; with `beside`, in a good set that holds that item."""
        room = self.room if beside is None else self._room_beside(beside)
        counts = {} if beside is None else {beside: 1}
        for item, count, size, taken in reversed(self._steps):
            rest = tuple(map(int.__sub__, room, size))
            if min(rest) >= 0 and taken[rest]:
                counts[item] = min(self.copies[item], counts.get(item, 0) + count)
                room = rest
        return counts

    def _room_beside(self, item: int) -> Item:
        return tuple(map(int.__sub__, self.room, self.sizes[item]))


def grid_cells(capacity: Item, units: Item) -> int:
    """The size of the knapsack's table."""
    return prod(amount // unit + 1 for amount, unit in zip(capacity, units, strict=True))


def choose_units(capacity: Item, items: Sequence[Item]) -> Item:
    """The items' common divisors, made coarser where the table would pass MAX_CELLS."""
    units = [int(np.gcd.reduce(sizes)) or whole for whole, *sizes in zip(capacity, *items, strict=True)]
    while grid_cells(capacity, tuple(units)) > MAX_CELLS:
        finest = max(range(len(units)), key=lambda axis: capacity[axis] // units[axis])
        steps = 2 ** ((capacity[finest] // units[finest] - 1).bit_length() - 1)
        units[finest] = max(units[finest] + 1, capacity[finest] // steps)
    return tuple(units)
