"""The queue of ready jobs, with and without the filter that spares a policy the jobs that cannot start."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator

import numpy as np

from ddcopt.heuristics.blind import declared_choice, places_only_by
from ddcopt.heuristics.interface import declares
from ddcopt.problem.pool_sets import flags_of
from ddcopt.simulation.asking import PolicyCaller
from ddcopt.simulation.queue_filter import BlindFilter, QueueFilter
from ddcopt.simulation.split_table import Shapes

# One use of the filter costs about as much as this many calls of a policy, and one more for this many pools.
_CALLS_PER_FILTERING = 3
_POOLS_PER_CALL = 60
_CALLS_PER_TABLE = 50
_STREAK = 3
_FIRST_WINDOW = 256  # jobs of the queue that are looked at together; each further window is larger
_OFFERS_PER_WINDOW = 32


class JobQueue:
    """Offers every ready job in every pass. A job's *rank* is its position in `order`."""

    def __init__(self, order: list[int]) -> None:
        self.order = list(order)
        self.rank_of = {job: rank for rank, job in enumerate(order)}
        self.ranks = array("q")  # of the ready jobs, rising

    def __len__(self) -> int:
        return len(self.ranks)

    def __contains__(self, job: object) -> bool:
        return job in list(self)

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
    """Leaves out jobs that have no usable placement. A gang counts as one worker; `PolicyCaller` counts all.

    If `is_greedy`, each job is offered all that is free. Then the queue also leaves out the jobs that are
    like one just refused, and those that the policy's blind choice cannot place.
    """

    def __init__(self, order: list[int], caller: PolicyCaller, is_greedy: bool) -> None:
        super().__init__(order)
        self._caller = caller
        problem = caller.problem
        self._shape_of = [shape.number for shape in problem.shape_of]
        self._shape_at = np.array([self._shape_of[job] for job in order], int)  # by rank
        self._are_alike = [is_greedy] * len(problem.shapes)  # by shape: a refusal stands for all its jobs
        for job, shape in enumerate(problem.shape_of if problem.has_gangs else ()):
            self._are_alike[shape.number] &= caller.likeness(job) is shape
        self._counts = [0] * len(problem.shapes)  # of the ready jobs
        self._shapes: Shapes = 0  # those with a ready job
        self._shape_count = 0
        self._few = _CALLS_PER_FILTERING + problem.topology.pool_count / _POOLS_PER_CALL
        self._streak = _STREAK  # how many of the last starts were of the next job in line
        self._filter: QueueFilter | None = None
        self._calls_before_filter = _CALLS_PER_TABLE + len(problem.shapes) // _CALLS_PER_FILTERING
        is_blind = is_greedy and declares(caller.policy.source, places_only_by)
        self._calls_before_blind_filter = _CALLS_PER_TABLE if is_blind else np.inf

    def add(self, job: int) -> None:
        super().add(job)
        self._count(self._shape_of[job], 1)

    def remove(self, job: int) -> None:
        super().remove(job)
        self._count(self._shape_of[job], -1)

    def rearrange(self, ready: list[int]) -> None:
        super().rearrange(ready)
        self._shape_at[np.array(self.ranks)] = [self._shape_of[job] for job in ready]

    def one_pass(self) -> Iterator[int]:
        rank = -1
        while (position := bisect_right(self.ranks, rank)) < len(self.ranks):
            waiting = len(self.ranks)
            head = self.ranks[position]
            for rank in self._worth_asking(position):
                yield self.order[rank]
                if len(self.ranks) < waiting:
                    self._streak = self._streak + 1 if rank == head else 0
                    break
                self._calls_before_filter -= 1
                self._calls_before_blind_filter -= self._filter is not None
            else:
                self._streak = 0
                return

    def _count(self, shape: int, change: int) -> None:
        before = self._counts[shape]
        self._counts[shape] += change
        if not (before and self._counts[shape]):
            self._shapes ^= 1 << shape
            self._shape_count += change

    def _worth_asking(self, position: int) -> Iterator[int]:
        """While no job starts: from a position in the queue on, the ranks of the hopeful jobs."""
        ranks = self.ranks
        shapes = self._shapes
        if self._streak >= _STREAK:  # as long as jobs start one after the other, nothing needs filtering
            yield ranks[position]
            shape = self._shape_at.item(ranks[position])
            shapes ^= self._are_alike[shape] << shape
            position += 1
        if position == len(ranks) or not (shapes := self._hopeful(shapes)):
            return
        is_hopeful = flags_of(shapes, len(self._counts))
        size = _FIRST_WINDOW
        while shapes and position < len(ranks):
            window = np.frombuffer(ranks[position : position + size], np.int64)
            offsets = is_hopeful.take(self._shape_at.take(window)).nonzero()[0][:_OFFERS_PER_WINDOW].tolist()
            for offset in offsets:
                rank = ranks[position + offset]
                if is_hopeful[shape := self._shape_at.item(rank)]:
                    yield rank
                    if self._are_alike[shape]:
                        is_hopeful[shape] = False
                        shapes ^= 1 << shape
            if len(offsets) == _OFFERS_PER_WINDOW:
                position += offsets[-1] + 1
            else:
                position += size
                size *= 3

    def _hopeful(self, shapes: Shapes) -> Shapes:
        """Those that pass the filter. Each filter is made once refusals have cost more than it would have."""
        offers = self._shape_count if self._are_alike[self._shape_of[self.first()]] else len(self.ranks)
        if offers <= self._few or (self._filter is None and offers < self._calls_before_filter):
            return shapes
        caller = self._caller
        self._calls_before_blind_filter += _CALLS_PER_FILTERING
        if self._calls_before_blind_filter < 0:
            self._calls_before_blind_filter = np.inf
            self._filter = BlindFilter(caller.ledger, caller.view, *declared_choice(caller.policy.source))
        self._filter = self._filter or QueueFilter(caller.ledger)
        return self._filter.hopeful(shapes)
