"""`compare`: each method's gap to the optimum, in this process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.catalog import Source, load_all
from ddcopt.comparing.gaps import REFERENCE_SOLVE, Reference
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.comparing.outcomes import RunOutcome, attempt, gap_row, gap_table
from ddcopt.comparing.records import RECORD, best_known
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import MAKESPAN, find_objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result


def compare(
    instances: Source | Iterable[Source],
    methods: Methods = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    objective: str = "makespan",
    records: bool = True,
    progress: Callable[[Progress], None] | None = None,
) -> pd.DataFrame:
    """One row for each instance and method, with its gap to the optimum from `gap_min` to `gap_max`.

    The two are equal once the optimum is proven. A method that fails has a row with the `reason`.
    Ctrl-C returns the rows so far, with `attrs["interrupted"]` set; `attrs["notes"]` is worth printing.

    Args:
        instances: instances, paths, bundled names or suites.
        methods: as for `solve`, in a list or separated by commas; by default all policies and "auto".
        time_limit: wall seconds for each method on each instance.
        objective: "blocking" compares the share of dropped jobs instead, with columns of its own.
        records: use the library's best known schedule and bound, where it has them.
    """
    check_options(Options(time_limit, 1 if workers is None else workers, seed))
    minimised = find_objective(objective)
    named = name_methods(POLICY_NAMES if methods is None and minimised.shows_optimum else methods)
    for method in named.values():
        find_method(method, minimised)
    loaded = load_all(instances)
    for instance in loaded:
        minimised.require_valid(instance)
    options = {
        "time_limit": time_limit,
        "workers": workers,
        "seed": seed,
        "solver": solver,
        "objective": objective,
    }
    comparisons: list[_Comparison] = []
    interrupted = False
    try:
        for instance in loaded:
            comparisons.append(_Comparison(instance, named, options, progress))
            comparisons[-1].run(records and minimised is MAKESPAN)
    except KeyboardInterrupt:
        interrupted = True
    table = gap_table([row for comparison in comparisons for row in comparison.rows()], minimised)
    notes = [note for comparison in comparisons for note in comparison.notes()]
    table.attrs |= {"notes": [*notes, *minimised.remarks], "interrupted": interrupted}
    return table


class _Comparison:
    """All the methods on one instance."""

    def __init__(
        self,
        instance: Instance,
        methods: dict[str, MethodChoice],
        options: dict[str, Any],
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self.instance, self.methods, self.options, self.progress = instance, methods, options, progress
        self.reference = Reference(objective=find_objective(options["objective"]), jobs=len(instance.jobs))
        self.outcomes: dict[str, RunOutcome] = {}
        self.best_of_policies: Result | None = None

    def run(self, records: bool) -> None:
        reference = self.reference
        try:
            for name in sorted(self.methods, key=lambda name: is_optimiser(self.methods[name])):
                self._attempt(name, self.methods[name])
        finally:
            if records and (record := best_known(self.instance)) is not None:
                reference.learn(record.value, record.value_bound, RECORD)
        wanted = reference.best_known is not None or reference.objective.shows_optimum
        if wanted and reference.lower_bound is None:
            self._attempt(REFERENCE_SOLVE, "auto")

    def _attempt(self, name: str, method: MethodChoice) -> None:
        def report(moment: Progress) -> None:
            if self.progress is not None:
                self.progress(replace(moment, activity=f"{self.instance.name}, {name}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        start = self.best_of_policies if method == "auto" else None
        result, outcome = attempt(self.instance, method, start=start, progress=report, **self.options)
        self.outcomes[name] = outcome
        self.reference.learn(outcome.value, outcome.lower_bound, name)
        if self.reference.best_from == name and not is_optimiser(method):
            self.best_of_policies = result
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt

    def rows(self) -> list[dict[str, Any]]:
        shown = {name: self.outcomes[name] for name in self.methods if name in self.outcomes}
        if self.reference.objective.shows_optimum and REFERENCE_SOLVE in self.outcomes:
            shown["optimum" if self.reference.proven else "best known"] = self.outcomes[REFERENCE_SOLVE]
        return [gap_row(self.instance.name, name, outcome, self.reference) for name, outcome in shown.items()]

    def notes(self) -> list[str]:
        """What is known of the optimum, and what the best runs noted."""
        lines = [self.reference.describe()]
        for outcome in self.outcomes.values():
            if outcome.value == self.reference.best_known:
                lines += outcome.notes
        return [f"{self.instance.name}: {line}" for line in dict.fromkeys(lines) if line]
