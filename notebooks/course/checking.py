"""`check`: the verdict on a student's answer. The tests themselves are in exercises/."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


class NotYet(AssertionError):
    """The answer is wrong or missing; the message is the hint."""


class Unanswered(NotYet):
    """The answer is still `...`."""


def check(exercise: str, answer: Any) -> None:
    """Print whether the answer is right, with a hint if it is not. An error in its code is raised."""
    try:
        require(exercise, answer)
    except Unanswered:
        print(f"Exercise {exercise}: no answer yet.")
    except NotYet as hint:
        print(f"Exercise {exercise}: not yet. {hint}")


def require(exercise: str, answer: Any) -> None:
    """As `check`, but anything other than a right answer raises `NotYet`: for solutions and for marking."""
    praise = _test_of(exercise)(given(answer))
    print(f"Exercise {exercise}: correct. {praise}")


def given(value: Any) -> Any:
    if value is ...:
        raise Unanswered("There is no answer yet.")
    return value


def expect(condition: Any, hint: str) -> None:
    if not condition:
        raise NotYet(hint)


def _test_of(exercise: str) -> Callable[[Any], str]:
    try:
        return getattr(import_module(f"course.exercises.notebook{exercise[:-1]}"), f"exercise_{exercise[-1]}")
    except (AttributeError, IndexError, ModuleNotFoundError):
        raise LookupError(f"there is no exercise {exercise!r}; they are named like '1a'") from None
