"""Finding the columns and the delimiter of a `sacct` dump from its first lines."""

import re
from typing import NamedTuple

from ddcopt.errors import InputError
from ddcopt.importers.columns import plain_title
from ddcopt.importers.slurm_values import JOB_ID, STEP_ID

SACCT_COMMAND = (
    "TZ=UTC SLURM_TIME_FORMAT=%s sacct -aXDP --noconvert -S FROM -E UNTIL "
    "-o JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES"
)
_DELIMITERS = "|\t;,"  # all but the first come from sacct's --delimiter, or from a spreadsheet


class SacctLayout(NamedTuple):
    """How the lines of a dump are to be split into cells."""

    titles: list[str]
    delimiter: str
    header_row: int  # 0 if there is no header
    is_quoted: bool  # sacct itself never quotes
    ends_with_delimiter: bool  # as the lines of `sacct -p` do


def find_layout(top: list[str], given_titles: list[str], source: str) -> SacctLayout:
    """The layout that the header among the lines `top` shows, or else that of `--fields`, `given_titles`."""
    delimiters = _DELIMITERS
    if given_titles:
        # Only the rows' own delimiter is tried, since a prompt may look like a header split by commas.
        delimiters = max(delimiters, key=lambda mark: len(_full_rows(top, mark, len(given_titles))))
    for delimiter in delimiters:
        for row, line in enumerate(top, 1):
            titles = [title.strip().strip('"') for title in line.split(delimiter)]
            if not is_header(titles):
                continue
            ends_with_delimiter = titles[-1] == ""
            titles = titles[:-1] if ends_with_delimiter else titles
            if given_titles and list(map(plain_title, given_titles)) != list(map(plain_title, titles)):
                raise InputError(f"{source}: its header in row {row} differs from --fields; leave that out")
            return SacctLayout(titles, delimiter, row, delimiter != "|" or '"' in line, ends_with_delimiter)
    if not is_header(given_titles):
        raise InputError(f"{source}: {_why_no_header(top, given_titles)}")
    rows = _full_rows(top, delimiter, len(given_titles))
    ends_with_delimiter = all(len(cells) > len(given_titles) and not cells[-1].strip() for cells in rows)
    return SacctLayout(given_titles, delimiter, 0, delimiter != "|", ends_with_delimiter)


def is_header(cells: list[str]) -> bool:
    """Whether a cell is the title of the job id. The first must be a title too, unlike a prompt's command."""
    names_an_id = any(plain_title(cell) in ("jobid", "jobidraw") for cell in cells)
    return names_an_id and bool(re.fullmatch(r"[\w ]*", cells[0].strip()))


def has_an_id(cells: list[str]) -> bool:
    """Whether any cell could be the id of a job or of a step."""
    return any(JOB_ID.fullmatch(cell.strip()) or STEP_ID.fullmatch(cell.strip()) for cell in cells)


def _full_rows(lines: list[str], delimiter: str, width: int) -> list[list[str]]:
    rows = (line.split(delimiter) for line in lines)
    return [cells for cells in rows if len(cells) >= width and has_an_id(cells)]


def _why_no_header(top: list[str], given_titles: list[str]) -> str:
    if given_titles:
        return "--fields must name JobID or JobIDRaw"
    if any(re.match(r"-{3,} -{3,}", line) for line in top):
        cause = "is sacct's table for the screen, which cuts long values short;"
    else:
        cause = "has no header with JobID. Name the columns, as in --fields JobID,NCPUS,Elapsed, or"
    return f"{cause} make a dump with\n  {SACCT_COMMAND}"
