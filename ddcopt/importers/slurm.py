"""The accounting records of a Slurm cluster, as `sacct` prints them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any, NamedTuple

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import FileFault
from ddcopt.files import PathLike
from ddcopt.formats.quantities import DAY, HOUR, Seconds, natural_order, show_moment
from ddcopt.importers.account import (
    NO_RUN_TIME,
    Account,
    JobRecord,
    Note,
    Requirements,
    plain_requirements,
)
from ddcopt.importers.assembly import InstanceBuilder, importing
from ddcopt.importers.options import ImportOptions, check_date_order, names_in
from ddcopt.importers.sacct_dump import SACCT_COMMAND, Allocation, SacctDump
from ddcopt.problem.fields import ZERO
from ddcopt.problem.instance import Instance

_CORE_FIELDS = ("alloctres", "reqtres", "ncpus", "alloccpus", "reqcpus")
_NEVER_STARTED = ("PENDING", "REVOKED")
_MAY_NOT_HAVE_STARTED = ("CANCELLED", "DEADLINE")
_STILL_RUNNING = ("RUNNING", "SUSPENDED")
_CONTINUED = ("REQUEUED", "PREEMPTED", "NODE_FAIL", "RESIZING")  # a later run of the same job may follow it
_DEMANDED = ("gres/", "license/", "bb/")
_MEASURED = ("gres/gpumem", "gres/gpuutil")  # what a job used of the GPUs that it has
_STEP_IN_LINE = re.compile(rb"\.(?:batch|extern|interactive|\d+)\b.*")


def import_slurm(
    dump: PathLike,
    datacenter: DatacenterSource,
    *,
    fields: str | Sequence[str] | None = None,
    keep_fields: str | Sequence[str] | None = None,
    date_order: str | None = None,
    **options: Any,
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
    titles = [title.partition("%")[0] for title in names_in(fields)]  # JobName%30 is how sacct takes a width
    with importing("slurm", dump, datacenter, options) as builder:
        builder.refuse_too_many_lines(dump, no_job=_STEP_IN_LINE)
        order = check_date_order(date_order)
        hosts = {frozenset(pool.labels) for pool in builder.datacenter.pools if pool.kind == "cpu"}
        source = SacctDump(
            dump, titles, names_in(keep_fields), order, builder.options.time_zone, builder.account, any(hosts)
        )
        _check_columns(source)
        kept = builder.select(_AllocationReader(source, builder, hosts).records())
        if builder.account.clock == "numbers":
            _adopt_clock_of(builder.options, builder.account)
        return builder.build(kept)


def _adopt_clock_of(options: ImportOptions, account: Account) -> None:
    """Seconds since 1970 go with a window on any clock, so they take the options' own."""
    if options.time_zone or "timestamps with a time zone" in options.window_clocks:
        account.clock = "timestamps with a time zone"
    elif "timestamps" in options.window_clocks:
        account.clock = "timestamps"
        account.assume("the dates of --window are in UTC; --time-zone changes that")


def _check_columns(dump: SacctDump) -> None:
    present = dump.positions.keys()
    lacking = []
    if not (present & {"elapsed", "elapsedraw"} or {"start", "end"} <= present):
        lacking.append("a duration (Elapsed, ElapsedRaw, or Start and End)")
    if present.isdisjoint(_CORE_FIELDS):
        lacking.append("a core count (AllocTRES, ReqTRES, NCPUS or AllocCPUS)")
    if lacking:
        raise FileFault(f"lacks {' and '.join(lacking)}; make a dump with\n  {SACCT_COMMAND}")
    if present.isdisjoint(("submit", "eligible")):
        release = "when it started" if "start" in present else "at 0"
        dump.account.assume(f"there is no Submit column, so a job is released {release}")
    if present.isdisjoint(("alloctres", "reqtres", "allocgres")):
        needs = "GPUs" if "reqmem" in present else "GPUs or memory"
        dump.account.assume(f"there is no AllocTRES column, so no job needs {needs}")


class _Run(NamedTuple):
    """A row of the dump whose job ran."""

    row: int
    job: Allocation
    work: Seconds

    @property
    def start(self) -> Seconds | None:
        """None if the dump has neither Start nor End."""
        if self.job.get("start") is None and self.job.get("end") is not None:
            return self.job["end"] - self.work
        return self.job.get("start")

    @property
    def end(self) -> Seconds | None:
        """The end so far, if the job is still running."""
        return None if self.start is None else self.job.get("end") or self.start + self.work


