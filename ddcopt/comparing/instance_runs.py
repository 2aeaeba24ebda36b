"""The runs on one instance, made one after another, so that each can go on from the schedules before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ddcopt.backends.run import Progress
from ddcopt.comparing.benchmark.policy_code import PortableMethod, pack
from ddcopt.comparing.benchmark.process import RunTask, run_in_process
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, KnownOptima
from ddcopt.comparing.method_list import is_formulation, is_optimiser, is_users_code
from ddcopt.comparing.outcomes import Attempt, RunOutcome, attempt
from ddcopt.comparing.rule_sets import RuleSet, label
from ddcopt.comparing.target import Target
from ddcopt.methods.table import MethodChoice, find_method
from ddcopt.objectives import MAKESPAN, Objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.simulation.rules import QueueRules


class Entry(NamedTuple):
    """What a row runs. `code` and `order_code` are there if it runs in a process of its own."""

    name: str
    method: MethodChoice
    rules: RuleSet = RuleSet()
    code: PortableMethod | None = None
    order_code: PortableMethod | None = None

    @property
    def label(self) -> str:
        """The name with the rules of the queue."""
        return label(self.name, self.rules.changed)


def entries_of(
    named: dict[str, MethodChoice], rule_sets: Sequence[RuleSet], objective: Objective, isolate: bool
) -> list[Entry]:
    """Each optimiser once, and each policy under each set of rules.

    Wrong names are refused here, before any run. With `isolate`, a user's code is packed and not loaded.
    """
    entries = []
    for name, method in named.items():
        for rules in [RuleSet()] if is_optimiser(method) else rule_sets:
            entry = Entry(name, method, rules)
            if isolate and is_users_code(rules.order):
                entry = entry._replace(order_code=pack(rules.changed["order"], rules.order, Path()))
            if entry.order_code is not None or (isolate and is_users_code(method)):
                entry = entry._replace(code=pack(name, method, Path()))
            else:
                find_method(method, objective, QueueRules(rules.order))
            entries.append(entry)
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
        target: Target,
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
        made = self._attempt(entry, options, self.best_by(finish_by) if share else None)
        self.made.append((entry, made.outcome))
        made.outcome.teach(self.known, entry.label)
        result = made.best_order or made.result
        if result.value is not None and (share or not is_optimiser(entry.method)):
            self._schedules.append((result.value, result.makespan or 0, result))
        self._end(made.result)

    def find_best_makespan(self, method: str = "auto", **changed: Any) -> Result:
        """Minimise the makespan from the shortest schedule so far. The schedule is valued and shared."""
        start = min(self._schedules, key=lambda known: known[1])[2] if self._schedules else None
        options = self._options | changed | {"objective": MAKESPAN.name}
        result = self._attempt(Entry(MAKESPAN_SOLVE, method), options, start).result
        self.makespan_bound = result.lower_bound
        if result.makespan is not None:
            problem = Problem(self.instance)
            value = self.target.objective.value(problem, schedule_of(problem, result.schedule))
            self.known.learn_schedule(value, result.makespan, MAKESPAN_SOLVE)
            self._schedules.append((value, result.makespan, result))
        self._end(result)
        return result

    def best_by(self, finish_by: int | None) -> Result | None:
        """The shared schedule of least value that meets this deadline; of two such, the shorter."""
        in_time = [known for known in self._schedules if finish_by is None or known[1] <= finish_by]
        return min(in_time, key=lambda known: known[:2])[2] if in_time else None

    def _attempt(self, entry: Entry, options: dict[str, Any], start: Result | None) -> Attempt:
        what = entry.label + ("" if options.get("finish_by") is None else f" by {options['finish_by']}")

        def report(moment: Progress) -> None:
            if self._progress is not None:
                self._progress(replace(moment, activity=f"{self.instance.name}, {what}: {moment.activity}"))

        report(Progress(0, None, None, "starting"))
        options = options | {"cold": options.get("cold", False) and is_formulation(entry.method)}
        if entry.code is None:
            options |= entry.rules.keywords
            return attempt(self.instance, entry.method, start=start, progress=report, **options)
        options |= entry.rules.changed
        return run_in_process(RunTask(self.instance, entry.code, options, entry.order_code, must_load=True))

    def _end(self, result: Result) -> None:
        self._after_each()
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
