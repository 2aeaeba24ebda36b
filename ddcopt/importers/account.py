"""The account that an import gives of itself: what it dropped, assumed, rounded or merged, and bad cells."""

from collections import Counter, defaultdict
from typing import Any, Literal

from ddcopt.errors import InputError

Action = Literal["dropped", "adjusted", "rounded", "merged", "assumed", "unused", "unfit"]
_ORDER = ("dropped", "unfit", "adjusted", "rounded", "merged", "assumed", "unused")
_EXAMPLES = 3
_UNFIT_NAMED = 1000
_FAULTS_SHOWN = 20
_FAULTS_COUNTED = 10_000


class Account:
    def __init__(self, source: str, skip_bad_rows: bool = False) -> None:
        self.source = source
        self.skip_bad_rows = skip_bad_rows
        self.rows = 0
        self.counts: Counter[tuple[Action, str]] = Counter()
        self.examples: dict[tuple[Action, str], list[str]] = defaultdict(list)
        self.unfit: dict[str, str] = {}
        self._faults: list[str] = []

    def state(self, action: Action, what: str) -> None:
        """Something that holds for the whole file."""
        self.counts[action, what] += 0

    def count(self, action: Action, what: str, example: str | None = None, times: int = 1) -> None:
        """Something that happened to a row. `what` names such rows in the plural."""
        self.counts[action, what] += times
        if example is not None and len(examples := self.examples[action, what]) < _EXAMPLES:
            examples.append(example)

    def name_unfit(self, job: str, cause: str) -> None:
        if len(self.unfit) < _UNFIT_NAMED:
            self.unfit[job] = cause

    def reject(self, faults: list[str]) -> None:
        """One row, with each of its faults as "row 7, column 'cpu': ..."."""
        if self.skip_bad_rows:
            self.count("dropped", "rows with a bad cell", faults[0])
            return
        self._faults += faults
        if len(self._faults) >= _FAULTS_COUNTED:
            self.raise_faults()

    def raise_faults(self) -> None:
        if not self._faults:
            return
        lines = [f"{self.source}: {fault}" for fault in self._faults[:_FAULTS_SHOWN]]
        if (more := len(self._faults) - _FAULTS_SHOWN) > 0:
            lines.append(f"and {'at least ' * (len(self._faults) >= _FAULTS_COUNTED)}{more:,} more")
        raise InputError("\n".join(lines))

    def notes(self) -> list[dict[str, Any]]:
        return [
            {"action": action, "what": what}
            | ({"count": count} if count else {})
            | ({"examples": examples} if (examples := self.examples.get((action, what))) else {})
            for (action, what), count in sorted(self.counts.items(), key=lambda e: _ORDER.index(e[0][0]))
        ]


def report_lines(record: dict[str, Any], unfit_shown: int = 10) -> list[str]:
    """The account in `meta["import"]`, for people."""
    lines = []
    for note in record["notes"]:
        line = f"{note['action']:<9}{note['what']}"
        if "count" in note:
            line += f": {note['count']:,}"
        if examples := note.get("examples"):
            line += f" ({'; '.join(examples)}{'; ...' * (note['count'] > len(examples))})"
        lines.append(line)
    unfit = list(record.get("unfit", {}).items())
    lines += [f"{'unfit':<9}job {job} {cause}" for job, cause in unfit[:unfit_shown]]
    if len(unfit) > unfit_shown:
        lines.append(f"{'unfit':<9}more are named in the instance's meta")
    return lines
