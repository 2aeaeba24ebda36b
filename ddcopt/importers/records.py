"""What every reader makes of a row of its file: a job in the file's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from ddcopt.importers.account import Account, Note
from ddcopt.problem.limits import MAX_TIME

Seconds = Decimal | int
NO_RUN_TIME: Note = ("assumed", "jobs that end when they start, kept with no work")


class Requirements(NamedTuple):
    """The job fields that decide where a job can run. Many rows share them, so they are checked once.

    The first three are pairs of a kind and its value, which are quicker to hash than a mapping.
    """

    demand: tuple[tuple[str, Decimal | int], ...]
    bandwidth: tuple[tuple[str, Decimal], ...] = ()
    requires: tuple[tuple[str, tuple[str, ...]], ...] = ()
    max_latency: Decimal | None = None
    hot_share: Decimal | None = None
    hot_access: Decimal | None = None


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
    logged: tuple[Seconds, Seconds] | None = None  # its start and end under the real scheduler
    fields: Mapping[str, Any] | None = None  # what --keep-fields asks for
    rank: int = 0  # orders the jobs of a log that arrive together; if it is 0, their names do
    checked: CheckedRequirements | None = None  # filled in by `InstanceBuilder.select`


@lru_cache(maxsize=2**13)
def plain_requirements(cores: Decimal | int, gigabytes: Decimal, gpus: Decimal | int = 0) -> Requirements:
    """The requirements of a job that states only these amounts. Equal jobs share one object."""
    demand = ("cpu", cores), ("memory", gigabytes), ("accelerator", gpus)
    return Requirements(tuple(filter(itemgetter(1), demand)))


def estimate_unlimited_jobs(kept: list[JobRecord], limits: set[Seconds], account: Account) -> None:
    """Give all jobs without a time limit one estimate: the longest of the log's `limits` and of their runs.

    With no estimate, backfilling would know the true run time of the very jobs whose users promised least.
    """
    unlimited = [record for record in kept if record.estimate is None]
    valid_limits = [limit for limit in limits if limit <= MAX_TIME]
    longest = max(valid_limits + [record.work for record in unlimited], default=0)
    for record in unlimited:
        record.estimate = longest
        account.count("assumed", f"jobs with no time limit, given an estimate of {longest:,} s")


def run_time(start: Seconds | None, end: Seconds | None, example: str, account: Account) -> Seconds | None:
    """The end less the start. A row that has no such time gives None, and is counted as dropped."""
    if start is None or end is None:
        account.count("dropped", f"rows with no {'start' if start is None else 'end'}", example)
    elif end < start:
        account.count("dropped", "rows that end before they start", example)
    else:
        return end - start
    return None
