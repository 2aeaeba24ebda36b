"""From a reader's records to an instance: selection, time 0, what traces lack, and jobs that fit nowhere."""

import hashlib
import heapq
import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import FileFault, InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import validate
from ddcopt.formats.quantities import FAR_FROM_1970, HOUR, Seconds, natural_order, show_moment
from ddcopt.formats.reading import input_errors, name_after, opened
from ddcopt.importers.account import Account, JobRecord, Note, report_lines
from ddcopt.importers.division import GPU_KINDS
from ddcopt.importers.options import GANG_FIELDS, RequirementsChecker, check_options, flatten
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import (
    MAX_INHERITED_PREDECESSORS,
    MAX_JOBS,
    MAX_LINE_LENGTH,
    MAX_TABLE_ROWS,
    MAX_TIME,
    MAX_TRACE_LINES,
)
from ddcopt.problem.logged import LOADS

_Predecessors = dict[str, tuple[str, ...]]  # by a job's name, the jobs that must end before it starts
_TOO_MANY_JOBS = (
    f"has more than {MAX_JOBS:,} jobs, past the limit; take a part with --window, --jobs or --sample"
)
_TOO_LONG: Note = ("dropped", "jobs that run longer than --max-duration")
_CLIPPED: Note = ("adjusted", "jobs cut short at --max-duration")
_UNFIT: Note = ("dropped", "jobs that fit nowhere")
_LOAD_OF_KIND = {"cpu": "core_hour", "memory": "memory_hour", **dict.fromkeys(GPU_KINDS, "gpu_hour")}


class RowsDropped(UserWarning):
    """An import left out rows that no option asked it to."""


@contextmanager
def importing(
    reader: str, source: object, datacenter: DatacenterSource | None, options: Mapping[str, Any]
) -> Iterator["InstanceBuilder"]:
    """The builder for one import. Any failure to read within the block names `source`."""
    builder = InstanceBuilder(reader, str(source), options)
    if datacenter is not None:
        builder.use_datacenter(datacenter)
    with input_errors(source):
        yield builder


