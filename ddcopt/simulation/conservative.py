"""Conservative backfilling (Mu'alem and Feitelson, 2001): every waiting job holds a reservation."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from math import inf

import numpy as np

from ddcopt.heuristics.interface import Blocked
from ddcopt.heuristics.room import room_for_workers
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.placements import fastest_usable
from ddcopt.problem.tables import Booking, Footprint, Shape
from ddcopt.simulation.asking import PolicyCaller

_STRETCHES_OF_TRUE = re.compile(b"\1+")  # in the bytes of an array of booleans


class _Profile:
    """What is expected to be free: `free` has a row of all resources from each of the `times` to the next."""

    def __init__(self, now: int, capacity: list[int]) -> None:
        self.times = [now]
        self.free = np.array([capacity], np.int64)

    def take(self, booking: Booking, sign: int = 1) -> None:
        """Take what the booking uses, or give it back with a `sign` of -1."""
        first = self._step_at(booking.start)
        last = self._step_at(booking.end)
        for resource, amount in booking.footprint.uses.items():
            self.free[first:last, resource] -= sign * amount

    def least_free(self, start: int, end: int) -> list[int]:
        """By resource, what is free throughout this time."""
        return self.free[bisect_right(self.times, start) - 1 : bisect_left(self.times, end)].min(0).tolist()

    def advance(self, now: int) -> None:
        """Forget the past, and the steps at which nothing changes."""
        first = self._step_at(now)
        free = self.free[first:]
        changes = np.append(True, (free[1:] != free[:-1]).any(1))
        self.times = np.array(self.times[first:])[changes].tolist()
        self.free = free[changes]

    def _step_at(self, time: int) -> int:
        step = bisect_left(self.times, time)
        if step > 0 and (step == len(self.times) or self.times[step] != time):
            self.times.insert(step, time)
            self.free = np.concatenate((self.free[:step], self.free[step - 1 :]))
        return step


class Reservations:
    """The plan of one run: a booking for each running and each waiting job, by its expected duration.

    No reservation is postponed unless the plan is *broken*: a job has outlasted its booking or changed what
    it holds, or the policy has refused a job at its reserved start. Then all waiting jobs reserve again,
    in the order of their reserved starts.
    """

    def __init__(self, caller: PolicyCaller) -> None:
        self.state = state = caller.ledger
        self.ask = caller.ask_within
        self.profile = _Profile(state.now, state.problem.capacity)
        self.reserved: dict[int, Booking] = {}
        self.next_start: float = inf  # when a pass is due, even if no job ends or arrives
        self._started: dict[int, Booking] = {}
        self._has_gaps = False
        self._is_broken = False
        self._needs = cache(self._needs_of)

    def one_pass(self) -> Iterator[tuple[int, Footprint | Blocked]]:
        """The policy's answers for the jobs whose time has come. The caller must start those it places."""
        state = self.state
        self._catch_up()
        for job in state.waiting:
            if job not in self.reserved:
                self._reserve(job)
        for job in [job for job in state.waiting if self.reserved[job].start == state.now]:
            yield job, self._offer(job)
        # A job that is overdue is always expected to end at the next tick, which is no reason for a pass.
        starts = (booking.start for booking in self.reserved.values())
        self.next_start = inf if self._is_broken else min(starts, default=inf)

    def give_up_first(self) -> int:
        """Cancel the earliest reservation, that of a job which the policy refuses, and return the job."""
        job = min(self.state.waiting, key=lambda job: self.reserved[job].start)
        del self.reserved[job]
        return job

    def _catch_up(self) -> None:
        """Bring the plan into line with the running jobs, and compress it if one has left a gap."""
        state = self.state
        self.profile.advance(state.now)
        for job in self._started.keys() - state.running.keys():
            booking = self._started.pop(job)
            if booking.end > state.now:
                self.profile.take(booking, -1)
                self._has_gaps = True
        is_overdue = False
        for job, (start, footprint) in state.running.items():
            if job not in self._started or self._started[job].footprint is not footprint:
                self._started[job] = self._booking(job, start, footprint)
                self._is_broken = True
            is_overdue |= self._started[job].end <= state.now
        if self._is_broken or is_overdue:
            self.profile = _Profile(state.now, state.problem.capacity)
            for booking in self._started.values():
                self.profile.take(booking._replace(end=max(booking.end, state.now + 1)))
            for job in sorted(self.reserved, key=lambda job: self.reserved[job].start):
                del self.reserved[job]
                self._reserve(job)
        elif self._has_gaps:
            for job in state.waiting:
                if job in self.reserved:
                    self._reserve(job)
        self._has_gaps = False
        self._is_broken = is_overdue

    def _reserve(self, job: int) -> None:
        """Give the job the earliest start that delays nobody, if that is before the one that it holds."""
        self.state.stop_if_told()
        held = self.reserved.get(job)
        starts = self._hopeful_starts(job, held.start if held else inf)
        start = next(starts, None)
        if start is None:
            return
        if held:
            self.profile.take(held, -1)
        while start is not None and not (booking := self._fastest_at(job, start)):
            start = next(starts, None)
        booking = booking or held
        assert booking is not None  # after the last end, everything is free
        self.reserved[job] = booking
        self.profile.take(booking)

    def _hopeful_starts(self, job: int, before: float) -> Iterator[int]:
        """The times from which each kind has room for all workers, for the least duration or to `before`."""
        state = self.state
        steps = bisect_left(self.profile.times, before)
        times = self.profile.times[:steps]
        has_room = np.ones(steps, bool)
        workers = state.problem.jobs[job].workers
        for pools, amount in self._needs(state.problem.shape_of[job]):
            free = self.profile.free[:steps, pools]
            has_room &= (free >= amount).any(1) if workers == 1 else (free // amount).sum(1) >= workers
        duration = state.least_expected_duration(job)
        for stretch in _STRETCHES_OF_TRUE.finditer(has_room.tobytes()):
            first, last = stretch.span()
            if last < steps:
                last = bisect_right(times, times[last] - duration, first, last)
            yield from times[first:last]

    def _needs_of(self, shape: Shape) -> list[tuple[np.ndarray, int]]:
        """For each kind that the shape needs at every remote share: its pools, and the least amount."""
        amounts = [dict(zip(split.kinds, split.amounts, strict=True)) for split in shape.splits]
        return [
            (np.array(pools), least)
            for kind, pools in self.state.topology.pools_of_kind.items()
            if (least := min(by_kind.get(kind, 0) for by_kind in amounts))
        ]

    @cached_property
    def _trial(self) -> Ledger:
        return Ledger(self.state.seen)

    def _fastest_at(self, job: int, start: int) -> Booking | None:
        """The fastest placement that is free from `start` for as long as the job is expected to need it."""
        footprint: Footprint | None = self.state.fastest_allowed(job) or self.state.fastest_to_start(job)
        while footprint is not None:
            booking = self._booking(job, start, footprint)
            free = self.profile.least_free(start, booking.end)
            if _fits(footprint, free):
                return booking
            self.state.stop_if_told()
            ledger = self._trial
            ledger.reset(free)
            if footprint.workers and not room_for_workers(ledger, self.state.seen.shape_of[job]):
                break
            footprint = fastest_usable(ledger, job)
        return None

    def _offer(self, job: int) -> Footprint | Blocked:
        """Show the policy all that no other job has reserved and, if that fails, the reservation alone."""
        now = self.state.now
        held = self.reserved[job]
        self.profile.take(held, -1)
        unreserved = self.profile.least_free(now, held.end)
        own = [held.footprint.uses.get(resource, 0) for resource in range(len(unreserved))]
        for shown in (unreserved, own):
            answer = self.ask(job, dict(enumerate(shown)))
            if isinstance(answer, Blocked):
                continue
            booking = self._booking(job, now, answer)
            if _fits(answer, self.profile.least_free(now, booking.end)):
                self._has_gaps |= answer.uses != held.footprint.uses or booking.end < held.end
                self._started[job] = booking
                self.profile.take(booking)
                del self.reserved[job]
                return answer
        self.profile.take(held)
        self._is_broken = True
        return answer if isinstance(answer, Blocked) else Blocked("reservation")

    def _booking(self, job: int, start: int, footprint: Footprint) -> Booking:
        """A job of no duration needs room too, so it books a tick."""
        return Booking(start, start + max(1, self.state.expected_duration(job, footprint)), footprint)


def _fits(footprint: Footprint, free: list[int]) -> bool:
    return all(amount <= free[resource] for resource, amount in footprint.uses.items())
