"""`compare` and `bench`. Both make the runs of a `Study`: one in this process, the other into a folder."""

import os
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from ddcopt.backends.run import Progress
from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source, load_all, under_own_names
from ddcopt.comparing.choices import Choices, Methods, Orders
from ddcopt.comparing.folder import Plan, StudyFolder, StudyInstance, StudyRun, key_of, record_run
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE
from ddcopt.comparing.inputs import RunInputs, installed_software
from ddcopt.comparing.outcomes import FAILURES, LOST, Attempt, RunOutcome, gap_row, gap_table
from ddcopt.comparing.planner import Study
from ddcopt.comparing.process import RunTask
from ddcopt.comparing.results import stored_outcomes, study_table
from ddcopt.comparing.runners import OnProgress, Runner, TimeLeft, cluster_runner, local_runner, run_all
from ddcopt.comparing.statistics import caveats
from ddcopt.comparing.sweep import MAX_RUNS, Parameters, Sweep, combination_count, read_sweep
from ddcopt.datacenters import DatacenterSources, labelled_datacenters, moved_to, on_datacenters
from ddcopt.errors import InputError
from ddcopt.files import PathLike, write_csv, write_json
from ddcopt.formats.json_document import read_json, validate
from ddcopt.methods.checkpoints import Checkpoints, stoppable
from ddcopt.methods.deadlines import Deadline
from ddcopt.methods.lookup import OPTIMISERS, POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores
from ddcopt.objectives import find_objective
from ddcopt.problem.instance import Instance
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import Result

_VERSION = version("ddcopt")
_ORDER = "the order "  # before the name of an order among the fingerprints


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
    settings = SimpleNamespace(**locals())
    if methods is None and find_objective(objective).shows_optimum:
        methods = POLICY_NAMES  # the reference solve has a row of its own
    study = Study(settings, methods, [seed])
    for instance in on_datacenters(load_all(instances), datacenter):
        study.criterion.require_valid(instance)
        study.add_instance(instance, parameters={"datacenter.source": None} if datacenter else {})
    with stoppable(partial(_comparison_table, study), checkpoint) as work:
        for name, instance in study.instances.items():
            while runs := study.ready(name):
                for run in runs:
                    made = study.entries[run.label].attempt(instance, study.options_for(run), progress)
                    study.add(run, made)
                    work.note_change()
                    if made.result.stop_reason == "interrupted":
                        raise KeyboardInterrupt
    return work.final


