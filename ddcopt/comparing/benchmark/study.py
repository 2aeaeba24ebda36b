"""`bench`: many runs, each in a process of its own, into a folder from which the study resumes."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd

from ddcopt.catalog import Source
from ddcopt.comparing.benchmark.dispatch import Runner, cluster_runner, local_runner, run_all
from ddcopt.comparing.benchmark.folder import Plan, StudyFolder, StudyRun
from ddcopt.comparing.benchmark.planning import StudyDesign
from ddcopt.comparing.benchmark.process import RunTask
from ddcopt.comparing.benchmark.results import study_table
from ddcopt.comparing.gaps import REFERENCE_SOLVE
from ddcopt.comparing.method_list import Methods
from ddcopt.comparing.outcomes import FAILURES
from ddcopt.comparing.time_left import OnProgress, TimeLeft
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.safe_csv import write_csv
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
    parallel: int | None = None,
    cluster: str | None = None,
    records: bool = True,
    retry: bool = False,
    progress: OnProgress | None = None,
) -> pd.DataFrame:
    """Run each method on each instance, and return the table that is also saved as `out`/results.csv.

    The same call resumes, and repeats only runs whose instance, options or policy have changed.
    Ctrl-C returns the rows so far, with `attrs["interrupted"]` set.

    Args:
        instances: instances, paths, bundled names or suites, and at most one sweep file (.toml),
            whose methods and settings hold wherever none are given here.
        methods: as for `compare`.
        seeds: run each method with the seeds 0 to `seeds` - 1; by default once.
        time_limit: wall seconds for each run; by default 60.
        workers: threads for each run; by default 1.
        objective: "makespan", the default, or "blocking".
        parallel: runs at a time; by default as many as the cores, or the cluster's threads, hold.
        cluster: the address of a Dask scheduler to run on.
        records: use the library's best known schedule and bound, where it has them.
        retry: also repeat the runs that failed.
        progress: called with the runs done, the runs in all, and an estimate of the seconds left.
    """
    if parallel is not None and not 1 <= parallel <= 10_000:
        raise InputError(f"parallel must be from 1 to 10,000, not {parallel}")
    folder = StudyFolder(Path(out))
    folder.require_ours()
    settings = {
        "seeds": seeds,
        "time_limit": time_limit,
        "workers": workers,
        "solver": solver,
        "objective": objective,
    }
    design = StudyDesign(instances, methods, settings)
    interrupted = False
    with _runner(cluster, parallel, design.options["workers"]) as runner:
        study = _Study(design, folder, design.lay_out(folder, records), retry)
        try:
            study.finish(runner, progress)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            table = study.save_table()
    table.attrs |= {"interrupted": interrupted, "ran": study.ran, "reused": len(study.outcomes) - study.ran}
    return table


def _runner(cluster: str | None, parallel: int | None, workers: int) -> AbstractContextManager[Runner]:
    if cluster is not None:
        return cluster_runner(cluster, parallel)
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
    def __init__(self, design: StudyDesign, folder: StudyFolder, plan: Plan, retry: bool) -> None:
        self.design, self.folder, self.plan = design, folder, plan
        self.repeated = (*FAILURES, "unknown") if retry else ()
        self.outcomes = folder.outcomes(plan.runs, skip=self.repeated)
        self.ran = 0

    def finish(self, runner: Runner, progress: OnProgress | None) -> None:
        # A second round follows if the optimisers all failed on an instance and left it without a bound.
        while pending := self._pending():
            self.save_table()
            guesses = dict.fromkeys([*OPTIMISERS, REFERENCE_SOLVE], self.plan.time_limit)
            time_left = TimeLeft([run.method for run in pending], guesses)
            if progress is not None:
                progress(len(self.outcomes), len(self.plan.runs), None)
            for run, attempt, seconds in run_all(runner, pending, self._task):
                self.folder.save(run, attempt)
                self.outcomes[run.key] = attempt.outcome
                self.ran += 1
                if progress is not None:
                    progress(
                        len(self.outcomes),
                        len(self.plan.runs),
                        time_left.after(run.method, seconds, runner.slots()),
                    )

    def _pending(self) -> list[StudyRun]:
        planned = len(self.plan.runs)
        self.plan = self.design.with_references(self.plan, self.outcomes)
        self.outcomes |= self.folder.outcomes(self.plan.runs[planned:], skip=self.repeated)
        self.folder.write_plan(self.plan)
        return [run for run in self.plan.runs if run.key not in self.outcomes]

    def _task(self, run: StudyRun) -> RunTask:
        return self.design.task(run, self.folder.instance_file(self.plan.instances[run.instance]))

    def save_table(self) -> pd.DataFrame:
        table = study_table(self.plan, self.outcomes)
        write_csv(table, self.folder.table_file)
        return table
