"""A few promising placements of a split, for policies that cannot afford to weigh all usable ones."""

from collections.abc import Callable, Iterable, Iterator

from ddcopt.problem.fastest import tiers
from ddcopt.problem.fit import Chosen, Fit
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.pool_sets import PoolSet, members
from ddcopt.problem.topology import NONE

# Pools are ranked for a job that 100 ns slow down by a tenth, so that one list serves all jobs of a shape.
_TYPICAL_WORK = 1000
_TYPICAL_SENSITIVITY = 1
_FEW_POOLS = 16  # sorting this many in Python is quicker than a call of NumPy


def promising_choices(fit: Fit, stop_if_told: Callable[[], None]) -> Iterator[Chosen]:
    """Usable choices, lazily: the fastest cpu–memory paths first, and among those the fullest hosts.

    Each host comes with the fullest memory pool on such a path, and with the nearest pools of other kinds.
    There is at least one choice whenever the split has a usable placement.
    """
    ledger = fit.ledger
    if not fit.split.has_cpu:
        yield from fit.usable({}, key=ledger.free.__getitem__)
        return
    for tier in tiers(fit, _TYPICAL_WORK, _TYPICAL_SENSITIVITY):
        for host in _fullest_first(ledger, tier.hosts):
            stop_if_told()
            starts: Iterable[Chosen] = [{"cpu": host}]
            if tier.depth != NONE:
                on_path = tier.memories & fit.sets.turning_at(host, tier.depth)
                memories = _fullest_first(ledger, fit.candidates("memory", {"cpu": host}, on_path))
                starts = ({"cpu": host, "memory": memory} for memory in memories)
            for start in starts:
                if chosen := _completed_nearby(fit, start):
                    yield chosen
                    break


def _completed_nearby(fit: Fit, start: Chosen) -> Chosen | None:
    """A usable completion of the choice, within the lowest switch above its last pool that holds one."""
    if len(start) == len(fit.split.kinds):
        return None if fit.obstacle(start) else start
    wired = fit.wired() or {}
    for node in fit.problem.topology.lineage[start.get("memory", start["cpu"])]:
        scope = fit.sets.below(node) | fit.sets.root_pools
        if all(wired[kind] & scope for kind in fit.split.kinds[len(start) :]):
            for chosen in fit.usable(start, scope, fit.ledger.free.__getitem__):
                return chosen
    return None


def _fullest_first(ledger: Ledger, pools: PoolSet) -> Iterable[int]:
    """The pools from the least free to the most. Ties keep the instance's order."""
    if pools.bit_count() <= _FEW_POOLS:
        return sorted(members(pools), key=ledger.free.__getitem__)
    numbers = ledger.sets.flags(pools).nonzero()[0]
    return map(int, numbers[ledger.free_array[numbers].argsort(kind="stable")])
