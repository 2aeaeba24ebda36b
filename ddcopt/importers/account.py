"""The account that an import gives of itself: what it dropped, assumed, rounded or merged, and bad cells."""

from collections import Counter, defaultdict
from typing import Any, Literal, get_args

from ddcopt.errors import InputError
from ddcopt.problem.logged import LOADS, show_shares

Action = Literal["dropped", "unfit", "adjusted", "rounded", "merged", "assumed", "unused"]
Note = tuple[Action, str]  # what was done, and to which rows or to what
_EXAMPLES = 3
_UNFIT_NAMED = 1000
_FAULTS_SHOWN = 20
_FAULTS_COUNTED = 10_000


class Account:
    """Collects the notes of one import, and the faults of its bad rows.

    `rows` counts the rows of data read so far. `unfit` gives, by name, why a job fits nowhere.
    """

    def __init__(self, source: str, skip_bad_rows: bool = False) -> None:
        self.source = source
        self.skip_bad_rows = skip_bad_rows
        self.rows = 0
        self.counts: Counter[Note] = Counter()
        self.examples: dict[Note, list[str]] = defaultdict(list)
        self.lost_shares: dict[Note, dict[str, float]] = defaultdict(dict)  # of each of the `LOADS`
        self.unfit: dict[str, str] = {}
        self._faults: list[str] = []

    def state(self, action: Action, what: str) -> None:
        """Note something that holds for the whole file."""
        self.counts[action, what] += 0

    def count(self, action: Action, what: str, example: str | None = None, times: int = 1) -> None:
        """Note something that happened to a row. `what` names such rows in the plural."""
        self.counts[action, what] += times
        if example is not None and len(self.examples[action, what]) < _EXAMPLES:
            self.examples[action, what].append(example)

    def state_unused_columns(self, columns: list[str]) -> None:
        """Note the columns, if any, that the reader has no use for."""
        if columns:
            self.state("unused", f"the column{'s' if len(columns) > 1 else ''} {', '.join(columns)}")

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
        for note in sorted(self.counts, key=lambda note: get_args(Action).index(note[0])):
            details: dict[str, Any] = {"count": self.counts[note], "examples": self.examples[note]}
            details |= {f"{load}_share": share for load, share in self.lost_shares[note].items()}
            notes.append({"action": note[0], "what": note[1]} | {k: v for k, v in details.items() if v})
        return notes


def _with_shares(shares: dict[str, float]) -> str:
    return f", with {show_shares(shares)}" if shares else ""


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
