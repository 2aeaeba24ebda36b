"""`compare`: each method's gap to the optimum, in this process."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source, load_all
from ddcopt.comparing.caveats import caveats
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.comparing.gaps import REFERENCE_SOLVE
from ddcopt.comparing.instance_runs import Entry, InstanceRuns, entries_of
from ddcopt.comparing.method_list import (
    Methods,
    check_cold,
    is_optimiser,
    name_methods,
)
from ddcopt.comparing.outcomes import gap_row, gap_table, notes_of_the_best
from ddcopt.comparing.records import RECORD, best_known
from ddcopt.comparing.rule_sets import Choices, Orders, check_shuffles, rule_sets
from ddcopt.comparing.target import Target
from ddcopt.datacenters import DatacenterSources, on_datacenters
from ddcopt.methods.deadlines import Deadline
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.optics import Energy


def compare(
    instances: Source | Iterable[Source],
    methods: Methods = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    objective: str = "makespan",
    finish_by: Deadline = None,
    then: str | None = None,
    energy: Energy | None = None,
    order: Orders = "own",
    queue: Choices = "greedy",
    durations: Choices = "exact",
    orders: int = 0,
    cold: bool = False,
    records: bool = True,
    isolate: bool = False,
    checkpoint: Callable[[pd.DataFrame], None] | None = None,
    progress: Callable[[Progress], None] | None = None,
    datacenter: DatacenterSources = None,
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
        objective: as for `solve`, with columns of its own. For "inter-rack", "latency" and "energy", each
            policy is set against the optimum under its own makespan, unless `finish_by` is given.
        finish_by: the deadline, as for `solve`. A policy that ends later has the status "missed".
        then: as for `solve`, and so is `energy`. The gaps are those of the first objective.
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
        datacenter: run each instance's jobs on this hardware instead, or on each of a list of data centres.
    """
    workers = available_cores() if workers is None else workers
    check_options(Options(time_limit, workers, seed))
    target = Target(objective, then, finish_by, energy)
    minimised = target.objective
    policies_alone = minimised.shows_optimum or target.by_own_makespans
    named = name_methods(POLICY_NAMES if methods is None and policies_alone else methods)
    check_shuffles(orders, target)
    check_cold(cold, named.values(), target)
    entries = entries_of(named, rule_sets(order, queue, durations, minimised), minimised, isolate)
    loaded = on_datacenters(load_all(instances), datacenter)
    for instance in loaded:
        target.require_valid(instance)
    options = {"time_limit": time_limit, "workers": workers, "seed": seed, "solver": solver}
    options |= {"orders": orders, "cold": cold}
    comparisons: list[_Comparison] = []
    checkpoints = Checkpoints(lambda: checkpoint and checkpoint(_table_of(comparisons, target)))
    interrupted = False
    with stop_signals():
        try:
            for instance in loaded:
                runs = InstanceRuns(instance, target, options, progress, checkpoints.note_change)
                comparisons.append(_Comparison(runs, entries))
                comparisons[-1].run(records and minimised is MAKESPAN)
        except KeyboardInterrupt:
            interrupted = True
        with stop_signals(on_stop=lambda: None) as stop:
            table = _table_of(comparisons, target)
            table.attrs["interrupted"] = interrupted
            if checkpoint and stop.is_termination:  # the program may end before this returns
                checkpoint(table)
    return table


def _table_of(comparisons: list["_Comparison"], target: Target) -> pd.DataFrame:
    table = gap_table([row for comparison in comparisons for row in comparison.rows()], target.objective)
    notes = [note for comparison in comparisons for note in comparison.notes()]
    table.attrs["notes"] = [*notes, *caveats(table), *target.remarks]
    return table


class _Comparison:
    """All the methods on one instance."""

    def __init__(self, runs: InstanceRuns, entries: list[Entry]) -> None:
        self.runs = runs
        self.entries = entries
        self.instance = runs.instance
        self.target = runs.target
        self.deadline = self.target.deadline(self.instance, None)

    def run(self, records: bool) -> None:
        runs = self.runs
        optimisers = [entry for entry in self.entries if is_optimiser(entry.method)]
        try:
            for entry in self.entries:
                if entry not in optimisers:
                    runs.run(entry)
            if self.target.needs_best_makespan(self.instance):
                self.deadline = self.target.deadline(self.instance, runs.find_best_makespan().makespan)
            for deadline in self._deadlines():
                for entry in optimisers:
                    runs.run(entry, deadline, share=entry.method == "auto")
        finally:
            if records and (record := best_known(self.instance)) is not None:
                runs.known.learn_schedule(record.value, record.makespan, RECORD)
                runs.known.learn_bound(record.value_bound, None, RECORD)
        for deadline in self._deadlines():
            if self._needs_a_reference(deadline):
                runs.run(Entry(REFERENCE_SOLVE, "auto"), deadline, share=True)

    def _deadlines(self) -> list[int | None]:
        """The earliest comes first, so that its schedule can be the start under the next."""
        ends = {outcome.makespan for entry, outcome in self.runs.made if not is_optimiser(entry.method)}
        own = sorted(end for end in ends if end is not None)
        return [*own] if self.target.by_own_makespans and own else [self.deadline]

    def _needs_a_reference(self, deadline: int | None) -> bool:
        known = self.runs.known
        if any(outcome.status == "infeasible" for _, outcome in self.runs.made):
            return False
        if not known.schedules and not known.objective.shows_optimum:
            return False
        is_solved = any(
            entry.method == "auto" for entry, _ in self.runs.made if entry.name != REFERENCE_SOLVE
        )
        reference = known.under(deadline)
        if reference.best_known is None:
            return not is_solved
        return reference.lower_bound is None

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        places = {entry.label: place for place, entry in enumerate(self.entries)}
        for entry, outcome in sorted(self.runs.made, key=lambda run: places.get(run[0].label, len(places))):
            reference = self.runs.known.under(outcome.judged_by(self.target, self.deadline))
            if entry.name != REFERENCE_SOLVE:
                rows.append(gap_row(self.instance.name, entry.name, outcome, reference, entry.rules.changed))
            elif reference.objective.shows_optimum:
                name = "optimum" if reference.proven else "best known"
                rows.append(gap_row(self.instance.name, name, outcome, reference))
        return rows

    def notes(self) -> list[str]:
        """What is known of the optimum, and what the best runs noted."""
        lines = [self.runs.known.under(deadline).describe() for deadline in self._deadlines()]
        lines += [outcome.reason for entry, outcome in self.runs.made if entry.name == REFERENCE_SOLVE]
        lines += notes_of_the_best([outcome for _, outcome in self.runs.made])
        return [f"{self.instance.name}: {line}" for line in lines if line]
