"""From a reader's rows to an instance: selection, the clock, what traces lack, and jobs that fit nowhere."""

import hashlib
import heapq
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from frozendict import frozendict
from pydantic import ValidationError

from ddcopt.errors import InputError
from ddcopt.formats.json_document import validate
from ddcopt.formats.reading import name_after
from ddcopt.importers.account import Account, Action, report_lines
from ddcopt.importers.options import Settings
from ddcopt.importers.times import Clock, show_moment
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.infeasibility import why_unplaceable
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_JOBS
from ddcopt.problem.tables import Problem

Seconds = Decimal | int


class RowsDropped(UserWarning):
    """An import left out rows that no option asked it to."""


class Needs(NamedTuple):
    """The fields that decide where a job can run. Many rows share them, so they are checked once."""

    demand: Mapping[str, Decimal]  # frozen, like the next two
    bandwidth: Mapping[str, Decimal] = frozendict()
    requires: Mapping[str, tuple[str, ...]] = frozendict()
    max_latency: Decimal | None = None
    hot_share: Decimal | None = None
    hot_access: Decimal | None = None


class Row(NamedTuple):
    """A job as its file has it: times in seconds, on the file's clock."""

    number: int
    name: str
    release: Seconds | None
    work: Seconds
    needs: Needs
    sensitivity: Decimal | None = None
    due: Seconds | None = None
    after: tuple[str, ...] = ()
    changes: tuple[tuple[Action, str], ...] = ()  # counted only if the row is kept
    estimate: Seconds | None = None


class _Checked(NamedTuple):
    fields: dict[str, Any]
    rounded: tuple[str, ...]
    fault: str | None = None
    unfit: str | None = None


