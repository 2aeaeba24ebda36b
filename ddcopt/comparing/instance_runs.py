"""What a row of a table runs, and a series of such runs on one instance.

The series is for work that chooses each run from the outcome of the last, as `frontier` and `size` do. The
runs of `compare` and `bench` are planned by `Study`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.backends.run import Progress
from ddcopt.comparing.choices import Criterion, RuleSet, is_optimiser, is_users_code, label
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, KnownOptima
from ddcopt.comparing.outcomes import Attempt, RunOutcome, attempt, valued_by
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


class InstanceRuns:
    """Makes runs on one instance, and keeps what they show of the optimum under each deadline in `known`.

    `made` has each run's entry and outcome. `options` are keywords of `attempt` that hold for all runs.
    `after_each` is called when a run has been added. An interrupted run is added, and raises
    `KeyboardInterrupt` then.
    """

    def __init__(
        self,
        instance: Instance,
        target: Criterion,
        options: dict[str, Any],
        progress: Callable[[Progress], None] | None,
        after_each: Callable[[], None],
    ) -> None:
        self.instance = instance
        self.target = target
        self.known = KnownOptima(target.objective, len(instance.jobs))
        self.made: list[tuple[Entry, RunOutcome]] = []
        self.makespan_bound: int | None = None  # from `find_best_makespan`
        self._options = options
        self._progress = progress
        self._after_each = after_each
        self._schedules: list[tuple[int, int, Result]] = []  # with their values and makespans

    def run(self, entry: Entry, finish_by: int | None = None, share: bool = False, **changed: Any) -> None:
        """Run a policy, or an optimiser under a deadline. `changed` replaces options for this run.

        With `share`, the run starts from the best schedule so far, and later ones may start from its own. A
        policy's schedule is always shared.
        """
        options = self._options | self.target.keywords | changed | {"finish_by": finish_by}
        start = self.best_by(finish_by) if share else None
        made = entry.attempt(self.instance, options | {"start": start}, self._progress)
        self.made.append((entry, made.outcome))
        made.outcome.add_to(self.known, entry.label)
        result = made.result
        if result.value is not None and (share or not is_optimiser(entry.method)):
            self._schedules.append((result.value, result.makespan or 0, result))
        self._end(result)

    def find_best_makespan(self, method: str = "auto", **changed: Any) -> Result:
        """Minimise the makespan from the shortest schedule so far. The schedule is valued and shared."""
        start = min(self._schedules, key=lambda known: known[1])[2] if self._schedules else None
        options = self._options | changed | {"start": start}
        result = Entry(MAKESPAN_SOLVE, method).attempt(self.instance, options, self._progress).result
        self.makespan_bound = result.lower_bound
        outcome = valued_by(self.target.objective, Problem(self.instance), result)
        outcome.add_to(self.known, MAKESPAN_SOLVE)
        if outcome.value is not None:
            self._schedules.append((outcome.value, result.makespan or 0, result))
        self._end(result)
        return result

    def best_by(self, finish_by: int | None) -> Result | None:
        """The shared schedule of least value that meets this deadline; of two such, the shorter."""
        in_time = [known for known in self._schedules if finish_by is None or known[1] <= finish_by]
        return min(in_time, key=lambda known: known[:2])[2] if in_time else None

    def _end(self, result: Result) -> None:
        self._after_each()
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
