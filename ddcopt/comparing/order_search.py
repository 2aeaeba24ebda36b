"""A policy under many orders of its queue, which tells what the order costs it from what placement costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from ddcopt.checking.results import broken_rules
from ddcopt.errors import UnsoundResult
from ddcopt.heuristics.lookup import Policy
from ddcopt.heuristics.orders import ORDERS
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import makespan_of, rows_of, schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules

MOST_SHUFFLES = 100_000
MOVES_PER_SHUFFLE = 10  # counted and not timed, so that a seed repeats


class OrderSearch:
    """Runs a policy under the named orders, under random ones, and then in a local search on the order.

    `own` is the policy's result under `rules`, whose discipline and durations hold for every run.
    `shuffled` collects the makespans under the random orders.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        rules: QueueRules,
        own: Result,
        should_stop: Callable[[], bool],
    ) -> None:
        self.shuffled: list[int] = []
        self._problem = problem
        self._policy = policy
        self._rules = rules
        self._own = own
        self._should_stop = should_stop
        self._random = Random(rules.seed)
        self._schedule = schedule_of(problem, own.schedule)
        self._rescued = own.rescued
        self._makespan = makespan_of(self._schedule)
        # The order of the starts stands in for the policy's own, which may change during a run.
        self._order = sorted(range(len(problem.jobs)), key=lambda job: self._schedule[job].start)

    def run(self, shuffles: int) -> bool:
        """Make all the runs, and say whether there was time for them."""
        for name in ORDERS:
            if name not in ("random", self._rules.order):
                self._try(replace(self._rules, order=name))
        for _ in range(shuffles):
            order = self._random.sample(range(len(self._order)), len(self._order))
            if (makespan := self._try(self._rules, order, to_the_end=True)) is None:
                return False
            self.shuffled.append(makespan)
        for _ in range(MOVES_PER_SHUFFLE * shuffles if len(self._order) > 1 else 0):
            self._try(self._rules, self._neighbour())
            if self._should_stop():
                return False
        return True

    def best(self) -> Result:
        """The policy's shortest schedule under any order that was tried. It has passed the checker."""
        rows = rows_of(self._problem, self._schedule)
        result = self._own.replace(makespan=self._makespan, schedule=rows, rescued=self._rescued, notes=())
        if violations := broken_rules(self._problem.instance, result):
            raise UnsoundResult(f"{result.method} with its best order: " + "; ".join(violations[:5]))
        return result

    def _try(
        self, rules: QueueRules, order: Sequence[int] | None = None, to_the_end: bool = False
    ) -> int | None:
        """The makespan under this order; None if time ran out, or if the run was given up as beaten."""
        if self._should_stop():
            return None
        loop = EventLoop(self._problem, self._policy, rules=rules, order=order)
        if not loop.run(lambda: self._should_stop() or (not to_the_end and loop.ledger.now > self._makespan)):
            return None
        schedule = loop.schedule()
        makespan = makespan_of(schedule)
        if makespan <= self._makespan:  # many orders tie, and the search has to walk among them
            self._schedule = schedule
            self._makespan = makespan
            self._order = loop.order
            self._rescued = len(loop.rescued)
        return makespan

    def _neighbour(self) -> list[int]:
        """The best order with one job moved. Every second time or so, a job that ends late moves forward."""
        order = list(self._order)
        draw = self._random
        if draw.random() < 0.5:
            latest = sorted(order, key=lambda job: self._schedule[job].end, reverse=True)[:3]
            source = order.index(draw.choice(latest))
            if source > 0:
                order.insert(draw.randrange(source), order.pop(source))
                return order
        source, target = draw.sample(range(len(order)), 2)
        order.insert(target, order.pop(source))
        return order
