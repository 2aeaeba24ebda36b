"""The search for a worst case: a Metropolis walk over lists of jobs, each with the hints that pack it.

Packing gives a quick, good schedule. The optimum is no longer, so a ratio against it is never overstated.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import cycle
from math import log
from random import Random
from typing import NamedTuple

from ddcopt.comparing.worst_cases.outcome import naming_the_instance
from ddcopt.comparing.worst_cases.packing import (
    PackingHint,
    PlacementCache,
    PlacementsByDuration,
    pack,
    random_hint,
)
from ddcopt.comparing.worst_cases.space import MOST_WORK, JobCode, JobSpace, with_value
from ddcopt.heuristics.lookup import Policy
from ddcopt.problem.schedule import makespan_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import Topology
from ddcopt.simulation.loop import EventLoop

# A move changes a field of a job, moves a job, copies one or draws a new one. These are cumulative chances.
_CHANGE_BELOW = 0.65
_MOVE_BELOW = 0.8
_COPY_BELOW = 0.92
_LAST_MOVE_CHANCE = 0.65  # that a neighbour gets no further move
_FRESH_MOVES = 2000  # in a round that starts afresh
_POLISHING_MOVES = 1000  # counted and not timed, so that a seed repeats
_TEMPERATURE = 0.025  # as a fraction of the ratio
_SHORT_WORK = 3  # the most work of a job in such a round
_REPACKINGS = 3  # further packings of each candidate, each with one new hint

Entry = tuple[JobCode, PackingHint]


class Candidate(NamedTuple):
    """A list of jobs with their packing hints, and the policy's makespan over the reference's."""

    entries: Sequence[Entry]
    ratio: float  # against the optimum, the true ratio is at least this

    @property
    def codes(self) -> list[JobCode]:
        return [code for code, _ in self.entries]


class WorstCaseSearch:
    """A random walk towards jobs on which `policy` does badly against the optimum, or against `rival`.

    Once `should_stop` says so, no candidate is rated any more.
    """

    def __init__(
        self,
        space: JobSpace,
        policy: Policy,
        rival: Policy | None,
        seed: int,
        should_stop: Callable[[], bool],
    ) -> None:
        self.space = space
        self.policy = policy
        self.rival = rival
        self.should_stop = should_stop
        self.rng = Random(seed)
        self._placements = PlacementCache()
        self._topology = Topology(space.datacenter)
        self._run = lru_cache(maxsize=64)(self._run_policy)

    def first(self, jobs: int) -> Candidate:
        """Jobs that ask for as little as possible, not yet rated."""
        return Candidate([(self.space.plainest(), random_hint(self.rng)) for _ in range(jobs)], 0)

    def candidates(self, fresh: Candidate) -> Iterator[Candidate]:
        """The current candidate after each move, without end.

        Rounds take turns: one starts afresh with short jobs, where a tick gained moves the ratio far, and
        the next lets the best candidate so far have jobs of any length.
        """
        best = fresh
        for afresh in cycle((True, False)):
            current, most_work = (fresh, _SHORT_WORK) if afresh else (best, MOST_WORK)
            for _ in range(_FRESH_MOVES if afresh else _POLISHING_MOVES):
                needed = current.ratio * (1 + _TEMPERATURE * log(1 - self.rng.random()))
                current = self.rate(self._neighbour(current.entries, most_work), needed) or current
                if current.ratio > best.ratio:
                    best = current
                yield current

    def rate(self, entries: Sequence[Entry], needed: float = 0) -> Candidate | None:
        """None if the jobs are infeasible, or their ratio is not shown to reach `needed`."""
        codes = tuple(code for code, _ in entries)
        if (run := self._run(codes)) is None:
            return None
        problem, options, makespan = run
        least = max(by_duration[0][0] for by_duration in options)  # no schedule beats its longest job
        if makespan < needed * least:
            return None
        hints = [hint for _, hint in entries]
        if self.rival is not None:
            reference = self._makespan(problem, self.rival)
        else:
            reference = pack(problem.capacity, options, hints)
            for _ in range(_REPACKINGS if reference > least else 0):
                other = hints.copy()
                other[self.rng.randrange(len(other))] = random_hint(self.rng)
                if (length := pack(problem.capacity, options, other)) <= reference:
                    reference = length
                    hints = other
        if reference is None or makespan < needed * reference:
            return None
        return Candidate(list(zip(codes, hints, strict=True)), makespan / reference)

    def _run_policy(
        self, codes: tuple[JobCode, ...]
    ) -> tuple[Problem, list[PlacementsByDuration], int] | None:
        problem = Problem(self.space.instance(codes))
        problem.topology = self._topology  # an equal one, whose paths are already worked out
        options = [self._placements.options(problem, job) for job in range(len(codes))]
        makespan = self._makespan(problem, self.policy) if all(options) else None
        return None if makespan is None else (problem, options, makespan)

    def _makespan(self, problem: Problem, policy: Policy) -> int | None:
        with naming_the_instance(problem.instance):
            loop = EventLoop(problem, policy, ask_about_all=True)
            return makespan_of(loop.schedule()) if loop.run(self.should_stop) else None

    def _neighbour(self, entries: Sequence[Entry], most_work: int) -> list[Entry]:
        rng = self.rng
        changed = list(entries)
        while True:
            job = rng.randrange(len(changed))
            other = rng.randrange(len(changed))
            move = rng.random()
            code, hint = changed[job]
            if move < _CHANGE_BELOW:
                changed[job] = (self._change_a_field(code), hint)
            elif move < _MOVE_BELOW:
                changed.insert(other, changed.pop(job))
            elif move < _COPY_BELOW:  # bad cases repeat a pattern
                changed[job] = (changed[other][0], PackingHint(changed[other][1].priority, rng.random()))
            else:
                changed[job] = (self.space.draw(rng), random_hint(rng))
            if rng.random() < _LAST_MOVE_CHANCE:
                return [(with_value(code, 0, min(code[0], most_work - 1)), hint) for code, hint in changed]

    def _change_a_field(self, code: JobCode) -> JobCode:
        rng = self.rng
        field_number = rng.randrange(len(code))
        last = len(self.space.fields[field_number].values) - 1
        position = rng.choice((0, last, code[field_number] - 1, code[field_number] + 1, rng.randint(0, last)))
        return with_value(code, field_number, min(last, max(0, position)))
