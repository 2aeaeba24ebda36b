"""`compare`: each method's gap to the optimum, in this process."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.catalog import Source, load_all
from ddcopt.comparing.gaps import REFERENCE_SOLVE, Reference
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.comparing.outcomes import Outcome, failure_of, gap_row, gap_table, outcome_of
from ddcopt.comparing.records import RECORD, best_known
from ddcopt.errors import InputError
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options, solve
from ddcopt.methods.table import MethodChoice, find_method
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
    objective: Literal["makespan", "blocking"] = "makespan",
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
    if objective not in ("makespan", "blocking"):
        raise InputError(f"the objective must be makespan or blocking, not {objective!r}")
    named = name_methods(methods)
    for method in named.values():
        find_method(method)
    loaded = load_all(instances)
    options: dict[str, Any] = {"time_limit": time_limit, "workers": workers, "seed": seed}
    if objective == "blocking":
        from ddcopt.comparing.admission import compare_blocking

        return compare_blocking(
            loaded, None if methods is None else list(named.values()), solver=solver, **options
        )
    comparisons = []
    for instance in loaded:
        comparisons.append(comparison := _Comparison(instance, options | {"solver": solver}, progress))
        comparison.run(named, records)
        if comparison.interrupted:
            break
    table = gap_table([row for comparison in comparisons for row in comparison.rows(named)])
    table.attrs["notes"] = [note for comparison in comparisons for note in comparison.notes()]
    table.attrs["interrupted"] = any(comparison.interrupted for comparison in comparisons)
    return table


class _Comparison:
    """All the methods on one instance."""

    def __init__(
        self, instance: Instance, options: dict[str, Any], progress: Callable[[Progress], None] | None
    ) -> None:
        self.instance = instance
        self.options = options
        self.progress = progress
        self.reference = Reference()
        self.outcomes: dict[str, Outcome] = {}
        self.best_of_policies: Result | None = None
        self.interrupted = False

    def run(self, methods: dict[str, MethodChoice], records: bool) -> None:
        try:
            for name in sorted(methods, key=lambda name: is_optimiser(methods[name])):
                self._attempt(name, methods[name])
            self._consult_record(records)
            if self.reference.lower_bound is None and self.reference.best_known is not None:
                self._attempt(REFERENCE_SOLVE, "auto")
        except KeyboardInterrupt:
            self.interrupted = True
            self._consult_record(records)

    def _consult_record(self, allowed: bool) -> None:
        if allowed and (record := best_known(self.instance)) is not None:
            self.reference.learn(record.makespan, record.lower_bound, RECORD)

    def _attempt(self, name: str, method: MethodChoice) -> None:
        def report(moment: Progress) -> None:
            if self.progress is not None:
                self.progress(replace(moment, activity=f"{self.instance.name}, {name}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        started, start = time.monotonic(), self.best_of_policies if method == "auto" else None
        try:
            result = solve(self.instance, method, start=start, progress=report, **self.options)
        except InputError as error:
            self.outcomes[name] = failure_of(error, time.monotonic() - started)
            return
        self.outcomes[name] = outcome_of(self.instance, result)
        self.reference.learn(result.makespan, result.lower_bound, name)
        if result.makespan is not None and self.reference.best_from == name and not is_optimiser(method):
            self.best_of_policies = result
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt

    def rows(self, names: Iterable[str]) -> list[dict[str, Any]]:
        done = (name for name in names if name in self.outcomes)
        return [gap_row(self.instance.name, name, self.outcomes[name], self.reference) for name in done]

    def notes(self) -> list[str]:
        """What the best runs noted, such as one long job that sets the makespan."""
        best = self.reference.best_known
        noted = (note for run in self.outcomes.values() if run.makespan == best for note in run.notes)
        lines = [*filter(None, [self.reference.describe()]), *dict.fromkeys(noted)]
        return [f"{self.instance.name}: {line}" for line in lines]
