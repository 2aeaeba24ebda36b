"""From a reader's records to an instance: selection, time 0, what traces lack, and jobs that fit nowhere."""

import hashlib
import heapq
import math
import warnings
from collections.abc import Iterable, Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ddcopt.errors import InputError
from ddcopt.formats.json_document import validate
from ddcopt.formats.reading import name_after
from ddcopt.importers.account import Account, Note, report_lines
from ddcopt.importers.options import ImportOptions, check_options
from ddcopt.importers.records import JobRecord, Requirements, Seconds
from ddcopt.importers.times import Clock, show_moment
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.faults import first_fault
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.infeasibility import why_unplaceable
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_JOBS
from ddcopt.problem.tables import Problem

TOO_MANY_JOBS = (
    f"has more than {MAX_JOBS:,} jobs, past the limit; take a part with --window, --jobs or --sample"
)


class RowsDropped(UserWarning):
    """An import left out rows that no option asked it to."""


class _CheckedRequirements(NamedTuple):
    fields: dict[str, Any]  # as a job has them
    notes: tuple[Note, ...] = ()
    fault: str | None = None  # why no job can have them
    unfit: str | None = None  # why such a job fits nowhere


class InstanceBuilder:
    """The steps that all importers share. A reader calls `select` on its records, and then `build`.

    Only the selected records are held, so a window of a large trace takes little memory.
    """

    def __init__(self, reader: str, source: object, options: ImportOptions) -> None:
        self.settings = check_options(options)
        self.account = Account(str(source), self.settings.skip_bad_rows)
        self.is_trace = True  # a trace's clock has an arbitrary zero, and its rows come in no useful order
        self.clock: Clock = "numbers"
        given = {key: value for key, value in options.items() if value or (key, value) == ("rebase", False)}
        self.meta: dict[str, Any] = {"reader": reader, "source": Path(str(source)).name}
        self.meta["options"] = to_jsonable_python(given, fallback=str)
        self._checked = lru_cache(maxsize=2**14)(self._check)
        self._eligible_count = 0

    def in_window(self, release: Seconds | None) -> bool:
        """Whether `--window` keeps this arrival. If not, the row is counted as dropped."""
        window = self.settings.window
        if window is None or window.start <= (release or 0) < window.end:
            return True
        self.account.count("dropped", "rows that arrive outside --window")
        return False

    def select(self, records: Iterable[JobRecord], datacenter: Datacenter) -> list[JobRecord]:
        """The records that fit the data centre and that the options keep, in the instance's order."""
        settings = self.settings
        for kind in settings.bandwidth.keys() - {pool.kind for pool in datacenter.pools} - {"memory"}:
            raise InputError(f"--bandwidth {kind}: the data centre has no {kind} pool")
        self._problem = Problem(Instance(datacenter=datacenter))
        eligible = self._eligible(records)
        wanted = min(settings.jobs or settings.sample or MAX_JOBS + 1, MAX_JOBS + 1)
        if settings.jobs:
            kept = heapq.nsmallest(wanted, eligible, key=_arrival)
        elif settings.sample:
            kept = heapq.nsmallest(wanted, eligible, key=lambda record: self._draw("sample", record))
        else:
            kept = list(islice(eligible, wanted))
        self.account.raise_faults()
        if len(kept) > MAX_JOBS:
            raise InputError(f"{self.account.source}: {TOO_MANY_JOBS}")
        option = "--jobs" if settings.jobs else "--sample"
        passed_over = self._eligible_count - len(kept)
        if passed_over:
            self.account.count("dropped", f"rows not taken by {option}", times=passed_over)
        elif len(kept) < wanted <= MAX_JOBS:
            self.account.state("adjusted", f"{option} asks for {wanted:,} jobs, and there are {len(kept):,}")
        return sorted(kept, key=_arrival if self.is_trace else lambda record: record.row)

    def build(self, kept: list[JobRecord], datacenter: Datacenter) -> Instance:
        """The instance of the selected records, with the account in its `meta["import"]`."""
        account, settings = self.account, self.settings
        if not kept:
            what = f"none of its {account.rows:,} rows is left as a job" if account.rows else "has no rows"
            raise InputError(self._report(what, account.notes()))
        window_clocks = settings.window.clocks if settings.window else set()
        for clock in window_clocks - {self.clock, None}:
            mismatch = f"its times are {self.clock}, and those of --window are {clock}"
            raise InputError(f"{account.source}: {mismatch}")
        origin, names = self._origin(kept), {record.name for record in kept}
        jobs = [self._job(record, origin, names) for record in kept]
        self._state_assumptions(kept)
        notes = account.notes()
        self.meta |= {"rows": account.rows, "jobs": len(jobs), "notes": notes}
        if account.unfit:
            self.meta["unfit"] = account.unfit
        document = {"name": settings.name or name_after(account.source), "tick": settings.tick}
        document |= {"meta": {"import": self.meta}, "datacenter": datacenter, "jobs": jobs}
        instance = validate(Instance, document, account.source)
        # A note that names an option is about rows that the caller chose to leave out.
        lost = [note for note in notes if note["action"] in ("dropped", "unfit") and "--" not in note["what"]]
        if lost:
            report = self._report("see the instance's meta['import'] for the whole account", lost)
            warnings.warn(report, RowsDropped, stacklevel=3)
        return instance

    def _report(self, heading: str, notes: list[dict[str, Any]]) -> str:
        lines = report_lines({"notes": notes, "unfit": self.account.unfit}, unfit_shown=3)
        return "\n  ".join([f"{self.account.source}: {heading}", *lines])

    def _eligible(self, records: Iterable[JobRecord]) -> Iterator[JobRecord]:
        account, longest = self.account, self.settings.max_duration
        for record in records:
            checked = self._checked(record.requirements)
            if checked.fault:
                account.reject(f"row {record.row}: {checked.fault}")
                continue
            if longest is not None and record.work > longest:
                if not self.settings.clip:
                    account.count("dropped", "jobs that run longer than --max-duration", record.name)
                    continue
                clipped: Note = ("adjusted", "jobs cut short at --max-duration")
                record = record._replace(work=longest, notes=(*record.notes, clipped))
            if checked.unfit and not self.settings.keep_unfit:
                account.count("dropped", "jobs that fit nowhere")
                account.name_unfit(record.name, checked.unfit)
                continue
            self._eligible_count += 1
            yield record

    def _check(self, requirements: Requirements) -> _CheckedRequirements:
        """Fill in what the options add, and try the requirements on a job."""
        settings, demand = self.settings, requirements.demand
        fields = {key: value for key, value in requirements._asdict().items() if value is not None}
        if settings.max_latency is not None and demand.get("memory"):
            fields.setdefault("max_latency", settings.max_latency)
        if settings.bandwidth and demand.get("cpu"):
            rates = {kind: rate * demand[kind] for kind, rate in settings.bandwidth.items() if kind in demand}
            fields["bandwidth"] = rates | dict(requirements.bandwidth)
        try:
            job = Job.model_validate({"name": "job", "work": 0} | fields, context=[])  # [] mutes rounding
        except ValidationError as error:
            return _CheckedRequirements({}, fault=first_fault(error))
        notes: list[Note] = []
        for field, label in (("demand", ""), ("bandwidth", " bandwidth")):
            for kind, amount in getattr(job, field).items():
                if amount != fields[field][kind]:
                    notes.append(("rounded", f"jobs whose {kind}{label} was rounded up to a thousandth"))
        exact = {key: getattr(job, key) for key in fields if getattr(job, key) != {}}
        return _CheckedRequirements(exact, tuple(notes), unfit=why_unplaceable(self._problem, job))

    def _draw(self, purpose: str, record: JobRecord) -> int:
        """A random number that follows from the seed and the job's name, whatever else is in the file."""
        text = f"{purpose} {self.settings.seed} {record.name}".encode(errors="replace")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())

    def _origin(self, kept: list[JobRecord]) -> Seconds:
        """The moment on the file's clock that becomes time 0."""
        account, settings = self.account, self.settings
        releases = [record.release for record in kept if record.release is not None]
        if not releases and self.clock != "numbers":
            raise InputError(f"{account.source}: due has timestamps, so a release or start column is needed")
        first, rebase = min(releases, default=0), settings.rebase
        if rebase is None:
            rebase = self.is_trace or self.clock != "numbers" or settings.window is not None or first < 0
        if first < 0 and self.clock == "numbers":
            outcome = "time 0 moves back to the first" if rebase else "released at 0"
            early = sum(release < 0 for release in releases)
            account.count("adjusted", f"jobs that arrive before time 0 ({outcome})", times=early)
        if rebase and first:
            moment = show_moment(Decimal(first), self.clock)
            account.state("adjusted", f"time 0 is the first arrival, {moment} in the file")
        elif not settings.batch and len(releases) == len(kept) and first > max(job.work for job in kept):
            wait = f"nothing arrives before {first} s, and that wait shrinks every gap; --rebase removes it"
            account.state("assumed", wait)
        return first if rebase else 0

    def _job(self, record: JobRecord, origin: Seconds, names: set[str]) -> dict[str, Any]:
        """The fields of a job, with its times in ticks from `origin`."""
        account, settings = self.account, self.settings
        checked = self._checked(record.requirements)
        for action, what in record.notes + checked.notes:
            account.count(action, what)
        if checked.unfit:
            account.count("unfit", "jobs kept that fit nowhere, so that the instance is infeasible")
            account.name_unfit(record.name, checked.unfit)
        job: dict[str, Any] = {"name": record.name, "work": self._ticks(record.work, "work")} | checked.fields
        arrival = 0 if record.release is None else max(0, record.release - origin)
        if arrival and not settings.batch:
            job["release"] = math.ceil(arrival / settings.tick)
            if job["release"] * settings.tick != arrival:
                account.count("rounded", "jobs whose release was rounded up to a whole tick")
        if record.due is not None:
            if record.due < origin:
                account.count("adjusted", "jobs due before time 0, now due at 0", record.name)
            job["due"] = self._ticks(max(0, record.due - origin), "due time", "down")
        if record.estimate is not None:
            job["estimate"] = self._ticks(record.estimate, "estimate")
        if record.sensitivity is not None:
            job["sensitivity"] = record.sensitivity / settings.tick
        elif settings.slowdown is not None and "memory" in job.get("demand", ()):
            low, high = settings.slowdown
            loss_per_100_ns = low + (high - low) * (self._draw("slowdown", record) % 1001) / 1000
            job["sensitivity"] = job["work"] * loss_per_100_ns / 100
        if record.after:
            job["after"] = [name for name in record.after if name in names]
            if len(job["after"]) < len(record.after):
                account.count("adjusted", "jobs that no longer wait for a dropped job", record.name)
        return job

    def _ticks(self, seconds: Seconds, field: str, direction: str = "up") -> Seconds:
        if self.settings.tick == 1:
            return seconds
        ticks = seconds / self.settings.tick
        if ticks.adjusted() >= 20:
            return ticks  # too long to round; the limit on times refuses it
        rounded = ticks.quantize(THOUSANDTH, ROUND_CEILING if direction == "up" else ROUND_FLOOR)
        if rounded != ticks:
            what = f"jobs whose {field} was rounded {direction} to a thousandth of a tick"
            self.account.count("rounded", what)
        return rounded

    def _state_assumptions(self, kept: list[JobRecord]) -> None:
        settings, assume = self.settings, partial(self.account.state, "assumed")
        if settings.batch:
            assume("every job is released at 0 (--batch)")
        if settings.slowdown is not None:
            span = " to ".join(dict.fromkeys(f"{float(end):.2%}" for end in settings.slowdown))
            assume(f"a job without a sensitivity loses {span} of its work for each 100 ns of latency")
        elif all(record.sensitivity is None for record in kept):
            assume("memory latency slows no job; --slowdown sets that")
        if settings.max_latency is not None:
            assume(f"a job without a latency limit accepts {settings.max_latency} ns")
        for kind, rate in settings.bandwidth.items():
            assume(f"a job without a {kind} bandwidth needs {rate} Gb/s for each unit of {kind}")
        if not settings.bandwidth and not any(record.requirements.bandwidth for record in kept):
            assume("no job needs bandwidth; --bandwidth sets that")


def _arrival(record: JobRecord) -> tuple[Seconds, int]:
    return record.release or 0, record.row
