"""A table of jobs: CSV, TSV, a workbook or a DataFrame."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import FileFault, InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.quantities import Seconds
from ddcopt.importers.account import NO_RUN_TIME, Account, JobRecord, Note, Requirements
from ddcopt.importers.assembly import InstanceBuilder, importing
from ddcopt.importers.cells import CellReader, RowValues, split_list
from ddcopt.importers.options import GANG_FIELDS, names_in
from ddcopt.importers.raw_table import (
    SCOPE,
    Column,
    ColumnFinder,
    RawTable,
    cell_text,
    list_titles,
    plain_titles,
    read_table,
    short_name,
)
from ddcopt.importers.sacct_dump import STEP_ID
from ddcopt.problem.instance import Instance
from ddcopt.problem.topology import in_kind_order

if TYPE_CHECKING:
    import pandas as pd

_USE_SLURM = "`ddcopt import slurm` reads the output of sacct"
_RESOURCE_TITLES = {"alloctres", "reqtres", "reqmem", "alloccpus", "allocgres"}
_SACCT_TITLES = {*_RESOURCE_TITLES, "ncpus", "elapsed", "elapsedraw", "timelimit", "exitcode", "nnodes"}
_NAMED_STEP = re.compile(r"\d+(?:[_+]\d+)?\.(?:batch|extern|interactive)")
_NEVER_RAN = {"state": ("PENDING",), "start": ("None", "Unknown")}
_SWF_HEADER = re.compile(r"(?:^|; ?)(?:MaxProcs|MaxNodes|MaxJobs|MaxRecords|UnixStartTime): *-?\d")
_SWF_JOB = re.compile(r"(?=.*-1)(?:-?[\d.]+\s+){17}-?[\d.]+")
_OPTIONAL_FIELDS = ("sensitivity", "due", "estimate", "weight")  # in the order of `JobRecord`
_PLACING_FIELDS = ("max_latency", "hot_share", "hot_access", "share_hosts", *GANG_FIELDS)
_KIND_GROUPS = ("demand", "bandwidth", "requires")  # the job fields that have a value for each kind


def import_table(
    table: "PathLike | pd.DataFrame",
    datacenter: DatacenterSource,
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str | float] | None = None,
    amounts: str | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Instance:
    """An instance with one job for each row. `meta["import"]` says what was dropped, assumed or rounded.

    Args:
        table: a .csv, .tsv or .xlsx file, or a DataFrame.
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`.
        columns: by job field, the title of its column, as in {"work": "duration_s"}.
        units: by job field, the unit of bare numbers or their factor, as in {"memory": "MiB", "cpu": 0.01}.
        amounts: whether amounts beside a column of workers are for "each" or in "total", where their titles
            do not say. Kinds may differ, as in "cpu=total,memory=each".
        sheet, delimiter, decimal, date_order, header_row, encoding: settle what a file leaves open.
        options: those of every importer, such as `jobs`, `window` and `tick`.
    """
    if not isinstance(table, str | os.PathLike) and not hasattr(table, "itertuples"):
        raise InputError(f"the table must be a file's path or a DataFrame, not a {type(table).__name__}")
    source = "DataFrame" if hasattr(table, "itertuples") else table
    with importing("table", source, datacenter, options) as builder:
        account = builder.account
        finder = ColumnFinder({pool.kind for pool in builder.datacenter.pools}, columns or {}, units or {})
        raw = read_table(table, finder.count_titles, account, sheet, delimiter, header_row, encoding)
        with _naming_log_importers(raw):
            found = _usable(finder.find(raw.header, account), raw, account)
            _refuse_misread_sacct(raw, found, bool(columns))
            _list_unused(raw, found, finder, account)
            builder.ignore_option = "--column {}="
            builder.is_trace = "start" in found and not {"work", "release"} <= found.keys()
            builder.has_names = "name" in found
            builder.meta["columns"] = {short_name(field): column.title for field, column in found.items()}
            cells = CellReader(raw, found, account, decimal, date_order, builder.options.time_zone)
            without_cores = finder.mapped.get("demand.cpu") == ""
            reader = _JobReader(cells, builder, without_cores, _scopes(found, amounts, account))
            kept = builder.select(reader.records())
            if kept and not reader.has_demand and not without_cores:
                raise FileFault(
                    "no column holds a demand, so no job would ever wait; name one, as in "
                    f"--column cpu=TITLE, or allow that with --column cpu=\n{list_titles(raw.header)}"
                )
        builder.predecessors = reader.predecessors(kept)
        if account.clock == "timestamps":
            account.assume("the clocks never change; --time-zone allows for daylight saving time")
        return builder.build(kept)


def _usable(found: dict[str, Column], raw: RawTable, account: Account) -> dict[str, Column]:
    if "start" not in found:
        found.pop("end", None)
    if "work" not in found and "end" not in found:
        raise FileFault(
            f"no column holds the work; name one with --column work=TITLE, or two with "
            f"--column start=TITLE --column end=TITLE\n{list_titles(raw.header)}"
        )
    if "start" in found and "release" not in found:
        account.assume("a job is released when it started")
    if raw.has_header and raw.header_row and not raw.known_titles:
        account.assume(f"row {raw.header_row} is the header; --header-row 0 says that there is none")
    if "name" not in found:
        account.assume("no column holds names, so the jobs are j1, j2, ... in the table's order")
    # The first time that is read sets the table's clock, so the release goes first.
    return dict(sorted(found.items(), key=lambda item: item[0] in ("start", "end")))


def _list_unused(raw: RawTable, found: dict[str, Column], finder: ColumnFinder, account: Account) -> None:
    used = {column.position for column in found.values()}
    unused = [
        repr(title[:60]) + finder.hint_for(title, found)
        for position, title in enumerate(raw.header)
        if title and position not in used
    ]
    titled = {position for position, title in enumerate(raw.header) if title}
    if len(titled | used) < len(raw.header) or not raw.delimiter:
        filled: set[int] = set()
        for _, cells in raw.rows():
            filled.update(position for position, cell in enumerate(cells) if cell != "")
        unused += [f"#{position + 1} (no title)" for position in sorted(filled - titled - used)]
    account.state_unused_columns(unused)


def _scopes(found: dict[str, Column], option: str | None, account: Account) -> dict[str, str | None]:
    """By field with an amount, whether it is for "each" worker or a "total"; None if nothing says so."""
    if "workers" not in found:
        if option:
            raise FileFault("--amounts: no column holds workers; name one with --column workers=TITLE")
        return {}
    fields = [field for field in found if field.startswith(("demand.", "bandwidth."))]
    given: dict[str, str] = {}
    for item in names_in(option):
        name, _, scope = item.rpartition("=")
        if scope not in ("each", "total") or name not in ("", *map(short_name, fields)):
            example = ",".join(f"{short_name(field)}=each" for field in fields)
            raise InputError(f"--amounts must be each, total, or a list such as {example}, not {item!r}")
        given[name] = scope
    scopes = {}
    for field in fields:
        title = found[field].title
        words = SCOPE.search(title)
        scopes[field] = given.get(short_name(field)) or (words.lastgroup if words else given.get(""))
        if scopes[field]:
            whose = "for each worker" if scopes[field] == "each" else "for all of a job's workers together"
            account.assume(f"the column {title!r} is {whose}; --amounts changes that")
    return scopes


class _JobReader:
    """Makes a job record of each row's values."""

    def __init__(
        self, cells: CellReader, builder: InstanceBuilder, without_cores: bool, scopes: dict[str, str | None]
    ) -> None:
        self.scopes = scopes
        self.cells = cells
        self.builder = builder
        self.account = builder.account
        self.has_demand = False  # in any row so far
        self.row_of_name: dict[str, int] = {}
        self.names: set[str] = set()  # those of bad rows too
        self.after_cells: dict[str, Any] = {}  # by job name
        self.labels = {label for pool in builder.datacenter.pools for label in pool.labels}
        self.kinds = {
            group: in_kind_order(
                field.partition(".")[2] for field in cells.columns if field.startswith(group + ".")
            )
            for group in _KIND_GROUPS
        }
        # A server's own GPUs serve only the jobs on its cores, so a job with GPUs needs some.
        has_hosts = any(pool.kind == "cpu" for pool in builder.datacenter.pools)
        self.assumes_cores = has_hosts and not without_cores and "accelerator" in self.kinds["demand"]
        if self.assumes_cores:
            self.kinds["demand"] = in_kind_order({"cpu", *self.kinds["demand"]})
        self._demand_fields = {f"demand.{kind}": kind for kind in self.kinds["demand"]}
        self._placing_fields = [f"{group}.{kind}" for group, kinds in self.kinds.items() for kind in kinds]
        self._placing_fields += [field for field in (*_PLACING_FIELDS, "workers") if field in cells.columns]

    def records(self) -> Iterator[JobRecord]:
        ranks = {} if self.builder.has_names else self.cells.ranks()
        requirements_of = lru_cache(maxsize=2**13)(self._make_requirements)  # equal jobs share one object
        for row, name, values in self._uniquely_named_rows():
            never_started = "start" in self.cells.remove_placeholders(values)
            self.cells.settle_repeated_hour(values)
            release = values.get("release", values.get("start"))
            if not self.builder.in_window(release):
                continue
            if never_started:
                self.account.count("dropped", "jobs that never started, with a start of 0 among dates", name)
            elif fault := self.cells.disagreement(values):
                self.account.reject(f"row {row}: {fault}")
            elif (work := self._work(name, values)) is not None:
                notes = self._add_up_workers(row, values) + self._assume_cores(values)
                notes += self._assume_weight(values) + self._notes(values, work)
                optional: Any = map(values.get, _OPTIONAL_FIELDS)
                requirements = requirements_of(*map(values.get, self._placing_fields))
                record = JobRecord(row, name, release, work, requirements, notes, *optional)
                record.rank = ranks.get(row, 0)
                yield record

    def _uniquely_named_rows(self) -> Iterator[tuple[int, str, RowValues]]:
        columns = self.cells.columns
        # Beside the work and the release, the start and the end serve only as a check.
        checks = ("end", "start") if "release" in columns else ("end",)
        rows = self.cells.rows(("name", "work"), self._note_job, checks if "work" in columns else ())
        if self.account.skip_bad_rows and "name" in columns:
            # Which row keeps a repeated name must not depend on the order of rows.
            rows = iter(sorted(rows, key=lambda item: (item[1].get("release", 0), repr(item[1]))))
        for row, values in rows:
            name = self._note_job(values)
            self.has_demand = self.has_demand or any(map(values.get, self._demand_fields))
            if "estimate" in values:
                self.builder.time_limits.add(values["estimate"])
            if self.row_of_name.setdefault(name, row) == row:
                yield row, name, values
            else:
                self.account.reject(
                    f"row {row}, column {columns['name'].title!r}: {name!r} is also the name in "
                    f"row {self.row_of_name[name]}; --column name= numbers the jobs instead"
                )

    def _work(self, name: str, values: RowValues) -> Seconds | None:
        work: Seconds | None = values.get("work")
        return self.account.run_time(values.get("start"), values.get("end"), name) if work is None else work

    def _add_up_workers(self, row: int, values: RowValues) -> tuple[Note, ...]:
        """Make the row's amounts those of all its workers together."""
        workers = values.get("workers")
        if not workers and "workers" in self.cells.columns:
            return (("assumed", "jobs with no count of workers, given one"),)
        for field, scope in self.scopes.items():
            if scope == "each" and field in values:
                values[field] *= workers
            elif scope is None and workers != 1 and values.get(field):
                raise FileFault(
                    f"row {row} has {workers} workers; is {self.cells.columns[field].title!r} for each "
                    "of them or for all together? Settle it with --amounts each or --amounts total, "
                    f"or by kind, as in --amounts total,{short_name(field)}=each"
                )
        return ()

    def _assume_cores(self, values: RowValues) -> tuple[Note, ...]:
        """Give a row that states accelerators and no cores one core for each, and at least one."""
        if not self.assumes_cores or "demand.cpu" in values or "demand.accelerator" not in values:
            return ()
        values["demand.cpu"] = max(values.get("workers") or 1, math.ceil(values["demand.accelerator"]))
        return (("assumed", "jobs that state no cores, given one for each accelerator and at least one"),)

    def _assume_weight(self, values: RowValues) -> tuple[Note, ...]:
        """An empty cell counts as a 1 in it would, so that a unit scales all jobs alike."""
        if "weight" not in self.cells.columns or "weight" in values:
            return ()
        values["weight"] = math.ceil(self.cells.columns["weight"].unit or 1)
        return (("assumed", "jobs whose empty weight cell means 1"),)

    def _note_job(self, values: RowValues) -> str:
        """The job's name. Its predecessors are noted too, as others inherit them if it is dropped."""
        name = str(values["name"]) if "name" in values else f"j{self.account.rows}"
        self.names.add(name)
        if "after" in values:
            self.after_cells.setdefault(name, values["after"])
        return name

    def _notes(self, values: RowValues, work: Seconds) -> tuple[Note, ...]:
        notes: list[Note] = []
        for field, kind in self._demand_fields.items():
            if field not in values:
                notes.append(("assumed", f"jobs whose empty {kind} cell means none"))
        if "release" in self.cells.columns and "release" not in values:
            if "start" in values:
                notes.append(("assumed", "jobs without a release, released when they started"))
            else:
                notes.append(("assumed", "jobs whose empty release cell means time 0"))
        if not work and "work" not in values:
            notes.append(NO_RUN_TIME)
        return tuple(notes)

    def _make_requirements(self, *cells: Any) -> Requirements:
        """From a row's values of the `_placing_fields`."""
        values = dict(zip(self._placing_fields, cells, strict=True))

        def by_kind(group: str) -> tuple[tuple[str, Any], ...]:
            pairs = ((kind, values[f"{group}.{kind}"]) for kind in self.kinds[group])
            return tuple([pair for pair in pairs if pair[1] is not None])

        labels = {kind: split_list(cell, self.labels) for kind, cell in by_kind("requires")}
        requires = tuple((kind, words) for kind, words in labels.items() if words)
        others: Any = {field: values[field] for field in _PLACING_FIELDS if field in values}
        if (values.get("workers") or 1) > 1:
            others |= {"workers": int(values["workers"]), "may_be_uneven": "total" in self.scopes.values()}
        return Requirements(by_kind("demand"), by_kind("bandwidth"), requires, **others)

    def predecessors(self, kept: list[JobRecord]) -> dict[str, tuple[str, ...]]:
        """By job name, those in its `after` cell. Only all names tell the list `a b` from the name `a b`."""
        predecessors = {name: split_list(cell, self.names) for name, cell in self.after_cells.items()}
        faults: list[str] = []
        for record in kept:
            for name in predecessors.get(record.name, ()):
                if name not in self.names and not self.account.skip_bad_rows:
                    hint = did_you_mean(name, self.row_of_name) if len(faults) < 3 else ""
                    title = self.cells.columns["after"].title
                    faults.append(f"row {record.row}, column {title!r}: no job is named {name!r}{hint}")
        if faults:
            self.account.reject(*faults)
            self.account.raise_faults()
        return predecessors


@contextmanager
def _naming_log_importers(table: RawTable) -> Iterator[None]:
    """Refuse an SWF log. If the table looks like a Slurm dump and the block fails, name `import slurm`."""
    top: list[str] = []
    with suppress(InputError):  # reading the rows raises it again
        for _, cells in islice(table.every_row(), 200):
            top.append(" ".join(map(cell_text, cells)).strip()[:1000])
    has_swf_header = any(_SWF_HEADER.search(line) for line in top)
    if any(map(_SWF_JOB.fullmatch, top)) and (has_swf_header or not table.known_titles):
        raise FileFault("is a log in the Standard Workload Format; `ddcopt import swf` reads it")
    try:
        yield
    except InputError as error:
        if _USE_SLURM not in str(error) and (_has_sacct_header(table) or any(map(_NAMED_STEP.search, top))):
            raise type(error)(f"{error}\n{_USE_SLURM}") from None
        raise


def _refuse_misread_sacct(table: RawTable, found: Mapping[str, Column], is_mapped: bool) -> None:
    """Refuse a Slurm dump with rows that are no jobs, or with resources that would be left out unasked.

    `is_mapped` says that the user chose columns, and so has seen which there are.
    """
    titles = plain_titles(table.header)
    is_sacct = _has_sacct_header(table)
    if is_sacct and not is_mapped and not _RESOURCE_TITLES.isdisjoint(titles):
        raise FileFault(f"has its jobs' resources in Slurm's own columns; {_USE_SLURM}")
    id_positions = {at for at, title in enumerate(titles) if title in ("jobid", "jobidraw")}
    id_positions.add(found["name"].position if "name" in found else 0)
    state_positions = {
        at: _NEVER_RAN[title] for at, title in enumerate(titles) if is_sacct and title in _NEVER_RAN
    }
    # Elsewhere an id such as 71.0 is a job's own: it is a step only beside sacct's titles or delimiter.
    has_numbered_steps = is_sacct or (table.delimiter == "|" and not table.has_header)
    job_ids: set[str] = set()
    for row, cells in table.rows():
        for position in id_positions:
            job_id = cell_text(cells[position]) if position < len(cells) else ""
            is_dotted = "." in job_id and STEP_ID.fullmatch(job_id)
            if is_dotted and (job_id.partition(".")[0] in job_ids or _NAMED_STEP.fullmatch(job_id)):
                raise FileFault(f"row {row}: {job_id!r} is a step of a Slurm job; {_USE_SLURM}")
            if has_numbered_steps:
                job_ids.add(job_id)
        for position, words in state_positions.items():
            if position < len(cells) and cells[position] in words:
                raise FileFault(f"row {row} is a Slurm job that never ran; {_USE_SLURM}")


def _has_sacct_header(table: RawTable) -> bool:
    words = set(" ".join(table.header).lower().split())  # sacct's table for the screen is one column
    has_id = not words.isdisjoint(("jobid", "jobidraw"))
    return has_id and (table.delimiter == "|" or not words.isdisjoint(_SACCT_TITLES))
