"""Saving what is finished as the work goes on, so that a killed command loses little."""

import time
from collections.abc import Callable

_FREE_SECONDS = 0.25
_MOST_SHARE = 0.05  # of the time


class Checkpoints:
    """Calls `save` after changes, but not so often that saving takes more than a twentieth of the time."""

    def __init__(self, save: Callable[[], object]) -> None:
        self._save = save
        self._changed = False
        self._started = time.monotonic()
        self._spent = 0.0

    def note_change(self) -> None:
        """There is something new, which is saved now if there is time for that."""
        self._changed = True
        self.catch_up()

    def catch_up(self) -> None:
        """Save a change for which there was no time, if there now is."""
        now = time.monotonic()
        if self._changed and self._spent <= _FREE_SECONDS + _MOST_SHARE * (now - self._started):
            self._changed = False
            self._save()
            self._spent += time.monotonic() - now
