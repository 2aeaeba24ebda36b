"""Placing a gang: its workers one after another, each beside the load of those before it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import members
from ddcopt.problem.tables import Footprint, Shape


class GangAttempt:
    """The `workers` that are placed so far. The ledger holds their load, and their hosts have no room."""

    def __init__(self, ledger: Ledger, shape: Shape) -> None:
        self.ledger = ledger
        self.shape = shape
        self.workers: list[Footprint] = []
        self._taken: list[dict[int, int]] = []

    def add(self, worker: Footprint) -> None:
        """Take a usable placement of one worker. Unless workers share hosts, the host's other cores go too."""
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
    in_rack = Counter[int]()

    def nearest_first(pool: int) -> tuple[int, float]:
        return len(topology.links(host, pool)), rng.random()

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
