"""A Metropolis walk over lists of jobs, each with the hints that pack it into a good schedule."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import cycle
from math import log
from random import Random
from typing import NamedTuple

from ddcopt.comparing.worst_cases.outcome import naming_the_instance
from ddcopt.comparing.worst_cases.packing import Catalogue, Hint, Options, pack, random_hint
from ddcopt.comparing.worst_cases.space import MOST_WORK, Draft, JobSpace, turned
from ddcopt.heuristics.lookup import Policy
from ddcopt.problem.schedule import makespan_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import Topology
from ddcopt.simulation.loop import EventLoop

_FRESH_MOVES, _POLISHING_MOVES = 2000, 1000  # counted and not timed, so that a seed repeats
_TEMPERATURE = 0.025  # as a fraction of the ratio
_SHORT_WORK = 3
_REPACKINGS = 3

Entry = tuple[Draft, Hint]


class Candidate(NamedTuple):
    entries: Sequence[Entry]
    ratio: float  # against the optimum, the true ratio is at least this

    @property
    def drafts(self) -> list[Draft]:
        return [draft for draft, _ in self.entries]


class Search:
    """`rival` takes the optimum's place. Once `should_stop` says so, no candidate is rated any more."""

    def __init__(
        self,
        space: JobSpace,
        policy: Policy,
        rival: Policy | None,
        seed: int,
        should_stop: Callable[[], bool],
    ) -> None:
        self.space, self.policy, self.rival, self.should_stop = space, policy, rival, should_stop
        self.rng = Random(seed)
        self._catalogue = Catalogue()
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
        if (run := self._run(tuple(draft for draft, _ in entries))) is None:
            return None
        problem, options, makespan = run
        if makespan < needed * (least := max(fastest for (fastest, _), *_ in options)):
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
                    reference, hints = length, other
        if reference is None or makespan < needed * reference:
            return None
        return Candidate(
            [(d, hint) for (d, _), hint in zip(entries, hints, strict=True)], makespan / reference
        )

    def _run_policy(self, drafts: tuple[Draft, ...]) -> tuple[Problem, list[Options], int] | None:
        problem = Problem(self.space.instance(drafts))
        problem.topology = self._topology  # an equal one, whose paths are already worked out
        options = [self._catalogue.options(problem, job) for job in range(len(drafts))]
        makespan = self._makespan(problem, self.policy) if all(options) else None
        return None if makespan is None else (problem, options, makespan)

    def _makespan(self, problem: Problem, policy: Policy) -> int | None:
        with naming_the_instance(problem.instance):
            loop = EventLoop(problem, policy, ask_about_all=True)
            return makespan_of(loop.schedule()) if loop.run(self.should_stop) else None

    def _neighbour(self, entries: Sequence[Entry], most_work: int) -> list[Entry]:
        rng, changed = self.rng, list(entries)
        while True:
            job, other, move = rng.randrange(len(changed)), rng.randrange(len(changed)), rng.random()
            draft, hint = changed[job]
            if move < 0.65:
                changed[job] = (self._turn_a_dial(draft), hint)
            elif move < 0.8:
                changed.insert(other, changed.pop(job))
            elif move < 0.92:  # bad cases repeat a pattern
                changed[job] = (changed[other][0], Hint(changed[other][1].turn, rng.random()))
            else:
                changed[job] = (self.space.draw(rng), random_hint(rng))
            if rng.random() < 0.65:
                return [(turned(draft, 0, min(draft[0], most_work - 1)), hint) for draft, hint in changed]

    def _turn_a_dial(self, draft: Draft) -> Draft:
        rng = self.rng
        dial = rng.randrange(len(draft))
        last = len(self.space.dials[dial].values) - 1
        position = rng.choice((0, last, draft[dial] - 1, draft[dial] + 1, rng.randint(0, last)))
        return turned(draft, dial, min(last, max(0, position)))
