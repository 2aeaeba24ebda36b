"""The errors and warnings that ddcopt raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MOST_COMPARED = 20_000  # a million names would take many seconds


class InputError(ValueError):
    """A file or an option is wrong. The message names the place and the cause."""


class FileFault(InputError):
    """A fault in the file that is being read. `input_errors` puts the file's name before the message."""


class MethodRefused(InputError):
    """The instance is valid, but this method cannot hold it. The message names one that can."""


class PolicyError(InputError):
    """A policy raised, or gave an answer that breaks the rules. The message names the job and the cause."""


class RoundingWarning(UserWarning):
    """An amount finer than a thousandth was rounded on the safe side."""


class UnsoundResult(AssertionError):
    """A schedule failed the checker, or a bound exceeded a checked schedule: a bug in ddcopt."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known word, if any is near."""
    by_folded_case = {name.casefold(): name for name in islice(known, _MOST_COMPARED)}
    nearest = get_close_matches(word[:200].casefold(), by_folded_case, n=1, cutoff=0.5)
    return f"; did you mean {by_folded_case[nearest[0]]!r}?" if nearest else ""