class InstanceBuilder:
    """The one path from rows to an instance. A reader calls `select` on its records, and then `build`.

    Only the selected records are held, so a window of a large trace takes little memory.
    """

    datacenter: Datacenter

    def __init__(self, reader: str, source: str, options: Mapping[str, Any]) -> None:
        self.options = check_options(options)
        self.account = Account(source, self.options.skip_bad_rows)
        self.is_trace = True  # a trace's clock has an arbitrary zero, and its rows come in no useful order
        given = {key: value for key, value in options.items() if value or (key, value) == ("rebase", False)}
        self.meta: dict[str, Any] = {
            "reader": reader,
            "source": Path(source).name,
            "options": to_jsonable_python(given, fallback=str),
        }
        self.predecessors: _Predecessors = {}  # by name, of dropped jobs too
        self.time_limits: set[Seconds] = set()  # the users' estimates, of dropped jobs too
        self.ignore_option = "--ignore {}"  # how a user leaves a kind of resource out
        self.has_names = True  # if not, a job's name follows its row, and its `rank` identifies it
        # Amount times seconds by load, and by why they are lost; None if they are not.
        self._loads: dict[Note | None, dict[str, Seconds]] = defaultdict(lambda: defaultdict(int))
        self._eligible_count = 0

    def use_datacenter(self, source: DatacenterSource) -> None:
        """Put the jobs on this data centre, merged into one machine if `--flat` asks for that."""
        datacenter = load_datacenter(source)
        self.datacenter = flatten(datacenter, self.account) if self.options.flat else datacenter

    def refuse_too_many_lines(self, path: PathLike, no_job: re.Pattern[bytes] | None = None) -> None:
        """Refuse a trace by its count of lines, long before its jobs would fill the memory.

        `no_job` matches the end of a line that is no job. A pipe is not counted, as it can be read only once.
        """
        if not os.path.isfile(path):
            return
        takes_all = not self.options.model_fields_set & {"window", "jobs", "sample", "max_duration"}
        lines = 0
        other_lines = 0
        with opened(path) as file:
            while b"\n" in (chunk := file.read(MAX_LINE_LENGTH) + file.readline(MAX_LINE_LENGTH)):
                lines += chunk.count(b"\n")
                other_lines += len(no_job.findall(chunk)) if no_job and takes_all else 0
                if takes_all and lines - other_lines > MAX_TABLE_ROWS:
                    raise FileFault(_TOO_MANY_JOBS)
                if lines > MAX_TRACE_LINES:
                    raise FileFault(f"has more than {MAX_TRACE_LINES:,} lines, past the limit")

    def refuse_too_many_jobs(self, count: int) -> None:
        """Stop a reader that holds this many jobs of the window, unless an option will thin them out."""
        if count > MAX_JOBS and not self.options.model_fields_set & {"jobs", "sample", "max_duration"}:
            raise FileFault(_TOO_MANY_JOBS)

    def in_window(self, release: Seconds | None) -> bool:
        """Whether `--window` keeps this arrival. If not, the row is counted as dropped."""
        window = self.options.window
        if window is None or window.start <= (release or 0) < window.end:
            return True
        self.account.count("dropped", "rows that arrive outside --window")
        return False

    @rare_garbage_collection()
    def select(self, records: Iterable[JobRecord]) -> list[JobRecord]:
        """The records that fit the data centre and that the options keep, in the instance's order."""
        options = self.options
        for kind in options.bandwidth.keys() - {pool.kind for pool in self.datacenter.pools} - {"memory"}:
            raise InputError(f"--bandwidth {kind}: the data centre has no {kind} pool")
        self._checker = RequirementsChecker(self.datacenter, options)
        self._local_latency = _least_local_latency(self.datacenter)
        if options.slowdown and options.slowdown[1] * self._local_latency > 100:
            raise InputError(
                f"--slowdown: must be at most {10_000 // self._local_latency}% with local memory at "
                f"{self._local_latency} ns, or a job would wait for it longer than it ran"
            )
        eligible = self._eligible(records)
        wanted = min(options.jobs or options.sample or MAX_JOBS + 1, MAX_JOBS + 1)
        if options.jobs:
            kept = heapq.nsmallest(wanted, eligible, key=self._arrival)
        elif options.sample:
            kept = heapq.nsmallest(wanted, eligible, key=lambda record: self._draw("sample", record))
        else:
            kept = list(islice(eligible, wanted))
        kept.sort(key=self._arrival if self.is_trace else lambda record: record.row)
        passed_over = self._eligible_count - len(kept)
        is_too_many = len(kept) > MAX_JOBS
        kept = self._without_repeated_names(kept)
        self.account.raise_faults()
        if is_too_many:
            raise FileFault(_TOO_MANY_JOBS)
        self._account_for_load(kept)
        option = "--jobs" if options.jobs else "--sample"
        if passed_over:
            self.account.count("dropped", f"rows not taken by {option}", times=passed_over)
        elif len(kept) < wanted <= MAX_JOBS:
            self.account.state("adjusted", f"{option} asks for {wanted:,} jobs, and there are {len(kept):,}")
        return kept

    @rare_garbage_collection()
    def build(self, kept: list[JobRecord]) -> Instance:
        """The instance of the selected records, with the account in `meta["import"]`. It empties `kept`."""
        account = self.account
        options = self.options
        self._explain_unfit_jobs()
        account.clock = account.clock or "numbers"
        if not kept:
            what = f"none of its {account.rows:,} rows is left as a job" if account.rows else "has no rows"
            raise InputError(self._report(what, account.notes()))
        if options.time_zone and account.clock != "timestamps with a time zone":
            raise FileFault("has no times that --time-zone applies to")
        for clock in options.window_clocks - {account.clock, None}:
            raise FileFault(f"its times are {account.clock}, and those of --window are {clock}")
        origin = self._origin(kept)
        predecessors = _inherit_predecessors(self.predecessors, {record.name for record in kept}, account)
        self._estimate_unlimited_jobs(kept)
        self._state_assumptions(kept)
        if kept[0].fields:
            self.meta["fields"] = {record.name: record.fields for record in kept}
        jobs = []
        kept.reverse()
        while kept:  # each record's memory is free for the next job
            record = kept.pop()
            jobs.append(self._job(record, origin, predecessors.get(record.name)))
        notes = account.notes()
        self.meta |= {"rows": account.rows, "jobs": len(jobs), "notes": notes}
        if account.unfit:
            self.meta["unfit"] = account.unfit
        document = {"name": options.name or name_after(account.source), "tick": options.tick}
        document |= {"meta": {"import": self.meta}, "datacenter": self.datacenter, "jobs": jobs}
        instance = validate(Instance, document, account.source)
        # A note that names an option is about rows that the caller chose to leave out.
        lost = [note for note in notes if note["action"] in ("dropped", "unfit") and "--" not in note["what"]]
        if lost:
            report = self._report("see the instance's meta['import'] for the whole account", lost)
            warnings.warn(report, RowsDropped, stacklevel=4)
        return instance

    def _without_repeated_names(self, records: list[JobRecord]) -> list[JobRecord]:
        first: dict[str, JobRecord] = {}
        for record in records:
            if (other := first.setdefault(record.name, record)) is not record:
                self.account.reject(f"row {record.row}: {record.name!r} is also the name in row {other.row}")
        return list(first.values())

    def _report(self, heading: str, notes: list[dict[str, Any]]) -> str:
        lines = report_lines({"notes": notes, "unfit": self.account.unfit}, unfit_shown=3)
        return "\n  ".join([f"{self.account.source}: {heading}", *lines])

    def _eligible(self, records: Iterable[JobRecord]) -> Iterator[JobRecord]:
        account = self.account
        longest = self.options.max_duration
        for record in records:
            checked = self._checker.check(record.requirements)
            if checked.fault or max(record.work, record.estimate or 0) > MAX_TIME:
                fault = checked.fault or f"a duration is above the limit of {MAX_TIME:,} s"
                account.reject(f"row {record.row}: {fault}")
                continue
            if longest is not None and record.work > longest:
                if not self.options.clip:
                    account.count(*_TOO_LONG, record.name)
                    _add_load(self._loads[_TOO_LONG], record, record.work)
                    continue
                _add_load(self._loads[_CLIPPED], record, record.work - longest)
                record = replace(record, work=longest, notes=(*record.notes, _CLIPPED), logged=None)
            if checked.unfit and not self.options.keep_unfit:
                account.count(*_UNFIT)
                account.name_unfit(record.name, checked.unfit)
                _add_load(self._loads[_UNFIT], record, record.work)
                continue
            self._eligible_count += 1
            _add_load(self._loads[None], record, record.work)
            record.checked = checked
            yield record

    def _account_for_load(self, kept: list[JobRecord]) -> None:
        """Give each loss as a share of the hours that reached its step; `--max-duration` comes first."""
        kept_loads: dict[str, Seconds] = defaultdict(int)
        for record in kept:
            _add_load(kept_loads, record, record.work)
        for load in LOADS:
            hours = {why: float(self._loads[why][load]) / HOUR for why in (_TOO_LONG, _CLIPPED, _UNFIT, None)}
            read = sum(hours.values())
            if not read:
                continue
            unfit_share = hours[_UNFIT] and hours[_UNFIT] / (hours[_UNFIT] + hours[None])
            self.account.lost_shares[_UNFIT][load] = unfit_share
            for note in (_TOO_LONG, _CLIPPED):
                self.account.lost_shares[note][load] = hours[note] / read
            kept_hours = float(kept_loads[load]) / HOUR
            self.meta[f"{load}s"] = {"read": read, "kept": kept_hours, "unfit_share": unfit_share}

    def _explain_unfit_jobs(self) -> None:
        """Name the options that would keep jobs that fit nowhere."""
        pools = self.datacenter.pools
        kinds = [pool.kind for pool in pools]
        lacking = self._checker.kinds_of_unfit_jobs.difference(kinds)
        if any(pool.local_memory for pool in pools):
            lacking.discard("memory")
        for kind in sorted(lacking):
            self.account.assume(
                f"the data centre has no {kind} pool; {self.ignore_option.format(kind)} ignores {kind}"
            )
        if self.account.unfit and not lacking and kinds.count("cpu") > 1:
            remedies = "" if self.options.split else "--split divides them into workers, and "
            self.account.assume(f"jobs that are too large are not kept; {remedies}--flat merges the hosts")

    def _estimate_unlimited_jobs(self, kept: list[JobRecord]) -> None:
        """Give jobs without a time limit one estimate: the longest limit in the file, or their longest run.

        Without it, backfilling would know the true run time of the very jobs whose users promised least.
        """
        if not self.time_limits:
            return
        unlimited = [record for record in kept if record.estimate is None]
        valid_limits = [limit for limit in self.time_limits if limit <= MAX_TIME]
        longest = max(valid_limits + [record.work for record in unlimited], default=0)
        for record in unlimited:
            record.estimate = longest
            self.account.count("assumed", f"jobs with no time limit, given an estimate of {longest:,} s")

    def _arrival(self, record: JobRecord) -> tuple[Seconds, int, str]:
        """The order of arrival, with ties by rank and then by name. A plain list of jobs keeps its own."""
        if record.release is None and not self.is_trace:
            return 0, record.row, ""
        return record.release or 0, record.rank, "" if record.rank else natural_order(record.name)

    def _draw(self, purpose: str, record: JobRecord) -> int:
        """A random number that follows from the seed and the job, in whatever order the rows come."""
        identity = record.name if self.has_names else f"j{record.rank}"
        text = f"{purpose} {self.options.seed} {identity}".encode(errors="replace")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())

    def _draw_from_range(self, option: str, record: JobRecord) -> Decimal:
        """The job's value of an option such as `--slowdown LOW..HIGH`."""
        low, high = getattr(self.options, option)
        return low + (high - low) * (self._draw(option, record) % 1001) / 1000

    def _origin(self, kept: list[JobRecord]) -> Seconds:
        """The moment on the file's clock that becomes time 0."""
        account = self.account
        options = self.options
        releases = [record.release for record in kept if record.release is not None]
        if not releases and account.clock != "numbers":
            raise FileFault("due has timestamps, so a release or start column is needed")
        first = min(releases, default=0)
        rebase = options.rebase
        if rebase is None:
            rebase = self.is_trace or account.clock != "numbers" or options.window is not None or first < 0
            # Among dates, a job without a release must not arrive in 1970.
            rebase = rebase or (first > FAR_FROM_1970 and len(releases) < len(kept))
        if first < 0 and account.clock == "numbers":
            outcome = "time 0 moves back to the first" if rebase else "released at 0"
            early = sum(release < 0 for release in releases)
            account.count("adjusted", f"jobs that arrive before time 0 ({outcome})", times=early)
        if rebase and first:
            moment = show_moment(first, account.clock or "numbers")
            account.state("adjusted", f"time 0 is the first arrival, {moment} in the file")
        return first if rebase else 0

    def _job(self, record: JobRecord, origin: Seconds, after: tuple[str, ...] | None) -> dict[str, Any]:
        """The fields of a job, with its times in ticks from `origin`."""
        account = self.account
        options = self.options
        checked = record.checked
        assert checked is not None
        for note in record.notes + checked.notes:
            account.count(*note)
        if checked.unfit:
            account.count("unfit", "jobs kept that fit nowhere, so that the instance is infeasible")
            account.name_unfit(record.name, checked.unfit)
        job: dict[str, Any] = {"name": record.name, "work": self._ticks(record.work, "work")} | checked.fields
        arrival = 0 if record.release is None else max(0, record.release - origin)
        if arrival and not options.batch:
            job["release"] = math.ceil(arrival / options.tick)
            if job["release"] * options.tick != arrival:
                account.count("rounded", "jobs whose release was rounded up to a whole tick")
        if record.due is not None:
            if record.due < origin:
                account.count("adjusted", "jobs due before time 0, now due at 0", record.name)
            job["due"] = self._ticks(max(0, record.due - origin), "due time", "down")
        if record.estimate is not None:
            job["estimate"] = self._ticks(record.estimate, "estimate")
        if record.weight is not None:
            job["weight"] = int(record.weight)
        if record.sensitivity is not None:
            job["sensitivity"] = record.sensitivity / options.tick
        elif options.slowdown is not None and job["demand"].get("memory"):
            loss_per_100_ns = self._draw_from_range("slowdown", record)
            job["sensitivity"] = job["work"] * loss_per_100_ns / 100
            # The logged run time holds the stalls on local memory already.
            job["work"] -= job["sensitivity"] * self._local_latency
        for field in GANG_FIELDS:
            if field in job and getattr(record.requirements, field) is None:
                job[field] = round(self._draw_from_range(field, record), 3)
        if record.logged and not options.batch:  # real waits say nothing about jobs released together
            start = max(arrival, record.logged[0] - origin)  # local clocks go back once a year
            job["logged_start"] = math.ceil(start / options.tick)
            job["logged_end"] = math.ceil(max(start, record.logged[1] - origin) / options.tick)
        if after:
            job["after"] = after
        return job

    def _ticks(self, seconds: Seconds, field: str, direction: str = "up") -> Seconds:
        if self.options.tick == 1:
            return seconds
        ticks = seconds / self.options.tick
        if ticks.adjusted() >= 20:
            return ticks  # too long to round; the limit on times refuses it
        rounded = ticks.quantize(THOUSANDTH, ROUND_CEILING if direction == "up" else ROUND_FLOOR)
        if rounded != ticks:
            what = f"jobs whose {field} was rounded {direction} to a thousandth of a tick"
            self.account.count("rounded", what)
        return rounded

    def _state_assumptions(self, kept: list[JobRecord]) -> None:
        options = self.options
        assume = self.account.assume
        if options.batch:
            assume("every job is released at 0 (--batch)")
        unlogged = sum(record.logged is None for record in kept)
        if 0 < unlogged < len(kept) and not options.batch:
            what = "jobs with no logged start and end, so the real scheduler's figures cannot be shown"
            self.account.count("unused", what, times=unlogged)
        for kind in sorted(options.ignore):
            assume(f"no job needs {kind} (--ignore)")
        if options.slowdown is not None:
            span = _show_range(options.slowdown, ".2%")
            latency = f"each 100 ns of latency above the local {self._local_latency} ns"
            assume(f"a job without a sensitivity runs {span} longer for {latency}")
        elif all(record.sensitivity is None for record in kept):
            assume("memory latency slows no job; --slowdown sets that")
        if options.max_latency is not None:
            assume(f"a job without a latency limit accepts {options.max_latency} ns")
        for kind, rate in options.bandwidth.items():
            assume(f"a job without a {kind} bandwidth needs {rate} Gb/s for each unit of {kind}")
        if not options.bandwidth and not any(record.requirements.bandwidth for record in kept):
            assume("no job needs bandwidth; --bandwidth sets that")
        gangs = [
            record.requirements for record in kept if record.checked and "workers" in record.checked.fields
        ]
        if any(gang.traffic is None for gang in gangs):
            traffic = _show_range(options.traffic, ",g")
            assume(f"a gang's workers exchange {traffic} Gb/s; --traffic sets that")
        if any(gang.cross_rack_slowdown is None for gang in gangs):
            loss = _show_range(options.cross_rack_slowdown, ".1%")
            assume(f"a gang runs {loss} longer than logged on several racks; --cross-rack-slowdown sets that")
        if not gangs and (options.traffic or options.cross_rack_slowdown):
            self.account.state("unused", "--traffic and --cross-rack-slowdown, as no job has several workers")


