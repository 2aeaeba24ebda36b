"""A table of jobs: CSV, TSV, a workbook or a DataFrame."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from ddcopt.datacenters import DatacenterSource
from ddcopt.errors import InputError, did_you_mean
from ddcopt.files import PathLike
from ddcopt.formats.reading import input_errors
from ddcopt.importers.account import Account, Note
from ddcopt.importers.assembly import InstanceBuilder
from ddcopt.importers.cells import CellReader, split_list
from ddcopt.importers.columns import Column, ColumnFinder, list_titles, short_name
from ddcopt.importers.log_detection import naming_log_importers, refuse_misread_sacct
from ddcopt.importers.options import ImportOptions
from ddcopt.importers.raw_table import RawTable, read_table
from ddcopt.importers.records import NO_RUN_TIME, JobRecord, Requirements, Seconds, run_time
from ddcopt.problem.datacenter import Datacenter
from ddcopt.problem.instance import Instance
from ddcopt.problem.topology import in_kind_order

if TYPE_CHECKING:
    import pandas as pd

_KIND_GROUPS = ("demand", "bandwidth", "requires")  # the job fields that have a value for each kind


def import_table(
    table: "PathLike | pd.DataFrame",
    datacenter: DatacenterSource,
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str | float] | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    **options: Unpack[ImportOptions],
) -> Instance:
    """An instance with one job for each row. `meta["import"]` says what was dropped, assumed or rounded.

    Args:
        table: a .csv, .tsv or .xlsx file, or a DataFrame.
        datacenter: a preset, a TOML or JSON file, or a `Datacenter`.
        columns: by job field, the title of its column, as in {"work": "duration_s"}.
        units: by job field, the unit of bare numbers or their factor, as in {"memory": "MiB", "cpu": 0.01}.
        sheet, delimiter, decimal, date_order, header_row, encoding: settle what a file leaves open.
        options: those of every importer, such as `jobs`, `window` and `tick`.
    """
    if not isinstance(table, str | os.PathLike) and not hasattr(table, "itertuples"):
        raise InputError(f"the table must be a file's path or a DataFrame, not a {type(table).__name__}")
    builder = InstanceBuilder("table", "DataFrame" if hasattr(table, "itertuples") else table, options)
    builder.ignore_option = "--column {}="
    account, site = builder.account, builder.load_datacenter(datacenter)
    finder = ColumnFinder({pool.kind for pool in site.pools}, columns or {}, units or {})
    with input_errors(account.source):
        raw = read_table(table, finder.count_titles, account, sheet, delimiter, header_row, encoding)
        with naming_log_importers(raw, account.source):
            found = _usable(finder.find(raw.header, account), raw, account)
            refuse_misread_sacct(raw, found, bool(columns), account.source)
            _list_unused(raw, found, finder, account)
            builder.is_trace = "start" in found
            builder.meta["columns"] = {short_name(field): column.title for field, column in found.items()}
            cells = CellReader(raw, found, account, decimal, date_order)
            reader = _JobReader(cells, builder, site, without_cores=finder.mapped.get("demand.cpu") == "")
            kept = builder.select(reader.records(), site)
        builder.predecessors = reader.predecessors(kept)
        builder.clock = reader.cells.clock or "numbers"
        return builder.build(kept, site)


def _usable(found: dict[str, Column], raw: RawTable, account: Account) -> dict[str, Column]:
    if "work" in found:
        found.pop("end", None)
        if "release" in found:
            found.pop("start", None)
    elif not {"start", "end"} <= found.keys():
        raise InputError(
            f"{account.source}: no column holds the work; name one with --column work=TITLE, or two with "
            f"--column start=TITLE --column end=TITLE\n{list_titles(raw.header)}"
        )
    if "start" in found and "release" not in found:
        account.state("assumed", "a job is released when it started")
    if raw.has_header and raw.header_row and not raw.known_titles:
        account.state(
            "assumed", f"row {raw.header_row} is the header; --header-row 0 says that there is none"
        )
    if "name" not in found:
        account.state("assumed", "no column holds names, so the jobs are j1, j2, ... in the table's order")
    if not any(field.startswith("demand.") for field in found):
        account.state("assumed", "NO COLUMN HOLDS A DEMAND, so no job ever waits; see --column cpu=TITLE")
    return found


def _kinds_in(columns: Mapping[str, Column], group: str) -> list[str]:
    return [field.partition(".")[2] for field in columns if field.startswith(group + ".")]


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


class _JobReader:
    """Makes a job record of each row's values."""

    def __init__(
        self, cells: CellReader, builder: InstanceBuilder, site: Datacenter, without_cores: bool
    ) -> None:
        self.cells = cells
        self.builder = builder
        self.account = builder.account
        self.without_cores = without_cores  # the user said so, with `--column cpu=`
        self.row_of_name: dict[str, int] = {}
        self.names: set[str] = set()  # those of bad rows too
        self.after_cells: dict[str, Any] = {}  # by job name
        self.labels = {label for pool in site.pools for label in pool.labels}
        self.kinds = {group: in_kind_order(_kinds_in(cells.columns, group)) for group in _KIND_GROUPS}
        # A server's own GPUs serve only the jobs on its cores, so a job with GPUs needs some.
        has_hosts = any(pool.kind == "cpu" for pool in site.pools)
        self.assumes_cores = has_hosts and not without_cores and "accelerator" in self.kinds["demand"]
        if self.assumes_cores:
            self.kinds["demand"] = in_kind_order({"cpu", *self.kinds["demand"]})

    def records(self) -> Iterator[JobRecord]:
        account = self.account
        for row, values in self.cells.rows(required=("name", "work"), on_bad_row=self._note_job):
            name = self._note_job(values)
            if self.row_of_name.setdefault(name, row) != row:
                account.reject(
                    f"row {row}, column {self.cells.columns['name'].title!r}: {name!r} is also the name in "
                    f"row {self.row_of_name[name]}; --column name= numbers the jobs instead"
                )
                continue
            release, work = values.get("release", values.get("start")), values.get("work")
            if not self.builder.in_window(release):
                continue
            if work is None:
                work = run_time(values.get("start"), values.get("end"), name, account)
            if work is None:
                continue
            times: Any = {field: values.get(field) for field in ("sensitivity", "due", "estimate")}
            notes = self._assume_cores(values) + self._notes(values, work)
            yield JobRecord(row, name, release, work, self._requirements(values), notes, **times)

    def _assume_cores(self, values: dict[str, Any]) -> tuple[Note, ...]:
        """Give a row that states accelerators and no cores one core for each, and at least one."""
        if not self.assumes_cores or "demand.cpu" in values or "demand.accelerator" not in values:
            return ()
        values["demand.cpu"] = max(1, math.ceil(values["demand.accelerator"]))
        return (("assumed", "jobs that state no cores, given one for each accelerator and at least one"),)

    def _note_job(self, values: dict[str, Any]) -> str:
        """The job's name. Its predecessors are noted too, as others inherit them if it is dropped."""
        name = str(values.get("name", f"j{self.account.rows}"))
        self.names.add(name)
        if "after" in values:
            self.after_cells.setdefault(name, values["after"])
        return name

    def _notes(self, values: dict[str, Any], work: Seconds) -> tuple[Note, ...]:
        notes: list[Note] = []
        for kind in self.kinds["demand"]:
            if f"demand.{kind}" not in values:
                notes.append(("assumed", f"jobs whose empty {kind} cell means none"))
        if "release" in self.cells.columns and "release" not in values:
            if "start" in values:
                notes.append(("assumed", "jobs without a release, released when they started"))
            else:
                notes.append(("assumed", "jobs whose empty release cell means time 0"))
        if not work and "work" not in values:
            notes.append(NO_RUN_TIME)
        return tuple(notes)

    def _requirements(self, values: dict[str, Any]) -> Requirements:
        def by_kind(group: str) -> tuple[tuple[str, Any], ...]:
            kinds = [kind for kind in self.kinds[group] if f"{group}.{kind}" in values]
            return tuple((kind, values[f"{group}.{kind}"]) for kind in kinds)

        labels = {kind: split_list(cell, self.labels) for kind, cell in by_kind("requires")}
        requires = tuple((kind, words) for kind, words in labels.items() if words)
        others = map(values.get, ("max_latency", "hot_share", "hot_access"))
        return Requirements(by_kind("demand"), by_kind("bandwidth"), requires, *others)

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
