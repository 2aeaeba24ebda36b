"""Dividing a job's total needs among equal workers, so that a gang holds the same load."""

import math
from collections import defaultdict
from decimal import ROUND_FLOOR, Decimal
from typing import Any

from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.limits import MAX_AMOUNT, MAX_WORKERS

GPU_KINDS = ("accelerator", "gpu")
_Demand = dict[str, Decimal]


def one_part(whole: dict[str, Any], parts: Decimal | int) -> dict[str, Any]:
    """A copy of a job's fields, with its demand and its bandwidth divided into so many parts."""
    part = whole | {key: dict(whole[key]) for key in ("demand", "bandwidth") if key in whole}
    if parts == 1:
        return part
    for amounts in (part["demand"], part.get("bandwidth", {})):
        for kind in amounts:
            amounts[kind] = Decimal(amounts[kind]) / parts
    for kind, amount in part["demand"].items():
        # Rounded up, the thirds of a licence would need a second one.
        if kind not in ("cpu", "memory", *GPU_KINDS) and THOUSANDTH < amount <= MAX_AMOUNT:
            part["demand"][kind] = amount.quantize(THOUSANDTH, ROUND_FLOOR)
    return part


def gpus_in(demand: _Demand) -> int:
    """The whole cards that a demand needs."""
    return math.ceil(max(demand.get(kind, 0) for kind in GPU_KINDS))


class HostSizes:
    """What a data centre's hosts offer of each kind, and so into how many workers a job might divide."""

    def __init__(self, datacenter: Datacenter) -> None:
        self._capacities: dict[str, list[Decimal]] = defaultdict(list)  # the largest first
        for pool in sorted(datacenter.pools, key=lambda pool: -pool.capacity):
            self._capacities[pool.kind].append(pool.capacity)
        self.host_count = len(self._capacities["cpu"])
        largest_pool = max(self._capacities["memory"], default=0)
        local = sorted((pool.local_memory for pool in datacenter.pools), reverse=True)
        self._capacities["memory"] = local
        self._sizes = {kind: set(capacities) for kind, capacities in self._capacities.items()}
        self._sizes["memory"].add(max(local, default=Decimal(0)) + largest_pool)
        # Workers of this size fill hosts of every kind.
        self._sizes["cpu"].add(Decimal(math.gcd(*map(int, self._sizes["cpu"]))))

    def hold_unevenly(self, demand: _Demand, nodes: int) -> bool:
        """Whether so many hosts could hold the demand together, if their parts need not be equal."""
        has_room = all(sum(self._capacities[kind][:nodes]) >= amount for kind, amount in demand.items())
        return has_room and nodes <= self.host_count

    def worker_counts(self, demand: _Demand, nodes: int) -> list[int]:
        """The counts of workers to try, rising from the `nodes` of the log. Each gives them whole GPUs."""
        counts_by_kind = [
            {math.ceil(amount / size) for size in self._sizes.get(kind, ()) if size}
            for kind, amount in demand.items()
        ]
        if self.host_count < 2 or not demand.get("cpu"):
            return []
        fewest = max(2, *(min(counts, default=1) for counts in counts_by_kind))
        counts = {nodes, fewest}.union(*counts_by_kind)
        if gpus := gpus_in(demand):
            counts = {count for count in range(fewest, min(gpus, MAX_WORKERS) + 1) if gpus % count == 0}
        possible = [count for count in counts if fewest <= count <= MAX_WORKERS]
        return sorted(possible, key=lambda count: (count < nodes, count))
