"""The accounting records of a Slurm cluster, as `sacct` prints them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Unpack

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import Note
from ddcopt.importers.assembly import InstanceBuilder
from ddcopt.importers.options import ImportOptions, names_in
from ddcopt.importers.records import (
    NO_RUN_TIME,
    JobRecord,
    Requirements,
    Seconds,
    plain_requirements,
    run_time,
)
from ddcopt.importers.sacct_dump import Allocation, SacctDump
from ddcopt.importers.sacct_layout import SACCT_COMMAND
from ddcopt.importers.times import check_date_order
from ddcopt.problem.fields import ZERO
from ddcopt.problem.instance import Instance

_CORE_FIELDS = ("alloctres", "reqtres", "ncpus", "alloccpus", "reqcpus")
_NEVER_STARTED = ("PENDING", "REVOKED")
_MAY_NOT_HAVE_STARTED = ("CANCELLED", "DEADLINE")
_STILL_RUNNING = ("RUNNING", "SUSPENDED")
_CONTINUED = ("REQUEUED", "PREEMPTED", "NODE_FAIL", "RESIZING")  # a later row of the same id may follow it
_STEP_IN_LINE = re.compile(rb"\.(?:batch|extern|interactive|\d+)\b.*")


def import_slurm(
    dump: PathLike,
    datacenter: DatacenterSource,
    *,
    fields: str | Sequence[str] | None = None,
    keep_fields: str | Sequence[str] | None = None,
    date_order: str | None = None,
    **options: Unpack[ImportOptions],
) -> Instance:
    """An instance with one job for each allocation that ran. `meta["import"]` has the account.

    Args:
        dump: the output of `sacct -P` or `sacct -p`, perhaps gzipped, with a job id, a duration and cores.
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`.
        fields: the columns of a dump without a header, as in "JobID,NCPUS,Elapsed".
        keep_fields: columns such as User to keep for each job, in `meta["import"]["fields"]`.
        date_order: "dmy", "mdy" or "ymd", for a dump whose dates are not in Slurm's standard format.
        options: those of every importer, such as `window`, `sample` and `flat`.
    """
    builder = InstanceBuilder("slurm", dump, options)
    site = builder.load_datacenter(datacenter)
    titles = [title.partition("%")[0] for title in names_in(fields)]  # JobName%30 is how sacct takes a width
    with input_errors(dump):
        builder.refuse_too_many_lines(dump, no_job=_STEP_IN_LINE)
        source = SacctDump(dump, titles, names_in(keep_fields), check_date_order(date_order), builder.account)
        _check_columns(source)
        kept = builder.select(_AllocationReader(source, builder).records(), site)
        builder.clock = source.clock or "numbers"
        return builder.build(kept, site)


def _check_columns(dump: SacctDump) -> None:
    account, present = dump.account, dump.positions.keys()
    lacking = []
    if not (present & {"elapsed", "elapsedraw"} or {"start", "end"} <= present):
        lacking.append("a duration (Elapsed, ElapsedRaw, or Start and End)")
    if present.isdisjoint(_CORE_FIELDS):
        lacking.append("a core count (AllocTRES, ReqTRES, NCPUS or AllocCPUS)")
    if lacking:
        raise InputError(
            f"{account.source}: lacks {' and '.join(lacking)}; make a dump with\n  {SACCT_COMMAND}"
        )
    if "submit" not in present:
        release = "when it started" if "start" in present else "at 0"
        account.state("assumed", f"there is no Submit column, so a job is released {release}")
    if present.isdisjoint(("alloctres", "reqtres", "allocgres")):
        needs = "GPUs" if "reqmem" in present else "GPUs or memory"
        account.state("assumed", f"there is no AllocTRES column, so no job needs {needs}")


class _LatestRun(NamedTuple):
    """What the rows so far say of one job id."""

    name: str
    runs: int
    is_continued: bool


class _AllocationReader:
    """Makes a job record of each allocation that ran."""

    def __init__(self, dump: SacctDump, builder: InstanceBuilder) -> None:
        self.dump, self.builder, self.account = dump, builder, builder.account
        self.latest: dict[str, _LatestRun] = {}

    def records(self) -> Iterator[JobRecord]:
        # Dumps of overlapping periods hold some runs twice, and the later one may have a run's end.
        finished: set[tuple[Any, ...]] = set()
        running: dict[tuple[Any, ...], tuple[int, Allocation, Seconds]] = {}
        for row, job in self.dump.allocations():
            work = self._work(job) if self.builder.in_window(_release(job)) else None
            if work is None:
                continue
            job_id, start = job[self.dump.id_field], job.get("start")
            run = (job_id, job.get("cluster"), job.get("submit"), start, work if start is None else None)
            if run in finished or run in running:
                self.account.count("dropped", "rows that repeat another row's run", job_id)
            if run in finished:
                continue
            if _is_running(job):
                running[run] = row, job, work
            else:
                running.pop(run, None)
                finished.add(run)
                yield from self._record(row, job, work)
        for row, job, work in running.values():
            yield from self._record(row, job, work)

    def _work(self, job: Allocation) -> Seconds | None:
        """The seconds that the job ran. None for a job that has no such time, which is counted as dropped."""
        job_id = job[self.dump.id_field]
        elapsed = job.get("elapsed") if job.get("elapsedraw") is None else job["elapsedraw"]
        if _never_ran(job_id, job, elapsed):
            self.account.count("dropped", "jobs that never ran", job_id)
            return None
        if elapsed is not None:
            return elapsed
        if not {"start", "end"} <= self.dump.positions.keys():
            self.account.count("dropped", "jobs with no elapsed time", job_id)
            return None
        span = run_time(job.get("start"), job.get("end"), job_id, self.account)
        return None if span is None else max(0, span - (job.get("suspended") or 0))

    def _record(self, row: int, job: Allocation, work: Seconds) -> Iterator[JobRecord]:
        """The record of a job that ran, or nothing if its row is bad."""
        requirements, notes = _requirements(job)
        if requirements is None:
            self.account.reject(f"row {row}: the job ran, but has no count of cores")
            return
        name = self._name_run(job, notes)
        if "+" in name:
            notes.append(("assumed", "parts of heterogeneous jobs, which may start apart"))
        if _is_running(job):
            notes.append(("adjusted", "jobs still running, whose work is their time so far"))
        if not work:
            notes.append(NO_RUN_TIME)
        record = JobRecord(row, name, _release(job), work, requirements, tuple(notes))
        record.estimate, record.fields = _time_limit(job), job.get("kept")
        if job.get("submit") is not None and job.get("start") is not None:
            record.logged = job["start"], job.get("end") or job["start"] + work
        yield record

    def _name_run(self, job: Allocation, notes: list[Note]) -> str:
        """The id for its first run, and ID#2, ID#3, ... for later ones. A requeued run waits for the last."""
        job_id = job[self.dump.id_field]
        earlier, name = self.latest.get(job_id), job_id
        if earlier:
            name = f"{job_id}#{earlier.runs + 1}"
            notes.append(("assumed", "later runs of one id, as after a requeue, named ID#2, ID#3, ..."))
            if earlier.is_continued:
                self.builder.predecessors[name] = (earlier.name,)
        runs = earlier.runs + 1 if earlier else 1
        self.latest[job_id] = _LatestRun(name, runs, job.get("state") in _CONTINUED)
        return name


def _release(job: Allocation) -> int | None:
    return job.get("start") if job.get("submit") is None else job["submit"]


def _is_running(job: Allocation) -> bool:
    has_no_end = "end" in job and job["end"] is None  # sacct prints Unknown
    return has_no_end or job.get("state") in _STILL_RUNNING


def _never_ran(job_id: str, job: Allocation, elapsed: Seconds | None) -> bool:
    has_no_start = "start" in job and job["start"] is None  # sacct prints None or Unknown
    if has_no_start or "[" in job_id or job.get("state") in _NEVER_STARTED or job.get("nodelist") == 0:
        return True
    if elapsed or job.get("alloctres") or (elapsed is None and job.get("start") != job.get("end")):
        return False
    # Older versions of Slurm give a job that was cancelled in the queue its end as its start.
    was_given_nothing = 0 in (job.get("ncpus"), job.get("alloccpus"), job.get("allocnodes"))
    return was_given_nothing or job.get("state") in _MAY_NOT_HAVE_STARTED


def _time_limit(job: Allocation) -> Seconds | None:
    return job.get("timelimit") or (job.get("timelimitraw") or 0) * 60 or None


def _requirements(job: Allocation) -> tuple[Requirements | None, list[Note]]:
    """What the job was given or, where the dump does not say, what it asked for. None if it has no cores."""
    allocated, requested = job.get("alloctres") or {}, job.get("reqtres") or {}
    resources = requested | allocated
    cores = allocated.get("cpu") or job.get("ncpus") or job.get("alloccpus")
    cores = cores or requested.get("cpu") or job.get("reqcpus")
    nodes = allocated.get("node") or job.get("nnodes") or job.get("allocnodes") or job.get("nodelist")
    nodes = nodes or requested.get("node")
    notes: list[Note] = []
    if not cores:
        return None, notes
    memory = resources.get("mem")
    if not memory and job.get("reqmem"):
        amount, for_each = job["reqmem"]
        memory = amount * {"c": cores, "n": nodes or 1, "": 1}[for_each]
        if amount and for_each == "n" and not nodes:
            notes.append(
                ("assumed", "jobs with memory for each node and no count of nodes, taken as one node")
            )
    if not memory and (resources or "reqmem" in job):
        notes.append(("assumed", "jobs that state no memory, and so need none"))
    if nodes and nodes > 1:
        notes.append(("merged", "jobs on several nodes, which run on one host here"))
    gpus = resources.get("gpu") or job.get("allocgres")
    return plain_requirements(cores, memory or ZERO, gpus or 0), notes
