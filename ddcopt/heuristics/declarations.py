"""Decorators by which a policy (a function or a class) says what it depends on.

A subclass or a wrapper may depend on more, so it inherits no declaration and must make its own.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Declaring = TypeVar("Declaring", bound=Callable[..., Any])


def filter_queue(policy: Declaring) -> Declaring:
    """Ask for the queue filter, so that a long queue costs the policy few calls.

    The policy then need not be offered a waiting job that has no usable placement, nor one of a shape that
    it has just refused. A job's *shape* is its demand, bandwidth, labels, latency limit and hot pages. No
    decision changes if the policy refuses by shape and by what is free, and remembers no refusal.
    """
    setattr(policy, f"_{filter_queue.__name__}", policy)
    return policy


def ignores_durations(policy: Declaring) -> Declaring:
    """Declare that the policy reads no job's work, estimate or duration. Results then say so."""
    setattr(policy, f"_{ignores_durations.__name__}", policy)
    return policy


def declares(policy: Callable[..., Any], decorator: Callable[..., Any]) -> bool:
    """Whether this very function or class, or this object's own class, has the decorator."""
    decorated = getattr(policy, f"_{decorator.__name__}", None)
    return decorated is policy or decorated is type(policy)
