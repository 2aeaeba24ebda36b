"""Random draws that are the same on every machine and under every version of Python and NumPy."""

from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from math import log
from random import Random
from typing import TypeVar

Item = TypeVar("Item")
_PRECISE = Context(prec=40)


class Draws:
    """One stream of a seed. Each quantity has its own, so that changing one leaves the others as they were.

    All is built on `Random.random`, the only method whose sequence Python promises to keep.
    """

    def __init__(self, seed: int, quantity: str) -> None:
        source = Random()
        source.seed(f"{seed} {quantity}", version=2)
        self.uniform = source.random

    def integer(self, least: int, most: int) -> int:
        return least + int(self.uniform() * (most - least + 1))

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.integer(0, len(items) - 1)]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self.uniform())

    def exponential_floor(self, mean: Decimal) -> int:
        tail = 1 - self.uniform()
        value = -log(tail) * float(mean)
        if abs(value - round(value)) > 1e-9 * (1 + value):
            return int(value)
        # C libraries differ in the last bit of a logarithm, which could tip a value this near to a whole one.
        return -int(_PRECISE.multiply(_PRECISE.ln(Decimal(tail)), mean))


def arrivals(seed: int, mean_gap: Decimal) -> Iterator[int]:
    """Poisson arrivals from 0, rounded down to ticks. Rounding each gap would raise the load by 5%."""
    gaps = Draws(seed, "arrivals")
    thousandths = 0
    while True:
        yield thousandths // 1000
        if mean_gap:
            thousandths += gaps.exponential_floor(mean_gap * 1000)
