"""`compare`: each method's gap to the optimum, in this process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source, load_all
from ddcopt.comparing.benchmark.policy_code import PortableMethod, is_users_code, pack
from ddcopt.comparing.benchmark.process import RunTask, run_in_process
from ddcopt.comparing.caveats import caveats
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.comparing.gaps import REFERENCE_SOLVE, Reference
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.comparing.outcomes import RunOutcome, attempt, gap_row, gap_table
from ddcopt.comparing.records import RECORD, best_known
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import MAKESPAN, Objective, find_objective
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
    isolate: bool = False,
    checkpoint: Callable[[pd.DataFrame], None] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> pd.DataFrame:
    """One row for each instance and method, with its gap to the optimum from `gap_min` to `gap_max`.

    The two are equal once the optimum is proven. A method that fails has a row with the `reason`.
    The policies run first, and `auto` goes on from the best of their schedules, so it is behind none.
    Ctrl-C, SIGTERM or SIGHUP returns the rows so far, with `attrs["interrupted"]` set.
    `attrs["notes"]` is worth printing.

    Args:
        instances: instances, paths, bundled names or suites.
        methods: as for `solve`, in a list or separated by commas; by default all policies and "auto".
        time_limit: wall seconds for each method on each instance.
        objective: "blocking" compares the share of dropped jobs instead, with columns of its own.
        records: use the library's best known schedule and bound, where it has them.
        isolate: run your own policies in processes of their own, as the command does. A crash or a hang is
            then a row like any other, but a debugger cannot follow.
        checkpoint: called now and then with the table so far, so that it can be saved.
    """
    workers = available_cores() if workers is None else workers
    check_options(Options(time_limit, workers, seed))
    minimised = find_objective(objective)
    named = name_methods(POLICY_NAMES if methods is None and minimised.shows_optimum else methods)
    isolated = {}
    for name, method in named.items():
        if isolate and is_users_code(method):
            isolated[name] = pack(name, method, Path())
        else:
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
    checkpoints = Checkpoints(lambda: checkpoint and checkpoint(_table_of(comparisons, minimised)))
    interrupted = False
    with stop_signals():
        try:
            for instance in loaded:
                comparisons.append(_Comparison(instance, named, isolated, options, progress))
                comparisons[-1].run(records and minimised is MAKESPAN, checkpoints.note_change)
        except KeyboardInterrupt:
            interrupted = True
        with stop_signals(on_stop=lambda: None):
            table = _table_of(comparisons, minimised)
    table.attrs["interrupted"] = interrupted
    return table


def _table_of(comparisons: list["_Comparison"], objective: Objective) -> pd.DataFrame:
    table = gap_table([row for comparison in comparisons for row in comparison.rows()], objective)
    notes = [note for comparison in comparisons for note in comparison.notes()]
    table.attrs["notes"] = [*notes, *caveats(table), *objective.remarks]
    return table


class _Comparison:
    """All the methods on one instance."""

    def __init__(
        self,
        instance: Instance,
        methods: dict[str, MethodChoice],
        isolated: dict[str, PortableMethod],
        options: dict[str, Any],
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self.instance, self.methods, self.options, self.progress = instance, methods, options, progress
        self.isolated = isolated
        self.reference = Reference(objective=find_objective(options["objective"]), jobs=len(instance.jobs))
        self.outcomes: dict[str, RunOutcome] = {}
        self.best_of_policies: Result | None = None

    def run(self, records: bool, after_each: Callable[[], None]) -> None:
        reference = self.reference
        try:
            for name in sorted(self.methods, key=lambda name: is_optimiser(self.methods[name])):
                self._attempt(name, self.methods[name])
                after_each()
        finally:
            if records and (record := best_known(self.instance)) is not None:
                reference.learn(record.value, record.value_bound, RECORD)
        wanted = reference.best_known is not None or reference.objective.shows_optimum
        if wanted and reference.lower_bound is None:
            self._attempt(REFERENCE_SOLVE, "auto")
            after_each()

    def _attempt(self, name: str, method: MethodChoice) -> None:
        def report(moment: Progress) -> None:
            if self.progress is not None:
                self.progress(replace(moment, activity=f"{self.instance.name}, {name}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        if name in self.isolated:
            task = RunTask(self.instance, self.isolated[name], self.options, must_load=True)
            result, outcome = run_in_process(task)
        else:
            start = self.best_of_policies if method == "auto" else None
            result, outcome = attempt(self.instance, method, start=start, progress=report, **self.options)
        self.outcomes[name] = outcome
        outcome.teach(self.reference, name)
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
