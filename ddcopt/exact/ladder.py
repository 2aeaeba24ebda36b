"""Raising a bound by refuting ever later makespans. A tight horizon prunes far more than a loose one."""

from collections.abc import Callable
from enum import Enum, auto
from math import inf

from ddcopt.backends.run import Run

_GROWTH = 4  # an attempt may take so many times as long as the last one that succeeded


class Verdict(Enum):
    """Whether some schedule is good enough. SOLVED also says that the prover has nothing more to find."""

    NONE_EXISTS = auto()
    SOLVED = auto()
    UNKNOWN = auto()
    REFUSED = auto()


class Ladder:
    """Chooses the makespans for one prover. The step doubles after a quick proof, and shrinks after none.

    Args:
        refute: works on a makespan for some seconds, and offers the run what it finds.
        patience: the share of the time left after which a step is given up, if there is a shorter one.
        parts: the first step is one part in this many of the gap.
    """

    def __init__(
        self, run: Run, refute: Callable[[int, float], Verdict], patience: float, parts: int = 8
    ) -> None:
        self._run = run
        self._refute = refute
        self._patience = patience
        self._parts = parts
        self._makespan = -1
        self._seconds = 0.0  # spent on that makespan
        self._most_seconds = 0.0
        self._last_proof_seconds = 0.0
        self._out_of_reach = inf  # a makespan that the prover's relaxation can meet

    def climb(self, seconds: float) -> bool:
        """Go on for some seconds. Says whether more time could help."""
        run = self._run
        end = run.seconds + seconds
        while not run.should_stop() and (began := run.seconds) < end:
            bound = run.lower_bound or 0
            highest = min(run.most_wanted, self._out_of_reach - 1)
            if highest < bound:
                return False
            if not bound <= self._makespan <= highest:
                self._begin(bound, int(highest))
            patience = inf if self._makespan == bound else self._most_seconds - self._seconds
            verdict = self._refute(self._makespan, min(end - began, patience))
            self._seconds += run.seconds - began
            if verdict is Verdict.REFUSED:
                return False
            if verdict is Verdict.SOLVED:
                self._out_of_reach = self._makespan
            elif verdict is Verdict.NONE_EXISTS:
                self._last_proof_seconds = self._seconds
                if self._seconds * _GROWTH < self._patience * run.time_left:
                    self._parts = max(1, self._parts // 2)
            elif self._seconds >= self._most_seconds and self._makespan > bound:
                self._parts *= 4
                self._makespan = -1
        return True

    def _begin(self, bound: int, highest: int) -> None:
        """With a target, a bound below it is of no use."""
        is_asked = highest == self._run.question.target
        self._makespan = highest if is_asked else bound + (highest - bound) // self._parts
        self._seconds = 0
        self._most_seconds = max(self._patience * self._run.time_left, _GROWTH * self._last_proof_seconds)
        if is_asked:
            self._most_seconds = inf
