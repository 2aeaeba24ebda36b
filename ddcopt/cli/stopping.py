"""What the long commands share, so that a stop loses nothing."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ddcopt.backends.signals import stop_signals
from ddcopt.errors import InputError
from ddcopt.files import is_device, write_or_rescue


def checkpoint_to(path: Path | None, write: Callable[[Any, Path], object]) -> Callable[[Any], None] | None:
    """A `checkpoint` that calls `write(so_far, path)`; None for a device or a pipe, which takes one write."""
    if path is None or is_device(path):
        return None

    def save(so_far: Any) -> None:
        with suppress(InputError):  # the work goes on, and the last write reports the fault
            write(so_far, path)

    return save


def save_finally(content: Any, path: Path, write: Callable[[Any, Path], object]) -> None:
    """Call `write(content, path)` undisturbed by signals. If that fails, save elsewhere and say where."""
    with stop_signals(on_stop=lambda: None):
        write_or_rescue(path, lambda place: write(content, place))


def is_terminated() -> bool:
    """Whether SIGTERM or SIGHUP has arrived, after which there is no time to draw figures."""
    with stop_signals() as stop:
        return stop.is_termination
