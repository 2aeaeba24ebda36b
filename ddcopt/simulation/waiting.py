"""The ready jobs, in the order in which a policy is asked about them."""

from bisect import bisect_left, insort
from collections.abc import Iterator

from ddcopt.simulation.asking import Asker


class WaitingLine:
    """Offers every ready job in every pass."""

    def __init__(self, order: list[int]) -> None:
        self.order = order
        self.rank = [0] * len(order)
        for rank, job in enumerate(order):
            self.rank[job] = rank
        self.ranks: list[int] = []

    def __len__(self) -> int:
        return len(self.ranks)

    def add(self, job: int) -> None:
        insort(self.ranks, self.rank[job])

    def remove(self, job: int) -> None:
        del self.ranks[bisect_left(self.ranks, self.rank[job])]

    def first(self) -> int:
        return self.order[self.ranks[0]]

    def one_pass(self) -> Iterator[int]:
        """The loop may remove each job before it takes the next."""
        return map(self.order.__getitem__, self.ranks.copy())


class ShapeLine(WaitingLine):
    def __init__(self, order: list[int], asker: Asker) -> None:
        super().__init__(order)
        self.shape_of = asker.problem.shape_of

    def one_pass(self) -> Iterator[int]:
        refused = set()
        for job in super().one_pass():
            if (shape := self.shape_of[job]) not in refused:
                waiting = len(self.ranks)
                yield job
                if len(self.ranks) == waiting:
                    refused.add(shape)
                else:
                    refused.clear()


def waiting_line(order: list[int], asker: Asker) -> WaitingLine:
    return ShapeLine(order, asker) if asker.policy.built_in else WaitingLine(order)
