"""An estimate of the time that a long list of runs still needs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

OnProgress = Callable[[int, int, float | None], None]  # runs done, runs in all, and seconds left if known


class TimeLeft:
    """Estimates each kind of run apart, since a policy takes a moment and a solver may take its whole limit.

    `kinds` has one entry for each run to come. Until a run of some kind has ended, it is expected to take
    its seconds in `guesses`, or else the mean of all runs so far.
    """

    def __init__(self, kinds: Iterable[str], guesses: Mapping[str, float]) -> None:
        self._left = Counter(kinds)
        self._guesses = guesses
        self._done: Counter[str] = Counter()
        self._spent: dict[str, float] = defaultdict(float)

    def after(self, kind: str, seconds: float, slots: int = 1) -> float:
        """Note a run that has ended, and return the seconds left with `slots` runs at a time."""
        self._left[kind] -= 1
        self._done[kind] += 1
        self._spent[kind] += seconds
        mean = sum(self._spent.values()) / self._done.total()
        expected = {**self._guesses} | {each: self._spent[each] / count for each, count in self._done.items()}
        work = sum(count * expected.get(each, mean) for each, count in self._left.items())
        return work / max(1, min(slots, self._left.total()))
