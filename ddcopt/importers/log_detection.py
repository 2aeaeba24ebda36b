"""Telling a Slurm dump or an SWF log from a plain table of jobs, so that `import table` misreads neither."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice

from ddcopt.errors import InputError
from ddcopt.importers.columns import Column, plain_title
from ddcopt.importers.raw_table import RawTable, cell_text
from ddcopt.importers.slurm_values import STEP_ID

_USE_SLURM = "`ddcopt import slurm` reads the output of sacct"
_RESOURCE_TITLES = {"alloctres", "reqtres", "reqmem", "alloccpus", "allocgres"}
_SACCT_TITLES = {*_RESOURCE_TITLES, "ncpus", "elapsed", "elapsedraw", "timelimit", "exitcode", "nnodes"}
_NAMED_STEP = re.compile(r"\d+(?:[_+]\d+)?\.(?:batch|extern|interactive)")
_NEVER_RAN = {"state": ("PENDING",), "start": ("None", "Unknown")}
_SWF_HEADER = re.compile(r"(?:^|; ?)(?:MaxProcs|MaxNodes|MaxJobs|MaxRecords|UnixStartTime): *-?\d")
_SWF_JOB = re.compile(r"(?=.*-1)(?:-?[\d.]+\s+){17}-?[\d.]+")


@contextmanager
def naming_log_importers(table: RawTable, source: str) -> Iterator[None]:
    """Refuse an SWF log. If the table looks like a Slurm dump and the block fails, name `import slurm`."""
    top: list[str] = []
    with suppress(InputError):  # reading the rows raises it again
        for _, cells in islice(table.every_row(), 200):
            top.append(" ".join(map(cell_text, cells)).strip()[:1000])
    has_swf_header = any(_SWF_HEADER.search(line) for line in top)
    if any(map(_SWF_JOB.fullmatch, top)) and (has_swf_header or not table.known_titles):
        raise InputError(f"{source}: is a log in the Standard Workload Format; `ddcopt import swf` reads it")
    try:
        yield
    except InputError as error:
        if _USE_SLURM not in str(error) and (_has_sacct_header(table) or any(map(_NAMED_STEP.search, top))):
            raise InputError(f"{error}\n{_USE_SLURM}") from None
        raise


def refuse_misread_sacct(table: RawTable, found: Mapping[str, Column], is_mapped: bool, source: str) -> None:
    """Refuse a Slurm dump with rows that are no jobs, or with resources that would be left out unasked.

    `is_mapped` says that the user chose columns, and so has seen which there are.
    """
    titles = [plain_title(title) for title in table.header]
    is_sacct = _has_sacct_header(table)
    if is_sacct and not is_mapped and not _RESOURCE_TITLES.isdisjoint(titles):
        raise InputError(f"{source}: has its jobs' resources in Slurm's own columns; {_USE_SLURM}")
    id_positions = {at for at, title in enumerate(titles) if title in ("jobid", "jobidraw")}
    id_positions.add(found["name"].position if "name" in found else 0)
    state_positions = {
        at: _NEVER_RAN[title] for at, title in enumerate(titles) if is_sacct and title in _NEVER_RAN
    }
    # Elsewhere an id such as 71.0 is a job's own: it is a step only beside sacct's titles or delimiter.
    has_numbered_steps = is_sacct or (table.delimiter == "|" and not table.has_header)
    job_ids: set[str] = set()
    for row, cells in table.rows():
        for job_id in (cell_text(cells[at]) for at in id_positions if at < len(cells)):
            is_numbered_step = STEP_ID.fullmatch(job_id) and job_id.partition(".")[0] in job_ids
            if is_numbered_step or _NAMED_STEP.fullmatch(job_id):
                raise InputError(f"{source}: row {row}: {job_id!r} is a step of a Slurm job; {_USE_SLURM}")
            if has_numbered_steps:
                job_ids.add(job_id)
        if any(at < len(cells) and cells[at] in words for at, words in state_positions.items()):
            raise InputError(f"{source}: row {row} is a Slurm job that never ran; {_USE_SLURM}")


def _has_sacct_header(table: RawTable) -> bool:
    words = set(" ".join(table.header).lower().split())  # sacct's table for the screen is one column
    has_id = not words.isdisjoint(("jobid", "jobidraw"))
    return has_id and (table.delimiter == "|" or not words.isdisjoint(_SACCT_TITLES))
