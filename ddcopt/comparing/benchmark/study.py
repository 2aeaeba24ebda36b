"""`bench`: many runs, each in a process of its own, into a folder from which the study resumes."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ddcopt.backends.signals import stop_signals
from ddcopt.catalog import Source
from ddcopt.comparing.benchmark.cluster import cluster_runner
from ddcopt.comparing.benchmark.dispatch import Runner, local_runner, run_all
from ddcopt.comparing.benchmark.folder import Plan, StudyFolder, StudyRun
from ddcopt.comparing.benchmark.inputs import RunInputs
from ddcopt.comparing.benchmark.planning import StudyDesign
from ddcopt.comparing.benchmark.process import RunTask
from ddcopt.comparing.benchmark.results import study_table
from ddcopt.comparing.benchmark.stored_runs import stored_outcomes
from ddcopt.comparing.checkpoints import Checkpoints
from ddcopt.comparing.gaps import MAKESPAN_SOLVE, REFERENCE_SOLVE
from ddcopt.comparing.method_list import Methods
from ddcopt.comparing.outcomes import FAILURES, LOST, Attempt, RunOutcome
from ddcopt.comparing.rule_sets import Choices, Orders
from ddcopt.comparing.time_left import OnProgress, TimeLeft
from ddcopt.datacenters import DatacenterSources
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.formats.safe_csv import write_csv
from ddcopt.methods.deadlines import Deadline
from ddcopt.methods.solving import available_cores
from ddcopt.methods.table import OPTIMISERS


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
    Ctrl-C, SIGTERM or SIGHUP returns the rows so far, with `attrs["interrupted"]` set.

    Args:
        instances: instances, paths, bundled names or suites, and at most one sweep file (.toml),
            whose methods and settings hold wherever none are given here.
        methods: as for `compare`.
        seeds: run each method with the seeds 0 to `seeds` - 1; by default once.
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
    if parallel is not None and not 1 <= parallel <= 10_000:
        raise InputError(f"parallel must be from 1 to 10,000, not {parallel}")
    if cluster is None and (cluster_key is not None or insecure):
        raise InputError("--cluster-key and --insecure are for a cluster: give its address with --cluster")
    folder = StudyFolder(Path(out))
    folder.require_ours()
    settings = {
        "seeds": seeds,
        "time_limit": time_limit,
        "workers": workers,
        "solver": solver,
        "objective": objective,
        "finish_by": finish_by,
        "then": then,
        "order": order,
        "queue": queue,
        "durations": durations,
        "orders": orders,
        "cold": cold,
    }
    design = StudyDesign(folder, instances, methods, settings, datacenter)
    if cluster is None:
        place = _this_machine(parallel, design.options["workers"])
    else:
        place = cluster_runner(cluster, cluster_key, insecure, parallel)
    interrupted = False
    with stop_signals(), place as runner, folder.locked():
        study = _Study(design, folder, design.lay_out(records), retry, all_runs)
        try:
            study.finish(runner, progress)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            with stop_signals(on_stop=lambda: None):
                table = study.save()
    table.attrs |= {"interrupted": interrupted, "ran": study.ran, "reused": study.done - study.ran}
    return table


def _this_machine(parallel: int | None, workers: int) -> AbstractContextManager[Runner]:
    cores = available_cores()
    parallel = parallel or max(1, cores // workers)
    if parallel * workers > cores:
        warnings.warn(
            f"{parallel} runs at a time × {workers} threads exceed the {cores} cores, "
            "so each run gets less done within its time limit",
            stacklevel=3,
        )
    return local_runner(parallel)


class _Study:
    """A study under way. `outcomes` has those of the plan's runs that need not be made again."""

    def __init__(
        self, design: StudyDesign, folder: StudyFolder, plan: Plan, retry: bool, all_runs: bool
    ) -> None:
        self.design = design
        self.folder = folder
        self.plan = plan
        self.all_runs = all_runs
        self.repeated = (*LOST, *FAILURES, "unknown") if retry else LOST
        self.outcomes: dict[str, RunOutcome] = {}
        self.ran = 0
        self._runs_by_instance = defaultdict(list)  # those whose schedules may be a start
        for run in plan.runs:
            if run.is_policy or run.method == MAKESPAN_SOLVE:
                self._runs_by_instance[run.instance].append(run)
        shown = plan.with_earlier_runs() if all_runs else plan
        self.stored = stored_outcomes(folder, shown, [*shown.runs, *shown.record_runs()])
        self._reuse(plan.runs)

    @property
    def done(self) -> int:
        return len(self.outcomes)

    def finish(self, runner: Runner, progress: OnProgress | None) -> None:
        checkpoints = Checkpoints(self.save)
        guesses = dict.fromkeys([*OPTIMISERS, REFERENCE_SOLVE, MAKESPAN_SOLVE], self.plan.time_limit)
        # Some runs wait for others: for a deadline, for a schedule to start from, or to see if a bound lacks.
        while pending := self._pending():
            self.save()
            time_left = TimeLeft([run.method for run in pending], guesses)
            if progress is not None:
                progress(self.done, len(self.plan.runs), None)
            for run, finished, seconds in run_all(runner, pending, self._task, checkpoints.catch_up):
                self._store(run, *finished)
                checkpoints.note_change()
                if progress is not None:
                    progress(
                        self.done, len(self.plan.runs), time_left.after(run.method, seconds, runner.slots())
                    )

    def _store(self, run: StudyRun, attempt: Attempt, inputs: RunInputs) -> None:
        code = self.design.task(run, None).code
        inputs = inputs.in_study(Path(part.folder, name) for part in code for name in part.files)
        self.folder.save(run, attempt, inputs)
        self.outcomes[run.key] = attempt.outcome
        self.ran += 1
        expected = self.design.software_for(run)
        if changed := [name for name, found in inputs.software.items() if found != expected.get(name)]:
            warnings.warn(
                f"some runs were made with another {', '.join(changed)} than this command started with, "
                "so the next command makes them again",
                stacklevel=4,
            )

    def _pending(self) -> list[StudyRun]:
        planned = len(self.plan.runs)
        self.plan = self.design.with_deadlines(self.plan, self.outcomes)
        self.plan = self.design.with_references(self.plan, self.outcomes)
        self.stored |= stored_outcomes(self.folder, self.plan, self.plan.runs[planned:])
        self._reuse(self.plan.runs[planned:])
        pending = [run for run in self.plan.runs if run.key not in self.outcomes]
        if self.design.target.is_plain_makespan or self.design.objective.drops_jobs:
            return pending
        policies = [run for run in pending if run.is_policy]
        return policies or [run for run in pending if run.method == MAKESPAN_SOLVE] or pending

    def _task(self, run: StudyRun) -> RunTask:
        """Under a deadline `auto` starts from a stored schedule that meets it, or it might find none."""
        deadline = self.plan.instances[run.instance].finish_by if run.finish_by is None else run.finish_by
        task = self.design.task(run, deadline)
        if deadline is None or task.method.choice != "auto" or run.method == MAKESPAN_SOLVE:
            return task
        in_time = []
        for other in self._runs_by_instance[run.instance]:
            outcome = self.outcomes.get(other.key)
            if outcome is not None and outcome.makespan is not None and outcome.makespan <= deadline:
                in_time.append((other.method == MAKESPAN_SOLVE, outcome.value, other))
        if not in_time:
            return task
        start = read_result(self.folder.run_file(min(in_time, key=lambda each: each[:2])[2]))
        return replace(task, options=task.options | {"start": start})

    def _reuse(self, runs: Iterable[StudyRun]) -> None:
        for run in runs:
            outcome = self.stored.pop(run.key, None)
            if outcome is not None and outcome.status not in self.repeated:
                self.outcomes[run.key] = outcome

    def save(self) -> pd.DataFrame:
        """Write the plan and the table as they now stand."""
        runs = [run.replace(pending=run.key not in self.outcomes) for run in self.plan.runs]
        self.folder.write_plan(self.plan.replace(runs=runs))
        shown = self.plan.with_earlier_runs() if self.all_runs else self.plan
        table = study_table(shown, self.stored | self.outcomes)
        write_csv(table, self.folder.table_file)
        return table
