"""Keeping chains of jobs whole when an import drops some of their links."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from ddcopt.errors import InputError
from ddcopt.importers.account import Account
from ddcopt.problem.limits import MAX_INHERITED_PREDECESSORS

Predecessors = Mapping[str, tuple[str, ...]]  # by a job's name, the jobs that must end before it starts


def inherit_predecessors(predecessors: Predecessors, kept: Collection[str], account: Account) -> Predecessors:
    """The kept jobs' predecessors. A dropped predecessor is replaced by its own, over any number of links."""
    inherited: dict[str, tuple[str, ...]] = {}
    total = 0
    for name in _in_order(predecessors, kept, account):
        own = predecessors.get(name, ())
        groups = [(other,) if other in kept else inherited[other] for other in own]
        if any(other not in kept for other in own):
            # A long chain of dropped jobs shares one tuple, and so costs no more than its length.
            total += sum(map(len, groups)) if name in kept or len(groups) > 1 else 0
            if total > MAX_INHERITED_PREDECESSORS:
                raise InputError(
                    f"{account.source}: the dropped jobs hand on more than {MAX_INHERITED_PREDECESSORS:,} "
                    "predecessors, past the limit; drop fewer jobs"
                )
            if name in kept and any(inherited[other] for other in own if other not in kept):
                account.count("adjusted", "jobs that wait for a dropped job's predecessors instead", name)
            elif name in kept:
                account.count("adjusted", "jobs that no longer wait for a dropped job", name)
        inherited[name] = groups[0] if len(groups) == 1 else tuple(dict.fromkeys(chain(*groups)))
    return {name: names for name, names in inherited.items() if names and name in kept}


def _in_order(predecessors: Predecessors, kept: Collection[str], account: Account) -> list[str]:
    """The dropped jobs that a kept job waits for, each after its predecessors; then the waiting jobs."""
    waiting = [name for name in predecessors if name in kept]
    dropped: dict[str, list[str]] = {}
    to_visit = [other for name in waiting for other in predecessors[name] if other not in kept]
    while to_visit:
        name = to_visit.pop()
        if name not in dropped:
            dropped[name] = [other for other in predecessors.get(name, ()) if other not in kept]
            to_visit += dropped[name]
    try:
        return [*TopologicalSorter(dropped).static_order(), *waiting]
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1][:20]))
        raise InputError(f"{account.source}: after has a cycle: {cycle}") from None
