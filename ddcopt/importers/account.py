"""What a reader hands over: a record of each job, and an account of what it dropped, assumed or rounded."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple, get_args

from ddcopt.errors import InputError
from ddcopt.formats.quantities import Clock, Seconds
from ddcopt.problem.logged import LOADS, show_shares

_Action = Literal["dropped", "unfit", "adjusted", "rounded", "merged", "assumed", "unused"]
Note = tuple[_Action, str]  # what was done, and to which rows or to what
NO_RUN_TIME: Note = ("assumed", "jobs that end when they start, kept with no work")
_EXAMPLES = 3  # rows that a note names
_UNFIT_NAMED = 1000  # jobs that fit nowhere and are named in the instance, which must stay small
_FAULTS_SHOWN = 20  # in one error
_FAULTS_COUNTED = 10_000  # after so many the file is surely of another kind, and reading stops


class Requirements(NamedTuple):
    """The job fields that decide where a job can run. Many rows share them, so they are checked once.

    The first three are pairs of a kind and its value, which are quicker to hash than a mapping.
    The demand and the bandwidth are those of all `workers` together.
    """

    demand: tuple[tuple[str, Decimal | int], ...]
    bandwidth: tuple[tuple[str, Decimal], ...] = ()
    requires: tuple[tuple[str, tuple[str, ...]], ...] = ()
    max_latency: Decimal | None = None
    hot_share: Decimal | None = None
    hot_access: Decimal | None = None
    traffic: Decimal | None = None
    cross_rack_slowdown: Decimal | None = None
    share_hosts: bool | None = None
    workers: int = 1
    may_be_uneven: bool = False  # whether the file gives only totals, so that the nodes' parts may differ


class CheckedRequirements(NamedTuple):
    """Requirements as the fields of a job, with what the options add, and the verdict on them."""

    fields: dict[str, Any]
    notes: tuple[Note, ...] = ()
    fault: str | None = None  # why no job can have them
    unfit: str | None = None  # why such a job fits nowhere


@dataclass(slots=True)
class JobRecord:
    """A job as its file has it: times are in seconds, on the file's clock."""

    row: int
    name: str
    release: Seconds | None
    work: Seconds
    requirements: Requirements
    notes: tuple[Note, ...] = ()  # counted in the account only if the job is kept
    sensitivity: Decimal | None = None
    due: Seconds | None = None
    estimate: Seconds | None = None
    weight: Decimal | int | None = None
    logged: tuple[Seconds, Seconds] | None = None  # its start and end under the real scheduler
    fields: Mapping[str, Any] | None = None  # what --keep-fields asks for
    rank: int = 0  # orders the jobs of a log that arrive together; if it is 0, their names do
    checked: CheckedRequirements | None = None  # filled in by `InstanceBuilder.select`


@lru_cache(maxsize=2**13)
def plain_requirements(cores: Decimal | int, gigabytes: Decimal, gpus: Decimal | int = 0) -> Requirements:
    """The requirements of a job that states only these amounts. Equal jobs share one object."""
    demand = ("cpu", cores), ("memory", gigabytes), ("accelerator", gpus)
    return Requirements(tuple(filter(itemgetter(1), demand)))