class Assembly:
    """Holds only the rows that it keeps, so that a window of a large trace takes little memory."""

    def __init__(self, reader: str, account: Account, settings: Settings, datacenter: Datacenter) -> None:
        self.reader, self.account, self.settings, self.datacenter = reader, account, settings, datacenter
        self.fit_on = datacenter
        self.is_trace = True  # its clock has an arbitrary zero and its rows come in no useful order
        self.clock: Clock = "numbers"
        self.record: dict[str, Any] = {}  # the reader's own entries in meta
        self._checked = lru_cache(maxsize=2**14)(self._check)
        kinds = {pool.kind for pool in datacenter.pools}
        for kind in settings.bandwidth.keys() - kinds - {"memory"}:
            raise InputError(f"--bandwidth {kind}: the data centre has no {kind} pool")

    def in_window(self, release: Seconds | None) -> bool:
        """A reader may ask before it reads the rest of a row. A no is counted."""
        window = self.settings.window
        if window is None or window[0] <= (release or 0) < window[1]:
            return True
        self.account.count("dropped", "rows that arrive outside --window")
        return False

    def select(self, rows: Iterable[Row]) -> list[Row]:
        self._problem = Problem(Instance(datacenter=self.fit_on))
        settings, self._eligible_count = self.settings, 0
        wanted = min(settings.jobs or settings.sample or MAX_JOBS + 1, MAX_JOBS + 1)
        if settings.jobs:
            kept = heapq.nsmallest(wanted, self._eligible(rows), key=_arrival)
        elif settings.sample:
            kept = heapq.nsmallest(wanted, self._eligible(rows), key=lambda row: self._draw("sample", row))
        else:
            kept = list(islice(self._eligible(rows), wanted))
        self.account.raise_faults()
        if len(kept) > MAX_JOBS:
            raise too_many_jobs(self.account.source)
        option = "--jobs" if settings.jobs else "--sample"
        if passed_over := self._eligible_count - len(kept):
            self.account.count("dropped", f"rows not taken by {option}", times=passed_over)
        elif wanted <= MAX_JOBS and len(kept) < wanted:
            self.account.state("adjusted", f"{option} asks for {wanted:,} jobs, and there are {len(kept):,}")
        return sorted(kept, key=_arrival if self.is_trace else lambda row: row.number)

    def instance(self, kept: list[Row]) -> Instance:
        account, settings = self.account, self.settings
        if not kept:
            causes = report_lines({"notes": account.notes(), "unfit": account.unfit}, unfit_shown=3)
            what = f"none of its {account.rows:,} rows is left as a job" if account.rows else "has no rows"
            raise InputError("\n  ".join([f"{account.source}: {what}", *causes]))
        for clock in settings.window_clocks - {self.clock}:
            raise InputError(
                f"{account.source}: its times are {self.clock}, and those of --window are {clock}"
            )
        origin = self._origin(kept)
        names = {row.name for row in kept}
        jobs = [self._job(row, origin, names) for row in kept]
        self._state_assumptions(kept)
        record: dict[str, Any] = {
            "reader": self.reader,
            "source": Path(account.source).name,
            "options": settings.record,
        }
        record |= self.record | {"rows": account.rows, "jobs": len(jobs), "notes": account.notes()}
        if account.unfit:
            record["unfit"] = account.unfit
        document = {
            "name": settings.name or name_after(account.source),
            "tick": settings.tick,
            "meta": {"import": record},
            "datacenter": self.datacenter,
            "jobs": jobs,
        }
        instance = validate(Instance, document, account.source)
        # A note that names an option is about rows that the caller chose to leave out.
        lost = [n for n in record["notes"] if n["action"] in ("dropped", "unfit") and "--" not in n["what"]]
        if lost:
            lines = report_lines({"notes": lost, "unfit": account.unfit}, unfit_shown=3)
            heading = f"{account.source}: see the instance's meta['import'] for the whole account"
            warnings.warn("\n  ".join([heading, *lines]), RowsDropped, stacklevel=4)
        return instance

    def _eligible(self, rows: Iterable[Row]) -> Iterator[Row]:
        account, longest = self.account, self.settings.max_duration
        for row in rows:
            checked = self._checked(row.needs)
            if checked.fault:
                account.reject([f"row {row.number}: {checked.fault}"])
                continue
            if longest is not None and row.work > longest:
                if not self.settings.clip:
                    account.count("dropped", "jobs that run longer than --max-duration", row.name)
                    continue
                row = row._replace(work=longest, changes=(*row.changes, _CLIPPED))
            if checked.unfit and not self.settings.keep_unfit:
                account.count("dropped", "jobs that fit nowhere")
                account.name_unfit(row.name, checked.unfit)
                continue
            self._eligible_count += 1
            yield row

    def _check(self, needs: Needs) -> _Checked:
        settings, demand = self.settings, needs.demand
        fields = {key: value for key, value in needs._asdict().items() if value is not None}
        if settings.max_latency is not None and demand.get("memory"):
            fields.setdefault("max_latency", settings.max_latency)
        if settings.bandwidth and demand.get("cpu"):
            rates = {kind: rate * demand[kind] for kind, rate in settings.bandwidth.items() if kind in demand}
            fields["bandwidth"] = rates | dict(needs.bandwidth)
        messages: list[str] = []
        try:
            job = Job.model_validate({"name": "job", "work": 0} | fields, context=messages)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            return _Checked({}, (), f"{place} {fault['msg'].removeprefix('Value error, ')}".strip())
        rounded = tuple(
            f"jobs whose {kind}{what} was rounded up to a thousandth"
            for field, what in (("demand", ""), ("bandwidth", " bandwidth"))
            for kind, amount in getattr(job, field).items()
            if amount != fields[field][kind]
        )
        exact = {key: getattr(job, key) for key in fields if getattr(job, key) != {}}
        return _Checked(exact, rounded, unfit=why_unplaceable(self._problem, job))

    def _draw(self, purpose: str, row: Row) -> int:
        """A random number that follows from the seed and the name, whatever else is in the file."""
        text = f"{purpose} {self.settings.seed} {row.name}".encode(errors="replace")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())

    def _origin(self, kept: list[Row]) -> Seconds:
        """The moment on the file's clock that becomes time 0."""
        account, settings = self.account, self.settings
        releases = [row.release for row in kept if row.release is not None]
        if not releases and self.clock != "numbers":
            raise InputError(f"{account.source}: due has timestamps, so a release or start column is needed")
        first = min(releases, default=0)
        rebase = settings.rebase
        if rebase is None:
            rebase = self.is_trace or self.clock != "numbers" or settings.window is not None or first < 0
        if early := sum(release < 0 for release in releases if self.clock == "numbers"):
            outcome = "time 0 moves back to the first" if rebase else "released at 0"
            account.count("adjusted", f"jobs that arrive before time 0 ({outcome})", times=early)
        if rebase and first:
            moment = show_moment(Decimal(first), self.clock)
            account.state("adjusted", f"time 0 is the first arrival, {moment} in the file")
        elif not settings.batch and len(releases) == len(kept) and first > max(row.work for row in kept):
            account.state(
                "assumed",
                f"nothing arrives before {first} s, and that wait shrinks every gap; --rebase removes it",
            )
        return first if rebase else 0

    def _job(self, row: Row, origin: Seconds, names: set[str]) -> dict[str, Any]:
        account, settings = self.account, self.settings
        checked = self._checked(row.needs)
        for action, what in (*row.changes, *(("rounded", what) for what in checked.rounded)):
            account.count(action, what)
        if checked.unfit:
            account.count("unfit", "jobs kept that fit nowhere, so that the instance is infeasible")
            account.name_unfit(row.name, checked.unfit)
        work = self._ticks(
            row.work, ROUND_CEILING, "jobs whose work was rounded up to a thousandth of a tick"
        )
        job: dict[str, Any] = {"name": row.name, "work": work} | checked.fields
        arrival = 0 if row.release is None else max(0, row.release - origin)
        if arrival and not settings.batch:
            job["release"] = math.ceil(arrival / settings.tick)
            if job["release"] * settings.tick != arrival:
                account.count("rounded", "jobs whose release was rounded up to a whole tick")
        if row.due is not None:
            if row.due < origin:
                account.count("adjusted", "jobs due before time 0, now due at 0", row.name)
            what = "jobs whose due time was rounded down to a thousandth of a tick"
            job["due"] = self._ticks(max(0, row.due - origin), ROUND_FLOOR, what)
        if row.estimate is not None:
            what = "jobs whose estimate was rounded up to a thousandth of a tick"
            job["estimate"] = self._ticks(row.estimate, ROUND_CEILING, what)
        if row.sensitivity is not None:
            job["sensitivity"] = row.sensitivity / settings.tick
        elif settings.slowdown is not None and "memory" in job.get("demand", ()):
            low, high = settings.slowdown
            job["sensitivity"] = (
                work * (low + (high - low) * (self._draw("slowdown", row) % 1001) / 1000) / 100
            )
        if row.after:
            job["after"] = [name for name in row.after if name in names]
            if len(job["after"]) < len(row.after):
                account.count("adjusted", "jobs that no longer wait for a dropped job", row.name)
        return job

    def _ticks(self, seconds: Seconds, rounding: str, what: str) -> Seconds:
        if self.settings.tick == 1:
            return seconds
        ticks = seconds / self.settings.tick
        if ticks.adjusted() < 20 and (rounded := ticks.quantize(THOUSANDTH, rounding)) != ticks:
            self.account.count("rounded", what)
            return rounded
        return ticks

    def _state_assumptions(self, kept: list[Row]) -> None:
        settings = self.settings
        said = []
        if settings.batch:
            said.append("every job is released at 0 (--batch)")
        if settings.slowdown is not None:
            span = " to ".join(dict.fromkeys(f"{float(end):.2%}" for end in settings.slowdown))
            said.append(f"a job without a sensitivity loses {span} of its work for each 100 ns of latency")
        elif all(row.sensitivity is None for row in kept):
            said.append("memory latency slows no job; --slowdown sets that")
        if settings.max_latency is not None:
            said.append(f"a job without a latency limit accepts {settings.max_latency} ns")
        for kind, rate in settings.bandwidth.items():
            said.append(f"a job without a {kind} bandwidth needs {rate} Gb/s for each unit of {kind}")
        if not settings.bandwidth and not any(row.needs.bandwidth for row in kept):
            said.append("no job needs bandwidth; --bandwidth sets that")
        for sentence in said:
            self.account.state("assumed", sentence)


_CLIPPED: tuple[Action, str] = ("adjusted", "jobs cut short at --max-duration")


def too_many_jobs(source: object) -> InputError:
    return InputError(
        f"{source}: has more than {MAX_JOBS:,} jobs, past the limit; "
        "take a part with --window, --jobs or --sample"
    )


def _arrival(row: Row) -> tuple[Seconds, int]:
    return row.release or 0, row.number
