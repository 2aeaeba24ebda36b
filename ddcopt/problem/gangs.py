"""Placing a gang: its workers one after another, each beside the load of those before it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations, combinations_with_replacement, islice, pairwise, product
from math import comb
from random import Random

from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import members
from ddcopt.problem.tables import Footprint, Problem, Shape

_TRIES_PER_PLACEMENT = 10  # in listing a gang's placements, since some combinations of workers do not fit


class GangAttempt:
    """The `workers` that are placed so far. The ledger holds their load, and their hosts have no room."""

    def __init__(self, ledger: Ledger, shape: Shape) -> None:
        self.ledger = ledger
        self.shape = shape
        self.workers: list[Footprint] = []
        self._taken: list[dict[int, int]] = []

    def add(self, worker: Footprint) -> None:
        """Take a worker's usable placement. Unless workers share hosts, the host's other cores go too."""
        host = worker.pools[0]
        taken = worker.uses if self.shape.job.share_hosts else worker.uses | {host: self.ledger.free[host]}
        self.ledger.take(taken)
        self.workers.append(worker)
        self._taken.append(taken)

    def undo(self) -> None:
        """Give back the last worker."""
        self.workers.pop()
        self.ledger.give_back(self._taken.pop())

    def whole(self) -> Footprint | None:
        """The gang of all the workers, or None if the links lack room for its traffic."""
        problem = self.ledger.problem
        traffic = problem.traffic(self.shape.job, [worker.pools[0] for worker in self.workers])
        return problem.gang(self.workers) if self.ledger.overfull(traffic) is None else None


@contextmanager
def attempt(ledger: Ledger, shape: Shape) -> Iterator[GangAttempt]:
    """An attempt that leaves the ledger as it was."""
    placed = GangAttempt(ledger, shape)
    try:
        yield placed
    finally:
        while placed.workers:
            placed.undo()


def every_gang(problem: Problem, shape: Shape, most: int) -> list[Footprint] | None:
    """All allowed placements of a small gang, whose workers are interchangeable.

    The answer is None if there are more than `most`, or far more combinations of workers to try.
    """
    empty = Ledger(problem)
    most_tries = most * _TRIES_PER_PLACEMENT
    of_one = (fit.footprint(chosen) for fit in map(empty.fit, shape.splits) for chosen in fit.usable({}))
    options = list(islice(of_one, most_tries + 1))
    count, teams = _combinations_of_workers(shape, options)
    if max(len(options), count) > most_tries:
        return None
    allowed = (gang for gang in map(problem.gang, teams) if empty.overfull(gang.uses) is None)
    found = list(islice(allowed, most + 1))
    return found if len(found) <= most else None


def _combinations_of_workers(
    shape: Shape, options: list[Footprint]
) -> tuple[int, Iterator[tuple[Footprint, ...]]]:
    """The multisets of one worker's placements that keep step 7, and their number before them."""
    workers = shape.job.workers
    if shape.job.share_hosts:
        return comb(len(options) + workers - 1, workers), combinations_with_replacement(options, workers)
    by_host: dict[int, list[Footprint]] = {}
    for option in options:
        by_host.setdefault(option.pools[0], []).append(option)
    ways = [1] + [0] * workers  # by the number of workers on the hosts so far
    for on_host in by_host.values():
        ways[1:] = [without + fewer * len(on_host) for fewer, without in pairwise(ways)]
    return ways[-1], (team for hosts in combinations(by_host.values(), workers) for team in product(*hosts))


def sample_gang(ledger: Ledger, shape: Shape, rng: Random) -> Footprint | None:
    """Some usable placement of a gang, or None. Most draws keep to few racks, and to one remote share."""
    topology = ledger.topology
    workers = shape.job.workers
    most_in_a_rack = rng.choice([workers, workers, -(-workers // 2), rng.randint(1, workers)])
    rack_order = {rack: rng.random() for rack in sorted(set(topology.rack))}
    hosts = list(members(ledger.sets.eligible("cpu", shape.job.requires.get("cpu"))))
    hosts.sort(key=lambda host: (rack_order[topology.rack[host]], rng.random()))
    splits = rng.sample(shape.splits, len(shape.splits))
    most_on_a_host = rng.randint(1, workers) if shape.job.share_hosts else 1
    prefers_near_pools = rng.random() < 0.8  # far pools can be faster, or have the room
    in_rack = Counter[int]()

    def nearest_first(pool: int) -> tuple[int, float]:
        return prefers_near_pools * len(topology.links(host, pool)), rng.random()

    with attempt(ledger, shape) as placed:
        for host in hosts:
            for _ in range(min(most_on_a_host, most_in_a_rack - in_rack[topology.rack[host]])):
                fits = (fit for fit in map(ledger.fit, splits) if fit.with_room("cpu", {}) >> host & 1)
                usable = (
                    fit.footprint(c) for fit in fits for c in fit.usable({"cpu": host}, key=nearest_first)
                )
                if (worker := next(usable, None)) is None:
                    break
                placed.add(worker)
                in_rack[topology.rack[host]] += 1
                if len(placed.workers) == workers:
                    return placed.whole()
    return None
