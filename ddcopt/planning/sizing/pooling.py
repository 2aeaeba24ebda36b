"""The dimensions of `pooling`: the total memory, with a fixed part of it in the pools."""

from collections.abc import Iterable
from decimal import ROUND_FLOOR, Decimal
from math import ceil

from ddcopt.errors import InputError
from ddcopt.formats.quantities import BYTES
from ddcopt.planning.sizing.dimensions import Dimension, Step, step_of, total_demand, with_values
from ddcopt.planning.sizing.reading import fraction_of
from ddcopt.problem.datacenter import Datacenter, Pool
from ddcopt.problem.fields import THOUSANDTH, ZERO
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT

DEFAULT_PARTS = (0.1, 0.25, 0.5)


def pooled_parts(pooling: bool | float | Iterable[float | str]) -> list[Decimal]:
    """The parts of the memory to put into pools, rising from 0."""
    given: Iterable[float | str] = DEFAULT_PARTS
    if pooling is not True:
        given = pooling if isinstance(pooling, Iterable) and not isinstance(pooling, str) else [pooling]
    parts = sorted({ZERO, *(fraction_of(part, "the pooled part", most=1) for part in given)})
    if len(parts) < 2:
        raise InputError("pooling needs a pooled part of the memory above 0, such as 0.25")
    return parts


def with_all_shares(instance: Instance) -> Instance:
    """An instance whose jobs may run without a pool, and with one. Raises `InputError` if it has no pool."""
    site = instance.datacenter
    for kind in ("cpu", "memory"):
        if all(pool.kind != kind for pool in site.pools):
            raise InputError(
                f"{instance.name}: pooling needs hosts and a memory pool, and there is no {kind} pool; "
                "give a data centre that has both (--datacenter), where the pool may have any capacity"
            )
    if 0 in site.remote_shares and any(site.remote_shares):
        return instance
    shares = sorted({*site.remote_shares, *Datacenter().remote_shares})
    return instance.replace(datacenter=site.replace(remote_shares=shares))


def total_memory(instance: Instance, pooled: Decimal, step: Step) -> Dimension:
    """Hosts share the rest in proportion to their memory today, or else their cores; pools to their size."""
    site = instance.datacenter
    hosts, pools = ([pool for pool in site.pools if pool.kind == kind] for kind in ("cpu", "memory"))
    local = _portions(hosts, 1 - pooled, "local_memory", "capacity")
    remote = _portions(pools, pooled, "capacity")
    amount = step_of(step, BYTES, default=len(hosts))
    today = sum((pool.capacity for pool in pools), ZERO) + sum(host.local_memory for host in hosts)
    smallest = min(portion for portion in (*local.values(), *remote.values()) if portion)
    enough = ceil((total_demand(instance, "memory") + THOUSANDTH) / smallest / amount)
    last = min(enough, int(MAX_AMOUNT // amount))

    def build(total: Decimal) -> Datacenter:
        def amounts(portions: dict[str, Decimal]) -> dict[str, Decimal]:
            # A portion such as a third is a little short, which must not cost a whole thousandth.
            exact = {name: round(total * portion, 12) for name, portion in portions.items()}
            return {name: value.quantize(THOUSANDTH, ROUND_FLOOR) for name, value in exact.items()}

        return with_values(with_values(site, "local_memory", amounts(local)), "capacity", amounts(remote))

    present = min(last, ceil(today / amount))
    return Dimension("total memory", "GB", amount, 1, today, 0, present, last, build, last == enough)


def _portions(pools: list[Pool], whole: Decimal, *fields: str) -> dict[str, Decimal]:
    """`whole`, divided in proportion to the first of the fields that is above 0 for all, or else equally."""
    by_field = ([getattr(pool, field) for pool in pools] for field in fields)
    weights = next((weights for weights in by_field if all(weights)), [Decimal(1)] * len(pools))
    total = sum(weights)
    return {pool.name: whole * weight / total for pool, weight in zip(pools, weights, strict=True)}
