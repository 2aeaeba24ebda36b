"""What changes running jobs: dReDBox's resizing of memory, and Vedula's tiering of pages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from fractions import Fraction
from functools import lru_cache, partial
from math import ceil
from random import Random

from ddcopt.errors import InputError, did_you_mean
from ddcopt.problem.fields import THOUSANDTH, check_number_field, require_number, thousandths, whole_number
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.pool_sets import members
from ddcopt.problem.tables import Footprint, Split, split_at
from ddcopt.simulation.running import ActiveJob, ChangingJobs, Mechanism


@dataclass(frozen=True)
class Resize:
    """`after` ticks from its start, the job asks for `memory` GB in all."""

    job: str
    after: int
    memory: float

    def __post_init__(self) -> None:
        check_number_field(self, "memory", positive=True)
        try:
            object.__setattr__(self, "after", whole_number(self.after, least=1))
        except ValueError as error:
            raise InputError(f"resize of job {self.job}: after {error}") from None


@dataclass(frozen=True)
class Resizing:
    """The options of resizing: which running jobs change their memory, and when.

    Without listed `events`, a `share` of the jobs with memory resize once, at a random time.
    """

    share: float = 0.25
    factors: Sequence[float] = (0.5, 2.0)  # the new memory over the old, each as likely
    seed: int = 0
    events: Sequence[Resize] | None = None

    def __post_init__(self) -> None:
        check_number_field(self, "share", most=1)
        if not isinstance(self.factors, Sequence) or not self.factors:
            raise InputError(f"resizing: factors must list at least one number, not {self.factors!r}")
        factors = tuple(
            float(require_number("resizing: a factor", factor, positive=True)) for factor in self.factors
        )
        object.__setattr__(self, "factors", factors)
        if self.events is not None:
            object.__setattr__(self, "events", tuple(self.events))
            if not all(isinstance(event, Resize) for event in self.events):
                raise InputError("resizing: each of the events must be Resize(job, after, memory)")


@dataclass(frozen=True)
class Tiering:
    """The options of page tiering, which moves running jobs from one remote share to the next.

    Cold pages leave a host that is too full, and return when it has room.
    The watermarks `high` and `low` are fractions of a host's local memory.
    """

    high: float = 0.9  # above this, pages are demoted
    low: float = 0.7  # pages are promoted if the host stays at or below this
    bandwidth: float = 64.0  # Gb/s that a migration takes, or what its path has free if that is less

    def __post_init__(self) -> None:
        check_number_field(self, "high", most=1)
        check_number_field(self, "low", most=1)
        check_number_field(self, "bandwidth", positive=True)
        if self.low > self.high:
            raise InputError(
                f"tiering: the low watermark {self.low} is above the high one, {self.high}, "
                "so pages would move to and fro for ever"
            )


class Resizer(Mechanism):
    """The mechanism of resizing. A job keeps its pools and its share, and its flow follows its memory."""

    def __init__(self, running: ChangingJobs, options: Resizing) -> None:
        self.running = running
        self.problem = running.problem
        self.counts = {"growths": 0, "shrinks": 0, "refused_growths": 0}
        self._events: dict[int, list[Resize]] = defaultdict(list)
        for event in self._drawn(options) if options.events is None else options.events:
            if (number := self.problem.job_index.get(event.job)) is None:
                hint = did_you_mean(str(event.job), self.problem.job_index)
                raise InputError(f"resizing: the instance has no job {event.job!r}{hint}")
            if "memory" not in self.problem.jobs[number].demand:
                raise InputError(f"resizing: job {event.job} has no memory to resize")
            self._events[number].append(event)

    def started(self, job: ActiveJob) -> None:
        for event in self._events.get(job.number, ()):
            memory = Decimal(repr(event.memory))
            self.running.call_at(self.running.ledger.now + event.after, job, partial(self._resize, memory))

    def _drawn(self, options: Resizing) -> list[Resize]:
        """Drawn before the run, so that every policy meets the same requests."""
        rng = Random(repr(options.seed))
        events = []
        for job in self.problem.jobs:
            chance = rng.random()
            moment = rng.random()
            factor = rng.choice(options.factors)
            if "memory" in job.demand and chance < options.share:
                memory = min(job.demand["memory"] * Decimal(repr(factor)), Decimal(MAX_AMOUNT))
                events.append(Resize(job.name, max(1, ceil(moment * float(job.work - 1))), float(memory)))
        return events

    def _resize(self, memory: Decimal, job: ActiveJob) -> None:
        if job.migration is not None:
            self.running.call_at(job.migration_end, job, partial(self._resize, memory))
            return
        old = job.footprint
        described = self.problem.jobs[job.number]
        memory = _in_thousandths(memory)
        before = old.split.job.demand["memory"]
        if memory == before:
            return
        rate = described.bandwidth.get("memory", 0) * memory / described.demand["memory"]
        resized = described.replace(
            demand={**described.demand, "memory": memory},
            bandwidth={**described.bandwidth, "memory": _in_thousandths(rate)},
        )
        new = self.problem.footprint(split_at(resized, old.split.share), old.pools)
        if not self.running.fits(job, new.uses):
            self.counts["refused_growths"] += 1
            return
        self.running.change(job, new)
        self.counts["growths" if memory > before else "shrinks"] += 1


class Migrator(Mechanism):
    """The mechanism of tiering. During a migration a job holds its pages at both ends and runs as before."""

    def __init__(self, running: ChangingJobs, options: Tiering) -> None:
        self.running = running
        self.ledger = running.ledger
        self.problem = running.problem
        self.counts = {"demotions": 0, "promotions": 0, "migrated_gb": 0.0}
        self._high = Fraction(repr(options.high))
        self._low = Fraction(repr(options.low))
        self._rate = max(1, thousandths(Decimal(repr(options.bandwidth))))
        self._hosted: dict[int, list[ActiveJob]] = defaultdict(list)  # by host
        self._leaving: dict[ActiveJob, int] = {}  # the local memory that a migration under way will free
        self._stuck: set[int] = set()  # hosts that wanted a migration for which there was no room
        self._neighbour = lru_cache(maxsize=2**16)(self._neighbouring_split)

    def started(self, job: ActiveJob) -> None:
        if "memory" in job.footprint.split.job.demand:
            self._hosted[job.footprint.pools[0]].append(job)

    def settle(self) -> None:
        hosts = self._stuck | self.running.touched_hosts
        self._stuck = set()
        for host in sorted(hosts):
            if self.problem.capacity[self.ledger.topology.local_memory(host)]:
                self._balance(host)

    def _balance(self, host: int) -> None:
        hosted = self._hosted[host]
        for ended in [job for job in hosted if job.number not in self.running.active]:
            hosted.remove(ended)
            self._leaving.pop(ended, None)
        local = self.ledger.topology.local_memory(host)
        capacity = self.problem.capacity[local]
        high = int(self._high * capacity)
        low = int(self._low * capacity)
        staying = capacity - self.ledger.free[local] - sum(self._leaving.get(job, 0) for job in hosted)
        if staying > high:
            for job, split in self._moves(hosted, +1):
                if staying > high and self._migrate(job, split):
                    staying -= self._leaving[job]
            return
        for job, split in reversed(self._moves(hosted, -1)):
            arriving = split.local_memory - job.footprint.split.local_memory
            if capacity - self.ledger.free[local] + arriving <= low:
                self._migrate(job, split)

    def _moves(self, hosted: list[ActiveJob], step: int) -> list[tuple[ActiveJob, Split]]:
        """Each job's next share in one direction, the coldest pages (fewest accesses per GB) first."""
        found = []
        for job in hosted:
            move = self._neighbour(job.footprint.split, step)
            if move and job.migration is None:
                found.append((move[0], job.number, job, move[1]))
        return [(job, split) for _, _, job, split in sorted(found)]

    def _neighbouring_split(self, split: Split, step: int) -> tuple[float, Split] | None:
        position = self.problem.shares.index(split.share) + step
        while 0 <= position < len(self.problem.shares):
            other = split_at(split.job, self.problem.shares[position])
            moved = other.local_memory - split.local_memory
            if moved:
                return float(abs((other.remote_accesses - split.remote_accesses) / moved)), other
            position += step
        return None

    def _migrate(self, job: ActiveJob, split: Split) -> bool:
        old = job.footprint
        moved = old.split.local_memory - split.local_memory  # above 0 for a demotion
        for pools in self._destinations(old, split):
            new = self.problem.footprint(split, pools)
            if not new.pace.within_limit or (moved < 0 and new.pace.latency > old.pace.latency):
                continue
            ends = (new if moved > 0 else old).pools[:2]
            both = old.uses | {
                resource: max(use, old.uses.get(resource, 0)) for resource, use in new.uses.items()
            }
            path = self.ledger.topology.links(*ends)
            spare = (self.ledger.free[link] + old.uses.get(link, 0) - both.get(link, 0) for link in path)
            rate = min(self._rate, *spare)
            if rate <= 0 or not self.running.fits(job, both):
                self._stuck.add(old.pools[0])
                continue
            for link in path:
                both[link] = both.get(link, 0) + rate
            self.running.change(job, old._replace(uses=both), (ends[0], ends[1], rate))
            seconds = Fraction(8 * abs(moved), rate)
            job.migration_end = self.ledger.now + ceil(seconds / Fraction(self.problem.instance.tick))
            self._leaving[job] = max(0, moved)
            self.running.call_at(job.migration_end, job, partial(self._arrive, new, moved))
            return True
        return False

    def _arrive(self, footprint: Footprint, moved: int, job: ActiveJob) -> None:
        del self._leaving[job]
        self.running.change(job, footprint)
        self.counts["demotions" if moved > 0 else "promotions"] += 1
        self.counts["migrated_gb"] += abs(moved) / 1000

    def _destinations(self, old: Footprint, split: Split) -> Iterator[tuple[int, ...]]:
        """A job keeps its pools; one that has no memory pool yet tries those with room, nearest first."""
        host = old.pools[0]
        others = old.pools[1 + old.split.has_memory_pool :]
        if old.split.has_memory_pool or not split.has_memory_pool:
            yield old.pools if split.has_memory_pool else (host, *others)
            return
        self._stuck.add(host)
        sets = self.ledger.sets
        room = sets.eligible("memory", split.job.requires.get("memory")) & sets.companions(host)
        pools = members(room & self.ledger.with_capacity(split.amounts[1]))
        for pool in sorted(pools, key=lambda pool: len(self.ledger.topology.links(host, pool))):
            yield host, pool, *others


def _in_thousandths(amount: Decimal) -> Decimal:
    return min(amount, Decimal(MAX_AMOUNT)).quantize(THOUSANDTH, ROUND_CEILING)
