"""The ready jobs, in the order in which a policy is asked about them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from math import inf

from ddcopt.heuristics.pool_sets import members
from ddcopt.simulation.asking import Asker
from ddcopt.simulation.blind_screen import BlindScreen
from ddcopt.simulation.screen import Rows, UsableScreen, row_table

Screen = Callable[[Rows], Rows]
_MOST_ROWS = 20_000  # a screen's tables grow with the square of this
_POOLS_PER_CALL = 20  # screening this many pools costs about as much as one call of a policy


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


class ScreenedLine(WaitingLine):
    """Leaves out the jobs that a built-in policy is sure to refuse, which changes no decision."""

    def __init__(self, order: list[int], asker: Asker) -> None:
        super().__init__(order)
        self._asker, problem = asker, asker.problem
        self._shape = [problem.shape_of[job].number for job in order]  # by rank
        self._by_shape: list[list[int]] = [[] for _ in problem.shapes]
        self._waiting_shapes = 0  # as bits
        self._screen: Screen | None = None
        rows = sum(len(shape.splits) for shape in problem.shapes)
        self._calls_before_screen = len(order) + rows if rows <= _MOST_ROWS else inf

    def add(self, job: int) -> None:
        super().add(job)
        shape = self._shape[self.rank[job]]
        insort(self._by_shape[shape], self.rank[job])
        self._waiting_shapes |= 1 << shape

    def remove(self, job: int) -> None:
        super().remove(job)
        shape = self._shape[self.rank[job]]
        ranks = self._by_shape[shape]
        del ranks[bisect_left(ranks, self.rank[job])]
        if not ranks:
            self._waiting_shapes ^= 1 << shape

    def one_pass(self) -> Iterator[int]:
        rank = -1
        while (position := bisect_right(self.ranks, rank)) < len(self.ranks):
            waiting = len(self.ranks)
            # As long as jobs start one after the other, nothing needs screening.
            for rank in self._worth_asking(self.ranks[position]):
                yield self.order[rank]
                if len(self.ranks) < waiting:
                    break
            else:
                return

    def _worth_asking(self, head: int) -> Iterator[int]:
        """While nothing starts: the next in line, then the first behind it of each other hopeful shape."""
        yield head
        shapes = self._waiting_shapes & ~(1 << self._shape[head])
        if (
            shapes.bit_count() * _POOLS_PER_CALL
            > self._asker.problem.topology.pool_count + _POOLS_PER_CALL * 3
        ):
            if self._screen is None and self._asker.calls > self._calls_before_screen:
                self._screen = screen_for(self._asker)
            if self._screen is not None:
                table = row_table(self._asker.problem)
                shapes = table.shapes_of(self._screen(table.rows_of(shapes)))
        lines = (self._by_shape[shape] for shape in members(shapes))
        yield from sorted(ranks[bisect_right(ranks, head)] for ranks in lines if ranks[-1] > head)


def screen_for(asker: Asker) -> Screen:
    name, ledger = asker.policy.built_in, asker.ledger
    if name in ("nalb", "score") or not ledger.sets.unconstrained or ledger.sets.everywhere:
        return UsableScreen(ledger)
    blind = BlindScreen(asker.view, ledger)
    if name in ("ff", "bf", "nulb"):
        return {"ff": blind.first_fit, "bf": blind.best_fit, "nulb": blind.nearest}[name]
    in_one_rack = UsableScreen(ledger, in_one_rack=True)
    return lambda rows: in_one_rack(rows) | blind.nearest(rows)


def waiting_line(order: list[int], asker: Asker) -> WaitingLine:
    return ScreenedLine(order, asker) if asker.policy.built_in else WaitingLine(order)