class _AllocationReader:
    """Makes a job record of each allocation that ran.

    A run's name and predecessor depend on the other rows of its id, wherever they stand.
    So all rows in the window are read before the first record is made.
    """

    def __init__(self, dump: SacctDump, builder: InstanceBuilder, hosts: set[frozenset[str]]) -> None:
        self.dump = dump
        self.host_labels = cache(partial(_host_labels, hosts))
        self.builder = builder
        self.account = builder.account

    def records(self) -> Iterator[JobRecord]:
        runs_by_id = self._read_runs()
        self.account.raise_faults()  # bad rows may hide the first end
        if not self.builder.options.window and not self.builder.options.batch:
            self._refuse_jobs_from_before_the_period([run for runs in runs_by_id.values() for run in runs])
        for job_id in sorted(runs_by_id, key=natural_order):
            yield from self._records_of_id(job_id, runs_by_id.pop(job_id))

    def _read_runs(self) -> dict[str, list[_Run]]:
        runs_by_id = defaultdict(list)
        has_limits = self.dump.positions.keys() & {"timelimit", "timelimitraw"}
        for row, job in self.dump.allocations():
            if has_limits:  # 0 stands for no limit, so that even a dump with none gets estimates
                self.builder.time_limits.add(_time_limit(job) or 0)
            work = self._work(job) if self.builder.in_window(_release(job)) else None
            if work is not None:
                self._refuse_clock_change(row, job, work)
                runs_by_id[job[self.dump.id_field]].append(_Run(row, job, work))
                self.builder.refuse_too_many_jobs(len(runs_by_id))
        return runs_by_id

    def _refuse_clock_change(self, row: int, job: Allocation, work: Seconds) -> None:
        """Local times say nothing of daylight saving, but the Elapsed of a job that spans a change does."""
        if self.account.clock != "timestamps" or job.get("start") is None or job.get("end") is None:
            return
        if abs(job["end"] - job["start"] - work - (job.get("suspended") or 0)) == HOUR:
            raise FileFault(
                f"row {row}: Start and End disagree with Elapsed by an hour, as when "
                "clocks change for daylight saving. Name the cluster's zone, as in --time-zone Europe/Berlin"
            )

    def _refuse_jobs_from_before_the_period(self, runs: list[_Run]) -> None:
        """`sacct -S` adds the older jobs that were still there, and leaves out all that had ended.

        Those few would put time 0 long before the load, and so shrink every gap. The dump does not say
        when its period began, but no job of it ends earlier.
        """
        releases = [release for run in runs if (release := _release(run.job)) is not None]
        ends = [run.end for run in runs if run.end is not None]
        if not releases or not ends:
            return
        first_end = min(ends)
        early = sum(release < first_end - DAY for release in releases)
        lead = first_end - min(releases)
        if 0 < early < len(releases) / 2 and lead > (max(releases) - min(releases)) / 10:
            row = next(run.row for run in runs if _release(run.job) == first_end - lead)
            day = show_moment(first_end, "timestamps").partition(" ")[0]
            raise FileFault(
                f"row {row}: the job arrives {lead / DAY:.1f} days before any ends, "
                "as when sacct -S adds jobs from before its period; they would shrink every gap. "
                f"Give the period, as in --window {day}.., or keep all jobs with --window .."
            )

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
        span = self.account.run_time(job.get("start"), job.get("end"), job_id)
        return None if span is None else max(0, span - (job.get("suspended") or 0))

    def _records_of_id(self, job_id: str, runs: list[_Run]) -> Iterator[JobRecord]:
        """The first run is named after the id, and later ones ID#2, ID#3, ..."""
        latest_by_cluster: dict[str | None, tuple[str, _Run]] = {}
        for number, run in enumerate(self._distinct(job_id, runs) if len(runs) > 1 else runs, 1):
            name = job_id if number == 1 else f"{job_id}#{number}"
            cluster = run.job.get("cluster")
            if cluster in latest_by_cluster:
                earlier_name, earlier = latest_by_cluster[cluster]
                if earlier.job.get("state") in _CONTINUED and (earlier.end or 0) <= (run.start or 0):
                    self.builder.predecessors[name] = (earlier_name,)
            latest_by_cluster[cluster] = name, run
            yield from self._record(name, *run)

    def _distinct(self, job_id: str, runs: list[_Run]) -> list[_Run]:
        """The runs of one id, each once, in the order of time.

        Dumps of overlapping periods hold some runs twice, and one of the two rows may lack the run's end.
        """
        outcomes_by_beginning: dict[tuple[Any, ...], set[tuple[Any, ...]]] = defaultdict(set)
        distinct = []
        for run in sorted(runs, key=lambda run: (_is_running(run.job), -run.work, str(run.job))):
            job = run.job
            beginning = job.get("cluster"), job.get("submit"), run.work if run.start is None else run.start
            outcomes = outcomes_by_beginning[beginning]
            outcome = job.get("state"), job.get("end")
            if outcome in outcomes or (outcomes and _is_running(job)):
                self.account.count("dropped", "rows that repeat another row's run", job_id)
            else:
                outcomes.add(outcome)
                distinct.append(run)
        return sorted(distinct, key=_order_of_time)

    def _record(self, name: str, row: int, job: Allocation, work: Seconds) -> Iterator[JobRecord]:
        """The record of a job that ran, or nothing if its row is bad."""
        requirements, notes = _requirements(job)
        if requirements is None:
            self.account.reject(f"row {row}: the job ran, but has no count of cores")
            return
        labels, unread = self.host_labels(job.get("partition") or "", job.get("constraints") or "")
        notes += unread
        if labels:
            requirements = requirements._replace(requires=(("cpu", labels),))
        release = _release(job)
        if "#" in name:
            notes.append(("assumed", "later runs of one id, as after a requeue, named ID#2, ID#3, ..."))
        if "+" in name:
            notes.append(("assumed", "parts of heterogeneous jobs, which may start apart"))
        if job.get("submit") not in (None, release):
            notes.append(("adjusted", "jobs released when they became eligible, after their submission"))
        if _is_running(job):
            notes.append(("adjusted", "jobs still running, whose work is their time so far"))
        if not work:
            notes.append(NO_RUN_TIME)
        record = JobRecord(row, name, release, work, requirements, tuple(notes))
        record.estimate = _time_limit(job)
        record.fields = job.get("kept")
        if job.get("start") is not None and (job.get("submit") is not None or job.get("eligible")):
            record.logged = job["start"], job.get("end") or job["start"] + work
        yield record


