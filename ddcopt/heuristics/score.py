"""Vedula's orchestrator: jobs in falling order of their score (Eq. 6), each on its fastest usable pools."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import inf
from operator import mul
from typing import Any

from ddcopt.errors import InputError, did_you_mean
from ddcopt.heuristics import Answer, Blocked, FreeCapacity, Placement, filter_queue
from ddcopt.problem.fields import ZERO, require_number
from ddcopt.problem.instance import Job

_TERMS = ("cpu", "memory", "accelerator", "latency")


@filter_queue
class Score:
    """Vedula's policy.

    `weights` are γ1 to γ4, as four numbers or by term; one left out is 1 over the mean of its term.
    `max_congestion` rules out the placements whose load factor (Eq. 8) would be above it.
    """

    def __init__(
        self,
        weights: Sequence[float | None] | Mapping[str, float] | None = None,
        max_congestion: float | None = None,
    ) -> None:
        self.weights = _weights_by_term(weights)
        self.max_congestion = 1.0
        if max_congestion is not None:
            self.max_congestion = float(require_number("max_congestion", max_congestion, most=1))

    def order(self, jobs: Sequence[Job], free: FreeCapacity) -> list[Job]:
        """The jobs by falling score."""
        scores = dict(zip((job.name for job in jobs), self.scores(jobs, free), strict=True))
        # Floats compare much faster, and the exact score settles their ties.
        return sorted(jobs, key=lambda job: (float(scores[job.name]), scores[job.name]), reverse=True)

    def scores(self, jobs: Sequence[Job], free: FreeCapacity) -> list[Fraction]:
        """Eq. 6, in exact numbers so that equal scores tie."""
        pools = free.instance.datacenter.pools
        totals = {
            kind: sum((pool.capacity for pool in pools if pool.kind == kind), ZERO) for kind in _TERMS[:3]
        }
        totals["memory"] += sum((pool.local_memory for pool in pools), ZERO)
        needs = [_need(job, free) for job in jobs]
        factors = []
        for column, (term, total) in enumerate(zip(_TERMS, (*totals.values(), Decimal(1)), strict=True)):
            if term in self.weights:
                factors.append(self.weights[term] / Fraction(total) if total else Fraction(0))
            else:  # γ is 1 over the mean of amount / total, so the total cancels
                demanded = Fraction(sum(need[column] for need in needs))
                factors.append(len(jobs) / demanded if demanded and total else Fraction(0))
        score = cache(lambda need: sum(map(mul, factors, map(Fraction, need)), Fraction(0)))
        return list(map(score, needs))

    def __call__(self, job: Job, free: FreeCapacity) -> Answer:
        """The shortest duration wins; then the lowest load factor, the smaller share, the first pools."""
        best = None
        best_rank = (inf, 0.0, 0, [0])
        for share, request in enumerate(free.hopeful_requests(job)):
            for duration, load, pair in request.fastest_first(job, self.max_congestion, best_rank[0]):
                promise = (duration, load, share, [free.position(pool) for pool in pair.values()])
                if promise > best_rank:
                    break
                for chosen in request.usable_choices(chosen=pair):
                    rank = (request.duration(job, chosen), request.load_factor(chosen), *promise[2:])
                    if rank < best_rank and rank[1] <= self.max_congestion:
                        best = Placement(chosen, request.share)
                        best_rank = rank
                    if rank == promise:
                        break
        return best or Blocked(free.requests(job)[-1].cause())


def _need(job: Job, free: FreeCapacity) -> tuple[Any, ...]:
    """The job's amount of each of the `_TERMS`, for all its workers."""
    amounts = (job.workers * job.demand.get(kind, 0) for kind in _TERMS[:3])
    return *amounts, free.latency_when_fastest(job) or 0


def _weights_by_term(weights: Any) -> dict[str, Fraction]:
    if weights is None:
        return {}
    if isinstance(weights, Sequence) and not isinstance(weights, str) and len(weights) == len(_TERMS):
        weights = dict(zip(_TERMS, weights, strict=True))
    if not isinstance(weights, Mapping):
        raise InputError(f"weights must be four numbers, for {', '.join(_TERMS)}; not {weights!r}")
    for term in weights:
        if term not in _TERMS:
            raise InputError(f"weights has no term {term!r}" + did_you_mean(str(term), _TERMS))
    return {
        term: Fraction(require_number(f"the weight of {term}", weight, 10**12))
        for term, weight in weights.items()
        if weight is not None
    }