def _show_range(ends: tuple[Decimal, Decimal] | None, style: str) -> str:
    return " to ".join(dict.fromkeys(format(float(end), style) for end in ends or (0,)))


def _add_load(loads: dict[str, Seconds], record: JobRecord, seconds: Seconds) -> None:
    for kind, amount in record.requirements.demand:
        if kind in _LOAD_OF_KIND:
            loads[_LOAD_OF_KIND[kind]] += amount * seconds


def _least_local_latency(datacenter: Datacenter) -> Decimal:
    """The latency at which a logged job is taken to have run."""
    hosts = [pool for pool in datacenter.pools if pool.kind == "cpu"]
    with_memory = [host for host in hosts if host.local_memory]
    return min((host.local_latency for host in with_memory or hosts), default=Decimal(0))


def _inherit_predecessors(
    predecessors: _Predecessors, kept: Collection[str], account: Account
) -> _Predecessors:
    """The kept jobs' predecessors. A dropped predecessor is replaced by its own, over any number of links."""
    inherited: _Predecessors = {}
    total = 0
    for name in _in_order(predecessors, kept):
        own = predecessors.get(name, ())
        groups = [(other,) if other in kept else inherited[other] for other in own]
        if dropped := [other for other in own if other not in kept]:
            # A long chain of dropped jobs shares one tuple, and so costs no more than its length.
            total += sum(map(len, groups)) if name in kept or len(groups) > 1 else 0
            if total > MAX_INHERITED_PREDECESSORS:
                raise FileFault(
                    f"the dropped jobs hand on more than {MAX_INHERITED_PREDECESSORS:,} "
                    "predecessors, past the limit; drop fewer jobs"
                )
            if name in kept and any(inherited[other] for other in dropped):
                account.count("adjusted", "jobs that wait for a dropped job's predecessors instead", name)
            elif name in kept:
                account.count("adjusted", "jobs that no longer wait for a dropped job", name)
        inherited[name] = groups[0] if len(groups) == 1 else tuple(dict.fromkeys(chain(*groups)))
    return {name: names for name, names in inherited.items() if names and name in kept}


def _in_order(predecessors: _Predecessors, kept: Collection[str]) -> list[str]:
    """The dropped jobs that a kept job waits for, each after its predecessors; then the waiting jobs."""
    waiting = [name for name in predecessors if name in kept]
    dropped: dict[str, list[str]] = {}
    to_visit = [other for name in waiting for other in predecessors[name] if other not in kept]
    while to_visit:
        name = to_visit.pop()
        if name not in dropped:
            dropped[name] = [other for other in predecessors.get(name, ()) if other not in kept]
            to_visit += dropped[name]
    try:
        return [*TopologicalSorter(dropped).static_order(), *waiting]
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1][:20]))
        raise FileFault(f"after has a cycle: {cycle}") from None
