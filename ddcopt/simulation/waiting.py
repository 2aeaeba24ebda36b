"""The ready jobs, in the order in which a policy is asked about them."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator

import numpy as np

from ddcopt.heuristics.state import RunState
from ddcopt.simulation.queue_filter import QueueFilter

# One use of the filter costs about as much as this many calls of a policy, and one more for this many pools.
_CALLS_PER_FILTERING = 3
_POOLS_PER_CALL = 60


class JobQueue:
    """Offers every ready job in every pass. A job's *rank* is its position in `order`."""

    def __init__(self, order: list[int]) -> None:
        self.order = list(order)
        self.rank_of = {job: rank for rank, job in enumerate(order)}
        self.ranks = array("q")  # of the ready jobs, rising

    def __len__(self) -> int:
        return len(self.ranks)

    def __contains__(self, job: object) -> bool:
        return any(job == other for other in self)

    def __iter__(self) -> Iterator[int]:
        return map(self.order.__getitem__, self.ranks[:])

    def add(self, job: int) -> None:
        insort(self.ranks, self.rank_of[job])

    def remove(self, job: int) -> None:
        del self.ranks[bisect_left(self.ranks, self.rank_of[job])]

    def first(self) -> int:
        return self.order[self.ranks[0]]

    def one_pass(self) -> Iterator[int]:
        """The jobs to offer. The caller may remove each before it takes the next."""
        return iter(self)

    def rearrange(self, ready: list[int]) -> None:
        """Put the ready jobs in a new order, on the ranks that they hold among them."""
        for rank, job in zip(self.ranks, ready, strict=True):
            self.order[rank] = job
            self.rank_of[job] = rank


class FilteredJobQueue(JobQueue):
    """Leaves out jobs that have no usable placement, and those of a shape that was just refused.

    Without `by_shape` it does only the first.
    """

    def __init__(self, order: list[int], state: RunState, by_shape: bool = True) -> None:
        super().__init__(order)
        self._state = state
        problem = state.problem
        self._shape_of = np.array([shape.number for shape in problem.shape_of], int)
        self._shape_at = self._shape_of[order]
        self._by_shape = by_shape  # by rank
        self._few = _CALLS_PER_FILTERING + problem.topology.pool_count / _POOLS_PER_CALL
        self._head_started = True  # the last job to start was the next in line
        self._filter: QueueFilter | None = None
        self._calls_before_filter = sum(len(shape.shares) for shape in problem.shapes)  # what its table costs

    def rearrange(self, ready: list[int]) -> None:
        super().rearrange(ready)
        self._shape_at[np.array(self.ranks)] = self._shape_of[ready]

    def one_pass(self) -> Iterator[int]:
        rank = -1
        while (position := bisect_right(self.ranks, rank)) < len(self.ranks):
            waiting = len(self.ranks)
            head = self.ranks[position]
            for rank in self._worth_asking(position):
                yield self.order[rank]
                if len(self.ranks) < waiting:
                    self._head_started = rank == head
                    break
            else:
                self._head_started = False
                return

    def _worth_asking(self, position: int) -> Iterator[int]:
        """While no job starts: from a position in the queue on, the first job of each hopeful shape."""
        ranks = self.ranks
        none = len(self.order)
        asked = ranks[position] if self._head_started else none
        if self._head_started:  # as long as jobs start one after the other, nothing needs filtering
            yield asked
        worth_it = np.array(ranks[position:])
        if self._by_shape:
            first_of_shape = np.full(len(self._state.problem.shapes), none)
            np.minimum.at(first_of_shape, self._shape_at[worth_it], worth_it)
            worth_it = first_of_shape[first_of_shape < none]
        worth_it = worth_it[worth_it != asked]
        self._calls_before_filter -= len(worth_it)
        if len(worth_it) > self._few and self._calls_before_filter < 0:
            self._filter = self._filter or QueueFilter(self._state)
            worth_it = worth_it[self._filter.hopeful_shapes()[self._shape_at[worth_it]]]
        yield from np.sort(worth_it).tolist()
