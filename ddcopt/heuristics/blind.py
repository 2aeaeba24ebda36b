"""Choosing pools by room alone, in a way that the queue filter can follow for all waiting jobs at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from ddcopt.heuristics.interface import Answer, Declaring, filter_queue
from ddcopt.heuristics.request import Request
from ddcopt.heuristics.view import FreeCapacity


@filter_queue
@dataclass(frozen=True)
class BlindChoice:
    """A function of (request, free) that takes, for each kind, the first pool with room in some order.

    Attributes:
        order: a function of (free, anchor). It gives a sort key for the names of pools, or None for the
            instance's order, which also settles ties. It may depend on what is free, and on nothing else.
        is_anchored: whether the first of the `anchors` is taken before the other pools. If not, or if there
            is none, the anchor that `order` gets is None.
    """

    order: Callable[[FreeCapacity, str | None], Callable[[str], Any] | None] = lambda free, anchor: None
    is_anchored: bool = False

    def __call__(self, request: Request, free: FreeCapacity) -> Answer:
        chosen = {}
        anchor = None
        if self.is_anchored and (first := next(anchors(request, free), None)):
            kind, anchor = first
            chosen[kind] = anchor
        key = self.order(free, anchor)
        return request.choose(partial(min, key=key) if key else itemgetter(0), chosen)


def places_only_by(choice: BlindChoice, or_in_one_rack: bool = False) -> Callable[[Declaring], Declaring]:
    """Declare that each placement of the policy is the `choice` at some share, or else lies in one rack.

    With `filter_queue`, the policy is then spared the jobs for which that choice breaks a limit.
    """

    def declare(policy: Declaring) -> Declaring:
        setattr(policy, f"_{places_only_by.__name__}", policy)
        setattr(policy, "_blind_choice", (choice, or_in_one_rack))  # noqa: B010
        return policy

    return declare


def declared_choice(policy: Any) -> tuple[BlindChoice, bool]:
    """The arguments of a policy's `places_only_by`."""
    return policy._blind_choice


def anchors(request: Request, free: FreeCapacity) -> Iterator[tuple[str, str]]:
    """The *anchors*, as (kind, pool): the pools with room of the kind with the highest contention ratio."""
    if request.lacking_kind():
        return
    for kind in sorted(request.kinds, key=request.contention, reverse=True):
        found = False
        for pool in request.pools_with_room(kind):
            # A root pool is no links from anywhere, so it could not keep the other pools together.
            if len(request.kinds) == 1 or free.rack_of(pool) is not None:
                found = True
                yield kind, pool
        if found:
            return