class Account:
    """Collects the notes of one import, and the faults of its bad rows.

    `rows` counts the rows of data read so far. `unfit` gives, by name, why a job fits nowhere.
    `clock` is the kind of the file's times, once one has been read.
    """

    def __init__(self, source: str, skip_bad_rows: bool = False) -> None:
        self.source = source
        self.skip_bad_rows = skip_bad_rows
        self.rows = 0
        self.clock: Clock | None = None
        self._counts: Counter[Note] = Counter()
        self._examples: dict[Note, list[str]] = defaultdict(list)
        self.lost_shares: dict[Note, dict[str, float]] = defaultdict(dict)  # of each of the `LOADS`
        self.unfit: dict[str, str] = {}
        self._faults: list[str] = []

    def state(self, action: _Action, what: str) -> None:
        """Note something that holds for the whole file."""
        self._counts[action, what] += 0

    def count(self, action: _Action, what: str, example: str | None = None, times: int = 1) -> None:
        """Note something that happened to a row. `what` names such rows in the plural."""
        self._counts[action, what] += times
        if example is not None and len(self._examples[action, what]) < _EXAMPLES:
            self._examples[action, what].append(example)

    def assume(self, what: str) -> None:
        """Note an assumption about the whole file."""
        self.state("assumed", what)

    def note_clock(self, clock: Clock) -> None:
        """Note the kind of a time that was read. It raises `ValueError` if earlier times were of another."""
        self.clock = self.clock or clock
        if clock != self.clock:
            raise ValueError(f"does not go with the earlier times, which are {self.clock}")

    def state_unused_columns(self, columns: list[str]) -> None:
        """Note the columns, if any, that the reader has no use for."""
        if columns:
            self.state("unused", f"the column{'s' if len(columns) > 1 else ''} {', '.join(columns)}")

    def run_time(self, start: Seconds | None, end: Seconds | None, example: str) -> Seconds | None:
        """The end less the start. A row that has no such time gives None, and is counted as dropped."""
        if start is None or end is None:
            self.count("dropped", f"rows with no {'start' if start is None else 'end'}", example)
        elif end < start:
            self.count("dropped", "rows that end before they start", example)
        else:
            return end - start
        return None

    def name_unfit(self, job: str, cause: str) -> None:
        """Keep the reason why a job fits nowhere."""
        if len(self.unfit) < _UNFIT_NAMED:
            self.unfit[job] = cause

    def reject(self, *faults: str) -> None:
        """Note one bad row. Each of its faults reads like "row 7, column 'cpu': is empty"."""
        if self.skip_bad_rows:
            self.count("dropped", "rows with a bad cell", faults[0])
            return
        self._faults += faults
        if len(self._faults) >= _FAULTS_COUNTED:
            self.raise_faults()

    def raise_faults(self) -> None:
        """Raise one `InputError` for all bad rows so far, if there are any."""
        lines = [f"{self.source}: {fault}" for fault in self._faults[:_FAULTS_SHOWN]]
        if len(self._faults) > _FAULTS_SHOWN:
            at_least = "at least " if len(self._faults) >= _FAULTS_COUNTED else ""
            lines.append(f"and {at_least}{len(self._faults) - _FAULTS_SHOWN:,} more")
        if lines:
            raise InputError("\n".join(lines))

    def notes(self) -> list[dict[str, Any]]:
        """The notes as JSON, the gravest first."""
        notes = []
        for note in sorted(self._counts, key=lambda note: get_args(_Action).index(note[0])):
            details: dict[str, Any] = {"count": self._counts[note], "examples": self._examples[note]}
            details |= {f"{load}_share": share for load, share in self.lost_shares[note].items()}
            notes.append({"action": note[0], "what": note[1]} | {k: v for k, v in details.items() if v})
        return notes


def headline(record: dict[str, Any]) -> str:
    """How many rows gave how many jobs, and with what share of each load if some was left out."""
    hours = {load: record[f"{load}s"] for load in LOADS if f"{load}s" in record}
    shares = {load: amounts["kept"] / amounts["read"] for load, amounts in hours.items()}
    rows, jobs = (f"{record[key]:,} {key[:-1] if record[key] == 1 else key}" for key in ("rows", "jobs"))
    is_partial = any(share < 1 for share in shares.values())
    return f"{record['source']}: {rows} gave {jobs}{_with_shares(shares) if is_partial else ''}"


def report_lines(record: dict[str, Any], unfit_shown: int = 10) -> list[str]:
    """The account that is stored in an instance's `meta["import"]`, as lines for people to read."""
    lines = []
    for note in record["notes"]:
        line = f"{note['action']:<9}{note['what']}"
        if "count" in note:
            line += f": {note['count']:,}"
        line += _with_shares({load: note[f"{load}_share"] for load in LOADS if f"{load}_share" in note})
        if "examples" in note:
            more = "; ..." if note["count"] > len(note["examples"]) else ""
            line += f" ({'; '.join(note['examples'])}{more})"
        lines.append(line)
    unfit = list(record.get("unfit", {}).items())
    lines += [f"{'unfit':<9}job {job} {cause}" for job, cause in unfit[:unfit_shown]]
    if len(unfit) > unfit_shown:
        lines.append(f"{'unfit':<9}more are named in the instance's meta")
    return lines


def _with_shares(shares: dict[str, float]) -> str:
    return f", with {show_shares(shares)}" if shares else ""
