"""The load of an instance: its jobs' peak demand over its data centre's capacity."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.job import Job

Amounts = Mapping[str, Decimal]


def peak_demand(jobs: Sequence[Job]) -> Amounts:
    """By kind, the most that is wanted at one moment if each job runs for its work from its release."""
    from ddcopt.problem.timeline import Timeline  # here, since the generators need NumPy for nothing else

    spans = defaultdict(list)
    for job in jobs:
        for kind, amount in job.demand.items():
            spans[kind].append((job.release, job.release + job.work, amount))
    return {kind: Timeline(own).peak for kind, own in spans.items()}


def totals_of(datacenter: Datacenter) -> Amounts:
    """A data centre's capacity by kind. Local memory counts as memory."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for pool in datacenter.pools:
        totals[pool.kind] += pool.capacity
        totals["memory"] += pool.local_memory
    return totals


def load_of(peaks: Amounts, totals: Amounts) -> Fraction:
    """Peak demand over capacity, for the busiest kind."""
    loads = (Fraction(peak) / Fraction(totals[kind]) for kind, peak in peaks.items() if totals.get(kind))
    return max(loads, default=Fraction(0))


def offered_load(jobs: Sequence[Job], datacenter: Datacenter) -> Fraction:
    """The load that these jobs put on this data centre. Above 1, some job must wait or be dropped."""
    return load_of(peak_demand(jobs), totals_of(datacenter))
