"""`compare`: each method's gap to the optimum, in this process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source, load_all
from ddcopt.comparing.benchmark.policy_code import PortableMethod, pack
from ddcopt.comparing.benchmark.process import RunTask, run_in_process
from ddcopt.comparing.caveats import caveats
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.comparing.gaps import REFERENCE_SOLVE, Reference
from ddcopt.comparing.method_list import (
    Methods,
    check_cold,
    is_formulation,
    is_optimiser,
    is_users_code,
    name_methods,
)
from ddcopt.comparing.outcomes import RunOutcome, attempt, gap_row, gap_table, notes_of_the_best
from ddcopt.comparing.records import RECORD, best_known
from ddcopt.comparing.rule_sets import Choices, Orders, RuleSet, check_shuffles, label, rule_sets
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.simulation.rules import QueueRules


class _Entry(NamedTuple):
    """What a row runs. `code` and `order_code` are there if it runs in a process of its own."""

    name: str
    method: MethodChoice
    rules: RuleSet = RuleSet()
    code: PortableMethod | None = None
    order_code: PortableMethod | None = None


def compare(
    instances: Source | Iterable[Source],
    methods: Methods = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    objective: str = "makespan",
    order: Orders = "own",
    queue: Choices = "greedy",
    durations: Choices = "exact",
    orders: int = 0,
    cold: bool = False,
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
        order: of the policies' queues, as for `solve`. Several, in a list or separated by commas, give each
            policy a row for each.
        queue: the discipline of those queues, likewise.
        durations: what orders and policies see of a job's work, likewise.
        orders: also run each policy under this many random orders (`shuffled_mean`), and search for its
            `best_order`. That splits its gap into what a better order would recover (`order_gap_min`, `_max`)
            and the rest (`placement_gap_min`, `_max`), which is an upper limit on what placement costs.
        cold: run "cpsat" and the MILPs alone, as for `solve`. The other methods run as usual.
        records: use the library's best known schedule and bound, where it has them.
        isolate: run your own policies in processes of their own, as the command does. A crash or a hang is
            then a row like any other, but a debugger cannot follow.
        checkpoint: called now and then with the table so far, so that it can be saved.
    """
    workers = available_cores() if workers is None else workers
    check_options(Options(time_limit, workers, seed))
    minimised = find_objective(objective)
    named = name_methods(POLICY_NAMES if methods is None and minimised.shows_optimum else methods)
    check_shuffles(orders, minimised)
    check_cold(cold, named.values(), minimised)
    rules, entries = rule_sets(order, queue, durations, minimised), {}
    for name, method in named.items():
        for own_rules in [RuleSet()] if is_optimiser(method) else rules:
            entries[label(name, own_rules.changed)] = _entry(name, method, own_rules, minimised, isolate)
    loaded = load_all(instances)
    for instance in loaded:
        minimised.require_valid(instance)
    options = {
        "time_limit": time_limit,
        "workers": workers,
        "seed": seed,
        "solver": solver,
        "objective": objective,
        "orders": orders,
        "cold": cold,
    }
    comparisons: list[_Comparison] = []
    checkpoints = Checkpoints(lambda: checkpoint and checkpoint(_table_of(comparisons, minimised)))
    interrupted = False
    with stop_signals():
        try:
            for instance in loaded:
                comparisons.append(_Comparison(instance, entries, options, progress))
                comparisons[-1].run(records and minimised is MAKESPAN, checkpoints.note_change)
        except KeyboardInterrupt:
            interrupted = True
        with stop_signals(on_stop=lambda: None):
            table = _table_of(comparisons, minimised)
    table.attrs["interrupted"] = interrupted
    return table


def _entry(name: str, method: MethodChoice, rules: RuleSet, objective: Objective, isolate: bool) -> _Entry:
    """Wrong names are refused here, before any run. Code that is to be isolated is not loaded."""
    if isolate and (is_users_code(method) or is_users_code(rules.order)):
        order_code = pack(rules.changed["order"], rules.order, Path()) if is_users_code(rules.order) else None
        return _Entry(name, method, rules, pack(name, method, Path()), order_code)
    find_method(method, objective, QueueRules(rules.order))
    return _Entry(name, method, rules)


def _table_of(comparisons: list["_Comparison"], objective: Objective) -> pd.DataFrame:
    table = gap_table([row for comparison in comparisons for row in comparison.rows()], objective)
    notes = [note for comparison in comparisons for note in comparison.notes()]
    table.attrs["notes"] = [*notes, *caveats(table), *objective.remarks]
    return table


class _Comparison:
    """All the methods on one instance. Entries and outcomes go by their labels."""

    def __init__(
        self,
        instance: Instance,
        entries: dict[str, _Entry],
        options: dict[str, Any],
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self.instance, self.entries, self.options, self.progress = instance, entries, options, progress
        self.reference = Reference(objective=find_objective(options["objective"]), jobs=len(instance.jobs))
        self.outcomes: dict[str, RunOutcome] = {}
        self.best_of_policies: Result | None = None

    def run(self, records: bool, after_each: Callable[[], None]) -> None:
        reference = self.reference
        try:
            for name, entry in sorted(self.entries.items(), key=lambda item: is_optimiser(item[1].method)):
                self._attempt(name, entry)
                after_each()
        finally:
            if records and (record := best_known(self.instance)) is not None:
                reference.learn(record.value, record.value_bound, RECORD)
        wanted = reference.best_known is not None or reference.objective.shows_optimum
        if wanted and reference.lower_bound is None:
            self._attempt(REFERENCE_SOLVE, _Entry(REFERENCE_SOLVE, "auto"))
            after_each()

    def _attempt(self, name: str, entry: _Entry) -> None:
        def report(moment: Progress) -> None:
            if self.progress is not None:
                self.progress(replace(moment, activity=f"{self.instance.name}, {name}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        options = self.options | {"cold": self.options["cold"] and is_formulation(entry.method)}
        if entry.code is not None:
            options |= entry.rules.changed
            made = run_in_process(
                RunTask(self.instance, entry.code, options, entry.order_code, must_load=True)
            )
        else:
            start = self.best_of_policies if entry.method == "auto" else None
            options |= entry.rules.keywords
            made = attempt(self.instance, entry.method, start=start, progress=report, **options)
        best_before, self.outcomes[name] = self.reference.best_known, made.outcome
        made.outcome.teach(self.reference, name)
        if self.reference.best_known != best_before and not is_optimiser(entry.method):
            self.best_of_policies = made.best_order or made.result
        if made.result.stop_reason == "interrupted":
            raise KeyboardInterrupt

    def rows(self) -> list[dict[str, Any]]:
        shown = {name: entry for name, entry in self.entries.items() if name in self.outcomes}
        if self.reference.objective.shows_optimum and REFERENCE_SOLVE in self.outcomes:
            shown[REFERENCE_SOLVE] = _Entry("optimum" if self.reference.proven else "best known", "auto")
        return [
            gap_row(self.instance.name, entry.name, self.outcomes[name], self.reference, entry.rules.changed)
            for name, entry in shown.items()
        ]

    def notes(self) -> list[str]:
        """What is known of the optimum, and what the best runs noted."""
        lines = [self.reference.describe(), *notes_of_the_best(self.outcomes.values())]
        return [f"{self.instance.name}: {line}" for line in lines if line]