def _order_of_time(run: _Run) -> tuple[Seconds, bool]:
    """Where the times leave it open, a run that was cut off comes before one that was not."""
    return run.start or _release(run.job) or 0, run.job.get("state") not in _CONTINUED


def _release(job: Allocation) -> int | None:
    """When nothing but the scheduler held the job back any more: no --begin, no hold and no dependency."""
    submit = job.get("submit")
    eligible = job.get("eligible")
    start = job.get("start")
    if eligible is None or (start is not None and eligible > start):  # such a time is not this run's
        return start if submit is None else submit
    return max(eligible, submit or 0)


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
    allocated = job.get("alloctres") or {}
    requested = job.get("reqtres") or {}
    resources = requested | (job.get("allocgres") or {}) | allocated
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
    if not memory and (allocated or requested or "reqmem" in job):
        notes.append(("assumed", "jobs that state no memory, and so need none"))
    requirements = plain_requirements(cores, memory or ZERO, resources.pop("gres/gpu", 0))
    others: dict[str, Decimal] = {}
    for name in sorted(name for name in resources if "/" in name and resources[name]):
        if name.startswith(_DEMANDED) and name not in _MEASURED:
            kind = name.partition("/")[2]
            is_taken = kind in ("cpu", "memory", "accelerator", *others)
            others[name if is_taken else kind] = resources[name]
        else:
            notes.append(("unused", f"jobs with {name}, which measures use and is no demand"))
    if others:
        requirements = Requirements((*requirements.demand, *others.items()))
    if nodes and nodes > 1:
        requirements = requirements._replace(workers=int(nodes), may_be_uneven=True)
    return requirements, notes


def _host_labels(
    hosts: set[frozenset[str]], partition: str, constraints: str
) -> tuple[tuple[str, ...], list[Note]]:
    """The labels of which a job's hosts need one, and notes on what labels cannot say.

    `hosts` has the labels of each kind of host. A condition narrows them if labels can name the rest.
    """
    known = frozenset[str]().union(*hosts)
    conditions = [("partition", set(re.findall("[^,]+", partition)))]
    if re.search(r"[(*]", constraints):  # such a constraint is not the same for all nodes, or is nested
        conditions.append(("constraint", {constraints}))
    else:
        conditions += [
            ("constraint", set(re.findall(r"[^|\[\]]+", term))) for term in re.split("[&,]", constraints)
        ]
    allowed = hosts
    labels: set[str] = set()
    notes: list[Note] = []
    for what, any_of in conditions:
        matching = {host for host in allowed if host & any_of}
        only_theirs = known.difference(*(hosts - matching))
        if matching and all(host & only_theirs for host in matching):
            allowed = matching
            labels = (any_of & known) if any_of & known <= only_theirs else set(only_theirs)
        elif any_of:
            notes.append(("unused", f"jobs with a {what} that the hosts' labels do not express"))
    return tuple(sorted(labels)) if allowed != hosts else (), list(dict.fromkeys(notes))
