"""The ready jobs, in the order in which a policy is asked about them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from math import inf

from ddcopt.heuristics.pool_sets import members
from ddcopt.simulation.asking import Asker
from ddcopt.simulation.blind_screen import BlindScreen
from ddcopt.simulation.screen import RackScreen, Rooms, Rows, UsableScreen, row_table

Screen = Callable[[Rows], Rows]
_MOST_ROWS = 20_000  # a screen's tables grow with the square of this
# A screening costs about as much as this many calls of a policy, and one more for this many pools.
_CALLS_PER_SCREEN, _POOLS_PER_CALL = 3, 60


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
        self._calls_before_screen = rows if rows <= _MOST_ROWS else inf  # what its tables cost
        self._flowing = True  # the last job to start was next in line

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
            waiting, head = len(self.ranks), self.ranks[position]
            for rank in self._worth_asking(position):
                yield self.order[rank]
                if len(self.ranks) < waiting:
                    self._flowing = rank == head
                    break
            else:
                self._flowing = False
                return

    def _worth_asking(self, position: int) -> Iterator[int]:
        """While nothing starts: from a place in the line on, the first job of each hopeful shape."""
        head, shapes = self.ranks[position], self._waiting_shapes
        if self._flowing:  # as long as jobs start one after the other, nothing needs screening
            yield head
            shapes &= ~(1 << self._shape[head])
        shapes = self._hopeful(shapes)
        # Walking down the line is quicker while many shapes are hopeful; then each is looked up.
        for rank in self.ranks[position : position + 4 * shapes.bit_count()]:
            head = rank
            if shapes >> self._shape[rank] & 1:
                yield rank
                shapes ^= 1 << self._shape[rank]
        lines = (self._by_shape[shape] for shape in members(shapes))
        yield from sorted(ranks[bisect_right(ranks, head)] for ranks in lines if ranks[-1] > head)

    def _hopeful(self, shapes: int) -> int:
        problem = self._asker.problem
        if shapes.bit_count() <= _CALLS_PER_SCREEN + problem.topology.pool_count / _POOLS_PER_CALL:
            return shapes
        if self._screen is None:
            self._calls_before_screen -= shapes.bit_count()
            if self._calls_before_screen > 0:
                return shapes
            self._screen = screen_for(self._asker)
        table = row_table(problem)
        return table.shapes_of(self._screen(table.rows_of(shapes)))


def screen_for(asker: Asker) -> Screen:
    rooms = Rooms(asker.ledger)
    screen = _screen_on(rooms, asker)

    def up_to_date(rows: Rows) -> Rows:
        rooms.refresh()
        return screen(rows)

    return up_to_date


def _screen_on(rooms: Rooms, asker: Asker) -> Screen:
    name, sets = asker.policy.built_in, asker.ledger.sets
    if name in ("nalb", "score") or not sets.unconstrained or sets.everywhere:
        return UsableScreen(rooms)
    blind = BlindScreen(asker.view, rooms)
    if name in ("ff", "bf", "nulb"):
        return {"ff": blind.first_fit, "bf": blind.best_fit, "nulb": blind.nearest}[name]
    in_one_rack = RackScreen(rooms)
    return lambda rows: (passed := in_one_rack(rows)) | blind.nearest(rows & ~passed)


def waiting_line(order: list[int], asker: Asker) -> WaitingLine:
    return ScreenedLine(order, asker) if asker.policy.built_in else WaitingLine(order)
