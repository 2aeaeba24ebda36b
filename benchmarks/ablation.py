"""What each part of `auto` is worth: the same runs with that part switched off.

    python benchmarks/ablation.py

Rewrites its tables in docs/performance.md.
"""

from contextlib import ExitStack
from statistics import geometric_mean
from unittest.mock import patch

from measuring import auto, measure, publish
from neighbourhoods import Neighbourhoods

import ddcopt
from ddcopt.search.searching import Search

GAP_CASES, GAP_SECONDS = ("dredbox-30-2", "cxl-100-1", "cxl-500-1"), 6
PROOF_CASES, PROOF_SECONDS = ("risa-12-2", "risa-20-3", "dredbox-20-1", "dredbox-20-11"), 12


def nothing(*_: object, **__: object) -> None:
    pass


def with_neighbourhoods(search: Search, seconds: float, *others: object, cycle=Search.for_seconds) -> None:
    cycle(search, seconds / 2, *others)
    Neighbourhoods(search.run).for_seconds(seconds / 2)


FOR_GAPS = {
    "no pattern LP": {"ddcopt.bounds.sequence.BoundSequence.patterns": nothing},
    "search ignores the LP's solution": {"ddcopt.backends.tuning.PARAMETERS.lp_draws": (0, 0)},
    "dispatcher alone, no moves": {"ddcopt.search.searching.shorter_plans": lambda *_, **__: ()},
    "no swaps": {"ddcopt.backends.tuning.PARAMETERS.swaps": 0},
    "half the search's time to CP-SAT on neighbourhoods": {
        "ddcopt.search.searching.Search.for_seconds": with_neighbourhoods
    },
}
FOR_PROOFS = {
    "no search": {"ddcopt.methods.search.why_not_searchable": lambda _: "switched off"},
    "no redundant constraints": {
        f"ddcopt.exact.cpsat.redundant.{name}": nothing
        for name in (
            "share_each_kind",
            "share_each_resource",
            "limit_areas",
            "limit_priced_areas",
            "share_priced_supply",
        )
    },
    "no symmetry breaking": {
        f"ddcopt.exact.cpsat.symmetry.{name}": nothing
        for name in ("fix_direction_of_time", "order_twin_jobs", "order_twin_subtrees")
    },
}
WORKER_COUNTS = {f"{count} workers on the same cores": count for count in (4, 8)}


class Variant:
    """`auto` with some of its parts replaced."""

    def __init__(self, label: str) -> None:
        self.label, self.__name__ = label, "".join(filter(str.isalnum, label))

    def __call__(self, instance: ddcopt.Instance, time_limit: float, workers: int) -> ddcopt.Result:
        with ExitStack() as patches:
            for target, replacement in (FOR_GAPS | FOR_PROOFS).get(self.label, {}).items():
                patches.enter_context(patch(target, replacement))
            return auto(instance, time_limit, WORKER_COUNTS.get(self.label, workers))


if __name__ == "__main__":
    rows = [
        (label, *(f"{measure(Variant(label), name, GAP_SECONDS).gap:.1%}" for name in GAP_CASES))
        for label in ("`auto`", *FOR_GAPS)
    ]
    publish("ablation-gaps", [f"Gap after {GAP_SECONDS} s", *GAP_CASES], rows)
    rows = []
    for label in ("`auto`", *FOR_PROOFS, *WORKER_COUNTS):
        runs = [measure(Variant(label), name, PROOF_SECONDS) for name in PROOF_CASES]
        cells = [f"{run.seconds:.2f}" if run.proved else f"over {PROOF_SECONDS}" for run in runs]
        rows.append((label, *cells, f"{geometric_mean(run.seconds for run in runs):.2f}"))
    publish("ablation-proofs", ["Seconds to a proof", *PROOF_CASES, "Geometric mean, at least"], rows)
