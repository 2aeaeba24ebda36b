"""Vedula's orchestrator: jobs in falling order of their score (Eq. 6), each on its fastest usable pools."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import inf, lcm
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
        scores, _ = self._scaled_scores(jobs, free)
        return [jobs[number] for number in sorted(range(len(jobs)), key=scores.__getitem__, reverse=True)]

    def scores(self, jobs: Sequence[Job], free: FreeCapacity) -> list[Fraction]:
        """Each job's score by Eq. 6."""
        scores, scale = self._scaled_scores(jobs, free)
        return [Fraction(score, scale) for score in scores]

    def _scaled_scores(self, jobs: Sequence[Job], free: FreeCapacity) -> tuple[list[int], int]:
        """The scores as whole numbers, which sort quickly and tie exactly, and their common denominator."""
        pools = free.instance.datacenter.pools
        totals = {
            kind: sum((pool.capacity for pool in pools if pool.kind == kind), ZERO) for kind in _TERMS[:3]
        }
        totals["memory"] += sum((pool.local_memory for pool in pools), ZERO)
        columns = []
        factors = []
        for term, total in zip(_TERMS, (*totals.values(), Decimal(1)), strict=True):
            ratios = [_need(job, term, free).as_integer_ratio() for job in jobs]
            unit = lcm(*{denominator for _, denominator in ratios})
            columns.append([numerator * (unit // denominator) for numerator, denominator in ratios])
            if not (total and any(columns[-1])):
                factors.append(Fraction(0))
            elif term in self.weights:
                factors.append(self.weights[term] / Fraction(total) / unit)
            else:  # γ is 1 over the mean of amount / total, so the total and the unit cancel
                factors.append(Fraction(len(jobs), sum(columns[-1])))
        scale = lcm(*(factor.denominator for factor in factors))
        whole_factors = [int(factor * scale) for factor in factors]
        return [sum(map(mul, whole_factors, needs)) for needs in zip(*columns, strict=True)], scale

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


def _need(job: Job, term: str, free: FreeCapacity) -> Decimal | Fraction | int:
    """The job's amount of one of the `_TERMS`, for all its workers."""
    if term == "latency":
        return free.latency_when_fastest(job) or 0
    return job.workers * job.demand.get(term, 0)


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