def bench(
    instances: Source | Iterable[Source],
    methods: Methods = None,
    *,
    out: PathLike,
    seeds: int | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    solver: str | None = None,
    objective: str | None = None,
    finish_by: Deadline = None,
    then: str | None = None,
    order: Orders | None = None,
    queue: Choices | None = None,
    durations: Choices | None = None,
    orders: int | None = None,
    cold: bool | None = None,
    parallel: int | None = None,
    cluster: str | None = None,
    cluster_key: PathLike | None = None,
    insecure: bool = False,
    records: bool = True,
    retry: bool = False,
    all_runs: bool = False,
    progress: OnProgress | None = None,
    datacenter: DatacenterSources = None,
) -> pd.DataFrame:
    """Run each method on each instance, and return the table that is also saved as `out`/results.csv.

    The same call resumes, and repeats a run only if something that decided it has changed: the instance, an
    option, ddcopt's code, a solver's version, or a file that the policy imported or read.
    `auto` goes on from the best schedule of the policies, as in `compare`.
    Ctrl-C, SIGTERM or SIGHUP returns the rows so far, with `attrs["interrupted"]` set.

    Args:
        instances: instances, paths, bundled names or suites, and at most one sweep file (.toml),
            whose methods and settings hold wherever none are given here.
        methods: as for `compare`.
        seeds: repeat each method that may be random with the seeds 0 to `seeds` - 1; by default once.
            The repeats are averaged within each instance, so they add no instance to any test or interval.
        time_limit: wall seconds for each run; by default 60.
        workers: threads for each run; by default 1.
        objective: as for `compare`, and so are `finish_by` and `then`; by default "makespan".
        order: as for `compare`, and so are `queue`, `durations`, `orders` and `cold`.
        parallel: runs at a time; by default as many as the cores, or the cluster's threads, hold.
        cluster: the address of a Dask scheduler to run on. Without TLS it must be a loopback address.
        cluster_key: a PEM file with the private key and the certificate that the cluster uses for TLS; by
            default those of Dask's own configuration, if the address starts with tls://.
        insecure: connect without TLS to any address, although whoever reaches it can run code as you.
        records: use the library's best known schedule and bound, where it has them.
        retry: also repeat the runs that failed.
        all_runs: also show the runs of earlier calls, unless such a change outdates them.
        progress: called with the runs done, the runs in all, and an estimate of the seconds left.
        datacenter: as for `compare`. It replaces the data centres of a sweep file.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    if parallel is not None and not 1 <= parallel <= 10_000:
        raise InputError(f"parallel must be from 1 to 10,000, not {parallel}")
    if cluster is None and (cluster_key is not None or insecure):
        raise InputError("--cluster-key and --insecure are for a cluster: give its address with --cluster")
    folder = StudyFolder(Path(out))
    folder.require_ours()
    study = StoredStudy(folder, given)
    if cluster is None:
        place = local_runner(parallel, study.settings.workers)
    else:
        place = cluster_runner(cluster, cluster_key, insecure, parallel)
    with stop_signals(), place as runner, folder.locked():
        study.lay_out()
        with stoppable(study.save, checkpoint=lambda table: None) as work:  # to make the table is to save it
            study.finish(runner, work, progress)
    return work.final


class StoredStudy(Study):
    """A study with a folder, which holds each finished run and lets a later command reuse it.

    `given` has those arguments of `bench` that are not None. A sweep file or its defaults supply the others.
    Everything is read and checked here, before `lay_out` touches the folder.
    """

    def __init__(self, folder: StudyFolder, given: dict[str, Any]) -> None:
        sweep_file, sources = _sweep_file_and_others(given["instances"])
        sweep = read_sweep(sweep_file) if sweep_file.name else Sweep()
        settings = SimpleNamespace(**sweep.model_dump() | given, energy=None, isolate=True)
        if settings.seeds < 1:
            raise InputError(f"seeds is the number of runs of each method, at least 1, not {settings.seeds}")
        if settings.finish_by is not None:
            settings.finish_by = str(settings.finish_by).strip()
        self._swept = {} if "methods" in given else dict(sweep.swept_methods())
        homes = [Path() if name in given else sweep_file.parent for name in ("methods", "order")]
        super().__init__(settings, list(self._swept) or given.get("methods"), range(settings.seeds), homes)
        if settings.seeds > 1 and not any(map(self.varies, self.listed)):
            warnings.warn(
                "these methods are deterministic, so each runs once whatever the number of seeds; for more "
                "instances, list seeds under [[generate]] in a sweep file, as in seed = [1, 2, 3]",
                stacklevel=3,
            )
        self.folder = folder
        self.ran = 0
        self._cases = self._load(sources, sweep, sweep_file, given.get("datacenter"))
        self._code = {label: entry.code or entry.packed_code() for label, entry in self.entries.items()}
        self._fingerprints = {}
        for label, entry in self.entries.items():
            names = entry.name, _ORDER + entry.rules.changed.get("order", "")
            for name, part in zip(names, self._code[label].parts.values(), strict=False):
                self._fingerprints[name] = part.fingerprint
        self._criterion_text = self.criterion.keywords
        if settings.finish_by is not None:
            self._criterion_text["finish_by"] = settings.finish_by
        # By whether the run is a policy's, which rests on no MILP solver.
        self._software = {True: installed_software(), False: installed_software(settings.solver)}
        self._inputs_key = cache(folder.inputs_key)
        self._inputs_hold = cache(
            lambda key, is_policy: folder.read_inputs(key).still_hold(self._software[is_policy])
        )
        self._earlier_runs: list[StudyRun] = []
        self._earlier_cases: dict[str, StudyInstance] = {}
        self._earlier_outcomes: dict[str, RunOutcome] = {}

    def lay_out(self) -> None:
        """Plan the first runs, and reuse those that the folder holds.

        The folder gets its own copy of the instances and records, so that it stands alone.
        """
        for instance, parameters in self._cases:
            record = self.add_instance(instance, parameters=parameters, target=self._criterion_text)
            case = self.cases[instance.name]
            instance.write(self.folder.instance_file(case))
            if record is not None:
                record.write(self.folder.run_file(record_run(instance.name, case)))
        if self.folder.plan_file.exists():
            self._remember(self.folder.read_plan())
        self._reuse(self._shown(self.plan()).runs_and_records)

    def plan(self) -> Plan:
        """The content of study.json, as the study now stands."""
        runs = [run for name in self.cases for run in self.runs(name)]
        keys = {run.key for run in runs}
        return Plan(
            **self.options,
            **self._criterion_text,
            version=_VERSION,
            instances=self.cases,
            runs=[run.replace(pending=run.key not in self.outcomes) for run in runs],
            earlier_instances=self._earlier_cases,
            earlier_runs=[run for run in self._earlier_runs if run.key not in keys],
            fingerprints=self._fingerprints,
            software=self._software[False],
        )

    def finish(self, runner: Runner, work: Checkpoints, progress: OnProgress | None) -> None:
        """Make all the runs that are left, one stage of every instance at a time."""
        guesses = dict.fromkeys([*OPTIMISERS, REFERENCE_SOLVE, MAKESPAN_SOLVE], self.options["time_limit"])
        report = progress or (lambda *_: None)
        while ready := [run for name in self.cases for run in self.ready(name)]:
            self.save()
            planned = self.plan().runs
            pending = [run.method for run in planned if run.pending]
            time_left = TimeLeft(pending, guesses)
            done = len(planned) - len(pending)
            report(done, len(planned), None)
            for run, finished, seconds in run_all(runner, ready, self._task, work.catch_up):
                self._store(run, *finished)
                work.note_change()
                done += 1
                report(done, len(planned), time_left.after(run.method, seconds, runner.slots()))

    def save(self, interrupted: bool = False) -> pd.DataFrame:
        """Write the plan and the table as they now stand, and return the table."""
        plan = self.plan()
        write_json(self.folder.plan_file, plan.model_dump())
        table = study_table(self.folder, self._shown(plan), self._earlier_outcomes | self.outcomes)
        write_csv(table, self.folder.table_file)
        done = sum(not run.pending for run in plan.runs)
        table.attrs |= {"interrupted": interrupted, "ran": self.ran, "reused": done - self.ran}
        return table

    def _load(
        self, sources: list[Source], sweep: Sweep, sweep_file: Path, datacenter: DatacenterSources
    ) -> list[tuple[Instance, Parameters]]:
        """Each instance on each data centre, with the values that the sweep gave it."""
        home = sweep_file.parent
        sources += [home / name if os.path.isfile(home / name) else name for name in sweep.instances]
        cases: list[tuple[Instance, Parameters]] = [(instance, {}) for instance in load_all(sources)]
        sites = [
            (site, label, {"datacenter.source": label}) for site, label in labelled_datacenters(datacenter)
        ]
        site_count = len(sites) or combination_count(sweep.datacenter) or 1
        runs = (
            (len(cases) + combination_count(sweep.generate))
            * site_count
            * len(self.listed)
            * self.settings.seeds
        )
        if runs == 0:
            raise InputError("the study has no instances")
        if runs > MAX_RUNS:
            raise InputError(f"the study has {runs:,} runs, past the limit of {MAX_RUNS:,}; split it")
        cases += sweep.generated(sweep_file)
        if sites := sites or list(sweep.datacenters(sweep_file)):
            cases = [
                (moved_to(instance, site, label), parameters | values)
                for instance, parameters in cases
                for site, label, values in sites
            ]
        instances, parameters = zip(*cases, strict=True)
        for instance in instances:
            self.criterion.require_valid(instance)
        return list(zip(under_own_names(instances), parameters, strict=True))

    def _remember(self, before: Plan) -> None:
        """Add the runs that earlier commands made, and mark those that would come out differently today."""
        folder = self.folder
        software = self._software[False]
        # The other command may have used another MILP solver, and an old plan names no software.
        shared = {"ddcopt"} | (set(before.software) & set(software))
        if any(before.software.get(name) != software[name] for name in shared):
            warnings.warn(
                f"{folder.path}: ddcopt or a solver has changed since the last command, so its runs are not "
                f"reused; `ddcopt report {folder.keep_readable(before)}` still shows them",
                stacklevel=4,
            )
        if before.objective != self.criterion.objective.name:
            folder.set_aside(before)
        self._fingerprints = {**before.fingerprints, **self._fingerprints}
        cases = {**before.earlier_instances, **before.instances, **self.cases}
        self._earlier_cases = {name: case for name, case in cases.items() if name not in self.cases}
        for run in (*before.earlier_runs, *before.runs):
            if not run.pending or folder.run_file(run).exists():
                case = cases[run.instance]
                holds = run.key == self._key(case, run) and case.target == self._criterion_text
                self._earlier_runs.append(run.replace(pending=False, outdated=not holds))

    def _shown(self, plan: Plan) -> Plan:
        return plan.with_earlier_runs() if self.settings.all_runs else plan

    def _task(self, run: StudyRun) -> RunTask:
        return RunTask(self.instances[run.instance], self._code[run.label], self.options_for(run))

    def _store(self, run: StudyRun, attempt: Attempt, inputs: RunInputs) -> None:
        parts = self._code[run.label].parts.values()
        inputs = inputs.in_study(Path(part.folder, name) for part in parts for name in part.files)
        self.folder.save(run, attempt, inputs)
        self.add(run, attempt)
        self.ran += 1
        expected = self._software[run.is_policy]
        if changed := [name for name, found in inputs.software.items() if found != expected.get(name)]:
            warnings.warn(
                f"some runs were made with another {', '.join(changed)} than this command started with, "
                "so the next command makes them again",
                stacklevel=4,
            )

    def _key(self, case: StudyInstance, run: StudyRun) -> str:
        """A digest of all that decides a run, but for the schedule from which `auto` goes on."""
        code = [self._fingerprints.get(name) for name in (run.method, _ORDER + run.rules.get("order", ""))]
        options = self._fixed_options(run) | self._criterion_text
        key = key_of(case.key, run.label, run.finish_by, code, options, self._software[run.is_policy])
        # Only its process can tell which files a run uses. A run that is stored with other inputs keeps its
        # key, and the next key is tried, so that it is found again if the files change back.
        while (inputs := self._inputs_key(key)) and not self._inputs_hold(inputs, run.is_policy):
            key = key_of(key)
        return key

    def _completed(self, run: StudyRun) -> StudyRun:
        key = self._key(self.cases[run.instance], run)
        return run.replace(key=key, parameters=self._swept.get(run.method, {}))

    def _reuse(self, runs: list[StudyRun]) -> None:
        """Read the stored outcomes of runs that are pending, and of others that the table is only to show."""
        repeated = (*LOST, *FAILURES, "unknown") if self.settings.retry else LOST
        planned = {run.key for run in runs if run.pending}
        cases = self._earlier_cases | self.cases
        for key, outcome in stored_outcomes(self.folder, self.criterion, cases, runs).items():
            if key not in planned:
                self._earlier_outcomes[key] = outcome
            elif outcome.status in repeated:
                self._earlier_outcomes.pop(key, None)
            else:
                self.outcomes[key] = outcome

    def _keep_schedule(self, run: StudyRun, result: Result) -> None:
        """The run's file has it, and a large study's schedules would not fit in memory."""

    def _schedule_of(self, run: StudyRun) -> Result:
        document = read_json(self.folder.run_file(run))
        return validate(Result, document.get("best_order", document), self.folder.run_file(run))


def _comparison_table(study: Study, interrupted: bool) -> pd.DataFrame:
    """The rows so far. The notes say what is known of each optimum, and what the best runs noted."""
    objective = study.criterion.objective
    rows = []
    notes = []
    for name in study.instances:
        found = study.findings(name)
        base = {"base_instance": found.case.base_instance(name)}
        for run, outcome in found.made:
            reference = found.reference(outcome)
            if run.is_row:
                rows.append(gap_row(name, run.method, outcome, reference, run.rules) | base)
            elif run.method == REFERENCE_SOLVE and objective.shows_optimum:
                method = "optimum" if reference.proven else "best known"
                rows.append(gap_row(name, method, outcome, reference) | base)
        if any(run.is_row for run, _ in found.made):
            optima = [found.known.under(end) for end in found.own_deadlines()]
            optima = optima or [found.known.under(found.case.finish_by)]
            lines = [*(optimum.describe() for optimum in optima), *found.notes()]
            notes += [f"{name}: {line}" for line in lines if line]
    table = gap_table(rows, objective)
    table.attrs = {"notes": [*notes, *caveats(table), *study.criterion.remarks], "interrupted": interrupted}
    table.attrs["objective"] = objective.name
    return table


def _sweep_file_and_others(sources: Source | Iterable[Source]) -> tuple[Path, list[Source]]:
    """If there is no sweep file, the first is the empty path, whose parent is the working folder."""
    listed = [sources] if isinstance(sources, Instance | str | os.PathLike) else list(sources)
    files = [
        each for each in listed if not isinstance(each, Instance) and Path(each).suffix.lower() == ".toml"
    ]
    if len(files) > 1:
        raise InputError(f"a study takes one sweep file, not {len(files)}; one file may hold many tables")
    return Path(*files), [each for each in listed if each not in files]
