"""As in dReDBox, a running VM grows or shrinks its memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from functools import partial
from math import ceil
from random import Random

from ddcopt.errors import InputError, did_you_mean
from ddcopt.problem.fields import THOUSANDTH, whole_number
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.tables import split_at
from ddcopt.simulation.dynamics import ActiveJob, ChangingJobs
from ddcopt.simulation.parameters import check_number_field, require_number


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
        factors = tuple(require_number("resizing: a factor", f, positive=True) for f in self.factors)
        object.__setattr__(self, "factors", factors)
        if self.events is not None:
            object.__setattr__(self, "events", tuple(self.events))
            if not all(isinstance(event, Resize) for event in self.events):
                raise InputError("resizing: each of the events must be Resize(job, after, memory)")


class Resizer:
    """The mechanism of resizing. A job keeps its pools and its share, and its flow follows its memory."""

    def __init__(self, running: ChangingJobs, options: Resizing) -> None:
        self.running = running
        self.problem = running.problem
        self.counts: dict[str, float] = {"growths": 0, "shrinks": 0, "refused_growths": 0}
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

    def settle(self) -> None:
        pass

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


def _in_thousandths(amount: Decimal) -> Decimal:
    return min(amount, Decimal(MAX_AMOUNT)).quantize(THOUSANDTH, ROUND_CEILING)
