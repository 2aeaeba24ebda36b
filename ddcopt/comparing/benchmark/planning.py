"""From what the user asked for to a plan of runs, and the task of each."""

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from ddcopt.backends.run import Options
from ddcopt.catalog import Source, load_all, under_own_names
from ddcopt.comparing.benchmark.folder import Plan, StudyFolder, StudyInstance, StudyRun, key_of
from ddcopt.comparing.benchmark.inputs import installed_software
from ddcopt.comparing.benchmark.policy_code import pack
from ddcopt.comparing.benchmark.process import RunTask
from ddcopt.comparing.benchmark.sweep import MAX_RUNS, Parameters, Sweep, read_sweep
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE
from ddcopt.comparing.method_list import (
    Methods,
    check_cold,
    is_formulation,
    is_optimiser,
    is_users_code,
    name_methods,
)
from ddcopt.comparing.outcomes import RunOutcome
from ddcopt.comparing.records import best_known
from ddcopt.comparing.rule_sets import DEFAULT_RULES, RuleSet, check_shuffles, rule_sets
from ddcopt.comparing.target import Target
from ddcopt.datacenters import DatacenterSources, labelled_datacenters, moved_to
from ddcopt.errors import InputError
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import check_options
from ddcopt.objectives import MAKESPAN
from ddcopt.problem.instance import Instance

_VERSION = version("ddcopt")
_ORDER = "the order "  # before the name of an order among the fingerprints


