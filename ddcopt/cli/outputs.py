"""The files that a command writes: a bad path is refused before the work, and a stop loses nothing."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ddcopt import files
from ddcopt.backends.signals import stop_signals
from ddcopt.cli.terminal import say
from ddcopt.errors import InputError


def require_writable(
    *paths: Path | None, figures: Iterable[Path | None] = (), inputs: Iterable[files.PathLike | None] = ()
) -> None:
    """Refuse each given path that cannot be written, or that is also an input or another output.

    The paths in `figures` must also end in the suffix of a figure.
    """
    taken = {os.path.realpath(source): "an input" for source in inputs if source and os.path.isfile(source)}
    for path in filter(None, (*paths, *figures)):
        target = os.path.realpath(path)
        if target in taken:
            raise InputError(f"{path}: cannot write: it is also {taken[target]} of this command")
        files.require_writable(path)
        if not files.is_device(path):
            taken[target] = "another output"
    for figure in filter(None, figures):
        from ddcopt.reports.style import figure_format

        figure_format(figure)


def code_file(name: str | None) -> str | None:
    """The file of a method, a policy or an order that is named as FILE.py:FUNCTION or FILE.py:CLASS(...)."""
    return name and re.sub(r":\w+(\(.*)?$", "", name)


def save(write: Callable[..., object], *content_and_path: Any, **options: Any) -> None:
    """Call `write` with the content and then the path, and say that the file was written."""
    write(*content_and_path, **options)
    say(f"wrote {content_and_path[-1]}")


class Outputs:
    """The files in which a long command keeps its work.

    Each is given as a path, which is None if the user did not ask for the file, and a function
    `write(content, path)`. `checkpoint` saves the work so far. It is None if there is no file to save it in:
    a device or a pipe takes only the last write.
    """

    def __init__(self, *writers: tuple[Path | None, Callable[[Any, Path], object]]) -> None:
        self._writers = [(path, write) for path, write in writers if path]
        self._rewritable = [(path, write) for path, write in self._writers if not files.is_device(path)]
        self.checkpoint = self._save_so_far if self._rewritable else None

    def _save_so_far(self, content: Any) -> None:
        for path, write in self._rewritable:
            with suppress(InputError):  # the work goes on, and the last write reports the fault
                write(content, path)

    def write(self, content: Any) -> None:
        """Write every file undisturbed by signals. If one fails, save it elsewhere and say where."""
        with stop_signals(on_stop=lambda: None):
            for path, write in self._writers:
                files.write_or_rescue(path, partial(write, content))

    def finish(self, content: Any, show: Callable[[Any], None]) -> None:
        """Write every file, call `show(content)`, and name the files."""
        try:
            self.write(content)
        finally:  # a full disk must not cost the answer too
            show(content)
        for path, _ in self._writers:
            say(f"wrote {path}")


def is_terminated() -> bool:
    """Whether SIGTERM or SIGHUP has arrived, after which there is no time to draw figures."""
    with stop_signals() as stop:
        return stop.is_termination
