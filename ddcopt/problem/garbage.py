"""Keeping Python's garbage collector out of the way while objects are made for each job."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = (1_000_000, 100)  # new objects between two collections, and those between two deeper ones


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Run Python's cycle collector rarely, since it would search the growing list of jobs again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*_RARELY)
    try:
        yield
    finally:
        if thresholds[:2] != _RARELY:  # else an outer block, or one in another thread, restores them
            gc.set_threshold(*thresholds)
