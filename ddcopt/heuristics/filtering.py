"""How a policy asks for the queue filter."""

from collections.abc import Callable
from typing import Any, TypeVar

Marked = TypeVar("Marked", bound=Callable[..., Any])


def filter_queue(policy: Marked) -> Marked:
    """Decorate a policy (a function or a class) so that a long queue costs it few calls.

    The policy then need not be offered a waiting job that has no usable placement, nor one of a shape that
    it has just refused. A job's *shape* is its demand, bandwidth, labels, latency limit and hot pages. No
    decision changes if the policy refuses by shape and by what is free, and remembers no refusal.

    Subclasses and wrappers may refuse for reasons of their own, so they must ask again.
    """
    policy._queue_filtered_for = policy  # type: ignore[attr-defined]
    return policy


def wants_filter(policy: Callable[..., Any]) -> bool:
    """Whether this very function or class, or this object's own class, has `filter_queue`."""
    marked = getattr(policy, "_queue_filtered_for", None)
    return marked is policy or marked is type(policy)
