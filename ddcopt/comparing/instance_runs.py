"""What a row of a table runs, and a series of such runs on one instance.

The series is for work that chooses each run from the outcome of the last, as `frontier` and `size` do. The
runs of `compare` and `bench` are planned by `Study`.
"""

from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.backends.run import Progress
from ddcopt.comparing.choices import Criterion, RuleSet, is_optimiser, is_users_code, label
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, KnownOptima
from ddcopt.comparing.outcomes import Attempt, RunOutcome, attempt
from ddcopt.comparing.process import PackedCode, RunTask, pack, run_in_process
from ddcopt.methods.lookup import MethodChoice, find_method
from ddcopt.objectives import Objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem
from ddcopt.simulation.rules import QueueRules


class Entry(NamedTuple):
    """What a row runs. `code` is there if it runs in a process of its own."""

    name: str
    method: MethodChoice
    rules: RuleSet = RuleSet()
    code: PackedCode | None = None

    @property
    def label(self) -> str:
        """The name with the rules of the queue."""
        return label(self.name, self.rules.changed)

    @property
    def is_deterministic(self) -> bool:
        """Whether every seed surely gives the same schedule. A user's code may draw random numbers."""
        rules = self.rules
        if is_optimiser(self.method) or is_users_code(self.method) or is_users_code(rules.order):
            return False
        return rules.order != "random" and not rules.changed.get("durations", "").startswith("estimated")

    def packed_code(self, method_home: Path = Path(), order_home: Path = Path()) -> PackedCode:
        """The code for another process. The paths of the user's method and order start at these folders."""
        parts = {"method": pack(self.name, self.method, method_home)}
        if is_users_code(self.rules.order):
            parts["order"] = pack(self.rules.changed["order"], self.rules.order, order_home)
        return PackedCode(parts, self.rules.changed)

    def attempt(
        self, instance: Instance, options: dict[str, Any], progress: Callable[[Progress], None] | None
    ) -> Attempt:
        """Make one run, with these keywords of `attempt`."""
        what = self.label + ("" if options.get("finish_by") is None else f" by {options['finish_by']}")

        def report(moment: Progress) -> None:
            if progress is not None:
                progress(replace(moment, activity=f"{instance.name}, {what}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        if self.code is None:
            return attempt(instance, self.method, progress=report, **options, **self.rules.keywords)
        return run_in_process(RunTask(instance, self.code, options, must_load=True))[0]


def entries_of(
    named: dict[str, MethodChoice],
    rule_sets: Sequence[RuleSet],
    objective: Objective,
    isolate: bool,
    homes: Sequence[Path] = (),
) -> list[Entry]:
    """Each optimiser once, and each policy under each set of rules.

    Wrong names are refused here, before any run. With `isolate`, a user's code is packed and not loaded, and
    `homes` are the arguments of `Entry.packed_code`.
    """
    entries = []
    for name, method in named.items():
        for rules in [RuleSet()] if is_optimiser(method) else rule_sets:
            entry = Entry(name, method, rules)
            is_packed = isolate and (is_users_code(method) or is_users_code(rules.order))
            if not (isolate and is_users_code(method)):
                find_method(method, objective, QueueRules("own" if is_packed else rules.order))
            entries.append(entry._replace(code=entry.packed_code(*homes)) if is_packed else entry)
    return entries


class KnownSchedule(NamedTuple):
    """A checked result, with its value under the objective of the series."""

    value: int
    makespan: int
    result: Result


@dataclass
class InstanceRuns:
    """Makes runs on one instance, and keeps what they show of the optimum under each deadline in `known`.

    `made` has the entry and the outcome of each `run`. `options` are keywords of `attempt` that hold for all.
    `after_each` is called when a run has been added. An interrupted run is added, and raises
    `KeyboardInterrupt` then.
    """

    instance: Instance
    criterion: Criterion
    options: dict[str, Any]
    progress: Callable[[Progress], None] | None
    after_each: Callable[[], None]
    makespan_bound: int | None = None  # from `find_best_makespan`

    def __post_init__(self) -> None:
        self.known = KnownOptima(self.criterion.objective, len(self.instance.jobs))
        self.made: list[tuple[Entry, RunOutcome]] = []
        self._schedules: list[KnownSchedule] = []

    def run(self, entry: Entry, finish_by: int | None = None, **changed: Any) -> None:
        """Run a policy, or an optimiser from the best schedule in time. `changed` replaces options."""
        options = self.options | self.criterion.keywords | changed | {"finish_by": finish_by}
        if is_optimiser(entry.method) and (starts := self.in_time(finish_by)):
            options["start"] = starts[0].result
        result, outcome, _ = entry.attempt(self.instance, options, self.progress)
        self.made.append((entry, outcome))
        self._add(entry.label, outcome, result)

    def find_best_makespan(self, method: str, time_limit: float) -> int | None:
        """Minimise the makespan from the shortest schedule so far. Gives None if there is no schedule."""
        options = self.options | {"time_limit": time_limit}
        if self._schedules:
            options["start"] = min(self._schedules, key=lambda known: known.makespan).result
        result, outcome, _ = Entry(MAKESPAN_SOLVE, method).attempt(self.instance, options, self.progress)
        self.makespan_bound = result.lower_bound
        outcome = outcome.valued_by(self.criterion.objective, Problem(self.instance), result)
        self._add(MAKESPAN_SOLVE, outcome, result)
        return result.makespan

    def in_time(self, finish_by: int | None = None) -> list[KnownSchedule]:
        """The schedules that meet a deadline. The least value comes first, and of equal ones the shortest."""
        return [known for known in self._schedules if finish_by is None or known.makespan <= finish_by]

    def _add(self, source: str, outcome: RunOutcome, result: Result) -> None:
        outcome.add_to(self.known, source)
        if outcome.value is not None:
            found = KnownSchedule(outcome.value, result.makespan or 0, result)
            insort(self._schedules, found, key=lambda known: known[:2])
        self.after_each()
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
