"""Sizing a data centre so that its jobs must queue."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from math import floor

from ddcopt.generators.recipe import Preset
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_POOLS

Amounts = Mapping[str, Decimal]


def peak_demand(jobs: Sequence[Job]) -> Amounts:
    """By kind, the most that is wanted at one moment if each job runs for its work from its release."""
    changes: dict[str, dict[Decimal, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for job in jobs:
        for kind, amount in job.demand.items():
            changes[kind][Decimal(job.release)] += amount
            changes[kind][job.release + job.work] -= amount
    return {kind: max(accumulate(steps[time] for time in sorted(steps))) for kind, steps in changes.items()}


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


def grown(preset: Preset, peaks: Amounts, load: Fraction) -> Preset:
    """The preset with as many more racks as keep the load at `load` or above, within the limit on pools."""
    racks = floor(preset.racks * load_of(peaks, preset.totals()) / load)
    most = MAX_POOLS // 2 * preset.racks // preset.pool_count()
    return preset.replace(racks=max(preset.racks, min(racks, most)))


def shrunk(preset: Preset, peaks: Amounts, load: Fraction, fixed: Collection[str]) -> Preset:
    """Take one from whichever size has shrunk least, until the load is reached or nothing can shrink."""
    usual = preset
    smallest = preset.smallest()
    while load_of(peaks, preset.totals()) < load:
        free = [name for name in smallest if name not in fixed and getattr(preset, name) > smallest[name]]
        if not free:
            break
        name = max(free, key=lambda name: Fraction(getattr(preset, name) - 1, getattr(usual, name)))
        preset = preset.replace(**{name: getattr(preset, name) - 1})
    return preset
