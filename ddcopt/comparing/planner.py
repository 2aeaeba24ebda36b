"""The one planner of `compare` and `bench`: which runs a table needs, and their order and starts."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ddcopt.backends.run import Options
from ddcopt.comparing.choices import (
    Criterion,
    Methods,
    is_formulation,
    is_optimiser,
    name_methods,
    rule_sets,
)
from ddcopt.comparing.folder import StudyInstance, StudyRun, key_of, record_run
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE
from ddcopt.comparing.instance_runs import Entry, entries_of
from ddcopt.comparing.outcomes import Attempt, RunOutcome, logged_result
from ddcopt.comparing.records import best_known
from ddcopt.comparing.results import Findings
from ddcopt.errors import InputError
from ddcopt.methods.lookup import POLICY_NAMES
from ddcopt.methods.solving import check_options
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import LOGGED, logged_figures
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem

_MOST_RANDOM_ORDERS = 100_000


class Study:
    """The runs of one table, and the outcomes of those that have been made. It keeps nothing on disk.

    On each instance the policies run first. A solve for the makespan follows if the deadline rests on it, and
    then the optimisers. If none of these gives a bound, `auto` runs once more as a reference.
    Ask `ready` for an instance's next runs, make each with its `entries` and `options_for`, and `add` it.

    Args:
        settings: the arguments of `compare` by their names. All are checked here, before any run.
        methods: as for `compare`.
        seeds: each method runs once with each, and a deterministic one with the first alone.
        homes: the folders at which the paths of the user's methods and orders start.
    """

    def __init__(
        self, settings: SimpleNamespace, methods: Methods, seeds: Sequence[int], homes: Sequence[Path] = ()
    ) -> None:
        self.settings = settings
        self.seeds = seeds
        check_options(Options(settings.time_limit, settings.workers, seeds[0], solver=settings.solver))
        self.options = {
            "time_limit": float(settings.time_limit),
            "workers": settings.workers,
            "solver": settings.solver,
        }
        self.criterion = criterion = Criterion(
            settings.objective, settings.then, settings.finish_by, settings.energy
        )
        named = name_methods(POLICY_NAMES if methods is None and criterion.by_own_makespans else methods)
        self._check_orders_and_cold(named)
        rules = rule_sets(settings.order, settings.queue, settings.durations, criterion.objective)
        self.listed = entries_of(named, rules, criterion.objective, settings.isolate, homes)
        helpers = [Entry(MAKESPAN_SOLVE, "auto"), Entry(REFERENCE_SOLVE, "auto")]
        self.entries = {entry.label: entry for entry in [Entry(LOGGED, LOGGED), *self.listed, *helpers]}
        self.instances: dict[str, Instance] = {}
        self.cases: dict[str, StudyInstance] = {}
        self.outcomes: dict[str, RunOutcome] = {}  # by the keys of the runs and of the records
        self._runs: dict[str, dict[tuple[str, int, int | None], StudyRun]] = {}  # by label, seed and deadline
        self._places = {label: place for place, label in enumerate(self.entries)}
        self._results: dict[str, Result] = {}

    def add_instance(self, instance: Instance, **fields: Any) -> Result | None:
        """Plan the first runs on an instance, and return the library's record of it if that is used."""
        name = instance.name
        uses_record = self.settings.records and self.criterion.objective is MAKESPAN
        record = best_known(instance) if uses_record else None
        self.instances[name] = instance
        self.cases[name] = case = StudyInstance(
            key=key_of(name, instance.digest),
            family=family_of(instance),
            jobs=len(instance.jobs),
            total_weight=sum(job.weight for job in instance.jobs),
            finish_by=self.criterion.deadline(instance, None),
            record=None if record is None else (record.makespan, record.lower_bound),
            **fields,
        )
        if record is not None:
            self.outcomes[case.key] = RunOutcome(
                seconds=0, **record.model_dump(include={"status", "value", "makespan", "lower_bound"})
            )
        self._runs[name] = {}
        self._plan_logged(instance)
        self._plan(name, [entry for entry in self.listed if not is_optimiser(entry.method)], self.seeds)
        if self.criterion.finish_by is not None and case.finish_by is None:  # a share above the best makespan
            self._plan(name, [self.entries[MAKESPAN_SOLVE]], self.seeds[:1])
        self._plan_more(name)
        return record

    def varies(self, entry: Entry) -> bool:
        """Whether another seed may give other figures. The search for an order is random."""
        return bool(self.settings.orders) or not entry.is_deterministic

    def runs(self, name: str) -> list[StudyRun]:
        """The runs that are planned on an instance, in the order of the table's rows."""
        return sorted(
            self._runs[name].values(), key=lambda run: (self._places[run.label], run.finish_by or 0)
        )

    def findings(self, name: str) -> Findings:
        """What the record and the runs so far show on an instance."""
        case = self.cases[name]
        return Findings(self.criterion, case, [*self.runs(name), record_run(name, case)], self.outcomes)

    def ready(self, name: str) -> list[StudyRun]:
        """The runs on an instance that wait for no other. There are none once the instance is finished."""
        while added := self._plan_more(name):
            self._reuse(added)
        pending = self._pending(name)
        first_stage = min((run.stage for run in pending), default=None)
        return [run for run in pending if run.stage == first_stage]

    def options_for(self, run: StudyRun) -> dict[str, Any]:
        """The keywords of `attempt` for a run that is ready. A policy is not told of the deadline."""
        options = self._fixed_options(run)
        if run.is_policy:
            return options
        deadline = self._deadline(run.instance, run.finish_by)
        start = self._start(run, deadline) if self.entries[run.label].method == "auto" else None
        return options | {"finish_by": None if run.method == MAKESPAN_SOLVE else deadline, "start": start}

    def add(self, run: StudyRun, attempt: Attempt) -> None:
        """Take in a run that has been made."""
        outcome = attempt.outcome
        if run.method == MAKESPAN_SOLVE:
            outcome = outcome.valued_by(
                self.criterion.objective, Problem(self.instances[run.instance]), attempt.result
            )
        self.outcomes[run.key] = outcome
        self._keep_schedule(run, attempt.best_order or attempt.result)

    def _plan_logged(self, instance: Instance) -> None:
        """Give a log's own start times a row, or keep the reason why they fail the checker."""
        objective = self.criterion.objective
        needs_placements = objective.is_of_placements or self.criterion.then is not None  # a log has none
        if needs_placements or objective.drops_jobs or logged_figures(instance) is None:
            return
        try:
            logged_result(Problem(instance), objective)
        except InputError as fault:
            self.cases[instance.name] = self.cases[instance.name].replace(logged_fault=str(fault))
        else:
            self._plan(instance.name, [self.entries[LOGGED]], self.seeds[:1])

    def _check_orders_and_cold(self, methods: Iterable[str]) -> None:
        """Refuse either where it would change nothing, or where it cannot be had."""
        orders = self.settings.orders
        objective = self.criterion.objective
        is_makespan_alone = (
            objective is MAKESPAN and self.criterion.then is None and self.criterion.finish_by is None
        )
        if not isinstance(orders, int) or not 0 <= orders <= _MOST_RANDOM_ORDERS:
            raise InputError(
                f"orders is a number of random orders from 0 to {_MOST_RANDOM_ORDERS:,}, not {orders!r}"
            )
        if orders and objective is not MAKESPAN:
            raise InputError(f"orders splits a gap in the makespan, and cannot be used for {objective.name}")
        if orders and not is_makespan_alone:
            raise InputError("orders cannot be used with a deadline or a second objective")
        if self.settings.cold and not any(map(is_formulation, methods)):
            raise InputError("cold is for cpsat and the MILPs, and none of them is among the methods")
        if self.settings.cold and not is_makespan_alone:
            raise InputError("a cold solve is for the makespan, with no deadline and no second objective")

    def _pending(self, name: str) -> list[StudyRun]:
        return [run for run in self.runs(name) if run.key not in self.outcomes]

    def _deadline(self, name: str, own_deadline: int | None) -> int | None:
        return self.cases[name].finish_by if own_deadline is None else own_deadline

    def _plan(
        self, name: str, entries: Iterable[Entry], seeds: Sequence[int], finish_by: int | None = None
    ) -> list[StudyRun]:
        """Plan each entry with each seed, and return the runs that are new."""
        added = []
        repeats = [(entry, seed) for entry in entries for seed in seeds[: None if self.varies(entry) else 1]]
        for entry, seed in repeats:
            if (identity := (entry.label, seed, finish_by)) not in self._runs[name]:
                run = StudyRun(
                    key=key_of(name, identity),
                    instance=name,
                    method=entry.name,
                    seed=seed,
                    rules=entry.rules.changed,
                    finish_by=finish_by,
                    pending=True,
                )
                self._runs[name][identity] = run = self._completed(run)
                added.append(run)
        return added

    def _plan_more(self, name: str) -> list[StudyRun]:
        """Plan the runs that the outcomes so far call for, and return those that are new."""
        found = self.findings(name)
        for run, outcome in found.made:
            if run.method == MAKESPAN_SOLVE:
                deadline = self.criterion.deadline(self.instances[name], outcome.makespan)
                self.cases[name] = self.cases[name].replace(finish_by=deadline)
        own_deadlines: Sequence[int | None] = found.own_deadlines()
        if not own_deadlines:
            if self.criterion.by_own_makespans and any(run.is_policy for run in self._pending(name)):
                return []
            own_deadlines = [None]
        optimisers = [entry for entry in self.listed if is_optimiser(entry.method)]
        added = [run for end in own_deadlines for run in self._plan(name, optimisers, self.seeds, end)]
        if all(run.is_policy for run in self._pending(name)):
            for end in own_deadlines:
                if self._needs_a_reference(found, self._deadline(name, end)):
                    added += self._plan(name, [self.entries[REFERENCE_SOLVE]], self.seeds[:1], end)
        return added

    def _needs_a_reference(self, found: Findings, deadline: int | None) -> bool:
        """Whether a schedule has no bound to be set against, or `auto` may yet meet the deadline."""
        if any(outcome.status == "infeasible" for _, outcome in found.made):
            return False
        if not found.known.schedules and not self.criterion.objective.shows_optimum:
            return False
        reference = found.known.under(deadline)
        return "auto" not in self.entries if reference.best_known is None else reference.lower_bound is None

    def _fixed_options(self, run: StudyRun) -> dict[str, Any]:
        """The keywords of a run that depend on no other run."""
        options = self.options | {"seed": run.seed}
        if run.method != MAKESPAN_SOLVE:
            options |= self.criterion.keywords
        if self.settings.orders and run.is_policy:
            options["orders"] = self.settings.orders
        if self.settings.cold and is_formulation(run.method):
            options["cold"] = True
        return options

    def _start(self, run: StudyRun, deadline: int | None) -> Result | None:
        """The schedule from which `auto` goes on: the best one so far that meets the deadline.

        It comes from a policy, from the solve for the makespan, or from `auto` with the same seed under
        another deadline. The other optimisers stand alone, and so do the seeds.
        """
        starts = []
        for other in self.runs(run.instance):
            outcome = self.outcomes.get(other.key)
            is_own = other.seed == run.seed and self.entries[other.label].method == "auto"
            is_shared = is_own or other.is_policy or other.method == MAKESPAN_SOLVE
            if is_shared and outcome is not None and outcome.best is not None:
                makespan = outcome.makespan or 0
                if deadline is None or makespan <= deadline:
                    starts.append(
                        (makespan if run.method == MAKESPAN_SOLVE else outcome.best, makespan, other)
                    )
        return self._schedule_of(min(starts, key=lambda start: start[:2])[2]) if starts else None

    # A study with a folder replaces the remaining methods.

    def _completed(self, run: StudyRun) -> StudyRun:
        """A newly planned run, as the study keeps it."""
        return run

    def _reuse(self, runs: list[StudyRun]) -> None:
        """Take in those of these newly planned runs that an earlier command has made."""

    def _keep_schedule(self, run: StudyRun, result: Result) -> None:
        self._results[run.key] = result

    def _schedule_of(self, run: StudyRun) -> Result:
        return self._results[run.key]


def family_of(instance: Instance) -> str:
    """An instance's family: the generator named in `meta`, else the name up to its first hyphen."""
    meta = instance.meta if isinstance(instance.meta, dict) else {}
    family = meta.get("family", meta.get("generator"))
    return family if isinstance(family, str) and family else instance.name.partition("-")[0]
