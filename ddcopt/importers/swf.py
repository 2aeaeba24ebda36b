"""Logs in the Standard Workload Format (SWF) 2.2 of the Parallel Workloads Archive."""

import math
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import FileFault, InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import validate
from ddcopt.formats.quantities import Seconds
from ddcopt.formats.reading import read_lines
from ddcopt.importers.account import Account, JobRecord, Note, plain_requirements
from ddcopt.importers.assembly import InstanceBuilder, importing
from ddcopt.importers.options import names_in
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT

_NUMBER = re.compile(r"-?(?:\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?0?\d)?")
_MACHINE_SIZE = re.compile(r"\s*;+\s*(MaxProcs|MaxNodes)\s*:\s*([1-9]\d{0,8})\b", re.IGNORECASE)
_PARTIAL_STATUSES = (2, 3, 4)  # to be continued; the last part, completed; the last part, failed
_CANCELLED = 5
_KB_IN_A_GB = 2**20
_KEEPABLE = ("user", "group", "executable", "queue", "partition", "status")

_NumberedLines = Iterator[tuple[int, str]]


class _SwfLine(NamedTuple):
    """The 18 fields of a line, after its row in the file. None stands for the format's -1, unknown."""

    row: int
    number: int
    submit: Seconds | None
    wait: Seconds | None
    run_time: Seconds | None
    processors: int | None
    cpu_time: Seconds | None
    used_memory: Decimal | None
    requested_processors: int | None
    requested_time: Seconds | None
    requested_memory: Decimal | None
    status: int | None
    user: int | None
    group: int | None
    executable: int | None
    queue: int | None
    partition: int | None
    preceding_job: int | None
    think_time: Seconds | None


_FIELDS = _SwfLine._fields[1:]


def import_swf(
    log: PathLike,
    datacenter: DatacenterSource | None = None,
    *,
    keep_fields: str | Sequence[str] | None = None,
    **options: Any,
) -> Instance:
    """An instance with one job for each job of the log that ran. `meta["import"]` has the account.

    Args:
        log: a file in the Standard Workload Format, perhaps gzipped.
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`. By default it is one pool of cores,
            as many as the header's MaxProcs or MaxNodes. A job that is wider than a host becomes a gang.
        keep_fields: which of user, group, executable, queue, partition and status to keep for each job,
            in `meta["import"]["fields"]`.
        options: those of every importer, such as `window`, `sample` and `flat`.
    """
    kept_fields = [field.lower() for field in names_in(keep_fields)]
    for field in set(kept_fields).difference(_KEEPABLE):
        raise InputError(f"--keep-fields: {field!r} is not one of {', '.join(_KEEPABLE)}")
    with importing("swf", log, datacenter, options) as builder:
        account = builder.account
        builder.refuse_too_many_lines(log, no_job=re.compile(rb";.*"))
        sizes, lines = _read_header(enumerate(read_lines(log), 1), account)
        reader = _SwfReader(builder, kept_fields)
        if datacenter is not None:
            builder.options.split = True  # the format does not say on how many nodes a job ran
            return builder.build(reader.select(lines))
        title = "MaxProcs" if "maxprocs" in sizes else "MaxNodes"
        cores = sizes.get(title.lower())
        if not cores:
            raise FileFault("its header has no MaxProcs or MaxNodes; give a --datacenter")
        account.assume(f"the machine is one pool of {cores:,} cores, the header's {title}")
        builder.datacenter = _machine(cores, MAX_AMOUNT)
        kept = reader.select(lines)
        builder.datacenter = _machine(cores, _ample_memory(kept, cores, account))
        return builder.build(kept)


def _machine(cores: int, memory: int) -> Datacenter:
    pool = {"name": "machine", "kind": "cpu", "capacity": cores, "local_memory": memory}
    return validate(Datacenter, {"pools": [pool], "remote_shares": [0]}, "the header")


def _ample_memory(kept: list[JobRecord], cores: int, account: Account) -> int:
    """The GB with which no job waits for memory. The format does not say how much the machine had."""
    demands = (dict(record.requirements.demand) for record in kept)
    per_core = max((math.ceil(demand.get("memory", 0) / demand["cpu"]) for demand in demands), default=0)
    if per_core:
        account.assume(f"the machine has {per_core:,} GB a core, so that no job waits for memory")
    return min(per_core * cores, MAX_AMOUNT)


def _read_header(lines: _NumberedLines, account: Account) -> tuple[dict[str, int], _NumberedLines]:
    """The sizes of the machine by their labels in lower case, and the lines from the first job on."""
    sizes: dict[str, int] = {}
    for row, line in lines:
        words = line.partition(";")[0].split()
        if len(words) > 1 and all(map(_NUMBER.fullmatch, words[:2])):
            return sizes, chain([(row, line)], lines)
        if size := _MACHINE_SIZE.match(line):
            sizes.setdefault(size[1].lower(), int(size[2]))
        elif words:
            account.count("unused", "lines that are no jobs, such as a prompt", f"row {row}")
    raise FileFault(
        "has no line of 18 numbers, as a job in the Standard Workload Format is; "
        "`ddcopt import table` reads other tables of jobs"
    )


def _parsed(lines: _NumberedLines, account: Account) -> Iterator[_SwfLine]:
    for row, line in lines:
        words = line.partition(";")[0].split()
        if not words:
            continue
        if len(words) < len(_FIELDS) and not _NUMBER.fullmatch(words[0]):
            account.count("unused", "lines that are no jobs, such as a prompt", f"row {row}")
            continue
        if len(words) > len(_FIELDS):
            account.count(
                "unused", "lines with more than 18 fields, whose last ones are left out", f"row {row}"
            )
        try:
            yield _parse_line(row, words)
        except ValueError as error:
            account.rows += 1
            account.reject(f"row {row}{error}")