class StudyDesign:
    """The instances, methods and options that a command asks for.

    Everything is read and checked here, before the folder is touched or any run starts.
    """

    def __init__(
        self,
        folder: StudyFolder,
        sources: Source | Iterable[Source],
        methods: Methods,
        settings: dict[str, Any],
        datacenter: DatacenterSources = None,
    ) -> None:
        listed = [sources] if isinstance(sources, Instance | str | os.PathLike) else list(sources)
        sweep_file = _take_sweep_file(listed)
        sweep = Sweep() if sweep_file is None else read_sweep(sweep_file)
        home = Path() if sweep_file is None else sweep_file.parent
        given = {key: value for key, value in settings.items() if value is not None}
        self.settings = sweep.model_dump() | given
        self.options = {key: self.settings[key] for key in ("time_limit", "workers", "solver")}
        self.options["time_limit"] = float(self.options["time_limit"])
        check_options(Options(**self.options))
        finish_by = None if self.settings["finish_by"] is None else str(self.settings["finish_by"]).strip()
        self.target = Target(self.settings["objective"], self.settings["then"], finish_by)
        self.objective = self.target.objective
        self.target_options = self.target.keywords | ({} if finish_by is None else {"finish_by": finish_by})
        if self.settings["seeds"] < 1:
            raise InputError(
                f"seeds is the number of runs of each method, at least 1, not {self.settings['seeds']}"
            )
        self.swept = dict(sweep.swept_methods()) if methods is None else {}
        default = POLICY_NAMES if self.target.by_own_makespans else None
        self.named = name_methods(list(self.swept) or (default if methods is None else methods))
        policy_home = home if self.swept else Path()
        self.methods = {
            name: pack(name, choice, policy_home, self.objective) for name, choice in self.named.items()
        }
        self.methods |= dict.fromkeys([REFERENCE_SOLVE, MAKESPAN_SOLVE], pack("auto", "auto", home))
        self.fingerprints = {name: method.fingerprint for name, method in self.methods.items()}
        self.orders = self.settings["orders"]
        check_shuffles(self.orders, self.target)
        check_cold(self.settings["cold"], self.named.values(), self.target)
        order, queue, durations = (self.settings[name] for name in DEFAULT_RULES)
        self.rule_sets = rule_sets(order, queue, durations, self.objective)
        self.order_code = {
            rules.changed["order"]: pack(
                rules.changed["order"], rules.order, Path() if "order" in given else home
            )
            for rules in self.rule_sets
            if is_users_code(rules.order)
        }
        self.fingerprints |= {_ORDER + name: code.fingerprint for name, code in self.order_code.items()}
        # Under the policies' own makespans, the optimisers' runs are planned once those are known.
        optimisers = [method for method in self.named if is_optimiser(method)]
        self.follows_policies = self.target.by_own_makespans and len(optimisers) < len(self.named)
        self.later_methods = optimisers if self.follows_policies else []
        self.variants = [
            (method, rules.changed)
            for method in self.named
            if method not in self.later_methods
            for rules in ([RuleSet()] if is_optimiser(method) else self.rule_sets)
        ]
        listed += [home / name if os.path.isfile(home / name) else name for name in sweep.instances]
        cases: list[tuple[Instance, Parameters]] = [(instance, {}) for instance in load_all(listed)]
        sites = [
            (site, label, {"datacenter.source": label}) for site, label in labelled_datacenters(datacenter)
        ]
        self._require_sane_size(
            (len(cases) + sweep.generated_count) * (len(sites) or sweep.datacenter_count or 1)
        )
        if sweep_file is not None:
            cases += sweep.generated(sweep_file)
            sites = sites or list(sweep.datacenters(sweep_file))
        if sites:
            cases = [
                (moved_to(instance, site, label), parameters | values)
                for instance, parameters in cases
                for site, label, values in sites
            ]
        self.instances = {each.name: each for each in under_own_names(instance for instance, _ in cases)}
        for instance in self.instances.values():
            self.target.require_valid(instance)
        self.parameters = [parameters for _, parameters in cases]
        self.folder = folder
        self.software = installed_software()
        self.optimisers_software = installed_software(self.options["solver"])
        self._inputs_key = cache(folder.inputs_key)
        self._inputs_hold = cache(self._check_inputs)

    def _require_sane_size(self, instance_count: int) -> None:
        runs = instance_count * len(self.variants) * self.settings["seeds"]
        if runs == 0:
            raise InputError("the study has no instances")
        if runs > MAX_RUNS:
            raise InputError(f"the study has {runs:,} runs, past the limit of {MAX_RUNS:,}; split it")

    def lay_out(self, records: bool) -> Plan:
        """The folder gets its own copy of the instances and records, so that it stands alone."""
        folder = self.folder
        cases = {}
        for instance, parameters in zip(self.instances.values(), self.parameters, strict=True):
            record = best_known(instance) if records and self.objective is MAKESPAN else None
            cases[instance.name] = case = StudyInstance(
                key=key_of(instance.name, instance.digest),
                family=family_of(instance),
                jobs=len(instance.jobs),
                parameters=parameters,
                target=self.target_options,
                finish_by=self.target.deadline(instance, None),
                record=None if record is None else (record.makespan, record.lower_bound),
            )
            instance.write(folder.instance_file(case))
            if record is not None:
                record.write(folder.record_file(case))
        runs = [
            self._run(name, case, method, seed, rules=rules)
            for name, case in cases.items()
            for method, rules in self.variants
            for seed in range(self.settings["seeds"])
        ]
        runs += [
            self._run(name, case, MAKESPAN_SOLVE)
            for name, case in cases.items()
            if self.target.needs_best_makespan(self.instances[name])
        ]
        options = self.options | self.target_options
        plan = Plan(**options, version=_VERSION, instances=cases, runs=runs, fingerprints=self.fingerprints)
        plan = plan.replace(software=self.optimisers_software)
        return self._remembering(plan, folder) if folder.plan_file.exists() else plan

    def _remembering(self, plan: Plan, folder: StudyFolder) -> Plan:
        """Add the runs that earlier commands made, and mark those that would come out differently today."""
        before = folder.read_plan()
        planned = {run.key for run in plan.runs}
        # The other command may have used another MILP solver, and an old plan names no software.
        shared = {"ddcopt"} | (set(before.software) & set(plan.software))
        if any(before.software.get(name) != plan.software[name] for name in shared):
            warnings.warn(
                f"{folder.path}: ddcopt or a solver has changed since the last command, so its runs are not "
                f"reused; `ddcopt report {folder.keep_readable(before)}` still shows them",
                stacklevel=4,
            )
        if before.objective != plan.objective:
            folder.set_aside(before)
        made = [
            run
            for run in (*before.earlier_runs, *before.runs)
            if run.key not in planned and (not run.pending or folder.run_file(run).exists())
        ]
        fingerprints = {**before.fingerprints, **self.fingerprints}
        cases = {**before.earlier_instances, **before.instances, **plan.instances}
        earlier_runs = []
        for run in made:
            case = cases[run.instance]
            holds = run.key == self._key(case, run, fingerprints) and case.target == self.target_options
            earlier_runs.append(run.replace(pending=False, outdated=not holds))
        earlier = {name: case for name, case in cases.items() if name not in plan.instances}
        return plan.replace(earlier_runs=earlier_runs, earlier_instances=earlier, fingerprints=fingerprints)

    def with_deadlines(self, plan: Plan, outcomes: Mapping[str, RunOutcome]) -> Plan:
        """Fill in the deadlines that rest on a solve for the makespan, where that has been made."""
        cases = dict(plan.instances)
        for run in plan.runs:
            if run.method == MAKESPAN_SOLVE and run.key in outcomes:
                deadline = self.target.deadline(self.instances[run.instance], outcomes[run.key].makespan)
                cases[run.instance] = cases[run.instance].replace(finish_by=deadline)
        return plan.replace(instances=cases)

    def with_references(self, plan: Plan, outcomes: Mapping[str, RunOutcome]) -> Plan:
        """Add the solves that the gaps need, as far as the outcomes so far tell."""
        planned = {run.key for run in plan.runs}
        needed = self._under_own_makespans if self.follows_policies else self._where_no_bound_comes
        added = [run for run in needed(plan, outcomes) if run.key not in planned]
        keys = {run.key for run in added}
        earlier_runs = [run for run in plan.earlier_runs if run.key not in keys]
        return plan.replace(runs=[*plan.runs, *added], earlier_runs=earlier_runs)

    def _under_own_makespans(self, plan: Plan, outcomes: Mapping[str, RunOutcome]) -> list[StudyRun]:
        """Each optimiser, or else a reference solve, under each makespan that a policy has reached."""
        made = [run for run in plan.runs if run.is_policy and run.key in outcomes]
        ends = dict.fromkeys((run.instance, outcomes[run.key].makespan) for run in made)
        solves = list(product(self.later_methods, range(self.settings["seeds"]))) or [(REFERENCE_SOLVE, 0)]
        return [
            self._run(name, plan.instances[name], method, seed, finish_by=end)
            for name, end in ends
            if end is not None
            for method, seed in solves
        ]

    def _where_no_bound_comes(self, plan: Plan, outcomes: Mapping[str, RunOutcome]) -> list[StudyRun]:
        """A solve for each instance that no record and no run, finished or to come, gives a bound."""
        served = {name for name, case in plan.instances.items() if case.record and case.record[1] is not None}
        for run in plan.runs:
            outcome = None if run.method == MAKESPAN_SOLVE else outcomes.get(run.key)
            if outcome is not None and (outcome.lower_bound is not None or outcome.status == "infeasible"):
                served.add(run.instance)
            if run.method == REFERENCE_SOLVE or (outcome is None and is_optimiser(run.method)):
                served.add(run.instance)
        lacking = ((name, case) for name, case in plan.instances.items() if name not in served)
        return [self._run(name, case, REFERENCE_SOLVE) for name, case in lacking]

    def _run(self, instance: str, case: StudyInstance, method: str, seed: int = 0, **fields: Any) -> StudyRun:
        run = StudyRun(key=case.key, instance=instance, method=method, seed=seed, pending=True, **fields)
        return run.replace(key=self._key(case, run, self.fingerprints), parameters=self.swept.get(method, {}))

    def _key(self, case: StudyInstance, run: StudyRun, fingerprints: Mapping[str, str]) -> str:
        options = self._options(run)
        if "order" in run.rules:
            options["order_code"] = fingerprints.get(_ORDER + run.rules["order"])
        software = self.software_for(run)
        key = key_of(case.key, run.method, fingerprints.get(run.method), options, run.seed, software)
        # Only its process can tell which files a run uses. A run that is stored with other inputs keeps its
        # key, and the next key is tried, so that it is found again if the files change back.
        while (inputs := self._inputs_key(key)) and not self._inputs_hold(inputs, run.is_policy):
            key = key_of(key)
        return key

    def software_for(self, run: StudyRun) -> dict[str, str]:
        """The software on which a run rests, if it is made on this machine."""
        return self.software if run.is_policy else self.optimisers_software

    def _check_inputs(self, key: str, is_policy: bool) -> bool:
        software = self.software if is_policy else self.optimisers_software
        return self.folder.read_inputs(key).still_hold(software)

    def _options(self, run: StudyRun) -> dict[str, Any]:
        options = self.options | dict(run.rules) | self.target_options
        if run.finish_by is not None:
            options["finish_by"] = run.finish_by
        if self.orders and run.is_policy:
            options["orders"] = self.orders
        if self.settings["cold"] and is_formulation(run.method):
            options["cold"] = True
        return options

    def task(self, run: StudyRun, deadline: int | None) -> RunTask:
        """What a process needs in order to make a run. A policy is not told of the deadline."""
        options = self._options(run) | {"seed": run.seed, "finish_by": None if run.is_policy else deadline}
        if run.method == MAKESPAN_SOLVE:
            options = dict(self.options)
        order = self.order_code.get(run.rules.get("order", ""))
        return RunTask(self.instances[run.instance], self.methods[run.method], options, order)


def family_of(instance: Instance) -> str:
    """An instance's family: the generator named in `meta`, else the name up to its first hyphen."""
    meta = instance.meta if isinstance(instance.meta, dict) else {}
    family = meta.get("family", meta.get("generator"))
    return family if isinstance(family, str) and family else instance.name.partition("-")[0]


def _take_sweep_file(sources: list[Source]) -> Path | None:
    files = [
        each for each in sources if not isinstance(each, Instance) and Path(each).suffix.lower() == ".toml"
    ]
    if len(files) > 1:
        raise InputError(f"a study takes one sweep file, not {len(files)}; one file may hold many tables")
    if not files:
        return None
    sources.remove(files[0])
    return Path(files[0])
