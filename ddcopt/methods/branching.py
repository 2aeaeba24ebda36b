"""The branch and bound as a part of `auto`."""

from typing import TYPE_CHECKING

from ddcopt.backends.run import Run
from ddcopt.bounds.prices import Prices
from ddcopt.methods.search import search_is_loaded

if TYPE_CHECKING:
    from ddcopt.exact.branching.tree import BranchAndBound

_FEWEST_SECONDS = 0.2  # CP-SAT proves most easy instances before a slice is this long


class LazyBranching:
    """Sets the branch and bound up when it is first worth that, and only where it suits the instance."""

    def __init__(self, run: Run, prices: Prices) -> None:
        self._run = run
        self._prices = prices
        self._tree: BranchAndBound | None = None
        self._is_decided = False

    def for_seconds(self, seconds: float) -> bool:
        """Go on through the tree, and say whether that was possible."""
        if self._run.should_stop() or seconds < _FEWEST_SECONDS or not search_is_loaded():
            return False
        from ddcopt.exact.branching.tree import branch_and_bound_for
        from ddcopt.search.readiness import kernels_ready

        if not self._is_decided:
            self._tree = branch_and_bound_for(self._run, self._prices)
            self._is_decided = True
        if self._tree is None or not kernels_ready("branching"):
            return False
        self._tree.go_on(seconds)
        return True