def _parse_line(row: int, words: list[str]) -> _SwfLine:
    if len(words) < len(_FIELDS):
        raise ValueError(f": has {len(words)} fields, and a job has {len(_FIELDS)}")
    try:
        line = _SwfLine._make([row, *map(_number, words[: len(_FIELDS)])])
    except ValueError:
        position = next(at for at, word in enumerate(words) if not _NUMBER.fullmatch(word))
        place = f"field {position + 1} ({_FIELDS[position].replace('_', ' ')})"
        raise ValueError(f", {place}: {reprlib.repr(words[position])} is not a number") from None
    if line.number is None:
        raise ValueError(": has no job number")
    return line


@lru_cache(maxsize=4096)
def _number(word: str) -> Seconds | None:
    if word.isdecimal() and len(word) <= 15:
        return int(word)
    if not _NUMBER.fullmatch(word):
        raise ValueError(word)
    number = Decimal(word)
    if number < 0:
        return None
    return number if number % 1 else int(number)


class _SwfReader:
    """Makes one job record of all lines with one job number.

    A job that was swapped out has a line that sums it up, lines for its partial executions, or both.
    """

    def __init__(self, builder: InstanceBuilder, kept_fields: list[str]) -> None:
        self.builder = builder
        self.account = builder.account
        self.kept_fields = kept_fields
        self.row_of_job: dict[int, int] = {}  # of the jobs inside the window
        self.parts: dict[int, list[_SwfLine]] = defaultdict(list)
        self.ends: dict[int, Seconds] = {}  # of all jobs: the earliest that their lines allow
        self.links: list[tuple[int, int, Seconds | None]] = []  # a job, its preceding job and its own start

    def select(self, lines: _NumberedLines) -> list[JobRecord]:
        """The records that the options keep, completed with what other lines of the log say of them."""
        kept = self.builder.select(self._records(lines))
        for record in kept:
            if record.logged:
                record.logged = record.logged[0], self.ends[record.rank]
        self._link_jobs()
        return kept

    def _records(self, lines: _NumberedLines) -> Iterator[JobRecord]:
        for line in _parsed(lines, self.account):
            if line.status in _PARTIAL_STATUSES:
                self.parts[line.number].append(line)
                self.account.count("merged", "lines of partial executions, each into its one job")
            else:
                yield from self._record(line)
        for number, parts in self.parts.items():
            parts.sort(key=lambda part: (part.submit is None, part.submit or 0, part.status, part.wait or 0))
            if number not in self.ends:
                yield from self._record(_summed(parts))
            self.ends[number] += sum(part.wait or 0 for part in parts[1:])  # the time it was swapped out

    def _link_jobs(self) -> None:
        """Make each job wait for its preceding job, unless the log shows that it did not."""
        for number, preceding, start in sorted(self.links, key=lambda link: link[:2]):
            preceding_end = self.ends.get(preceding, 0)
            if start is None or preceding_end <= start:
                self.builder.predecessors[str(number)] = (str(preceding),)
                self.ends[number] = max(self.ends[number], preceding_end)  # a dropped job hands its link on
            elif number in self.row_of_job:
                what = "jobs that started before their preceding job ended, whose link to it is dropped"
                self.account.count("adjusted", what, str(number))

    def _record(self, line: _SwfLine) -> Iterator[JobRecord]:
        """The job's record, or nothing if the job is dropped."""
        account = self.account
        name = str(line.number)
        account.rows += 1
        notes: list[Note] = []
        start = None if line.submit is None or line.wait is None else line.submit + line.wait
        self.ends.setdefault(line.number, (line.submit or 0) + (line.wait or 0) + (line.run_time or 0))
        if line.requested_time:
            self.builder.time_limits.add(line.requested_time)
        if line.preceding_job and line.preceding_job != line.number:
            self.links.append((line.number, line.preceding_job, start))
            if line.think_time:
                notes.append(
                    ("unused", "think times; such a job waits for its preceding job and its submit time")
                )
        if not self.builder.in_window(line.submit):
            return
        cores = line.processors or line.requested_processors
        if self.row_of_job.setdefault(line.number, line.row) != line.row:
            account.reject(
                f"row {line.row}: the job number {name} is also in row {self.row_of_job[line.number]}"
            )
        elif (
            line.status == _CANCELLED and not line.run_time and (line.run_time is None or not line.processors)
        ):
            account.count("dropped", "jobs that never ran", name)
        elif line.run_time is None or not cores:
            account.count("dropped", f"jobs with no {'run time' if cores else 'count of processors'}", name)
        else:
            if not line.processors:
                notes.append(("assumed", "jobs with no allocated processors, given those they requested"))
            if line.submit is None:
                notes.append(("assumed", "jobs with no submit time, released at 0"))
            if not line.run_time:
                notes.append(("assumed", "jobs that ran for 0 s, kept with no work"))
            kilobytes = (line.requested_memory or line.used_memory or 0) * cores
            requirements = plain_requirements(cores, Decimal(kilobytes) / _KB_IN_A_GB)
            record = JobRecord(line.row, name, line.submit, line.run_time, requirements, tuple(notes))
            record.rank = line.number
            record.estimate = line.requested_time or None
            record.logged = None if start is None else (start, start + line.run_time)
            if self.kept_fields:
                record.fields = {field: getattr(line, field) for field in self.kept_fields}
            yield record


def _summed(parts: list[_SwfLine]) -> _SwfLine:
    """The line that would sum up these partial executions. Only the first of them has a submit time."""
    run_times = [part.run_time for part in parts if part.run_time is not None]
    return parts[0]._replace(
        run_time=sum(run_times) if run_times else None,
        processors=max(part.processors or 0 for part in parts),
        status=parts[-1].status,
    )
